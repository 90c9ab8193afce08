"""The next label of a categorical stream, as a river classifier."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from river.base import Classifier

from stream_mc._common import validation
from stream_mc._common.arrays import Floats, Ints
from stream_mc.estimators import categories
from stream_mc.estimators.base import MAX_SKIP, Columns, Features
from stream_mc.estimators.binned import Transitions
from stream_mc.estimators.contexts import ContextTree
from stream_mc.estimators.estimator import Estimator
from stream_mc.estimators.inputs import named_columns
from stream_mc.estimators.table import EVICTED_SHARE
from stream_mc.estimators.timing import honouring_times
from stream_mc.kernels.classifier import contexts
from stream_mc.kernels.classifier import model as kernels
from stream_mc.kernels.classifier.gates import GATES
from stream_mc.kernels.classifier.history import HISTORY, MAX_FEATURES, MAX_ORDER, SLOTS, UNKNOWN
from stream_mc.kernels.classifier.model import LONGEST_GAP, ROWS_A_SAMPLE
from stream_mc.storage import Snapshot, expect

BYTES_A_LABEL = 1024
"""The alphabet holds one label for each this many bytes of `max_size`."""

_BYTES_BESIDE_ROWS = 8192
_NO_FEATURES = np.zeros(0, np.int64)


@dataclass(frozen=True)
class LabelReplay:
    """One row a sample, each made before the model saw that sample."""

    point: NDArray[np.object_]
    """The likeliest label. None until the model has seen one."""
    surprise: Floats
    """In bits. NaN for a missing sample, and for a label that the model did not know."""


class MarkovClassifier(Estimator, Classifier):
    """Predicts the next label from those before it, and learns how many of them help.

    A label is any hashable value. None and NaN are missing: time advances and nothing is learned.

    Parameters
    ----------
    features
        The names of the categorical features of `x` that may help. Others are ignored.
    max_size
        The memory limit in MiB. At the limit, rare contexts that were not seen lately are dropped.
        It also allows 1,024 labels a MiB, past which those seen longest ago are forgotten.

    Examples
    --------
    >>> model = MarkovClassifier()
    >>> for state in ["idle", "fill", "wash", "fill", "spin"] * 20 + ["idle", "fill"]:
    ...     model.learn_one({}, state)
    >>> model.predict_one({})
    'wash'
    >>> model.replay(["wash", "fill", "spin"]).point
    array(['wash', 'fill', 'spin'], dtype=object)
    """

    def __init__(self, features: Sequence[str] | None = None, max_size: float = 32) -> None:
        self.features = _feature_names(features)
        max_bytes = validation.size_in_bytes(max_size)
        self.max_size = float(max_size)
        self._max_labels = max_bytes // BYTES_A_LABEL
        self._alphabet = categories.Alphabet()
        self._forgotten = 0
        self._state = np.zeros(1, HISTORY)
        self._state["confidence"] = 1.0
        for name in ("recent", "previous", "features"):
            self._state[name] = UNKNOWN
        self._gates = np.zeros(SLOTS, GATES)
        self._tree = ContextTree(max_bytes - _BYTES_BESIDE_ROWS)

    @property
    def _multiclass(self) -> bool:
        return True

    def learn_one(self, x: Features | None, y: Hashable) -> None:
        """Take the next label, with the features that were known when it was predicted."""
        codes = self._codes(x)
        symbol = self._alphabet.symbol(categories.checked(y, "a label"))
        if symbol == UNKNOWN:
            self._replay(np.array([symbol]), codes[None])
            return
        while not kernels.learn(*self._arrays, codes, symbol):
            self._keep_room()
        self._keep_room()
        self._bound_alphabet()

    def predict_proba_one(self, x: Features | None, **kwargs: Any) -> dict[Any, float]:
        """The chance of each known label, given that the next label is a known one."""
        chances = np.zeros(len(self._alphabet))
        if self._alphabet:
            kernels.distribution(*self._arrays, self._codes(x), chances)
        return dict(zip(self._alphabet.labels, chances.tolist(), strict=True))

    def predict_one(self, x: Features | None, **kwargs: Any) -> Any:
        """The likeliest label, or None before the first."""
        if not self._alphabet:
            return None
        zeros = np.zeros(len(self._alphabet))
        return self._alphabet.labels[kernels.likeliest(*self._arrays, self._codes(x), zeros)]

    @honouring_times
    def replay(self, y: Iterable[Hashable], x: Columns = None) -> LabelReplay:
        """Predict, then learn, each label: bit for bit what the one-by-one loop gives."""
        labels = categories.listed(y, "y")
        codes = self._column_codes(x, len(labels))
        point, chance = np.empty(len(labels), object), np.empty(len(labels))
        start = 0
        while start < len(labels):
            symbols = self._alphabet.encode(labels, start, self._max_labels)
            piece = slice(start, start + len(symbols))
            likeliest, chance[piece] = self._replay(symbols, codes[piece])
            point[piece] = self._alphabet.decode(likeliest)
            self._bound_alphabet()
            start = piece.stop
        return LabelReplay(point, 0.0 - np.log2(chance))

    def skip(self, n: int) -> None:
        """Pass `n` missing samples, in bounded time."""
        n = validation.whole_number("n", n, 0, MAX_SKIP)
        followed = min(n, LONGEST_GAP + 1)
        self.replay([None] * followed)
        self._state["missing"] += n - followed

    def transitions(self, order: int) -> Transitions:
        """How often each label followed each `order` labels. The symbols index `labels`."""
        return self._tree.transitions(validation.whole_number("order", order, 0, MAX_ORDER))

    @property
    def labels(self) -> list[Any]:
        """The known labels, in the order they first came."""
        return list(self._alphabet.labels)

    @property
    def n_samples(self) -> int:
        """How many labels the model has seen, not counting missing ones."""
        return int(self._state["samples"][0])

    @property
    def counters(self) -> dict[str, int]:
        """Running totals. `evicted` counts rows of the tree, and `forgotten` labels."""
        return {name: int(self._state[name][0]) for name in ("samples", "missing", "labels")} | {
            "forgotten": self._forgotten,
            "rows": len(self._tree),
            "evicted": self._tree.evicted,
        }

    @property
    def nbytes(self) -> int:
        """The memory that the model's arrays hold."""
        return self._tree.nbytes + self._state.nbytes + self._gates.nbytes

    def snapshot(self) -> Snapshot:
        labels = [categories.to_json(label, f"the label {label!r}") for label in self.labels]
        return self._snapshot(
            fields={"settings": self._get_params(), "labels": labels, "forgotten": self._forgotten},
            arrays={"state": self._state, "gates": self._gates, **self._tree.arrays()},
        )

    @classmethod
    def _from_snapshot(cls, snapshot: Snapshot) -> Self:
        model = cls(**snapshot.fields["settings"])
        labels = [categories.from_json(label) for label in snapshot.fields["labels"]]
        model._alphabet = categories.Alphabet(labels)
        model._forgotten = int(snapshot.fields["forgotten"])
        model._state = snapshot.array("state", HISTORY, 1)
        model._gates = snapshot.array("gates", GATES, SLOTS)
        model._tree.restore(snapshot)
        past = model._state[0]
        sizes = {len(labels), len(model._alphabet), len(model._tree.label_cells), past["labels"]}
        expect(len(sizes) == 1 and len(labels) <= model._max_labels, "its labels do not match")
        symbols = np.append(past["recent"], past["previous"])
        known = ((symbols >= UNKNOWN) & (symbols < len(labels))).all()
        ordered = 0 <= past["observed"] <= past["order"] <= MAX_ORDER
        sane = past["dwell"] >= 0 and 0 <= past["confidence"] <= 1
        expect(known and ordered and sane, "its history is invalid")
        finite = np.isfinite(model._gates["weights"]).all() and (model._gates["squares"] >= 0).all()
        expect(finite, "a gate is invalid")
        model._find_rows()
        return model

    @property
    def _arrays(self) -> tuple[Any, Any, Ints, Any]:
        return self._state, self._gates, self._tree.index, self._tree.rows

    def _codes(self, x: Features | None) -> Ints:
        if not self.features:
            return _NO_FEATURES
        values = [categories.checked((x or {}).get(n), f"the feature {n!r}") for n in self.features]
        return np.array([categories.feature_code(value) for value in values], np.int64)

    def _column_codes(self, x: Columns, n: int) -> Ints:
        codes = np.full((n, len(self.features or ())), UNKNOWN, np.int64)
        columns = named_columns(x) if self.features and x is not None else {}
        for i, name in enumerate(self.features or ()):
            if name in columns:
                values = categories.listed(columns[name], f"the feature {name!r}")
                if len(values) != n:
                    raise ValueError(
                        f"the feature {name!r} has {len(values)} values, but y has {n}"
                    )
                codes[:, i] = [categories.feature_code(value) for value in values]
        return codes

    def _replay(self, symbols: Ints, codes: Ints) -> tuple[Ints, Floats]:
        """The likeliest symbol before each sample, and the chance of the one that came."""
        point, chance = np.empty_like(symbols), np.empty(len(symbols))
        zeros, t = np.zeros(len(self._alphabet)), 0
        while t < len(symbols):
            t += kernels.replay(*self._arrays, codes[t:], symbols[t:], zeros, point[t:], chance[t:])
            self._keep_room()
        return point, chance

    def _keep_room(self) -> None:
        """Called after each sample, so that nothing is evicted between predicting and learning."""
        tree = self._tree
        if len(tree) + ROWS_A_SAMPLE > len(tree.rows):
            tree.grow_or_prune(ROWS_A_SAMPLE, self.n_samples)
            self._find_rows()

    def _bound_alphabet(self) -> None:
        """If there are too many labels, forget those that were seen longest ago."""
        if len(self._alphabet) <= self._max_labels:
            return
        seen = self._tree.used["visited"][self._tree.label_cells]
        forgotten = int(EVICTED_SHARE * len(seen))
        keep = seen >= np.sort(seen)[forgotten]
        symbols = np.append(np.where(keep, np.cumsum(keep) - 1, UNKNOWN), UNKNOWN)
        self._tree.renumber(symbols)
        self._alphabet = categories.Alphabet(compress(self.labels, keep))
        self._forgotten += forgotten
        self._state["labels"] = len(self._alphabet)
        for name in ("recent", "previous"):
            self._state[name] = symbols[self._state[name]]
        self._find_rows()

    def _find_rows(self) -> None:
        """Look up the rows that the state refers to, after they have moved."""
        past = self._state[0]
        past["order"] = contexts.locate(
            self._tree.index, past["recent"][: past["order"]], past["rows"]
        )
        past["observed"] = min(past["observed"], past["order"])


def _feature_names(features: Any) -> tuple[str, ...] | None:
    names = [features] if isinstance(features, str) else () if features is None else features
    if isinstance(names, Iterable):
        names = list(names)
        if all(isinstance(name, str) for name in names) and len(set(names)) <= MAX_FEATURES:
            return tuple(sorted(set(names))) or None
    raise ValueError(f"features must be at most {MAX_FEATURES} names, not {features!r}")
