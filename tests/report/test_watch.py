import io
import math
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len
from rich.console import Console

from stream_mc.report.watch import ROWS_KEPT, Watch
from tests.report.made_up import labels, numbers, part, raise_alarms

DOTS = re.compile("[⠁-⣿]")


def frame(watch, width=80, height=24):
    console = Console(file=io.StringIO(), width=width, height=height)
    console.print(watch)
    return console.file.getvalue().splitlines()


def watching(values, made, times=None, name="signal", **described):
    watch = Watch()
    watch.describe(name, **described)
    watch.add(name, values, made, times)
    return watch


def test_the_last_frame_stays_on_standard_error(capsys):
    values, made = numbers(2000)
    with watching(values, made, rate=100, unit="mV"):
        print("a result")
    out, err = capsys.readouterr()
    assert out == "a result\n"
    assert f"signal  2,000 samples  error {abs(values - made.point)[1:].mean():.3g} mV" in err
    assert "running error" in err
    assert "0:00:17.0" in err


def test_a_peak_and_its_alarm_show_in_one_column_and_scroll_away():
    values, made = numbers(4000)
    values[1500] = 10
    raise_alarms(made, [1500])
    watch = watching(values[:2000], part(made, slice(2000)), rate=360)
    lines = frame(watch, 120)
    assert "1 alarm " in lines[0]
    assert "alarm at 0:00:04.2: a spike" in lines[1]
    assert lines[2].lstrip().startswith("10┤")
    assert lines[2].index("▼") == pytest.approx(11 + 108 * 580 / 1080, abs=1)
    assert abs(DOTS.search(lines[3]).start() - lines[2].index("▼")) <= 1

    watch.add("signal", values[2000:], part(made, slice(2000, None)))
    assert "▼" not in "".join(frame(watch)[:-1])


def test_the_terminal_keeps_its_own_background():
    values, made = numbers(100)
    raise_alarms(made, [90])
    styles = [part.style for part in Console().render(watching(values, made)) if part.style]
    assert {style.color.number for style in styles if style.color} == {1, 3, 6, 244}
    assert not any(style.bgcolor for style in styles)


def test_missing_samples_leave_a_hole():
    values, made = numbers(68)
    values[20:40] = made.point[20:40] = np.nan
    lines = frame(watching(values, made), height=14)
    drawn = {dot.start() - 11 for line in lines for dot in DOTS.finditer(line)}
    assert drawn >= {*range(1, 19), *range(41, 67)}
    assert not drawn & set(range(21, 39))
    assert "20 missing" in lines[0]


def test_one_sample_at_a_time_gives_the_same_frame():
    values, made = numbers(200)
    watch = Watch()
    for i in range(200):
        watch.add("signal", values[i : i + 1], part(made, slice(i, i + 1)))
    assert frame(watch) == frame(watching(values, made))


def test_old_samples_are_let_go():
    watch, block = Watch(), numbers(1000)
    for _ in range(50):
        watch.add("signal", *block)
    assert len(watch._channels["signal"].latest()) == ROWS_KEPT
    assert "50,000 samples" in frame(watch)[0]


def test_labels_have_a_line_each():
    lines = frame(watching(*labels(["on", "on", "off"] * 10, [None] + ["on"] * 29)))
    on, off = (next(line for line in lines if f" {name}┤" in line) for name in ("on", "off"))
    assert (on.count("■"), on.count("·"), off.count("■")) == (20, 10, 10)
    assert "error 34.5% (repeating the last: 65.5%)" in lines[0]


def test_users_text_stays_text():
    watch = watching(*labels(["\x1b[2J", "[red]"] * 5, ["[red]"] * 10), name="[/b]\x1b]0;x\x07")
    text = "\n".join(frame(watch))
    assert "\x1b" not in text
    assert text.startswith(r"[/b]\x1b]0;x\x07")
    assert r"\x1b[2J┤" in text
    assert "[red]┤" in text


def test_channels_that_do_not_fit_are_counted():
    watch = Watch()
    for lead in range(30):
        watch.add(f"lead {lead}", *numbers(100))
    text = "\n".join(frame(watch))
    listed = text.count("100 samples")
    assert f"and {30 - listed} more channels" in text
    assert DOTS.search(text)


def test_an_empty_watch_waits():
    assert frame(Watch()) == ["Waiting for samples…"]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.tuples(st.floats(), st.floats(), st.floats()), min_size=1, max_size=12),
    st.sampled_from([None, 1e-6, 360, 1e9]),
    st.booleans(),
    st.integers(1, 200),
    st.integers(4, 60),
)
def test_any_numbers_fit_any_terminal(samples, rate, dated, width, height):
    values, point, times = np.array(samples).T
    made = numbers(len(values))[1]
    made.point = np.where([math.isfinite(p) for p in point], point, 0.0)
    raise_alarms(made, [0])
    lines = frame(watching(values, made, times, rate=rate, dated=dated), width, height)
    assert 0 < len(lines) < height
    assert max(map(cell_len, lines)) <= width
