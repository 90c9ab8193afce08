"""Each oddity of a text file gives the same samples as a clean file, or a message."""

import gzip

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from stream_mc.recordings.formats import lines
from tests.recordings.reading import piped, read

NAN = np.nan
VALUES = [20.5, -3.25, 1021.0, 19.75]
ROWS = "1,20.5\n2,-3.25\n3,1021\n4,19.75\n"
COLUMN = "20.5\n-3.25\n1021\n19.75\n"

ODDITIES = {
    "clean": "n,temp\n" + ROWS,
    "no header": ROWS,
    "one column": "temp\n" + COLUMN,
    "one unnamed column": COLUMN,
    "byte-order mark": "\ufeffn,temp\n" + ROWS,
    "windows line ends": ("n,temp\n" + ROWS).replace("\n", "\r\n"),
    "bare carriage returns": ("n,temp\n" + ROWS).replace("\n", "\r"),
    "no last line end": "n,temp\n" + ROWS.strip(),
    "cut-off last line": "n,temp\n" + ROWS + "5",
    "empty rows": "n,temp\n\n1,20.5\n  \n2,-3.25\n,\n3,1021\n4,19.75\n\n,\n",
    "title": "Boiler room 2\n\nn,temp\n" + ROWS,
    "details above": "Logger,7\nVersion,1.9\nn,temp\n" + ROWS,
    "details above one column": "Device,Cuff 3\nVersion,1.9\n\n" + COLUMN,
    "details like rows": "Logger,7\nsite,temp\na,20.5\na,-3.25\nb,1021\nb,19.75\n",
    "comments": "% from rig 4\n# n,temp\n1,20.5\n# paused, 3\n2,-3.25\n3,1021\n4,19.75\n",
    "units row": "'n','temp'\n'0.5 sec','degC'\n" + ROWS,
    "four header rows": 'LOG,site,v1,x\n"n","temp"\n"RN","Deg C"\n"","Avg"\n' + ROWS,
    "group names": "rig,rig\nn,temp\n" + ROWS,
    "semicolons": "n;temp\n" + ROWS.replace(",", ";"),
    "tabs": "n\ttemp\n" + ROWS.replace(",", "\t"),
    "bars": "n|temp\n" + ROWS.replace(",", "|"),
    "runs of blanks": "  1   20.5\t\n  2 \t -3.25\n  3   1021\n  4   19.75 \n",
    "space after commas": 'n, "temp"\n' + ROWS.replace(",", ", "),
    "separator after rows only": "n;temp\n" + ROWS.replace(",", ";").replace("\n", ";\n"),
    "empty first column": ",n,temp\n,1,20.5\n,2,-3.25\n,3,1021\n,4,19.75\n",
    "row names of R": '"temp"\n"1",20.5\n"2",-3.25\n"3",1021\n"4",19.75\n',
    "numbered columns of pandas": ",0\n" + ROWS,
    "decimal commas": "n;temp\n" + ROWS.replace(",", ";").replace(".", ","),
    "decimal commas in one column": "temp\n" + COLUMN.replace(".", ","),
    "decimal commas and spaces": ROWS.replace(",", " ").replace(".", ","),
    "thousands": 'n,temp\n1,20.5\n2,-3.25\n3,"1,021.0"\n4,19.75\n',
    "thousands points": "n;temp\n1;20,5\n2;-3,25\n3;1.021\n4;19,75\n",
    "other minus signs": "n,temp\n1,2.05e1\n2,−3.25\n3,+1021\n4,19.75\n",
    "banner and words": "~~ log 2020.05.06 ~~\n" + "".join(f"Level is, {v}\n" for v in VALUES),
    "names in cells": "".join(f"temp={v}\n" for v in VALUES),
    "units in cells": "n,temp\n" + ROWS.replace("\n", " °C\n"),
    "unit after one column": "temp\n" + COLUMN.replace("\n", " C\n"),
    "totals": "n,temp\n" + ROWS + "Total,1058\n",
    "separator line": "sep=;\nn;temp\n" + ROWS.replace(",", ";"),
    "code fence": f"```csv\nn,temp\n{ROWS}```\n",
    "line break in a note": 'temp,note\n20.5,"a\nb"\n-3.25,c\n1021,d\n19.75,"e, f"\n',
    "stray quote": 'temp,note\n20.5,"a\n-3.25,c\n1021,d\n19.75,e\n',
    "json lines": "".join(f'{{"ok": true, "air": {{"temp": {v}}}}}\n' for v in VALUES),
    "mixed json": '{"v": 20.5}\n\n{"v": "-3.25"}\n{"w": "x", "v": 1021},\n{"v": 19.75,}\n{"v',
}


@pytest.mark.parametrize("oddity", ODDITIES)
def test_the_only_signal_is_found(tmp_path, oddity):
    _, block = read(tmp_path, ODDITIES[oddity])
    assert block.values[block.present].tolist() == VALUES


@pytest.mark.parametrize("oddity", [name for name in ODDITIES if "temp" in ODDITIES[name]])
def test_the_signal_has_its_name(tmp_path, oddity):
    recording, _ = read(tmp_path, ODDITIES[oddity])
    assert recording.channels[0].name.removeprefix("air.") == "temp"


@pytest.mark.parametrize("size", [1, 7, 64])
def test_the_size_of_a_piece_changes_nothing(tmp_path, monkeypatch, size):
    monkeypatch.setattr(lines, "PIECE_BYTES", size * 16)
    text = "Title µ\r\n\r\nn;level\r\n" + "".join(f"{i};{i * i % 17},5\r\n" for i in range(90))
    _, block = read(tmp_path, text)
    assert block.values.tolist() == [i * i % 17 + 0.5 for i in range(90)]


@pytest.mark.parametrize("size", [50, 2**20])
def test_a_line_break_in_a_quoted_cell_loses_no_row(tmp_path, monkeypatch, size):
    monkeypatch.setattr(lines, "PIECE_BYTES", size)
    rows = "".join(f'"a ""{i}""\r\nb,\r\nc",{i * i % 17},""\r\n' for i in range(400))
    recording, block = read(tmp_path, f'note,"water\nlevel",more\n{rows}')
    assert block.values.tolist() == [i * i % 17 for i in range(400)]
    assert recording.channels[0].name == "water level"


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=12),
    st.sampled_from([",", ";", "\t", " ", "|"]),
    st.sampled_from(["", "A title\n", "# a comment, 1\n\n"]),
)
def test_written_numbers_come_back(tmp_path_factory, values, separator, above):
    rows = [("site", "y", "z"), *(("a", value, 1.5) for value in values)]
    text = above + "".join(separator.join(map(str, row)) + "\n" for row in rows)
    assert read(tmp_path_factory.getbasetemp(), text, columns="y")[1].values.tolist() == values


def test_what_is_not_a_number_is_missing_and_counted(tmp_path):
    text = "a,b\n,1\n2,1\nNaN,1\n#DIV/0!,1\n-200,1\ninf,1\nabout 3,1\n7,8,9\n# note\n4,1\n"
    recording, block = read(tmp_path, text, columns="a", missing="−200")
    assert_array_equal(block.values, [NAN, 2, NAN, NAN, NAN, NAN, NAN, NAN, 4])
    assert (recording.unreadable, recording.skipped) == ({"a": (1, "about 3")}, 1)


def test_one_odd_cell_changes_no_other(tmp_path):
    assert read(tmp_path, "v\n20\n21\n20,5\n22\n21\n20\n")[1].values.tolist()[1:4] == [21, 20.5, 22]
    _, block = read(tmp_path, "lot,v\nA1,1.5\nA2,fault\nA3,2.5\nA4,0.5\nA5,7\n")
    assert_array_equal(block.values, [1.5, NAN, 2.5, 0.5, 7])


def test_true_and_false_are_numbers_when_asked_for(tmp_path):
    _, block = read(tmp_path, "on,v\nTRUE,3\nfalse,1\ntrue,7\n", known_ahead="on")
    assert block.inputs["on"].tolist() == [1, 0, 1]


def test_a_stated_rate_and_unit_are_kept(tmp_path):
    recording, _ = read(tmp_path, "Sample Rate,512.5 hertz\nUnit,µV\n\n" + COLUMN)
    assert (recording.channels[0].rate, recording.channels[0].unit) == (512.5, "µV")
    assert read(tmp_path, "n,temp [K]\n" + ROWS)[0].channels[0].unit == "K"
    assert read(tmp_path, "n,temp\n,(°C)\n" + ROWS)[0].channels[0].unit == "°C"


def test_gzip_and_other_encodings(tmp_path):
    text = "n,temp °C\n" + ROWS
    assert read(tmp_path, gzip.compress(text.encode()), "a.CSV.GZ")[1].values.tolist() == VALUES
    assert read(tmp_path, text.encode("cp1252"), encoding="cp1252")[1].values.tolist() == VALUES
    assert read(tmp_path, text.encode("utf-16"), encoding="utf-16")[1].values.tolist() == VALUES


def test_a_comma_that_could_be_either_needs_a_setting(tmp_path):
    text = 'n,v\n1,"1,250"\n2,"3,500"\n3,"2,125"\n'
    with pytest.raises(ValueError, match=r"1,250 may mark decimals or thousands"):
        read(tmp_path, text)
    assert read(tmp_path, text, decimal=".")[1].values.tolist() == [1250, 3500, 2125]
    assert read(tmp_path, text, decimal=",")[1].values.tolist() == [1.25, 3.5, 2.125]
    assert read(tmp_path, "1,25\n3,5\n2,1\n", decimal=",")[1].values.tolist() == [1.25, 3.5, 2.1]


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("state\non\noff\non\n", ["on", "off", "on"]),
        ("W\nW\n1\n2\n2\n1\n", ["W", "W", "1", "2", "2", "1"]),
        ("code\n1\n3\n1\n", ["1", "3", "1"]),
        ("time,state\n0,no flow\n5,\n10,on\n", ["no flow", None, "on"]),
    ],
)
def test_labels(tmp_path, text, labels):
    assert read(tmp_path, text, labels=True)[1].values.tolist() == labels


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        ("", "a.csv", "it is empty"),
        ("time,temp\n", "a.csv", "no rows of numbers"),
        ("state\non\noff\n", "a.csv", "pass --labels"),
        ("n,v\n1,2\n".encode("utf-16"), "a.csv", "--encoding utf-16"),
        ("n,°C\n1,2\n".encode("cp1252"), "a.csv", "not UTF-8 text at .* --encoding"),
        (b"v\n" + b"1.5\n" * 2**19 + b"\x962\n", "a.csv", "--encoding"),
        (gzip.compress(ROWS.encode() * 99)[:-9], "a.csv.gz", "damaged"),
        (b"7" * (lines.LONGEST_LINE + 1), "a.csv", "a line of over"),
        (b"PK", "a.zip", "export it as CSV"),
    ],
    ids=range(9),
)
def test_a_refusal_names_the_file_and_the_cause(tmp_path, content, name, cause):
    with pytest.raises(ValueError, match=f"cannot read .*{name}: .*{cause}"):
        read(tmp_path, content, name)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("n;flow\n1;120\n2;999\n3;1.515\n4;870\n", "the point in 1.515 may mark"),
        (
            "id,temp\n" + ROWS + "temp,id\n20.5,5\n",
            "a later header has 'id' in the place of 'temp'",
        ),
        ("a,b\n" + "1.5,\n2.5,\n" * 700 + "1.5,7\n", "several signals: 'a', 'b'"),
    ],
)
def test_what_later_rows_put_in_doubt_is_refused(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("row", ["{}\n", "a,{}\n", '{{"v": {}}}\n'])
def test_an_overlong_line_on_a_pipe_costs_only_that_line(monkeypatch, row):
    text = "".join(map(row.format, [1.5, 2.5, "7" * 2 * lines.LONGEST_LINE, 3.5]))
    assert_array_equal(piped(monkeypatch, text)[1].values, [1.5, 2.5, NAN, 3.5])


@pytest.mark.parametrize(
    ("cells", "values", "unit"),
    [
        (["950 W", "1.1 kW", "2.07 kW", "0 W", "0.5 MW"], [950, 1100, 2070, 0, 500_000], "W"),
        (["1,5 kWh", "900 Wh", "2 kWh"], [1500, 900, 2000], "Wh"),
        (["12mV", "950µV", "14mV", "900 uV"], [12, 0.95, 14, 0.9], "mV"),
        (["1\xa0200\xa0W", "-2\xa0kW", "7\xa0W"], [1200, -2000, 7], "W"),
        (["900 ms", "1.5 s", "2 min"], [0.9, 1.5, 120], "s"),
        (["512 B", "2 KiB", "1 kB"], [512, 2048, 1000], "B"),
        (
            ["950", "990", "999", "1.2 K", "1.3 K", "1.1 K", "2 Mil"],
            [950, 990, 999, 1200, 1300, 1100, 2e6],
            None,
        ),
        (["290 K", "291 K", "290"], [290, 291, 290], "K"),
        (["5 W", "6 V", "7 W"], [5, NAN, 7], "W"),
    ],
)
def test_one_quantity_at_several_scales(tmp_path, cells, values, unit):
    text = "n;v\n" + "".join(f"{i};{cell}\n" for i, cell in enumerate(cells))
    recording, block = read(tmp_path, text, columns="v")
    assert_array_equal(block.values, values)
    assert recording.channels[0].unit == unit


def test_a_cell_is_brought_to_the_unit_in_its_header(tmp_path):
    recording, block = read(tmp_path, "n;v [kW]\n1;2\n2;900 W\n3;1\n", columns="v")
    assert (recording.channels[0].unit, block.values.tolist()) == ("kW", [2, 0.9, 1])
