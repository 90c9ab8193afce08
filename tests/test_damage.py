"""Kernels check no bounds. So whatever number in a model file is changed, it is refused or runs."""

import copy
import multiprocessing
import warnings
from contextlib import suppress

import numpy as np
import pytest

from stream_mc import MarkovForecaster, storage
from stream_mc.stream.loading import load_contents
from tests.test_fixtures import FILES, START, go_on, parts_of, read

LATEST = list({path.stem.rpartition("-")[0]: path for path in FILES}.values())
ODD = {"i": (-(2**30) - 5, 1, 2**30 + 5), "u": (2**30 + 5,), "f": (np.nan, -1e30, 1e30)}


def fields_in(array, name):
    for inner in array.dtype.names or ():
        yield from fields_in(array[inner], f"{name}.{inner}")
    if array.dtype.kind in ODD and array.size:
        yield name, array


def damaged(path):
    """Each field of each array, with a far value in some of its places."""
    snapshot, rng = copy.deepcopy(read(path)), np.random.default_rng(0)
    for part in parts_of(snapshot):
        for name, field in (own for item in part.arrays.items() for own in fields_in(*item[::-1])):
            was = field.copy()
            for value in np.array(ODD[field.dtype.kind]).astype(field.dtype):
                field[(rng.random(field.shape) < 0.5) | (field.size < 9)] = value
                yield f"{part.kind}: {name} = {value}", snapshot
                field[...] = was


def use(snapshot, path):
    storage.save(snapshot, path)
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):
        saved = load_contents(path)
        model = saved[0].model if isinstance(saved, list) else saved
        if isinstance(model, MarkovForecaster):
            model.crossing_probability(20, above=1)
        go_on(saved, START, START + 70)


def use_all(path, folder):
    for change, snapshot in damaged(path):
        (folder / "change").write_text(change)
        use(snapshot, folder / "model.npz")


@pytest.mark.parametrize("path", LATEST, ids=lambda path: path.stem)
def test_no_changed_field_crashes_or_hangs(path, tmp_path):
    child = multiprocessing.get_context("spawn").Process(target=use_all, args=(path, tmp_path))
    child.start()
    child.join(300)
    child.kill()
    assert child.exitcode == 0, (tmp_path / "change").read_text()
