"""A file, a pipe and Kafka messages are one engine: the same rows get the same results."""

import io
import json
from collections import namedtuple
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_mc.cli import main
from stream_mc.config import read_config
from stream_mc.kafka.partition import Partition
from stream_mc.kafka.state import SnapshotStore

Record = namedtuple("Record", "offset key value timestamp", defaults=[0])
Row = namedtuple("Row", "key time value")

SETTINGS = {
    "none": "",
    "a step": "[time]\nstep = 60\n[alarms]\nenabled = true\n",
    "a period": '[model]\nperiod = "5min"\n[forecast]\nhorizon = 2\n',
    "labels": '[model]\nkind = "classifier"\n[time]\nstep = 60\n',
}
FEW_KEYS = "[recording]\nmax_keys = 3\n[kafka]\nmax_keys = 3\n"
COLUMNS = ["prediction", "lower", "upper", "surprise", "late", "score", "alarm"]


@st.composite
def messy_rows(draw):
    """Keys that each keep their own time, with blank, repeated, late, wrong and absent rows."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    now, rows = dict.fromkeys("abcde", 1_700_000_000), []
    for key in rng.choice(list(now), draw(st.integers(20, 150)), p=[0.5, 0.3, 0.1, 0.05, 0.05]):
        fault = rng.choice(["none"] * 25 + ["blank", "extra", "repeat", "late", "wrong", "gap"])
        fault = fault if len(rows) > 5 else "none"
        now[key] += {"repeat": 0, "late": 0, "gap": 60 * int(rng.integers(2, 30))}.get(fault, 60)
        if fault == "extra":
            rows.append(Row(key, now[key] - 1, None))
        time = now[key] + {"late": -180, "wrong": 86_400}.get(fault, 0)
        rows.append(Row(key, time, None if fault == "blank" else int(rng.integers(5))))
    return rows


def cut(items, data):
    places = data.draw(st.sets(st.integers(0, len(items)), max_size=12))
    return [items[a:b] for a, b in pairwise(sorted({0, *places, len(items)}))]


class Pipe(io.BytesIO):
    def __init__(self, pieces):
        super().__init__()
        self.pieces = iter(pieces)

    def read1(self, size):
        return next(self.pieces, b"")


def replayed(source, config, stdin=None):
    flags = f"--config {config} --key key --column value --output - --format jsonl"
    result = CliRunner().invoke(main, ["replay", str(source), *flags.split()], stdin)
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in result.stdout.splitlines()]


def consumed(rows, config, labels, data):
    """The worker is replaced after each batch, by one that has only the state topic."""
    values = [str(row.value) if labels and row.value is not None else row.value for row in rows]
    records = [
        Record(i, row.key.encode(), json.dumps({"time": row.time, "value": value}).encode())
        for i, (row, value) in enumerate(zip(rows, values, strict=True))
    ]
    topic, answers = [], {}
    for batch in cut(records, data):
        store = SnapshotStore()
        for write in topic:
            store.read(*write)
        partition = Partition(read_config(config), 0, 1, 0, store)
        if manifest := store.take_manifest(partition.identity):
            list(partition.restore(manifest))
        partition.replay(records[partition.position : batch[0].offset], batch[0].offset)
        answers |= partition.answer(batch, batch[-1].offset + 1).answers
        topic += partition.checkpoint(0) if data.draw(st.booleans()) else []
    return [json.loads(answers[i][1]) for i in range(len(rows))]


@pytest.mark.parametrize("name", SETTINGS)
@settings(max_examples=8)
@given(rows=messy_rows(), data=st.data())
def test_every_source_gives_the_same_results(name, tmp_path_factory, rows, data):
    folder = tmp_path_factory.mktemp("sources")
    (config := folder / "a.toml").write_text(SETTINGS[name] + FEW_KEYS)
    lines = [b"key,time,value\n"]
    lines += [f"{key},{time},{'' if y is None else y}\n".encode() for key, time, y in rows]
    (file := folder / "a.csv").write_bytes(b"".join(lines))

    from_file = replayed(file, config)
    assert len(from_file) == len(rows)
    assert replayed("-", config, Pipe(map(b"".join, cut(lines, data)))) == from_file
    for row, answer in zip(from_file, consumed(rows, config, name == "labels", data), strict=True):
        for column in row.keys() & COLUMNS:
            assert [row[column]] == answer[column], (row, column)
        if row.get("forecast") is not None:
            due = pd.Timestamp(row["forecast_time"]).timestamp() if row["forecast_time"] else None
            ahead = answer["forecast"]
            assert row["forecast"] == ahead["prediction"][-1]
            assert due == (ahead["time"] and pytest.approx(ahead["time"][-1], abs=1e-3))
