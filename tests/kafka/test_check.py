"""Finding out whether the settings fit the messages, before and while a worker runs."""

import re

import pytest

from tests.kafka.cluster import ROOT
from tests.kafka.senders import MESSAGES
from tests.kafka.test_worker import events, invoke, work

pytestmark = pytest.mark.kafka


def test_the_check_in_the_manual_and_that_it_writes_nothing(cluster):
    page = (ROOT / "docs" / "messages.md").read_text()
    command, shown = re.search(
        r"```console\n\$ stream-mc (.*?)\n(.*?)```", page, re.DOTALL
    ).groups()
    topic = cluster.create(name="telegraf")
    cluster.send(topic, MESSAGES["telegraf"][:2])
    result = invoke(cluster, *command.split())
    assert (result.exit_code, result.stdout) == (0, shown)
    assert [name for name in cluster.admin.list_topics() if topic in name] == [topic]
    assert topic not in str(cluster.admin.list_groups())


def test_the_check_names_each_problem_and_fails(cluster):
    topic = cluster.create()
    cluster.send(topic, [("a", {"t": [1, None, 3, 4, 5]}), ("a", b"\x1b[2J"), (None, {"t": 1})])
    fields = ["--value-field", "t", "--time-field", "tmie"]
    result = invoke(cluster, "consume", "--topic", topic, *fields, "--check")
    assert result.exit_code == 1
    for words in [
        "value  1.0, missing, 3.0, 4.0, … (5 samples)",
        "offset 1: \\x1b[2J\n  dead letter: the message is not JSON",
        "dead letter: the message has no key",
        "read 1, passed over 0, dead letters 2",
        "none of 2 messages has the field 'tmie', which time names",
    ]:
        assert words in result.stdout
    empty = invoke(cluster, "consume", "--topic", cluster.create(), "--check")
    assert "holds no message to check" in empty.stderr


def test_a_worker_reports_a_field_that_never_appears_and_passes_messages_over(cluster, capsys):
    fields = {"time": "tmie", "inputs": ["valve"], "only": {"kind": "reading"}}
    reading = {"kind": "reading", "value": 1}
    messages = [("a", reading), ("a", {"kind": "hello"}), ("a", reading | {"valve": 2})]
    topic = cluster.create()
    answers = work(cluster, topic, messages, {"kafka.fields": fields})["a"]
    assert [message["offset"] for message in answers] == [0, 2]
    assert not cluster.read(f"{topic}.dead-letters")
    problems = [event["problem"] for event in events(capsys) if "problem" in event]
    assert problems == ["none of 3 messages has the field 'tmie', which time names"]
