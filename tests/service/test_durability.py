"""Crashes, a full disk, a pager that is down, and the folder's own rules."""

import json
import resource
import shutil
import signal
import sqlite3
import subprocess
import threading
from contextlib import closing, suppress

import numpy as np
import pandas as pd
import pytest
import urllib3
from click.testing import CliRunner

from stream_mc import MarkovForecaster
from stream_mc.cli import main
from stream_mc.config import read_config
from stream_mc.monitoring.metrics import Metrics
from stream_mc.monitoring.web import BusyError
from stream_mc.service import intake, keeper, store
from stream_mc.service.intake import Delivery
from tests.kafka.cluster import ROOT, wait_until
from tests.service.running import NOON, command

NOISE = np.random.default_rng(0).normal(size=60_000).round(3)
STORED = {"alarms.enabled": True, "model.max_size": 0.125}


def block(start, stop, values=NOISE):
    return {"values": values[start:stop].tolist(), "time": list(range(NOON + start, NOON + stop))}


def refusal(*flags):
    done = subprocess.run(command("--port", 0, *flags), capture_output=True, text=True, timeout=120)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    return done.stderr.splitlines()[-1]


def often_saved(folder):
    (folder / "often.toml").write_text('[kafka]\nsnapshot_interval = "50ms"')
    return "--config", folder / "often.toml"


def test_kills_at_any_moment_lose_nothing_and_the_model_goes_on_bit_for_bit(serve, tmp_path):
    service, predictions = serve("--alarms", *often_saved(tmp_path)), []
    for seconds in 0.13, 0.37, 0.22:
        threading.Timer(seconds, service.process.kill).start()
        with suppress(urllib3.exceptions.HTTPError):
            while True:
                n = len(predictions)
                predictions += service.send("a", block(n, n + 7)).json()["prediction"]
        service.crash()
        unanswered = service.seen()["a"] - len(predictions)
        assert unanswered in (0, 7)
        predictions += [None] * unanswered
    n = len(predictions)
    predictions += service.send("a", block(n, n + 7)).json()["prediction"]
    found, expected = np.array(predictions, float), MarkovForecaster().replay(NOISE[: n + 7]).point
    assert np.isnan(found).sum() <= 22 < n
    np.testing.assert_array_equal(found[~np.isnan(found)], expected[~np.isnan(found)])


def test_a_full_disk_refuses_new_samples_and_keeps_the_old(serve, tmp_path):
    service = serve(*often_saved(tmp_path))
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (300_000, resource.RLIM_INFINITY))
    n = 0
    while (reply := service.send("a", block(n, n + 100))).status == 200:
        n += 100
    assert (reply.status, "cannot be written" in reply.json()["detail"]) == (503, True)
    assert (service.get("/health").status, service.seen()) == (503, {"a": n})
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    wait_until(lambda: service.get("/health").status == 200, "it takes samples again")
    service.send("a", block(n, n + 100))
    service.crash()
    found = service.send("a", block(n + 100, n + 110)).json()["prediction"]
    assert found == MarkovForecaster().replay(NOISE[: n + 110]).point[-10:].tolist()


def test_the_pager_gets_every_record_in_order_across_its_outage_and_restarts(serve, pager):
    values = NOISE + 40 * np.isin(np.arange(len(NOISE)), [1500, 2500, 3500])
    address = pager.url.replace("//", "//me:SECRET%20WORD@")
    service, pager.status = serve("--alarms", "--webhook", address), 503
    assert service.send("a", block(0, 2000, values)).status == 200
    wait_until(lambda: pager.calls > 1, "it tries again")
    service.crash()
    service.send("a", block(2000, 3000, values))
    pager.status = 200
    wait_until(lambda: len(pager.records) == 4, "the pager has caught up")
    service.end(signal.SIGTERM)
    assert service.process.returncode == 0
    service.start()
    service.send("a", block(3000, 4000, values))
    wait_until(lambda: len(pager.records) >= 6, "the pager has the last")
    found = [(record["start_time"] - NOON, record["event"]) for record in pager.records]
    assert found == [(row, event) for row in (1500, 2500, 3500) for event in ("start", "end")]
    assert service.get("/incidents").json() == pager.records[:0:-2]
    assert pager.headers["Authorization"] == "Basic bWU6U0VDUkVUIFdPUkQ="
    assert "SECRET" not in "".join(service.log)


def test_the_only_key_pages_when_it_falls_silent(serve, pager, tmp_path):
    (tmp_path / "quick.toml").write_text('[kafka]\nsilence = "2s"')
    serve("--alarms", "--webhook", pager.url, "--config", tmp_path / "quick.toml").send("a", 1)
    wait_until(lambda: pager.records, "the pager is called")
    assert (pager.records[0]["key"], pager.records[0]["evidence"]) == ("a", "silence")


def test_what_does_not_fit_a_folder_is_refused_in_a_line(serve, tmp_path):
    service, state = serve(), ("--state", tmp_path / "state")
    service.send("a", [1, 2, 3])
    assert "another service is using" in refusal(*state)
    assert "cannot listen" in refusal("--state", tmp_path / "other", "--port", service.port)
    service.end()
    assert "model.period was None and is now 7" in refusal(*state, "--period", 7)
    service.start(*state, "--alarms", "--value-field", "v")  # these may change
    assert service.send("a", {"v": 4}).json()["samples_seen"] == 4
    service.end()
    with closing(sqlite3.connect(tmp_path / "state" / store.FILE)) as file:
        file.execute("PRAGMA user_version = 2")
    assert "format version is 2" in refusal(*state)
    (tmp_path / "state" / store.FILE).write_text("a shopping list, and not a database" * 9)
    assert "not a database" in refusal(*state)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("", "with --state"),
        ("--state s --host 0.0.0.0", "set a token"),
        ("--state s --token short", "at least 16 characters"),
        ("--state s --webhook http://127.0.0.1:1", "add --alarms"),
        ("--state s --alarms --webhook SECRET", "must start with https://"),
        ("--state s --topic a", "needs a broker"),
        ("--state s --mqtt mqtt://127.0.0.1:1", "name what to read"),
        ("--state s --mqtt mqtt://me:SECRET@127.0.0.1:1 --topic a", "settings of its own"),
        ("--state s --mqtt mqtt://127.0.0.1:1 --topic a/#/b", "# at the end"),
        ("--state s --above 1 --alarm-chance 0.5", "needs --alarms"),
        ("--state s --alarms --alarm-chance 0.5", "needs a limit"),
        ("--state s --format avro", "no Avro"),
    ],
)
def test_wrong_settings_are_refused_in_a_line(flags, said, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, ["serve", *flags.split()], catch_exceptions=False)
    assert (result.exit_code, said in result.stderr, "SECRET" in result.stderr) == (1, True, False)


def test_it_goes_on_from_the_models_of_a_replay_and_loads_them_once(serve, tmp_path):
    times = pd.to_datetime(NOON + np.arange(1500), unit="s", utc=True)
    table = pd.DataFrame(
        {"time": times, "site": "hall", "flow": NOISE[:1500], "heat": NOISE[:1500] * 2}
    )
    table.to_csv(tmp_path / "past.csv", index=False)
    loads = []
    for name, flags in [("a", "--key site --column all"), ("b", "--column flow")]:
        words = ["replay", f"{tmp_path}/past.csv", "--alarms", "--save", f"{tmp_path}/{name}.npz"]
        assert CliRunner().invoke(main, [*words, *flags.split()]).exit_code == 0
        loads += ["--load", words[-1]]
    service = serve("--alarms", *loads)
    answer = service.send("flow", block(1490, 1510)).json()
    assert answer["late"] == [True] * 10 + [False] * 10
    assert answer["prediction"][10:] == MarkovForecaster().replay(NOISE[:1510]).point[-10:].tolist()
    service.http.request("POST", "/write?precision=s", f"hall flow=90,heat=0 {NOON + 1500}")
    service.crash()
    assert service.seen() == {"hall": 1501, "flow": 1510}
    assert service.get("/incidents").json()[0]["channel"] == "fields.flow"


@pytest.fixture
def kept(tmp_path):
    """A keeper that this thread drives."""
    with closing(store.Store(tmp_path)) as own:
        kept = keeper.Keeper(read_config(flags={"alarms.enabled": True}), own, Metrics())
        kept.open([])
        yield kept


def deliver(kept, body, key=b"a"):
    delivery = Delivery.of(kept.partition, "http", key, [json.dumps(body).encode()])
    delivery.wants_answers = True
    kept.intake.deliver(delivery)
    return delivery


def test_the_store_is_bounded(kept, monkeypatch):
    monkeypatch.setattr(keeper, "MAX_INPUT_BYTES", 50_000)
    monkeypatch.setattr(store, "KEPT_ALARMS", 3)
    values = NOISE + np.where(np.arange(len(NOISE)) % 2000 == 1999, np.arange(len(NOISE)) ** 2, 0)
    for start in range(0, 20_000, 500):
        deliver(kept, block(start, start + 500, values))
        kept.step()
        assert sum(len(r.value) for own in kept._store.input(0) for r in own) < 80_000
    assert len(kept._store.alarms()) == 3 < kept._store.alarms()[-1][0]


def test_a_flood_is_refused_until_there_is_room_again(kept, monkeypatch):
    monkeypatch.setattr(intake, "MAX_WAITING", 1000)
    deliver(kept, block(0, 100))
    with pytest.raises(BusyError):
        deliver(kept, 1)
    kept.step()
    assert deliver(kept, 1).records


def test_a_folder_of_version_1_opens_with_its_models_its_input_and_its_open_episode(tmp_path):
    """`tests/fixtures/write.py` made it: 1,500 samples that are saved, then 10 with a spike."""
    shutil.copy(ROOT / "tests" / "fixtures" / "service-1.sqlite", tmp_path / store.FILE)
    with closing(store.Store(tmp_path)) as own:
        kept = keeper.Keeper(read_config(flags=STORED), own, Metrics())
        kept.open([])
        delivery = deliver(kept, block(1510, 1700))
        kept.step()
    outcome = delivery.learned.result()
    assert json.loads(outcome.answers[2][1])["samples_seen"] == 1700
    assert [(a.id, a.outcome) for _, a in outcome.alarms] == [("0-1-1505", "recovered")]
