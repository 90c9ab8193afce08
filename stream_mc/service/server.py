"""The service's parts, started in order and stopped in reverse."""

import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from stream_mc.config import Config
from stream_mc.messages import running
from stream_mc.messages.logs import log
from stream_mc.messages.web import is_loopback
from stream_mc.monitoring import web
from stream_mc.monitoring.guard import Guard
from stream_mc.monitoring.metrics import Metrics
from stream_mc.service import demo
from stream_mc.service.courier import Courier
from stream_mc.service.keeper import PAGED, PUBLISHED, Keeper
from stream_mc.service.mqtt import Broker
from stream_mc.service.routes import Routes
from stream_mc.service.store import Store
from stream_mc.service.webhook import Webhook

SAVING_SECONDS = 15


def run(
    config: Config, stop: threading.Event, models: Sequence[Path] = (), plays_demo: bool = False
) -> None:
    """Serve until `stop` is set. Keys that the state lacks start from the files of `models`."""
    settings, mqtt, token = config.service, config.service.mqtt, config.service.checked_token()
    _check(config, token)
    folder, metrics = Path(settings.state or ""), Metrics()
    metrics.is_served = True
    with ExitStack() as parts:
        webhook = Webhook(settings) if settings.webhook else None
        store = parts.enter_context(closing(Store(folder)))
        keeper = Keeper(config, store, metrics)
        broker = Broker(mqtt, keeper, store.note("name"), store.marks()) if mqtt.url else None
        if webhook:
            keeper.couriers[PAGED] = Courier(webhook.host, webhook.post)
        if broker and mqtt.alarm_topic:
            keeper.couriers[PUBLISHED] = Courier("the broker", broker.publish_alarm)
        if broker and mqtt.answer_topic:
            keeper.on_answers = broker.publish_answers
        for courier in keeper.couriers.values():
            parts.callback(courier.close)
        title = "The demo" if plays_demo else folder.resolve().name
        Routes(keeper).add_to(app := web.application(keeper, metrics, title, True))
        port = parts.enter_context(
            web.serving(Guard(app, token), settings.host, settings.port, settings)
        )
        parts.enter_context(running.warmed_up(config, True))
        keeper.open(models)
        if broker:
            broker.start()
            parts.callback(broker.close)
        parts.callback(keeper.abandon)
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        log.info("serving", url=f"http{'s' * bool(settings.ssl_certfile)}://{host}:{port}/")
        if plays_demo:
            threading.Thread(target=demo.play, args=[keeper, stop], daemon=True).start()
        while not stop.is_set():
            keeper.step()
            if broker and broker.failure:
                raise ValueError(broker.failure)
        keeper.close(SAVING_SECONDS)
    log.info("stopped")


def _check(config: Config, token: str | None) -> None:
    settings = config.service
    if not settings.state:
        raise ValueError("name a folder for the models, with --state")
    if not (token or is_loopback(settings.host)):
        raise ValueError(f"others can reach {settings.host}, so set a token in STREAM_MC_TOKEN")
    if (settings.webhook or settings.mqtt.alarm_topic) and not config.alarms.enabled:
        raise ValueError("there would be no alarm to send: add --alarms")
    running.check(config, bool)
