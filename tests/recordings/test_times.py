from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from stream_mc.recordings import lines
from tests.recordings.reading import read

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


def test_newest_first_is_refused(tmp_path):
    text = table(reversed(MOMENTS))
    with pytest.raises(ValueError, match="run backwards"):
        read(tmp_path, text)
    assert read(tmp_path, text, time="none")[1].times is None


def test_the_usual_step_ignores_jitter_and_gaps(tmp_path):
    times = np.delete(60 * np.arange(200) + np.arange(200) % 3, [5, 6, 90])
    assert read(tmp_path, table(times, "time"))[0].usual_step == 60


@pytest.mark.parametrize(("step", "seconds"), [(1 / 24, 3600), (1 / 288, 300), (0.004, 0.004)])
def test_a_logging_interval_tells_a_spreadsheets_days_from_seconds(tmp_path, step, seconds):
    recording, _ = read(tmp_path, table((f"{45_363.5 + i * step:.9f}" for i in range(9)), "time"))
    assert (recording.usual_step, recording.dated) == (pytest.approx(seconds), seconds > 1)


@pytest.mark.parametrize(
    "spelling", ["%Y%m%d%H%M", "%Y%m%d%H%M%S", "%Y%m%dT%H%M%SZ", "%Y%m%d_%H%M"]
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
