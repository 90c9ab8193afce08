"""The report: one page that holds its data, its script and plotly, and asks for nothing else."""

import base64
import gzip
import html
from collections.abc import Mapping, Sequence
from importlib.resources import files
from string import Template
from threading import Lock
from typing import BinaryIO

import msgspec

from stream_mc._common.arrays import Floats, Ints
from stream_mc._common.printing import printable
from stream_mc.report import content
from stream_mc.report.digest import Budget, Digest, PastTheEnd
from stream_mc.stream import Episode, Forecast, Predictions, Values
from stream_mc.stream.backtest import HorizonErrors
from stream_mc.stream.tally import HorizonTally

MAX_CHANNELS = 1000
ROWS = 1_500_000
"""The rows that all channels' outlines hold together."""
DATA_BYTES = 7_500_000
"""What all channels' details may take of the page. plotly takes two million more."""

_ASSETS = files(__package__) / "assets"
_SCRIPTS = (
    "format",
    "columns",
    "thinning",
    "plots",
    "timeline",
    "charts",
    "tables",
    "touch",
    "page",
)


class Report:
    """Takes predictions a block at a time, from any thread, and then writes the page."""

    def __init__(self) -> None:
        self._digests: dict[str, Digest] = {}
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

    def add(
        self,
        channel: str,
        values: Values,
        made: Predictions,
        times: Floats | None = None,
        numbers: Ints | None = None,
    ) -> None:
        """Take a channel's next block. Blocks of one channel must not come at the same time.

        `numbers` are the rows' places in their recording, if it has other rows between them.
        """
        self._digest(channel).add(values, made, times, numbers, self._budget)

    def look_ahead(
        self,
        channel: str,
        forecast: Forecast,
        errors: HorizonErrors | None = None,
        ahead: HorizonTally | None = None,
        effects: Mapping[str, tuple[float, float]] | None = None,
    ) -> None:
        """Draw a forecast past the channel's end, with the errors that such forecasts had."""
        self._digest(channel).past_the_end = PastTheEnd(forecast, errors, ahead, effects)

    def list_episodes(self, channel: str, records: Sequence[Episode]) -> None:
        """Give all that the channel took part in, as they stand, with rows numbered as in `add`."""
        self._digest(channel).episodes.conclude(records)

    def write(self, file: BinaryIO, *, title: str, coverage: float) -> None:
        """Write the page. `coverage` is the share of samples that the intervals should hold."""
        channels = [
            content.summary(name, digest) | {"detail": self._packed_detail(digest)}
            for name, digest in self._digests.items()
        ]
        data = msgspec.json.encode({"coverage": coverage, "channels": channels}).decode()
        page = Template((_ASSETS / "page.html").read_text("utf-8")).substitute(
            title=html.escape(printable(title, 200)),
            style=(_ASSETS / "page.css").read_text("utf-8"),
            plotly=_packed((files("plotly") / "package_data" / "plotly.min.js").read_bytes()),
            data=data.replace("<", "\\u003c"),
            script="\n".join((_ASSETS / f"{name}.js").read_text("utf-8") for name in _SCRIPTS),
        )
        file.write(page.encode())

    @property
    def _budget(self) -> Budget:
        return Budget(ROWS // len(self._digests))

    def _digest(self, channel: str) -> Digest:
        with self._lock:
            if channel not in self._digests:
                if len(self._digests) == MAX_CHANNELS:
                    raise ValueError(f"a report holds at most {MAX_CHANNELS:,} channels")
                self._digests[channel] = Digest()
            return self._digests[channel]

    def _packed_detail(self, digest: Digest) -> str:
        """As much of a channel as fits its share of the page."""
        budget, share = self._budget, DATA_BYTES / len(self._digests)
        while True:
            digest.settle(budget)
            packed = _packed(msgspec.json.encode(content.detail(digest, budget)))
            if len(packed) <= share or budget.rows < 16:
                return packed
            budget = Budget(min(budget.rows, len(digest.outline.rows) + 16) * 2 // 3)


def _packed(data: bytes) -> str:
    return base64.b64encode(gzip.compress(data, 5, mtime=0)).decode()
