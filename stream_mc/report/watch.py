"""A scrolling plot of the latest samples in the terminal."""

import math
from collections import deque
from dataclasses import dataclass, field
from threading import Lock
from typing import Self

import numpy as np
from rich.console import Console, ConsoleOptions, RenderResult
from rich.live import Live
from rich.text import Text

from stream_mc.arrays import Floats, Records
from stream_mc.report import panels
from stream_mc.report.track import ROW, Alarm, Track, printable
from stream_mc.stream import Predictions, Values

FRAMES_A_SECOND = 8
SECONDS_SHOWN = 3
MOST_SHOWN = 4096
SHORTEST_PANEL, TALLEST_PANEL = 7, 36


@dataclass
class _Channel:
    track: Track = field(default_factory=Track)
    alarm: Alarm | None = None
    """The latest."""
    _blocks: deque[Records] = field(default_factory=lambda: deque([np.empty(0, ROW)]))
    _held: int = 0

    def add(self, values: Values, made: Predictions, times: Floats | None) -> None:
        rows, alarms = self.track.take(values, made, times)
        self.alarm = alarms[-1] if alarms else self.alarm
        if len(rows):
            self._blocks.append(rows[-2 * MOST_SHOWN :].copy())
            self._held += len(self._blocks[-1])
        while self._held - len(self._blocks[0]) >= 2 * MOST_SHOWN:
            self._held -= len(self._blocks.popleft())

    def latest(self) -> Records:
        rows = np.concatenate(self._blocks)[-2 * MOST_SHOWN :]
        self._blocks, self._held = deque([rows]), len(rows)
        return rows


class Watch:
    """Draws on standard error while it is open, and leaves its last frame there.

    Frames are drawn by a thread of their own, so they keep up with a feed that has gone quiet.
    """

    def __init__(self, console: Console | None = None) -> None:
        self._channels: dict[str, _Channel] = {}
        self._lock = Lock()
        self._live = Live(
            self,
            console=console or Console(stderr=True),
            refresh_per_second=FRAMES_A_SECOND,
            redirect_stdout=False,
        )

    def __enter__(self) -> Self:
        self._live.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._live.stop()

    def describe(
        self,
        channel: str,
        *,
        unit: str | None = None,
        rate: float | None = None,
        dated: bool = False,
    ) -> None:
        """Call before `add`. If `dated`, times are Unix seconds; otherwise elapsed seconds."""
        with self._lock:
            track = self._channels.setdefault(channel, _Channel()).track
            track.unit, track.rate, track.dated = unit, rate, dated

    def add(
        self, channel: str, values: Values, made: Predictions, times: Floats | None = None
    ) -> None:
        """Take a channel's next block, from any thread."""
        with self._lock:
            self._channels.setdefault(channel, _Channel()).add(values, made, times)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        with self._lock:
            lines = self._frame(options.max_width, options.size.height - 2)
        for line in lines:
            line.truncate(options.max_width, overflow="ellipsis")
            yield line

    def _frame(self, width: int, height: int) -> list[Text]:
        """A heading for as many channels as fit, and a plot under the first of them."""
        channels = [(name, c) for name, c in self._channels.items() if c.track.samples]
        if not channels:
            return [Text("Waiting for samples…", "dim")]
        listed = channels[: max(height - 2 - SHORTEST_PANEL, 1)]
        room = height - 1 - len(listed) - (len(listed) < len(channels))
        plotted = min(len(listed), room // SHORTEST_PANEL)
        lines = []
        for place, (name, channel) in enumerate(listed):
            lines.append(panels.heading(printable(name, 32), channel.track, channel.alarm))
            if place < plotted:
                size = width, min(room // plotted, TALLEST_PANEL)
                span = _span(channel.track, width)
                lines += panels.plot(channel.latest(), channel.track, span, *size)
        if len(listed) < len(channels):
            lines.append(Text(f"and {len(channels) - len(listed)} more channels", "dim"))
        return [*lines, panels.legend([channel.track for _, channel in listed])]


def _span(track: Track, width: int) -> int:
    """How many samples are in view: a few seconds of a fast signal, or one a column."""
    fast = 0 if track.is_categorical else math.ceil(SECONDS_SHOWN * (track.rate or 0))
    return min(max(fast, width - panels.MARGIN, 2), MOST_SHOWN)
