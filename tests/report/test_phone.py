"""The report on a small screen, under fingers."""

import numpy as np
import pytest

from tests.report.browser import PHONE
from tests.report.made_up import labels, look_ahead, numbers, raise_alarms, reported

pytestmark = pytest.mark.browser

WIDTH, HEIGHT = PHONE


def path(start, end):
    return np.linspace(start, end, 6).round().astype(int).tolist()


def over(browser, plot):
    """Bring a plot to the middle of the screen, and give the middle of its first panel."""
    browser.evaluate(f"find('{plot} .nsewdrag').scrollIntoView({{block: 'center'}})")
    browser.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done, 50)))")
    return browser.centre(f"{plot} .nsewdrag")


@pytest.fixture
def phone(visit):
    values, made = numbers(3000)
    values[[498, 2001]] = 9  # surprises, whose marks lie right under the alarms'
    raise_alarms(made, [500, 2000], "the signal averaged 3.1 over 16 samples; 0.2 to 0.9 is usual")
    report = reported(values, made, 1.7e9 + 60.0 * np.arange(3000), dated=True, unit="kW")
    look_ahead(report, 48)
    report.add("a second key, whose name goes on and on and on and on and on", *numbers(100))
    return visit(report, PHONE)


@pytest.mark.parametrize("plot", ["#timeline", "#trials"])
def test_a_swipe_up_a_plot_scrolls_the_page(phone, plot):
    x, y = over(phone, plot)
    top, before = phone.evaluate("[scrollY, view.range]")
    phone.evaluate("(window.touches = [])")
    for kind in ("touchstart", "touchmove"):
        phone.evaluate(f"addEventListener('{kind}', (event) => touches.push(event), true)")
    phone.touch(path((x, y + 60), (x, y - 60)))
    assert set(phone.evaluate("touches.map((event) => event.defaultPrevented)")) == {False}
    if phone.SCROLLS_BY_TOUCH:
        phone.until(f"scrollY > {top} + 50")
    assert phone.evaluate("view.range") == before


def test_a_pinch_zooms_and_a_swipe_across_moves(phone):
    x, y = over(phone, "#timeline")
    start, end = phone.evaluate("view.range")
    phone.touch(path((x - 30, y), (x - 90, y)), path((x + 30, y), (x + 90, y)))
    phone.until(f"view.range[1] - view.range[0] < 0.34 * {end - start}")
    left, right = phone.evaluate("view.range")
    third = (end - start) / 3
    assert (left - start, right - left) == pytest.approx((third, third), rel=0.03)

    phone.touch(path((x + 50, y), (x - 50, y)))
    moved = 100 / phone.box("#timeline .nsewdrag")["width"] * (right - left)
    phone.until(f"view.range[0] > {left + 0.95 * moved}")
    assert phone.evaluate("view.range[0]") - left == pytest.approx(moved, rel=0.03)


def test_tapping_an_alarm_shows_it_with_the_controls(phone):
    row = "#incidents tbody tr:last-child"
    phone.evaluate(f"find({row!r}).scrollIntoView({{block: 'center'}})")
    phone.touch([phone.centre(row)])
    phone.until("find('#chosen').textContent && find('#signal').getBoundingClientRect().top > -1")
    for part in ("nav", "#chosen", "#timeline .nsewdrag"):
        assert 0 <= phone.box(part)["top"] < phone.box(part)["bottom"] <= HEIGHT
    start, end = phone.evaluate("view.range")
    assert (start + end) / 2 == pytest.approx(1.7e9 + 60 * 2005, abs=1)


def test_a_tap_reads_a_sample_and_one_on_a_mark_goes_there(phone):
    phone.touch([over(phone, "#timeline")])
    phone.until("/sample .*prediction/.test(find('#timeline .hoverlayer').textContent)")
    phone.touch([phone.centre("#timeline .xy5 .trace:first-child .point")])
    phone.until("find('#chosen').textContent")
    assert "the signal averaged 3.1" in phone.texts("#chosen")[0]


def test_a_tap_on_a_surprise_under_an_alarm_opens_the_surprise(phone):
    over(phone, "#timeline")
    x, _ = phone.centre("#timeline .xy5 .trace:first-child .point")
    phone.touch([(x, phone.centre("#timeline .xy5 .trace:last-child .point")[1] + 2)])
    phone.until("find('#chosen').textContent")
    assert "9 came" in phone.texts("#chosen")[0]


def test_no_table_is_cut_and_every_cell_has_its_heading(phone):
    assert phone.evaluate("document.documentElement.scrollWidth") <= WIDTH
    cells = phone.evaluate(
        "[...document.querySelectorAll('td, button')].map((c) => c.getBoundingClientRect().right)"
    )
    assert len(cells) > 50
    assert max(cells) <= WIDTH
    assert phone.evaluate("find('#incidents td:nth-child(5)').getBoundingClientRect().width") > 60
    assert phone.evaluate("getComputedStyle(find('#incidents thead')).display") == "none"


def test_long_labels_leave_the_plots_their_width(visit):
    names = [f"waiting for the operator at station {i}" for i in range(4)]
    phone = visit(reported(*labels(names * 50, [None, *names[1:] + names * 49])), PHONE)
    for plot in ("#timeline", "#reliability"):
        assert phone.box(f"{plot} .nsewdrag")["width"] > 0.65 * WIDTH
        assert phone.texts(f"{plot} .ytick") == names
