"""`stream-mc replay`, as users run it. Most tests take the binned chain, which is quick."""

import csv
import gzip
import io
import json
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal

import stream_mc
from stream_mc.cli import main
from stream_mc.data import ECG_HEADER
from stream_mc.jobs import replay as replaying
from stream_mc.jobs.totals import Totals
from stream_mc.recordings.formats import lines
from stream_mc.stream.loading import load_contents
from tests.recordings.reading import read_exactly

ROOT = Path(__file__).parents[2]
BINNED = "--config binned.toml"
Y = np.round(np.sin(np.arange(300) / 4) + np.random.default_rng(0).normal(0, 0.1, 300), 3)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("binned.toml").write_text('[model]\nkind = "binned"\nlow = -2\nhigh = 2\n')
    write("a.csv", y=Y)


def write(name, **columns):
    pd.DataFrame(columns).to_csv(name, index=False)


def binned():
    return stream_mc.BinnedMarkovForecaster(-2, 2)


def invoke(arguments, stdin=None):
    return CliRunner().invoke(
        main, ["replay", *shlex.split(arguments)], stdin, catch_exceptions=False
    )


def replay(arguments, stdin=None):
    """The output, and the summary of each channel."""
    result = invoke(f"{arguments} --output out.csv --json", stdin)
    assert result.exit_code == 0, result.stderr
    return read_exactly("out.csv"), json.loads(result.stdout)["channels"]


def refusal(arguments, stdin=None):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = invoke(arguments, stdin)
    assert result.exit_code in (1, 2)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
    return result.stderr.splitlines()[-1]


def minutes(numbers):
    return pd.Timestamp("2024-05-01") + pd.to_timedelta(np.asarray(numbers), "min")


def test_the_output_and_the_summary_are_what_the_model_gives():
    out, (summary,) = replay("a.csv")
    run = stream_mc.MarkovForecaster().replay(Y, quantiles=(0.05, 0.95))
    assert list(out) == ["index", "value", "prediction", "lower", "upper", "surprise"]
    assert_array_equal(
        out, np.column_stack([range(300), Y, run.point, run.quantiles, run.surprise])
    )
    assert summary["mae"] == pytest.approx(np.abs(Y - run.point)[1:].mean())
    assert summary["baseline_mae"] == pytest.approx(np.abs(np.diff(Y)).mean())
    assert summary["coverage"] == pytest.approx(out.value.between(out.lower, out.upper)[1:].mean())


def test_the_papers_experiment(ecg):
    result = invoke(f"{ECG_HEADER} --config {ROOT}/configs/paper.toml")
    error = np.abs(stream_mc.BinnedMarkovForecaster(-3.5, 3.7).replay(ecg).point - ecg)[1:].mean()
    assert "Reading 'MLII' (mV, 360 Hz)" in result.stderr
    assert re.search(rf"mean abs\. error +{error:.4g} mV", result.stdout)


@pytest.mark.parametrize(
    ("name", "reader"),
    [
        ("b.jsonl", lambda name: pd.read_json(name, lines=True, precise_float=True)),
        ("b.parquet", pd.read_parquet),
        ("b.CSV.gz", lambda name: read_exactly(gzip.open(name))),  # noqa: SIM115
    ],
)
def test_each_format_holds_the_same_rows(name, reader):
    times = minutes(np.arange(300) / 8)
    write("a.csv", time=times, y=np.where(np.arange(300) == 9, np.nan, Y))
    expected, _ = replay(f"a.csv {BINNED}")
    invoke(f"a.csv {BINNED} --output {name}")
    found = reader(name)
    assert list(pd.to_datetime(found.pop("time"), format="ISO8601")) == list(times)
    assert_array_equal(found, expected.drop(columns="time"))


def test_channels_and_files_get_a_model_each(monkeypatch):
    monkeypatch.setattr(lines, "PIECE_BYTES", 512)
    monkeypatch.setattr(replaying, "FILES_AT_ONCE", 1)
    write("b.csv", time=minutes(range(300)), u=-Y, v=Y[::-1])
    out, summaries = replay(f"a.csv b.csv --column all {BINNED} --save m.npz")
    signals = {"a:y": Y, "b:u": -Y, "b:v": Y[::-1]}
    assert (
        [summary["channel"] for summary in summaries]
        == list(stream_mc.load("m.npz"))
        == list(signals)
    )
    for name, values in signals.items():
        assert_array_equal(out[out.channel == name].prediction, binned().replay(values).point)


def test_keys_get_a_model_each_and_rows_keep_their_order():
    keys = np.random.default_rng(1).choice(["p", "q", "r"], 300)
    write("a.csv", pump=keys, y=Y)
    out, _ = replay(f"a.csv --key pump {BINNED}")
    assert (list(out.channel), list(out.value)) == (list(keys), list(Y))
    for key in "pqr":
        assert_array_equal(out.prediction[keys == key], binned().replay(Y[keys == key]).point)


def test_saved_keys_go_on_and_new_ones_start_fresh():
    write("a.csv", pump=["p", "q"] * 150, y=Y)
    write("b.csv", pump=["q", "r"] * 150, y=Y)
    replay(f"a.csv --key pump {BINNED} --save m.npz")
    replay("b.csv --key pump --load m.npz --save m.npz")
    learned = {key: model.n_samples for key, model in stream_mc.load("m.npz").items()}
    assert learned == {"p": 150, "q": 300, "r": 150}


def test_keys_are_bounded_in_number():
    write("a.csv", pump=np.repeat(list("pqr"), 100), y=Y)
    Path("binned.toml").write_text(Path("binned.toml").read_text() + "[recording]\nmax_keys = 2")
    assert "--max-keys 2: 1." in invoke(f"a.csv --key pump {BINNED}").stderr


def test_names_stay_text_in_a_spreadsheet_and_a_terminal():
    keys = ["=1+1", '@a,"b"', "\x1b[2J", "-5"]
    write("a.csv", pump=keys * 75, y=Y)
    result = invoke(f"a.csv --key pump {BINNED} --output out.csv")
    rows = list(csv.DictReader(io.StringIO(Path("out.csv").read_text())))
    assert [row["channel"] for row in rows[:4]] == ["'=1+1", '\'@a,"b"', "\x1b[2J", "-5"]
    assert r"\x1b[2J" in result.stdout
    invoke(f"a.csv --key pump {BINNED} --output out.jsonl")
    assert list(pd.read_json("out.jsonl", lines=True).channel[:4]) == keys


def test_a_saved_model_goes_on_bit_for_bit():
    write("first.csv", y=Y[:100])
    write("second.csv", other=Y[100:])
    replay(f"first.csv {BINNED} --save m.npz")
    expected = binned().replay(Y).point[100:]
    assert_array_equal(replay("second.csv --load m.npz")[0].prediction, expected)
    stream_mc.load("m.npz").save("bare.npz")
    assert_array_equal(replay("second.csv --load bare.npz")[0].prediction, expected)


def test_a_frozen_model_replays():
    replay(f"a.csv {BINNED} --save m.npz")
    assert CliRunner().invoke(main, ["reduce", "m.npz", "--output", "f.npz"]).exit_code == 0
    expected = stream_mc.load("f.npz").replay(Y).point
    assert_array_equal(replay("a.csv --load f.npz --save g.npz")[0].prediction, expected)
    write("b.csv", pump=["p"] * 300, y=Y)
    replay("b.csv --key pump --load f.npz --save g.npz")
    write("b.csv", pump=["q"] * 300, y=Y)
    assert replay("b.csv --key pump --load g.npz")[0].prediction[1:].notna().all()


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"time": minutes(range(0, 1500, 5)), "y (V)": Y}, "0.00333333 Hz, but the model"),
        ({"time": minutes(range(300)), "y (mV)": Y}, "is in mV, but the model in m.npz learned V"),
    ],
)
def test_a_saved_model_refuses_another_rate_or_unit(columns, cause):
    write("a.csv", **{"time": minutes(range(300)), "y (V)": Y})
    replay(f"a.csv {BINNED} --save m.npz")
    write("b.csv", **columns)
    assert cause in refusal("b.csv --load m.npz")


def test_gaps_and_repeats():
    write("a.csv", time=minutes([0, 1, 2, 2, 3, 7, 8]), y=Y[:7])
    out, (summary,) = replay(f"a.csv {BINNED} --step 1min")
    on_grid = binned().replay([*Y[:3], Y[4], *[np.nan] * 3, *Y[5:7]]).point
    assert_array_equal(out.prediction, on_grid[[0, 1, 2, 3, 3, 7, 8]])
    assert (list(np.flatnonzero(out.late)), summary["gaps"], summary["late"]) == ([3], 3, 1)
    out, (summary,) = replay(f"a.csv {BINNED}")
    assert_array_equal(out.prediction, binned().replay(Y[:7]).point)
    assert (summary["irregular"], summary["late"]) == (2, 0)


def test_a_period_follows_the_times():
    kept = np.delete(np.arange(300), range(100, 107))
    write("a.csv", time=minutes(5 * kept), y=Y[kept])
    assert "The period is 24 steps of 5min" in invoke("a.csv --period 2h").stderr
    with_gap = np.where(np.isin(np.arange(300), kept), Y, np.nan)
    expected = stream_mc.MarkovForecaster(period=24).replay(with_gap).point[kept]
    assert_array_equal(replay("a.csv --period 2h")[0].prediction, expected)


def test_times_that_start_over_lose_nothing_and_keep_the_phase():
    write("a.csv", time=minutes(range(300)), y=Y)
    replay("a.csv --period 24 --save m.npz")
    write("a.csv", time=minutes(range(-480, -180)), y=Y)
    out, (summary,) = replay("a.csv --load m.npz")
    model = stream_mc.load("m.npz")
    model.skip(-300 % 24)
    assert summary["late"] == 0
    assert_array_equal(out.prediction, model.replay(Y).point)


def test_inputs_reach_the_model():
    u = np.random.default_rng(2).normal(size=300).round(2)
    write("a.csv", u=u, y=Y)
    for flag, known in [("--input", np.r_[np.nan, u[:-1]]), ("--known-ahead", u)]:
        expected = stream_mc.MarkovForecaster().replay(Y, {"u": known}).point
        assert_array_equal(replay(f"a.csv {flag} U")[0].prediction, expected)
    assert "does not declare the input 'u'" in refusal(f"a.csv --input u {BINNED}")


def test_a_saved_model_asks_how_its_inputs_are_timed():
    write("a.csv", u=Y[::-1], y=Y)
    replay("a.csv --known-ahead u --save m.npz")
    assert "has the input 'u'; name it" in refusal("a.csv --load m.npz")
    expected = stream_mc.load("m.npz").replay(Y, {"u": Y[::-1]}).point
    assert_array_equal(replay("a.csv --load m.npz --known-ahead u")[0].prediction, expected)


def test_a_horizon_adds_forecasts_with_their_times():
    write("a.csv", time=minutes(range(40)), y=Y[:40])
    out, (summary,) = replay(f"a.csv {BINNED} --horizon 3 --step 60")
    model, expected = binned(), []
    for value in Y[:40]:
        model.learn_one(value)
        expected.append(model.forecast(3)[-1])
    assert_array_equal(out.forecast, expected)
    assert list(pd.to_datetime(out.forecast_time)) == list(minutes(range(3, 43)))
    assert summary["horizon_mae"] == pytest.approx(np.abs(Y[3:40] - expected[:-3]).mean())
    assert summary["horizon_baseline_mae"] == pytest.approx(np.abs(Y[3:40] - Y[:37]).mean())


def test_labels():
    states = ["idle", "run", "run", "stop"] * 50
    write("a.csv", time=minutes(range(200)), state=states)
    out, (summary,) = replay("a.csv --labels --save m.npz")
    run = stream_mc.MarkovClassifier().replay(states)
    assert list(out.prediction[1:]) == list(run.point[1:])
    assert summary["accuracy"] == pytest.approx(np.mean(run.point[1:] == states[1:]))
    assert summary["bits"] == pytest.approx(np.nanmean(run.surprise))
    assert replay("a.csv --load m.npz --time none")[1][0]["accuracy"] == 1


def test_alarms_are_written_and_listed():
    values = np.random.default_rng(3).normal(size=3000).round(3)
    values[2500] = 60
    write("a.csv", time=minutes(range(3000)), y=values)
    out, (summary,) = replay(f"a.csv {BINNED} --alarms")
    watch = stream_mc.MarkovAnomalyDetector().replay(values)
    assert_array_equal(out[["score", "alarm"]], np.column_stack([watch.score, watch.alarm]))
    episode = next(episode for episode in summary["episodes"] if episode["index"] == 2500)
    assert episode["time"] == "2024-05-02T17:40:00"
    assert episode["evidence"] == out.evidence[2500] == watch.evidence[2500]
    assert "2500   2024-05-02T17:40:00" in invoke(f"a.csv {BINNED} --alarms").stdout


def test_the_report_and_the_watch_are_fed():
    write("a.csv", tank=Y)
    result = invoke(f"a.csv {BINNED} --report r.html --watch")
    assert '"tank"' in Path("r.html").read_text()
    assert "tank" in result.stderr.split("\n", 1)[1]


def test_speed_paces_by_the_times(monkeypatch):
    class Time:
        now = 0.0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

    monkeypatch.setattr(replaying, "time", clock := Time())
    assert "pass --step" in refusal(f"a.csv {BINNED} --speed 10")
    out, _ = replay(f"a.csv {BINNED} --speed 10 --step 0.5")
    assert clock.now == pytest.approx(299 * 0.5 / 10, abs=0.1)
    assert_array_equal(out.prediction, binned().replay(Y).point)


@pytest.mark.parametrize(
    "flags",
    [
        "--output a.csv",
        "--output link.csv",
        "--save a.csv",
        "--report binned.toml",
        "--output x.csv --save x.csv",
        "--load m.npz --report m.npz",
    ],
)
def test_nothing_in_use_is_overwritten(flags):
    os.link("a.csv", "link.csv")
    binned().save("m.npz")
    assert "would be overwritten" in refusal(f"a.csv {BINNED} {flags}")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent.csv", "absent.csv: No such file"),
        ("a.csv a.csv", "named twice"),
        ("a.csv --output x.xlsx", "must end in .csv"),
        ("a.csv --save nowhere/m.npz", "folder is missing"),
        ("a.csv --load a.csv", "cannot load a.csv"),
        ("a.csv --output - --json", "--json"),
        ("a.csv --speed 0", "above 0"),
        ("a.csv --period 1d", "needs the time between samples"),
        ("a.csv --labels --horizon 2", "takes no horizon"),
        ("a.csv --encoding hex", "not a text encoding"),
    ],
)
def test_bad_input_gets_one_line(arguments, cause):
    assert cause in refusal(arguments)


def test_a_failed_run_leaves_every_file_as_it_was(monkeypatch):
    monkeypatch.setattr(lines, "PIECE_BYTES", 4096)
    Path("a.csv.gz").write_bytes(gzip.compress("\n".join(map(str, np.tile(Y, 9))).encode())[:-9])
    Path("out.csv").write_text("older")
    assert "damaged" in refusal(f"a.csv.gz {BINNED} --output out.csv --save m.npz --report r.html")


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ("y\n-200\n-200\n-200\n", "--missing -200", "all 3 samples were missing"),
        ("y,pump\n0.5,\n1.5,\n", "--key pump", "no rows"),
        ('{"y": null}\n{"y": null}\n', "--column y", ""),
        ("y\n", "", ""),
    ],
)
@pytest.mark.parametrize("source", ["b.csv", "-"])
def test_a_run_that_learns_nothing_fails_and_replaces_no_file(text, flags, cause, source):
    Path("b.csv").write_text(text)
    Path("out.csv").write_text("older")
    assert cause in refusal(f"{source} {BINNED} {flags} --output out.csv --save m.npz", text)


def test_a_sheet_is_chosen_by_name_or_position():
    with pd.ExcelWriter("a.xlsx") as workbook:
        for name, y in {"north": Y, "south": -Y}.items():
            pd.DataFrame({"y": y}).to_excel(workbook, sheet_name=name, index=False)
    assert "--sheet" in refusal(f"a.xlsx {BINNED}")
    assert_array_equal(replay(f"a.xlsx {BINNED} --sheet South")[0].value, -Y)
    assert_array_equal(replay(f"a.xlsx {BINNED} --sheet 1")[0].value, Y)


@pytest.mark.parametrize(
    "arguments", [f"replay a.csv {BINNED}", f"replay a.csv {BINNED} --json", "inspect m.npz"]
)
def test_a_name_in_any_script_is_printed_whatever_the_code_page(arguments):
    write("a.csv", **{"温度 Δ": Y})
    replay(f"a.csv {BINNED} --save m.npz")
    result = CliRunner("cp1252").invoke(main, arguments.split(), catch_exceptions=False)
    assert result.exit_code == 0
    assert "温度 Δ" in result.stdout_bytes.decode("utf-8")


def test_ctrl_c_keeps_what_was_predicted(monkeypatch):
    def interrupted(run, *arguments, count=Totals.count):
        signal.raise_signal(signal.SIGINT)
        return count(run, *arguments)

    monkeypatch.setattr(lines, "PIECE_BYTES", 512)
    monkeypatch.setattr(Totals, "count", interrupted)
    assert invoke(f"a.csv {BINNED} --output out.parquet --save m.npz").exit_code == 130
    assert 0 < len(pd.read_parquet("out.parquet")) == stream_mc.load("m.npz").n_samples < 300


def test_a_garbled_line_costs_no_other_sample_its_place():
    text = "time,y\n0,0.5\n1,0.25\n\xff\0?\n2,0.75\n"
    out, (summary,) = replay(f"- {BINNED} --step 1", text)
    assert list(out.late) == [False, False, True, False]
    assert (summary["samples"], summary["missing"]) == (4, 1)


def test_a_pipe_that_begins_in_the_middle_of_a_line_is_refused():
    class Trickle(io.BytesIO):
        def read1(self, size):
            return self.readline()

    text = Trickle(b"0.5\n" + b"1,0.5,2\n" * 30)
    assert "first line is unlike the rest" in refusal(f"- {BINNED}", text)


def start(flags):
    command = [Path(sys.executable).with_name("stream-mc"), "replay", "-", "--output", "-"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen([*command, *flags.split()], bufsize=0, **pipes)


def test_live_lines_are_answered_one_by_one_until_ctrl_c():
    with start(f"{BINNED} --save m.npz") as run:
        run.stdin.write(b"\0\0\0\0\0\nReady at 9600 baud\n1.5\r")
        assert run.stdout.readline().startswith(b"index,value")
        assert run.stdout.readline().startswith(b"0,1.5,")
        for line, answer in [(b"\n\xfe1,\n", b"1,,"), (b"0.25\n", b"2,0.25,")]:
            run.stdin.write(line)
            assert run.stdout.readline().startswith(answer)
        run.send_signal(signal.SIGINT)
        assert run.wait() == 130
        assert re.search(rb"missing +1\n", run.stderr.read())
    assert stream_mc.load("m.npz").n_samples == 2


def test_a_closed_pipe_ends_it_quietly():
    with start(f"{BINNED} --format jsonl --save m.npz") as run:
        run.stdin.write(b'{"temp": 1.5}\n')
        assert json.loads(run.stdout.readline())["value"] == 1.5
        run.stdout.close()
        run.stdin.write(b'{"temp": 0.5}\n')
        assert run.wait() == 0
        assert run.stderr.read().startswith(b"Reading 'temp' of standard input.\n")
    assert stream_mc.load("m.npz").n_samples == 2


def test_a_closed_terminal_keeps_the_model():
    with start(f"{BINNED} --save m.npz") as run:
        run.stdin.write(b"1.5\n0.5\n")
        for _ in range(3):
            run.stdout.readline()
        run.stdout.close()
        run.stderr.close()
        run.send_signal(signal.SIGHUP)
        assert run.wait() == 129
    assert stream_mc.load("m.npz").n_samples == 2


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("source", ["-", "a.csv"])
def test_a_full_disk_under_one_file_does_not_cost_the_other(source):
    text = Path("a.csv").read_text()
    result = invoke(f"{source} {BINNED} --save /dev/full --output out.csv", text)
    assert (result.exit_code, len(pd.read_csv("out.csv"))) == (1, 300)
    assert "/dev/full: No space left" in result.stderr
    result = invoke(f"{source} {BINNED} --output /dev/full --save m.npz", text)
    assert "/dev/full: No space left" in result.stderr
    assert Path("m.npz").exists() == (source == "-")  # half of a file is not worth keeping


def test_a_step_that_discards_samples_is_named_with_the_remedy():
    write("a.csv", time=minutes(range(300)), y=Y)
    said = invoke(f"a.csv {BINNED} --step 10min").stderr
    assert re.search(r"269 of 300 samples were not learned.*10min\. Give a shorter step", said)


def test_absent_rows_are_missing_samples_without_any_setting():
    kept = np.delete(np.arange(300), range(100, 107))
    write("a.csv", time=minutes(kept), y=Y[kept])
    out, (summary,) = replay(f"a.csv {BINNED}")
    with_gap = np.where(np.isin(np.arange(300), kept), Y, np.nan)
    assert_array_equal(out.prediction, binned().replay(with_gap).point[kept])
    assert (summary["step"], summary["gaps"]) == (60, 7)


def test_a_saved_detector_takes_the_sensitivity_that_is_set():
    replay(f"a.csv {BINNED} --alarms --save m.npz")
    Path("keen.toml").write_text("[alarms]\nsensitivity = 3")
    replay("a.csv --load m.npz --config keen.toml --save m.npz")
    (stream,) = load_contents("m.npz")
    assert (stream.detector.sensitivity, stream.detector.n_samples) == (3, 600)


def test_some_of_the_saved_columns_go_on_and_the_others_are_kept():
    write("a.csv", time=minutes(range(100)), u=Y[:100], v=-Y[:100])
    write("b.csv", time=minutes(range(100, 200)), u=Y[100:200])
    write("c.csv", time=minutes(range(200, 300)), u=Y[200:], v=-Y[200:])
    replay(f"a.csv --column all {BINNED} --alarms --save m.npz")
    replay("b.csv --load m.npz --save m.npz")
    out, _ = replay("c.csv --column all --load m.npz")
    for name, y in {"u": Y, "v": np.r_[-Y[:100], [np.nan] * 100, -Y[200:]]}.items():
        assert_array_equal(out.prediction[out.channel == name], binned().replay(y).point[200:])


def test_a_keys_columns_are_watched_together():
    u, v = np.random.default_rng(3).normal(size=(2, 3000)).round(3)
    v[2500] = 60
    write("a.csv", u=u, v=v)
    out, summaries = replay(f"a.csv {BINNED} --column all --alarms")
    watch = stream_mc.MarkovAnomalyDetector().replay({"u": u, "v": v})
    assert_array_equal(out.score[out.channel == "u"], watch.score)
    found = {s["channel"]: [episode["index"] for episode in s["episodes"]] for s in summaries}
    assert found == {name: np.flatnonzero(watch.channel == name).tolist() for name in "uv"}
    assert 2500 in found["v"]


EXAMPLES = [
    example
    for name in [
        "README.md",
        "docs/alarms.md",
        "docs/replay.md",
        "configs/sensor.toml",
        "configs/fleet.toml",
        "configs/labels.toml",
    ]
    for example in re.findall(r"stream-mc replay (\S+ --.*)", (ROOT / name).read_text())
]


def test_the_examples_run():
    table = {"time": minutes(range(0, 300, 5)), "co2": Y[:60], "temperature": Y[1:61]}
    write("office.csv", **table, occupied=[True, False] * 30)
    write("pump.csv", flow=Y[:60])
    write("pumps.csv", pump=list("ab") * 30, pressure=Y[:60])
    write("states.csv", state=list("xyz") * 20, shift=list("dn") * 30)
    assert len(EXAMPLES) == 11
    for example in EXAMPLES:
        result = invoke(example.replace("configs/", f"{ROOT}/configs/"), "1.5\n2.5\n")
        assert result.exit_code == 0, result.stderr


def test_a_saved_model_refuses_an_input_with_another_lag():
    write("a.csv", u=Y[::-1], y=Y)
    replay("a.csv --known-ahead u --save m.npz")
    assert "learned the input 'u' with --known-ahead" in refusal("a.csv --load m.npz --input u")


def test_a_row_for_one_signal_does_not_use_up_the_step_of_another():
    blank = np.full(len(Y), np.nan)
    first, second = np.c_[Y, blank].ravel(), np.c_[blank, Y].ravel()
    write("a.csv", time=np.add.outer(np.arange(len(Y)) * 60, [0, 5]).ravel(), a=first, b=second)
    out, _ = replay(f"a.csv {BINNED} --column all --step 1min")
    for _, rows in out.dropna(subset="value").groupby("channel"):
        assert_array_equal(rows.prediction, binned().replay(Y).point)
