"""Telling the log and the metrics what a worker did. A flood of events is one line a second."""

import logging
import math
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from stream_mc._common.printing import decoded
from stream_mc.kafka.metrics import Metrics
from stream_mc.kafka.partition import Partition
from stream_mc.messages.alarms import Alarm
from stream_mc.messages.logs import log
from stream_mc.messages.survey import ENOUGH, Survey

STATUS_SECONDS = 60
ALARMS_A_SECOND = 50

QUIET_SECONDS = 10
_HARMLESS = (
    "offset_reset_strategy",
    "blocking the event loop",
    "No partition metadata",
    "UnstableOffsetCommit",
)
"""What the client says of a healthy worker that is starting or busy."""
_WARNINGS = {
    "evicted": "keys evicted at max_keys",
    "misplaced": "keys may be split over partitions; set partitioner to refuse strays",
}


class Reporter:
    def __init__(self, metrics: Metrics, survey: Survey) -> None:
        self._metrics, self._survey = metrics, survey
        self._surveyed = 0
        self._counts: Counter[str] = Counter()
        self._refused = self._alarms = 0
        self._refusal: dict[str, object] = {}
        self._warned = -math.inf
        self._summed = time.monotonic()

    def committed(
        self,
        counts: Counter[str],
        refusals: Sequence[tuple[int, int, str]],
        alarms: Sequence[Alarm],
    ) -> None:
        for alarm in alarms[: max(ALARMS_A_SECOND - self._alarms, 0)]:
            say, event = (
                (log.warning, "alarm") if alarm.event == "start" else (log.info, "alarm over")
            )
            say(event, key=alarm.key, sentence=alarm.sentence, id=alarm.id)
        self._alarms += len(alarms)
        self._metrics.count(counts)
        self._counts.update(counts)
        if refusals:
            self._refused += len(refusals)
            self._refusal = dict(zip(("partition", "offset", "reason"), refusals[-1], strict=True))

    def recovered(self, partition: Partition, seconds: float) -> None:
        self._metrics.recoveries.observe(seconds)
        found = {"offset": partition.position, "keys": len(partition.models)}
        log.info("live", partition=partition.number, **found, seconds=round(seconds, 3))

    def status(
        self, live: Mapping[int, Partition], lags: Mapping[int, int], recovering: int
    ) -> None:
        self._metrics.recovering.set(recovering)
        now = time.monotonic()
        if now - self._warned >= 1:
            self._warned = now
            self.warn(live)
            if self._metrics.is_served:
                self._metrics.show(live, lags)
        is_due = now - self._summed >= STATUS_SECONDS
        if is_due or self._survey.messages >= ENOUGH:
            self.tell_findings()
        if is_due:
            keys = sum(len(partition.models) for partition in live.values())
            log.info("status", **self._counts, keys=keys, lag=sum(lags.values()))
            self._summed, self._counts = now, Counter()

    def tell_findings(self) -> None:
        """Again only after ten times the messages, or at the survey's end."""
        if (seen := self._survey.messages) > self._surveyed and (
            seen >= min(10 * self._surveyed, ENOUGH)
        ):
            self._surveyed = seen
            for finding in self._survey.findings():
                log.warning("check [kafka.fields]", problem=finding)

    def warn(self, live: Mapping[int, Partition]) -> None:
        """Log what has gone wrong since the last call."""
        if self._alarms > ALARMS_A_SECOND:
            log.warning("more in the alarms topic", count=self._alarms - ALARMS_A_SECOND)
        self._alarms = 0
        if self._refused:
            log.warning("dead letters", count=self._refused, **self._refusal)
            self._refused = 0
        for number, partition in live.items():
            for what, count in partition.notable.items():
                key = decoded(partition.examples[what])
                log.warning(_WARNINGS[what], partition=number, count=count, latest=key)
                self._metrics.count({f"{what}_keys": count})
            partition.notable.clear()


@contextmanager
def client_warnings() -> Iterator[None]:
    """Pass on what kafka-python warns of, which in an outage is many times a second."""
    handler = _Seldom(logging.WARNING)  # its debug lines hold passwords
    logging.getLogger("kafka").addHandler(handler)
    try:
        yield
    finally:
        logging.getLogger("kafka").removeHandler(handler)


class _Seldom(logging.Handler):
    _quiet_until = 0.0

    def emit(self, record: logging.LogRecord) -> None:
        detail = record.getMessage()
        is_harmless = any(words in detail for words in _HARMLESS)
        if time.monotonic() > self._quiet_until and not is_harmless:
            self._quiet_until = time.monotonic() + QUIET_SECONDS
            log.warning("client warning", detail=detail[:500])
