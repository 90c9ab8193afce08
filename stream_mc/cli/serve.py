"""`stream-mc serve`: a live service on one machine."""

import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from stream_mc.cli.live import configure, live_options, until_signalled
from stream_mc.cli.options import FILE, config_option, setting


@click.command()
@config_option
@setting("--state", "service.state", "FOLDER", "Where the models are kept.")
@setting(
    "--host", "service.host", "ADDRESS", "Any but loopback needs a token.  [default: 127.0.0.1]"
)
@setting("--port", "service.port", "PORT", "[default: 8350]", type=int)
@setting(
    "--mqtt", "service.mqtt.url", "URL", "A broker, such as mqtt://localhost, or mqtts:// for TLS."
)
@setting(
    "--topic",
    "service.mqtt.topics",
    "TOPIC",
    "What to read, with + and #. Repeatable.",
    multiple=True,
)
@setting("--answer-topic", "service.mqtt.answer_topic", "TOPIC", "Publish answers on TOPIC/KEY.")
@setting("--alarm-topic", "service.mqtt.alarm_topic", "TOPIC", "Publish alarms on TOPIC/KEY.")
@setting("--webhook", "service.webhook", "URL", "Post each alarm record here.")
@live_options
@click.option(
    "--load",
    type=FILE,
    multiple=True,
    help="Start new keys from a file of replay --save. Repeatable.",
)
@click.option("--demo", is_flag=True, help="Play the bundled ECG and a pump, and keep nothing.")
def command(config_path: Path | None, load: tuple[Path, ...], demo: bool, **flags: Any) -> None:
    """Predict what comes over HTTP or MQTT, with a page to watch and a webhook to call."""
    with ExitStack() as stack:
        if demo:
            if flags["service__state"] or config_path:
                raise click.UsageError("--demo keeps nothing, so it takes no --state or --config")
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            flags |= {"service__state": folder, "alarms__enabled": True}
        config, stop = configure(config_path, flags), stack.enter_context(until_signalled())
        from stream_mc.service import server

        server.run(config, stop, load, demo)
