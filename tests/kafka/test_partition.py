"""A partition without a broker: the state topic is a list, and a takeover is a function."""

import json
import tracemalloc
from collections import Counter, defaultdict, namedtuple
from pathlib import Path
from unittest.mock import Mock

import msgspec
import numpy as np
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_mc import MarkovForecaster
from stream_mc.config import read_config
from stream_mc.estimators.arrays import MAX_NAMED_INPUTS
from stream_mc.kafka.partition import InputPartition as Partition
from stream_mc.kafka.placement import home
from stream_mc.messages import batches, responder, state
from stream_mc.messages import partition as partitions
from stream_mc.messages.responder import Rules, score
from stream_mc.messages.state import MismatchError, SnapshotStore
from stream_mc.storage.migrations import CHAINS
from stream_mc.stream.tally import Tally

Record = namedtuple("Record", "offset key value timestamp", defaults=[0])

BINNED = {"model": {"kind": "binned", "low": 0, "high": 10, "inputs": {"x": [0, 10, 3]}}}
MODELS = {
    "default": {},
    "binned": BINNED,
    "labels": {"model": {"kind": "classifier", "features": ["x"]}},
    "alarms": {"alarms.enabled": True},
    "stepped": {"time.step": 1, "model.period": 4},
    "inferred": {"model.period": "4s", "forecast.horizon": 2},
}


def records_of(messages):
    return [
        Record(i, k and k.encode(), json.dumps(v).encode()) for i, (k, v) in enumerate(messages)
    ]


def blank(flags, number=0, count=1, store=None):
    return Partition(read_config(flags=flags), number, count, 0, store or SnapshotStore())


def answer(partition, records):
    """For each record, its output message or the reason that it has none."""
    outcome = partition.answer(records, records[-1].offset + 1 if records else partition.position)
    encoded = {i: made for i, (_, made) in outcome.answers.items()}
    return [outcome.refusals.get(r.offset) or json.loads(encoded[r.offset]) for r in records]


def take_over(flags, topic, records, committed):
    store = SnapshotStore()
    for key, value in topic:
        store.read(key, value)
    partition = blank(flags, store=store)
    list(partition.restore(store.take_manifest(partition.identity)))
    partition.replay(records[partition.position : committed], committed)
    return partition


def save_all(partition):
    return [write for writes in iter(lambda: partition.checkpoint(0), []) for write in writes]


@st.composite
def feeds(draw, keys="ab"):
    """Blocks with missing samples, inputs, gaps and late times, and a few bad messages."""
    sample = st.integers(0, 9) | st.sampled_from([None, 1e308, -1e-308, 2.5])
    messages, time = [], 0
    for _ in range(draw(st.integers(1, 30))):
        body = {"values": draw(st.lists(sample, min_size=1, max_size=3))}
        kind = draw(st.sampled_from(["plain", "plain", "timed", "timed", "inputs", "bad"]))
        time += len(body["values"]) + draw(st.sampled_from([0, 0, 0, 0, -3, 50]))
        if kind == "timed":
            body["time"] = draw(st.sampled_from([time, [time] * len(body["values"])]))
        elif kind == "inputs":
            body["inputs"] = {draw(st.sampled_from("xy")): draw(sample)}
        messages.append((draw(st.sampled_from(keys)), {} if kind == "bad" else body))
    return records_of(messages)


@pytest.mark.parametrize("flags", MODELS.values(), ids=MODELS)
@given(feeds())
def test_answers_do_not_depend_on_where_batches_end(flags, records):
    singly = blank(flags)
    assert answer(blank(flags), records) == [answer(singly, [record])[0] for record in records]


@pytest.mark.parametrize("flags", MODELS.values(), ids=MODELS)
@settings(max_examples=20)
@given(feeds(keys="abcd"))
def test_threads_change_no_answer(flags, records):
    key_by_key = answer(blank(flags), records)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batches, "ROWS_A_SHARE", 20)
        patch.setattr(batches, "ROWS_WORTH_A_THREAD", 0)
        assert answer(blank(flags), records) == key_by_key


def test_a_keys_messages_are_one_call_of_its_model(monkeypatch):
    calls = Mock(wraps=MarkovForecaster.replay_into)
    monkeypatch.setattr(MarkovForecaster, "replay_into", lambda *given: calls(*given))
    answer(blank({}), records_of((key, [1, 2]) for key in "abcabc"))
    assert [call.args[1].tolist() for call in calls.call_args_list] == [[1, 2, 1, 2]] * 3


@pytest.mark.parametrize("flags", MODELS.values(), ids=MODELS)
@given(feeds(keys="aabcd"), st.data())
def test_a_takeover_at_any_moment_changes_no_answer(flags, records, data):
    """Keys are saved one at a time, and are evicted and come back in between."""
    flags = flags | {"kafka.max_keys": 3}
    partition, found = blank(flags), []
    topic = partition.checkpoint(0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(partitions, "CHECKPOINT_BYTES", 1)
        for record in records:
            found += answer(partition, [record])
            event = data.draw(st.sampled_from(["none", "save", "crash"]))
            if event == "save":
                topic += partition.checkpoint(0)
            elif event == "crash":
                partition = take_over(flags, topic, records, record.offset + 1)
    assert found == answer(blank(flags), records)


@pytest.mark.parametrize("model", ["stepped", "labels"])
@given(feeds())
def test_the_scores_are_those_of_a_tally_for_each_key(model, records):
    records = [record for record in records if b"e+308" not in record.value]
    partition, totals, tallies = blank(MODELS[model]), Counter(), defaultdict(Tally)
    for batch in (records[:5], records[5:]):
        outcome = partition.answer(batch, 0)
        totals.update(score(outcome, partition.models))
        for keys, stops, results in outcome.rounds:
            for key, rows in zip(keys, map(slice, [0, *stops], stops), strict=False):
                tallies[key].add(results.batch.values[0, rows], results.predictions(0, rows))
    sums = [(t.scored, t.total_error, t.total_baseline_error) for t in [Tally(), *tallies.values()]]
    found = [totals[name] for name in ("scored_samples", "error", "baseline_error")]
    assert found == pytest.approx(np.sum(sums, axis=0))


def test_an_error_that_overflows_is_left_out_of_the_scores():
    partition = blank({})
    outcome = partition.answer(records_of([("a", [1.7e308, -1.7e308])]), 1)
    assert score(outcome, partition.models) == {}


def test_an_answer_has_the_predictions_and_the_forecast_of_the_model(ecg):
    (found,) = answer(blank({"forecast.horizon": 3}), records_of([("a", ecg[:200].tolist())]))
    model = MarkovForecaster()
    run = model.replay(ecg[:200], quantiles=(0.05, 0.95))
    assert found["prediction"] == [None, *run.point[1:]]
    assert found["upper"][1:] == run.quantiles[1:, 1].tolist()
    assert found["forecast"]["prediction"] == model.forecast(3)
    assert found["forecast"]["lower"] == model.forecast_quantiles(3, [0.05])[:, 0].tolist()
    assert (found["key"], found["offset"], found["samples_seen"]) == ("a", 0, 200)
    assert "score" not in found


def test_times_make_gaps_flag_repeats_and_date_the_forecast():
    times = [("a", {"value": 1, "time": time}) for time in (100, 110, 110, 150)]
    partition = blank({"time.step": 10, "forecast.horizon": 2})
    found = answer(partition, records_of(times))
    assert [message["late"] for message in found] == [[False], [False], [True], [False]]
    assert (found[-1]["samples_seen"], found[-1]["forecast"]["time"]) == (3, [160, 170])
    assert partition.models[b"a"].stream.model.counters["missing"] == 3


def test_an_alarm_comes_with_its_evidence():
    values = np.random.default_rng(0).normal(size=3000)
    values[2500] = 60
    (found,) = answer(blank({"alarms.enabled": True}), records_of([("a", values.tolist())]))
    assert found["alarm"][2500]
    assert [bool(evidence) for evidence in found["evidence"]] == found["alarm"]


def test_a_period_finds_its_step_in_the_times(ecg):
    timed = [("a", {"value": y, "time": 60 * t}) for t, y in enumerate(ecg[:200]) if t != 90]
    inferred, given = ({"model.period": "1h"} | step for step in ({}, {"time.step": 60}))
    found, expected = (answer(blank(flags), records_of(timed)) for flags in (inferred, given))
    assert found[5:] == expected[5:]


def test_a_step_that_discards_samples_is_logged_once(monkeypatch):
    monkeypatch.setattr(responder, "log", log := Mock())
    partition = blank({"time.step": 10})
    for start in (0, 200):
        times = list(range(start, start + 200))
        answer(partition, records_of([("a", {"values": times, "time": times})]))
    (line,) = log.warning.call_args_list
    assert "closer than the step of 10s. Give a shorter step" in line.kwargs["advice"]


def test_one_key_too_many_costs_one_key():
    records = records_of([(f"k{i % 11}", i) for i in range(110)])
    found = answer(blank(BINNED | {"kafka.max_keys": 10}), records)
    assert Counter(message["samples_seen"] for message in found[-11:]) == {10: 10, 0: 1}


def test_state_outlives_a_new_version_of_the_model(monkeypatch):
    records = records_of([("a", i % 3) for i in range(9)])
    partition = blank({})
    answer(partition, records[:5])
    topic = save_all(partition)
    monkeypatch.setitem(CHAINS, "MarkovForecaster", (*CHAINS["MarkovForecaster"], lambda old: old))
    assert (
        answer(take_over({}, topic, records, 7), records[7:]) == answer(partition, records[5:])[2:]
    )


def test_more_inputs_than_the_model_takes_are_refused_and_change_nothing():
    many = [("a", {"value": i, "time": i, "inputs": {f"x{i}": 1}}) for i in range(70)]
    records = records_of([*many, ("a", {"value": 1, "time": 70})])
    partition = blank(flags := MODELS["stepped"])
    topic = partition.checkpoint(0)
    found = answer(partition, records[:-1])
    assert f"at most {MAX_NAMED_INPUTS} inputs" in found[-1]
    (last,) = answer(partition, records[-1:])
    assert last["samples_seen"] == MAX_NAMED_INPUTS + 1
    assert partition.models[b"a"].stream.model.counters["missing"] == 70 - MAX_NAMED_INPUTS
    assert answer(take_over(flags, topic, records, 70), records[-1:]) == [last]


def test_keys():
    records = records_of([(None, 1), ("k" * 257, 1), ("a", 1)])
    keyless, long, _ = answer(blank({}), records)
    assert "no key" in keyless
    assert "over 256 bytes" in long
    together = answer(blank({"kafka.one_stream": True}), records)
    assert [message["samples_seen"] for message in together] == [1, 2, 3]


def test_a_key_away_from_its_partition_is_refused_or_reported():
    away = (home(b"a", 4) + 1) % 4
    by_field = {"kafka.fields.key": "id"}
    unkeyed = records_of([(None, {"id": "a", "value": 1})])
    assert "must not be split" in answer(blank(by_field, away, 4), unkeyed)[0]
    assert answer(blank(by_field, home(b"a", 4), 4), unkeyed)[0]["key"] == "a"

    keyed = records_of([("a", 1), ("a", 2)])
    assert "must not be split" in answer(blank({"kafka.partitioner": "murmur2"}, away, 4), keyed)[0]
    trusting = blank({}, away, 4)
    assert answer(trusting, keyed)[1]["samples_seen"] == 2
    assert trusting.notable == {"misplaced": 1}


def test_a_flood_of_keys_is_bounded_in_memory_and_in_the_state_topic():
    partition, topic = blank(BINNED | {"kafka.max_keys": 5}), []
    for record in records_of((f"k{i}", 1) for i in range(40)):
        answer(partition, [record])
        topic += save_all(partition)
    assert (len(partition.models), partition.notable["evicted"]) == (5, 35)
    kept = {key for key, value in dict(topic).items() if value}
    assert kept == {b"manifest/0", *(b"model/k%d/0" % i for i in range(35, 40))}


def test_a_flood_of_keys_in_one_batch_holds_few_models_at_a_time():
    partition, records = blank({"kafka.max_keys": 5}), records_of((f"k{i}", 1) for i in range(300))
    answer(partition, records[:1])
    tracemalloc.start()
    try:
        partition.answer(records[1:], 300)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 100 * partition.models[b"k299"].stream.nbytes


def test_only_changed_keys_are_saved_and_only_when_due(monkeypatch):
    records = records_of([("a", 1), ("b", 1), ("b", 2), ("b", 3)])
    partition = blank(BINNED)
    answer(partition, records[:2])
    save_all(partition)
    answer(partition, records[2:])
    assert partition.checkpoint(age=60) == []
    monkeypatch.setattr(partitions, "BACKLOG", 2)
    monkeypatch.setattr(partitions, "BACKLOG_A_KEY", 0)
    monkeypatch.setattr(partitions, "BYTES_A_MESSAGE", 100)
    assert partition.checkpoint(age=60) == []  # it is large beside the input that it lacks
    monkeypatch.setattr(partitions, "BYTES_A_MESSAGE", 2**30)
    assert [key for key, _ in partition.checkpoint(age=60)] == [b"model/b/0", b"manifest/0"]


def test_a_blob_that_shrinks_leaves_no_chunk_behind(monkeypatch):
    records = records_of([("a", 1), ("a", 2), ("a", 3)])
    partition, topic = blank(BINNED), []
    for size, record in zip((100, 400), records, strict=False):
        monkeypatch.setattr(state, "CHUNK_BYTES", size)
        answer(partition, [record])
        topic += save_all(partition)
    assert answer(take_over(BINNED, topic, records, 2), records[2:])[0]["samples_seen"] == 3


def test_answered_input_is_replayed_under_the_rules_that_it_was_answered_under():
    records = records_of([("a", {"value": 1}), ("a", {"mV": 2}), ("a", {"mV": 3})])
    before = blank({})
    topic = before.checkpoint(0)
    answer(before, records[:2])
    flags = {"kafka.fields.value": "mV", "alarms.enabled": True}
    after = take_over(flags, topic, records, 2)
    topic += save_all(after)
    after.change_rules(Rules.of(read_config(flags=flags), 1))
    topic += after.checkpoint(60)
    (found,) = answer(after, records[2:])
    assert (found["samples_seen"], len(found["score"])) == (2, 1)
    assert answer(take_over(flags, topic, records, 2), records[2:]) == [found]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ({b"model/a/0": None}, "the model of 'a'.*records are missing"),
        ({b"manifest/0": b"junk"}, "manifest is damaged"),
        ({b"manifest/0": zstandard.compress(b'{"version": 4}')}, "format version is 4"),
    ],
)
def test_damaged_or_newer_state_is_never_taken_for_empty(damage, cause):
    partition, records = blank(BINNED), records_of([("a", 1)])
    answer(partition, records)
    with pytest.raises(MismatchError, match=cause):
        take_over(BINNED, [*save_all(partition), *damage.items()], records, 1)


def test_partitions_share_the_default_number_of_keys():
    assert [blank({}, 0, count).models.max_keys for count in (1, 4, 500)] == [10_000, 2500, 100]


def test_a_default_written_out_is_no_change():
    assert blank({"model.max_size": 4}).identity == blank({}).identity


def test_state_as_released_is_taken_over():
    """The state topic has snapshots after 60 records, and a manifest after 80.

    Answers are those of the release, bit for bit, unless the model's version has risen.
    """
    records = records_of([("ab"[i % 2], {"value": i * i % 7, "time": i // 2}) for i in range(90)])
    stored = (Path(__file__).parents[1] / "fixtures" / "state-topic-1.msgpack").read_bytes()
    topic, expected = msgspec.msgpack.decode(stored)
    found = answer(take_over(MODELS["stepped"], topic, records, 85), records[85:])
    assert [message["samples_seen"] for message in found] == [43, 44, 44, 45, 45]
    assert [message["forecast"]["time"] for message in found] == [[43], [44], [44], [45], [45]]
    made = [[message["prediction"], message["upper"]] for message in found]
    if not CHAINS["MarkovForecaster"]:
        assert made == expected
    values = [message["value"] for message in found]
    ours, theirs = (abs(np.array(each)[:, 0] - values).mean() for each in (made, expected))
    assert ours <= theirs + 0.1 * np.std(values)


WATCHED = {
    "kafka.fields.value": ["u", "v"],
    "alarms.enabled": True,
    "model": {"period": "7s", "max_size": 0.125},
}


def watched_records():
    """Two keys with two values each. A spike at offset 840 starts an episode of the key a."""
    bodies = [{"u": i * i % 7, "v": i % 5, "time": i // 2} for i in range(1000)]
    bodies[840]["u"] = 500
    return records_of([("ab"[i % 2], body) for i, body in enumerate(bodies)])


def one_step_of(message):
    channels = message["channels"].values()
    return [message["score"], *([c["samples_seen"], c["prediction"], c["upper"]] for c in channels)]


def test_state_of_version_2_is_taken_over_within_an_episode():
    stored = (Path(__file__).parents[1] / "fixtures" / "state-topic-2.msgpack").read_bytes()
    (topic, expected), records = msgspec.msgpack.decode(stored), watched_records()
    store = SnapshotStore()
    for key, value in topic:
        store.read(key, value)
    manifest = store.take_manifest(blank(WATCHED).identity)
    assert manifest.position == 870
    assert [(entry.key, entry.since) for entry in manifest.entries] == [(b"a", 850), (b"b", 851)]
    assert [(key, start) for key, start, _ in manifest.ledger.open] == [(b"a", 420)]
    found = answer(take_over(WATCHED, topic, records, 875), records[875:])
    assert [one_step_of(message)[1:] for message in found] == [own[1:] for own in expected]
    assert all(0 < message["score"][0] < 0.5 for message in found)
