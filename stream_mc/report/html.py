"""The report, and the page that shows it or a live service. It holds its script and plotly."""

import base64
import gzip
import html
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from string import Template
from threading import Lock
from typing import Any, BinaryIO

import msgspec

from stream_mc._common.arrays import Floats, Ints
from stream_mc._common.printing import printable
from stream_mc.report import content
from stream_mc.report.digest import Budget, Digest, PastTheEnd
from stream_mc.stream import Episode, Forecast, Predictions, Values
from stream_mc.stream.backtest import HorizonErrors
from stream_mc.stream.kinds import Limits
from stream_mc.stream.tally import HorizonTally

MAX_CHANNELS = 1000
MAX_INCIDENTS = 5000
ROWS = 1_500_000
"""The rows that all channels' outlines hold together."""
DATA_BYTES = 7_500_000
"""What all channels' details may take of the page. plotly takes two million more."""

_ASSETS = files(__package__) / "assets"
_SCRIPTS = "format columns thinning plots timeline stack charts tables touch live page"


class Report:
    """Takes predictions a block at a time, from any thread, and then writes the page."""

    def __init__(self, rows: int | None = None) -> None:
        """It holds up to so many `rows`, by default ROWS."""
        self._rows = rows or ROWS
        self._digests: dict[str, Digest] = {}
        self._places: dict[str, tuple[str, str]] = {}
        self._lock = Lock()

    def describe(
        self,
        channel: str,
        *,
        unit: str | None = None,
        rate: float | None = None,
        dated: bool = False,
    ) -> None:
        """Call before `add`. If `dated`, times are Unix seconds; otherwise elapsed seconds."""
        track = self._digest(channel).track
        track.unit, track.rate, track.dated = unit, rate, dated

    def group(self, key: str, sensors: Mapping[str, str]) -> None:
        """Draw these channels as one machine. `sensors` has the name that episodes give each."""
        self._places |= {channel: (key, sensor) for channel, sensor in sensors.items()}

    def add(
        self,
        channel: str,
        values: Values,
        made: Predictions,
        times: Floats | None = None,
        numbers: Ints | None = None,
        offsets: Floats | None = None,
    ) -> None:
        """Take a channel's next block. Blocks of one channel must not come at the same time.

        `numbers` are the rows' places in their recording, if it has other rows between them.
        `offsets` are those of the times' wall clock from UTC.
        """
        digest = self._digest(channel)
        digest.track.note_offsets(times, offsets)
        digest.add(values, made, times, numbers, self._budget)

    def look_ahead(
        self,
        channel: str,
        forecast: Forecast,
        errors: HorizonErrors | None = None,
        ahead: HorizonTally | None = None,
        effects: Mapping[str, tuple[float, float]] | None = None,
        limits: Limits | None = None,
    ) -> None:
        """Draw a forecast past the channel's end, with the errors that such forecasts had."""
        self._digest(channel).past_the_end = PastTheEnd(forecast, errors, ahead, effects, limits)

    def list_episodes(self, channel: str, records: Sequence[Episode]) -> None:
        """Give all that the channel took part in, as they stand, with rows numbered as in `add`."""
        self._digest(channel).episodes.conclude(records)

    def write(self, file: BinaryIO, *, title: str, coverage: float) -> None:
        """Write the page. `coverage` is the share of samples that the intervals should hold."""
        keys, incidents = self.contents()
        data = {"keys": keys, "incidents": _packed(msgspec.json.encode(incidents))}
        file.write(page(title, coverage, data))

    def contents(self) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
        """The keys with their channels, the worst first, and the incidents in order of time."""
        channels: dict[str, list[dict[str, Any]]] = defaultdict(list)
        incidents: dict[tuple[str, int, str], dict[str, Any]] = {}
        fitting: dict[int, Budget] = {}
        for name, digest in self._digests.items():
            key, sensor = self._places.get(name, (name, name))
            size = digest.track.samples
            channel, episodes, fitting[size] = self._fitted(digest, fitting.get(size, self._budget))
            for own in episodes:
                own |= {"key": key, "members": [], "clock": channel["clock"]}
                known = incidents.setdefault((key, own["row"], own["sentence"]), own)
                known["members"].append(len(channels[key]))
            channels[key].append(
                channel | {"name": printable(name), "sensor": printable(sensor, 40)}
            )
        return content.ranked(channels, list(incidents.values()), MAX_INCIDENTS)

    @property
    def _budget(self) -> Budget:
        return Budget(self._rows // len(self._digests))

    def _digest(self, channel: str) -> Digest:
        with self._lock:
            if channel not in self._digests:
                if len(self._digests) == MAX_CHANNELS:
                    raise ValueError(f"a report holds at most {MAX_CHANNELS:,} channels")
                self._digests[channel] = Digest()
            return self._digests[channel]

    def _fitted(
        self, digest: Digest, budget: Budget
    ) -> tuple[dict[str, Any], list[dict[str, Any]], Budget]:
        """As much of a channel as fits its share of the page, its episodes, and what that took."""
        while True:
            digest.settle(budget)
            detail = content.detail(digest, budget)
            episodes, packed = detail.pop("episodes"), _packed(msgspec.json.encode(detail))
            if len(packed) <= DATA_BYTES / len(self._digests) or budget.rows < 16:
                return content.summary(digest, detail) | {"detail": packed}, episodes, budget
            budget = Budget(min(budget.rows, len(digest.outline.rows) + 16) * 2 // 3)


def page(title: str, coverage: float, data: Mapping[str, Any]) -> bytes:
    """One whose `data` has `live` asks its own server for the rest. Any other asks for nothing."""
    scripts = ((_ASSETS / f"{name}.js").read_text("utf-8") for name in _SCRIPTS.split())
    text = Template((_ASSETS / "page.html").read_text("utf-8")).substitute(
        title=html.escape(printable(title, 200)),
        servers="'self'" if "live" in data else "'none'",
        style=(_ASSETS / "page.css").read_text("utf-8"),
        plotly=_plotly(),
        data=msgspec.json.encode({"coverage": coverage, **data}).decode().replace("<", "\\u003c"),
        script="\n".join(scripts),
    )
    return text.encode()


@cache
def _plotly() -> str:
    return _packed((files("plotly") / "package_data" / "plotly.min.js").read_bytes())


def _packed(data: bytes) -> str:
    return base64.b64encode(gzip.compress(data, 5, mtime=0)).decode()
