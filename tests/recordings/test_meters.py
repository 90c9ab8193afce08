"""Files of utilities, historians, monitors and brokers."""

import json
import re

import numpy as np
import openpyxl
import pytest

from stream_mc.recordings.units import unit_in
from tests.recordings.reading import piped, read, whole

MAY = 1_714_521_600
HALF_HOURS = MAY + 1800 * np.arange(96)


def clock(i):
    return f"{i // 2:02}:{i % 2 * 30:02}"


def timed(name, *cells):
    return f"time,{name}\n" + "".join(f"2024-05-01 {clock(i)},{c}\n" for i, c in enumerate(cells))


def day_rows(names, separator=","):
    days = [[f"2024-05-0{d + 1}", "kWh", *range(48 * d, 48 * d + 48), 9999] for d in range(2)]
    rows = [["Date", "Unit", *names, "Total"], *days]
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("names", "first"),
    [
        ([clock(i) for i in range(48)], 0),
        ([f"{clock(i)} - {clock(i + 1)}" for i in range(48)], 0),
        ([clock(i + 1) for i in range(48)], 1800),
        ([clock((i + 1) % 48) for i in range(48)], 1800),
        ([f"HH{i + 1}" for i in range(48)], 1800),
    ],
    ids=["starts", "intervals", "ends", "ends at midnight", "numbered"],
)
@pytest.mark.parametrize("separator", ",;")
def test_a_row_for_each_day(tmp_path, names, first, separator):
    _, block = read(tmp_path, day_rows(names, separator))
    np.testing.assert_array_equal(block.values, np.arange(96))
    np.testing.assert_array_equal(block.times, HALF_HOURS + first)


def test_day_rows_with_the_serial_dates_of_a_spreadsheet(tmp_path):
    text = day_rows([clock(i) for i in range(48)])
    _, block = read(tmp_path, text.replace("2024-05-01", "45413").replace("2024-05-02", "45414"))
    np.testing.assert_array_equal(block.times, HALF_HOURS)


def test_the_times_of_day_may_run_backwards(tmp_path):
    _, block = read(tmp_path, day_rows([clock(47 - i) for i in range(48)]))
    assert block.values[:48].tolist() == list(range(47, -1, -1))


def test_one_time_of_day_can_still_be_chosen(tmp_path):
    _, block = read(tmp_path, day_rows([clock(i) for i in range(48)]), columns=["00:30"])
    assert block.values.tolist() == [1, 49]


@pytest.mark.parametrize(
    ("names", "date", "cause"),
    [
        ([clock(i) for i in range(48) if i != 5], "2024-05-01", "do not make one day"),
        ([f"H{i + 1}" for i in range(25)], "2024-05-01", "do not make one day"),
        ([f"HH{i + 1}" for i in range(50)], "2024-05-01", "do not make one day"),
        ([clock(i) for i in range(48)], "first", "have no dates"),
    ],
    ids=["one is missing", "a 25th hour", "a 50th half hour", "no dates"],
)
def test_day_rows_that_cannot_be_timed_are_refused(tmp_path, names, date, cause):
    rows = [["Date", *names], *([date, *range(d, d + len(names))] for d in range(3))]
    with pytest.raises(ValueError, match=f"{len(names)} columns for times of day {cause}"):
        read(tmp_path, "".join(",".join(map(str, row)) + "\n" for row in rows))


def nem12(*records):
    start = ["100,NEM12,202405030101,FROM,TO", "200,6001234567,E1,1,E1,N1,M1,KWH,30,"]
    return "\r\n".join([*start, *records, "900", ""])


def nem12_day(day, values, quality="A"):
    return f"300,2024050{day},{','.join(map(str, values))},{quality},,,20240503010101,"


def test_nem12_whose_whole_numbers_were_saved_with_decimals(tmp_path):
    text = re.sub(r"\b(\d00|30|20240501),", r"\1.0,", nem12(nem12_day(1, range(48))))
    assert "300.0,20240501.0," in text
    np.testing.assert_array_equal(read(tmp_path, text)[1].values, np.arange(48))


@pytest.mark.parametrize("separator", [",", ", ", ";", "\t"])
def test_nem12_with_a_corrected_day_and_intervals_without_a_reading(tmp_path, separator):
    days = nem12_day(1, [9] * 48), nem12_day(2, range(48, 96), "V"), "400,3,4,N,,"
    recording, block = read(tmp_path, nem12(*days, nem12_day(1, range(48))).replace(",", separator))
    assert [(own.name, own.unit) for own in recording.channels] == [("E1 6001234567", "kWh")]
    expected = np.arange(96.0)
    expected[50:52] = np.nan
    np.testing.assert_array_equal(block.values, expected)
    np.testing.assert_array_equal(block.times, HALF_HOURS)


def test_a_short_day_of_nem12_is_named(tmp_path):
    with pytest.raises(ValueError, match="line 3 is no whole 300 record"):
        read(tmp_path, nem12(nem12_day(1, range(47))))


def green_button(values):
    readings = "".join(
        f"<e:IntervalReading><e:timePeriod><e:duration>1800</e:duration><e:start>{start}</e:start>"
        f"</e:timePeriod><e:value>{value}</e:value></e:IntervalReading>"
        for start, value in zip(HALF_HOURS, values, strict=False)
    )
    return (
        '<?xml version="1.0"?>\n<feed xmlns="http://www.w3.org/2005/Atom" '
        'xmlns:e="http://naesb.org/espi"><entry><content><e:ReadingType>'
        "<e:flowDirection>1</e:flowDirection><e:powerOfTenMultiplier>-3</e:powerOfTenMultiplier>"
        "<e:uom>72</e:uom></e:ReadingType></content></entry>"
        f"<entry><content><e:IntervalBlock>{readings}</e:IntervalBlock></content></entry></feed>"
    )


def test_green_button(tmp_path):
    recording, block = read(tmp_path, green_button([1500, 250, 4]), "usage.xml")
    assert [(own.name, own.unit) for own in recording.channels] == [("delivered", "Wh")]
    assert block.values.tolist() == [1.5, 0.25, 0.004]
    np.testing.assert_array_equal(block.times, HALF_HOURS[:3])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('<?xml version="1.0"?>\n<rows><row>1</row></rows>', "only Green Button"),
        (green_button([1]).replace("<feed", "<!DOCTYPE feed><feed"), "only Green Button"),
        (green_button([1, 2])[:-20], "damaged"),
    ],
    ids=["other", "entities", "cut off"],
)
def test_other_xml_is_refused(tmp_path, content, cause):
    with pytest.raises(ValueError, match=cause):
        read(tmp_path, content, "usage.xml")


@pytest.mark.parametrize(
    "period",
    [
        "from 2024-05-01 {} to 2024-05-01 {}",
        "2024-05-01 {} to {}",
        "2024-05-01T{}:00Z/2024-05-01T{}:00Z",
        "von 2024-05-01 {} bis 2024-05-01 {}",
    ],
)
def test_a_period_in_one_cell_counts_by_its_start(tmp_path, period):
    rows = "".join(f"{period.format(clock(i), clock(i + 1))},{i}\n" for i in range(20))
    _, block = read(tmp_path, "Period,Use\n" + rows)
    np.testing.assert_array_equal(block.times, HALF_HOURS[:20])


@pytest.mark.parametrize(
    ("name", "unit"),
    [
        ("Energy Wh (A)", "Wh"),
        ("Load [MW] (NL)", "MW"),
        ("Load (MW) (DE)", "MW"),
        ("Load (NL)", ""),
        ("Current (L1)", ""),
        ("Current (A)", "A"),
        ("Power (kW) total", "kW"),
    ],
)
def test_a_phase_or_a_place_is_no_unit(name, unit):
    assert unit_in(name) == unit


@pytest.mark.parametrize(("below", "unit"), [("", None), ("s,mV\n", "mV")])
def test_a_row_of_channel_types_gives_no_units(tmp_path, below, unit):
    rows = "".join(f"{i / 10},{i % 7}.5\n" for i in range(30))
    recording, _ = read(tmp_path, f"time,lead\nmisc,ecg\n{below}{rows}")
    assert recording.channels[0].unit == unit


@pytest.mark.parametrize("style", ["[h]:mm:ss", "h:mm:ss"])
def test_durations_of_over_a_day_in_a_workbook(tmp_path, style):
    book = openpyxl.Workbook()
    book.active.append(["Elapsed time", "Level"])
    for hour in range(0, 80, 2):
        book.active.append([hour / 24, hour % 5 + 0.5])
        book.active.cell(book.active.max_row, 1).number_format = style
    book.save(tmp_path / "run.xlsx")
    _, (block,) = whole(tmp_path / "run.xlsx")
    np.testing.assert_allclose(block.times, 3600 * np.arange(0, 80, 2), atol=1e-3)


@pytest.mark.parametrize(
    ("name", "usual", "ends"),
    [
        ("Glucose Value (mg/dL)", 110, [40, 400]),
        ("Glucose Value (mmol/L)", 6.1, [2.2, 22.2]),
        ("sgv", 110, [40, 400]),
        ("Fan", 110, [np.nan, np.nan]),
    ],
)
def test_a_glucose_monitors_low_and_high_are_the_ends_of_its_range(tmp_path, name, usual, ends):
    _, block = read(tmp_path, timed(name, *[usual] * 20, "Low", "HIGH"))
    np.testing.assert_array_equal(block.values[-2:], ends)


def test_a_reading_beyond_a_stated_end_is_that_end(tmp_path):
    _, block = read(tmp_path, timed("level", *[50] * 20, "<40", "> 400"))
    assert block.values[-2:].tolist() == [40, 400]


def test_a_label_of_prometheus_as_the_key(tmp_path):
    series = [
        {
            "metric": {"__name__": "load", "cpu": "0", "instance": host},
            "values": [[MAY + 15 * i, str(i + shift)] for i in range(3)],
        }
        for shift, host in enumerate(["a:9100", "b:9100"])
    ]
    answer = {"status": "success", "data": {"resultType": "matrix", "result": series}}
    _, block = read(tmp_path, json.dumps(answer), "query.json", key="metric.instance")
    assert block.values[block.keys == "b:9100"].tolist() == [1, 2, 3]
    assert (block.times[block.keys == "a:9100"] - MAY).tolist() == [0, 15, 30]


@pytest.mark.parametrize("payload", ["{}", '{{"temperature": {}}}'])
def test_the_topic_of_mosquitto_sub_is_the_key(tmp_path, monkeypatch, payload):
    topics = ["home/living room", "home/hall"] * 20
    lines = "".join(f"{topic} {payload.format(i + 0.5)}\n" for i, topic in enumerate(topics))
    for _, block in (read(tmp_path, lines), piped(monkeypatch, lines)):
        assert block.keys.tolist() == topics
        np.testing.assert_array_equal(block.values, np.arange(40) + 0.5)


def test_a_monitors_untimed_settings_above_its_readings_are_left_out(tmp_path):
    rows = ["Index,Timestamp (YYYY-MM-DDThh:mm:ss),Event Type,Event Subtype,Glucose Value (mg/dL)"]
    rows += ["1,,FirstName,,", "2,,Device,,", "3,,Alert,High,200", "4,,Alert,Urgent Low,55"]
    readings = [*range(100, 130), "Low", 45, "High"]
    rows += [f"{i + 5},2024-05-01T{clock(i)}:00,EGV,,{own}" for i, own in enumerate(readings)]
    recording, block = read(tmp_path, "\n".join(rows))
    assert recording.channels[0].unit == "mg/dL"
    assert block.values.tolist() == [*range(100, 130), 40, 45, 400]
