"""Record arrays as nested dicts, in which a migration can add, drop and rename fields."""

from typing import Any

import numpy as np

from stream_mc._common.arrays import Records


def unpack(records: Records) -> dict[str, Any]:
    """Each field's array, whose first axis is the records'. A nested record gives a dict."""
    fields = {name: records[name] for name in records.dtype.names or ()}
    return {name: unpack(a) if a.dtype.names and a.ndim == 1 else a for name, a in fields.items()}


def pack(fields: dict[str, Any]) -> Records:
    """
    >>> pack({"count": np.array([3]), "range": {"low": np.array([0.5])}}).tolist()
    [(3, (0.5,))]
    """
    arrays = {name: pack(a) if isinstance(a, dict) else a for name, a in fields.items()}
    layout = [(name, array.dtype, array.shape[1:]) for name, array in arrays.items()]
    records = np.zeros(len(next(iter(arrays.values()))), layout)
    for name, array in arrays.items():
        records[name] = array
    return records
