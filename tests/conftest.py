import pytest
from hypothesis import settings

from stream_mc import example_ecg
from tests.report.chromium import Chromium
from tests.report.firefox import Firefox

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


@pytest.fixture
def ecg():
    return example_ecg()


@pytest.fixture(scope="module", params=[Chromium, Firefox])
def browser(request, tmp_path_factory):
    browser = request.param(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()
