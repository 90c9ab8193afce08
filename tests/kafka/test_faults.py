import pytest

from tests.kafka.faults import FAULTS, Trial


@pytest.mark.kafka
def test_every_input_is_answered_once_in_order_and_as_offline_under_faults(cluster):
    try:
        assert Trial(cluster).run(FAULTS) > 500
    finally:
        cluster.kill_workers()
