"""A real broker, with workers around it, for the tests and for the scripts that stress it."""

import json
import subprocess
import sys
import time
import uuid
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from kafka import OffsetSpec, TopicPartition, errors
from prometheus_client.parser import text_string_to_metric_families

from stream_mc.config.kafka import KafkaSettings
from stream_mc.kafka import connection

ROOT = Path(__file__).parents[2]
PATIENCE = 120


def wait_until(condition, what, patience=PATIENCE):
    """A broker that has just started, or a client that is still reconnecting, is waited for too."""
    deadline = time.monotonic() + patience
    while True:
        with suppress(errors.RetriableError):
            if found := condition():
                return found
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.05)


def deliver(producer, sent):
    producer.flush(PATIENCE)
    for future in sent:
        future.get(PATIENCE)


def strict_json(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


def scrape(port):
    """A worker's metrics by name, summed over partitions."""
    with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics") as page:
        families = text_string_to_metric_families(page.read().decode())
    totals = Counter()
    for sample in (sample for family in families for sample in family.samples):
        totals[sample.name.removeprefix("stream_mc_")] += sample.value
    return totals


class Cluster:
    def __init__(self, folder, secure=False, nodes=1):
        self.folder, self.nodes = Path(folder), nodes
        self.workers = []
        self._secure = secure

    def __enter__(self):
        try:
            self._connect()
        except BaseException:
            self.stop(kill=True)
            raise
        return self

    def _connect(self):
        self.start()
        self.settings = KafkaSettings(brokers=self.address)
        self.admin = connection.admin(self.settings)
        self.producer = connection.producer(self.settings)
        with closing(connection.consumer(self.settings, group_id="first")) as consumer:
            consumer.committed(TopicPartition("none", 0))  # Kafka sets groups up on first use
        with closing(connection.producer(self.settings, transactional_id="first")) as producer:
            producer.init_transactions()  # and transactions

    def __exit__(self, *failure):
        self.kill_workers()
        connection.close(self.producer)
        connection.close(self.admin)
        self.stop(kill=True)

    def start(self):
        if self._secure:
            self.secure_address = self._script("start", "--secure")
        self.address = self._script("start", "--nodes", str(self.nodes))

    def stop(self, kill=False, node=None):
        self._script("stop", *["--kill"] * kill, *(["--node", str(node)] if node else []))

    def partitions(self, topic):
        (found,) = self.admin.describe_topics([topic])
        return found["partitions"]

    def wait_until_in_sync(self):
        def is_whole():
            described = self.admin.describe_topics()
            partitions = [p for topic in described for p in topic["partitions"]]
            return all(len(p["isr_nodes"]) == len(p["replica_nodes"]) for p in partitions)

        wait_until(is_whole, "every replica has caught up")

    def _script(self, *arguments):
        command = [sys.executable, ROOT / "scripts" / "kafka", *arguments, "--dir", self.folder]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()

    def create(self, partitions=1, name=None, replicas=None, **configs):
        name = name or f"t{uuid.uuid4().hex[:8]}"
        configs = {key.replace("_", "."): value for key, value in configs.items()}
        shape = {"num_partitions": partitions, "replication_factor": replicas or self.nodes}
        new = {name: shape | {"configs": configs}}
        self.admin.create_topics(new, wait_for_metadata=True)
        return name

    def send(self, topic, messages, partition=None, **options):
        """Send (key, value) pairs. A value that is not bytes goes as JSON."""
        sent = [
            self.producer.send(
                topic,
                value if isinstance(value, bytes) else json.dumps(value).encode(),
                key.encode() if isinstance(key, str) else key,
                partition=partition,
                **options,
            )
            for key, value in messages
        ]
        deliver(self.producer, sent)

    def ends(self, topic):
        places = [TopicPartition(topic, i) for i in range(len(self.partitions(topic)))]
        offsets = self.admin.list_partition_offsets(dict.fromkeys(places, OffsetSpec.LATEST))
        return {place: end.offset for place, end in offsets.items()}

    def lag(self, topic):
        """The input that the topic's default group has not committed."""
        done = self.committed(topic)
        return sum(end - done[place] for place, end in self.ends(topic).items())

    def committed(self, topic):
        group = f"stream-mc.{topic}"
        done = {}
        self._forget_coordinators()
        with suppress(errors.RetriableError):  # a broker that has just started has no groups yet
            done = self.admin.list_group_offsets(group)[group]
        return Counter({place: max(found.offset, 0) for place, found in done.items()})

    def read(self, topic):
        """Every committed record. This waits for open transactions to end."""
        ends, records = self.ends(topic), []
        options = {"auto_offset_reset": "earliest", "fetch_max_wait_ms": 10}
        with closing(connection.consumer(self.settings, **options)) as reader:
            reader.assign(list(ends))

            def has_all():
                while batches := reader.poll(20):
                    records.extend(record for batch in batches.values() for record in batch)
                return all(reader.position(place) >= end for place, end in ends.items())

            wait_until(has_all, f"{topic} is read")
        return records

    def predictions(self, topic):
        """Each key's output messages, in the order that a reader gets them."""
        by_key = {}
        for record in self.read(f"{topic}.predictions"):
            by_key.setdefault(record.key and record.key.decode(), []).append(
                strict_json(record.value)
            )
        return by_key

    def worker(self, topic, *arguments, stdout=None):
        self.workers.append(Worker(self, ["--topic", topic, *arguments], stdout))
        return self.workers[-1]

    def has_open_transaction(self, worker):
        name = worker.events("connected")[0]["worker"]
        self._forget_coordinators()
        with suppress(errors.RetriableError):
            return self.admin.describe_transactions([name])[name].state.value == "Ongoing"
        return False

    def _forget_coordinators(self):
        """The admin client would go on asking one that has moved."""
        self.admin._manager.cluster._coordinators.clear()

    def kill_workers(self):
        for worker in self.workers:
            worker.kill()
            worker.wait()


class Worker(subprocess.Popen):
    """`stream-mc consume` as a process of its own."""

    def __init__(self, cluster, arguments, stdout):
        self.log = cluster.folder / f"worker-{len(cluster.workers)}.log"
        command = [Path(sys.executable).with_name("stream-mc"), "consume", *map(str, arguments)]
        with self.log.open("w") as log:
            super().__init__([*command, "--brokers", cluster.address], stdout=stdout, stderr=log)

    def events(self, name):
        lines = self.log.read_text().split("\n")[:-1]
        events = (json.loads(line) for line in lines if line.startswith("{"))
        return [event for event in events if event["event"] == name]

    def wait_for(self, name, count=1, patience=PATIENCE):
        def has_come():
            assert self.poll() is None, f"the worker ended:\n{self.log.read_text()}"
            return len(self.events(name)) >= count

        wait_until(has_come, f"{self.log} has {count} of {name!r}", patience)

    def end(self):
        self.terminate()
        assert self.wait(PATIENCE) == 0, self.log.read_text()
