import os
import shutil

import pytest

from tests.kafka.cluster import Cluster


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    if missing := [program for program in ("java", "mvn") if not shutil.which(program)]:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"the Kafka broker needs Java 17 and Maven, and {missing[0]} is not installed")
    with Cluster(tmp_path_factory.mktemp("kafka"), secure=True) as running:
        yield running


@pytest.fixture(autouse=True)
def _no_broker_from_outside(monkeypatch):
    monkeypatch.delenv("STREAM_MC_BROKERS", raising=False)
