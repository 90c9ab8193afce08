"""An episode in words. Each clause is true of the moment that it names."""

import math
from collections.abc import Callable
from dataclasses import replace

from stream_mc._common.durations import roughly
from stream_mc._common.printing import printable
from stream_mc.estimators.episodes import Episode, Finding, Name
from stream_mc.kernels.detector import kinds
from stream_mc.kernels.detector.layout import SHORT_WINDOW, WINDOW

_WORDS = {
    kinds.MISSING: "was missing for {seen}; up to {high} is usual",
    kinds.STUCK: "did not change for {seen}; up to {high} is usual",
    kinds.EXTREME: "reached {seen}; {usual} is usual",
    kinds.CYCLE: "was {seen}; at this point of its cycle, {usual} is usual",
    **dict.fromkeys([kinds.JUMP, kinds.KINK], "jumped to {seen}; {usual} was expected"),
    kinds.LEVEL: "averaged {seen} over {short}; {usual} is usual",
    kinds.DRIFT: "averaged {seen} over {long}; {usual} is usual",
    kinds.NOISE: "had a noise of {seen}; {usual} is usual",
    kinds.SHAPE: "took a new shape, with a novelty of {seen}; up to {high} is usual",
    kinds.RELATION: "was {seen}; given {partners}, {usual} is usual",
}
_ENDINGS = {
    None: "",
    "recovered": ". It recovered",
    "accepted": ". It did not recover, and is now taken as the new normal",
}


def told(
    episode: Episode,
    unit: str | None = None,
    step: float | None = None,
    time_of: Callable[[int], float | None] = lambda position: None,
) -> Episode:
    """A detector's record with its sentence. `step` is the seconds between samples."""

    def lasting(samples: float) -> str:
        return roughly(samples * step) if step else f"{samples:,.0f} sample{'s' * (samples != 1)}"

    def after_start(finding: Finding) -> str:
        start, time = time_of(episode.start), time_of(finding.position)
        if start is None or time is None or time <= start:
            return f"{lasting(finding.position - episode.start)} after the start"
        return f"{roughly(time - start)} after the start"

    def words(finding: Finding) -> str:
        seen, low, high = _told_apart(finding.seen, finding.low, finding.high)
        if kinds.IS_RUN[finding.kind]:
            seen, high = lasting(finding.seen), lasting(finding.high) if finding.high else "0"
        elif unit and finding.kind != kinds.SHAPE:
            seen = f"{seen} {printable(unit)}"
        return _WORDS[finding.kind].format(
            seen=seen,
            usual=low if low == high else f"{low} to {high}",
            high=high,
            short=lasting(SHORT_WINDOW),
            long=lasting(WINDOW),
            partners=" and ".join(map(_spoken, episode.partners)) or "the other channels",
        )

    first, worst = episode.findings
    is_one_run = first.kind == worst.kind and kinds.IS_RUN[first.kind]
    sentence = f"{_spoken(episode.channels[0])} {words(worst if is_one_run else first)}"
    if first.position > episode.start:
        sentence = f"{after_start(first)}, {sentence}"
    if not is_one_run and words(worst) != words(first):
        sentence += f". At its worst, {after_start(worst)}, it {words(worst)}"
    return replace(episode, sentence=sentence + _ENDINGS[episode.outcome])


def _spoken(name: Name) -> str:
    if name is None:
        return "the signal"
    return printable(name) if isinstance(name, str) else f"channel {name}"


def _told_apart(seen: float, low: float, high: float) -> list[str]:
    """The numbers, to two digits of the smallest distance that matters.

    >>> _told_apart(21.437, 30.12, 33.04), _told_apart(1e300, -0.5, 0.5)
    (['21.4', '30.1', '33.0'], ['1e+300', '-0.5', '0.5'])
    """
    distances = [d for d in (high - low, max(low - seen, seen - high)) if 0 < d < math.inf]
    decimals = max(1 - math.floor(math.log10(min(distances, default=1))), 0)
    numbers = seen, low, high
    return [
        f"{n:z,.{decimals}f}" if abs(n) < 1e12 and decimals < 10 else f"{n:.6g}" for n in numbers
    ]
