"""The `[kafka]` section, and those within it. See `docs/kafka.md` and `docs/messages.md`."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

import msgspec
from msgspec import Meta

from stream_mc._common.durations import seconds
from stream_mc._common.keyed import DEFAULT_MAX_KEYS
from stream_mc.config.recording import unit_seconds
from stream_mc.config.section import Secret, Section, check_url, dotted, revealed

_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
_WITH_PASSWORD = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
_MECHANISMS = (*_WITH_PASSWORD, "GSSAPI", "OAUTHBEARER", "AWS_MSK_IAM")


Format: TypeAlias = Literal["json", "connect", "influx", "avro"]
MESSAGE_KEY = "$key"
"""Stands for the message's own key among the fields of `key` and `only`."""
ARRIVAL = "$arrival"
"""As the field of the time, it stands for when the message came."""


def is_wildcard(path: str) -> bool:
    return path == "*" or path.endswith(".*")


class FieldSettings(Section, frozen=True):
    """Where a message holds what. A dot goes into an object, and "" turns a field off."""

    format: Format = "json"
    key: str | tuple[str, ...] = ""
    value: str | tuple[str, ...] = "value"
    """A list, or a path that ends in `*`, asks for several values a message."""
    values: str = "values"
    time: str = "time"
    time_unit: str | None = None
    """What 1 is in a numeric time. Left out, it is a second unless the time is far too large."""
    inputs: str | tuple[str, ...] = "inputs"
    """The object that holds the inputs, or a list of the fields that are inputs."""
    only: dict[str, Any] | None = None
    """What each of these fields must hold. Other messages are passed over."""

    def __post_init__(self) -> None:
        if self.time_unit is not None:
            unit_seconds(self.time_unit)
        if not isinstance(self.value, str) and not (self.value and all(self.value)):
            raise ValueError("a list of values needs the name of each")
        for path, wanted in self.conditions.items():
            choices = wanted if isinstance(wanted, list | tuple) else [wanted]
            if not choices or not all(isinstance(c, str | int | float) for c in choices):
                raise ValueError(f"only needs a text, a number or a list of them for {path!r}")

    def with_defaults(self) -> "FieldSettings":
        """Line protocol says what is what: a series is a stream, and each number a value."""
        if self.format != "influx":
            return self
        known: dict[str, Any] = {
            "key": ("name", "tags.*"),
            "value": "fields.*",
            "time": "timestamp",
        }
        known["time_unit"] = "ns"
        usual = FieldSettings()
        unset = {n: path for n, path in known.items() if getattr(self, n) == getattr(usual, n)}
        return msgspec.structs.replace(self, **unset)

    @property
    def key_paths(self) -> tuple[str, ...]:
        return tuple(filter(None, [self.key] if isinstance(self.key, str) else self.key))

    @property
    def channel_paths(self) -> tuple[str, ...]:
        """Empty if a message has one value."""
        if isinstance(self.value, str):
            return (self.value,) * is_wildcard(self.value)
        return self.value

    @property
    def single(self) -> str:
        """What a message's only value is called."""
        return "value" if self.with_defaults().channel_paths else str(self.value) or "value"

    def takes(self, path: str) -> bool:
        """Whether `value` names this field."""
        given = [self.value] if isinstance(self.value, str) else self.value
        return any(path == p or (is_wildcard(p) and path.startswith(p[:-1])) for p in given)

    @property
    def conditions(self) -> dict[str, Any]:
        return dotted(self.only or {})


def _resolve(section: Section) -> dict[str, Any]:
    """The settings that were given, with those from the environment read."""
    given = {
        name: revealed(value)
        for name, value in msgspec.structs.asdict(section).items()
        if value is not None
    }
    for name in given:
        if name.endswith("file"):
            Path(given[name]).stat()  # the ssl module would not say which file is missing
    return given


class ClientSettings(Section, frozen=True):
    """TLS and SASL, under kafka-python's names."""

    security_protocol: str = "PLAINTEXT"
    ssl_cafile: Secret | None = None
    ssl_certfile: Secret | None = None
    ssl_keyfile: Secret | None = None
    ssl_crlfile: Secret | None = None
    ssl_password: Secret | None = None
    ssl_check_hostname: bool = True
    sasl_mechanism: str | None = None
    sasl_plain_username: Secret | None = None
    sasl_plain_password: Secret | None = None
    sasl_kerberos_service_name: str | None = None
    sasl_kerberos_domain_name: str | None = None
    sasl_oauth_token_url: str | None = None
    sasl_oauth_client_id: Secret | None = None
    sasl_oauth_client_secret: Secret | None = None
    sasl_oauth_scope: str | None = None
    sasl_oauth_token_file: Secret | None = None
    """Holds a token that something else keeps fresh, and takes the place of the four above."""
    sasl_oauth_extensions: dict[str, str] | None = None
    sasl_aws_metadata: bool = False
    """AWS_MSK_IAM may ask the metadata service of its machine or container for credentials."""

    def __post_init__(self) -> None:
        protocol = self.security_protocol.upper()
        if protocol not in _PROTOCOLS:
            raise ValueError(f"security_protocol must be one of {', '.join(_PROTOCOLS)}")
        if self._mechanism not in _MECHANISMS:
            raise ValueError(f"sasl_mechanism must be one of {', '.join(_MECHANISMS)}")
        has_login = self.sasl_plain_username and self.sasl_plain_password
        if "SASL" in protocol and self._mechanism in _WITH_PASSWORD and not has_login:
            raise ValueError("SASL needs sasl_plain_username and sasl_plain_password")
        self._check_oauth()
        # The client would ignore these, and connect with less protection than was asked for.
        if self.sasl_plain_password and "SASL" not in protocol:
            raise ValueError('a SASL password needs security_protocol = "SASL_SSL"')
        is_unused = self._mechanism != "PLAIN" and "SASL" not in protocol
        if is_unused or (self._mechanism == "AWS_MSK_IAM" and protocol != "SASL_SSL"):
            raise ValueError(f'{self._mechanism} needs security_protocol = "SASL_SSL"')
        if (self.ssl_cafile or self.ssl_certfile) and "SSL" not in protocol:
            raise ValueError('a certificate needs security_protocol = "SSL" or "SASL_SSL"')

    def __repr__(self) -> str:
        return "ClientSettings(...)"

    def options(self) -> dict[str, Any]:
        protocol = self.security_protocol.upper()
        return _resolve(self) | {"security_protocol": protocol, "sasl_mechanism": self._mechanism}

    @property
    def _mechanism(self) -> str:
        return (self.sasl_mechanism or "PLAIN").upper()

    def _check_oauth(self) -> None:
        grant = self.sasl_oauth_token_url, self.sasl_oauth_client_id, self.sasl_oauth_client_secret
        if self._mechanism != "OAUTHBEARER":
            if any(grant) or self.sasl_oauth_token_file:
                raise ValueError('an OAuth login needs sasl_mechanism = "OAUTHBEARER"')
        elif any(grant) if self.sasl_oauth_token_file else not all(grant):
            raise ValueError(
                "OAUTHBEARER needs either sasl_oauth_token_file, or sasl_oauth_token_url with "
                "sasl_oauth_client_id and sasl_oauth_client_secret"
            )
        if self.sasl_oauth_token_url:
            check_url("sasl_oauth_token_url", self.sasl_oauth_token_url)


class RegistrySettings(Section, frozen=True):
    """A schema registry with Confluent's interface."""

    url: str | None = None
    username: Secret | None = None
    password: Secret | None = None
    ssl_cafile: Secret | None = None
    ssl_certfile: Secret | None = None
    ssl_keyfile: Secret | None = None

    def __post_init__(self) -> None:
        if self.url is not None:
            check_url("the registry's url", self.url)
        if (self.username is None) != (self.password is None):
            raise ValueError("the registry's login needs both username and password")

    def __repr__(self) -> str:
        return "RegistrySettings(...)"

    def options(self) -> dict[str, Any]:
        return _resolve(self)


class KafkaSettings(Section, frozen=True):
    brokers: str | tuple[str, ...] = ()
    topic: str = "samples"
    group: str = ""
    output_topic: str = ""
    state_topic: str = ""
    dead_letter_topic: str = ""
    alarm_topic: str = ""
    """Left out, these five are named after the group or, failing that, the topic."""
    one_stream: bool = False
    """Every message belongs to the same stream, whatever its key."""
    partitioner: Literal["murmur2", "crc32", "fnv1a"] | None = None
    """How producers place keys. Given one, a message on another partition is a dead letter."""
    max_keys: Annotated[int, Meta(ge=1, le=1_000_000)] | None = None
    """For each partition. Left out, the partitions share 10,000."""
    silence: float | str = "auto"
    """With alarms, how long a key may send nothing: a duration, "auto" or "off"."""
    on_change: Literal["stop", "skip", "relearn", "reset"] = "stop"
    snapshot_interval: float | str = "5min"
    timeout: float | str = "20s"
    """How long a worker may be silent, or a transaction open, before Kafka gives up on it."""
    metrics_port: Annotated[int, Meta(ge=0, le=65_535)] | None = None
    metrics_host: str = "127.0.0.1"
    fields: FieldSettings = FieldSettings()
    client: ClientSettings = ClientSettings()
    registry: RegistrySettings = RegistrySettings()

    def __post_init__(self) -> None:
        seconds(self.snapshot_interval)
        try:
            _ = self.silence_seconds
        except ValueError:
            raise ValueError(
                f'silence must be "auto", "off" or a duration such as "5min", not {self.silence!r}'
            ) from None
        if not 1 <= seconds(self.timeout) <= 240:
            raise ValueError(f"timeout must be from 1s to 4min, not {self.timeout}")
        if self.one_stream and self.fields.key:
            raise ValueError("one_stream and a key field exclude each other")
        topics = [self.topic, self.output, self.state, self.dead_letters, self.alarms]
        for name in topics:
            if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name):
                raise ValueError(f"{name!r} cannot name a topic: use letters, digits, . _ and -")
        if len(set(topics)) < len(topics):
            raise ValueError(f"the five topics must differ, and are {', '.join(topics)}")

    @property
    def servers(self) -> list[str]:
        text = self.brokers if isinstance(self.brokers, str) else ",".join(self.brokers)
        if not (servers := text.replace(",", " ").split()):
            raise ValueError("no broker is named: give --brokers HOST:PORT or STREAM_MC_BROKERS")
        return servers

    def keys_a_partition(self, partitions: int) -> int:
        return self.max_keys or max(DEFAULT_MAX_KEYS // partitions, 100)

    @property
    def silence_seconds(self) -> float | None:
        """None if it is learned for each key, and 0 if silence raises no alarm."""
        word = str(self.silence).lower()
        return None if word == "auto" else 0 if word == "off" else seconds(self.silence)

    @property
    def group_id(self) -> str:
        return self.group or f"stream-mc.{self.topic}"

    @property
    def output(self) -> str:
        return self.output_topic or f"{self.group or self.topic}.predictions"

    @property
    def state(self) -> str:
        return self.state_topic or f"{self.group or self.topic}.state"

    @property
    def dead_letters(self) -> str:
        return self.dead_letter_topic or f"{self.group or self.topic}.dead-letters"

    @property
    def alarms(self) -> str:
        return self.alarm_topic or f"{self.group or self.topic}.alarms"
