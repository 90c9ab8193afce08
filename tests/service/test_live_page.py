"""The live page, in a browser."""

import numpy as np
import pytest

from tests.report.browser import DESKTOP, PHONE
from tests.service.test_durability import NOISE, block

pytestmark = pytest.mark.browser

MARKUP = "<img src=x onerror=alert(1)>/?#"


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_it_follows_the_samples_and_takes_commands(browser, serve, size):
    service = serve("--alarms", "--above", 60)
    browser.resize(*size, touch=size == PHONE)
    browser.open(service.url)
    assert browser.texts("#status") == ["No sample has come yet."]
    service.send("calm", block(0, 100))
    browser.until("find('h2').textContent === 'calm as usual'")

    key, values = (
        "%3Cimg%20src=x%20onerror=alert(1)%3E/%3F%23",
        NOISE + 40 * (np.arange(len(NOISE)) >= 1500),
    )
    service.send(key, block(0, 1520, values))
    browser.until("find('#keys .open')")
    assert browser.texts("#keys td:first-child") == [MARKUP, "calm"]
    browser.click("#incidents tbody tr")
    assert "value reached" in browser.texts("#chosen")[0]
    assert browser.evaluate("find('#timeline').data.find((t) => t.name === 'limit').y") == [60, 60]
    start, end = browser.evaluate("view.range")
    service.send(key, block(1520, 1530, values))
    browser.until("view.channel.samples === 1530")
    assert browser.evaluate("view.range") == pytest.approx([start + 10, end + 10])

    browser.click("#accept")
    browser.until("/not recovered/.test(find('#incidents').textContent)")
    browser.click("#mute")
    browser.until("/muted until/.test(find('h2').textContent)")
    assert service.get("/streams", search="img").json()[0]["muted_until"]
    assert browser.evaluate("document.documentElement.scrollWidth") <= size[0]
    assert (browser.texts("img"), browser.complaints) == ([], [])
    assert all(url.startswith(service.url) for url in browser.requests)

    service.end()
    browser.until("/out of date/.test(find('#status').textContent)")
    service.start()
    browser.until("find('#status').hidden")
    assert browser.evaluate("view.channel.samples") == 1530


def test_the_demo_has_an_ecg_and_a_pump_that_has_leaked(browser, serve):
    service = serve("--demo")
    browser.resize(*DESKTOP)
    browser.open(service.url)
    browser.until("view.key && view.incidents.some(({ key }) => key === 'pump')")
    assert sorted(browser.texts("#keys td:first-child")) == ["ecg", "pump"]
    browser.evaluate("visit(view.incidents.find(({ key }) => key === 'pump'))")
    assert browser.texts("#stack .annotation")[0] == "flow · most to blame"
