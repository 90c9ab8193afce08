"""Choosing columns, inputs, and the formats that are not text."""

import edfio
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import wfdb
from numpy.testing import assert_allclose, assert_array_equal

from stream_mc.recordings import Channel, binary, lines, signals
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
    monkeypatch.setattr(signals, "BLOCK_SAMPLES", 64)
    monkeypatch.setattr(binary, "BLOCK_SAMPLES", 64)


@pytest.mark.parametrize("column", ["Temp out", "TEMP OUT", "temp o", "4", 4])
def test_ways_to_name_a_column(tmp_path, column):
    assert read(tmp_path, TABLE, columns=column)[1].values.tolist() == [5, 3, 6, 1]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "several signals: 'Temp in', 'Temp out', 'response time';"),
        ({"columns": "temp"}, "could be any of 'Temp in', 'Temp out'"),
        ({"columns": "9"}, "no column '9', only 'time', 'seq'"),
        ({"columns": "site"}, "holds text"),
        ({"columns": "3", "known_ahead": "3"}, "cannot be known ahead"),
        ({"columns": "3", "time": "site"}, "holds no times"),
        ({"columns": "3", "inputs": "site"}, "holds text"),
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


@pytest.fixture
def record(tmp_path):
    slow = np.where(np.arange(200) == 7, np.nan, WAVE[:200] * 50)
    wfdb.wrsamp(
        "rec", 100, ["mV", "mmHg"], ["II", "ABP"], e_p_signal=[WAVE, slow], samps_per_frame=[2, 1],
        fmt=["16", "16"], adc_gain=[100, 10], baseline=[0, 0], write_dir=str(tmp_path),
    )  # fmt: skip
    return tmp_path / "rec.hea", slow


@pytest.mark.parametrize("name", ["rec.hea", "rec.dat", "rec"])
def test_wfdb_channels_keep_their_rates_and_units(record, name):
    path, slow = record
    recording, blocks = whole(path.with_name(name), columns="all")
    assert recording.channels == [Channel("II", 200, "mV"), Channel("ABP", 100, "mmHg")]
    assert {path, path.with_suffix(".dat")} <= set(recording.files)
    assert_allclose(blocks[0].values, WAVE)
    assert_allclose(blocks[1].values, slow)


def test_an_input_at_another_rate_never_comes_from_the_future(record):
    path, slow = record
    assert_allclose(whole(path, inputs="II")[1][0].inputs["II"][1:], WAVE[::2][:-1])
    assert_allclose(whole(path, inputs="ABP")[1][0].inputs["ABP"][1:], slow.repeat(2)[:-1])


def test_wfdb_segments(record):
    path, _ = record
    path.with_name("both.hea").write_text("both/2 2 100 400\nrec 200\nrec 200\n")
    assert_allclose(whole(path.with_name("both.hea"), columns="II")[1][0].values, [*WAVE, *WAVE])


def test_edf(tmp_path):
    channels = [
        edfio.EdfSignal(WAVE, 40, label="EEG", physical_dimension="uV"),
        edfio.EdfSignal(WAVE[:10], 1, label="Temp"),
    ]
    edfio.Edf(channels, annotations=[edfio.EdfAnnotation(1, None, "x")]).write(tmp_path / "a.edf")
    recording, blocks = whole(tmp_path / "a.edf", columns="all")
    assert recording.channels == [Channel("EEG", 40, "uV"), Channel("Temp", 1)]
    assert_allclose(blocks[0].values, WAVE, atol=1e-4)
    assert_allclose(blocks[1].values, WAVE[:10], atol=1e-4)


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
