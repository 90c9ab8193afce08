"""The report as a reader meets it, in a browser."""

import numpy as np
import pytest

from stream_mc.report import html
from stream_mc.report.html import Report
from tests.report.chromium import Chromium
from tests.report.made_up import labels, numbers, page, part, raise_alarms, reported

pytestmark = pytest.mark.browser

MARKUP = "</script><img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    chromium = Chromium(tmp_path_factory.mktemp("profile"))
    yield chromium
    chromium.close()


@pytest.fixture
def visit(chromium, tmp_path):
    """Opens a report. It must raise no error and ask for no other file."""
    path = tmp_path / "report.html"

    def visit(report, **options):
        path.write_bytes(page(report, **options))
        chromium.open(path)
        return chromium

    yield visit
    assert chromium.complaints == []
    assert chromium.requests == [path.as_uri()]


def texts(browser, selector):
    return browser.evaluate(
        f"[...document.querySelectorAll({selector!r})].map((element) => element.textContent)"
    )


def trace(browser, name):
    return browser.evaluate(f"find('#timeline').data.find((trace) => trace.name === {name!r})")


def centre(browser, selector):
    box = browser.evaluate(f"find({selector!r}).getBoundingClientRect().toJSON()")
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_the_overview_keeps_a_peak_and_zooming_shows_every_sample(visit):
    values, made = numbers(30_000)
    values[12_345] = 9
    browser = visit(reported(values, made, rate=100, unit="mV"))
    assert texts(browser, ".card b")[0] == f"{abs(values - made.point)[1:].mean():.3g} mV"
    overview = trace(browser, "signal")["y"]
    assert max(overview) == 9
    assert len(overview) < 3000

    browser.click("#surprises tbody tr")
    close = trace(browser, "signal")
    shown = np.rint(np.array(close["x"]) * 100).astype(int)
    assert 12_345 in shown
    assert set(np.diff(shown)) == {1}
    assert close["y"] == pytest.approx(values[shown], abs=1e-4)
    assert trace(browser, "prediction")["y"] == pytest.approx(made.point[shown], abs=1e-4)
    assert texts(browser, "#resolution") == ["Every sample in view is drawn."]
    assert texts(browser, "#surprises td")[:3] == ["0:02:03.45", "12,345", "9"]


def test_no_line_is_drawn_across_samples_that_the_page_lacks(visit, monkeypatch):
    monkeypatch.setattr(html, "ROWS", 2000)
    values, made = numbers(100_000)
    values[50_000] = 9
    browser = visit(reported(values, made))
    browser.click("#surprises tbody tr")
    assert texts(browser, "#resolution") == ["Every sample in view is drawn."]

    browser.click("#further")
    browser.click("#further")
    assert "lowest and highest of every 128 samples" in texts(browser, "#resolution")[0]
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
    x, y = centre(browser, "#timeline .nsewdrag")
    browser.drag((x, y), (x + 100, y))
    browser.until("view.range[0] > 0")
    start, end = browser.evaluate("view.range")
    assert (start, end) == pytest.approx((5000, 5900), abs=100)

    browser.call("Input.dispatchKeyEvent", type="keyDown", key="ArrowRight")
    assert browser.evaluate("view.range[0]") == pytest.approx((start + end) / 2)
    browser.click("#whole")
    assert browser.evaluate("view.range") == [-0.5, 9999.5]

    mark = centre(browser, "#timeline .xy4 .trace:first-child .point")
    browser.mouse("Moved", *mark)
    browser.until("find('.hovertext')?.textContent === 'a spike'")
    for kind in ("Pressed", "Released"):
        browser.mouse(kind, *mark, button="left", clickCount=1)
    browser.until("view.range[0] > 0")
    assert browser.evaluate("view.range") == [1900, 2100]


def test_the_running_error_follows_both_predictors(visit):
    values, made = numbers(2000)
    values[:] = np.arange(2000) % 2
    made.point = values + np.where(np.arange(2000) < 1000, 0.5, 0.25)
    browser = visit(reported(values, made))
    model = trace(browser, "model")["y"]
    assert (model[500], model[-1]) == (0.5, 0.25)
    assert set(trace(browser, "last value")["y"]) == {1}


def test_dates_do_not_move_with_the_reader_and_a_pause_breaks_the_line(chromium, visit):
    values, made = numbers(200)
    raise_alarms(made, [1])
    times = 1_700_000_100 + 300.0 * np.r_[0:100, 500:600]
    chromium.call("Emulation.setTimezoneOverride", timezoneId="Asia/Kathmandu")
    browser = visit(reported(values, made, times, dated=True))
    assert texts(browser, "#alarms td") == ["2023-11-14 22:20", "1", "a spike"]
    assert "00:002023-11-15" in texts(browser, "#timeline .xtick")
    assert trace(browser, "signal")["y"].index(None) == 100


def test_users_text_stays_text_in_every_channel(visit):
    values, made = numbers(300)
    raise_alarms(made, [100], MARKUP)
    report = reported(values, made, name=MARKUP, unit="<b>V</b>&amp;")
    names = ["<a href='x'>a</a>", "%{x} $b$"]
    report.add("=1+1", *labels(names * 50, [None, *names[:1] * 99]))
    browser = visit(report, title=MARKUP)
    assert texts(browser, "h1, h2, #alarms td:last-child") == [MARKUP] * 3
    assert texts(browser, "#timeline .ytitle") == ["<b>V</b>&amp;"]
    assert texts(browser, "#channels td:first-child") == [MARKUP, "=1+1"]

    browser.click("#channels tbody tr:last-child")
    assert texts(browser, "h2") == ["=1+1"]
    assert texts(browser, "#timeline .ytick") == sorted(names)
    assert texts(browser, "#reliability .xtick") == sorted(names)
    assert texts(browser, "img, a") == []
    assert browser.evaluate("document.body.scrollWidth <= innerWidth")


def test_the_zoom_carries_over_to_another_lead(visit):
    report = reported(*numbers(3000), name="I", rate=100)
    report.describe("II", rate=100)
    report.add("II", *numbers(3000, seed=1))
    browser = visit(report)
    browser.click("#closer")
    before = browser.evaluate("view.range")
    browser.click("#channels tbody tr:last-child")
    assert browser.evaluate("view.range") == pytest.approx(before)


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
    report.add("no label", *labels([None] * 3, [None] * 3))
    browser = visit(report)
    for place, name in enumerate(["empty", *odd, "no label"], 1):
        browser.click(f"#channels tbody tr:nth-child({place})")
        browser.click("#closer")
        assert texts(browser, "h2") == [name]
        assert "NaN" not in browser.evaluate("document.body.innerText")


def test_a_report_of_nothing_says_so(visit):
    assert texts(visit(Report()), "#status") == ["No samples were read."]
