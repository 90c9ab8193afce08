import pytest

from tests.report.browser import DESKTOP
from tests.report.made_up import page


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
