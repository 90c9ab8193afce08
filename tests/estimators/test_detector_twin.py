"""The detector's kernels against a slow and obvious twin."""

import numpy as np
import pytest

from stream_mc import MarkovAnomalyDetector, example_ecg
from tests.estimators.test_detector import eventful, noise
from tests.twins.alarms import Detector


def pipes(n=3000):
    """Two inflows and their sum, with a leak, lost rows, a glitch and a sensor that dies."""
    a, b = (np.convolve(noise(n + 20, seed), np.hanning(21), "valid") for seed in (1, 2))
    rows = np.c_[a, b, a + b + 0.1 * noise(n, 3), noise(n, 4)]
    rows[1200:1300, 2] -= 1.5
    rows[1500:1700:20], rows[1900, 0], rows[2000:, 3] = np.nan, 1e6, np.nan
    rows[2100:, 1] += 30
    return rows


def office(n=4000):
    """A cycle of 150 samples, one turn of which does not happen."""
    busy = np.maximum(np.sin(2 * np.pi * np.arange(n) / 150), 0)
    busy[3300:3450] *= 0.7
    return 30 * busy + 0.5 * noise(n)


def machine_that_rests(n=3000):
    return np.where(np.arange(n) % 611 < 400, 5 + noise(n), 0)


@pytest.mark.parametrize(
    ("y", "sensitivity", "shows"),
    [
        (eventful(), 1, "stuck"),
        (eventful()[:3000], 3, "missing"),
        (example_ecg()[:9000] + 1e-4 * noise(9000), 1, "extreme"),
        (np.r_[1000 * noise(300), noise(1500) + 5000], 1, "extreme"),
        (pipes(), 1, "relation"),
        (office(), 1, "cycle"),
        (machine_that_rests(), 1, "stuck"),
    ],
    ids=["faults", "sensitive", "ecg", "false start", "pipes", "office", "rests"],
)
def test_agrees_with_its_twin(y, sensitivity, shows):
    rows = y.reshape(len(y), -1)
    twin, detector = Detector(rows.shape[1], sensitivity), MarkovAnomalyDetector(None, sensitivity)
    scores, expected, records = [], [], {}
    for row in rows:
        run = detector.replay(dict(enumerate(row[:, None])))
        scores.append(run.score[0])
        records |= {episode.start: episode for episode in run.episodes}
        expected.append(twin.take(row.tolist()))
        twin.tell(detector.snapshot().arrays["watches"]["period"].tolist() or [0])
    np.testing.assert_allclose(scores, expected, atol=1e-6)

    records |= {episode.start: episode for episode in detector.open_episodes}
    assert list(records) == [episode["start"] for episode in twin.episodes]
    for record, episode in zip(records.values(), twin.episodes, strict=True):
        found = sorted(episode["found"], reverse=True)
        assert record.end == (episode["last"] if episode["until"] < len(rows) else None)
        assert record.channels == tuple(dict.fromkeys(-c for _, _, c, _ in found))
        assert record.evidence == found[0][-1]
        assert record.peak_score == pytest.approx(1 - 1 / (1 + max(f[1] for f in found)))
    assert shows in [found[-1] for episode in twin.episodes for found in episode["found"]]
