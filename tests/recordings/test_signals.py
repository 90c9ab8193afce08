"""WFDB, EDF and BDF give the right physical values, or say why not."""

import edfio
import numpy as np
import pytest
import wfdb
from numpy.testing import assert_allclose, assert_array_equal

from stream_mc.recordings import Channel
from stream_mc.recordings.formats import edf, physionet
from tests.recordings.reading import read, whole

WAVE = np.round(np.sin(np.arange(400) / 5), 2)
STORED = np.array([10, -30, 250, 7])


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    for module in (edf, physionet):
        monkeypatch.setattr(module, "BLOCK_SAMPLES", 64)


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


def header(folder, text, name="r.hea", **settings):
    STORED.astype("<i2").tofile(folder / "r.dat")
    return read(folder, text, name, **settings)


@pytest.mark.parametrize(
    ("first", "rate"),
    [
        ("r 1", 250),
        ("r 1 128", 128),
        ("r 1 1.25E+2 4", 125),
        ("r 1 5e-1/1000(3) 4", 0.5),
        ("r 1 360 0", 360),
        ("other.mat 1 500 4", 500),
        ("r 1 500 4 2009", 500),
        ("r 1 500 4 07-Mar-2021 25:61:00", 500),
        ("# µ\r\n\r\nr\t1  500 4 0:0:0 0/0/0\r", 500),
    ],
)
def test_wfdb_record_lines(tmp_path, first, rate):
    recording, block = header(tmp_path, f"{first}\nr.dat 16 10/mV 16 0 10 0 0 V 1\n")
    assert recording.channels == [Channel("V 1", rate, "mV")]
    assert_array_equal(block.values, STORED / 10)


@pytest.mark.parametrize(
    ("fields", "gain", "baseline", "unit"),
    [
        ("16", 200, 0, "mV"),
        ("16 0 12 24", 200, 24, "mV"),
        ("16 1.5E+03(-4)/mV 16 9 0 0 0 I", 1500, -4, "mV"),
        ("16x1+0 -2e-1/µV 16 9 0 0 0 12-lead", -0.2, 9, "µV"),
        ("16 4/°C 16 9 skin", 4, 9, "°C"),
        ("16 4/l/min 16 9 0 0 0", 4, 9, "l/min"),
        ("16 4/deg C 16 9 0 0 0 skin", 4, 9, "deg C"),
    ],
)
def test_wfdb_signal_lines(tmp_path, fields, gain, baseline, unit):
    recording, block = header(tmp_path, f"r 1 100 4\nr.dat {fields}\n")
    assert recording.channels[0].unit == unit
    assert_array_equal(block.values, (STORED - baseline) / gain)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("r 1 100 4\nr.dat 16 2,5/mV", "is not a WFDB signal line"),
        ("r 1 100 4\nr.dat 16 2/mV 16 1,5 0 0 0 I", "is not a WFDB signal line"),
        ("r 1 100 4\n../r.dat 16", "is not a WFDB signal line"),
        ("r 1 12,5 4\nr.dat 16", "is not a WFDB record line"),
        ("r 2 100 4\nr.dat 16", "should have 2 signal lines"),
        ("r 1 100 9\nr.dat 16", "promises 9 samples, and its files hold 4"),
        ("r 1 100 4\nr.dat 17", "format 17"),
    ],
)
def test_a_wfdb_header_is_never_half_read(tmp_path, text, cause):
    with pytest.raises(ValueError, match=cause):
        header(tmp_path, text)


@pytest.mark.parametrize("form", ["80", "212", "16", "24", "32", "516"])
def test_wfdb_formats_agree_with_the_library(tmp_path, form):
    values = np.column_stack([WAVE, np.where(WAVE > 0.98, np.nan, -WAVE), WAVE / 2])[:333]
    wfdb.wrsamp(
        "r", 50, ["mV"] * 3, list("abc"), values, fmt=[form] * 3, adc_gain=[100] * 3,
        baseline=[3, 0, -9], write_dir=str(tmp_path),
    )  # fmt: skip
    expected = wfdb.rdrecord(str(tmp_path / "r")).p_signal
    _, blocks = whole(tmp_path / "r.hea", columns=("c", "b"))
    assert_array_equal([block.values for block in blocks], expected.T[[2, 1]])


def test_wfdb_differences_run_on_from_block_to_block(tmp_path):
    steps = (WAVE * 100).astype("i1")
    steps.tofile(tmp_path / "d.dat")
    _, block = read(tmp_path, "d 1 100\nd.dat 8 1 8 0 500\n", "d.hea")
    assert_array_equal(block.values, 500 + np.cumsum(steps))


def test_wfdb_segments_are_brought_to_one_unit(tmp_path):
    def replay(unit):
        for name, text in [
            ("layout", "layout 2 100 0\n~ 0 1/mmHg 16 0 0 0 0 P\n~ 0 1/mV 16 0 0 0 0 II"),
            ("a", "a 1 100 4\nr.dat 16 1/mV 16 0 0 0 0 II"),
            ("b", f"b 1 100 4\nr.dat 16 1/{unit} 16 0 0 0 0 II"),
            ("c", "c 1 100 4\nr.dat 16 1/mmHg 16 0 0 0 0 P"),
        ]:
            (tmp_path / f"{name}.hea").write_text(text, "utf-8")
        return header(tmp_path, "r/5 2 100 14\nlayout 0\na 4\n~ 2\nb 4\nc 4", columns="II")[1]

    assert_allclose(replay("µV").values, [*STORED, *[np.nan] * 2, *STORED / 1000, *[np.nan] * 4])
    with pytest.raises(ValueError, match="the unit of 'II' changes from mV to NU"):
        replay("NU")


def edf_bytes(is_bdf=False, **settings):
    whole, signal = (edfio.Bdf, edfio.BdfSignal) if is_bdf else (edfio.Edf, edfio.EdfSignal)
    signals = [signal(WAVE, 20, label=name, physical_range=(-1.5, 2.5)) for name in "ab"]
    return whole(signals, **settings).to_bytes()


@pytest.mark.parametrize("name", ["a.edf", "a.BDF"])
@pytest.mark.parametrize("is_bdf", [False, True])
def test_bdf_is_told_by_its_content(tmp_path, name, is_bdf):
    content = edf_bytes(is_bdf, annotations=[edfio.EdfAnnotation(1, None, "x")])
    assert_allclose(read(tmp_path, content, name, columns="b")[1].values, WAVE, atol=1e-4)


def test_edf_with_decimal_commas_and_cut_off(tmp_path):
    content = edf_bytes().replace(b"-1.5 ", b"-1,5 ").replace(b"2.5 ", b"2,5 ")[:-7]
    assert_allclose(read(tmp_path, content, "a.edf", columns="a")[1].values, WAVE[:380], atol=1e-4)


@pytest.mark.parametrize("least", [b"    ", b"low ", b"2.5 ", b"nan "])
def test_an_edf_range_that_is_no_range_costs_only_its_signal(tmp_path, least):
    content = edf_bytes().replace(b"-1.5", least, 1)
    with pytest.raises(ValueError, match="physical and digital ranges of 'a'"):
        read(tmp_path, content, "a.edf", columns="a")
    assert_allclose(read(tmp_path, content, "a.edf", columns="b")[1].values, WAVE, atol=1e-4)


def test_an_edf_gap_is_refused_wherever_it_falls(tmp_path):
    content = edf_bytes(annotations=[]).replace(b"EDF+C", b"EDF+D")
    assert len(read(tmp_path, content, "a.edf", columns="a")[1]) == 400
    with pytest.raises(ValueError, match="interrupted"):
        read(
            tmp_path,
            content.replace(b"+18\x14", b"+28\x14").replace(b"+19\x14", b"+29\x14"),
            "a.edf",
        )
