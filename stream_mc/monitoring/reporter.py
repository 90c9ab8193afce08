"""Telling the log and the metrics what was done. A flood of events is one line a second."""

import math
import time
from collections import Counter
from collections.abc import Mapping, Sequence

from stream_mc._common.printing import decoded
from stream_mc.messages.alarms import Alarm
from stream_mc.messages.logs import log
from stream_mc.messages.partition import Partition
from stream_mc.messages.survey import ENOUGH, Survey
from stream_mc.monitoring.metrics import Metrics

STATUS_SECONDS = 60
ALARMS_A_SECOND = 50

_WARNINGS = {
    "evicted": "keys evicted at max_keys",
    "misplaced": "keys may be split over partitions; set partitioner to refuse strays",
}


class Reporter:
    def __init__(self, metrics: Metrics, survey: Survey, refused: str = "dead letters") -> None:
        """`refused` is what the log calls messages that could not be read."""
        self._metrics, self._survey, self._refused_name = metrics, survey, refused
        self._surveyed = 0
        self._counts: Counter[str] = Counter()
        self._refused = self._alarms = 0
        self._refusal: dict[str, object] = {}
        self._warned = -math.inf
        self._summed = time.monotonic()

    def committed(
        self,
        counts: Counter[str],
        refusals: Sequence[dict[str, object]],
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
            self._refusal = refusals[-1]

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
            log.warning("more alarms", count=self._alarms - ALARMS_A_SECOND)
        self._alarms = 0
        if self._refused:
            log.warning(self._refused_name, count=self._refused, **self._refusal)
            self._refused = 0
        for number, partition in live.items():
            for what, count in partition.notable.items():
                key = decoded(partition.examples[what])
                log.warning(_WARNINGS[what], partition=number, count=count, latest=key)
                self._metrics.count({f"{what}_keys": count})
            partition.notable.clear()
