"""All members as one forecast. Where inputs have an effect, each member counts twice.

It views the signal as it is, and it views the rest, to which the coming effects are then added.
The second view's share at each octave is fitted like any other weight.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from stream_mc._common.arrays import Floats, Records, Singles
from stream_mc.ensemble import combiner, memory
from stream_mc.ensemble.combiner import HEIGHT, MIXTURE, Sources
from stream_mc.ensemble.inputs.rest import Rest
from stream_mc.ensemble.past import FARTHEST, Past, catch_up
from stream_mc.ensemble.rehearsal import OCTAVES, TIERS, Rehearsal
from stream_mc.ensemble.weighing import informed_share, weigh

LEAST_REST, TIE = 0.05, 1.2
"""Inputs that leave less than this share of a signal win a tie, as with a cycle that they keep."""


class Members:
    """Their view of one line of a memory."""

    def __init__(self, past: Past, line: Floats) -> None:
        self.past, self.line, self.unit = past, line, float(past.frame["scale"][0])

    def samples(self, checkpoint: int) -> Floats:
        """Those that can be rehearsed, with NaN for the others."""
        return self.line[memory.window(self.line, checkpoint, checkpoint)]

    def expect(self, now: int, given: Floats, horizon: int) -> None:
        """Take the inputs of the steps from the position `now` on."""

    def catch_up(self, now: int) -> None:
        catch_up(self.past, self.line, now)

    def weigh(self, rehearsal: Rehearsal) -> tuple[Records, Floats]:
        """Fit the weights. Return the mixtures that they give, and their misses."""
        queries, known = rehearsal.queries, Sources.for_origins(rehearsal.queries["origin"])
        self._weights, self.spiky_from = weigh(self.past, self.line, rehearsal, known)
        mixtures = np.empty(len(queries), MIXTURE)
        for first, stop in pairwise((0, *TIERS)):
            rows = (first <= rehearsal.octave) & (rehearsal.octave < stop)
            weights = self._weights._replace(shares=self._weights.shares[:stop])
            mixtures[rows] = combiner.mixed(self.past, self.line, queries[rows], weights, known)
        return mixtures, rehearsal.outcomes - mixtures["change"]

    def mixed(self, queries: Records) -> Records:
        return combiner.mixed(self.past, self.line, queries, self._weights)

    def sampled(self, queries: Records, n: int) -> Singles:
        return combiner.sampled(self.past, self.line, queries, self._weights, n)


class InformedMembers(Members):
    """With a second view. All is in the terms of the first."""

    def __init__(self, past: Past, line: Floats, rest: Rest, past_of_rest: Past) -> None:
        super().__init__(past, line)
        self.rest, self._second = rest, Members(past_of_rest, rest.line)

    def samples(self, checkpoint: int) -> Floats:
        samples, rest = super().samples(checkpoint), self._second.samples(checkpoint)
        is_made_wild = (self._second.past.wild > self.past.wild)[: len(rest)]
        return np.where(np.isnan(rest) | is_made_wild, np.nan, samples)

    def expect(self, now: int, given: Floats, horizon: int) -> None:
        with np.errstate(all="ignore"):
            self.rest.advance(now, given, horizon)

    def catch_up(self, now: int) -> None:
        super().catch_up(now)
        self._second.catch_up(now)

    def weigh(self, rehearsal: Rehearsal) -> tuple[Records, Floats]:
        """The effects were fitted to these very samples, so their misses count for more."""
        (plain, misses), queries = super().weigh(rehearsal), _without_recursion(rehearsal.queries)
        values, lasts = (
            np.diff(self._second.past.sums),
            queries["origin"] - self.past.frame["start"] - 1,
        )
        outcomes = values[lasts + queries["step"]] - values[lasts]
        second = self._second.weigh(replace(rehearsal, queries=queries, outcomes=outcomes))[0]
        second = self._with_effects(second, plain, queries)
        leads, excess = second["change"] - plain["change"], self.rest.effects.optimism - 1
        luck = (excess * (misses - leads)).clip(-abs(leads), abs(leads))
        fair = (leads - luck) * (abs(leads) > 1e-4)  # less is rounding
        spread = np.diff(self.past.sums).std() * self.unit
        is_all = values.std() * self._second.unit < LEAST_REST * spread
        self._shares = [
            1.0
            if is_all and abs(misses - leads)[rows].sum() < TIE * abs(misses[rows]).sum()
            else informed_share(fair[rows], misses[rows], rehearsal.importance[rows])
            for rows in rehearsal.groups
        ]
        shares = np.take(self._shares, rehearsal.octave)
        return _blended(plain, second, shares), (misses - shares * leads) * (1 + shares * excess)

    def shares(self, steps: Floats) -> Floats:
        """Of the second view."""
        return np.asarray(np.interp(steps, OCTAVES[: len(self._shares)], self._shares))

    def mixed(self, queries: Records) -> Records:
        plain, queries = super().mixed(queries), _without_recursion(queries)
        second = self._with_effects(self._second.mixed(queries), plain, queries)
        return _blended(plain, second, self.shares(plain["ahead"]))

    def sampled(self, queries: Records, n: int) -> Singles:
        if self.shares(queries["step"][-1]) < 0.5:
            return super().sampled(queries, n)
        return self._second.sampled(queries, n) * np.float32(min(self._second.unit / self.unit, 1))

    @np.errstate(all="ignore")
    def _with_effects(self, mixtures: Records, plain: Records, queries: Records) -> Records:
        effects, doubts = self.rest.at(queries["origin"] + queries["step"] - 1)
        link, own = self.rest.effects.link, self._second.unit
        factors, shifts = link.line(effects)
        values = (mixtures["last"] + mixtures["change"] * own) * factors + shifts
        mixtures["change"] = ((values - plain["last"]) / self.unit).clip(-FARTHEST, FARTHEST)
        mixtures["doubt"] = np.minimum(doubts * link.slopes(values) / self.unit, FARTHEST)
        mixtures["predictors"][..., 1:] *= (factors * min(own / self.unit, FARTHEST))[:, None, None]
        heights = plain["predictors"][:, 0, HEIGHT]
        heights = (heights > 0) * np.maximum(heights + mixtures["change"] - plain["change"], 0)
        mixtures["predictors"][..., HEIGHT] = heights[:, None]
        return mixtures


def _without_recursion(queries: Records) -> Records:
    queries = queries.copy()
    queries["anchor"] = 0
    return queries


def _blended(plain: Records, second: Records, shares: Floats) -> Records:
    for name in "change", "lead", "doubt", "predictors":
        plain[name] += ((second[name] - plain[name]).T * shares).T
    return plain
