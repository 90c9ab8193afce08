"""The report as a reader meets it, in a browser."""

import numpy as np
import pandas as pd
import pytest

from stream_mc.report import html
from stream_mc.report.html import Report
from tests.report.made_up import labels, look_ahead, numbers, part, raise_alarms, reported

pytestmark = pytest.mark.browser

MARKUP = "</script><img src=x onerror=alert(1)>"


def traces(browser, name, plot="#timeline"):
    return browser.evaluate(f"find({plot!r}).data.filter((trace) => trace.name === {name!r})")


def trace(browser, name, plot="#timeline"):
    return traces(browser, name, plot)[0]


def spans(shape):
    """The left, right, bottom and top of each filled shape in a trace."""
    x, y = np.array(shape["x"], float), np.array(shape["y"], float)
    ends = np.flatnonzero(np.isnan(x))
    parts = [slice(start + 1, end) for start, end in zip([-1, *ends], ends, strict=False)]
    return [(x[at].min(), x[at].max(), y[at].min(), y[at].max()) for at in parts]


def test_the_overview_keeps_a_peak_and_zooming_shows_every_sample(visit):
    values, made = numbers(20_000)
    values[12_345] = 9
    browser = visit(reported(values, made, rate=100, unit="mV"))
    assert browser.texts("#errors td")[1] == f"{abs(values - made.point)[1:].mean():.3g} mV"
    overview = trace(browser, "signal")["y"]
    assert max(overview) == 9
    assert len(overview) < 3000

    browser.click("#surprises tbody tr")
    close = trace(browser, "signal")
    shown = np.rint(np.array(close["x"]) * 100).astype(int)
    assert 12_345 in shown
    assert set(np.diff(shown)) == {1}
    assert close["y"] == pytest.approx(values[shown], abs=1e-4)
    assert trace(browser, "prediction, 1 step ahead")["y"] == pytest.approx(
        made.point[shown], abs=1e-4
    )
    assert browser.texts("#resolution") == ["Every sample in view is drawn."]
    assert browser.texts("#surprises td")[:2] == ["0:02:03.45", "9"]


def test_no_line_is_drawn_across_samples_that_the_page_lacks(visit, monkeypatch):
    monkeypatch.setattr(html, "ROWS", 2000)
    values, made = numbers(100_000)
    values[50_000] = 9
    browser = visit(reported(values, made))
    browser.click("#surprises tbody tr")
    assert browser.texts("#resolution") == ["Every sample in view is drawn."]

    browser.click("#further")
    browser.click("#further")
    assert "lowest and highest of every 128 samples" in browser.texts("#resolution")[0]
    steps = np.diff(np.array(trace(browser, "signal")["x"], float))
    assert set(steps[~np.isnan(steps)]) == {1}
    shaded = browser.evaluate("find('#timeline').data.find((t) => t.fill && t.name === 'signal')")
    heights = {y for x, y in zip(shaded["x"], shaded["y"], strict=True) if x == 49_920}
    assert max(heights) == 9
    assert any(abs(y - values[49_920:50_048].min()) < 1e-3 for y in heights)


def test_the_mouse_and_the_keys_move_the_view(visit):
    values, made = numbers(10_000)
    raise_alarms(made, [2000])
    browser = visit(reported(values, made))
    x, y = browser.centre("#timeline .nsewdrag")
    browser.drag((x, y), (x + 100, y))
    browser.until("view.range[0] > 0")
    start, end = browser.evaluate("view.range")
    assert (start, end) == pytest.approx((5000, 5900), abs=100)

    browser.press("ArrowRight")
    assert browser.evaluate("view.range[0]") == pytest.approx((start + end) / 2)
    browser.click("#whole")
    assert browser.evaluate("view.range") == [-0.5, 9999.5]

    mark = browser.centre("#timeline .xy5 .trace:first-child .point")
    browser.point(*mark)
    browser.until("find('.hovertext')?.textContent === 'a spike'")
    browser.drag(mark)
    browser.until("view.range[0] > 0")
    assert browser.evaluate("view.range") == [1900, 2110]


def test_the_running_error_follows_both_predictors(visit):
    values, made = numbers(2000)
    values[:] = np.arange(2000) % 2
    made.point = values + np.where(np.arange(2000) < 1000, 0.5, 0.25)
    browser = visit(reported(values, made))
    model = trace(browser, "error of the model")["y"]
    assert (model[500], model[-1]) == (0.5, 0.25)
    assert set(trace(browser, "error of repeating the last value")["y"]) == {1}


def test_dates_do_not_move_with_the_reader_and_a_pause_breaks_the_line(browser, visit):
    values, made = numbers(200)
    times = 1_700_000_100 + 300.0 * np.r_[0:100, 500:600]
    raise_alarms(made, [1], times=times)
    browser.set_zone("Asia/Kathmandu")
    visit(reported(values, made, times, dated=True))
    assert browser.texts("#incidents td")[1:3] == ["2023-11-14 22:20", "2023-11-14 23:10"]
    assert "00:002023-11-15" in browser.texts("#timeline .xtick")
    assert trace(browser, "signal")["y"].index(None) == 100


def test_users_text_stays_text_in_every_channel(visit):
    values, made = numbers(300)
    raise_alarms(made, [100], MARKUP)
    report = reported(values, made, name=MARKUP, unit="<b>V</b>&amp;")
    names = ["<a href='x'>a</a>", "%{x} $b$"]
    report.add("=1+1", *labels(names * 50, [None, *names[:1] * 99]))
    browser = visit(report, title=MARKUP)
    assert browser.texts("h1, h2, #incidents td:first-child") == [MARKUP] * 3
    assert browser.texts("#timeline .ytitle") == ["<b>V</b>&amp;"]
    assert browser.texts("#keys td:first-child") == [MARKUP, "=1+1"]

    browser.click("#keys tbody tr:last-child")
    assert browser.texts("h2") == ["=1+1"]
    assert browser.texts("#timeline .ytick") == sorted(names)
    assert browser.texts("#reliability .ytick") == sorted(names)
    assert browser.texts("img, a") == []
    assert browser.evaluate("document.body.scrollWidth <= innerWidth")


def test_the_forecast_runs_past_the_end_and_every_error_says_how_far_ahead(visit):
    report = reported(*numbers(1000), 1800.0 * np.arange(1000), dated=True, unit="kW")
    look_ahead(report, 48)
    browser = visit(report)
    assert trace(browser, "forecast")["x"] == [1800 * i for i in range(1000, 1048)]
    assert spans(trace(browser, "its 90% interval")) == [(1_800_000, 1_884_600, 2, 4)]
    assert browser.evaluate("find('#timeline').layout.yaxis.range[1]") > 4
    browser.click("#coming")
    assert browser.evaluate("view.range") == [1_798_200 - 2 * 87_300, 1_885_500]
    assert trace(browser, "the forecast", "#trials")["y"][-1] == 0.48
    assert trace(browser, "repeating the last week", "#trials")["y"] == [2] * 48
    assert browser.texts("#errors td")[4:] == [
        *["The one sample that is 48 steps (1 day) ahead", "0.5 kW"],
        *["4 kW, repeating the last value", "0.13×"],
        *["All samples up to 48 steps (1 day) ahead", "0.245 kW"],
        *["2 kW, repeating the last week", "0.12×"],
    ]
    assert "120 trial forecasts" in browser.texts("#horizon .note")[0]


def test_an_episode_has_its_sentence_span_and_score_and_no_mark_hides_it(visit):
    values, made = numbers(3000)
    values[[1000, 2995]] = 9
    raise_alarms(made, [1000, 2995], "flow reached 9; 0 to 1 is usual")
    browser = visit(reported(values, made))
    assert browser.texts("#incidents td") == [
        *["flow reached 9; 0 to 1 is usual", "row 1,000", "row 1,010", "–", "0.900"],
        *["flow reached 9; 0 to 1 is usual", "row 2,995", "still open", "–", "0.600"],
    ]
    assert [own[:2] for own in spans(trace(browser, "alarm span"))] == [(1000, 1010), (2995, 2999)]
    alarm, surprise = (browser.box(f"#timeline .xy5 .trace:nth-child({n})") for n in (1, 2))
    assert alarm["bottom"] < surprise["top"]

    for button, start in [("#next", 1000), ("#next", 2995), ("#next", 1000), ("#previous", 2995)]:
        browser.click(button)
        left, right = browser.evaluate("view.range")
        assert left < start < right < left + 250
        assert browser.texts("#chosen") == [f"row {start:,}: flow reached 9; 0 to 1 is usual"]
    assert browser.texts("#progress") == ["incident 2 of 2"]
    assert browser.box("nav")["top"] >= 0


@pytest.mark.parametrize("rows", [html.ROWS, 20_000])
def test_close_up_a_narrow_interval_shows_and_the_running_error_rises(visit, monkeypatch, rows):
    monkeypatch.setattr(html, "ROWS", rows)
    values, made = numbers(100_000)
    for column in (values, made.point, made.lower, made.upper):
        column += 50 * np.sin(np.arange(100_000) / 30)
    values[70_000] += 1.5
    browser = visit(reported(values, made))
    browser.click("#surprises tbody tr")
    assert browser.box("#timeline .xy2 .js-fill")["height"] > 15
    running = trace(browser, "error of the model")
    errors = dict(zip(running["x"], running["y"], strict=True))
    for last in (69_999, 70_000):
        wanted = abs(values - made.point)[last - 8 : last + 1].mean()
        assert errors[last] == pytest.approx(wanted, abs=0.005)  # predictions are to 0.01


@pytest.mark.parametrize("rows", [html.ROWS, 2000])
def test_from_afar_every_label_is_drawn_wherever_it_comes(visit, monkeypatch, rows):
    monkeypatch.setattr(html, "ROWS", rows)
    states = list("abcd") * 2500 + ["e"] * 5000 + list("abcd") * 1250
    browser = visit(reported(*labels(states, states)))
    bars = spans(traces(browser, "signal")[1])
    found = sorted((round(bottom), left, right) for left, right, bottom, _ in bars)
    wanted = [(line, *span) for line in range(4) for span in [(0, 10_000), (15_000, 20_000)]]
    assert np.array(found) == pytest.approx(np.array([*wanted, (4, 10_000, 15_000)]), abs=64)


def test_keys_are_listed_with_the_worst_first_and_can_be_sought(visit):
    report = Report()
    for zone in range(30):
        values, made = numbers(50, zone)
        values += zone / 10
        raise_alarms(made, [20] * (zone == 3))
        report.add(f"zone {zone}", values, made)
    browser = visit(report)
    assert browser.texts("#keys h3, #keys button") == ["30 keys, the worst first", "Show all 30"]
    assert browser.texts("h2") == browser.texts("#keys td")[:1] == ["zone 3"]
    browser.click("#keys button")
    assert browser.texts("#keys td:first-child")[-1] == "zone 0"
    browser.evaluate("(find('#search').value = 'ONE 17', find('#search').oninput())")
    browser.click("#keys tbody tr")
    assert browser.texts("#keys td:first-child, h2") == ["zone 17"] * 2
    assert browser.box("h2")["top"] >= -1


def machine():
    """Three sensors, of which the last dips a turn of the wave after row 1,749."""
    report = Report()
    for seed, name in enumerate(["speed", "heat", "flow"]):
        values, made = numbers(3000, seed)
        values[2000:2010] -= 5 * (name == "flow")
        raise_alarms(made, [2000] * (name == "flow"), "flow fell", channels=("flow",), lag=251)
        report.describe(name, rate=1)
        report.add(name, values, made)
    report.group("pump", {name: name for name in ("speed", "heat", "flow")})
    return report


def test_a_machine_is_stacked_with_the_blamed_sensor_first_and_what_it_usually_does(visit):
    browser = visit(machine())
    browser.click("#incidents tbody tr")
    assert browser.texts("#stack .annotation") == ["flow · most to blame", "speed", "heat"]
    (shade,) = browser.evaluate("find('#stack').layout.shapes")
    assert (shade["x0"], shade["x1"], shade["y0"], shade["y1"]) == (2000, 2010, 0, 1)
    usual = trace(browser, "what it usually does", "#stack")
    assert usual["x"][0] < 1950 < 2050 < usual["x"][-1]
    assert usual["y"] == pytest.approx(np.sin(np.array(usual["x"]) / 20), abs=0.4)
    assert browser.evaluate("find('#channel').value") == "flow"


def test_the_keys_work_after_a_choice_in_the_dropdown_which_keeps_the_zoom(visit):
    browser = visit(machine())
    browser.click("#closer")
    before = browser.evaluate("view.range")
    browser.evaluate("(find('#channel').focus(), find('#channel').selectedIndex = 0)")
    browser.evaluate("find('#channel').onchange({target: find('#channel')})")
    assert browser.evaluate("[view.channel.name, view.range]") == ["speed", before]
    browser.press("ArrowRight")
    assert browser.evaluate("view.range[0]") == pytest.approx(np.mean(before))
    assert browser.evaluate("find('#channel').value") == "speed"


def test_the_address_brings_the_view_back(visit):
    browser = visit(machine())
    browser.click("#next")
    browser.click("#channels tbody tr")
    browser.until("location.hash.includes('sensor=speed')")
    state = "[view.channel.name, view.range, find('#chosen').textContent]"
    before, address = browser.evaluate(state), browser.evaluate("location.href")
    browser.open(address)
    assert browser.evaluate(state) == before == ["speed", [1900, 2110], "0:33:20: flow fell"]
    browser.open(address.partition("#")[0])


def test_times_with_an_offset_are_shown_on_their_own_clock_and_say_so(visit):
    values, made = numbers(200)
    times = 1_711_846_800 + 3600.0 * np.arange(-100, 100)  # Europe's clocks change in the middle
    raise_alarms(made, [95], times=times)
    report = Report()
    report.describe("load", dated=True)
    report.add("load", values, made, times, None, np.repeat([3600.0, 7200.0], 100))
    browser = visit(report)
    wanted = ["2024-03-30 21:00 UTC+01:00", "2024-03-31 08:00 UTC+02:00"]
    assert browser.texts("#incidents td")[1:3] == wanted
    assert browser.texts("#timeline .xtitle") == ["time (UTC+01:00 to UTC+02:00)"]
    ticks = np.array(browser.evaluate("find('#timeline').layout.xaxis.tickvals"))
    assert set((ticks + np.where(ticks < 1_711_846_800, 3600, 7200)) % 86_400) == {0}


def test_a_narrow_interval_of_large_numbers_keeps_its_digits(visit):
    values, made = numbers(500)
    values[300] += 2
    for column in (values, made.point, made.lower, made.upper):
        column[:] = 101_325 + column / 10
    low, high = visit(reported(values, made)).texts("#surprises td")[3].split(" to ")
    found = [float(own.replace(",", "")) for own in (low, high)]
    assert found == pytest.approx([made.lower[300], made.upper[300]], abs=0.001)


def test_wrong_labels_are_counted_and_gone_through(visit):
    guesses = list("ab" * 300)
    guesses[100], guesses[401] = "b", "a"
    browser = visit(reported(*labels("ab" * 300, guesses)))
    assert browser.texts("#progress") == ["2 wrong labels"]
    for button, place, row in [("#next", 1, 100), ("#next", 2, 401), ("#next", 1, 100)]:
        browser.click(button)
        assert browser.texts("#progress") == [f"wrong label {place} of 2"]
        assert browser.texts("#chosen")[0].startswith(f"row {row}: ")


def test_monthly_rows_get_ticks_on_years_and_months(visit):
    months = pd.date_range("2012-01-01", periods=120, freq="MS").as_unit("s").asi8
    browser = visit(reported(*numbers(120), months.astype(float), dated=True))
    assert browser.texts("#timeline .xtick") == [str(year) for year in range(2012, 2022)]
    for _ in range(3):
        browser.click("#closer")
        assert set(browser.evaluate("find('#timeline').layout.xaxis.tickvals")) <= set(months)
    assert {"2016-12", "2017-01"} <= set(browser.texts("#timeline .xtick"))


def test_odd_channels_are_drawn_without_an_error(visit):
    values, made = numbers(100)
    odd = {
        "one sample": values[:1],
        "all missing": values * np.nan,
        "constant": values * 0,
        "absurd": np.r_[values[:98], 1.7e308, -1.7e308],
    }
    report = Report()
    report.describe("empty")
    for name, signal in odd.items():
        report.add(name, signal, part(made, slice(len(signal))))
        look_ahead(report, 1, name)
    look_ahead(report, 1, "empty")
    report.add("no label", *labels([None] * 3, [None] * 3))
    browser = visit(report)
    names = browser.texts("#keys td:first-child")
    assert sorted(names) == sorted(["empty", *odd, "no label"])
    for place, name in enumerate(names, 1):
        browser.click(f"#keys tbody tr:nth-child({place})")
        browser.click("#closer")
        assert browser.texts("h2") == [name]
        assert "NaN" not in browser.evaluate("document.body.innerText")


def test_a_report_of_nothing_says_so(visit):
    assert visit(Report()).texts("#status") == ["No samples were read."]
