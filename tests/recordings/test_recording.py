"""Choosing columns, inputs, and the formats that are not text."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from stream_mc.recordings import Channel, source
from stream_mc.recordings.formats import lines, parquet
from tests.recordings.reading import read, whole

TABLE = """time,seq,Temp in,Temp out,response time,site
0,7,1,5,9,a
2,8,4,3,2,b
4,9,2,6,7,a
6,10,8,1,3,b
"""
WAVE = np.round(np.sin(np.arange(400) / 5), 2)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(parquet, "BLOCK_SAMPLES", 64)
    monkeypatch.setattr(source, "BLOCK_SAMPLES", 64)


@pytest.mark.parametrize("column", ["Temp out", "TEMP OUT", "temp o", "4", 4])
def test_ways_to_name_a_column(tmp_path, column):
    assert read(tmp_path, TABLE, columns=column)[1].values.tolist() == [5, 3, 6, 1]


def test_columns_may_come_as_a_list(tmp_path):
    assert read(tmp_path, TABLE, columns=["Temp out"])[1].values.tolist() == [5, 3, 6, 1]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "several signals: 'Temp in', 'Temp out', 'response time';"),
        ({"columns": "temp"}, "could be any of 'Temp in', 'Temp out'"),
        ({"columns": "9"}, "no column '9', only 'time', 'seq'"),
        ({"columns": "site"}, "holds text"),
        ({"columns": "3", "known_ahead": "3"}, "cannot be known ahead"),
        ({"columns": "3", "time": "site"}, "holds no times"),
    ],
)
def test_a_choice_that_is_unclear_is_refused(tmp_path, settings, cause):
    with pytest.raises(ValueError, match=cause):
        read(tmp_path, TABLE, **settings)


def test_inputs_lag_unless_known_ahead(tmp_path):
    _, block = read(tmp_path, TABLE, inputs="temp o", known_ahead="resp")
    assert_array_equal(block.inputs["Temp out"], [np.nan, 5, 3, 6])
    assert_array_equal(block.inputs["response time"], [9, 2, 7, 3])


def test_inputs_lag_within_their_key_and_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "PIECE_BYTES", 64)
    text = "k,y,u\n" + "".join(f"{'ab'[i % 2]},{i % 5},{i}\n" for i in range(50))
    _, block = read(tmp_path, text, columns="y", inputs="u", key="k")
    assert_array_equal(block.inputs["u"], [np.nan, np.nan, *range(48)])


def test_parquet(tmp_path):
    values = [None, -99.9, *WAVE[2:]]
    columns = {
        "at": pa.array(np.arange(400) * 500, pa.timestamp("ms", "Europe/Oslo")),
        "tags": [["a"]] * 400,
        "raw": [b"\xff"] * 400,
        "site": pa.array(["a"] * 400).dictionary_encode(),
        "air": pa.StructArray.from_arrays([pa.array(values, pa.float32())], ["temp"]),
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet", row_group_size=150)
    recording, (block,) = whole(tmp_path / "a.parquet", missing=-99.9)
    assert (recording.channels, recording.dated) == ([Channel("air.temp")], True)
    assert_allclose(block.values, [np.nan, np.nan, *WAVE[2:]], atol=1e-6)
    assert_array_equal(block.times, np.arange(400) / 2)
    assert set(block.offsets) == {3600}


@pytest.mark.parametrize(
    "array",
    [
        WAVE,
        WAVE.astype(">f4"),
        np.asfortranarray(np.column_stack([np.arange(400), WAVE])),
        np.rec.fromarrays([np.arange(400), WAVE], names="time,y"),
    ],
)
def test_npy(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    assert_allclose(whole(tmp_path / "a.npy")[1][0].values, WAVE, atol=1e-6)


@pytest.mark.parametrize("name", ["a.hea", "a.edf", "a.parquet", "a.npy"])
@pytest.mark.parametrize(
    "content", [b"", b"\x93 not that format at all" * 20], ids=["empty", "other"]
)
def test_a_damaged_file_is_refused_by_name(tmp_path, name, content):
    with pytest.raises(ValueError, match=f"cannot read .*{name}"):
        read(tmp_path, content, name)


def test_npy_is_never_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}, {}]))
    with pytest.raises(ValueError, match="Python objects"):
        whole(tmp_path / "a.npy")


UNUSED = {
    "uuid": pa.array([bytes([200 + i]) * 16 for i in range(4)], pa.binary(16)).cast(pa.uuid()),
    "map": pa.array([[("a", 1)]] * 4, pa.map_(pa.string(), pa.int8())),
    "records": pa.array([[{"a": b"\xff"}]] * 4),
    "null": pa.nulls(4),
    "json": pa.array(["{}"] * 4, pa.json_()),
    "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((4, 2))),
    "half": pa.array(np.ones(4, "f2")),
    "decimal": pa.array([1, 2, 3, 4], pa.decimal128(30, 2)),
    "duration": pa.array([9, 2, 7, 1], pa.duration("s")),
    "clock": pa.array([9, 2, 7, 1], pa.time32("s")),
    "far date": pa.array([2**62] * 4, pa.timestamp("ms")),
    "coded bytes": pa.array([b"\xff"] * 4).dictionary_encode(),
}


@pytest.mark.parametrize("kind", UNUSED)
def test_an_unused_column_of_any_type_is_harmless(tmp_path, kind):
    columns = {"x": UNUSED[kind], "at": pa.array(range(4), pa.timestamp("s")), "v": WAVE[:4]}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    _, (block,) = whole(tmp_path / "a.parquet", columns="v")
    assert (block.values.tolist(), block.times.tolist()) == (WAVE[:4].tolist(), [0, 1, 2, 3])


@pytest.mark.parametrize(
    ("keys", "names"),
    [
        (pa.array([b"pump", b"\xff\0", b"\xfe\0"]), ["pump", "0xff00", "0xfe00"]),
        (pa.array([b"\0", b" ", b"a"], pa.binary(1)), ["0x00", "0x20", "a"]),
        (pa.array([2**63, 2**63 + 1], pa.uint64()), [str(2**63), str(2**63 + 1)]),
        (UNUSED["uuid"][:1], ["c8c8c8c8-c8c8-c8c8-c8c8-c8c8c8c8c8c8"]),
    ],
)
def test_keys_of_any_type_stay_apart(tmp_path, keys, names):
    pq.write_table(pa.table({"k": keys, "v": WAVE[: len(keys)]}), tmp_path / "a.parquet")
    assert whole(tmp_path / "a.parquet", key="k", columns="v")[1][0].keys.tolist() == names


@pytest.mark.parametrize("columns", ["ecg", ()])
def test_a_list_column_is_refused_by_name(tmp_path, columns):
    pq.write_table(pa.table({"ecg": [[1.0, 2.0]] * 3}), tmp_path / "a.parquet")
    np.save(tmp_path / "a.npy", np.zeros(3, [("ecg", float, 2)]))
    (tmp_path / "a.jsonl").write_text('{"ecg": [1, 2]}\n' * 3)
    for name in ("a.parquet", "a.npy", "a.jsonl"):
        with pytest.raises(ValueError, match="'ecg' holds a list"):
            whole(tmp_path / name, columns=columns)


@pytest.mark.parametrize(("unit", "step"), [("m", 60), ("h", 3600), ("D", 86_400), ("15m", 900)])
def test_npy_times_in_any_unit(tmp_path, unit, step):
    times = np.arange(400).astype(f"M8[{unit}]")
    np.save(tmp_path / "a.npy", np.rec.fromarrays([times, WAVE], names="at,y"))
    assert_array_equal(whole(tmp_path / "a.npy")[1][0].times, np.arange(400) * step)
