"""MarkovAnomalyDetector on faults, incidents and heartbeats that people labelled, and on noise.

Each folder is optional:

\b
--tsb-ad  TSB-AD-U or TSB-AD-M, as linked from github.com/TheDatumOrg/TSB-AD. Its own code
          scores it, and is installed with `pip install --no-deps TSB-AD`.
--skab    `data` in github.com/waico/SKAB
--nab     CSV files from `data` in github.com/numenta/NAB, and a windows.json that maps each
          file's name to its labelled windows, as [first row, last row] counted from 0
--ecg     Records with their .atr files, from physionet.org/content/mitdb
"""

import json
import time
from pathlib import Path
from typing import Any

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
SKAB_TRAINING = 400
SKAB_CHOSEN_ON = {
    *(f"valve1/{n}" for n in range(0, 16, 2)),
    *(f"valve2/{n}" for n in range(0, 4, 2)),
    *(f"other/{n}" for n in range(1, 15, 2)),
}
"""The runs on which the detector's constants were chosen."""
NAB_CHOSEN_ON = """
TravelTime_387 Twitter_volume_AMZN Twitter_volume_CVS Twitter_volume_GOOG Twitter_volume_KO
Twitter_volume_UPS ec2_cpu_utilization_24ae8d ec2_cpu_utilization_5f5533
ec2_cpu_utilization_825cc2 ec2_cpu_utilization_c6585a ec2_disk_write_bytes_1ef3de
ec2_network_in_257a54 elb_request_count_8c0756 exchange-2_cpm_results exchange-3_cpm_results
exchange-4_cpm_results iio_us-east-1_i-a2eb1cd9_NetworkIn machine_temperature_system_failure
nyc_taxi occupancy_6005 rds_cpu_utilization_e47b3b rogue_agent_key_hold speed_6005 speed_t4013
""".split()  # noqa: SIM905
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


def tsb_ad_series(path: Path, blank: MarkovAnomalyDetector) -> dict[str, Any]:
    """An alarm is true within the series' own window of an incident."""
    from TSB_AD.evaluation.basic_metrics import generate_curve
    from TSB_AD.utils.slidingWindows import find_length_rank

    rows = pd.read_csv(path).dropna()
    label = rows.pop("Label").to_numpy(int)
    run, window = blank.clone().replay(rows), find_length_rank(rows.to_numpy()[:, :1])
    edges = np.flatnonzero(np.diff(label, prepend=0, append=0)).reshape(-1, 2)
    spans = [slice(max(start - window, 0), stop + window) for start, stop in edges]
    is_healthy = np.ones(len(label), bool)
    for span in spans:
        is_healthy[span] = False
    return {
        "family": path.stem.split("_")[1],
        "series": 1,
        "VUS-PR": generate_curve(label, run.score, window)[-1],
        "incidents": len(spans),
        "with an alarm": sum(run.alarm[span].any() for span in spans),
        "healthy rows": is_healthy.sum(),
        "false alarms": run.alarm[is_healthy].sum(),
    }


def tsb_ad_table(folder: Path, blank: MarkovAnomalyDetector) -> pd.DataFrame:
    if not (paths := sorted(folder.glob("*.csv"))):
        raise click.UsageError(f"{folder} holds no series, such as 001_NAB_id_1_….csv")
    sums = pd.DataFrame(tsb_ad_series(path, blank) for path in paths).groupby("family").sum()
    sums.loc["all"] = sums.sum()
    sums["VUS-PR"] /= sums["series"]
    sums["with an alarm"] /= sums["incidents"]
    sums["false in 10,000 rows"] = 1e4 * sums.pop("false alarms") / sums.pop("healthy rows")
    return sums.round(3)


def skab_run(path: Path, blank: MarkovAnomalyDetector) -> dict[str, int]:
    """One run's rows after its first 400, as the leaderboard counts them."""
    rows = pd.read_csv(path, sep=";", index_col="datetime")
    run = blank.clone().replay(rows.drop(columns=["anomaly", "changepoint"], errors="ignore"))
    flagged = run.score[SKAB_TRAINING:] >= 0.5
    faulty = np.asarray(rows.get("anomaly", np.zeros(len(rows))))[SKAB_TRAINING:] > 0
    return {
        "runs": 1,
        "alarms": run.alarm.sum(),
        "faulty": faulty.sum(),
        "healthy": (~faulty).sum(),
        "missed": (faulty & ~flagged).sum(),
        "false": (flagged & ~faulty).sum(),
    }


def skab_table(folder: Path, blank: MarkovAnomalyDetector) -> pd.DataFrame:
    """F1, and the percentages of healthy rows flagged (FAR) and of faulty ones missed (MAR)."""
    paths = {f"{path.parent.name}/{path.stem}": path for path in sorted(folder.glob("*/*.csv"))}
    if not paths:
        raise click.UsageError(f"{folder} holds no runs, such as valve1/0.csv")
    runs = pd.DataFrame({name: skab_run(path, blank) for name, path in paths.items()}).T
    has_fault, is_chosen_on = runs["faulty"] > 0, runs.index.isin(SKAB_CHOSEN_ON)
    parts = {
        "constants chosen on": runs[has_fault & is_chosen_on],
        "held out": runs[has_fault & ~is_chosen_on],
        "all with a fault": runs[has_fault],
        "fault-free": runs[~has_fault],
    }
    sums = pd.DataFrame({name: part.sum() for name, part in parts.items() if len(part)}).T
    hits = sums["faulty"] - sums["missed"]
    return sums[["runs", "alarms"]].assign(
        F1=(2 * hits / (2 * hits + sums["missed"] + sums["false"])).round(3),
        FAR=(100 * sums["false"] / sums["healthy"]).round(1),
        MAR=(100 * sums["missed"] / sums["faulty"]).round(1),
    )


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
    is_chosen_on = np.isin([Path(name).stem for name in sorted(labels)], NAB_CHOSEN_ON)
    parts = {"constants chosen on": files[is_chosen_on], "held out": files[~is_chosen_on]}
    table = pd.DataFrame({name: part.sum() for name, part in parts.items() if len(part)}).T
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


def ventricular_alarms(
    y: Floats, beats: wfdb.Annotation, rate: int, blank: MarkovAnomalyDetector
) -> dict[str, float]:
    """The beats with evidence, after the first half's longest stretch of only normal ones."""
    kinds = np.array(beats.symbol)
    odd = np.r_[0, beats.sample[~np.isin(kinds, list("NLR+"))]]
    longest = np.diff(odd[odd < len(y) / 2], append=len(y) // 2).argmax()
    start = odd[longest] + rate // 2
    stop = min([*odd[longest + 1 :], len(y) // 2]) - rate // 2
    counts: dict[str, float] = {"healthy seconds": (stop - start) / rate}
    for name, after in ("learning", None), ("frozen", stop - start):
        is_evidence = blank.clone({"freeze_after": after}).replay(y[start:]).score >= 0.5
        for kind in "VN":
            times = beats.sample[(kinds == kind) & (beats.sample > stop)] - start
            counts[kind] = len(times)
            found = (is_evidence[t - rate // 10 : t + rate // 5].any() for t in times)
            counts[f"{kind} {name}"] = sum(found)
    return counts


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
        row |= ventricular_alarms(record.p_signal[:, 0], beats, rate, blank)
    table = pd.DataFrame(rows).T
    table.loc["mean"] = table.mean()
    return table.round(3)


def channel_costs(blank: MarkovAnomalyDetector) -> pd.DataFrame:
    costs = {}
    for count in 1, 8, 64, 256:
        rows = dict(enumerate(np.random.default_rng(0).normal(size=(count, 20_000))))
        detector, began = blank.clone(), time.process_time()
        detector.replay(rows)
        costs[count] = (time.process_time() - began) / 20_000 * 1e6, detector.nbytes / 2**20
    return pd.DataFrame(costs, ["microseconds a row", "MiB"]).round(1)


@click.command(help=__doc__)
@click.option("--tsb-ad", type=FOLDER, multiple=True)
@click.option("--skab", type=FOLDER)
@click.option("--nab", type=FOLDER)
@click.option("--ecg", type=FOLDER)
@click.option("--sensitivity", default=1.0, show_default=True)
def main(
    tsb_ad: list[Path], skab: Path | None, nab: Path | None, ecg: Path | None, sensitivity: float
) -> None:
    blank = MarkovAnomalyDetector(sensitivity=sensitivity)
    for title, table, folder in [
        *((own.name, tsb_ad_table, own) for own in tsb_ad),
        ("SKAB runs", skab_table, skab),
        ("NAB files", nab_table, nab),
        ("Ventricular beats", ecg_table, ecg),
    ]:
        if folder:
            click.echo(f"{title}\n{table(folder, blank).to_string()}\n")
    noises = np.random.default_rng(0).normal(size=(20, 200_000))
    alarms = np.array([blank.clone().replay(y).alarm for y in noises])
    early, late = alarms[:, :20_000].sum(1).mean(), alarms[:, 20_000:].sum(1).mean()
    click.echo(
        f"Alarms on Gaussian noise: {early:.1f} in 20,000 samples, {late:.1f} in 180,000 more"
    )

    click.echo(f"\nThe cost of channels\n{channel_costs(blank).to_string()}")


if __name__ == "__main__":
    main()
