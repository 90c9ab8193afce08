"""The `[service]` section: where `stream-mc serve` listens, keeps its state and calls."""

from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta

from stream_mc.config.section import FromEnvironment, Secret, Section, check_url, revealed

SHORTEST_TOKEN = 16


class MqttSettings(Section, frozen=True):
    url: str | None = None
    """Such as "mqtt://localhost", or "mqtts://broker:8883" for TLS."""
    topics: str | tuple[str, ...] = ()
    username: Secret | None = None
    password: Secret | None = None
    ssl_cafile: Secret | None = None
    ssl_certfile: Secret | None = None
    ssl_keyfile: Secret | None = None
    answer_topic: str | None = None
    alarm_topic: str | None = None
    """Each record goes to this, followed by a slash and its key."""

    def __post_init__(self) -> None:
        if self.url is None:
            if self.topics or self.answer_topic or self.alarm_topic:
                raise ValueError("an MQTT topic needs a broker: give --mqtt mqtt://HOST")
            return
        check_url("the MQTT url", self.url, "mqtt")
        if not (self.topics or self.answer_topic or self.alarm_topic):
            raise ValueError("name what to read from the broker, as in --topic 'sensors/#'")
        if (self.ssl_cafile or self.ssl_certfile) and urlsplit(self.url).scheme != "mqtts":
            raise ValueError("a certificate needs a url that starts with mqtts://")
        for own in self.filters:
            *inner, last = own.split("/")
            wild = (level for level in [*inner, last] if "+" in level or "#" in level)
            if not own or "#" in inner or any(len(level) > 1 for level in wild):
                raise ValueError(
                    f"in the topic {own!r}, + and # must stand alone, and # at the end"
                )
        if set("+#") & {*(self.answer_topic or ""), *(self.alarm_topic or "")}:
            raise ValueError("a topic to publish on cannot have + or # in it")

    def __repr__(self) -> str:
        return "MqttSettings(...)"

    @property
    def filters(self) -> tuple[str, ...]:
        return (self.topics,) if isinstance(self.topics, str) else self.topics


class ServiceSettings(Section, frozen=True):
    state: str | None = None
    """The folder that holds the models."""
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65_535)] = 8350
    token: Secret | None = None
    """What every request must bring, also to a Kafka worker's page."""
    ssl_certfile: Secret | None = None
    ssl_keyfile: Secret | None = None
    webhook: Secret | None = None
    webhook_headers: dict[str, str | FromEnvironment] | None = None
    mqtt: MqttSettings = MqttSettings()

    def __repr__(self) -> str:
        return "ServiceSettings(...)"

    def checked_token(self) -> str | None:
        token: str | None = revealed(self.token)
        if token is not None and len(token) < SHORTEST_TOKEN:
            raise ValueError(f"the token must have at least {SHORTEST_TOKEN} characters")
        return token
