"""The kernels of `MarkovForecaster`, pinned to the types that they are called with.

Each is compiled when it is first called, and then takes its own place in `compiled`.
"""

from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from stream_mc.kernels.compiler import pinned
from stream_mc.kernels.forecaster import model as kernels
from stream_mc.kernels.forecaster.layout import NO_MODEL, QUERY

_LINE, _TABLE, _QUERIES = np.zeros(1), np.zeros((1, 1)), np.zeros(1, QUERY)
_PACKED = np.zeros(1, np.int64)
_REPLAY = NO_MODEL, _LINE, _TABLE, _LINE, _LINE, _TABLE, _LINE
_EXAMPLES: dict[str, tuple[Any, ...]] = {
    "pack_for_learn": (NO_MODEL, _PACKED),
    "learn": (_PACKED, 0.0, _TABLE, True),
    "replay": _REPLAY,
    "forecast": (NO_MODEL, _TABLE, 0, _LINE, _LINE, _TABLE),
    "ask": (NO_MODEL, 0, True, _QUERIES),
    "replay_ahead": (*_REPLAY, _LINE, _TABLE, _QUERIES, 1),
}


def _pin(name: str, *arguments: Any) -> Any:
    setattr(compiled, name, code := pinned(getattr(kernels, name), *_EXAMPLES[name]))
    return code(*arguments)


compiled = SimpleNamespace(**{name: partial(_pin, name) for name in _EXAMPLES})
