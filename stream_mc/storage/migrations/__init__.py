"""Each kind's chain of migrations, from its first version to today's.

A step takes a snapshot of one version and gives one of the next, with all that was learned. It
knows those two layouts and imports no kernel, so it stays true when the kernels change again.
"""

from collections.abc import Callable
from dataclasses import replace

from stream_mc.storage.migrations import detector, forecaster, regressor, stream
from stream_mc.storage.snapshot import Snapshot, expect

CHAINS: dict[str, tuple[Callable[[Snapshot], Snapshot], ...]] = {
    "MarkovAnomalyDetector": detector.STEPS,
    "MarkovForecaster": forecaster.STEPS,
    "MarkovRegressor": regressor.STEPS,
    "Stream": stream.STEPS,
    "Streams": stream.FILE_STEPS,
}
"""A kind that is not listed is at its first version."""


def version(kind: str) -> int:
    return len(CHAINS.get(kind, ())) + 1


def upgrade(snapshot: Snapshot) -> Snapshot:
    """The snapshot at today's version. Its parts are upgraded when they are restored."""
    kind, first = snapshot.kind, snapshot.algorithm
    expect(type(first) is int and first >= 1, "its version is not a version")
    if first > version(kind):
        raise ValueError(
            f"its {kind} has algorithm version {first}, and this release has "
            f"{version(kind)}; upgrade stream_mc"
        )
    for step in CHAINS.get(kind, ())[first - 1 :]:
        snapshot = replace(step(snapshot), algorithm=snapshot.algorithm + 1)
    return snapshot
