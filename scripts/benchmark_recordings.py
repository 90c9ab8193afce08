"""Peak memory of `stream-mc replay` on a long recording, beside that on a tenth of it.

The recordings repeat the bundled ECG, and take 0.7 GB of the temporary folder. The model is the
binned chain of `configs/paper.toml`, so that the time goes on reading and writing.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from measuring import print_table

from stream_mc import example_ecg

ROWS = 10_000_000
LEADS, RATE, DAY = 12, 250, 86_400
CONFIG = Path(__file__).parents[1] / "configs" / "paper.toml"
ECG = example_ecg()


def write_text(folder: Path, share: float) -> list[str]:
    """Timestamped rows, whose predictions are written out too."""
    path, rows = folder / "log.csv", round(ROWS * share)
    schema = pa.schema({"time": pa.timestamp("ms"), "ecg": pa.float64()})
    with pa.csv.CSVWriter(path, schema) as writer:
        for start in range(0, rows, len(ECG)):
            numbers = np.arange(start, min(start + len(ECG), rows))
            times = np.datetime64("2024-01-01", "ms") + numbers * (1000 // RATE)
            writer.write(pa.table([times, ECG[: len(numbers)]], schema=schema))
    return [str(path), "--output", os.devnull]


def write_wfdb(folder: Path, share: float) -> list[str]:
    frames = round(RATE * DAY * share)
    leads = np.column_stack([np.roll(ECG, 1000 * lead) for lead in range(LEADS)])
    digital = (leads * 200).round().astype("<i2")
    with (folder / "day.dat").open("wb") as file:
        for start in range(0, frames, len(digital)):
            file.write(digital[: frames - start].tobytes())
    signals = "".join(f"day.dat 16 200/mV 16 0 0 0 0 lead{lead + 1}\n" for lead in range(LEADS))
    (folder / "day.hea").write_text(f"day {LEADS} {RATE} {frames}\n{signals}")
    return [str(folder / "day.hea"), "--column", "all"]


def measure(arguments: list[str]) -> tuple[int, float, float]:
    """The samples, the seconds with start-up, and the peak resident memory in MiB."""
    program = Path(sys.executable).with_name("stream-mc")
    command = [program, "replay", *arguments, "--config", CONFIG, "--json"]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as run:
        summary = run.stdout.read()
        _, status, usage = os.wait4(run.pid, 0)
    if status:
        sys.exit("the replay failed")
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return json.loads(summary)["samples"], time.perf_counter() - started, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="the share of the full size")
    scale = parser.parse_args().scale
    rows = [["Recording", "Samples", "Seconds", "Peak memory (MiB)"]]
    with tempfile.TemporaryDirectory() as folder:
        measure(write_text(Path(folder), 1e-4))  # compiling takes memory of its own
        for name, write in [("Text, with output", write_text), ("12-lead WFDB", write_wfdb)]:
            for share in (scale / 10, scale):
                samples, seconds, peak = measure(write(Path(folder), share))
                rows.append([name, f"{samples:,}", f"{seconds:.1f}", f"{peak:.0f}"])
    print_table(*rows)


if __name__ == "__main__":
    main()
