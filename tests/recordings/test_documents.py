"""JSON and workbooks, and choosing among the tables that they hold."""

import json
from datetime import UTC, datetime, timedelta

import openpyxl
import pytest

from stream_mc.recordings.formats import json_document, workbook
from tests.recordings.reading import piped, read, whole

LEVELS = [i * i % 23 + 0.125 for i in range(40)]
MOMENTS = [datetime(2023, 5, 1, 20) + timedelta(minutes=20 * i) for i in range(40)]
SECONDS = [moment.replace(tzinfo=UTC).timestamp() for moment in MOMENTS]
ROWS = [list(row) for row in zip(SECONDS, LEVELS, strict=True)]
RECORDS = [{"time": time, "level": level} for time, level in ROWS]
DOCUMENTS = {
    "array": RECORDS,
    "wrapped": {"count": 40, "links": [{"next": 2}], "result": {"rows": RECORDS}},
    "lists in records": [record | {"tags": [{"n": 1}, {"n": 2}]} for record in RECORDS],
    "array of arrays": [RECORDS[:25], RECORDS[25:]],
    "pages": [{"page": "a", "rows": RECORDS[:25]}, {"page": "b", "rows": RECORDS[25:]}],
    "columns": {"height": 7, "hourly": {"time": SECONDS, "level": LEVELS}},
    "rows": {"name": "x", "values": ROWS},
    "named rows": {"columns": ["time", "level"], "index": [*range(40)], "data": ROWS},
}


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("kind", DOCUMENTS)
def test_a_documents_table_is_its_long_array(tmp_path, kind, indent):
    _, block = read(tmp_path, json.dumps(DOCUMENTS[kind], indent=indent), "a.json")
    assert (block.times.tolist(), block.values.tolist()) == (SECONDS, LEVELS)


def test_objects_printed_one_after_another(tmp_path):
    text = "// as jq prints them\n" + "\n".join(json.dumps(record, indent=1) for record in RECORDS)
    assert read(tmp_path, text)[1].values.tolist() == LEVELS


def test_what_names_each_array_can_be_the_key(tmp_path):
    text = json.dumps([{"sensor": name, "points": RECORDS} for name in "ab"])
    assert read(tmp_path, text, key="sensor")[1].keys.tolist() == ["a"] * 40 + ["b"] * 40


def test_rival_arrays_need_a_choice(tmp_path):
    text = json.dumps({"inlet": RECORDS[:30], "outlet": RECORDS})
    with pytest.raises(
        ValueError, match="several arrays: 'inlet', 'outlet'; choose one with --sheet"
    ):
        read(tmp_path, text)
    assert read(tmp_path, text, sheet="Inlet")[1].values.tolist() == LEVELS[:30]


def test_a_document_that_is_cut_off_too_long_or_live_is_refused(tmp_path, monkeypatch):
    text = json.dumps(RECORDS, indent=1)
    with pytest.raises(ValueError, match=r"not valid JSON: .* line 1\d\d"):
        read(tmp_path, text[:-9])
    with pytest.raises(ValueError, match="save it as a file"):
        piped(monkeypatch, text)
    monkeypatch.setattr(json_document, "MAX_DOCUMENT_CHARACTERS", 1000)
    with pytest.raises(ValueError, match="may have 1,000 characters"):
        read(tmp_path, text)


def test_json_lines_keep_long_keys_and_offsets(tmp_path):
    keys = [2**53 + 1, 2**63, 2**63 + 1, 10**30, 1.5]
    rows = [{"k": key, "at": "2023-05-01T12:00:00+02:00", "v": 1, "x": [1, {}]} for key in keys]
    _, block = read(tmp_path, "\n".join(map(json.dumps, rows)), key="k")
    assert (block.keys.tolist(), set(block.offsets)) == (list(map(str, keys)), {7200})


def book(folder, **sheets):
    made = openpyxl.Workbook()
    made.remove(made.active)
    for name, rows in sheets.items():
        sheet = made.create_sheet(name)
        for row in rows:
            sheet.append(row)
    made.save(folder / "a.xlsx")
    return folder / "a.xlsx"


SHEET = [["time", "level"], *zip(MOMENTS, LEVELS, strict=True)]
SHEETS = {
    "plain": SHEET,
    "titled": [[], [None, 'Tank "4"'], [], *([None, *row] for row in SHEET), [], [None, "Checked"]],
    "two columns": [["Date", "Time", "level"], *((m.date(), m.time(), v) for m, v in SHEET[1:])],
    "text": [
        SHEET[0],
        *((f"{m:%d.%m.%Y %H:%M}", f"{v:.4f}".replace(".", ",")) for m, v in SHEET[1:]),
    ],
    "serial days": [SHEET[0], *((s / 86_400 + 25_569, v) for s, v in ROWS)],
    "newest first": [SHEET[0], *SHEET[:0:-1]],
    "notes": [[*row, 'a\t"b\nc'] for row in SHEET],
}


@pytest.mark.parametrize("kind", SHEETS)
def test_a_sheet_is_read_like_any_table(tmp_path, kind):
    path = book(
        tmp_path,
        About=[["Made in 2023"]],
        Sums=[["n", "mean"], [40, 9.5]],
        Log=SHEETS[kind],
        Empty=[],
    )
    _, (block,) = whole(path, date_order="dmy" if kind == "text" else None)
    assert (block.times.tolist(), block.values.tolist(), block.offsets) == (SECONDS, LEVELS, None)


def test_a_decimal_comma_leaves_true_numbers_alone(tmp_path):
    assert whole(book(tmp_path, Log=SHEET), decimal=",")[1][0].values.tolist() == LEVELS


def test_choosing_a_sheet(tmp_path):
    path = book(tmp_path, May=SHEET, June=SHEET[:6], Pump=[["time", "flow"], *SHEET[1:]])
    for settings, count in [({"sheet": "june"}, 5), ({"sheet": 2}, 5), ({"columns": "flow"}, 40)]:
        assert len(whole(path, **settings)[1][0]) == count
    with pytest.raises(ValueError, match="several sheets: 'May', 'June'; choose one with --sheet"):
        whole(path, columns="level")
    with pytest.raises(ValueError, match="no sheet 'July', only 'May', 'June', 'Pump'"):
        whole(path, sheet="July")


def test_text_under_a_workbooks_name(tmp_path):
    assert read(tmp_path, "level\n1.5\n0.5\n", "a.xls")[1].values.tolist() == [1.5, 0.5]


def test_a_workbook_too_large_to_hold_is_refused(tmp_path, monkeypatch):
    path = book(tmp_path, Log=SHEET)
    made = openpyxl.load_workbook(path)
    made["Log"]["XFD1000000"] = 1
    made.save(path)
    with pytest.raises(ValueError, match="reaches to XFD1000000"):
        whole(path)
    monkeypatch.setattr(workbook, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(ValueError, match="may unpack to 1,000 bytes"):
        whole(path)
