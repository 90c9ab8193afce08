"""Input that Kafka deletes early, because its timestamps are old."""

import math
import time
from types import SimpleNamespace

import numpy as np
import pytest

from stream_mc import MarkovForecaster
from stream_mc.kafka import session, worker
from stream_mc.kafka.journal import Journal
from tests.kafka.test_worker import joined, work

DAY = 86_400


def aged(start, *days, value=b"1"):
    stamps = (1000 * (time.time() - age * DAY) for age in days)
    return [
        SimpleNamespace(offset=offset, key=b"a", value=value, timestamp=stamp)
        for offset, stamp in enumerate(stamps, start)
    ]


def test_input_is_copied_only_while_nothing_newer_lies_before_it():
    journal = Journal(7 * DAY)
    assert journal.keep(aged(0, 30, 4), 0, 2)
    assert journal.keep(aged(2, 4, 0), 2, 4)
    assert not journal.keep(aged(4, 30), 4, 5)
    assert not Journal(7 * DAY).keep(aged(0, 3), 0, 1)
    assert not Journal(math.inf).keep(aged(0, 10_000), 0, 1)


def test_copies_are_replayed_up_to_a_gap_and_deleted_whole():
    large, writer, reader = np.random.default_rng(0).bytes(400_000), Journal(DAY), Journal(DAY)
    writes = writer.keep(aged(0, 9), 0, 1) + writer.keep(aged(1, 9, 9), 1, 4)
    writes += writer.keep(aged(4, 9, value=large * 2 + large[::-1]), 4, 5)
    writes += writer.keep(aged(7, 9), 7, 8) + writer.trim(2)
    assert all(reader.read(*write) for write in writes)
    assert not reader.read(b"model/input/1-4/0", b"")
    found = [([(c.offset, len(c.value)) for c in copies], end) for copies, end in reader.replay(2)]
    assert found == [([(2, 1)], 4), ([(4, 1_200_000)], 5)]
    assert not any(dict(writes + reader.trim(8)).values())


@pytest.mark.kafka
def test_a_backfill_that_expires_after_a_crash_loses_no_model(cluster, monkeypatch, ecg):
    topic, blocks = cluster.create(), [("a", block.tolist()) for block in ecg[:400].reshape(4, -1)]
    monkeypatch.setattr(session, "TRANSACTION_BYTES", 1000)
    with monkeypatch.context() as crashing:
        crashing.setattr(worker, "HAND_OVER_SECONDS", 0)
        cluster.send(topic, blocks[:3], timestamp_ms=round(1000 * (time.time() - 30 * DAY)))
        work(cluster, topic, [])
    assert not [r for r in cluster.read(f"{topic}.state") if r.key.startswith(b"model/")]
    cluster.admin.delete_records(cluster.ends(topic))  # as retention does within five minutes
    answers = work(cluster, topic, blocks[3:])["a"]
    offline = MarkovForecaster().replay(ecg[:400])
    np.testing.assert_array_equal(joined(answers, "prediction"), offline.point)
    state = {record.key: record.value for record in cluster.read(f"{topic}.state")}
    assert {key for key, value in state.items() if value} == {b"manifest/0", b"model/a/0"}


@pytest.mark.kafka
def test_input_that_expired_unanswered_can_be_skipped_without_losing_the_models(cluster):
    topic = cluster.create()
    work(cluster, topic, [("a", 1), ("a", 2)])
    cluster.send(topic, [("a", 3)])
    cluster.admin.delete_records(cluster.ends(topic))
    with pytest.raises(ValueError, match=r"expired up to 3.*--on-change skip"):
        work(cluster, topic, [("a", 4)])
    answers = work(cluster, topic, [], {"kafka.on_change": "skip"})["a"]
    assert [(m["offset"], m["samples_seen"]) for m in answers] == [(0, 1), (1, 2), (3, 3)]
    assert work(cluster, topic, [("a", 5)])["a"][-1]["samples_seen"] == 4
