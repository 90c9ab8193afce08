"""Each example in configs/ on a real broker, from its sender's bytes to the answers."""

import re

import numpy as np
import pytest

from stream_mc.config import read_config
from stream_mc.kafka import worker
from stream_mc.kafka.placement import home
from stream_mc.messages.codecs import registry
from tests.kafka.cluster import ROOT, strict_json, wait_until
from tests.kafka.senders import AVRO, MEANINGS, MESSAGES
from tests.kafka.services import serving
from tests.kafka.test_worker import events, work, working

pytestmark = pytest.mark.kafka


def flags_of(sender):
    kafka = read_config(ROOT / "configs" / f"{sender}.toml").kafka
    return {"kafka.fields": kafka.fields, "kafka.partitioner": kafka.partitioner}


def check(answers, sender):
    found = []
    for answer in (answer for own in answers.values() for answer in own):
        channels = answer.get("channels", {"": answer})
        values = {name: np.array(c["value"], float).item() for name, c in channels.items()}
        found.append((answer["key"], *answer["time"], values))
    np.testing.assert_equal(sorted(found), sorted(MEANINGS[sender]))


@pytest.mark.parametrize("sender", ["telegraf", "connect"])
def test_a_sender_on_several_partitions(cluster, sender):
    """Telegraf places its keys in its own way, and Connect's are placed with their envelope."""
    topic, flags = cluster.create(2), flags_of(sender)
    flags["kafka.partitioner"] = flags["kafka.partitioner"] or "murmur2"
    for key, value in MESSAGES[sender]:
        cluster.send(topic, [(key, value)], home(key, 2, flags["kafka.partitioner"]))
    answers = work(cluster, topic, [], flags)
    check(answers, sender)
    assert not cluster.read(f"{topic}.dead-letters")

    page = (ROOT / "docs" / "answers.md").read_text()
    shown = strict_json(re.findall(r'```json\n(\{\s*"key".*?)```', page, re.DOTALL)[1])
    answer = next(iter(answers.values()))[0]
    assert list(shown) == list(answer)
    assert {tuple(c) for a in (shown, answer) for c in a["channels"].values()} == {
        tuple(shown["channels"]["current"])
    }


def test_a_registry_that_is_down_is_waited_for(cluster, capsys, monkeypatch):
    monkeypatch.setattr(registry, "PAUSE_SECONDS", 0)
    monkeypatch.setattr(worker, "RETRY_SECONDS", 0.05)
    topic, replies, logged = cluster.create(), {}, []
    cluster.send(topic, MESSAGES["avro"])

    def is_waiting():
        logged.extend(events(capsys))
        return any(event["event"] == "waiting for the registry" for event in logged)

    with serving(replies) as service:
        login = {"url": service.url, "username": "me", "password": "hunter2"}
        with working(cluster, topic, flags_of("avro") | {"kafka.registry": login}) as catch_up:
            wait_until(is_waiting, "the worker waits")
            assert cluster.lag(topic) == 2
            replies |= AVRO["registry"]
            catch_up()
    check(cluster.predictions(topic), "avro")
    assert not cluster.read(f"{topic}.dead-letters")
    assert "hunter2" not in str(logged + events(capsys))
