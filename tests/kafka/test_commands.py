"""Commands among a key's samples, and alarms on the chance of passing a limit."""

import json
from contextlib import contextmanager

import numpy as np
import pytest
import urllib3
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_mc.config import read_config
from stream_mc.kafka import worker
from stream_mc.monitoring import web
from stream_mc.monitoring.board import Board
from stream_mc.monitoring.metrics import Metrics
from stream_mc.monitoring.web import serving
from tests.kafka.cluster import scrape, wait_until
from tests.kafka.test_alarms import NOON, ON, alarms_of, in_turn
from tests.kafka.test_partition import Record, answer, blank, save_all, take_over
from tests.kafka.test_worker import events, working

NOISE = np.random.default_rng(0).normal(size=4000).round(3)


def command(name, **more):
    return {"stream-mc": name, **more}


def timed(messages):
    """Records from (second of arrival, key, body)."""
    return [
        Record(i, key and key.encode(), json.dumps(body).encode(), 1000 * (NOON + second))
        for i, (second, key, body) in enumerate(messages)
    ]


def feed(values, commands, key="pump"):
    """A block of ten samples every ten seconds, each after any command that is due by its row."""
    messages = []
    for row in range(0, len(values), 10):
        messages += [(row, key, commands[row])] if row in commands else []
        messages.append((row, key, values[row : row + 10].tolist()))
    return timed(messages)


def story(alarms):
    return [(alarm["evidence"], alarm["outcome"]) for alarm in alarms]


def test_what_happens_during_a_mute_raises_no_alarm_and_does_not_become_usual():
    values = NOISE.copy()
    values[1500:2400] += 30
    values[3000:3010] += 30
    records = feed(values, {1490: command("mute", **{"for": "1000s"})})
    alarms = alarms_of(blank(ON), records)
    assert story(alarms) == [("extreme", None), ("extreme", "recovered")]
    assert alarms[0]["start_time"] == NOON + 3000
    answers = answer(blank(ON), records)
    assert answers[149]["muted_until"] == NOON + 2490
    assert [own["score"][0] is None for own in answers[150:]] == [True] * 101 + [False] * 150
    assert answers[-1]["samples_seen"] == 4000


def test_unmute_ends_a_mute_early():
    values = NOISE + 30 * (np.arange(4000) >= 2000)
    commands = {1490: command("mute", **{"for": "1d"}), 1800: command("unmute")}
    assert alarms_of(blank(ON), feed(values, commands))[0]["start_time"] == NOON + 2000


@pytest.mark.parametrize("flags", [ON, ON | {"alarms.freeze_after": 1200}], ids=["", "frozen"])
@pytest.mark.parametrize(
    "fault", [lambda y: y + 30, lambda y: y * 0 + 0.25], ids=["shift", "stuck"]
)
def test_accepting_ends_the_episode_at_once_and_for_good(flags, fault):
    values = np.r_[NOISE[:2000], fault(NOISE[2000:])]
    alarms = alarms_of(blank(flags), feed(values, {2100: command("accept")}))
    assert [(alarm["event"], alarm["outcome"]) for alarm in alarms] == [
        ("start", None),
        ("end", "accepted"),
    ]
    assert alarms[1]["offset"] == 210


def test_a_reset_forgets_all_and_ends_the_episode_as_unwatched():
    records = feed(NOISE + 30 * (np.arange(4000) >= 2000), {2100: command("reset")})
    assert story(alarms_of(blank(ON), records)) == [("extreme", None), ("extreme", "unwatched")]
    fresh = answer(blank(ON), records[211:])
    assert answer(blank(ON), records)[211:] == fresh


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (command("mute"), "mute needs a duration"),
        (command("mute", **{"for": "soon"}), "not a duration"),
        (command("mute", **{"for": "2y"}), "up to a year"),
        (command("stop"), "not understood"),
        (command("reset", fro=1), "unknown field"),
    ],
)
def test_a_wrong_command_is_refused_with_the_cause(body, said):
    assert said in answer(blank({}), timed([(0, "pump", body)]))[0]


def test_a_command_is_json_in_any_format_and_may_name_its_key_but_makes_none():
    partition = blank({"kafka.fields": {"format": "influx", "only": {"name": "pump"}}})
    records = timed([(0, None, command("reset", key=key)) for key in ("", "pump,host=a", "fan")])
    records[0] = records[0]._replace(value=b"pump,host=a flow=1")
    _, known, unknown = answer(partition, records)
    assert (known["is_known"], unknown["is_known"]) == (True, False)
    assert [state.stream.model.n_samples for state in partition.models.values()] == [0]


def test_a_muted_key_may_be_silent_until_the_mute_ends():
    heard = in_turn("ab", range(20)) + in_turn("a", range(20, 90))
    messages = [(int(t - heard[0][1]), key, {"value": 1, "time": t}) for key, t in heard]
    messages.insert(40, (messages[39][0], "b", command("mute", **{"for": "30min"})))
    (alarm,) = alarms_of(blank(ON), timed(messages))
    assert (alarm["key"], alarm["evidence"]) == ("b", "silence")
    assert 49 <= messages[alarm["offset"]][0] / 60 <= 56


def test_ticks_show_that_the_only_key_has_fallen_silent():
    messages = [(i, "pump", {"value": 1, "time": NOON + i}) for i in range(30)]
    messages += [(30 + 5 * i, None, command("tick", **{"for": 5})) for i in range(5)]
    messages += [(60, "pump", {"value": 1, "time": NOON + 60})]
    assert story(alarms_of(blank(ON), timed(messages))) == [
        ("silence", None),
        ("silence", "recovered"),
    ]


LIMIT = ON | {"forecast": {"horizon": 30, "above": 70, "alarm_chance": 0.8}}


def test_a_rising_chance_raises_an_alarm_with_the_expected_time():
    level = np.r_[np.linspace(0, 69, 346), np.full(200, 20)] + NOISE[:546] / 20
    bodies = [{"value": y, "time": NOON + 60 * i} for i, y in enumerate(level.tolist())]
    alarms = alarms_of(blank(LIMIT), timed([(0, "tank", body) for body in bodies]))
    start, end = (alarm for alarm in alarms if alarm["evidence"] == "limit")
    assert start["start_time"] == pytest.approx(NOON + 60 * 322, abs=60 * 4)
    assert start["expected_time"] == pytest.approx(NOON + 60 * 350, abs=60 * 3)
    assert "of rising above 70 within 30 min, most likely in about 30 min" in start["sentence"]
    assert (end["id"], end["outcome"], end["offset"] < 380) == (start["id"], "recovered", True)


COMMANDS = [command(name) for name in ("accept", "reset", "unmute")]
COMMANDS += [command("mute", **{"for": 4}), command("tick", **{"for": 20})]


@st.composite
def histories(draw):
    """Two keys that have warmed up, and then spikes and commands."""
    messages = [(0, key, NOISE[:1200].tolist()) for key in "ab"]
    for second in range(draw(st.integers(1, 25))):
        block = st.sampled_from([0, 0, 80]).map(lambda y: (NOISE[:70] + y).tolist())
        messages.append(
            (second, draw(st.sampled_from("abc")), draw(block | st.sampled_from(COMMANDS)))
        )
    return timed(messages)


WATCHED = LIMIT | {"forecast": LIMIT["forecast"] | {"horizon": 2}, "kafka.silence": 15}


@settings(max_examples=40)
@given(histories(), st.data())
def test_neither_batches_nor_a_takeover_change_what_commands_do(records, data):
    saved, listed, taken = sorted(data.draw(st.integers(0, len(records) - 1)) for _ in range(3))
    old = blank(WATCHED)
    answer(old, records[:saved])
    topic = save_all(old)
    answer(old, records[saved:listed])
    topic += old.store.put_manifest(old._manifest())
    new, whole = take_over(WATCHED, topic, records, taken), blank(WATCHED)
    singly = [new.answer([record], record.offset + 1) for record in records[taken:]]
    at_once = whole.answer(records, len(records))
    assert [own.answers for own in singly] == [
        {record.offset: at_once.answers[record.offset]} for record in records[taken:]
    ]
    later = [own for own in at_once.alarms if own[1].offset >= taken]
    assert [alarm for own in singly for alarm in own.alarms] == later


@pytest.mark.kafka
def test_a_worker_shows_its_keys_takes_commands_from_its_topic_and_no_samples_over_http(
    cluster, capsys
):
    topic, values = cluster.create(), NOISE[:1600] + 30 * (np.arange(1600) >= 1500)
    bodies = [{"values": values[:1500].tolist(), "inputs": {"on": 1}}]
    bodies += [
        {"values": [0] * 300, "inputs": {"on": 0}},
        {"values": values[1500:].tolist(), "inputs": {"on": 1}},
    ]
    cluster.send(topic, [("pump", body) for body in bodies])
    with working(
        cluster, topic, ON | {"kafka.metrics_port": 0, "alarms.running": "on"}
    ) as catch_up:
        catch_up()
        (port,) = (event["port"] for event in events(capsys) if event["event"] == "serving metrics")
        http = urllib3.HTTPConnectionPool("127.0.0.1", port, retries=False)
        (listed,) = wait_until(lambda: http.request("GET", "/streams").json(), "the key is shown")
        assert (listed["samples_seen"], listed["values"]) == (1900, {"value": values[-1]})
        (incident,) = http.request("GET", "/incidents").json()
        assert incident["id"].endswith("-1800")  # the stop before it was planned
        assert http.request("GET", "/page/key?name=pump").json()["channels"][0]["samples"] == 1900
        assert scrape(port)["value"] == values[-1]
        assert http.request("POST", "/streams/pump", json=1).status in (404, 405)
        assert http.request("GET", "/", headers={"Host": "example.org"}).status == 421
        cluster.send(topic, [("pump", command("accept"))])
        wait_until(lambda: http.request("GET", "/incidents").json()[0]["outcome"], "it has ended")


def test_others_get_no_sample_from_a_worker_without_a_token(monkeypatch):
    served = []

    @contextmanager
    def on_loopback(app, host, port, settings):
        with serving(app, "127.0.0.1", port, settings) as port:
            served.append(port)
            yield port

    monkeypatch.setattr(web, "serving", on_loopback)
    flags = {"kafka.metrics_port": 0, "kafka.metrics_host": "0.0.0.0"}
    board = Board(config := read_config(flags=flags))
    board.partitions = {0: blank(flags)}
    answer(board.partitions[0], timed([(0, "pump", 12_345)]))
    with worker._shown(config, Metrics(), board):
        for path in "/", "/metrics", "/streams":
            text = urllib3.request("GET", f"http://127.0.0.1:{served[0]}{path}").data
            assert (b"stream_mc_samples_total" in text, b"pump" in text) == (True, False)
