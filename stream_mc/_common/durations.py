"""Durations as people write them."""

import math
import re
from functools import lru_cache

DAY = 86_400.0
WEEK = 7 * DAY
MONTH = 2_629_746.0
"""The mean month. A step that is a whole number of these, or a half, follows the calendar."""
SEASONS = {"day": DAY, "week": WEEK, "year": 12 * MONTH}
ROUND_STEPS = (
    *(m / 10**e for e in range(6, 0, -1) for m in (1, 2, 5)),
    *(m * unit for unit in (1.0, 60.0) for m in (1, 2, 5, 10, 15, 30)),
    *(m * 3600.0 for m in (1, 2, 3, 6, 12)),
    DAY,
    WEEK,
)

_SECONDS = {
    **dict.fromkeys(["us", "µs"], 1e-6),
    "ms": 1e-3,
    **dict.fromkeys(["", "s", "sec", "second", "seconds"], 1.0),
    **dict.fromkeys(["m", "min", "minute", "minutes"], 60.0),
    **dict.fromkeys(["h", "hour", "hours"], 3600.0),
    **dict.fromkeys(["d", "day", "days"], DAY),
    **dict.fromkeys(["w", "week", "weeks"], WEEK),
    **dict.fromkeys(["mo", "month", "months"], MONTH),
    **dict.fromkeys(["y", "year", "years"], 12 * MONTH),
}


def seconds(duration: float | str) -> float:
    """A duration, or the step of a rate in hertz, in seconds.

    >>> seconds("15min"), seconds("250 Hz"), seconds(0.5)
    (900.0, 0.004, 0.5)
    """
    refuse_pandas_months(str(duration).strip())
    match = re.fullmatch(r"(\d+\.?\d*(?:e[-+]?\d+)?|\.\d+)\s*(\D*)", str(duration).strip().lower())
    amount, unit = (float(match[1]), match[2]) if match else (0.0, "")
    length = 1 / amount if unit == "hz" and amount else amount * _SECONDS.get(unit, 0.0)
    if not 0 < length < math.inf:
        raise ValueError(
            f"{duration!r} is not a duration; write it as 0.5, '20ms', '5min', '1mo' or '360Hz'"
        )
    return length


def refuse_pandas_months(text: str) -> None:
    """To pandas, 1M and 3MS are months. In small letters they are minutes and milliseconds."""
    if match := re.fullmatch(r"([\d.]+) ?(M|MS|ME)", text):
        n, (name, unit) = (
            match[1],
            ("milliseconds", "ms") if match[2] == "MS" else ("minutes", "min"),
        )
        raise ValueError(f"{text} could be months or {name}; write {n}mo or {n}{unit}")


def spoken(length: float) -> str:
    """Seconds in the largest unit that divides them, as `seconds` reads it.

    >>> spoken(900), spoken(seconds("3mo")), spoken(0.004)
    ('15min', '3mo', '0.004s')
    """
    if length == MONTH / 2:
        return "0.5mo"
    units = (unit for unit in ("y", "mo", "w", "d", "h", "min") if length % _SECONDS[unit] == 0)
    unit = next(units, "s")
    return f"{length / _SECONDS[unit]:.10g}{unit}"


def roughly(length: float) -> str:
    """Seconds for a sentence.

    >>> roughly(12.34), roughly(400), roughly(3e6)
    ('12 s', '6.7 min', '35 d')
    """
    unit = next((unit for unit in ("d", "h", "min") if length >= 2 * _SECONDS[unit]), "s")
    amount = length / _SECONDS[unit]
    return f"{amount:,.0f} {unit}" if amount >= 10 else f"{amount:.2g} {unit}"


def steps_in(length: float, step: float, skips_weekends: bool = False) -> float:
    """How many steps make a duration. Where weekends are left out, a week has five days."""
    return (5 / 7 if skips_weekends and length >= WEEK else 1) * length / step


@lru_cache(maxsize=256)
def seasons_in(step: float | None, skips_weekends: bool) -> tuple[float, ...]:
    """The steps in each of SEASONS, or 0 without a step."""
    return tuple(steps_in(own, step or math.inf, skips_weekends) for own in SEASONS.values())
