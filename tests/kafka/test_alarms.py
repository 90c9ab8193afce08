"""The alarms topic: episodes, silent keys, the log and the gauges."""

import json
import re

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_mc import MarkovAnomalyDetector
from stream_mc.config import read_config
from stream_mc.messages.alarms import Alarm
from stream_mc.messages.responder import Rules
from stream_mc.messages.silence import Pulses, Silence
from stream_mc.monitoring import metrics, reporter
from tests.kafka.cluster import ROOT, scrape, strict_json, wait_until
from tests.kafka.test_partition import blank, records_of, save_all, take_over
from tests.kafka.test_worker import events, working

ON = {"alarms.enabled": True}
NOON, DAY = 1_714_564_800, 86_400
CALM = np.random.default_rng(0).normal(size=1500)
SPIKE = np.where(np.arange(1500) == 1000, 60, CALM)


def blocks(key, values, field="value"):
    times = NOON + np.arange(len(values))
    pairs = zip(values.reshape(-1, 100).tolist(), times.reshape(-1, 100).tolist(), strict=True)
    return [(key, {field: block, "time": time}) for block, time in pairs]


def alarms_of(partition, records):
    outcome = partition.answer(records, records[-1].offset + 1)
    return [json.loads(msgspec.json.encode(alarm)) for _, alarm in outcome.alarms]


def silences(messages, limit=None):
    """For (key, time) pairs: the number of each message that brings news, the key, and the news."""
    silence = Silence(Pulses(), limit, 100)
    return [
        (i, pulse.key.decode(), pulse.is_silent)
        for i, (key, time) in enumerate(messages)
        for pulse in silence.hear(key.encode(), float(time))
    ]


def in_turn(keys, minutes, **shifts):
    return [(key, NOON + 60 * t + shifts.get(key, 0)) for t in minutes for key in keys]


def test_an_episode_has_a_record_at_its_start_and_one_at_its_end():
    partition = blank(ON | {"kafka.fields.value": "amps"})
    start, end = alarms_of(partition, records_of(blocks("pump", SPIKE, "amps")))
    first, last = MarkovAnomalyDetector().replay({"amps": SPIKE}).episodes
    assert (start["event"], start["sentence"], start["offset"]) == ("start", first.sentence, 10)
    assert (end["event"], end["sentence"], end["id"]) == ("end", last.sentence, start["id"])
    assert end["outcome"] == last.outcome == "recovered"
    assert (start["start_time"], start["end_time"]) == (NOON + 1000, None)
    assert (end["start_time"], end["end_time"]) == (NOON + 1000, NOON + last.end)
    assert (end["key"], end["channel"], end["peak_score"]) == ("pump", "amps", last.peak_score)
    assert not any(isinstance(item, list | dict) for item in end.values())
    assert partition.alarms.keys() == []

    shown = re.search(
        r'```json\n(\{[^`]*"event".*?)```', (ROOT / "docs/answers.md").read_text(), re.S
    )
    assert list(strict_json(shown[1])) == list(end)


def test_among_several_values_the_one_to_blame_is_named():
    messages = [
        (k, b | {"calm": c.tolist()})
        for (k, b), c in zip(blocks("a", SPIKE), CALM[::-1].reshape(-1, 100), strict=True)
    ]
    start, _ = alarms_of(blank(ON | {"kafka.fields.value": "*"}), records_of(messages))
    assert (start["channel"], start["channels"]) == ("value", "value")


@pytest.mark.parametrize("cause", ["evicted", "settings"])
def test_an_episode_that_nothing_watches_any_more_is_ended(cause):
    stuck = np.where(np.arange(1500) < 1000, CALM, 0.5)
    records = records_of(blocks("a", stuck) + [("b", 1)] * 3)
    partition = blank(flags := ON | {"kafka.max_keys": 1 if cause == "evicted" else 2})
    (start,) = alarms_of(partition, records[:15])
    partition = take_over(flags, save_all(partition), records, 15)
    assert partition.alarms.keys() == [b"a"]
    if cause == "settings":
        partition.change_rules(Rules.of(read_config(flags=flags | {"alarms.sensitivity": 2}), 1))
    (end,) = alarms_of(partition, records[15:])
    assert (end["id"], end["sentence"]) == (start["id"], f"no longer watched: {start['sentence']}")
    assert (start["outcome"], end["outcome"]) == (None, "unwatched")


@pytest.mark.parametrize("timed", [True, False], ids=["own times", "timestamps"])
def test_a_silent_key_raises_an_alarm_while_it_is_silent(timed):
    heard = in_turn("ab", range(30)) + in_turn("a", range(30, 50)) + in_turn("ab", [50])
    records = records_of((key, {"value": 1, "time": t if timed else None}) for key, t in heard)
    if not timed:
        records = [r._replace(timestamp=1000 * t) for r, (_, t) in zip(records, heard, strict=True)]
    partition = blank(ON)
    (start,) = alarms_of(partition, records[:70])
    assert (start["key"], start["evidence"], start["start_time"]) == ("b", "silence", NOON + 1740)
    assert start["sentence"] == "no message for 6 min; up to 5 min is allowed"
    assert partition.alarms.keys() == [b"b"]
    (end,) = (a for a in alarms_of(partition, records[70:]) if a["evidence"] == "silence")
    assert (end["id"], end["end_time"]) == (start["id"], NOON + 3000)
    assert end["sentence"] == "messages came again after 21 min"
    off = alarms_of(blank(ON | {"kafka.silence": "off"}), records)
    assert "silence" not in [alarm["evidence"] for alarm in off]


def test_a_limit_that_is_given_holds_from_the_first_message():
    heard = [*in_turn("a", range(10)), ("b", NOON + 540), *in_turn("a", range(10, 20))]
    assert silences(heard) == []
    assert silences(heard, 150) == [(13, "b", True)]


@pytest.mark.parametrize("shifts", [{"b": 7200}, {"b": -7200}, {"a": -NOON}, {"b": -NOON}])
def test_senders_need_not_agree_on_the_time(shifts):
    heard = in_turn("ab", range(30), **shifts) + in_turn("a", range(30, 40), **shifts)
    assert [news[1:] for news in silences(heard)] == [("b", True)]


@pytest.mark.parametrize(
    "event",
    [
        [("a", NOON + 3 * DAY)],
        [("a", NOON + 3 * DAY + 60 * i) for i in range(3)],
        [("a", 0)],
        in_turn("a", range(30)),
        in_turn(["new"], range(-1000, 30)),
    ],
    ids=["a wrong time", "three", "1970", "sent again", "a backfill"],
)
def test_what_one_sender_does_makes_no_other_silent(event):
    heard = in_turn("abc", range(30)) + event + in_turn("abc", range(30, 60))
    assert silences(heard) == []


@pytest.mark.parametrize("every", [3, 50])
@pytest.mark.parametrize("wrong", [0, NOON + 9000 * DAY, None], ids=["1970", "ahead", "garbage"])
def test_a_clock_that_is_often_wrong_makes_no_other_key_silent(every, wrong):
    heard, chance = in_turn("abc", range(3000)), np.random.default_rng(0)
    for i in range(0, len(heard), 3 * every):
        heard[i] = "a", chance.uniform(0, 2 * NOON) if wrong is None else wrong
    assert silences(heard) == []


def test_only_a_partition_with_keys_can_be_idle():
    used, shown = blank(ON), metrics.Metrics()
    alarms_of(used, records_of([("a", 1)]))
    shown.show({0: used, 1: blank(ON)}, {0: 0, 1: 0})
    idle = [
        shown._registry.get_sample_value("stream_mc_idle_seconds", {"partition": n}) for n in "01"
    ]
    assert idle == [0, None]
    shown.show({}, {})


def test_an_outage_of_all_keys_blames_only_one_that_stays_away():
    heard = in_turn("abc", range(30)) + in_turn("ab", range(5000, 5020))
    assert [news[1:] for news in silences(heard)] == [("c", True)]


def test_a_backlog_after_a_silence_makes_no_other_key_silent():
    heard = in_turn("ab", range(30)) + in_turn("a", range(30, 200))
    heard += in_turn("b", range(100, 200)) + in_turn("ab", range(200, 230))
    assert [news[1:] for news in silences(heard)] == [("b", True), ("b", False)]


def test_slow_keys_bursts_and_chance_events_are_not_silence():
    chance = np.random.default_rng(0)
    arrivals = [(t, "fast", t) for t in range(0, DAY, 5)]
    arrivals += [(t, "hourly", t) for t in range(0, DAY, 3600)]
    arrivals += [(t - t % 600 + 600, "bursts", t) for t in range(0, DAY - 600, 10)]
    arrivals += [(t, "events", t) for t in chance.uniform(0, DAY, 1000)]
    assert silences([(key, NOON + t) for _, key, t in sorted(arrivals)]) == []


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.sampled_from(["auto", "30s"]), st.data())
def test_alarms_depend_neither_on_batches_nor_on_takeovers(seed, silence, data):
    chance, messages, flags = np.random.default_rng(seed), [], ON | {"kafka.silence": silence}
    for turn in range(70):
        for key in ["a", "b", "c"][: 1 if 30 < turn % 50 < 45 else 3]:
            times = NOON + 20 * turn + np.arange(20) + DAY * (chance.random() < 0.02)
            values = chance.normal(size=20) + 50 * (chance.random(20) < 0.003)
            messages.append((key, {"value": values.tolist(), "time": times.tolist()}))
    records, partition, found = records_of(messages), blank(flags), []
    topic = partition.checkpoint(0)
    cuts = sorted(data.draw(st.sets(st.integers(1, len(records) - 1), max_size=6)))
    for start, stop in zip([0, *cuts], [*cuts, len(records)], strict=True):
        found += alarms_of(partition, records[start:stop])
        if data.draw(st.booleans()):
            topic += partition.checkpoint(0)
        else:
            partition = take_over(flags, topic, records, stop)
    assert found == alarms_of(blank(flags), records)
    for name in {alarm["id"] for alarm in found}:
        assert [a["event"] for a in found if a["id"] == name] in (["start"], ["start", "end"])


def test_a_flood_of_keys_leaves_the_watch_for_silence_bounded():
    silence = Silence(Pulses(), 60, max_keys=5)
    for i in range(100):
        assert not list(silence.hear(b"%d" % i, NOON))
    assert (len(silence.saved().keys), len(silence._due) <= 11) == (5, True)


def test_a_flood_of_alarms_is_bounded_in_the_log_and_the_gauge(capsys, monkeypatch):
    monkeypatch.setattr(metrics, "NAMED_KEYS", 2)
    monkeypatch.setattr(reporter, "ALARMS_A_SECOND", 3)
    heard = in_turn("abcdef", range(10)) + in_turn("a", range(10, 20))
    partition = blank(ON | {"kafka.silence": "2min"})
    found = alarms_of(partition, records_of((k, {"value": 1, "time": t}) for k, t in heard))
    telling = reporter.Reporter(shown := metrics.Metrics(), None)
    telling.committed({}, [], msgspec.convert(found, list[Alarm]))
    telling.warn({})
    assert [event.get("key") or event["count"] for event in events(capsys)] == [*"bcd", 2]
    shown.show({0: partition}, {0: 0})
    value = shown._registry.get_sample_value
    assert [value("stream_mc_alarming", {"key": key}) for key in "bcd"] == [1, 1, None]
    assert value("stream_mc_alarming_keys", {"partition": "0"}) == 5


@pytest.mark.kafka
def test_an_alarm_reaches_the_topic_the_log_and_the_metrics(cluster, capsys):
    topic, logged = cluster.create(), []
    messages = blocks("pump", np.where(np.arange(1500) == 999, 60, CALM))
    cluster.send(topic, messages[:10])
    with working(cluster, topic, ON | {"kafka.metrics_port": 0}) as catch_up:
        catch_up()
        logged += events(capsys)
        (port,) = (event["port"] for event in logged if event["event"] == "serving metrics")
        wait_until(lambda: scrape(port)["alarming"] == 1, "the key is named")
        cluster.send(topic, messages[10:])
        wait_until(lambda: not scrape(port)["alarming"], "the episode is over")
        wait_until(lambda: scrape(port)["idle_seconds"] > 0.5, "the topic is seen to be idle")
        assert scrape(port)["alarms_total"] == 1
    records = cluster.read(f"{topic}.alarms")
    told = [strict_json(record.value) for record in records]
    assert [(r.key, a["event"]) for r, a in zip(records, told, strict=True)] == [
        (b"pump", "start"),
        (b"pump", "end"),
    ]
    said = [e["sentence"] for e in logged + events(capsys) if e["event"].startswith("alarm")]
    assert said == [alarm["sentence"] for alarm in told]
