"""What is refused without a broker."""

import re
import socket
import threading

import pytest
from click.testing import CliRunner

from stream_mc.cli import main
from stream_mc.config import read_config
from stream_mc.config.kafka import ClientSettings, FieldSettings, KafkaSettings, RegistrySettings
from stream_mc.data import ECG_HEADER
from stream_mc.kafka import connection
from stream_mc.messages.reader import Reader
from tests.kafka.cluster import ROOT, wait_until


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no broker is named"),
        ('kafka.topic = "a b"', "cannot name a topic"),
        ('kafka.output_topic = "samples"', "must differ"),
        ('kafka.timeout = "1h"', "timeout must be"),
        ('kafka.one_stream = true\nkafka.fields.key = "id"', "exclude each other"),
        ('kafka.client.security_protocol = "tls"', "must be one of"),
        ('kafka.client.sasl_plain_password = "hunter2"', "needs security_protocol"),
        ('kafka.client.ssl_cafile = "ca.pem"', "needs security_protocol"),
        ('kafka.client.ssl_password = { env = "NOT_SET_HERE" }', "variable NOT_SET_HERE"),
        ('kafka.client.security_protocol = "SASL_SSL"', "needs sasl_plain_username"),
        ('kafka.client = { security_protocol = "SSL", ssl_cafile = "no.pem" }', "no.pem"),
        ('kafka.client.sasl_mechanism = "SCRAM"', "sasl_mechanism must be one of"),
        ('kafka.client.sasl_mechanism = "AWS_MSK_IAM"', "needs security_protocol"),
        ('kafka.client.sasl_mechanism = "OAUTHBEARER"', "needs either sasl_oauth_token_file"),
        ('kafka.client.sasl_oauth_client_secret = "hunter2"', "needs sasl_mechanism"),
        ('kafka.fields.format = "avro"', "give --registry URL"),
        ('kafka.registry.url = "https://me:hunter2@localhost"', "settings of its own"),
        ('kafka.registry.url = "localhost:8081"', "must start with https://"),
        ('kafka.registry.password = "hunter2"', "both username and password"),
        ("kafka.fields.value = []", "needs the name of each"),
        ("kafka.fields.only.name = []", "only needs a text"),
        ('model.kind = "classifier"\nkafka.fields.value = "*"', "read from one field"),
        ('model.period = "1d"\ntime.step = "7min"', "set step"),
        ('model.kind = "classifier"\nforecast.horizon = 2', "takes no horizon"),
    ],
)
def test_bad_settings_are_one_line(tmp_path, text, cause):
    (tmp_path / "c.toml").write_text(text)
    result = CliRunner().invoke(main, ["consume", "--config", str(tmp_path / "c.toml")])
    (line,) = result.stderr.splitlines()
    assert result.exit_code == 1
    assert cause in line
    assert "hunter2" not in line


@pytest.mark.parametrize("command", [["consume"], ["publish", str(ECG_HEADER)]])
def test_an_unreachable_broker_is_one_line_and_leaves_no_thread(monkeypatch, command):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 0.5)
    before = set(threading.enumerate())
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        result = CliRunner().invoke(main, [*command, "--brokers", address])
    (line,) = result.stderr.splitlines()
    assert result.exit_code == 1
    assert f"cannot reach {address}" in line
    wait_until(lambda: set(threading.enumerate()) <= before, "the client's thread ends", 10)


def test_a_recording_without_a_pace_is_refused(tmp_path):
    (tmp_path / "y.csv").write_text("y\n1\n2\n")
    result = CliRunner().invoke(main, ["publish", str(tmp_path / "y.csv")])
    assert "give --step or --flat-out" in result.stderr


def test_topics_are_named_after_the_group_or_the_topic():
    plain = read_config(flags={"kafka.topic": "ecg"}).kafka
    assert (plain.group_id, plain.output) == ("stream-mc.ecg", "ecg.predictions")
    named = read_config(flags={"kafka.topic": "ecg", "kafka.group": "trial"}).kafka
    assert (named.state, named.dead_letters) == ("trial.state", "trial.dead-letters")


def test_the_example_configuration_is_valid():
    assert read_config(ROOT / "configs" / "kafka.toml").kafka.topic == "ecg"


def test_the_examples_in_the_docs_are_valid(tmp_path):
    page = "".join((ROOT / "docs" / name).read_text() for name in ("kafka.md", "messages.md"))
    for text in re.findall(r"```toml\n(.*?)```", page, re.DOTALL):
        (tmp_path / "c.toml").write_text(text)
        assert read_config(tmp_path / "c.toml") != read_config()
    read = Reader(FieldSettings(), step=1, labels=False)
    messages = re.findall(r'^\{"value.*', page, re.MULTILINE)
    assert [len(read(message.encode()).times) for message in messages] == [1, 4]
    sections = KafkaSettings, ClientSettings, FieldSettings, RegistrySettings
    for name in {name for section in sections for name in section.__struct_fields__}:
        assert f"`{name}`" in page or f"[kafka.{name}]" in page
