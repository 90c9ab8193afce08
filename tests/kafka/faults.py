"""Workers under faults while a feed runs, and the proof that the output is exactly once."""

import json
import random
import signal
import threading
import time
from collections import Counter

import msgspec
import numpy as np

from stream_mc import MarkovAnomalyDetector, MarkovForecaster, example_ecg
from stream_mc.config import read_config
from stream_mc.kafka.partition import InputPartition as Partition
from stream_mc.messages.state import SnapshotStore
from stream_mc.stream.warm_up import load_kernels
from tests.kafka.cluster import strict_json, wait_until

FAULTS = ("scale out", "kill", "freeze", "kill", "scale in", "restart the broker")
CLUSTER_FAULTS = (*FAULTS[:-1], "restart the brokers in turn", "kill a leader")
"""For three nodes."""
PARTITIONS, KEYS = 4, 12
COMMANDED = "bed-1", "bed-2"
COMMANDS = [{"stream-mc": name} for name in ("accept", "accept", "unmute", "reset")]
COMMANDS += [{"stream-mc": "mute", "for": "1s"}] * 3

SETTINGS = """
[alarms]
enabled = true
[kafka]
timeout = "{timeout}"
snapshot_interval = "1s"
silence = "2s"
fields.value = {value}
"""


class Trial:
    def __init__(self, cluster, seed=0, channels=("value",)):
        self.cluster, self.chance, self.channels = cluster, random.Random(seed), channels
        self.topic = cluster.create(PARTITIONS, min_insync_replicas=str(min(cluster.nodes, 2)))
        eager = {"segment_ms": "5000", "min_cleanable_dirty_ratio": "0.1"}  # compacted meanwhile
        # With one replica, as a stock cluster would make it. The workers must add the others.
        cluster.create(PARTITIONS, f"{self.topic}.state", 1, cleanup_policy="compact", **eager)
        self.sent = {f"bed-{i}": [] for i in range(KEYS)}
        self._config = cluster.folder / "faults.toml"
        value = json.dumps(channels if len(channels) > 1 else channels[0])
        timeout = "6s" if cluster.nodes == 1 else "15s"
        self._config.write_text(SETTINGS.format(timeout=timeout, value=value))
        load_kernels(read_config(self._config))  # or each worker would compile them
        self.commands = self.interrupted = 0
        """How many were answered, and how many faults hit a worker inside a transaction."""
        self.alarms = Counter()
        """The records of the alarms topic, by whether they are of a silence, and their event."""
        self._running = []
        self._done = threading.Event()
        self._feeder = threading.Thread(target=self._feed, args=[seed], daemon=True)

    def run(self, faults, say=print):
        """Return how many messages were checked."""
        self._feeder.start()
        try:
            for worker in [self._start(), self._start()]:
                worker.wait_for("live")
            self._check_replicas()
            for fault in faults:
                say(fault)
                getattr(self, fault.replace(" ", "_"))()
                time.sleep(self.chance.uniform(0, 1))
            assert self._feeder.is_alive()
        finally:
            self._done.set()
            self._feeder.join()
        wait_until(lambda: self.cluster.lag(self.topic) == 0, "all input is answered")
        for worker in self._running:
            worker.end()
        return self._check()

    def scale_out(self):
        if len(self._running) < 3:
            self._start().wait_for("live")

    def scale_in(self):
        if len(self._running) > 2:
            self._take().end()

    def kill(self):
        self._interrupt(victim := self._take())
        victim.kill()
        self._start().wait_for("live")

    def freeze(self):
        """Stop a worker until others have its partitions, and then let it try to go on."""
        self._interrupt(victim := self._take())
        self._wait_until_past(self.cluster.ends(self.topic), "a frozen worker is replaced")
        rejoined = len(victim.events("live")) + 1
        victim.send_signal(signal.SIGCONT)
        victim.wait_for("live", rejoined)
        self._running.append(victim)

    def restart_the_broker(self):
        self.cluster.stop(kill=self.chance.random() < 0.5)
        self.cluster.start()
        wait_until(lambda: self.cluster.ends(self.topic), "the broker answers")

    def restart_the_brokers_in_turn(self):
        for node in range(1, self.cluster.nodes + 1):
            self.cluster.stop(node=node)
            self.cluster.start()
            self.cluster.wait_until_in_sync()

    def kill_a_leader(self):
        """That of a partition of the state. Answers must come again while it is down."""
        partition = self.chance.choice(self.cluster.partitions(f"{self.topic}.state"))
        ends = self.cluster.ends(self.topic)
        self.cluster.stop(kill=True, node=partition["leader_id"])
        self._wait_until_past({place: end + 100 for place, end in ends.items()}, "answers go on")
        self.cluster.start()
        self.cluster.wait_until_in_sync()

    @property
    def reconnections(self):
        """How often a worker had to load its models again."""
        return sum(len(worker.events("disconnected")) for worker in self.cluster.workers)

    def _wait_until_past(self, ends, what):
        def is_past():
            done = self.cluster.committed(self.topic)
            return all(done[place] > end for place, end in ends.items())

        wait_until(is_past, what)

    def _check_replicas(self):
        self.cluster.wait_until_in_sync()
        for ending in ("state", "predictions", "dead-letters", "alarms"):
            for partition in self.cluster.partitions(f"{self.topic}.{ending}"):
                assert len(partition["replica_nodes"]) == self.cluster.nodes, ending

    def _interrupt(self, worker):
        """Stop it at a chance moment, if possible while it has a transaction open."""
        for _ in range(20):
            worker.send_signal(signal.SIGSTOP)
            time.sleep(0.15)
            if self.cluster.has_open_transaction(worker):
                self.interrupted += 1
                return
            worker.send_signal(signal.SIGCONT)
            time.sleep(self.chance.uniform(0, 0.1))
        worker.send_signal(signal.SIGSTOP)

    def _start(self):
        self._running.append(self.cluster.worker(self.topic, "--config", self._config))
        return self._running[-1]

    def _take(self):
        return self._running.pop(self.chance.randrange(len(self._running)))

    def _feed(self, seed):
        chance, ecg, turn = random.Random(seed), example_ecg(), 0
        while not self._done.wait(0.05):
            messages = []
            turn += 1
            for key, bodies in self.sent.items():
                if key == "bed-0" and turn % 400 > 150:  # it falls silent
                    continue
                if key in COMMANDED and chance.random() < 0.02:
                    messages.append((key, chance.choice(COMMANDS)))
                size, body = chance.choice([1, 1, 5, 36]), {}
                for name in self.channels:
                    block = ecg[chance.randrange(len(ecg) - size) :][:size]
                    body[name] = [None if chance.random() < 0.01 else y for y in block]
                bodies.append(body)
                if len(bodies) % 100 == 0:
                    body[chance.choice(self.channels)][0] = 10.0 * len(bodies)  # for an alarm
                messages.append((key, body))
            self.cluster.send(self.topic, messages)

    def _check(self):
        answered = self.cluster.predictions(self.topic)
        sources = [(m["partition"], m["offset"]) for ms in answered.values() for m in ms]
        ends = self.cluster.ends(self.topic)
        assert sorted(sources) == sorted((p.partition, i) for p in ends for i in range(ends[p]))
        assert any(any(m["alarm"]) for messages in answered.values() for m in messages)
        alarms = [strict_json(record.value) for record in self.cluster.read(f"{self.topic}.alarms")]
        self._check_undisturbed(answered, alarms)
        self.commands = sum("command" in message for key in COMMANDED for message in answered[key])
        assert self.commands
        for key, bodies in self.sent.items():
            if key in COMMANDED:
                continue
            messages, table = answered[key], {}
            for name in self.channels:
                parts = [message.get("channels", {name: message})[name] for message in messages]
                assert [part["value"] for part in parts] == [body[name] for body in bodies]
                table[name] = np.array([y for body in bodies for y in body[name]], float)
                run = MarkovForecaster().replay(table[name], quantiles=(0.05, 0.95))
                lower, upper = run.quantiles.T
                _compare(key, parts, prediction=run.point, surprise=run.surprise)
                _compare(key, parts, lower=lower, upper=upper)
            watch = MarkovAnomalyDetector().replay(table)
            _compare(key, messages, score=watch.score, alarm=watch.alarm)
            told = [a for a in alarms if a["key"] == key and a["evidence"] != "silence"]
            offline = [("start" if e.end is None else "end", e.sentence) for e in watch.episodes]
            assert [(a["event"], a["sentence"]) for a in told] == offline, key
        return len(sources)

    def _check_undisturbed(self, answered, alarms):
        """All is as from a worker that nothing disturbed, given each partition in one piece."""
        config, records = read_config(self._config), self.cluster.read(self.topic)
        for number in range(PARTITIONS):
            own = [record for record in records if record.partition == number]
            outcome = Partition(config, number, PARTITIONS, 0, SnapshotStore()).answer(
                own, len(own)
            )
            undisturbed = [json.loads(msgspec.json.encode(alarm)) for _, alarm in outcome.alarms]
            assert [alarm for alarm in alarms if alarm["partition"] == number] == undisturbed
            for key in COMMANDED:
                made = [
                    json.loads(text)
                    for _, (own, text) in sorted(outcome.answers.items())
                    if own == key.encode()
                ]
                assert made in ([], answered[key])
        self.alarms = Counter((a["evidence"] == "silence", a["event"]) for a in alarms)
        assert self.alarms[True, "start"]
        assert self.alarms[False, "end"]


def _compare(key, answers, **offline):
    for name, expected in offline.items():
        found = np.array([y for answer in answers for y in answer[name]], float)
        np.testing.assert_array_equal(found, expected, f"the {name} of {key}")
