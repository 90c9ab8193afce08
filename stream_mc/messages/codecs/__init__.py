"""Formats. Each turns a message's bytes into what JSON would give: objects, lists and scalars."""

from typing import Any, Protocol

from stream_mc.config.kafka import Format, RegistrySettings
from stream_mc.messages.codecs.avro import Avro
from stream_mc.messages.codecs.connect import Connect
from stream_mc.messages.codecs.registry import registry_at
from stream_mc.messages.codecs.text import Influx, Json


class Codec(Protocol):
    def value(self, payload: bytes) -> Any:
        """Bytes that are not of this format are a ValueError."""

    def key(self, payload: bytes) -> Any:
        """Keys have a serializer of their own, so one that is not of this format stays bytes."""


def codec_for(name: Format, registry: RegistrySettings, topic: str = "") -> Codec:
    """
    >>> codec_for("influx", RegistrySettings()).value(b"pump,host=a current=1.5 7")
    {'name': 'pump', 'tags': {'host': 'a'}, 'fields': {'current': 1.5}, 'timestamp': 7}
    """
    if name == "avro":
        return Avro(registry_at(registry), topic)
    codecs: dict[str, Codec] = {"json": Json(), "connect": Connect(), "influx": Influx()}
    return codecs[name]
