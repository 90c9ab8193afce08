"""A scrolling plot of the latest samples in the terminal."""

from collections import deque
from dataclasses import dataclass, field
from threading import Lock
from typing import Self

import numpy as np
from rich.console import Console, ConsoleOptions, RenderResult
from rich.live import Live
from rich.text import Text

from stream_mc._common.arrays import Floats, Ints, Records
from stream_mc._common.printing import printable
from stream_mc.report import panels
from stream_mc.report.track import ROW, Alarm, Track
from stream_mc.stream import Episode, Predictions, Values

FRAMES_A_SECOND = 8
SHORTEST_PANEL, TALLEST_PANEL = 7, 36
EPISODES_SHOWN = 3
ROWS_KEPT = 2 * panels.MOST_SHOWN


@dataclass
class _Channel:
    track: Track = field(default_factory=Track)
    alarm: Alarm | None = None
    """The latest."""
    _blocks: deque[Records] = field(default_factory=lambda: deque([np.empty(0, ROW)]))
    _held: int = 0

    def add(
        self, values: Values, made: Predictions, times: Floats | None, numbers: Ints | None
    ) -> None:
        rows, alarms = self.track.take(values, made, times, numbers)
        self.alarm = alarms[-1] if alarms else self.alarm
        if len(rows):
            self._blocks.append(rows[-ROWS_KEPT:].copy())
            self._held += len(self._blocks[-1])
        while self._held - len(self._blocks[0]) >= ROWS_KEPT:
            self._held -= len(self._blocks.popleft())

    def latest(self) -> Records:
        rows = np.concatenate(self._blocks)[-ROWS_KEPT:]
        self._blocks, self._held = deque([rows]), len(rows)
        return rows


class Watch:
    """Draws on standard error while it is open, and leaves its last frame there.

    Frames are drawn by a thread of their own, so they keep up with a feed that has gone quiet.
    """

    def __init__(self, console: Console | None = None) -> None:
        self._channels: dict[str, _Channel] = {}
        self._episodes: list[tuple[Episode, Track]] = []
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
        self,
        channel: str,
        values: Values,
        made: Predictions,
        times: Floats | None = None,
        numbers: Ints | None = None,
        offsets: Floats | None = None,
    ) -> None:
        """Take a channel's next block, from any thread."""
        with self._lock:
            own = self._channels.setdefault(channel, _Channel())
            own.track.note_offsets(times, offsets)
            own.add(values, made, times, numbers)
            for *_, record in made.changes:
                self._note(record, own.track)

    def _note(self, record: Episode, track: Track) -> None:
        """An end replaces its start, even if the channel that brings the start comes later."""
        for i, (shown, _) in enumerate(self._episodes):
            is_same = (shown.start, shown.start_time) == (record.start, record.start_time)
            if is_same and (shown.end is None) != (record.end is None):
                if shown.end is None:
                    self._episodes[i] = record, track
                return
        self._episodes.append((record, track))
        self._episodes.sort(key=lambda own: (own[0].start_time or 0, own[0].start))
        del self._episodes[:-EPISODES_SHOWN]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for line in self._frame(options.max_width, options.size.height - 2):
            line.truncate(options.max_width, overflow="ellipsis")
            yield line

    def _frame(self, width: int, height: int) -> list[Text]:
        """A heading for as many channels as fit, and a plot under the first of them."""
        with self._lock:  # but not while drawing, which would hold up the feed
            channels = [(name, c) for name, c in self._channels.items() if c.track.samples]
            episodes = self._episodes[::-1][: max(height - 3 - SHORTEST_PANEL, 0)]
        height -= len(episodes)
        if not channels:
            return [Text("Waiting for samples…", "dim")]
        listed = channels[: max(height - 2 - SHORTEST_PANEL, 1)]
        room = height - 1 - len(listed) - (len(listed) < len(channels))
        plotted = min(len(listed), room // SHORTEST_PANEL)
        lines = []
        for place, (name, channel) in enumerate(listed):
            lines.append(panels.heading(printable(name, 32), channel.track))
            if place < plotted:
                size = width, min(room // plotted, TALLEST_PANEL)
                with self._lock:
                    rows = channel.latest()
                lines += panels.plot(rows, channel.track, channel.alarm, *size)
        if len(listed) < len(channels):
            lines.append(Text(f"and {len(channels) - len(listed)} more channels", "dim"))
        lines += [panels.episode(*own) for own in reversed(episodes)]
        return [*lines, panels.legend([channel.track for _, channel in listed])]
