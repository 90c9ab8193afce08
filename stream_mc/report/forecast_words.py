"""A forecast's figures as people read them."""

import math
from collections.abc import Iterator

import numpy as np

from stream_mc._common.printing import printable
from stream_mc.config.stream import ForecastSettings
from stream_mc.jobs.series import ChannelForecast
from stream_mc.recordings.stamps import spelled
from stream_mc.stream import Forecast


def amount(number: float, unit: str | None = None) -> str:
    """
    >>> amount(1234.5), amount(0.012345, "mV")
    ('1,234', '0.0123 mV')
    """
    text = f"{number:,.0f}" if 100 <= abs(number) < 1e12 else f"{number:.3g}"
    return f"{text} {printable(unit, 12)}" if unit else text


def decimals(forecast: Forecast) -> int:
    """Enough to show three digits of the interval's width."""
    width = float(np.median(forecast.upper - forecast.lower))
    return min(max(2 - math.floor(math.log10(width)), 0), 9) if 0 < width < math.inf else 3


def trust(outcome: ChannelForecast, settings: ForecastSettings) -> str:
    errors, unit = outcome.errors, outcome.column.unit
    if not errors:
        return unplanned(outcome) or "The recording is too short to tell how far to trust this."
    reach, steps = int(errors.steps[-1]), len(outcome.forecast.point)
    scope = "" if reach == steps else f", checked only {reach:,} steps ahead,"
    return (
        f"{errors.forecasts} such forecasts on this recording{scope} were off by "
        f"{amount(errors.error.mean(), unit)} on average. The best simple rule, {errors.rule}, was "
        f"off by {amount(errors.rule_error.mean(), unit)}. The {100 * settings.coverage:g}% "
        f"interval held {errors.coverage:.0%} of the samples. {unplanned(outcome)}"
    ).strip()


def verdict(outcome: ChannelForecast, settings: ForecastSettings) -> str:
    return " ".join([trust(outcome, settings), *chance(outcome, settings), *effects(outcome)])


def unplanned(outcome: ChannelForecast) -> str:
    if not (steps := outcome.unplanned):
        return ""
    return (
        f"The inputs of the last {steps:,} steps are not known, so their error is not either: add "
        "rows that have the inputs and no value, or give a --plan."
    )


def chance(outcome: ChannelForecast, settings: ForecastSettings) -> Iterator[str]:
    """Sentences, if the channel has a limit."""
    made, limits = outcome.rows, settings.limits(outcome.column.name)
    if made.chance is None or not limits:
        return
    sides = zip(["rising above", "falling below"], limits, strict=True)
    passing = " or ".join(f"{side} {limit:,.10g}" for side, limit in sides if limit is not None)
    last = made.chance[-1]
    share = "under 1%" if last < 0.01 else "over 99%" if last > 0.99 else f"{last:.0%}"
    subject = "the aggregate " if outcome.aggregate else ""
    yield f"The chance of {subject}{passing} is {share} by {when(outcome, -1)}."
    if last > 0.5 and not outcome.aggregate:
        yield f"It reaches 50% at {when(outcome, int((made.chance >= 0.5).argmax()))}."


def effects(outcome: ChannelForecast) -> Iterator[str]:
    """What the inputs add: at the forecast's peak, unless they add far more elsewhere."""
    made, unit = outcome.forecast, outcome.column.unit
    peak, least = int(made.point.argmax()), (made.upper - made.lower).mean() / 20
    for name, added in sorted(made.effects.items(), key=lambda own: -abs(own[1]).max()):
        row = peak if 2 * abs(added[peak]) >= abs(added).max() else int(abs(added).argmax())
        if (size := abs(added[row])) > least:
            change = (
                f"adds {amount(size, unit)}"
                if added[row] > 0
                else f"takes {amount(size, unit)} off"
            )
            moment = "the peak, " * (row == peak) + when(outcome, row)
            yield f"{printable(name, 40)} {change} at {moment}."
    if idle := [printable(name, 40) for name in outcome.inputs if name not in made.effects]:
        yield f"No effect has shown of {', '.join(idle)}."


def effect_range(low: float, high: float, unit: str | None) -> str:
    """
    >>> effect_range(-310.2, 2900, "MW")
    '-310 to +2,900 MW'
    """
    return f"{amount(low)} to +{amount(high, unit)}"


def when(outcome: ChannelForecast, row: int) -> str:
    times = outcome.forecast.times
    if outcome.dated:
        return str(spelled(times, outcome.offsets)[row] or "the end")
    return f"{times[row]:,.10g} s" if outcome.step else f"row {times[row]:,.0f}"
