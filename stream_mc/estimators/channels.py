"""The features that a detector is given, as the values of named channels."""

import math
from collections.abc import Collection, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from stream_mc._common import validation
from stream_mc._common.arrays import Floats
from stream_mc.estimators.base import Features
from stream_mc.estimators.episodes import Name

On: TypeAlias = str | int | Sequence[str | int] | None

_NUMBERS = (float, int, type(None), Real, np.bool_, Decimal)
_STOPPED = {"0", "off", "no", "false", "stop", "stopped", "idle"}


def chosen(on: On) -> list[Name] | None:
    """The names in a detector's `on`, or None if it watches every numeric feature."""
    if on is None:
        return None
    names: list[Name] = list(on) if isinstance(on, list | tuple) else [on]  # type: ignore[list-item]
    if not names or not all(isinstance(name, str | int) for name in names):
        raise ValueError(f"on must be a feature's name, a list of names or None, not {on!r}")
    return names


def checked(name: Any) -> Name:
    """A name that a model file can hold."""
    name = name.item() if isinstance(name, np.generic) else name
    if not (name is None or isinstance(name, str | int)):
        raise ValueError(f"a channel's name must be text or a whole number, not {name!r}")
    return name


def of_sample(
    x: Features, on: list[Name] | None, known: Collection[Name], running: Name
) -> dict[Name, float]:
    """Text is passed over, unless it is where a number was promised. `running` is always given."""
    if not hasattr(x, "items"):
        raise ValueError(f"x must map names to values, as {{'y': 0.5}} does, not {x!r}")
    if running is not None:
        others = {name: value for name, value in x.items() if name != running}
        return of_sample(others, on, known, None) | {running: _running(x.get(running))}
    if on is not None:
        return {name: _number(name, x.get(name)) for name in on}
    is_alone = len(x) == 1 and len(known) <= 1
    return {
        name: _number(name, value)
        for name, value in x.items()
        if is_alone or name in known or isinstance(value, _NUMBERS)
    }


def _number(name: Name, value: Any) -> float:
    return value if type(value) is float else validation.sample(value, f"the feature {name!r}")


def _running(value: Any) -> float:
    if isinstance(value, str):
        return float(value.strip().casefold() not in _STOPPED) if value.strip() else math.nan
    return validation.sample(value, "what says whether it is running")


def of_table(
    y: Any, on: list[Name] | None, known: Collection[Name], running: Name
) -> tuple[dict[Name, Floats], int]:
    """What `of_sample` gives for each row, and the number of rows."""
    if hasattr(y, "columns"):
        names = list(y.columns)
    elif hasattr(y, "keys") and not hasattr(y, "ndim"):
        names = list(y.keys())
    else:
        return _of_array(validation.samples(y), on or known)
    lengths = {len(y[name]) if hasattr(y[name], "__len__") else None for name in names}
    if len(lengths) > 1 or None in lengths:
        raise ValueError(f"the channels {names} must be sequences of one length")
    if len(set(names)) < len(names):
        raise ValueError(f"each channel must have a name of its own, and these are {names}")
    columns: dict[Name, Floats] = {}
    if running is not None and running in names:
        names.remove(running)
        states = np.asarray(y[running], object if isinstance(y[running], list) else None)
        is_numeric = states.dtype.kind in "biuf"
        columns[running] = np.array(states if is_numeric else [*map(_running, states)], float)
    is_alone = len(names) == 1 and len(known) <= 1
    for name in names if on is None else [name for name in on if name in names]:
        values = y[name] if on or is_alone or name in known else _numbers_among(y[name])
        if values is not None:
            columns[name] = validation.samples(values, f"the channel {name!r}")
    return columns, (lengths.pop() if lengths else 0) or 0


def _of_array(values: Floats, names: Collection[Name]) -> tuple[dict[Name, Floats], int]:
    if len(names) > 1:
        raise ValueError(f"the detector watches {list(names)}, so y must map names to arrays")
    return {next(iter(names), None): values}, len(values)


def _numbers_among(values: Any) -> Any:
    """A column without its text, or None if it holds nothing else."""
    kind = "O" if isinstance(values, list | tuple) else np.asarray(values).dtype.kind
    if kind != "O":
        return values if kind in "biuf" else None
    if not any(isinstance(value, _NUMBERS) for value in values):
        return None
    return [value if isinstance(value, _NUMBERS) else None for value in values]
