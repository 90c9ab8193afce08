"""MarkovAnomalyDetector on incidents and heartbeats that people labelled.

    .venv/bin/python scripts/benchmark_alarms.py NAB_FOLDER ECG_FOLDER

NAB_FOLDER holds CSV files of the Numenta Anomaly Benchmark, and a windows.json that maps each
file's name to its labelled windows, as [first row, last row] counted from 0. ECG_FOLDER holds
records of the MIT-BIH Arrhythmia Database with their .atr files.
"""

import json
from pathlib import Path

import click
import numpy as np
import pandas as pd
import wfdb
from scipy.stats import rankdata

from stream_mc import MarkovAnomalyDetector
from stream_mc._common.arrays import Flags, Floats

MISS_WEIGHT, FALSE_ALARM_WEIGHT = 1.0, 0.11  # NAB's standard profile; a hit weighs 1
PROBATION, LONGEST_PROBATION = 0.15, 750
PART_SECONDS, SETTLING_SECONDS = 900, 30
FEWEST_BEATS = 20
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


def scaled_sigmoid(position: Floats) -> Floats:
    """NAB's worth of an alarm, by its distance past a window's end in window lengths."""
    return np.where(position > 3, -1.0, -np.tanh(2.5 * position))


def tally(alarm: Flags, windows: list[list[int]]) -> dict[str, float]:
    """One file's raw NAB score. Only the earliest alarm in a window counts."""
    times = np.flatnonzero(alarm)
    times = times[times >= min(int(PROBATION * len(alarm)), LONGEST_PROBATION)]
    costs, hits = np.full(len(times), -1.0), []
    for first, last in sorted(windows):
        inside = (first <= times) & (times <= last)
        costs[inside] = 0
        costs[times > last] = scaled_sigmoid((times[times > last] - last) / (last - first))
        if inside.any():
            hits.append((times[inside][0] - last - 1) / (last - first + 1))
    reward = scaled_sigmoid(np.array(hits)).sum() / scaled_sigmoid(np.array(-1.0))
    raw = reward - MISS_WEIGHT * (len(windows) - len(hits)) + FALSE_ALARM_WEIGHT * costs.sum()
    return {"raw": raw, "windows": len(windows), "hits": len(hits), "false": (costs < 0).sum()}


def nab_table(folder: Path, blank: MarkovAnomalyDetector) -> pd.DataFrame:
    """Scores run from 0 for silence to 100 for an alarm as each window opens, and no other."""
    labels = json.loads((folder / "windows.json").read_text())
    files = pd.DataFrame(
        tally(blank.clone().replay(pd.read_csv(folder / name)["value"]).alarm, labels[name])
        for name in sorted(labels)
    )
    parts = {"1st, 3rd, …": files[::2], "2nd, 4th, …": files[1::2], "all": files}
    table = pd.DataFrame({name: part.sum() for name, part in parts.items()}).T
    silence = -MISS_WEIGHT * table["windows"]
    score = 100 * (table.pop("raw") - silence) / (table["windows"] - silence)
    return table.astype(int).assign(score=score.round(1))


def ventricular_auroc(score: Floats, times: Floats, kinds: Floats, rate: int) -> float:
    """Ranks beats by the mean score from 0.1 s before them to 0.2 s after."""
    usable = np.isin(kinds, list("NLRV")) & (times > SETTLING_SECONDS * rate)
    usable &= times + rate // 5 <= len(score)
    is_ventricular = kinds[usable] == "V"
    ventricular, normal = is_ventricular.sum(), (~is_ventricular).sum()
    if min(ventricular, normal) < FEWEST_BEATS:
        return np.nan
    ranks = rankdata([score[t - rate // 10 : t + rate // 5].mean() for t in times[usable]])
    return float(ranks[is_ventricular].mean() - (ventricular + 1) / 2) / normal


def ecg_table(folder: Path, blank: MarkovAnomalyDetector) -> pd.DataFrame:
    """Lead MLII in two parts of 15 minutes, each with a new detector."""
    rows: dict[str, dict[str, float]] = {}
    for path in sorted(folder.glob("*.atr")):
        name = str(path.with_suffix(""))
        record, beats = wfdb.rdrecord(name, channel_names=["MLII"]), wfdb.rdann(name, "atr")
        if record.p_signal is None:
            continue
        rate, row = int(record.fs), rows.setdefault(path.stem, {})
        for part, start in ("first", 0), ("second", PART_SECONDS * rate):
            run = blank.clone().replay(record.p_signal[start : start + PART_SECONDS * rate, 0])
            auroc = ventricular_auroc(run.score, beats.sample - start, np.array(beats.symbol), rate)
            row |= {f"{part} AUROC": auroc, f"{part} alarms": run.alarm.sum()}
    table = pd.DataFrame(rows).T
    table.loc["mean"] = table.mean()
    return table.round(3)


@click.command(help=__doc__)
@click.argument("nab_folder", type=FOLDER)
@click.argument("ecg_folder", type=FOLDER)
@click.option("--sensitivity", default=1.0, show_default=True)
def main(nab_folder: Path, ecg_folder: Path, sensitivity: float) -> None:
    blank = MarkovAnomalyDetector(sensitivity=sensitivity)
    click.echo(f"NAB files, in name order\n{nab_table(nab_folder, blank)}\n")
    click.echo(f"Ventricular beats\n{ecg_table(ecg_folder, blank).to_string()}\n")
    noises = np.random.default_rng(0).normal(size=(20, 200_000))
    alarms = np.array([blank.clone().replay(y).alarm for y in noises])
    early, late = alarms[:, :20_000].sum(1).mean(), alarms[:, 20_000:].sum(1).mean()
    click.echo(
        f"Alarms on Gaussian noise: {early:.1f} in 20,000 samples, {late:.1f} in 180,000 more"
    )


if __name__ == "__main__":
    main()
