"""The ensemble of one checkpoint."""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from stream_mc._common.arrays import Floats, Records
from stream_mc.ensemble import calibrator
from stream_mc.ensemble.fitting import fit
from stream_mc.ensemble.futures import TEMPLATES, ranked
from stream_mc.ensemble.reading import usual_peaks
from stream_mc.ensemble.rehearsal import TIERS, asking, octaves_to, origins_in, rehearse, scattered
from stream_mc.ensemble.views import Members

SPIKE = 4.0
"""A path that is so many scales from its centre shows an event, such as a heartbeat."""


def working_size(capacity: int) -> int:
    """The most bytes that an ensemble holds, for a memory of this capacity."""
    return 17 * capacity + 8120 * (capacity >= 1024)


class Ensemble:
    """It is fitted as far ahead as it is asked. What it says of a step does not depend on that."""

    def __init__(self, members: Members, trials: Records, checkpoint: int) -> None:
        self.members, self.past = members, members.past
        self._trials, self._checkpoint = trials, checkpoint
        self._unit, self._reach = members.unit, 0
        self._errors = np.zeros((0, TEMPLATES), np.int8)

    @classmethod
    def of(cls, members: Members, trials: Records, checkpoint: int, horizon: int) -> Self | None:
        """None if the memory has too few samples."""
        made = cls(members, trials, checkpoint)
        return made if made._fit(horizon) else None

    @property
    def near_error(self) -> float:
        """The mean absolute error two steps ahead."""
        return self.fit.near_error * self._unit

    def answer(self, queries: Records, levels: Floats, point: Floats, bounds: Floats) -> None:
        """Fill in the forecasts for queries whose origins come before the next checkpoint."""
        self.members.catch_up(queries["origin"][-1])
        mixtures, scales = self._mixed(queries), np.empty((len(queries), 2))
        fitted = self.fit.octaves, self._peaks, self._unit
        calibrator.spread(queries, mixtures, *fitted, levels, point, bounds, scales)

    def templates(self, queries: Records) -> tuple[NDArray[np.uint8], Floats]:
        """Their ranks at the steps of an origin that has been answered, and their spikes or NaN.

        A template is a member's path, plus the errors of a forecast that was made in the past.
        """
        mixtures, deviations = self._mixed(queries), self.members.sampled(queries, TEMPLATES)
        ones = np.ones(len(queries))
        over, under = (
            calibrator.standardised(queries, mixtures, self.fit.octaves, side)[:, None]
            for side in (ones, -ones)
        )
        paths = deviations * np.where(deviations > 0, over, -under)
        is_spiky = self.members.spiky_from < min(octaves_to(mixtures["ahead"][-1]), TIERS[1])
        paths *= 1 if is_spiky else 0.125  # then they only part errors that are equal
        errors = self._error_paths(1 << octaves_to(len(paths)))
        share = 0.5 if is_spiky else 1  # their spikes come at other times than the paths'
        blend = paths + errors[np.arange(len(paths)) % len(errors)] * (share / 8)
        is_spike = (abs(paths) > SPIKE) & is_spiky
        spikes = np.where(is_spike, deviations.astype(float) * self._unit, np.nan)
        return ranked(blend / np.sqrt(1 + np.square(paths).mean(axis=0) / 2)), spikes

    def _fit(self, horizon: int) -> bool:
        samples = self.members.samples(self._checkpoint)
        tame = np.flatnonzero(~np.isnan(samples) & (self.past.wild[: len(samples)] == 0))
        octaves = octaves_to(horizon)
        octaves = next((tier for tier in TIERS[:-1] if tier >= octaves), octaves)
        spare = octaves not in TIERS  # its last steps lean on the next octave
        if rehearsal := rehearse(self.past, samples, tame, self._trials, octaves + spare):
            self.fit, self._reach = fit(self.members, rehearsal), 1 << octaves
            self._peaks = usual_peaks(samples[~np.isnan(samples)])
            self._usable = int(origins_in(self.past, tame)[0]), int(tame[-1]) + 1
        return rehearsal is not None

    def _mixed(self, queries: Records) -> Records:
        mixtures = self.members.mixed(queries)
        furthest = int(mixtures["ahead"].max())
        return self._mixed(queries) if furthest > self._reach and self._fit(furthest) else mixtures

    def _error_paths(self, horizon: int) -> NDArray[np.int8]:
        """A column for each template, in eighths of a scale."""
        first, stop = self._usable
        steps = np.arange(1, min(horizon, max((stop - first) // 2, 1)) + 1)
        if len(self._errors) != len(steps):
            latest = stop - len(steps)
            span = min(latest - first, max(TEMPLATES * len(steps), 1024))
            origins = latest - (scattered(TEMPLATES) * span).astype(int)
            queries = asking(self.past, origins.repeat(len(steps)), np.tile(steps, TEMPLATES))
            mixtures = self._mixed(queries)
            targets = (origins[:, None] + steps - 1).ravel()
            values = np.diff(self.past.sums[: stop + 1])
            misses = values[targets] - values[targets - mixtures["ahead"]] - mixtures["change"]
            errors = calibrator.standardised(queries, mixtures, self.fit.octaves, misses)
            eighths = (8 * errors).clip(-127, 127).round().astype(np.int8).reshape(TEMPLATES, -1)
            self._errors = eighths.T[:, np.arange(TEMPLATES) * 27 % TEMPLATES]
        return self._errors
