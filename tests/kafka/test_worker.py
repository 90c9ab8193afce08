"""The worker and the publisher on a real broker."""

import json
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import partial

import numpy as np
import pytest
import zstandard
from click.testing import CliRunner
from kafka import OffsetAndMetadata, TopicPartition, errors

from stream_mc import BinnedMarkovForecaster, MarkovForecaster
from stream_mc.cli import main
from stream_mc.config import read_config
from stream_mc.kafka import connection, session, topics, worker
from stream_mc.monitoring.metrics import Metrics
from stream_mc.storage.migrations import CHAINS
from tests import test_tutorial as tutorial
from tests.kafka.cluster import PATIENCE, ROOT, deliver, scrape, strict_json, wait_until

pytestmark = pytest.mark.kafka


def configured(cluster, topic, flags=None):
    return read_config(
        flags={"kafka.brokers": cluster.address, "kafka.topic": topic, **(flags or {})}
    )


@contextmanager
def working(cluster, topic, flags=None):
    """A worker on a thread. The block gets a function that waits for it to catch up."""
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(worker.run, configured(cluster, topic, flags), stop)
        try:
            yield lambda: wait_until(lambda: running.done() or not cluster.lag(topic), "caught up")
        finally:
            stop.set()
    running.result()


def work(cluster, topic, messages, flags=None):
    """Send messages, run a worker until they are answered, and return all that was."""
    cluster.send(topic, messages)
    with working(cluster, topic, flags) as catch_up:
        catch_up()
    return cluster.predictions(topic)


def joined(messages, name):
    return np.array([item for message in messages for item in message[name]], float)


def invoke(cluster, *arguments):
    return CliRunner().invoke(main, [*map(str, arguments), "--brokers", cluster.address])


def events(capsys):
    return [json.loads(line) for line in capsys.readouterr().err.splitlines()]


def test_the_quick_start(cluster, ecg, monkeypatch):
    """The publisher creates the topic, and the worker the other three."""
    page = (ROOT / "docs" / "kafka.md").read_text()
    publish, consume = re.findall(r"^scripts/run (\w.*?)(?: &)?$", page, re.MULTILINE)
    monkeypatch.chdir(ROOT)
    sent = invoke(cluster, *publish.split(), "--flat-out")
    assert re.fullmatch(r"Sent 108,000 samples in 21\d messages to samples.\n", sent.stderr)
    printed = cluster.folder / "printed"
    with printed.open("w") as output:
        process = cluster.worker("samples", *consume.split()[1:], stdout=output)
    wait_until(lambda: process.poll() is not None or not cluster.lag("samples"), "caught up")
    process.end()
    answers = cluster.predictions("samples")["MLII"]
    assert list(map(strict_json, printed.read_text().splitlines())) == answers
    np.testing.assert_array_equal(
        joined(answers, "prediction"), MarkovForecaster().replay(ecg).point
    )
    assert process.events("stopped")

    made = [topics.describe(cluster.admin, f"samples.{end}") for end in ("predictions", "state")]
    found = [(topic.partitions, topic.settings["cleanup.policy"]) for topic in made]
    assert found == [(4, "delete"), (4, "compact")]

    page = (ROOT / "docs" / "answers.md").read_text()
    shown = json.loads(re.search(r'```json\n(\{\s*"key".*?)```', page, re.DOTALL)[1])
    assert list(shown) == list(answers[0])
    assert list(shown["forecast"]) == list(answers[0]["forecast"])


def test_the_tutorial(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tutorial.make_recording()
    publish, consume = re.findall(r"^stream-mc (.* --topic .*)", tutorial.PAGE, re.MULTILINE)
    assert invoke(cluster, *publish.split()).exit_code == 0
    process = cluster.worker("office", *consume.split()[3:])
    wait_until(lambda: process.poll() is not None or not cluster.lag("office"), "caught up")
    process.end()
    tomorrow = cluster.predictions("office")["power"][-1]["forecast"]
    assert len(tomorrow["chance"]) == 48
    assert tomorrow["chance"][0] < 0.05 < 0.95 < tomorrow["chance"][-1]
    _, end = (strict_json(record.value) for record in cluster.read("office.alarms"))
    assert "at this point of its cycle" in end["sentence"]


def test_publish_keeps_the_pace_and_sends_keys_times_and_inputs(cluster, tmp_path):
    rows = [f"{t / 10},{pump},{t},{t + 100}" for t in range(6) for pump in ("p1", "p2")]
    (tmp_path / "pumps.csv").write_text("\n".join(["time,pump,flow,valve", *rows]))
    topic = cluster.create()
    columns = ["--key", "pump", "--column", "flow", "--known-ahead", "valve", "--prefix", "hall/"]
    began = time.time()
    assert not invoke(
        cluster, "publish", tmp_path / "pumps.csv", "--topic", topic, *columns
    ).exit_code
    records = cluster.read(topic)
    assert [record.key for record in records] == [b"hall/p1", b"hall/p2"] * 6
    assert json.loads(records[-1].value) == {
        "values": [5],
        "time": [0.5],
        "inputs": {"valve": [105]},
    }
    assert records[-1].timestamp / 1000 >= began + 0.499


@pytest.mark.parametrize("fields", ["*", "fields.*", ["flow", "a.valve"]])
def test_publish_keeps_a_machines_columns_in_one_message(cluster, tmp_path, fields):
    (tmp_path / "pump.csv").write_text("time,flow,valve\n0,1.5,7\n1,2.5,3\n2,1.0,4\n")
    settings = "" if fields == "*" else f"[kafka.fields]\nvalue = {json.dumps(fields)}"
    (tmp_path / "a.toml").write_text(settings)
    topic, flags = (
        cluster.create(),
        ["--column", "all", "--flat-out", "--config", tmp_path / "a.toml"],
    )
    invoke(cluster, "publish", tmp_path / "pump.csv", "--topic", topic, *flags)
    (found,) = work(cluster, topic, [], {"kafka.fields.value": fields})["pump"]
    assert [own["value"] for own in found["channels"].values()] == [[1.5, 2.5, 1], [7, 3, 4]]


def test_publish_sends_a_tenth_of_a_second_a_message(cluster, tmp_path, ecg):
    np.save(tmp_path / "ecg.npy", ecg[:72])
    topic = cluster.create()
    invoke(cluster, "publish", tmp_path / "ecg.npy", "--topic", topic, "--step", "360Hz")
    blocks = [json.loads(record.value) for record in cluster.read(topic)]
    assert blocks == [{"values": ecg[:36].tolist()}, {"values": ecg[36:72].tolist()}]


def test_bad_messages_become_dead_letters_and_the_worker_goes_on(cluster, capsys):
    topic = cluster.create(max_message_bytes="4000000")
    cluster.create(name=f"{topic}.predictions", max_message_bytes="20000")
    cluster.create(name=f"{topic}.dead-letters")
    huge = b"1" + b" " * 2_000_000
    bad = [("a", b"{oops"), (None, b"2"), ("a", huge), ("a", list(range(5000)))]
    answers = work(cluster, topic, [("a", 1), *bad, ("a", 3)])["a"]
    assert [(m["offset"], m["samples_seen"]) for m in answers] == [(0, 1), (5, 5002)]
    letters = cluster.read(f"{topic}.dead-letters")
    notes = [dict(letter.headers) for letter in letters]
    assert (letters[0].key, letters[0].value, notes[0]["offset"]) == (b"a", b"{oops", b"1")
    for note, reason in zip(notes, [b"JSON", b"no key", b"is over", b"too large"], strict=True):
        assert reason in note["reason"]
        assert ("truncated" in note) == (reason == b"is over")
    assert sum(e["count"] for e in events(capsys) if e["event"] == "dead letters") == 4


def test_input_in_each_codec(cluster):
    topic = cluster.create()
    for codec in ("gzip", "lz4", "snappy", "zstd"):
        with closing(connection.producer(cluster.settings, compression_type=codec)) as producer:
            sent = producer.send(topic, b"1" + b" " * 1000, b"a")
            deliver(producer, [sent])
    assert [message["value"] for message in work(cluster, topic, [])["a"]] == [[1]] * 4


def test_labels_in_one_stream(cluster):
    flags = {"model.kind": "classifier", "kafka.one_stream": True}
    answers = work(cluster, cluster.create(), [(None, "on"), (None, "off")] * 20, flags)[None]
    assert (answers[-1]["prediction"], answers[-1]["forecast"]["prediction"]) == (["off"], ["on"])


def test_a_model_over_the_message_limit_moves_through_kafka(cluster):
    settings = {"low": 0, "high": 1, "bins": 200, "order": 6, "bandwidth": 1.5}
    flags = {"model": {"kind": "binned", **settings}}
    values = np.random.default_rng(0).random((7, 10_000))
    topic = cluster.create()
    cluster.create(name=f"{topic}.state", cleanup_policy="compact")
    work(cluster, topic, [("a", block.tolist()) for block in values[:-1]], flags)
    assert sum(len(record.value) for record in cluster.read(f"{topic}.state")) > 2**20
    cluster.admin.delete_records({TopicPartition(topic, 0): 6})  # so only the snapshot can tell
    answers = work(cluster, topic, [("a", values[-1].tolist())], flags)["a"]
    offline = BinnedMarkovForecaster(**settings).replay(values.ravel())
    np.testing.assert_array_equal(joined(answers, "prediction"), offline.point)


def test_aborted_input_is_skipped_and_markers_are_no_lost_input(cluster):
    topic = cluster.create()
    with closing(connection.producer(cluster.settings, transactional_id=topic)) as producer:
        producer.init_transactions()
        for value, end in [(b"9", producer.abort_transaction), (b"1", producer.commit_transaction)]:
            producer.begin_transaction()
            deliver(producer, [producer.send(topic, value, b"a")])
            end()
    wait_until(lambda: sum(cluster.ends(topic).values()) == 4, "the markers are written")
    work(cluster, topic, [])
    cluster.admin.delete_records(cluster.ends(topic))
    answers = work(cluster, topic, [("a", 2)])["a"]
    assert [(m["value"], m["samples_seen"]) for m in answers] == [([1], 1), ([2], 2)]


def test_a_worker_that_lost_its_place_in_the_group_cannot_commit(cluster):
    topic = cluster.create()
    with closing(session.Session(configured(cluster, topic), topic, Metrics(), None)) as evicted:
        evicted.open()
        wait_until(lambda: evicted.step() or evicted._live, "the worker is live")
        cluster.send(topic, [("a", 1)])
        (records,) = wait_until(lambda: evicted._consumer.poll(100), "it has polled").values()
        evicted._consumer._coordinator.maybe_leave_group()  # as after max_poll_interval_ms
        evicted._add(evicted._live[0], records, 1)
        with pytest.raises(errors.CommitFailedError):  # noqa: PT012
            evicted._commit()
            evicted._outbox.settle()
    assert len(work(cluster, topic, [])["a"]) == 1


def test_a_late_reply_to_an_abandoned_recovery_is_not_taken_for_the_offset(cluster):
    topic = cluster.create()
    work(cluster, topic, [("a", 1)])
    with closing(session.Session(configured(cluster, topic), topic, Metrics(), None)) as late:
        late.open()
        asking = partial(late._consumer.committed, TopicPartition(topic, 0))
        asking()

        def has_given_up():
            with suppress(errors.KafkaTimeoutError):
                return not asking(timeout_ms=0)
            return True

        wait_until(has_given_up, "a request is left unanswered")
        work(cluster, topic, [("a", 2)])
        wait_until(lambda: late.step() or late._live, "the worker is live")
        assert late._live[0].position == 2


def move_offset(cluster, topic, patch):
    offsets = {TopicPartition(topic, 0): OffsetAndMetadata(2, "", -1)}
    cluster.admin.alter_group_offsets(f"stream-mc.{topic}", offsets)


def delete_offset(cluster, topic, patch):
    cluster.admin.delete_groups([f"stream-mc.{topic}"])


def add_partition(cluster, topic, patch):
    cluster.admin.create_partitions({topic: 2})
    wait_until(lambda: len(cluster.ends(topic)) == 2, "the partition exists")


def expire_input(cluster, topic, patch):
    cluster.admin.delete_records({TopicPartition(topic, 0): 1})


def delete_state(cluster, topic, patch):
    cluster.admin.delete_topics([f"{topic}.state"])
    wait_until(lambda: f"{topic}.state" not in cluster.admin.list_topics(), "the topic is gone")


def downgrade(cluster, topic, patch):
    patch.setitem(CHAINS, "MarkovForecaster", CHAINS["MarkovForecaster"][:-1])


def reconfigure(cluster, topic, patch):
    return {"model.max_size": 2}


@pytest.mark.parametrize("way_out", ["relearn", "reset"])
@pytest.mark.parametrize(
    ("change", "cause", "retained"),
    [
        (reconfigure, r"model.max_size was 4(\.0)? and is now 2", 3),
        (downgrade, "algorithm version", 3),
        (add_partition, "the partition count was 1 and is now 2", 3),
        (expire_input, "needs the input from offset 0, and that has expired up to 1", 2),
        (move_offset, "offset was moved to 2", 3),
        (delete_offset, "offset has expired or was deleted", 3),
        (delete_state, "the state is gone", 3),
    ],
)
def test_state_that_no_longer_fits(cluster, monkeypatch, change, cause, retained, way_out):
    topic = cluster.create()
    with monkeypatch.context() as patch:
        if change is expire_input:  # end as a crash does, with the input not in a snapshot yet
            patch.setattr(worker, "HAND_OVER_SECONDS", 0)
        work(cluster, topic, [("a", 1), ("a", 2), ("a", 3)])
    flags = change(cluster, topic, monkeypatch) or {}
    cluster.send(topic, [("a", 4)], partition=0)
    if way_out == "relearn":
        with pytest.raises(ValueError, match=f"{cause}.*--on-change relearn.*--on-change reset"):
            work(cluster, topic, [], flags)

    answers = work(cluster, topic, [], flags | {"kafka.on_change": way_out})["a"]
    again = [2] if change is move_offset else []
    assert [message["offset"] for message in answers] == [0, 1, 2, *again, 3]
    seen = 1 + (retained if way_out == "relearn" else len(again))
    assert answers[-1]["samples_seen"] == seen
    if way_out == "reset" and change in (reconfigure, add_partition, move_offset):
        cluster.send(topic, [("a", 5)], partition=0)  # the new state fits
        assert work(cluster, topic, [], flags)["a"][-1]["samples_seen"] == seen + 1


def test_a_running_worker_stops_when_partitions_are_added(cluster):
    topic = cluster.create()
    cluster.send(topic, [("a", 1)])
    process = cluster.worker(topic)
    process.wait_for("live")
    add_partition(cluster, topic, None)
    assert process.wait(PATIENCE) == 1
    assert "the partition count was 1 and is now 2" in process.log.read_text().splitlines()[-1]


def test_added_partitions_are_noticed_if_the_client_forgets_the_join(cluster, monkeypatch):
    topic = cluster.create()
    with closing(session.Session(configured(cluster, topic), topic, Metrics(), None)) as stuck:
        stuck.open()
        wait_until(lambda: stuck.step() or stuck._live, "the worker is live")
        monkeypatch.setattr(stuck._consumer._coordinator, "need_rejoin", lambda: False)
        stuck._membership.on_partitions_revoked([])
        add_partition(cluster, topic, None)
        wait_until(lambda: len(stuck._consumer.partitions_for_topic(topic)) == 2, "it is known")
        with pytest.raises(errors.StaleMetadata):
            stuck.step()


def test_other_settings_keep_the_models(cluster, monkeypatch):
    topic = cluster.create()
    monkeypatch.setattr(worker, "HAND_OVER_SECONDS", 0)
    work(cluster, topic, [("a", {"value": 1}), ("a", {"value": 2})])
    flags = {
        "kafka.fields.value": "mV",
        "kafka.max_keys": 7,
        "kafka.timeout": 10,
        "forecast.horizon": 2,
        "forecast.coverage": 0.5,
        "alarms.enabled": True,
    }
    last = work(cluster, topic, [("a", {"mV": 3})], flags)["a"][-1]
    assert (last["samples_seen"], len(last["forecast"]["lower"]), last["alarm"]) == (3, 2, [False])


def test_topics_that_would_give_wrong_results_are_one_line_errors(cluster, monkeypatch):
    monkeypatch.setattr(topics, "AWAIT_SECONDS", 0)
    with_lossy_state = cluster.create()
    cluster.create(name=f"{with_lossy_state}.state")
    for topic, options, cause in [
        ("absent", [], "the input topic 'absent' does not exist"),
        (cluster.create(cleanup_policy="compact"), [], "is compacted"),
        (cluster.create(2), ["--one-stream"], "one stream needs one partition"),
        (with_lossy_state, [], "needs cleanup.policy=compact"),
    ]:
        result = invoke(cluster, "consume", "--topic", topic, *options)
        (line,) = result.stderr.splitlines()
        assert result.exit_code == 1
        assert cause in line
    assert not [name for name in cluster.admin.list_topics() if name.startswith("absent")]


def test_snapshots_stay_well_inside_the_retention(cluster):
    settings = configured(cluster, cluster.create(retention_ms="60000")).kafka
    assert topics.prepare(cluster.admin, settings).snapshot_seconds == 15


def test_a_sasl_login_over_tls(cluster, monkeypatch, capsys):
    password = (cluster.folder / "password").read_text()
    client = {
        "security_protocol": "sasl_ssl",
        "ssl_cafile": str(cluster.folder / "certificate.pem"),
        "sasl_plain_username": "demo",
        "sasl_plain_password": {"env": "TEST_KAFKA_PASSWORD"},
    }
    flags = {"kafka.brokers": cluster.secure_address, "kafka.client": client}
    topic = cluster.create()
    monkeypatch.setenv("TEST_KAFKA_PASSWORD", password)
    assert work(cluster, topic, [("a", 1)], flags)["a"][0]["value"] == [1]
    assert password not in capsys.readouterr().err
    for record in cluster.read(f"{topic}.state"):
        assert password.encode() not in zstandard.decompress(record.value)

    monkeypatch.setattr(connection, "CONNECT_SECONDS", 2)
    monkeypatch.setenv("TEST_KAFKA_PASSWORD", "mistyped")
    with pytest.raises(ConnectionError, match="refused the login") as refusal:
        work(cluster, topic, [("a", 2)], flags)
    assert "mistyped" not in str(refusal.value) + capsys.readouterr().err
    del client["ssl_cafile"]
    with pytest.raises(ConnectionError, match="certificate verify failed"):
        work(cluster, topic, [], flags)


def test_metrics_and_the_log(cluster, capsys, ecg):
    topic = cluster.create()
    blocks = [("a", block.tolist()) for block in ecg[:3000].reshape(3, -1)]
    cluster.send(topic, [("x", 1), ("y", 1), *blocks[:2], ("a", b"?")])
    with working(cluster, topic, {"kafka.metrics_port": 0, "kafka.max_keys": 2}) as catch_up:
        catch_up()
        cluster.send(topic, blocks[2:])
        logged = events(capsys)
        (served,) = (event for event in logged if event["event"] == "serving metrics")
        assert served["host"] == "127.0.0.1"

        def settled():
            found = scrape(served["port"])
            is_done = found["messages_total"] == 6 and found["keys"] == 2
            return is_done and found["evicted_keys_total"] and not found["lag"] and found

        found = wait_until(settled, "the metrics are up to date")
    assert (found["samples_total"], found["dead_letters_total"]) == (3002, 1)
    assert (found["evicted_keys_total"], found["recovery_seconds_count"]) == (1, 1)
    assert found["model_bytes"] > 0
    errs = abs(MarkovForecaster().replay(ecg[:3000]).point - ecg[:3000])[1:]
    assert found["error_total"] == pytest.approx(errs.sum())
    assert found["baseline_error_total"] == pytest.approx(abs(np.diff(ecg[:3000])).sum())
    assert [e["latest"] for e in logged + events(capsys) if "evicted" in e["event"]] == ["x"]
