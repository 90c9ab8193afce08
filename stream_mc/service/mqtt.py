"""Samples from an MQTT broker, and answers and alarms back to it.

The session lasts across restarts, and a message is acknowledged only once it is stored. So the
broker keeps what was published at QoS 1 or 2 until then, and may send some of it twice.
"""

import ssl
import threading
from collections.abc import Iterable
from contextlib import suppress
from hashlib import blake2b
from typing import Any
from urllib.parse import quote, urlsplit

import msgspec
from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion

from stream_mc.config.section import revealed
from stream_mc.config.service import MqttSettings
from stream_mc.messages.alarms import Alarm
from stream_mc.messages.answers import Outcome
from stream_mc.messages.logs import log
from stream_mc.monitoring.web import UnavailableError
from stream_mc.service.courier import ATTEMPT_SECONDS
from stream_mc.service.intake import Delivery
from stream_mc.service.keeper import Keeper
from stream_mc.service.sources import MQTT

PACKETS = 4096
"""So many of the last packets are known if they come again."""
MOST_TOPICS = 100_000
"""Past so many, a retained message on a new topic is passed over."""


class Broker:
    def __init__(
        self, settings: MqttSettings, keeper: Keeper, name: str, marks: Iterable[tuple[int, int]]
    ) -> None:
        """`marks` has each packet's digest by its number, and a negative number for each topic."""
        self.failure: str | None = None
        """Why the broker would not have this client, if it never has."""
        self._settings, self._keeper, self._marks = settings, keeper, dict(marks)
        self._filters = _widest(settings.filters)
        self._own = tuple(f"{own}/" for own in (settings.answer_topic, settings.alarm_topic) if own)
        self._has_connected, self._connected = False, threading.Event()
        self._url = url = urlsplit(settings.url or "")
        self._client = client = paho.Client(
            CallbackAPIVersion.VERSION2,
            f"streammc{name[:15]}",
            clean_session=False,
            manual_ack=True,
        )
        if settings.username:
            client.username_pw_set(revealed(settings.username), revealed(settings.password))
        if url.scheme == "mqtts":
            files = settings.ssl_cafile, settings.ssl_certfile, settings.ssl_keyfile
            try:
                client.tls_set(*map(revealed, files))
            except OSError as error:
                raise ValueError(f"cannot use the MQTT certificates: {error}") from None
        client.reconnect_delay_set(1, 30)
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_message, client.on_disconnect = self._on_message, self._on_disconnect

    def start(self) -> None:
        """A broker that is down may come up, but a wrong certificate stays wrong."""
        host, port = (
            self._url.hostname or "",
            self._url.port or (1883, 8883)[self._url.scheme == "mqtts"],
        )
        try:
            self._client.connect(host, port)
        except ssl.SSLError as error:
            raise ValueError(f"no TLS connection to {self._settings.url}: {error}") from None
        except OSError as error:
            log.warning("waiting for the broker", url=self._settings.url, cause=str(error))
            self._client.connect_async(host, port)
        self._client.loop_start()

    def close(self) -> None:
        self._client.on_disconnect = None
        self._client.disconnect()
        self._client.loop_stop()

    def publish_answers(self, outcome: Outcome) -> None:
        for key, answer in outcome.answers.values() if self._client.is_connected() else ():
            if key:
                self._client.publish(_topic(self._settings.answer_topic, key), answer)

    def publish_alarm(self, record: bytes) -> str | None:
        """What went wrong, if the broker has not acknowledged it."""
        if not self._connected.wait(ATTEMPT_SECONDS):
            return "no connection"
        key = msgspec.json.decode(record, type=Alarm).key or ""
        sent = self._client.publish(_topic(self._settings.alarm_topic, key.encode()), record, 1)
        if sent.rc == paho.MQTT_ERR_SUCCESS:
            sent.wait_for_publish(ATTEMPT_SECONDS)
            if sent.is_published():
                return None
        return "no acknowledgement"

    def _on_connect(self, client: paho.Client, _: Any, flags: Any, reason: Any, *__: Any) -> None:
        if reason.is_failure:
            problem = f"the broker at {self._settings.url} refused the connection: {reason}"
            self.failure = None if self._has_connected else problem
            return
        self._has_connected = True
        self._connected.set()
        if self._filters:
            client.subscribe([(own, 1) for own in self._filters])

    def _on_subscribe(self, _: paho.Client, __: Any, number: int, reasons: Any, *___: Any) -> None:
        for topic, reason in zip(self._filters, reasons, strict=False):
            if reason.is_failure:
                log.error("topic refused", url=self._settings.url, topic=topic)
            else:
                log.info("subscribed", url=self._settings.url, topic=topic)

    def _on_disconnect(self, _: paho.Client, __: Any, flags: Any, reason: Any, *___: Any) -> None:
        self._connected.clear()
        log.warning("waiting for the broker", url=self._settings.url, cause=str(reason))

    def _on_message(self, client: paho.Client, _: Any, message: paho.MQTTMessage) -> None:
        """Even what is passed over waits its turn, since acknowledgements must keep their order."""
        topic, payload = message.topic.encode(), bytes(message.payload)
        packet = (
            message.mid % PACKETS,
            _digest(b"%d %b\0%b" % (message.mid, topic, payload)),
        )
        heard = -1 - _digest(topic), 0
        is_new_topic = heard[0] not in self._marks and len(self._marks) < MOST_TOPICS
        is_repeat = message.dup and self._marks.get(packet[0]) == packet[1]
        is_old = is_repeat or (message.retain and not is_new_topic) or not payload
        payloads = [] if is_old or not self._takes(message.topic) else [payload]
        delivery = Delivery.of(self._keeper.partition, MQTT, topic, payloads)
        delivery.is_patient = True
        if delivery.records:
            delivery.marks = [heard] * is_new_topic + [packet] * (message.qos > 0)
            self._marks.update(delivery.marks)
        delivery.stored.add_done_callback(
            lambda stored: stored.exception() or client.ack(message.mid, message.qos)
        )
        with suppress(UnavailableError):  # it is stopping, and the broker will send this again
            self._keeper.intake.deliver(delivery)

    def _takes(self, topic: str) -> bool:
        """The session may still have the topics of earlier settings."""
        shared = (
            own.split("/", 2)[-1] if own.startswith("$share/") else own for own in self._filters
        )
        is_wanted = any(paho.topic_matches_sub(own, topic) for own in shared)
        return is_wanted and not topic.startswith(self._own)


def _widest(filters: Iterable[str]) -> list[str]:
    """Those that no other one covers. A broker may send a message once for each that it matches.

    >>> _widest(["a/b", "a/+", "c/#", "c/+", "a/+"])
    ['a/+', 'c/#']
    """

    def covers(wide: str, own: str) -> bool:
        is_as_deep = wide.endswith("#") or not own.endswith("#")
        return wide != own and is_as_deep and bool(paho.topic_matches_sub(wide, own))

    filters = list(dict.fromkeys(filters))
    return [own for own in filters if not any(covers(wide, own) for wide in filters)]


def _digest(data: bytes) -> int:
    return int.from_bytes(blake2b(data, digest_size=7).digest())


def _topic(prefix: str | None, key: bytes) -> str:
    """A topic may hold no wildcard or control character."""
    return f"{prefix}/{quote(key, safe='/,=:@ ')}"
