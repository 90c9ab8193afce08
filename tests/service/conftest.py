import pytest

from tests.service.running import Pager, Service


@pytest.fixture
def serve(tmp_path):
    """Starts a service on the test's folder. None may show a traceback."""
    started = []

    def serve(*flags, **options):
        state = [] if "--demo" in flags else ["--state", tmp_path / "state"]
        started.append(Service(*state, *flags, **options))
        return started[-1]

    yield serve
    for service in started:
        service.end()
        assert "Traceback" not in "".join(service.log)


@pytest.fixture
def pager():
    with Pager() as pager:
        yield pager
        pager.shutdown()
