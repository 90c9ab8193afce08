"""The table is the long run of like rows, whatever is above and below it."""

import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from stream_mc.recordings import Channel
from stream_mc.recordings.formats import lines
from tests.recordings.reading import read, whole

LEVELS = [i * i % 23 + 0.5 for i in range(80)]
TABLES = {
    "numbers": ("n,level,flow", "{i},{level},3"),
    "times": ("time,level,flow", "2023-05-{day} {hour}:00,{level},3"),
    "key first": ("site,level,time", "tank,{level},2023-05-{day} {hour}:00"),
    "signal first": ("level,flow", "{level},3"),
    "one column": ("level", "{level}"),
}
ABOVE = {
    "nothing": "",
    "settings": "Model:,K2\nEvery:,10,min\n,600,s\nGain:,0,dB\nStarted:,3-May-23,(Wed)\n\nData\n",
    "settings close by": "Serial,1234\nInterval,10\nChannels,2\n",
    "long settings": "".join(f"Option {c},{i}\n" for i, c in enumerate("abcdefgh" * 8)) + "\n",
    "summary": "Statistics\nKind,Least,Most,Mean\nday,1,9,4.5\nnight,0,3,1.5\nday,2,8,4\n\n",
    "like summary": "no,low,high\n1,2.5,7\n2,1.5,8\n3,0.5,9\n\nReadings\n",
    "timed summary": "from,events,kind\n2023-05-01 10:00,4,1\n2023-05-02 10:00,2,1\n\n",
}
BELOW = {
    "nothing": "",
    "notes": "\nlevel: metres above datum 2\nflow: litres, each second\n\n(c) 2023 Waterworks\n",
    "notes close by": "End of export\n",
    "many notes": "\n" + "".join(f"Note {i}: see{' also' * (i % 9)} page {i}\n" for i in range(40)),
    "statistics": "\nMinimum,0.5,3\nStd. dev.,6.1,0\nCount,80,80\n",
    "second table": "\ncode,count,share\n1,70,0.9\n2,10,0.1\n",
}


def table(kind, levels=LEVELS):
    names, row = TABLES[kind]
    rows = (
        row.format(i=i, day=10 + i // 10, hour=10 + i % 10, level=v) for i, v in enumerate(levels)
    )
    return "\n".join([names, *rows, ""])


def padded(text):
    """As a spreadsheet saves it."""
    rows = [line.split(",") for line in text.splitlines()]
    width = max(map(len, rows))
    return "".join(",".join(row + [""] * (width - len(row))) + "\n" for row in rows)


@pytest.mark.parametrize("save", [str, padded])
@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize(
    ("above", "below"), [*((a, "nothing") for a in ABOVE), *(("nothing", b) for b in [*BELOW][1:])]
)
def test_what_surrounds_the_table_is_left_out(tmp_path, above, below, kind, save):
    text = save(ABOVE[above] + table(kind) + BELOW[below])
    assert read(tmp_path, text, columns="level")[1].values.tolist() == LEVELS


def test_notes_are_found_at_the_end_of_a_long_file(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "PIECE_BYTES", 1000)
    recording, block = read(
        tmp_path, table("numbers", LEVELS * 20) + BELOW["notes"], columns="level"
    )
    assert (block.values.tolist(), recording.skipped) == (LEVELS * 20, 3)


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("word", ["unavailable", "ERR"])
@pytest.mark.parametrize("places", [[0, 7], [0, 2, 3], [5], [40, 41]])
def test_a_word_among_the_numbers_is_a_missing_sample(tmp_path, kind, word, places):
    if (kind, word) == ("one column", "ERR"):  # on top of a lone column, it could be its name
        places = [place for place in places if place]
    cells = [word if i in places else level for i, level in enumerate(LEVELS)]
    _, block = read(tmp_path, table(kind, cells), columns="level")
    assert_array_equal(block.values, [np.nan if cell == word else cell for cell in cells])


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("cut", [3, 40, 77])
@pytest.mark.parametrize(
    "between", ["\n", "\nrestarting\n", "\nLog\n{}\n", "{}\n", "oh, no, stop\n"]
)
def test_a_break_in_the_table_loses_no_row(tmp_path, kind, cut, between):
    rows = table(kind).splitlines(keepends=True)
    rows.insert(1 + cut, between.format(TABLES[kind][0]))
    _, block = read(tmp_path, "".join(rows), columns="level")
    assert block.values[block.present].tolist() == LEVELS


def test_two_long_tables_are_refused(tmp_path):
    text = table("numbers", LEVELS[:40]) + "\n" + table("numbers").replace("level,flow", "a,b")
    with pytest.raises(ValueError, match="two tables, from lines 2 and 43"):
        read(tmp_path, text, columns="2")


@pytest.mark.parametrize(
    "keys", [["#1", "#2"], ["a", "#b", "%c"], ["#7", "8", "9"], ["# 1", "# 2"]]
)
def test_a_key_may_begin_like_a_comment(tmp_path, keys):
    rows = "".join(f"{key},{level}\n" for level in LEVELS for key in keys)
    text = f"# exported, 2023\nunit,level\n{rows}# the end\n"
    _, block = read(tmp_path, text.replace(rows, rows + "#paused\n" + rows), key="unit")
    assert block.keys.tolist() == keys * 160


def test_a_row_that_is_commented_out_stays_out(tmp_path):
    text = table("numbers").replace("\n5,", "\n#5,")
    assert read(tmp_path, text, columns="level")[1].values.tolist() == LEVELS[:5] + LEVELS[6:]


@pytest.mark.parametrize("start", ["1600000000.000000", "1600000000000", "2020-09-13 12:26:40"])
@pytest.mark.parametrize("width", [1, 3])
def test_a_start_and_a_rate_above_the_samples(tmp_path, start, width):
    text = "".join(", ".join([str(cell)] * width) + "\n" for cell in [start, "32.0", *LEVELS])
    recording, block = read(tmp_path, text, columns=width)
    assert (recording.channels, recording.dated) == ([Channel(str(width), 32)], True)
    assert block.values.tolist() == LEVELS
    assert_array_equal(block.times, 1.6e9 + np.arange(80) / 32)


def test_a_start_above_intervals(tmp_path):
    text = "1600000000.000000, IBI\n" + "".join(f"{i + 0.5},{v}\n" for i, v in enumerate(LEVELS))
    recording, block = read(tmp_path, text)
    assert (recording.channels[0].name, block.values.tolist()) == ("IBI", LEVELS)


def test_names_and_a_rate_in_a_json_comment(tmp_path):
    device = {"label": ["x"], "sampling rate": 200, "column": ["seq", "CH1"], "on": [1, 2, 3, 4]}
    text = f"# Text format\n# {json.dumps({'a': device, 'b': device})}\n# End\n"
    (tmp_path / "a.txt").write_text(
        text + "".join(f"{i}\t{v}\t{i}\t7\t\n" for i, v in enumerate(LEVELS))
    )
    recording, blocks = whole(tmp_path / "a.txt", columns=("CH1", "4"))
    assert recording.channels == [Channel("CH1", 200), Channel("CH1 (4)", 200)]
    assert blocks[0].values.tolist() == LEVELS


def test_a_word_beside_the_first_key_is_a_missing_sample(tmp_path):
    text = "site,level\ntank,offline\n" + "".join(f"tank,{level}\n" for level in LEVELS)
    assert_array_equal(read(tmp_path, text)[1].values, [np.nan, *LEVELS])


@pytest.mark.parametrize("last", [["ERR"] * 2, [f"E{i}" for i in range(12)]])
def test_a_first_column_that_fails_at_the_end_costs_no_other(tmp_path, last):
    text = table("signal first", [*LEVELS, *last]) + BELOW["notes"]
    assert read(tmp_path, text, columns="flow")[1].values.tolist() == [3] * (80 + len(last))


def test_a_summary_of_days_straight_above_the_hours(tmp_path):
    text = "date,mean,peak\n2023-05-10,9.5,20\n2023-05-11,8.5,22\n" + table("times")
    assert read(tmp_path, text, columns="2")[1].values.tolist() == LEVELS


def test_units_of_time_under_the_names_are_no_names(tmp_path):
    text = "#YY MM DD hh mm PRES\n#yr mo dy hr mn hPa\n2023 01 02 03 00 9.5\n2023 01 02 03 10 7.5\n"
    assert read(tmp_path, text)[0].channels == [Channel("PRES", unit="hPa")]


@pytest.mark.parametrize("text", ['Report\n""\nlevel\n1.5\n2\n4\n', "level\n１．５\n2\n4\n"])
def test_the_first_row_of_a_single_column(tmp_path, text):
    recording, block = read(tmp_path, text)
    assert (recording.labels, block.values.tolist()) == (["level"], [1.5, 2, 4])


def test_an_empty_column_is_named(tmp_path):
    with pytest.raises(ValueError, match="there is nothing in 'power'"):
        read(tmp_path, "time,power\n2024-05-01,\n2024-05-02,\n")
