"""A horizon, which is a number of samples or a duration, as a number of steps."""

import math
import re

from stream_mc._common.durations import (
    DAY,
    MONTH,
    ROUND_STEPS,
    WEEK,
    refuse_pandas_months,
    seconds,
    spoken,
    steps_in,
)

MAX_STEPS = 10_000
COMFORTABLE_STEPS = 2_000
"""A suggested step leaves at most so many, so that the model's memory holds several horizons."""
USUAL_STEPS = 24


def parsed(horizon: object, name: str = "a horizon") -> int | str:
    """A whole number of samples, or a duration with its unit.

    >>> parsed("48"), parsed("2 days")
    (48, '2 days')
    """
    text = str(horizon).strip()
    if text.isdecimal() and int(text) > 0:
        return int(text)
    refuse_pandas_months(text)
    try:
        if re.search(r"[^\W\d]$(?<!hz)", text.lower()) and seconds(text):
            return text
    except ValueError:
        pass
    raise ValueError(
        f"{name} is a whole number of samples or a duration such as '1d', not {horizon!r}"
    )


def horizon_steps(
    horizon: int | str | None, step: float | None, skips_weekends: bool = False
) -> int:
    """The steps that reach the horizon. None is a day, a second or a year, if that suits the step.

    >>> horizon_steps("1d", 1800), horizon_steps("90min", 3600), horizon_steps(None, 1 / 360)
    (48, 2, 360)
    >>> horizon_steps("1d", 1)
    Traceback (most recent call last):
    stream_mc.config.horizon.TooFarError: a horizon of 1d is 86,400 steps of 1s, and the most is \
10,000; average the samples first with --resample 1min
    """
    if horizon is None:
        lengths = (1.0, 60.0, DAY, 2 * WEEK, 12 * MONTH) if step else ()
        counts = (round(steps_in(length, step or 1, skips_weekends)) for length in lengths)
        return next((count for count in counts if 10 <= count <= COMFORTABLE_STEPS), USUAL_STEPS)
    if isinstance(horizon, int):
        steps, length = horizon, min(horizon, 10**18) * (step or 0)
    elif not step:
        raise ValueError(f"a horizon of {horizon} needs the time between samples; pass --step")
    else:
        length = seconds(horizon)
        exact = min(steps_in(length, step, skips_weekends), 1e18)
        steps = max(round(exact) if length % MONTH == 0 else math.ceil(exact - 0.01), 1)
    if steps > MAX_STEPS:
        raise TooFarError(horizon, steps, step, length)
    return steps


class TooFarError(ValueError):
    """`rule` says what is wrong, and `fitting` is a coarser step that would do, if one is known."""

    def __init__(self, horizon: int | str, steps: int, step: float | None, length: float) -> None:
        self.args = horizon, steps, step, length
        size = f"{steps:,} steps" + (f" of {spoken(step)}" if step else "")
        asked = f"the horizon is {size}"
        if isinstance(horizon, str):
            asked = f"a horizon of {horizon} is {size}"
        self.rule = f"{asked}, and the most is {MAX_STEPS:,}"
        fits = (own for own in ROUND_STEPS if 0 < length / own <= COMFORTABLE_STEPS)
        self.fitting = next(map(spoken, fits), None)
        self._duration = "" if isinstance(horizon, str) else f" --horizon {spoken(length)}"

    def __str__(self) -> str:
        if not self.fitting:
            return self.rule
        flags = f"--resample {self.fitting}{self._duration}"
        return f"{self.rule}; average the samples first with {flags}"
