"""What a service or a worker shows to Prometheus."""

import time
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from typing import Any

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    ProcessCollector,
    Summary,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from stream_mc._common.printing import decoded
from stream_mc.messages.partition import Partition
from stream_mc.monitoring.board import Board

_COUNTERS = {
    "messages": "Input messages committed.",
    "samples": "Samples in them.",
    "alarms": "Episodes started, silences among them.",
    "dead_letters": "Messages sent to the dead-letter topic.",
    "passed_over": "Messages that the filter passed over.",
    "snapshot_bytes": "Bytes written to the state topic.",
    "evicted_keys": "Keys whose model was dropped at max_keys.",
    "misplaced_keys": "New keys that were not on their default partition.",
    "reconnections": "Times the worker dropped its models and connected again.",
    "scored_samples": "Samples that the two errors are summed over.",
    "error": "Absolute error of the predictions, or wrong labels.",
    "baseline_error": "The same for repeating the last value.",
}
_GAUGES = {
    "lag": "Input offsets that are not answered yet.",
    "keys": "Models held.",
    "model_bytes": "Memory in their arrays.",
    "alarming_keys": "Keys that are in an episode now.",
    "idle_seconds": "Time since the last message, or since a partition with keys was taken over.",
}
_OF_A_CHANNEL = {
    "value": "The latest sample.",
    "prediction": "What was predicted of it.",
    "lower": "The lower end of that prediction's interval.",
    "upper": "Its upper end.",
    "chance": "Of passing a limit within the horizon.",
}
_OF_A_KEY = {
    "score": "The latest sample's, from 0 to 1.",
    "open_episodes": "Those that have started and not ended.",
    "muted": "1 while the key is muted.",
}
NAMED_KEYS = 100
GAUGED_CHANNELS = 2000
"""The worst keys have gauges of their own, up to so many channels."""
CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class _Keys(Collector):
    def __init__(self, board: Board) -> None:
        self._board = board

    def collect(self) -> Iterator[GaugeMetricFamily]:
        gauges = {
            name: GaugeMetricFamily(f"stream_mc_{name}", text, labels=labels)
            for table, labels in [(_OF_A_KEY, ["key"]), (_OF_A_CHANNEL, ["key", "channel"])]
            for name, text in table.items()
        }
        (keys, left_out), room = self._board.keys(most=GAUGED_CHANNELS), GAUGED_CHANNELS
        for key in keys:
            if (room := room - len(key.channels)) < 0:
                break
            left_out -= 1
            own = key.recent.score, len(key.incidents), key.muted_until is not None
            for name, value in zip(_OF_A_KEY, own, strict=True):
                gauges[name].add_metric([key.name], value)
            for channel, latest in () if self._board.config.predicts_labels else key.latest():
                for name, value in latest.items():
                    if value is not None:
                        gauges[name].add_metric([key.name, channel], value)
        yield from gauges.values()
        yield GaugeMetricFamily("stream_mc_keys_without_gauges", "Those past the cap.", left_out)


class Metrics:
    def __init__(self) -> None:
        self.is_served = False
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        ours: dict[str, Any] = {"namespace": "stream_mc", "registry": self._registry}
        self._counters = {name: Counter(name, text, **ours) for name, text in _COUNTERS.items()}
        self._gauges = {n: Gauge(n, text, ["partition"], **ours) for n, text in _GAUGES.items()}
        self._shown: set[int] = set()
        self._heard: dict[int, float] = {}
        self._alarming = Gauge("alarming", "1 for a key that is in an episode.", ["key"], **ours)
        self._named: set[str] = set()
        self.recovering = Gauge("recovering", "Partitions assigned and not live yet.", **ours)
        self.recoveries = Summary("recovery_seconds", "Time to take a partition over.", **ours)

    def text(self, board: Board | None) -> bytes:
        """Without a board, no key's samples are given away."""
        return generate_latest(self._registry) + (generate_latest(_Keys(board)) if board else b"")

    def count(self, amounts: Mapping[str, float]) -> None:
        for name, amount in amounts.items():
            self._counters[name].inc(amount)

    def hear(self, number: int) -> None:
        self._heard[number] = time.monotonic()

    def show(self, partitions: Mapping[int, Partition], lags: Mapping[int, int]) -> None:
        for number in self._shown - partitions.keys():
            for gauge in self._gauges.values():
                gauge.remove(number)
        self._shown, now = set(partitions), time.monotonic()
        self._heard = {number: self._heard.get(number, now) for number in partitions}
        alarming = {number: partitions[number].alarms.keys() for number in sorted(partitions)}
        self._name(list(islice(chain.from_iterable(alarming.values()), NAMED_KEYS)))
        for number, partition in partitions.items():
            nbytes = sum(state.stream.nbytes for state in partition.models.values())
            self._gauges["lag"].labels(number).set(lags[number])
            self._gauges["keys"].labels(number).set(len(partition.models))
            self._gauges["model_bytes"].labels(number).set(nbytes)
            self._gauges["alarming_keys"].labels(number).set(len(alarming[number]))
            if partition.models:
                self._gauges["idle_seconds"].labels(number).set(now - self._heard[number])

    def _name(self, keys: list[bytes]) -> None:
        named = {decoded(key) for key in keys}
        for key in self._named - named:
            self._alarming.remove(key)
        for key in named:
            self._alarming.labels(key).set(1)
        self._named = named
