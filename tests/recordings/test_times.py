from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from stream_mc.recordings.formats import lines
from tests.recordings.reading import piped, read

MOMENTS = [datetime(2023, 4, 5, 0, 30, tzinfo=UTC) + timedelta(hours=6 * i) for i in range(9)]
SECONDS = [moment.timestamp() for moment in MOMENTS]


def table(times, name="when"):
    return f"{name};y\n" + "".join(f"{time};{i * i % 7}.5\n" for i, time in enumerate(times))


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S.000000000Z",
        "%Y-%m-%d %H:%M:%S UTC",
        "%Y-%m-%d %H:%M:%S,000",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M",
        "%-m/%-d/%Y %-I:%M:%S %p",
        "%d.%m.%Y %H.%M.%S",
        "%y.%m.%d %H:%M:%S",
        "%d %b %Y %H:%M",
        "%B %d, %Y %I:%M %p",
        "[%Y-%m-%d %H:%M:%S]",
        "%a %b %e %H:%M:%S %Y",
    ],
)
def test_spellings_of_a_date(tmp_path, spelling):
    recording, block = read(tmp_path, table(moment.strftime(spelling) for moment in MOMENTS))
    assert recording.dated
    assert block.times.tolist() == SECONDS


def test_a_date_and_a_time_in_two_columns(tmp_path):
    text = table((moment.strftime("%d/%m/%Y;%H.%M.%S") for moment in MOMENTS), "Date;Time")
    assert read(tmp_path, text)[1].times.tolist() == SECONDS


def test_offsets_and_mixed_precision(tmp_path):
    times = ["2023-03-26T01:59:59+01:00", "2023-03-26T03:00:00.5+0200", "2023-03-26 01:00:01"]
    assert np.diff(read(tmp_path, table(times))[1].times).tolist() == [1.5, 0.5]


@pytest.mark.parametrize("factor", [1, 10**3, 10**6, 10**9])
def test_the_unit_of_unix_times_follows_from_their_size(tmp_path, factor):
    recording, block = read(tmp_path, table((int(s) * factor for s in SECONDS), "timestamp"))
    assert recording.dated
    assert block.times == pytest.approx(SECONDS, abs=1e-5)


def test_spreadsheet_days(tmp_path):
    text = table((f"{s / 86_400 + 25_569:.10f}" for s in SECONDS), "Date")
    assert read(tmp_path, text)[1].times.tolist() == SECONDS


@pytest.mark.parametrize(
    ("name", "unit", "step"),
    [("t", None, 20), ("time_ms", None, 0.02), ("Time (min)", None, 1200), ("time", "us", 2e-5)],
)
def test_elapsed_times(tmp_path, name, unit, step):
    recording, _ = read(tmp_path, table(range(0, 200, 20), name), time_unit=unit)
    assert (recording.dated, recording.usual_step) == (False, step)


def test_times_of_day_run_on_past_midnight(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "PIECE_BYTES", 32)
    _, block = read(tmp_path, table(moment.strftime("%H:%M:%S") for moment in MOMENTS))
    assert block.times.tolist() == [1800 + 21_600 * i for i in range(9)]


def test_the_order_of_a_date_is_settled_beyond_the_first_rows(tmp_path):
    moments = [MOMENTS[0] + timedelta(minutes=i) for i in range(1500)]
    _, block = read(tmp_path, table(moment.strftime("%m/%d/%Y %H:%M") for moment in moments))
    assert block.times.tolist() == [moment.timestamp() for moment in moments]


def test_a_date_that_stays_ambiguous_is_not_guessed(tmp_path):
    text = table(["05/04/2023 00:30", "05/04/2023 06:30", "05/04/2023 12:30"])
    recording, block = read(tmp_path, text)
    assert (recording.dated, block.times.tolist()) == (False, [1800, 23_400, 45_000])
    assert "--date-order" in recording.time_note
    assert read(tmp_path, text, date_order="dmy")[1].times.tolist() == SECONDS[:3]


def test_a_row_a_day_or_a_row_a_month(tmp_path):
    with pytest.raises(ValueError, match="01/01/2020 is ambiguous; pass --date-order"):
        read(tmp_path, table(f"01/{month:02}/2020" for month in range(1, 13)))


def test_packed_dates_and_unnamed_unix_times(tmp_path):
    assert read(tmp_path, table([20230131, 20230201, 20230202], "Date"))[0].usual_step == 86_400
    assert read(tmp_path, table(SECONDS).split("\n", 1)[1])[1].times.tolist() == SECONDS


def test_the_usual_step_ignores_jitter_and_gaps(tmp_path):
    times = np.delete(60 * np.arange(200) + np.arange(200) % 3, [5, 6, 90])
    assert read(tmp_path, table(times, "time"))[0].usual_step == 60


@pytest.mark.parametrize("decimals", [5, 6, 10])
@pytest.mark.parametrize("step", [10, 420, 1200, 7200, 21_600, 43_200, 86_400, 604_800])
def test_spreadsheet_days_at_any_step(tmp_path, step, decimals):
    seconds = [SECONDS[0] - 1800 + step * i for i in range(12)]
    text = table((f"{s / 86_400 + 25_569:.{decimals}f}" for s in seconds), "time")
    recording, block = read(tmp_path, text)
    assert (recording.dated, block.times.tolist(), block.offsets) == (True, seconds, None)


@pytest.mark.parametrize("step", [0.004, 0.01, 0.1, 20])
def test_seconds_of_the_day_are_no_spreadsheets_days(tmp_path, step):
    recording, _ = read(tmp_path, table((f"{45_363.5 + i * step:.3f}" for i in range(9)), "time"))
    assert (recording.usual_step, recording.dated) == (pytest.approx(step), False)


@pytest.mark.parametrize(
    "spelling", ["%Y%m%d%H%M", "%Y%m%d%H%M%S", "%Y%m%dT%H%M%SZ", "%Y%m%d_%H%M", "%Y%m%d:%H%M"]
)
def test_digits_alone(tmp_path, spelling):
    text = table((moment.strftime(spelling) for moment in MOMENTS), "timestamp")
    assert read(tmp_path, text)[1].times.tolist() == SECONDS


@pytest.mark.parametrize("rate", [128, 360])
def test_a_whole_rate_is_found_in_rounded_times(tmp_path, rate):
    text = table((f"{i / rate:.3f}" for i in range(1200)), "time")
    assert read(tmp_path, text)[0].usual_step == 1 / rate


def test_a_round_step_is_found_among_gaps_that_shift_the_times(tmp_path):
    times = np.cumsum(np.resize([300] * 20 + [1140, 240, 300, 900], 900))
    assert read(tmp_path, table(times, "time"))[0].usual_step == 300


def test_each_row_keeps_its_offset(tmp_path):
    times = ["2023-03-26T01:59+01:00", "2023-03-26T03:00+02:00", "2023-03-26 01:01"]
    _, block = read(tmp_path, table(times))
    np.testing.assert_array_equal(block.offsets, [3600, 7200, np.nan])
    assert block[1:2].offsets.tolist() == [7200]
    assert read(tmp_path, table(times[2:]))[1].offsets is None
    assert read(tmp_path, table(["2023-03-26T01:01Z"]))[1].offsets.tolist() == [0]
    assert set(read(tmp_path, table(SECONDS, "time"))[1].offsets) == {0}


def fields(names, spelling, hours=6):
    moments = [datetime(2023, 12, 30, tzinfo=UTC) + timedelta(hours=hours * i) for i in range(60)]
    text = table((moment.strftime(spelling) for moment in moments), names)
    return text, [moment.timestamp() for moment in moments]


@pytest.mark.parametrize(
    ("names", "spelling", "hours"),
    [
        ("#YY;MM;DD;hh;mm", "%Y;%m;%d;%H;%M", 0.5),
        ("YY;MM;DD;hh", "%y;%m;%d;%H", 1),
        ("YEAR;MO;DY;HR", "%Y;%-m;%-d;%-H", 1),
        ("Day;Month;Year;Hour;Minute;Second", "%d;%m;%Y;%H;%M;%S", 0.0125),
        ("year;month;day;hour", "%Y.0;%-m.0;%-d.0;%-H.0", 6),
        ("Year;Month;Day", "%Y;%b;%d", 24),
        ("Year;Month;Day;Time", "%Y;%m;%d;%H:%M", 0.5),
        ("Year;DOY;Hour_Minute", "%Y;%j;%-H%M", 0.5),
        ("Date;Hour", "%Y-%m-%d;%-H", 1),
        ("Date;Time", "%Y%m%d;%H%M", 0.5),
        ("Date;Time", "%Y%m%d;%H%M%S", 0.5),
        ("Time;Date", "%I:%M %p;%d.%m.%Y", 6),
        ("Date;Time", "%Y-%m-%d 00:00:00;%H:%M:%S", 6),
        ("Date;Period", "%d/%m/%Y;%H:%M-%H:59", 1),
        ("MTU", "%d.%m.%Y %H:%M - %d.%m.%Y %H:59", 1),
        ("MESS_DATUM", "%Y%m%d%H", 1),
        ("start;time", "2020-01-01T00:00:00Z;%FT%TZ", 1),
        ("firmware;created_at", "1.2.30;%s", 1),
        ("date;level;sunrise", "%F;;07:%d", 24),
    ],
)
def test_times_in_several_columns(tmp_path, names, spelling, hours):
    text, seconds = fields(names, spelling.replace("%s", "@"), hours)
    for second in seconds:
        text = text.replace("@", str(int(second)), 1)
    recording, block = read(tmp_path, text)
    assert (recording.dated, block.times.tolist()) == (True, seconds)


def test_fields_without_names(tmp_path):
    text, seconds = fields("", "%Y;%m;%d;%H", 2)
    assert read(tmp_path, text.split("\n", 1)[1])[1].times.tolist() == seconds


def test_a_signal_with_a_fields_name_stays_a_signal(tmp_path):
    text = "year,month,day,min\n2023,1,1,4\n2023,1,2,9\n2023,1,3,2\n"
    recording, block = read(tmp_path, text)
    assert (recording.usual_step, block.values.tolist()) == (86_400, [4, 9, 2])
    text = "date,hour\n2023-01-01,7\n2023-01-02,9\n2023-01-03,2\n"
    assert read(tmp_path, text)[1].values.tolist() == [7, 9, 2]


@pytest.mark.parametrize(
    ("name", "spelling"),
    [("when", "%d.%m.%Y %H:%M"), ("date;time", "%F;%T"), ("date;hour", "%F;%H")],
)
def test_hour_24_is_the_next_midnight(tmp_path, name, spelling):
    day = datetime(2023, 1, 31)
    times = [(day + timedelta(hours=h)).strftime(spelling) for h in (22, 23, 25)]
    times.insert(2, day.strftime(spelling.replace("%T", "24:00:00").replace("%H", "24")))
    assert np.diff(read(tmp_path, table(times, name))[1].times).tolist() == [3600] * 3


@pytest.mark.parametrize(
    ("name", "spelling"),
    [
        ("time", "%Y-W%W-%w+%H"),
        ("x", "%b %d %H:%M:%S"),
        ("x", "%Y~%j~%H"),
        ("date;time", "%F;%H Uhr %M"),
        ("date;time", "day %j;%T"),
        ("time", "%Y-19-%d %H:%M"),
    ],
)
def test_times_that_cannot_be_read_are_never_ignored(tmp_path, name, spelling):
    text = table((moment.strftime(spelling) for moment in MOMENTS), name)
    with pytest.raises(ValueError, match="holds no times that can be read, such as"):
        read(tmp_path, text, columns="y")
    assert len(read(tmp_path, text, columns="y", time="none")[1]) == len(MOMENTS)


def test_a_garbled_time_is_counted_and_many_are_refused(tmp_path):
    times = [MOMENTS[0] + timedelta(minutes=i) for i in range(1100)]
    assert read(tmp_path, table([*times[:9], "20x3", times[9]]))[0].unreadable == {
        "when": (1, "20x3")
    }
    with pytest.raises(ValueError, match="such as 'noon 1'"):
        read(tmp_path, table([*times, *["noon 1"] * 1500]))


@pytest.mark.parametrize(
    ("names", "spelling"),
    [("when", "%F %T"), ("when", "%d/%m/%Y %H:%M"), ("when", "%T"), ("yr;mo;dy;hr", "%Y;%m;%d;%H")],
)
def test_newest_first_is_read_in_time_order(tmp_path, monkeypatch, names, spelling):
    monkeypatch.setattr(lines, "PIECE_BYTES", 256)
    rows = [
        (MOMENTS[0] + timedelta(hours=i)).strftime(f"{spelling};{i % 7};{i}\n") for i in range(400)
    ]
    settings = {"columns": "y", "inputs": "u"}
    _, expected = read(tmp_path, f"{names};y;u\n" + "".join(rows), **settings)
    recording, block = read(tmp_path, f"{names};y;u\n" + "".join(rows[::-1]), **settings)
    np.testing.assert_equal(vars(block), vars(expected))
    assert (recording.usual_step, recording.progress) == (3600, 1)


@pytest.mark.parametrize("name", ["time", "t", "ts", "dt"])
def test_falling_unix_times_within_each_key(tmp_path, name):
    rows = [f"{key},{time:.0f},{i}\n" for key in "abc" for i, time in enumerate(SECONDS[2::-1])]
    _, block = read(tmp_path, f"k,{name},y\n" + "".join(rows), key="k", columns="y")
    assert (block.times.tolist(), block.values.tolist()) == (SECONDS[:3] * 3, [2, 1, 0] * 3)


def test_days_that_run_backwards_are_sorted_and_a_pipe_that_does_is_refused(tmp_path, monkeypatch):
    days = [f"2023-01-{day} {hour}:00" for day in range(28, 20, -1) for hour in range(10, 20)]
    hours = read(tmp_path, table(days))[1].times / 3600
    assert (hours - hours[0]).tolist() == [
        24 * day + hour for day in range(8) for hour in range(10)
    ]
    with pytest.raises(ValueError, match="run backwards; give it as a file"):
        piped(monkeypatch, table(MOMENTS[0] - timedelta(hours=i) for i in range(50)))


def test_years_alone_are_times_and_a_version_is_none(tmp_path):
    _, block = read(tmp_path, table([1972, 1971, 1970], "Year"))
    assert (block.times / 86_400).tolist() == [0, 365, 730]
    assert read(tmp_path, table(["1.10.12"] * 5, "firmware"))[1].times is None


@pytest.mark.parametrize(("name", "cell"), [("Time", "{}:00"), ("Hour", "{}")])
def test_a_serial_date_beside_its_time_of_day(tmp_path, name, cell):
    days = [0, 0, 3, 3]
    rows = [f"{45413 + d},{cell.format(6 + i % 2)},{i * i}.5" for i, d in enumerate(days)]
    _, block = read(tmp_path, "\n".join([f"Date,{name},level", *rows]))
    hours = [6, 7, 78, 79]
    assert block.times.tolist() == [1_714_521_600 + 3600 * hour for hour in hours]
