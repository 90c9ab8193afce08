"""One time on its own, as a message brings it."""

from datetime import UTC, datetime, timedelta, timezone
from math import nan

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from stream_mc.recordings.times import parse_time

WALL = datetime(2023, 7, 25, 15, 30, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("text", "hours"),
    [
        ("2023-07-25T15:30:00", nan),
        ("2023-07-25t15:30:00z", 0),
        ("2023-07-25 15:30:00 UTC", 0),
        ("2023-07-25 15:30:00 CEST", nan),
        ("2023-07-25 15:30-03", -3),
        ("2023-07-25 15:30:00 UTC+5:30", 5.5),
        ("20230725T153000-0330", -3.5),
        ("20230725T1530Z", 0),
        ("20230725:1530", nan),
        ("20230725153000", nan),
        ("2023-07-25_15-30-00", nan),
        ("2023-07-25T15:30:00+02:00[Europe/Oslo]", 2),
        ("2023-07-25T15:30:00Z[Etc/GMT+0]", 0),
        ("2023-07-25 15:30:00.000 -0700 PDT m=+0.25", -7),
        ("2023-07-25 15:30:00 +0400 +04", 4),
        ("Tue Jul 25 2023 15:30:00 GMT-0500 (Central Daylight Time)", -5),
        ("Tue, 25 Jul 2023 15:30:00 GMT", 0),
        ("Tue Jul 25 15:30:00 UTC 2023", 0),
        ("[25/Jul/2023:15:30:00 +0200]", 2),
        ("7/25/2023, 3:30:00\u202fPM", nan),
        ("25/07/2023 3:30 p.\xa0m.", nan),
        ("July 25th, 2023 at 03:30PM", nan),
        ("Jul-25-2023 15:30", nan),
        ("25. Juli 2023 15:30", nan),
        ("25JUL2023:15:30:00", nan),
        ("25-Jul-23 15:30:00:000", nan),
        ("15:30 25.07.2023", nan),
        ("2023年7月25日 15:30", nan),
    ],
)
def test_spellings(text, hours):
    offset = hours * 3600
    assert_array_equal(parse_time(text), (WALL if hours is nan else WALL - offset, offset))


@pytest.mark.parametrize("factor", [1, 10**3, 10**6, 10**9])
@pytest.mark.parametrize("kind", [int, float, str])
def test_a_unix_time_is_in_utc_and_its_size_gives_its_unit(kind, factor):
    assert parse_time(kind(int(WALL) * factor)) == (WALL, 0)


def test_elapsed_and_missing_times_have_no_zone():
    assert_array_equal(parse_time(250, unit=0.001), (0.25, nan))
    assert_array_equal([parse_time(None), parse_time("inf")], [(nan, nan)] * 2)


@pytest.mark.parametrize(
    "value", ["", "soon", "15:30", "Apr 05 10:15:00", "2023-02-30", "2023-07-25 25:00", [1], 9**999]
)
def test_what_is_no_time_is_refused(value):
    with pytest.raises(ValueError, match="neither a number nor a date"):
        parse_time(value)


def test_an_ambiguous_date_needs_its_order():
    with pytest.raises(ValueError, match="ambiguous"):
        parse_time("02/01/1970")
    assert parse_time("02/01/1970", order="dmy")[0] == 86_400


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.datetimes(datetime(1971, 1, 1), datetime(2069, 1, 1)),
    st.integers(-48, 56),
    st.sampled_from(["%Y-%m-%dT%T.%f%z", "%Y%m%dt%H%M%S,%f%z", "%a %b %d %Y %I:%M:%S.%f %p GMT%z"]),
)
def test_written_times_come_back(moment, quarters, spelling):
    moment = moment.replace(tzinfo=timezone(timedelta(minutes=15 * quarters)))
    expected = moment.timestamp(), 900 * quarters
    assert parse_time(moment.strftime(spelling)) == pytest.approx(expected, rel=0, abs=1e-6)
