"""One stream's model, clock and alarms, as files and Kafka both drive them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

import stream_mc
from stream_mc._common.arrays import Flags, Floats
from stream_mc.config import Config
from stream_mc.estimators.base import StreamForecaster
from stream_mc.storage import Saveable, Snapshot, expect
from stream_mc.storage.kinds import restore
from stream_mc.stream.clock import LATE, Clock

if TYPE_CHECKING:
    from stream_mc import MarkovAnomalyDetector, MarkovClassifier

Values = NDArray[Any]
"""Floats with NaN for a missing sample or, for a classifier, objects with None."""


def is_present(values: Values) -> Flags:
    found = np.not_equal(values, np.array(None)) if values.dtype == object else np.isfinite(values)
    return np.asarray(found)


@dataclass(slots=True)
class Predictions:
    """One row a sample, each made before the sample was seen. NaN marks what does not apply."""

    point: Values
    lower: Floats
    upper: Floats
    surprise: Floats
    late: Flags
    """The sample's time was a repeat or out of order, so it was not learned."""
    score: Floats | None = None
    alarm: Flags | None = None
    evidence: NDArray[np.object_] | None = None
    """What raised each alarm, and None elsewhere."""

    @classmethod
    def join(cls, pieces: list[Self]) -> Self:
        if len(pieces) == 1:
            return pieces[0]
        columns = ([getattr(piece, column.name) for piece in pieces] for column in fields(cls))
        joined: list[Any] = [None if c[0] is None else np.concatenate(c) for c in columns]
        return cls(*joined)


@dataclass(slots=True)
class Forecast:
    """The samples to come. A classifier forecasts one, without an interval."""

    point: Values
    lower: Floats
    upper: Floats
    times: Floats | None


@dataclass
class Stream(Saveable):
    """Samples in, predictions out. The result does not depend on how samples are batched."""

    model: StreamForecaster | MarkovClassifier
    clock: Clock
    detector: MarkovAnomalyDetector | None = None
    rate: float | None = None
    unit: str | None = None
    """The rate and the unit of the recording that was learned, where it stated them."""
    known_ahead: list[str] | None = None
    """That recording's inputs that were not lagged."""

    @classmethod
    def from_config(cls, config: Config) -> Self:
        step = config.time.step_seconds
        return cls.around(config.model.build(step), config)

    @classmethod
    def around(cls, model: StreamForecaster | MarkovClassifier, config: Config) -> Self:
        """A stream for a model that exists already."""
        clock = Clock(config.time.step_seconds, getattr(model, "period", None) or 1)
        stream = cls(model, clock, config.alarms.build())
        if stream.detector and stream.is_categorical:
            raise ValueError("alarms need a numeric signal, and the model is a classifier")
        return stream

    @property
    def is_categorical(self) -> bool:
        return not isinstance(self.model, StreamForecaster)

    @property
    def nbytes(self) -> int:
        return self.model.nbytes + (self.detector.nbytes if self.detector else 0)

    def process(
        self,
        values: Values,
        times: Floats | None = None,
        inputs: Mapping[str, Values] | None = None,
        *,
        quantiles: tuple[float, float],
    ) -> Predictions:
        """Predict, then learn, each sample. Gaps in `times` pass as missing samples."""
        if times is None:
            self.clock.count(len(values))
        breaks = [] if times is None else self.clock.place(times)
        if not breaks:
            return self._replay(values, inputs, quantiles)

        def between(start: int, stop: int) -> Predictions:
            columns = {name: column[start:stop] for name, column in (inputs or {}).items()}
            return self._replay(values[start:stop], columns or None, quantiles)

        pieces, start = [], 0
        for position, gap in breaks:
            if start < position:
                pieces.append(between(start, position))
            if gap == LATE:
                pieces.append(self._pass_over(quantiles))
            else:
                self.model.skip(gap)
                if self.detector:
                    self.detector.skip(gap)
            start = position + (gap == LATE)
        return Predictions.join([*pieces, between(start, len(values))])

    def forecast(self, horizon: int, quantiles: tuple[float, float]) -> Forecast:
        if not isinstance(self.model, StreamForecaster):
            label = np.fromiter([self.model.predict_one({})], object)
            return Forecast(label, _blank(1), _blank(1), self.clock.upcoming(1))
        point, bounds = self.model.forecast_with_quantiles(horizon, quantiles)
        return Forecast(point, bounds[:, 0], bounds[:, 1], self.clock.upcoming(horizon))

    def snapshot(self) -> Snapshot:
        parts = {"model": self.model, "detector": self.detector}
        return self._snapshot(
            fields={
                "clock": dict(vars(self.clock)),
                "rate": self.rate,
                "unit": self.unit,
                "known_ahead": self.known_ahead,
            },
            parts={name: part.snapshot() for name, part in parts.items() if part},
        )

    @classmethod
    def _from_snapshot(cls, snapshot: Snapshot) -> Self:
        clock = msgspec.convert(snapshot.fields["clock"], Clock)
        expect(clock.period > 0 and (clock.step is None or clock.step > 0), "its clock is invalid")
        parts = {name: restore(part) for name, part in snapshot.parts.items()}
        rate = msgspec.convert(snapshot.fields["rate"], float | None)
        unit = msgspec.convert(snapshot.fields["unit"], str | None)
        model, detector = parts["model"], parts.get("detector")
        is_numeric = isinstance(model, StreamForecaster)
        expect(is_numeric or isinstance(model, stream_mc.MarkovClassifier), "it has no predictor")
        if detector is not None:
            fits = is_numeric and isinstance(detector, stream_mc.MarkovAnomalyDetector)
            expect(fits, "its detector does not fit")
        ahead = msgspec.convert(snapshot.fields["known_ahead"], list[str] | None)
        return cls(model, clock, detector, rate, unit, ahead)

    def _replay(
        self, values: Values, inputs: Mapping[str, Values] | None, quantiles: tuple[float, float]
    ) -> Predictions:
        n = len(values)
        on_time = np.zeros(n, np.bool_)
        if not isinstance(self.model, StreamForecaster):
            labels = self.model.replay(values, inputs)
            return Predictions(labels.point, _blank(n), _blank(n), labels.surprise, on_time)
        run = self.model.replay(values, inputs, quantiles=quantiles)
        made = Predictions(
            run.point, run.quantiles[:, 0], run.quantiles[:, 1], run.surprise, on_time
        )
        if self.detector:
            watch = self.detector.replay(values)
            made.score, made.alarm, made.evidence = watch.score, watch.alarm, watch.evidence
        return made

    def _pass_over(self, quantiles: tuple[float, float]) -> Predictions:
        """The row of a late sample: the prediction that stands, and nothing learned."""
        standing = self.forecast(1, quantiles)
        row = Predictions(
            standing.point, standing.lower, standing.upper, _blank(1), np.ones(1, bool)
        )
        if not self.is_categorical and not self.model.n_samples:
            row.point, row.lower, row.upper = _blank(1), _blank(1), _blank(1)
        if self.detector:
            row.score, row.alarm, row.evidence = _blank(1), np.zeros(1, bool), np.full(1, None)
        return row


def _blank(n: int) -> Floats:
    return np.full(n, math.nan)
