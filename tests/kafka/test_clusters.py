"""Clusters as people run them: their limits, their logins and their failures."""

import base64
import json
import os
import socket
import threading
import time
from contextlib import closing
from unittest.mock import patch

import numpy as np
import pytest
from kafka import errors
from kafka.net.sasl import get_sasl_mechanism
from kafka.producer.sender import Sender

from stream_mc import MarkovForecaster
from stream_mc.config.kafka import ClientSettings, KafkaSettings
from stream_mc.kafka import connection, login, outbox, session, topics
from stream_mc.kafka.network import Network
from stream_mc.kafka.producer import OutgoingRecords, Producer
from tests.kafka.cluster import PATIENCE, wait_until
from tests.kafka.services import serving
from tests.kafka.test_worker import configured, events, invoke, joined, work

pytestmark = pytest.mark.kafka


def test_batches_fit_a_topic_with_a_low_limit(cluster, ecg, tmp_path):
    topic = cluster.create(max_message_bytes="20000")
    cluster.create(name=f"{topic}.predictions", max_message_bytes="20000")
    np.save(tmp_path / "ecg.npy", ecg[:20_000])
    options = ["--topic", topic, "--flat-out", "--block", 20]
    assert not invoke(cluster, "publish", tmp_path / "ecg.npy", *options).exit_code
    (answers,) = work(cluster, topic, []).values()
    np.testing.assert_array_equal(joined(answers, "value"), ecg[:20_000])


def test_a_batch_over_a_limit_that_may_not_be_read_names_the_remedy(cluster):
    outgoing = OutgoingRecords()
    unread = topics.Topic(cluster.create(max_message_bytes="2000"), 1, {}, {0: [1]})
    outgoing[unread, 0] += [(None, bytes(100), ())] * 100
    with (
        closing(Producer.connect(cluster.settings)) as producer,
        pytest.raises(ValueError, match="allow DescribeConfigs"),
    ):
        producer.deliver(outgoing, PATIENCE)


def test_the_network_thread_is_woken_once_a_batch(cluster, monkeypatch):
    topic, outgoing, woken = topics.describe(cluster.admin, cluster.create()), OutgoingRecords(), []
    outgoing[topic, 0] += [(b"%d" % i, bytes(1000), ()) for i in range(2500)]
    with closing(Producer.connect(cluster.settings)) as producer:
        producer.partitions_for(topic.name)
        wake = Sender.wakeup
        monkeypatch.setattr(
            producer._sender, "wakeup", lambda: woken.append(wake(producer._sender))
        )
        producer.deliver(outgoing, PATIENCE)
        assert len(woken) == 3
    assert [int(record.key) for record in cluster.read(topic.name)] == list(range(2500))


@pytest.mark.parametrize("failure", [None, "before the commit", "after the commit"])
def test_a_batch_is_predicted_while_the_one_before_is_sent(cluster, monkeypatch, ecg, failure):
    """The first commit is held until the second batch is answered, and may then fail."""
    monkeypatch.setattr(session, "TRANSACTION_BYTES", 1)
    monkeypatch.setattr("stream_mc.kafka.worker.RETRY_SECONDS", 0)
    add, commit = outbox.Outbox.add_outcome, outbox.Outbox._commit
    answered, overlapped = threading.Semaphore(0), []

    def adding(*arguments):
        add(*arguments)
        answered.release()

    def committing(self, transaction, membership):
        if overlapped or not transaction.predictions:
            return commit(self, transaction, membership)
        overlapped.append(answered.acquire(timeout=10) and answered.acquire(timeout=10))
        if failure != "before the commit":
            commit(self, transaction, membership)
        if failure:
            raise errors.KafkaConnectionError("cut off")
        return transaction

    monkeypatch.setattr(outbox.Outbox, "add_outcome", adding)
    monkeypatch.setattr(outbox.Outbox, "_commit", committing)
    blocks = [("a", block.tolist()) for block in ecg[:400].reshape(4, -1)]
    answers = work(cluster, cluster.create(), blocks)["a"]
    assert overlapped == [True]
    offline = MarkovForecaster().replay(ecg[:400])
    np.testing.assert_array_equal(joined(answers, "prediction"), offline.point)


def test_a_commit_outlives_a_coordinator_that_refuses_connections(cluster, monkeypatch, capsys):
    """As while a broker restarts."""
    is_ready, refusals = Network.is_ready, iter(range(4))

    def is_up(self, node):
        is_coordinator = str(node).startswith("coordinator")
        is_sender = isinstance(threading.current_thread(), Sender)
        is_down = is_sender and is_coordinator and next(refusals, None) is not None
        return not is_down and is_ready(self, node)

    monkeypatch.setattr(Network, "is_ready", is_up)
    assert len(work(cluster, cluster.create(), [("a", 1)])["a"]) == 1
    assert next(refusals, None) is None
    assert "disconnected" not in [event["event"] for event in events(capsys)]


def test_a_silent_address_among_the_brokers_is_passed_by(cluster, monkeypatch):
    monkeypatch.setattr(connection.random, "sample", lambda servers, n: servers)
    monkeypatch.setattr(connection, "HEAD_START_SECONDS", 0.02)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        brokers = f"127.0.0.1:{silent.getsockname()[1]},{cluster.address}"
        assert work(cluster, cluster.create(), [("a", 1)], {"kafka.brokers": brokers})["a"]


def test_a_timeout_under_the_shortest_session(cluster, monkeypatch):
    topic = cluster.create()
    assert work(cluster, topic, [("a", 1)], {"kafka.timeout": "5s"})["a"]
    monkeypatch.setattr(session, "SHORTEST_SESSION_MS", 0)  # as if the cluster asked for more
    with pytest.raises(ValueError, match=r"group\.min\.session\.timeout\.ms"):
        work(cluster, topic, [("a", 2)], {"kafka.timeout": "5s"})


def test_a_dead_letter_keeps_its_headers(cluster):
    topic = cluster.create()
    cluster.create(name=f"{topic}.dead-letters", max_message_bytes="10000")
    own = [("traceparent", b"00-4bf9"), ("reason", b"theirs")]
    cluster.send(topic, [("a", b"?"), ("a", b"?" * 20_000)], headers=own)
    cluster.send(topic, [("a", b"?")], headers=[("huge", bytes(20_000))])
    work(cluster, topic, [])
    whole, cut, bare = (letter.headers for letter in cluster.read(f"{topic}.dead-letters"))
    assert whole[:2] == cut[:2] == own
    assert [name for name, _ in whole[2:]] == ["reason", "topic", "partition", "offset"]
    assert (cut[-1][0], bare[0][0], bare[-1][0]) == ("truncated", "reason", "truncated")


def test_a_header_whose_name_is_not_utf_8_stops_no_worker(cluster):
    class Latin1(str):
        def encode(self, *encoding):
            return super().encode("latin-1")

    topic = cluster.create()
    cluster.send(topic, [("a", 1), ("a", b"?")], headers=[(Latin1("größe"), b"7")])
    assert len(work(cluster, topic, [("a", 2)])["a"]) == 2
    (letter,) = cluster.read(f"{topic}.dead-letters")
    assert letter.headers[0] == ("gr\ufffd\ufffde", b"7")


@pytest.mark.parametrize(
    ("refused", "error"),
    [
        ("segment.bytes", errors.InvalidConfigurationError),
        ("min.cleanable.dirty.ratio", errors.PolicyViolationError),
    ],
)
def test_settings_that_a_managed_cluster_refuses_are_left_out(cluster, monkeypatch, refused, error):
    create, topic = cluster.admin.create_topics, cluster.create()

    def managed(new, **options):
        if any(refused in shape["configs"] for shape in new.values()):
            raise error(refused)
        create(new, **options)

    monkeypatch.setattr(cluster.admin, "create_topics", managed)
    state = topics.prepare(cluster.admin, configured(cluster, topic).kafka).state
    assert {key for key, value in topics._STATE.items() if state.settings[key] != value} == {
        refused
    }


def test_state_with_too_few_replicas_that_may_not_get_more_is_refused(cluster):
    topic = cluster.create()
    cluster.create(name=f"{topic}.state", cleanup_policy="compact")
    source = topics.Topic(topic, 1, {}, {0: [1, 2, 3]})  # the broker knows no 2 or 3
    with pytest.raises(ValueError, match=r"the input's 3.*It has 1.*kafka-reassign-partitions"):
        topics._prepare_state(cluster.admin, configured(cluster, topic).kafka, source)


def unsigned_token(scope):
    claims = {"sub": "demo", "scope": scope, "exp": time.time() + 600}
    parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims))
    return "".join(base64.urlsafe_b64encode(part).decode().rstrip("=") + "." for part in parts)


def over_tls(cluster, **client):
    tls = {"security_protocol": "SASL_SSL", "ssl_cafile": str(cluster.folder / "certificate.pem")}
    return {"kafka.brokers": cluster.secure_address, "kafka.client": tls | client}


def test_an_oauth_login_with_client_credentials(cluster, capsys):
    token = unsigned_token((cluster.folder / "password").read_text())
    replies = {"/token": (200, {"access_token": token, "expires_in": 600})}
    with serving(replies) as service:
        client = {
            "sasl_mechanism": "oauthbearer",
            "sasl_oauth_token_url": f"{service.url}/token",
            "sasl_oauth_client_id": "worker",
            "sasl_oauth_scope": "kafka",
            "sasl_oauth_extensions": {"logicalCluster": "lkc-1"},
        }
        flags = over_tls(cluster, **client, sasl_oauth_client_secret="made up")
        topic = cluster.create()
        assert work(cluster, topic, [("a", 1)], flags)["a"]
        basic = f"Basic {base64.b64encode(b'worker:made+up').decode()}"
        assert service.asked == [("/token", basic, "grant_type=client_credentials&scope=kafka")]

        replies["/token"] = 401, {"error": "mistyped is wrong"}
        flags = over_tls(cluster, **client, sasl_oauth_client_secret="mistyped")
        with pytest.raises(ConnectionError, match=r"token service at \S+ refused the login$"):
            work(cluster, topic, [("a", 2)], flags)
    logged = capsys.readouterr().err
    assert not any(secret in logged for secret in (token, "made up", "mistyped"))


def test_an_oauth_login_with_a_token_file(cluster, tmp_path, monkeypatch):
    file = tmp_path / "token"
    flags = over_tls(cluster, sasl_mechanism="OAUTHBEARER", sasl_oauth_token_file=str(file))
    settings = configured(cluster, "unused", flags).kafka
    file.write_text(unsigned_token((cluster.folder / "password").read_text()) + "\n")
    topic = cluster.create()
    with closing(connection.admin(settings)) as admin:
        assert wait_until(lambda: topic in admin.list_topics(), "the topic is listed")
    file.write_text(unsigned_token("another"))
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 1)
    with pytest.raises(ConnectionError, match="refused the login"), connection.explained():
        connection.admin(settings)


@pytest.fixture
def aws(tmp_path):
    """An environment with no AWS login, whose metadata service is one of ours on loopback."""
    role = {"AccessKeyId": "made-up", "SecretAccessKey": "made-up-too", "Token": "too"}
    replies = {"/role": (200, role | {"Expiration": "2100-01-01T00:00:00Z"})}
    with serving(replies) as service:
        files = ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG")
        environment = {name: text for name, text in os.environ.items() if "AWS" not in name}
        environment |= dict.fromkeys(files, str(tmp_path / "none")) | {
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": service.url,
            "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{service.url}/role",
            "no_proxy": "*",
        }
        with patch.dict(os.environ, environment, clear=True):
            login._aws_login.cache_clear()
            yield service


def test_aws_metadata_is_asked_only_if_that_is_allowed(aws):
    os.environ["AWS_DEFAULT_REGION"] = "eu-west-1"
    msk = {"security_protocol": "SASL_SSL", "sasl_mechanism": "AWS_MSK_IAM"}
    login.options(ClientSettings(**msk, sasl_aws_metadata=True))
    with pytest.raises(ValueError, match="sasl_aws_metadata = true"):
        login.options(ClientSettings(**msk))
    assert [path for path, *_ in aws.asked] == ["/role"]


def test_msk_logins_share_one_session(aws):
    os.environ["AWS_DEFAULT_REGION"] = "eu-west-1"
    msk = {"security_protocol": "SASL_SSL", "sasl_mechanism": "AWS_MSK_IAM"}
    for _ in range(2):
        options = login.options(ClientSettings(**msk, sasl_aws_metadata=True))
        signed = get_sasl_mechanism("AWS_MSK_IAM")(host="localhost", **options).auth_bytes()
        assert json.loads(signed)["x-amz-credential"].startswith("made-up/")
    assert len(aws.asked) == 1


def test_an_msk_login_is_offered_to_the_broker(cluster, aws, monkeypatch):
    """Only Amazon's brokers take one. This one says so, which shows that it was asked."""
    os.environ["AWS_ACCESS_KEY_ID"] = "made-up"
    os.environ["AWS_SECRET_ACCESS_KEY"] = "made-up-too"
    client = ClientSettings(**over_tls(cluster, sasl_mechanism="aws_msk_iam")["kafka.client"])
    with pytest.raises(ValueError, match="set AWS_DEFAULT_REGION"):
        login.options(client)
    os.environ["AWS_DEFAULT_REGION"] = "eu-west-1"
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 1)
    with pytest.raises(ConnectionError, match="refused the login"), connection.explained():
        connection.admin(KafkaSettings(brokers=cluster.secure_address, client=client))
    assert "mechanism AWS_MSK_IAM" in (cluster.folder / "broker.log").read_text()
    assert not aws.asked
