"""Scores, alarms and episodes for a machine that stops behaving as it did."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from river.base import AnomalyDetector

from stream_mc._common import validation
from stream_mc._common.arrays import Flags, Floats
from stream_mc.estimators import channels
from stream_mc.estimators.base import MAX_SKIP, Columns, Features
from stream_mc.estimators.detector_arrays import CAPACITY, DetectorArrays
from stream_mc.estimators.episodes import Episode, Name
from stream_mc.estimators.estimator import Estimator
from stream_mc.estimators.timing import honouring_times
from stream_mc.kernels.detector.layout import LASTING, WARM_UP
from stream_mc.kernels.detector.model import EXTRAS, HOLIDAY, RUNNING
from stream_mc.storage import Snapshot

_NO_EXTRAS, _FLOAT = (math.nan,) * EXTRAS, {float}


@dataclass(frozen=True)
class Alarms:
    """One row a sample, each judged before the detector learned that sample."""

    score: Floats
    """From 0 to 1. A sample that scores 0.5 or more is evidence of a change."""
    alarm: Flags
    """True where an episode of such samples starts."""
    evidence: NDArray[np.object_]
    """What raised each alarm, and None elsewhere."""
    channel: NDArray[np.object_]
    """The channel most to blame for each alarm, and None elsewhere."""
    episodes: list[Episode]
    """A record for each start, as it was then and with no `end`, and one for each end, in order."""
    episode_rows: list[int]
    """For each of those records, the row that brought it."""


class MarkovAnomalyDetector(Estimator, AnomalyDetector):
    """Watches a machine's channels for values, shapes and relations that they have not had before.

    None, NaN and infinity are missing samples. This is not a medical device.

    Parameters
    ----------
    on
        The feature to watch, or a list of them. By default it is every numeric feature, up to 256.
    sensitivity
        From 0.1 to 10. At 2, half as large a departure from the usual raises an alarm.
    max_size
        The memory limit, in MiB a channel. Below 0.25, it looks less far back.
    running
        The feature that is 0 while the machine stands. Those rows are neither judged nor learned.
    freeze_after
        After so many samples, which you know to be healthy, nothing more becomes usual.

    Examples
    --------
    >>> flow, heat = np.random.default_rng(0).normal(size=(2, 5000))
    >>> flow[4000:] = flow[3999]
    >>> run = MarkovAnomalyDetector().replay({"flow": flow, "heat": heat})
    >>> run.episodes[-1].sentence
    'flow did not change for 32 samples; up to 0 is usual'
    """

    def __init__(
        self,
        on: channels.On = None,
        sensitivity: float = 1.0,
        max_size: float = 4,
        running: str | int | None = None,
        freeze_after: int | None = None,
    ) -> None:
        self._chosen = channels.chosen(on)
        self.on, self.running = on, running
        self._arrays = DetectorArrays(validation.size_in_bytes(max_size))
        self.sensitivity, self.freeze_after = sensitivity, freeze_after
        self.max_size = float(max_size)

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"sensitivity", "running", "freeze_after"}

    @property
    def sensitivity(self) -> float:
        """It can be set at any time, and all that was learned stays."""
        return self._arrays.sensitivity

    @sensitivity.setter
    def sensitivity(self, value: float) -> None:
        self._arrays.sensitivity = validation.number("sensitivity", value, 0.1, 10)

    @property
    def running(self) -> Name:
        return self._running

    @running.setter
    def running(self, name: Name) -> None:
        self._running = channels.checked(name)

    @property
    def freeze_after(self) -> int | None:
        """Set it to `n_samples` to freeze what is usual now, and to None to learn again."""
        return self._arrays.freeze_after

    @freeze_after.setter
    def freeze_after(self, n: int | None) -> None:
        if n is not None:
            n = validation.whole_number("freeze_after", n, WARM_UP, MAX_SKIP)
        self._arrays.set_freeze(n)

    def score_one(self, x: Features) -> float:
        """The score that `x` would get as the next sample. The detector does not change."""
        row, score = self._row(x, is_admitting=False), np.empty(1)
        self._arrays.take(row, score, False)
        return float(score[0])

    def learn_one(self, x: Features) -> None:
        """Take the next sample. `alarm` then says whether it started an episode."""
        arrays = self._arrays
        is_usual = type(x) is dict and self._running is None and [*x] == arrays.names
        if not (is_usual and arrays.learn_numbers(x.values())):
            arrays.learn(self._row(x, is_admitting=True), np.empty(1))

    @honouring_times
    def replay(self, y: ArrayLike | Columns, holidays: ArrayLike | None = None) -> Alarms:
        """Score, then learn, each sample: bit for bit what the one-by-one loop gives.

        `y` is an array, a mapping of name to array, or a data frame. Where `holidays` is true,
        the signals need not keep to their cycles, levels or shapes.
        """
        arrays = self._arrays
        columns, n = channels.of_table(y, self._chosen, arrays.names, self._running)
        extras = np.full((n, EXTRAS), np.nan)
        if self._running is not None:
            extras[:, RUNNING] = columns.pop(self._running, np.nan)
        if holidays is not None:
            if len(holidays := validation.samples(holidays, "holidays")) != n:
                raise ValueError(f"holidays has {len(holidays)} rows, and y has {n}")
            extras[:, HOLIDAY] = holidays
        score, first, records = np.empty(n), self.position, []
        for start, stop, names in self._stretches(columns, n):
            arrays.admit(names)
            rows = np.full((stop - start, len(names) + EXTRAS), np.nan)
            rows[:, -EXTRAS:] = extras[start:stop]
            for c, name in enumerate(names):
                if name in columns:
                    rows[:, c] = columns[name][start:stop]
            records += arrays.learn(rows, score[start:stop])
        run = Alarms(score, np.zeros(n, np.bool_), np.empty(n, object), np.empty(n, object), [], [])
        for position, record in records:
            run.episodes.append(record)
            run.episode_rows.append(t := position - first)
            if record.end is None:
                run.alarm[t], run.evidence[t] = True, record.evidence
                run.channel[t] = record.channels[0]
        return run

    def change_clocks(self, n: int, except_for: Collection[Name] = ()) -> None:
        """The wall clock has gained `n` samples, or lost them, and cycles follow it."""
        self._arrays.slip(validation.whole_number("n", n, -MAX_SKIP, MAX_SKIP), except_for)

    def nearest_stretch(self, episode: Episode, before: int = 64, after: int = 64) -> Floats:
        """What the channel most to blame usually does around an episode's `start`.

        These are its samples from `episode.lag` earlier, with NaN for those that it has no more.
        """
        before = validation.whole_number("before", before, 0, CAPACITY)
        after = validation.whole_number("after", after, 0, CAPACITY)
        if episode.lag is None or episode.channels[0] not in self._arrays.names:
            return np.full(before + after, np.nan)
        middle = episode.start - episode.lag
        return self._arrays.recall(episode.channels[0], middle - before, middle + after)

    def skip(self, n: int) -> None:
        """Pass `n` missing samples in bounded time. An alarm for them falls on the next sample."""
        self._arrays.skip(validation.whole_number("n", n, 0, MAX_SKIP))

    def pause(self, n: int) -> None:
        """Pass `n` samples as a planned stop: they are neither judged, learned nor missing."""
        self._arrays.skip(validation.whole_number("n", n, 0, MAX_SKIP), is_planned=True)

    def accept(self) -> list[Episode]:
        """Take the present for the new normal. Returns the episodes that this ends.

        A frozen detector learns again, for as long as a change takes to become usual.
        """
        if self.freeze_after is not None and self.open_episodes:
            self.freeze_after = max(self.freeze_after, self.n_samples + LASTING)
        return self._arrays.accept()

    def rename(self, names: Mapping[Any, Name]) -> None:
        """Give channels new names, by their old ones."""
        renamed = [channels.checked(names.get(name, name)) for name in self.names]
        if len(set(renamed)) < len(renamed):
            raise ValueError(f"each channel must have a name of its own, and these are {renamed}")
        self._arrays.admit(renamed)

    @property
    def alarm(self) -> str | None:
        """The evidence, if the last sample that was learned raised an alarm, or else None."""
        return self.open_episodes[-1].evidence if self._arrays.state["raised"][0] else None

    @property
    def episode(self) -> Episode | None:
        """The episode that is open, as it stands now. Of several, the newest."""
        return next(reversed(self.open_episodes), None)

    @property
    def open_episodes(self) -> list[Episode]:
        """Oldest first. There are several if one channel fails while another is still failing."""
        return self._arrays.open_episodes()

    @property
    def marks(self) -> set[int]:
        """The positions that the records of the open episodes may yet name."""
        return self._arrays.marks()

    @property
    def names(self) -> list[Name]:
        """The names of the channels that have had a value."""
        return list(self._arrays.names)

    @property
    def position(self) -> int:
        """The position of the next sample: how many have passed, missing and skipped included."""
        return self._arrays.position

    @property
    def n_samples(self) -> int:
        """How many samples the detector has seen, not counting those without any value."""
        return int(self._arrays.state["samples"][0])

    @property
    def counters(self) -> dict[str, int]:
        """Running totals of samples, missing samples and alarms."""
        state = self._arrays.state
        return {name: int(state[name][0]) for name in ("samples", "missing", "alarms")}

    @property
    def nbytes(self) -> int:
        """The memory that the detector's arrays hold."""
        return self._arrays.nbytes

    @classmethod
    def join(cls, detectors: Mapping[Any, Self]) -> Self:
        """One detector whose channels carry on from detectors of one channel each, by name.

        It has the settings of the first, and watches every numeric feature.
        """
        if not detectors or any(len(detector.names) > 1 for detector in detectors.values()):
            raise ValueError("join needs one or more detectors, each of a single channel")
        first = next(iter(detectors.values()))
        size = max(detector.max_size for detector in detectors.values())
        joined = cls(None, first.sensitivity, size, first.running, first.freeze_after)
        joined._arrays.absorb({channels.checked(name): d._arrays for name, d in detectors.items()})
        return joined

    def snapshot(self) -> Snapshot:
        fields = {"settings": self._get_params(), "channels": self.names}
        return self._snapshot(fields=fields, arrays=self._arrays.arrays())

    @classmethod
    def _from_snapshot(cls, snapshot: Snapshot) -> Self:
        model = cls(**snapshot.fields["settings"])
        model._arrays.restore(snapshot, list(map(channels.checked, snapshot.fields["channels"])))
        return model

    def _row(self, x: Features, is_admitting: bool) -> Floats:
        """Floats under the known names, in their order, are the usual case and the fastest."""
        arrays = self._arrays
        if type(x) is dict and self._running is None and list(x) == arrays.names:
            row = [*x.values(), *_NO_EXTRAS]
            if set(map(type, row)) == _FLOAT:
                return np.array([row])
        values = channels.of_sample(x, self._chosen, arrays.names, self._running)
        running = math.nan if self._running is None else values.pop(self._running, math.nan)
        names = self._continued(values)
        if is_admitting and list(values) != arrays.names:
            new = [name for name in values if name not in names and math.isfinite(values[name])]
            arrays.admit(names := self._admitted(names, new))
        return np.array([[*(values.get(name, math.nan) for name in names), running, math.nan]])

    def _continued(self, given: Iterable[Name]) -> list[Name]:
        """The channels' names, once a single named feature has taken over an unnamed channel."""
        names = self._arrays.names
        if names != [None] or not (given := list(given)):
            return names
        if len(given) > 1:
            raise ValueError(
                f"the detector has learned one unnamed channel, which may be any of {given}: "
                "name it first, with MarkovAnomalyDetector.join({name: detector})"
            )
        return [channels.checked(given[0])]

    def _admitted(self, names: list[Name], new: Iterable[Name]) -> list[Name]:
        """New channels are sorted, so that the order of a dict's keys does not matter."""
        names = names + sorted(map(channels.checked, new), key=repr)
        if len(names) > (most := DetectorArrays.MAX_CHANNELS):
            raise ValueError(
                f"a detector watches up to {most} channels, not {len(names)}: "
                "choose some, with `on` or with --column"
            )
        return names

    def _stretches(
        self, columns: Mapping[Name, Floats], n: int
    ) -> list[tuple[int, int, list[Name]]]:
        """The rows, cut where a channel has its first value, each stretch with its channels."""
        names = self._continued(columns)
        arrivals: dict[int, list[Name]] = {0: []}
        for name in columns.keys() - set(names):
            if (is_finite := np.isfinite(columns[name])).any():
                arrivals.setdefault(int(is_finite.argmax()), []).append(name)
        starts, stretches = sorted(arrivals), []
        for start, stop in zip(starts, [*starts[1:], n], strict=True):
            names = self._admitted(names, arrivals[start])
            stretches.append((start, stop, names))
        return stretches if n else []
