"""What the classifier remembers of the last few samples, and the contexts that follow from it."""

import numpy as np

from stream_mc._common.arrays import Ints, Record
from stream_mc.kernels.classifier.contexts import DWELL, EMPTY, FEATURE, KIND_BITS, PREVIOUS
from stream_mc.kernels.compiler import inlined
from stream_mc.kernels.index import ABSENT, edge, find
from stream_mc.kernels.scale import octaves

UNKNOWN = -1
MAX_ORDER = 12
MAX_FEATURES = 8
FEATURE_ORDERS = 3
"""A feature is tried with each number of labels below this."""
DWELL_STEPS = 64
"""Dwell times are told apart in this many steps for each doubling."""

PREVIOUS_SLOT, DWELL_SLOT, FIRST_FEATURE_SLOT = range(MAX_ORDER + 1, MAX_ORDER + 4)
SLOTS = FIRST_FEATURE_SLOT + (MAX_FEATURES + 1) * FEATURE_ORDERS
"""Each kind of context has a slot. That of the last k labels alone is k."""

HISTORY = np.dtype(
    [
        ("labels", "i8"),  # how many there are
        ("recent", "i8", (MAX_ORDER,)),  # newest first
        ("rows", "i8", (MAX_ORDER + 1,)),  # the context of each order
        ("order", "i8"),  # the highest that has a context
        ("observed", "i8"),  # the highest that holds no guessed label
        ("confidence", "f8"),  # the chance that the guesses in the last gap are right
        ("gap", "i8"),  # the number of missing samples in a row
        ("previous", "i8"),  # the label before the last change
        ("dwell", "i8"),  # the number of samples since that change
        ("features", "i8", (MAX_FEATURES,)),  # the last code of each
        ("samples", "i8"),
        ("missing", "i8"),
    ]
)

CONTEXTS = [
    ("size", "i8"),
    ("slot", "i8", (SLOTS,)),
    ("order", "i8", (SLOTS,)),
    ("key", "i8", (SLOTS,)),  # by which to add the context, if it has no row
    ("row", "i8", (SLOTS,)),
]
"""The fields of a stack that `gather` fills."""

_CODES = 2**KIND_BITS - 1
_MULTIPLIER = 1_000_003


@inlined
def _push(stack: Record, slot: int, order: int, key: int, row: int) -> None:
    i = stack.size
    stack.slot[i], stack.order[i], stack.key[i], stack.row[i] = slot, order, key, row
    stack.size += 1


@inlined
def _push_side(past: Record, index: Ints, stack: Record, slot: int, order: int, code: int) -> None:
    """Add the context of the last `order` labels and one more fact."""
    if order <= past.order:
        key = edge(past.rows[order], code)
        _push(stack, slot, order, key, find(index, key))


@inlined
def _feature(past: Record, features: Ints, i: int) -> int:
    """The code of feature `i`, which holds if it is absent. One past the last is all together."""
    code = 0
    for j in range(len(features)):
        if i in (j, len(features)):
            own = past.features[j] if features[j] == UNKNOWN else features[j]
            code = ((code ^ own) * _MULTIPLIER + i) & _CODES
    return code


@inlined
def gather(past: Record, index: Ints, features: Ints, stack: Record) -> None:
    """List the contexts of the next sample, from the empty one up."""
    stack.size = 0
    for order in range(past.order + 1):
        _push(stack, order, order, 0, past.rows[order])
    if past.previous != UNKNOWN:
        _push_side(past, index, stack, PREVIOUS_SLOT, 1, PREVIOUS + past.previous)
    dwell = int(DWELL_STEPS * octaves(past.dwell + 1.0))
    _push_side(past, index, stack, DWELL_SLOT, 1, DWELL + dwell)
    for i in range(len(features) + (len(features) > 1)):
        code = FEATURE + _feature(past, features, i)
        for order in range(FEATURE_ORDERS):
            slot = FIRST_FEATURE_SLOT + i * FEATURE_ORDERS + order
            _push_side(past, index, stack, slot, order, code)


@inlined
def hold(past: Record, features: Ints) -> None:
    for i in range(len(features)):
        if features[i] != UNKNOWN:
            past.features[i] = features[i]


@inlined
def advance(past: Record, index: Ints, symbol: int) -> None:
    """Make `symbol` the newest label. Its cell in each context is the context one order up."""
    if symbol == past.recent[0]:
        past.dwell += 1
    else:
        past.previous, past.dwell = past.recent[0], 0
    for age in range(MAX_ORDER - 1, 0, -1):
        past.recent[age] = past.recent[age - 1]
    past.recent[0] = symbol

    order, shorter = 0, EMPTY
    while order < min(past.order + 1, MAX_ORDER):
        cell = find(index, edge(shorter, symbol))
        if cell == ABSENT:
            break
        order += 1
        shorter, past.rows[order] = past.rows[order], cell
    past.order = order
