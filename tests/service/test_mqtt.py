"""Devices that publish through a real Mosquitto."""

import json
import subprocess
from contextlib import contextmanager

import numpy as np
import pytest
from paho.mqtt import client as paho

from stream_mc import MarkovForecaster
from tests.kafka.cluster import wait_until
from tests.service.running import NOON, Mosquitto, command

NOISE = np.random.default_rng(0).normal(size=3000).round(3)


@pytest.fixture
def broker(tmp_path, request):
    broker = Mosquitto(tmp_path, getattr(request, "param", None))
    yield broker
    broker.stop()


@contextmanager
def device(broker, login=None, topic=None):
    """Gives a function that publishes. Its `heard` has what came on the topic."""
    client, ready = paho.Client(paho.CallbackAPIVersion.VERSION2), []

    def publish(topic, body, qos=1, retain=False):
        client.publish(topic, json.dumps(body), qos, retain).wait_for_publish(60)

    publish.heard = []
    client.on_message = lambda _, __, own: publish.heard.append(
        (own.topic, json.loads(own.payload))
    )
    client.on_subscribe = lambda *_: ready.append(True)
    client.username_pw_set(*login or [None])
    client.connect("127.0.0.1", broker.port)
    client.subscribe(topic or "nothing", 1)
    client.loop_start()
    wait_until(lambda: ready, "the device is connected")
    try:
        yield publish
    finally:
        client.disconnect()
        client.loop_stop()


def subscribed(service, times=1):
    wait_until(lambda: len(service.events("subscribed")) >= times, "the service has subscribed")
    return service


def test_what_devices_send_is_read_without_settings(serve, broker):
    service = subscribed(serve("--mqtt", broker.url, "--topic", "z/+", "--topic", "z/hall"))
    with device(broker) as publish:
        publish("z/bridge", {"state": "online"})
        publish("z/bridge/info", {"version": 2})
        publish("z/hall", {"temperature": 21.5, "humidity": 44, "last_seen": 1000 * NOON})
        publish("z/block", {"values": [1, 2, 3]})
        publish("z/bare", 7.5, qos=0)
        wait_until(lambda: len(service.seen()) == 3, "all have come")
    assert service.seen() == {"z/hall": 1, "z/block": 3, "z/bare": 1}
    (hall,) = service.get("/streams", search="HALL").json()
    assert (hall["time"], hall["values"]) == (NOON, {"humidity": 44, "temperature": 21.5})


def test_a_retained_message_is_learned_once_and_equal_readings_each_time(serve, broker):
    with device(broker) as publish:
        publish("t/a", 5, retain=True)
        service = subscribed(serve("--mqtt", broker.url, "--topic", "t/#"))
        for retain in True, True, False:
            publish("t/a", 5, retain=retain)
        wait_until(lambda: service.seen() == {"t/a": 4}, "the readings have come")
        service.crash()
        subscribed(service, 2)
    broker.stop()
    broker.start()
    subscribed(service, 3)
    with device(broker) as publish:
        publish("t/end", 1)
    wait_until(lambda: "t/end" in service.seen(), "the last has come")
    assert service.seen()["t/a"] == 4


def test_kills_lose_and_repeat_nothing_that_was_published_at_qos_1(serve, broker):
    service = subscribed(serve("--mqtt", broker.url, "--topic", "t/#"))
    service.end()
    with device(broker) as publish:
        for y in NOISE.tolist():
            publish("t/a", y)
        publish("t/end", 1)
    for _ in range(3):  # each time in the middle of the backlog
        service.start()
        service.end()
    service.start()
    wait_until(lambda: "t/end" in service.seen(), "the last has come")
    answer = service.send("t/a", 0).json()
    expected = MarkovForecaster().replay(np.r_[NOISE, 0]).point[-1]
    assert (answer["samples_seen"], answer["prediction"]) == (3001, [expected])


def test_answers_and_alarms_are_published_and_never_read_back(serve, broker):
    flags = "--alarms", "--answer-topic", "out/answers", "--alarm-topic", "out/alarms"
    service = subscribed(serve("--mqtt", broker.url, "--topic", "#", *flags))
    with device(broker, topic="out/#") as publish:
        publish("pump", [*NOISE[:1500].tolist(), 50])
        service.send("a+b", 1)
        publish("pump", {"stream-mc": "accept"})
        wait_until(lambda: len(publish.heard) == 5, "all has come back")
    alarms = [own["outcome"] for topic, own in publish.heard if topic == "out/alarms/pump"]
    assert alarms == [None, "accepted"]
    assert dict(publish.heard)["out/answers/a%2Bb"]["key"] == "a+b"
    assert service.seen() == {"pump": 1501, "a+b": 1}


def test_an_alarm_waits_for_the_broker_across_a_crash(serve, broker):
    service = serve("--mqtt", broker.url, "--topic", "t", "--alarms", "--alarm-topic", "out")
    subscribed(service)
    broker.stop()
    assert service.send("pump", [*NOISE[:1500].tolist(), 50]).json()["alarm"][-1]
    service.end()
    broker.start()
    with device(broker, topic="out/#") as publish:
        service.start()
        wait_until(lambda: publish.heard, "the alarm has come")
    assert [(topic, own["event"]) for topic, own in publish.heard] == [("out/pump", "start")]


@pytest.mark.parametrize("broker", [("me", "SECRET")], indirect=True)
def test_tls_and_a_login(serve, broker, tmp_path):
    def settings(password, authority):
        lines = ["[service.mqtt]", f'url = "mqtts://127.0.0.1:{broker.tls_port}"', 'topics = "t"']
        lines += ['username = "me"', f"password = {password}"]
        lines += [f'ssl_cafile = "{tmp_path}/cert"'] * authority
        (tmp_path / "own.toml").write_text("\n".join(lines))
        return "--config", tmp_path / "own.toml"

    for password, authority, said in [
        ('"SECRET"', False, "no TLS"),
        ('"SECRETS"', True, "refused"),
    ]:
        words = command("--state", tmp_path / "other", "--port", 0, *settings(password, authority))
        done = subprocess.run(words, capture_output=True, text=True, timeout=120)
        assert (done.returncode, said in done.stderr.splitlines()[-1]) == (1, True)
        assert "SECRET" not in done.stderr
    service = subscribed(serve(*settings('{ env = "WORD" }', True), env={"WORD": "SECRET"}))
    with device(broker, ("me", "SECRET")) as publish:
        publish("t", 1)
    wait_until(lambda: service.seen() == {"t": 1}, "the sample has come")
    assert "SECRET" not in "".join(service.log)


def test_a_broker_that_is_down_at_the_start_is_waited_for(serve, broker):
    broker.stop()
    service = serve("--mqtt", broker.url, "--topic", "t")
    assert service.events("waiting for the broker")
    broker.start()
    subscribed(service)
