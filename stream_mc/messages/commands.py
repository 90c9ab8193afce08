"""What an operator can tell a key, in a message among its samples."""

from typing import Literal

import msgspec

from stream_mc._common.durations import DAY, seconds

MARK = "stream-mc"
MAX_BYTES = 1024
LONGEST_MUTE = 366 * DAY

_QUOTED_MARK = f'"{MARK}"'.encode()


class Command(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    name: Literal["mute", "unmute", "accept", "reset", "tick"] = msgspec.field(name=MARK)
    """A tick is for no key. It says that time has passed, though no key may have sent anything."""
    duration: float | str | None = msgspec.field(default=None, name="for")
    key: str | None = None
    """Left out, it is the message's own."""

    def __post_init__(self) -> None:
        if (self.name in ("mute", "tick")) != (self.duration is not None):
            raise ValueError('mute needs a duration, as in "for": "2h", and the others take none')
        if self.seconds > LONGEST_MUTE:
            raise ValueError("a mute lasts up to a year")

    @property
    def seconds(self) -> float:
        return 0.0 if self.duration is None else seconds(self.duration)


def command_in(payload: bytes) -> Command | None:
    """A command is JSON, whatever the format of the samples.

    >>> command_in(b'{"stream-mc": "mute", "for": "2h"}').seconds
    7200.0
    >>> command_in(b'{"process": "stream-mc", "value": 1}')
    """
    if len(payload) > MAX_BYTES or _QUOTED_MARK not in payload:
        return None
    try:
        fields = msgspec.json.decode(payload, type=dict[str, msgspec.Raw])
    except (ValueError, RecursionError):
        return None
    try:
        return msgspec.json.decode(payload, type=Command) if MARK in fields else None
    except ValueError as error:
        raise ValueError(f"the command is not understood: {error}") from None
