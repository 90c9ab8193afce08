"""A forecaster as a river regressor, for pipelines and for interleaved streams."""

from collections.abc import Hashable, Iterable, Iterator
from copy import deepcopy
from functools import partial
from typing import Any, Self

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike
from river.base import Regressor
from river.conf import Interval

from stream_mc._common import validation
from stream_mc._common.keyed import DEFAULT_MAX_KEYS, Keyed, Traffic
from stream_mc.estimators import categories
from stream_mc.estimators.base import MAX_HORIZON, Columns, Features, Replay, StreamForecaster
from stream_mc.estimators.estimator import Estimator
from stream_mc.estimators.forecaster import MarkovForecaster
from stream_mc.estimators.inputs import named_columns
from stream_mc.estimators.timing import time_index, timed
from stream_mc.storage import Snapshot, expect, kinds


class MarkovRegressor(Estimator, Regressor):
    """Predicts each `y` from those before it and from `x`. Show it each sample once, in order.

    Parameters
    ----------
    forecaster
        The model that learns. By default, `MarkovForecaster()`.
    key
        The feature that tells interleaved streams apart. Each of its values gets a copy of
        `forecaster`, which itself then learns nothing.
    max_keys
        The most keys that have a model. Past it, a new key takes the place of one that has
        retired. Until one has, it gets the predictions of `forecaster`, and is not learned.
    coverage
        The share of samples that an interval should hold.

    Examples
    --------
    >>> from stream_mc import BinnedMarkovForecaster
    >>> model = MarkovRegressor(BinnedMarkovForecaster(low=0, high=4, bins=4), key="pump")
    >>> for y in [0.5, 1.5] * 20:
    ...     model.learn_one({"pump": "a"}, y)
    ...     model.learn_one({"pump": "b"}, y + 2)
    >>> [round(model.predict_one({"pump": pump}), 2) for pump in "ab"]
    [0.5, 2.5]
    >>> 2.5 in model.predict_one({"pump": "b"}, with_interval=True)
    True
    """

    def __init__(
        self,
        forecaster: StreamForecaster | None = None,
        key: str | None = None,
        max_keys: int = DEFAULT_MAX_KEYS,
        coverage: float = 0.9,
    ) -> None:
        self.forecaster = MarkovForecaster() if forecaster is None else forecaster
        if not isinstance(self.forecaster, StreamForecaster):
            raise ValueError(f"forecaster must be one of stream_mc's, not {forecaster!r}")
        if not isinstance(key, str | None):
            raise ValueError(f"key must be the name of a feature, not {key!r}")
        self.key = key
        self.models: Keyed[Hashable, StreamForecaster] = Keyed(
            partial(deepcopy, self.forecaster), max_keys
        )
        """The forecaster of each key, from the stalest to the freshest."""
        self.max_keys = self.models.max_keys
        self.coverage = validation.number("coverage", coverage, 1e-6, 1 - 1e-6)

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"coverage"}

    def learn_one(self, x: Features | None, y: float | None) -> None:
        """Take the next sample, with the inputs that were known when it was predicted."""
        if self.key is None:
            self.forecaster.learn_one(y, x)
            return
        value, (key, inputs) = validation.sample(y), self._split(x)
        model = self.models[key] if key in self.models else deepcopy(self.forecaster)
        model.learn_one(value, inputs)
        self.models.admit(key, lambda _: model)  # only now, so that a refused sample evicts nothing

    def predict_one(self, x: Features | None, with_interval: bool = False) -> Any:
        """The next sample or, `with_interval`, a `river.conf.Interval` for it."""
        model = self.forecaster
        if self.key is not None:
            key, x = self._split(x)
            model = self.models.get(key, model)
        xs = [x] if x else None
        if not with_interval:
            return model.forecast(1, xs)[0]
        tail = round((1 - self.coverage) / 2, 15)
        return Interval(*model.forecast_quantiles(1, (tail, 1 - tail), xs)[0].tolist())

    def replay(
        self,
        y: ArrayLike,
        x: Columns = None,
        *,
        quantiles: Iterable[float] = (),
        horizon: int | None = None,
    ) -> Replay:
        """Predict, then learn, each sample. The rows keep their order, whatever their keys."""
        if self.key is None:
            return self.forecaster.replay(y, x, quantiles=quantiles, horizon=horizon)
        values, levels = validation.samples(y), validation.quantile_levels(quantiles)
        if horizon is not None:
            validation.whole_number("horizon", horizon, 1, MAX_HORIZON)
        n, columns = len(values), {} if x is None else dict(named_columns(x))
        for name, column in columns.items():
            if np.shape(column)[:1] != (n,):
                raise ValueError(f"the feature {name!r} must have {n} values, as y has")
        keys = categories.listed(columns.pop(self.key, [None] * n), f"the key {self.key!r}")
        for key in set(keys):
            self._checked(key)
        inputs = {name: np.asanyarray(column) for name, column in columns.items()}
        far = () if horizon is None else (np.empty(n), np.empty((n, len(levels))))
        run = Replay(np.empty(n), np.empty((n, len(levels))), np.empty(n), *far)
        index = time_index(y, x)
        for model, rows in self._assign(keys):
            own = {name: column[rows] for name, column in inputs.items()}
            samples = values[rows] if index is None else timed(values[rows], index[rows])
            made = model.replay(samples, own or None, quantiles=levels, horizon=horizon)
            for name, column in vars(made).items():
                if column is not None:
                    getattr(run, name)[rows] = column
        return run

    @property
    def n_samples(self) -> int:
        """How many samples the forecasters in use have seen, not counting missing ones."""
        return sum(model.n_samples for model in self._in_use)

    @property
    def nbytes(self) -> int:
        """The memory that their arrays hold."""
        return sum(model.nbytes for model in self._in_use)

    def snapshot(self) -> Snapshot:
        settings = {"key": self.key, "max_keys": self.max_keys, "coverage": self.coverage}
        keys = [categories.to_json(key, f"the key {key!r}") for key in self.models]
        parts = {str(i): model.snapshot() for i, model in enumerate(self.models.values())}
        traffic = msgspec.to_builtins(replace(self.models.traffic, evicted={}))
        traffic["ghosts"] = [
            [slot, categories.to_json(key, f"the key {key!r}"), last]
            for slot, (key, last) in self.models.traffic.evicted.items()
        ]
        used = list(self.models.last_used.values())
        return self._snapshot(
            fields={"settings": settings, "keys": keys, "last_used": used, "traffic": traffic},
            parts={"forecaster": self.forecaster.snapshot(), **parts},
        )

    @classmethod
    def _from_snapshot(cls, snapshot: Snapshot) -> Self:
        forecaster = kinds.restore(snapshot.parts["forecaster"])
        model = cls(forecaster, **snapshot.fields["settings"])
        used = msgspec.convert(snapshot.fields["last_used"], list[int])
        for i, key in enumerate(map(categories.from_json, snapshot.fields["keys"])):
            model.models.put(key, forecaster.restore(snapshot.parts[str(i)]), used[i])
        expect(len(model.models) == len(snapshot.parts) - 1, "its keys do not match its models")
        traffic = dict(snapshot.fields["traffic"])
        evicted = {
            int(i): (categories.from_json(k), int(t)) for i, k, t in traffic.pop("ghosts", ())
        }
        model.models.traffic = replace(msgspec.convert(traffic, Traffic[Any]), evicted=evicted)
        return model

    @property
    def _in_use(self) -> Iterable[StreamForecaster]:
        return [self.forecaster] if self.key is None else self.models.values()

    def _checked(self, key: Any) -> Hashable:
        if categories.is_missing(categories.checked(key, f"the key {self.key!r}")):
            raise ValueError(f"every sample needs a value for the key {self.key!r} in x")
        if isinstance(key, float | np.floating) and not key.is_integer():
            raise ValueError(
                f"the key {self.key!r} must name a stream, not be the fraction {key}; "
                "keep it out of any scaler, or make it a string"
            )
        return key  # type: ignore[no-any-return]

    def _split(self, x: Features | None) -> tuple[Hashable, Features]:
        """A sample's key, and its other features."""
        inputs = dict(x or {})
        return self._checked(inputs.pop(self.key, None)), inputs

    def _assign(self, keys: list[Hashable]) -> Iterator[tuple[StreamForecaster, list[int]]]:
        """Each model with its rows, making and evicting models as the one-by-one loop would."""
        for assigned in self.models.assign(keys):
            for _, model, rows in assigned:
                if model is None:
                    yield from ((deepcopy(self.forecaster), [row]) for row in rows)
                else:
                    yield model, rows
