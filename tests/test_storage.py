import json
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_mc import BinnedMarkovForecaster, example_ecg, load, storage


@pytest.fixture(scope="module")
def model():
    model = BinnedMarkovForecaster(-2, 2)
    model.replay(example_ecg()[:500])
    return model


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "pump.npz")
    return tmp_path / "pump.npz"


def rewrite(path, change, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    header = json.loads(members["header.json"])
    change(header)
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in (members | {"header.json": json.dumps(header)}).items():
            archive.writestr(name, content)


def test_numpy_reads_the_file_without_pickle(path):
    with np.load(path, allow_pickle=False) as archive:
        header = json.loads(archive["header.json"])
        assert archive[header["model"]["arrays"]["state"]]["samples"] == 500
    assert header["model"]["fields"]["settings"]["bins"] == 34


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda h: h.update(format=2), "format version is 2.*upgrade"),
        (lambda h: h["model"].update(algorithm=99), "algorithm version 99.*upgrade"),
        (lambda h: h["model"].update(kind="system"), "no 'system'"),
        (lambda h: h["model"].pop("arrays"), "damaged"),
        (lambda h: h["model"]["fields"]["settings"].update(bins=3), "symbol is out of range"),
        (lambda h: h["model"]["fields"]["settings"].update(order=3), "damaged"),
    ],
)
def test_a_changed_header_is_refused_with_the_cause(path, change, cause):
    rewrite(path, change)
    with pytest.raises(ValueError, match=f"pump.npz.*{cause}"):
        load(path)


def test_a_file_that_would_unpack_beyond_its_size_is_refused(path):
    rewrite(path, lambda h: h.update(padding=" " * 10**6), zipfile.ZIP_DEFLATED)
    with pytest.raises(ValueError, match="compressed"):
        load(path)


def test_other_files_are_refused(tmp_path):
    np.savez(tmp_path / "other.npz", code=np.array([print]))
    with pytest.raises(ValueError, match=r"other\.npz.*not a model file"):
        load(tmp_path / "other.npz")


@given(st.floats(0, 1, exclude_max=True), st.integers(1, 255), st.booleans())
def test_damage_is_refused_or_harmless(model, tmp_path_factory, where, bits, cut):
    path = tmp_path_factory.mktemp("damage") / "pump.npz"
    model.save(path)
    content = bytearray(path.read_bytes())
    position = int(where * len(content))
    content[position] ^= bits
    path.write_bytes(content[:position] if cut else content)
    try:
        outcome = load(path).forecast(3)
    except ValueError as error:
        outcome = str(error)
    assert outcome == model.forecast(3) or "pump.npz" in outcome


def test_a_failed_save_keeps_the_old_file(model, path):
    before, broken = path.read_bytes(), model.snapshot()
    broken.arrays["unsavable"] = np.array([object()])
    with pytest.raises(ValueError, match="pickle"):
        storage.save(broken, path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_saving_again_gives_the_same_bytes_and_permissions(path):
    before = path.read_bytes()
    path.chmod(0o600)
    load(path).save(path)
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (before, 0o600)
