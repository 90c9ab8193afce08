"""Several values a message, through a partition."""

import json
import math
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_mc import MarkovAnomalyDetector, MarkovForecaster
from stream_mc.config import read_config
from stream_mc.kafka.partition import InputPartition as Partition
from stream_mc.messages import batches
from stream_mc.messages.reader import PASSED_OVER
from stream_mc.messages.responder import Rules, score
from stream_mc.messages.state import SnapshotStore


def configured(value, **flags):
    return read_config(flags={"kafka.fields.value": value, **flags})


def blank(config, store=None):
    return Partition(config, 0, 1, 0, store or SnapshotStore())


def as_records(messages, start=0):
    return [
        SimpleNamespace(
            offset=offset, key=key.encode(), value=json.dumps(body).encode(), timestamp=0
        )
        for offset, (key, body) in enumerate(messages, start)
    ]


def answer(partition, messages):
    records = as_records(messages, partition.position)
    outcome = partition.answer(records, partition.position + len(records))
    found = {i: json.loads(a) for i, (_, a) in outcome.answers.items()}
    return [found.get(record.offset) or outcome.refusals[record.offset] for record in records]


def column(answers, name, field):
    return np.array([y for a in answers for y in a["channels"][name][field]], float)


def test_each_value_has_its_own_forecast_and_one_detector_watches_them_all(ecg):
    flow, valve = ecg[:1500].copy(), np.sin(np.arange(1500) / 9)
    valve[1400] = 30
    rows = zip(flow.reshape(-1, 50).tolist(), valve.reshape(-1, 50).tolist(), strict=True)
    partition = blank(configured(["flow", "valve"], **{"alarms.enabled": True}))
    answers = answer(partition, [("a", {"flow": f, "valve": v}) for f, v in rows])
    for name, values in [("flow", flow), ("valve", valve)]:
        offline = MarkovForecaster().replay(values).point
        np.testing.assert_array_equal(column(answers, name, "prediction"), offline)
        assert answers[0]["channels"][name]["forecast"]["prediction"] == [offline[50]]
    watch = MarkovAnomalyDetector().replay({"flow": flow, "valve": valve})
    found = {n: [y for a in answers for y in a[n]] for n in ("score", "alarm", "channel")}
    np.testing.assert_array_equal(np.array(found["score"], float), watch.score)
    assert found["alarm"] == watch.alarm.tolist()
    assert found["channel"][1400] == "valve"


def test_keys_differ_in_their_values_and_may_gain_one():
    messages = [
        ("mem", {"used": 1}),
        ("disk", {"free": 5, "used": 9}),
        ("mem", {"used": 1, "x": 2}),
    ]
    messages += [("disk", {"free": 5}), ("mem", {"x": 2, "used": 1})]
    answers = answer(blank(configured("*")), messages)
    seen = [{name: c["samples_seen"] for name, c in a["channels"].items()} for a in answers]
    assert seen[2:] == [{"used": 2, "x": 1}, {"free": 2}, {"used": 3, "x": 2}]
    assert [answers[-1]["channels"][name]["prediction"] for name in ("used", "x")] == [[1], [2]]


def test_a_key_cannot_gain_values_for_ever(monkeypatch):
    monkeypatch.setattr(batches, "MAX_CHANNELS", 2)
    *_, refused, last = answer(blank(configured("*")), [("a", {name: 1}) for name in "xyzx"])
    assert "over 2 different values" in refused
    assert last["channels"]["x"]["samples_seen"] == 2


def test_the_most_values_a_message_can_be_watched():
    body = {f"v{i}": i for i in range(batches.MAX_CHANNELS)}
    *_, last = answer(blank(configured("*", **{"alarms.enabled": True})), [("a", body)] * 3)
    assert (len(last["channels"]), last["alarm"]) == (len(body), [False])


def test_a_value_keeps_its_model_while_the_settings_name_it():
    partition, seen = blank(configured("x")), []
    for value in ["x", ["y", "x"], "*", ["y", "z"], "y"]:
        partition.change_rules(Rules.of(configured(value), 1))
        (last,) = answer(partition, [("a", {"x": 1, "y": 2, "z": 3})])
        by_name = last.get("channels") or {value: last}
        seen.append({name: channel["samples_seen"] for name, channel in by_name.items()})
    expected = [{"y": 1, "x": 2}, {"x": 3, "y": 2, "z": 1}, {"y": 3, "z": 2}, {"y": 4}]
    assert seen[1:] == expected


def test_every_value_is_scored():
    partition, bodies = blank(configured("*")), [{"x": 1, "y": 10}, {"x": 3, "y": 40}]
    for offset, body in enumerate(bodies):
        outcome = partition.answer(as_records([("a", body)], offset), offset + 1)
        totals = score(outcome, partition.models)
    assert totals == {"scored_samples": 2, "error": 32, "baseline_error": 32}


@st.composite
def feeds(draw):
    messages, time = [], 0
    for _ in range(draw(st.integers(1, 25))):
        time += draw(st.sampled_from([1, 1, 1, 0, 3, 10**6, -(10**6)]))
        body = draw(st.dictionaries(st.sampled_from("xyz"), st.integers(0, 3), min_size=1))
        messages.append((draw(st.sampled_from("abc")), body | {"time": time}))
    return messages


@pytest.mark.parametrize("flags", [{}, {"alarms.enabled": True, "kafka.max_keys": 2}])
@settings(max_examples=40, deadline=None)
@given(messages=feeds(), data=st.data())
def test_answers_depend_neither_on_batches_nor_on_a_takeover(flags, messages, data):
    config, cuts = configured("*", **flags), st.integers(0, len(messages))
    saved, crash = sorted([data.draw(cuts), data.draw(cuts)])
    first, store = blank(config), SnapshotStore()
    found = [each for message in messages[:saved] for each in answer(first, [message])]
    for write in first.checkpoint(data.draw(st.sampled_from([0, math.inf]))):
        store.read(*write)
    found += answer(first, messages[saved:crash])
    second = blank(config, store)
    list(second.restore(store.take_manifest(second.identity)))
    second.replay(as_records(messages)[second.position : crash], crash)
    assert found + answer(second, messages[crash:]) == answer(blank(config), messages)


def test_a_tombstone_is_a_missing_sample_of_each_value():
    partition, both = blank(configured("*")), ("pump", {"a": 1, "b": 2})
    records = as_records([both, both, both, ("unknown", None)])
    records[1].value = records[3].value = None
    outcome = partition.answer(records, len(records))
    answers = [json.loads(outcome.answers[i][1]) for i in range(3)]
    np.testing.assert_equal(column(answers, "b", "value"), [2, np.nan, 2])
    assert outcome.refusals == {3: PASSED_OVER}
