import pytest
from hypothesis import settings

from stream_mc import example_ecg

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


@pytest.fixture
def ecg():
    return example_ecg()
