"""The sections that shape a stream's predictions: `[model]`, `[time]`, `[forecast]`, `[alarms]`.

A setting left out takes the default of the class that it builds.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from datetime import tzinfo
from itertools import filterfalse
from typing import TYPE_CHECKING, Annotated, Any, Self, TypeAlias
from zoneinfo import ZoneInfo, available_timezones

import msgspec
from msgspec import UNSET, Meta, UnsetType

from stream_mc._common import validation
from stream_mc._common.durations import MONTH, seconds, spoken
from stream_mc.config.horizon import parsed
from stream_mc.config.section import Section, dotted

if TYPE_CHECKING:  # each is imported when it is built, since river and numba take a second
    from stream_mc.estimators.binned import BinnedMarkovForecaster
    from stream_mc.estimators.classifier import MarkovClassifier
    from stream_mc.estimators.detector import MarkovAnomalyDetector
    from stream_mc.estimators.forecaster import MarkovForecaster


def _given(settings: Section) -> dict[str, Any]:
    fields = msgspec.structs.asdict(settings)
    return {name: value for name, value in fields.items() if value is not UNSET}


class ForecasterSettings(Section, frozen=True, tag_field="kind", tag="forecaster"):
    period: int | str | None = None
    """A number of samples, or a duration such as "1d"."""
    max_size: float | UnsetType = UNSET

    @property
    def cycle(self) -> float | None:
        """The period in seconds, if it is a duration."""
        period = self.period
        return (
            seconds(period) if isinstance(period, str) and not period.strip().isdecimal() else None
        )

    def build(self, step: float | None) -> MarkovForecaster:
        """A period that is a duration waits for the step."""
        from stream_mc.estimators.forecaster import MarkovForecaster

        settings: dict[str, Any] = _given(self) | {"period": self._samples(step)}
        return MarkovForecaster(**settings)

    def _samples(self, step: float | None) -> int | None:
        if not self.cycle:
            return None if self.period is None else int(self.period)
        if step is None:
            return None
        samples = self.cycle / step
        is_approximate = self.cycle % MONTH == 0 and step % MONTH != 0  # as a year is, in days
        if abs(samples - round(samples)) > 1e-3 and not is_approximate:
            raise ValueError(
                f"a period of {self.period} is no whole number of {spoken(step)} steps: set step"
            )
        return round(samples)


class BinnedSettings(Section, frozen=True, tag_field="kind", tag="binned"):
    low: float
    high: float
    bins: int | UnsetType = UNSET
    order: int | UnsetType = UNSET
    bandwidth: float | UnsetType = UNSET
    """TOML has no None, so 0 stands for no neighbours."""
    prior: float | UnsetType = UNSET
    inputs: dict[str, tuple[float, float, int]] | UnsetType = UNSET
    forgetting: float | UnsetType = UNSET
    max_size: float | UnsetType = UNSET

    def build(self, step: float | None) -> BinnedMarkovForecaster:
        from stream_mc.estimators.binned import BinnedMarkovForecaster

        no_neighbours: dict[str, Any] = {"bandwidth": None} if self.bandwidth == 0 else {}
        return BinnedMarkovForecaster(**_given(self) | no_neighbours)


class ClassifierSettings(Section, frozen=True, tag_field="kind", tag="classifier"):
    features: tuple[str, ...] | UnsetType = UNSET
    max_size: float | UnsetType = UNSET

    def build(self, step: float | None) -> MarkovClassifier:
        from stream_mc.estimators.classifier import MarkovClassifier

        return MarkovClassifier(**_given(self))


ModelSettings: TypeAlias = ForecasterSettings | BinnedSettings | ClassifierSettings


class TimeSettings(Section, frozen=True):
    step: float | str | None = None
    """The time between samples: seconds, a duration such as "5min", or a rate such as "360Hz"."""

    zone: str | None = None
    """Where the signal is, such as "Europe/Oslo". It says when the clocks will change."""
    holidays: str | None = None
    """The country or region whose holidays are an input, such as "US" or "DE-BY"."""

    def __post_init__(self) -> None:
        if self.holidays is not None:
            from stream_mc._common.holidays import region_named

            msgspec.structs.force_setattr(self, "holidays", region_named(self.holidays))
        if self.step is not None:
            seconds(self.step)
        if self.zone is not None:
            names = {name.lower(): name for name in available_timezones()}
            if self.zone.lower() not in names:
                raise ValueError(f"{self.zone!r} is not a time zone, as 'Europe/Oslo' is")
            msgspec.structs.force_setattr(self, "zone", names[self.zone.lower()])

    @property
    def tzinfo(self) -> tzinfo | None:
        return ZoneInfo(self.zone) if self.zone else None

    @property
    def step_seconds(self) -> float | None:
        return None if self.step is None else seconds(self.step)


class ForecastSettings(Section, frozen=True):
    horizon: int | str | None = None
    """A number of samples, or a duration such as "1d". Left out, it is 1, but for `forecast`."""
    coverage: Annotated[float, Meta(gt=0, lt=1)] = 0.9
    """The share of samples that should fall between `lower` and `upper`."""
    above: float | dict[str, Any] | None = None
    below: float | dict[str, Any] | None = None
    """Limits whose chance of being passed is forecast: one for all channels, or a table by name."""
    alarm_chance: Annotated[float, Meta(gt=0, le=1)] | None = None
    """Live, such a chance of passing a limit raises an alarm."""

    def __post_init__(self) -> None:
        if self.horizon is not None:
            msgspec.structs.force_setattr(self, "horizon", parsed(self.horizon))
        for side, given in [("above", self.above), ("below", self.below)]:
            for limit in dotted(given).values() if isinstance(given, dict) else [given or 0]:
                if type(limit) not in (int, float) or not abs(limit) <= sys.float_info.max:
                    raise ValueError(f"{side} must be a finite number, not {limit!r}")
        for name in ["", *self.limited_channels]:
            if limits := self.limits(name):
                validation.limits(*limits)
        if self.alarm_chance and not self.has_limits:
            raise ValueError("alarm_chance needs a limit: give above or below")

    @property
    def has_limits(self) -> bool:
        return self.above is not None or self.below is not None

    @property
    def limited_channels(self) -> list[str]:
        """Those that are named in a table of limits."""
        tables = (given for given in (self.above, self.below) if isinstance(given, dict))
        return sorted({name for table in tables for name in dotted(table)})

    def limits(self, channel: str) -> tuple[float | None, float | None] | None:
        """`above` and `below` for this channel, or None if it has neither.

        >>> ForecastSettings(above={"fields": {"current": 2}}, below=0).limits("fields.current")
        (2, 0)
        """
        above, below = (
            dotted(given).get(channel) if isinstance(given, dict) else given
            for given in (self.above, self.below)
        )
        return None if above is None and below is None else (above, below)

    def calling(self, channel: str, name: str) -> Self:
        """These settings, with a channel's limits under another name too."""
        above, below = (
            given | {name: dotted(given)[channel]}
            if isinstance(given, dict) and channel in dotted(given)
            else given
            for given in (self.above, self.below)
        )
        return msgspec.structs.replace(self, above=above, below=below)

    @property
    def looks_far(self) -> bool:
        return self.horizon not in (None, 1)

    @property
    def quantiles(self) -> tuple[float, float]:
        tail = round((1 - self.coverage) / 2, 15)  # so that 0.9 gives exactly 0.05 and 0.95
        return tail, round(1 - tail, 15)

    def check(self, model: object, is_forecast: Callable[[str], bool]) -> None:
        """Refuse, before any work, what a model could not answer for the channels of a run."""
        if self.looks_far and not hasattr(model, "forecast"):
            raise ValueError("a classifier predicts one label ahead, so it takes no horizon")
        if self.has_limits and not hasattr(model, "crossing_probability"):
            raise ValueError("only the default forecaster gives the chance of passing a limit")
        for name in filterfalse(is_forecast, self.limited_channels):
            raise ValueError(f"there is a limit for {name!r}, which is not forecast")


class AlarmSettings(Section, frozen=True):
    enabled: bool = False
    sensitivity: float | UnsetType = UNSET
    max_size: float | UnsetType = UNSET
    running: str | UnsetType = UNSET
    """The input that is 0 while the machine stands."""
    freeze_after: int | UnsetType = UNSET
    """The samples that are known to be healthy. After them, nothing more becomes usual."""

    def build(self) -> MarkovAnomalyDetector | None:
        if not (options := _given(self)).pop("enabled"):
            return None
        from stream_mc.estimators.detector import MarkovAnomalyDetector

        return MarkovAnomalyDetector(**options)
