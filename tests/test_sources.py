"""A file, a frame, a pipe and Kafka messages are one engine: the same rows get the same results."""

import io
import json
from collections import namedtuple
from itertools import pairwise, product

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import stream_mc
from stream_mc.cli import main
from stream_mc.config import read_config
from stream_mc.kafka.partition import InputPartition as Partition
from stream_mc.messages.state import SnapshotStore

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


def replayed(source, config, stdin=None, command="replay"):
    flags = f"--config {config} --key key --column value --output - --format jsonl"
    result = CliRunner().invoke(main, [command, str(source), *flags.split()], stdin)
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
    as_they_came = replayed("-", config, Pipe(map(b"".join, cut(lines_of(rows), data))))
    assert_answers_agree(as_they_came, consumed(rows, config, name == "labels", data))

    # A file is first put in order of time. So the others are given its rows in that order.
    (file := folder / "a.csv").write_bytes(b"".join(lines_of(rows)))
    from_file = replayed(file, config)
    ordered = [Row(own["channel"], unix(own["time"]), own["value"]) for own in from_file]
    assert {row[:2] for row in ordered} == {row[:2] for row in rows}
    assert replayed("-", config, Pipe(map(b"".join, cut(lines_of(ordered), data)))) == from_file
    assert_answers_agree(from_file, consumed(ordered, config, name == "labels", data))


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=12)
@given(seed=st.integers(0, 10**6), period=st.sampled_from([None, "12min"]), data=st.data())
def test_every_source_gives_the_same_forecast(tmp_path_factory, seed, period, data):
    """Rows are absent, blank or sent again. All but the topic also get them in shuffled parts."""
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("sources")
    rows = []
    for minute, key in product(range(150), "ab"):
        fault = rng.choice(["none"] * 30 + ["absent", "blank"]) if 8 < minute < 149 else "none"
        value = round(np.sin(minute * np.pi / 6) + rng.normal(0, 0.1), 4)
        if fault != "absent":
            rows.append(Row(key, 1_700_000_040 + 60 * minute, None if fault == "blank" else value))
    parts = [rows[max(start - 8, 0) : start + 80] for start in range(0, len(rows), 80)]
    joined = [row for part in data.draw(st.permutations(parts)) for row in part]
    model = f'[model]\nperiod = "{period}"\n' if period else ""
    (config := folder / "a.toml").write_text(f'{model}[forecast]\nhorizon = "5min"\nabove = 1\n')
    (file := folder / "a.csv").write_bytes(b"".join(lines_of(joined)))

    from_file = replayed(file, config, command="forecast")
    pipe = Pipe(map(b"".join, cut(lines_of(joined), data)))
    assert replayed("-", config, pipe, "forecast") == from_file
    printed = pd.DataFrame(from_file).assign(time=lambda own: own.time.map(unix))
    frame = pd.DataFrame(joined).astype({"value": float})
    returned = stream_mc.forecast(frame, "5min", time="time", key="key", period=period, above=1)
    assert_frame_equal(returned, printed, check_dtype=False, check_exact=True)
    latest = {own["key"]: own["forecast"] for own in consumed(rows, config, False, data)}
    for key, own in printed.groupby("key"):
        own = own.rename(columns={"forecast": "prediction"})
        assert latest[key] == own[list(latest[key])].to_dict("list")


def unix(text):
    return round(pd.Timestamp(text).timestamp())


def lines_of(rows):
    lines = (f"{key},{time},{'' if y is None else y}\n".encode() for key, time, y in rows)
    return [b"key,time,value\n", *lines]


def assert_answers_agree(rows, answers):
    for row, answer in zip(rows, answers, strict=True):
        for column in row.keys() & COLUMNS:
            assert [row[column]] == answer[column], (row, column)
        if row.get("forecast") is not None:
            due = pd.Timestamp(row["forecast_time"]).timestamp() if row["forecast_time"] else None
            ahead = answer["forecast"]
            assert row["forecast"] == ahead["prediction"][-1]
            assert due == (ahead["time"] and pytest.approx(ahead["time"][-1], abs=1e-3))
