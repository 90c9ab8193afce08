"""The arrays of `MarkovForecaster`: how they start, grow within a size, and are saved."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_mc._common.arrays import Floats
from stream_mc._common.validation import MIB
from stream_mc.ensemble import memory
from stream_mc.ensemble.ensemble import working_size
from stream_mc.estimators.table import Table, aligned, aligned_zeros
from stream_mc.kernels.forecaster import blend, errors, inputs, linear, precise, season, tables
from stream_mc.kernels.forecaster.features import FEATURES
from stream_mc.kernels.forecaster.layout import PREDICTION, STATE, TRIAL, Model
from stream_mc.kernels.forecaster.model import NEVER
from stream_mc.kernels.forecaster.track import TRACK
from stream_mc.kernels.memory import pass_over
from stream_mc.storage import Snapshot, expect

LARGEST_MEMORY = 32_768
MEMORY_SHARE = 0.25
"""Of `max_size`."""
MOST_TRIALS = 384
MAX_NAMED_INPUTS = blend.MAX_INPUTS - 1

_LARGEST_COUNT = 2**60
_LONGEST_REMEMBERED = 2**25  # a longer gap leaves nothing in any level of the memory
_SAVED = ("state", "inputs", "input_tracks", "profile", "memory", "trials")


class Arrays:
    """`model` is what kernels take. It is replaced whenever one of its arrays is."""

    def __init__(self, period: int | None, max_bytes: int) -> None:
        self.table, self._max_bytes = Table(tables.ROW, max_bytes), max_bytes
        state = aligned_zeros(1, STATE)
        state["period"] = period or 1
        state["score"]["caution"] = 1
        state["linear"]["covariance"] = linear.PRIOR_VARIANCE * np.eye(FEATURES)
        state["precise"]["linear"]["covariance"] = precise.PRIOR_VARIANCE * np.eye(FEATURES)
        state["precise"]["error"] = state["precise"]["guarded_error"] = 1
        state["errors"]["counts"][0, 0] = errors.FIRST_COUNTS
        state["errors"]["total"][0, 0] = errors.FIRST_COUNTS.sum()
        self.model = Model(
            state,
            self.table.index,
            self.table.rows,
            np.zeros(0, inputs.INPUT),
            np.zeros(0, TRACK),
            np.zeros(min(period or 0, season.MAX_SLOTS), season.SLOT),
            memory.blank(memory.SMALLEST_CAPACITY)[None],
            np.zeros(_trials_for(memory.SMALLEST_CAPACITY), TRIAL),
            aligned_zeros(1, PREDICTION),
        )
        if period:
            self._insert_model(0)
        self.keep_room()

    @property
    def capacity(self) -> int:
        return memory.capacity(self.model.memory[0])

    @property
    def nbytes(self) -> int:
        ensembles = _ensembles_size(len(self.model.memory), self.capacity)
        return sum(array.nbytes for array in self.model) + ensembles

    def has_room_for(self, more_inputs: int) -> bool:
        is_few = len(self.model.memory) - 1 + more_inputs <= MAX_NAMED_INPUTS
        return is_few and self._least_size(more_inputs) <= 0.9 * self._max_bytes

    def check_room_for(self, more_inputs: int) -> None:
        count = len(self.model.memory) - 1 + more_inputs
        if count > MAX_NAMED_INPUTS:
            raise ValueError(f"a model takes at most {MAX_NAMED_INPUTS} inputs, not {count}")
        if not self.has_room_for(more_inputs):
            raise ValueError(
                f"{count} inputs need a max_size of at least "
                f"{self._least_size(more_inputs) / 0.8 / MIB:.2f}, not {self._max_bytes / MIB:g}"
            )

    def insert_input(self, place: int) -> None:
        """The others make room for it only after the coming sample, which may have its forecast."""
        self._insert_model(place)
        lines = np.insert(self.model.memory, place + 1, memory.blank(self.capacity), 0)
        self.model = self.model._replace(memory=lines)
        self.model.state["full_at"] = self.model.state["remembered"] + 1

    def remove_input(self, place: int) -> None:
        model, terms = self.model, place * blend.TERMS + np.arange(blend.TERMS)
        models = np.delete(model.inputs, place)
        closed = np.delete(models["covariance"], terms, axis=2)
        models["covariance"] = np.pad(closed, [(0, 0), (0, 0), (0, blend.TERMS)])
        self.model = model._replace(
            inputs=aligned(models),
            input_tracks=np.delete(model.input_tracks, place),
            memory=np.delete(model.memory, place + 1, 0),
        )

    def mark(self, place: int, position: int) -> None:
        """Give an input the past of an event that came just once."""
        line, now = self.model.memory[place + 1], int(self.model.state["remembered"][0])
        line[: self.capacity] = self.model.memory[0, : self.capacity] * 0
        if now - position < self.capacity:
            line[position % self.capacity] = 1

    def keep_room(self) -> None:
        """Leave room for the next sample, so that no eviction comes between it and its forecast."""
        table, state = self.table, self.model.state[0]
        if state["remembered"] >= state["full_at"]:
            self._share(int(state["remembered"]))
        if len(table) + tables.TABLES > len(table.rows):
            table.make_room(tables.TABLES, self._usefulness)
        if self.model.rows is not table.rows:
            self.model = self.model._replace(slots=table.index, rows=table.rows)

    def jump(self, n: int) -> None:
        """Pass `n` missing samples without forecasting them, and keep the place in the season."""
        state = self.model.state[0]
        missing, period = int(state["missing"]) + n, int(state["period"])
        excess = max(missing - _LARGEST_COUNT, 0) // period * period
        state["missing"] = missing - excess
        state["pace"]["latest"] = max(state["pace"]["latest"] - excess, 0)
        now, passed = int(state["remembered"]), min(n, _LONGEST_REMEMBERED)
        self._share(now + passed)
        for line in self.model.memory:
            pass_over(line, now, passed)
        state["remembered"] += passed
        self.keep_room()

    def saved(self) -> dict[str, NDArray[Any]]:
        return {name: getattr(self.model, name) for name in _SAVED} | self.table.arrays()

    def restore(self, snapshot: Snapshot) -> None:
        """Take a file's arrays, after its inputs have been inserted."""
        period = self.model.state["period"][0]
        for name in ("state", "inputs", "input_tracks", "profile"):
            array = getattr(self.model, name)
            array[:] = snapshot.array(name, array.dtype, len(array))
        state = self.model.state[0]
        counts = [state[name] for name in ("missing", "trials", "remembered")]
        counts += [state["pace"]["latest"], state["track"]["samples"]]
        expect(all(0 <= n < 2 * _LARGEST_COUNT for n in counts), "a counter is out of range")
        positions = (state[name] for name in ("origin", "changed", "fresh"))
        expect(all(0 <= at <= state["remembered"] for at in positions), "its memory is out of step")
        expect(state["period"] == period, "its period is inconsistent")
        lines = snapshot.array("memory", np.float64, len(self.model.memory), None)
        capacity = memory.capacity(memory.checked(lines[0], LARGEST_MEMORY))
        trials = snapshot.array("trials", TRIAL, _trials_for(capacity))
        self.model = self.model._replace(memory=lines, trials=trials)
        self.table.limit(self._max_bytes, self._usefulness)
        self.table.restore(snapshot)
        self.model = self.model._replace(slots=self.table.index, rows=self.table.rows)
        state["full_at"] = 0
        self.keep_room()

    def __getstate__(self) -> dict[str, Any]:
        """The table pickles its own arrays."""
        return vars(self) | {"model": {name: getattr(self.model, name) for name in _SAVED}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        own = {
            name: aligned(array) if array.ndim == 1 else array.copy()
            for name, array in state["model"].items()
        }
        blank = aligned_zeros(1, PREDICTION)
        self.model = Model(slots=self.table.index, rows=self.table.rows, next=blank, **own)
        self.keep_room()

    def _least_size(self, more_inputs: int) -> int:
        size = STATE.itemsize + PREDICTION.itemsize + self.model.profile.nbytes
        size += (len(self.model.inputs) + more_inputs) * (inputs.INPUT.itemsize + TRACK.itemsize)
        return size + _memory_size(len(self.model.memory) + more_inputs, memory.SMALLEST_CAPACITY)

    def _insert_model(self, place: int) -> None:
        models = np.insert(self.model.inputs, place, np.zeros(1, inputs.INPUT))
        opened = np.insert(models["covariance"], [place * blend.TERMS] * blend.TERMS, 0, axis=2)
        models["covariance"] = opened[..., : -blend.TERMS]
        tracks = np.insert(self.model.input_tracks, place, np.zeros(1, TRACK))
        self.model = self.model._replace(inputs=aligned(models), input_tracks=tracks)

    def _share(self, due: int) -> None:
        """Give the memory room up to the position `due`, within its share. Rows get the rest."""
        model, size, largest = self.model, memory.SMALLEST_CAPACITY, LARGEST_MEMORY
        state, share = model.state[0], MEMORY_SHARE * (self._max_bytes - model.inputs.nbytes)
        while largest > size and _memory_size(len(model.memory), largest) > share:
            largest //= 2
        while size < largest and 4 * due >= 3 * size:
            size = min(4 * size, largest)
        state["full_at"] = size * 3 // 4 if size < largest else NEVER
        if size != self.capacity:
            lines = [memory.resized(line, int(state["remembered"]), size) for line in model.memory]
            trials = np.zeros(_trials_for(size), TRIAL)
            memory.carry(model.trials, trials, int(state["trials"]))
            self.model = model._replace(memory=np.array(lines), trials=trials)
        others = self.nbytes - model.slots.nbytes - model.rows.nbytes
        self.table.limit(self._max_bytes - others, self._usefulness)

    def _usefulness(self) -> Floats:
        """A row's count over its age."""
        rows, now = self.table.used, self.model.state["updates"].astype(np.uint32)
        worth: Floats = rows["count"] / (now - rows["visited"] + 1.0)
        return worth


def _trials_for(capacity: int) -> int:
    return min(capacity // 4, MOST_TRIALS)


def _ensembles_size(lines: int, capacity: int) -> int:
    """With inputs there is a second ensemble, and a line for what they leave of the signal."""
    return working_size(capacity) + (lines > 1) * (working_size(capacity) + 12 * capacity)


def _memory_size(lines: int, capacity: int) -> int:
    trials = TRIAL.itemsize * _trials_for(capacity)
    return 12 * capacity * lines + trials + _ensembles_size(lines, capacity)
