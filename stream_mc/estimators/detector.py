"""Scores and alarms for a stream that stops behaving as it did."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from river.base import AnomalyDetector

from stream_mc._common import validation
from stream_mc._common.arrays import Flags, Floats, Ints, Records
from stream_mc.estimators.base import MAX_SKIP, Features
from stream_mc.estimators.estimator import Estimator
from stream_mc.estimators.table import Table
from stream_mc.kernels.detector import evidence, measures, ranges, rarity
from stream_mc.kernels.detector import model as kernels
from stream_mc.storage import Snapshot, expect

_EVIDENCE = np.array([*evidence.NAMES, None], object)  # so that kernels.NOTHING gives None
_COUNTERS = ("samples", "missing", "alarms")


@dataclass(frozen=True)
class Alarms:
    """One row a sample, each judged before the detector learned that sample."""

    score: Floats
    """From 0 to 1. A sample that scores 0.5 or more is evidence of a change."""
    alarm: Flags
    """True where an episode of such samples starts."""
    evidence: NDArray[np.object_]
    """What raised each alarm, and None elsewhere."""


class MarkovAnomalyDetector(Estimator, AnomalyDetector):
    """Watches one signal for values, levels, noise and shapes that it has not had before.

    None, NaN and infinity are missing samples. This is not a medical device.

    Parameters
    ----------
    on
        The feature to watch. Samples with a single feature need none. Where it is absent,
        the sample is missing.
    sensitivity
        From 0.1 to 10. At 2, half as large a departure from the usual raises an alarm.
    max_size
        The memory limit of the counts in MiB. At the limit, the smallest counts are dropped.

    Examples
    --------
    >>> y = np.random.default_rng(0).normal(size=5000)
    >>> y[4000:] = y[3999]
    >>> run = MarkovAnomalyDetector().replay(y)
    >>> run.evidence[run.alarm].tolist()
    ['stuck']
    """

    def __init__(
        self, on: str | int | None = None, sensitivity: float = 1.0, max_size: float = 4
    ) -> None:
        if not (on is None or isinstance(on, str | int)):
            raise ValueError(f"on must be the name of a feature, or None, not {on!r}")
        self.on = on
        self.sensitivity = validation.number("sensitivity", sensitivity, 0.1, 10)
        self._table = Table(rarity.ROW, validation.size_in_bytes(max_size))
        self.max_size = float(max_size)

        self._state = np.zeros(1, kernels.WATCH)
        self._state["sensitivity"] = self.sensitivity
        self._state["length"] = ranges.FIRST_LENGTH
        self._state["scale"] = evidence.SMALLEST
        self._state["grace"] = kernels.MAX_GRACE
        self._state["raised"] = kernels.NOTHING
        self._past = np.zeros((measures.WINDOW, measures.PARTS))
        self._ranges = np.zeros(measures.MEASURES, ranges.RANGE)
        self._ranges["lows"], self._ranges["highs"] = np.inf, -np.inf

    def score_one(self, x: Features) -> float:
        """The score that `x` would get as the next sample. The detector does not change."""
        return kernels.score(*self._arrays, self._value(x))

    def learn_one(self, x: Features) -> None:
        """Take the next sample. `alarm` then says whether it started an episode."""
        value = self._value(x)
        while not kernels.learn(*self._arrays, value):
            self._table.make_room(measures.TABLES, self._usefulness)

    @property
    def alarm(self) -> str | None:
        """The evidence, if the last sample that was learned raised an alarm, or else None."""
        name: str | None = _EVIDENCE[self._state["raised"][0]]
        return name

    def replay(self, y: ArrayLike) -> Alarms:
        """Score, then learn, each sample: bit for bit what the one-by-one loop gives."""
        values = validation.samples(y)
        score, raised = np.empty(len(values)), np.empty(len(values), np.int64)
        t = 0
        while True:
            t += kernels.replay(*self._arrays, values[t:], score[t:], raised[t:])
            if t == len(values):
                return Alarms(score, raised != kernels.NOTHING, _EVIDENCE[raised])
            self._table.make_room(measures.TABLES, self._usefulness)

    def skip(self, n: int) -> None:
        """Pass `n` missing samples in bounded time. An alarm for them falls on the next sample."""
        kernels.skip(self._state, self._ranges, validation.whole_number("n", n, 0, MAX_SKIP))

    @property
    def n_samples(self) -> int:
        """How many samples the detector has seen, not counting missing ones."""
        return int(self._state["samples"][0])

    @property
    def counters(self) -> dict[str, int]:
        """Running totals of samples, missing samples and alarms, and the table's rows."""
        totals = {name: int(self._state[name][0]) for name in _COUNTERS}
        return totals | {"rows": len(self._table), "evicted": self._table.evicted}

    @property
    def nbytes(self) -> int:
        """The memory that the detector's arrays hold."""
        return sum(array.nbytes for array in self._arrays)

    def snapshot(self) -> Snapshot:
        own = {"state": self._state, "past": self._past, "ranges": self._ranges}
        return self._snapshot(
            fields={"settings": self._get_params()}, arrays=own | self._table.arrays()
        )

    @classmethod
    def _from_snapshot(cls, snapshot: Snapshot) -> Self:
        model = cls(**snapshot.fields["settings"])
        model._state = snapshot.array("state", kernels.WATCH, 1)
        model._past = snapshot.array("past", np.float64, measures.WINDOW, measures.PARTS)
        model._ranges = snapshot.array("ranges", ranges.RANGE, measures.MEASURES)
        model._table.restore(snapshot)
        state = model._state[0]
        expect(0 <= state["block"] < ranges.BLOCKS, "its block is out of range")
        expect(kernels.NOTHING <= state["raised"] < measures.MEASURES, "its alarm is unknown")
        expect(state["sensitivity"] == model.sensitivity, "it has two sensitivities")
        return model

    @property
    def _arrays(self) -> tuple[Records, Floats, Records, Ints, Records]:
        return self._state, self._past, self._ranges, self._table.index, self._table.rows

    def _value(self, x: Features) -> float:
        if not hasattr(x, "keys"):
            raise ValueError(f"x must map names to values, as {{'y': 0.5}} does, not {x!r}")
        if self.on is not None:
            return validation.sample(x.get(self.on), f"the feature {self.on!r}")
        if len(x) > 1:
            raise ValueError(f"x has the features {list(x)}: name the one to watch with `on`")
        return validation.sample(next(iter(x.values()), None), "the feature")

    def _usefulness(self) -> Floats:
        rows = self._table.used
        worth: Floats = rows["count"] / (rarity.FADE + (self._state["learned"] - rows["visited"]))
        return worth
