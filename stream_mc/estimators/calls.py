"""The kernels of `MarkovForecaster`, pinned to the types that they are called with."""

from collections.abc import Callable
from typing import Any

import numpy as np

from stream_mc.kernels.compiler import pinned
from stream_mc.kernels.forecaster import model as kernels
from stream_mc.kernels.forecaster.layout import QUERY, Model


class _Compiled:
    """Each attribute is a kernel, which is compiled when it is first called."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        line, matrix, queries = np.zeros(1), np.zeros((1, 1)), np.zeros(1, QUERY)
        examples: dict[str, tuple[Any, ...]] = {
            "learn": (0.0, matrix, True),
            "replay": (line, matrix, line, line, matrix, line),
            "forecast": (matrix, 0, line, line, matrix),
            "ask": (0, True, queries),
            "replay_ahead": (line, matrix, line, line, matrix, line, line, matrix, queries, 1),
        }
        if name not in examples:
            raise AttributeError(name)
        kernel: Callable[..., Any] = getattr(kernels, name)

        def pin(model: Model, *arguments: Any) -> Any:
            vars(self)[name] = pinned(kernel, model, *examples[name])
            return vars(self)[name](model, *arguments)

        return pin


compiled = _Compiled()
