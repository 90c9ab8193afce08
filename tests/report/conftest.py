import os

import pytest

from tests.report.browser import DESKTOP
from tests.report.made_up import page


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    if os.environ.get("TEST_BROWSER") == "firefox":
        from tests.report.firefox import Firefox as Browser
    else:
        from tests.report.chromium import Chromium as Browser
    browser = Browser(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a report. It must raise no error and ask for no other file."""
    path = tmp_path / "report.html"

    def visit(report, size=DESKTOP, **options):
        path.write_bytes(page(report, **options))
        browser.resize(*size, touch=size != DESKTOP)
        browser.open(path.as_uri())
        return browser

    yield visit
    assert browser.complaints == []
    assert browser.requests == ([path.as_uri()] if browser.LISTS_FILES else [])
