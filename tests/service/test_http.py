"""What senders and dashboards meet over HTTP."""

import gzip
import json
import re
import shutil
import subprocess

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from stream_mc import MarkovForecaster
from stream_mc.config import read_config
from stream_mc.messages.responder import Responder, Rules
from tests.kafka.cluster import ROOT
from tests.kafka.test_partition import records_of
from tests.service.running import NOON, Service

WAVE = (100 + 20 * np.sin(np.arange(600) * np.pi / 12)).round(2)
TOKEN = "a-token-of-some-length"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    service = Service("--state", tmp_path_factory.mktemp("state"), "--alarms")
    yield service
    service.end()
    assert "Traceback" not in "".join(service.log)


def write(service, lines, path="/write", **options):
    return service.http.request("POST", path, lines, **options)


def hourly(values):
    return {"values": values.tolist(), "time": (NOON + 3600 * np.arange(len(values))).tolist()}


def gauges(service):
    families = text_string_to_metric_families(service.get("/metrics").data.decode())
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_an_answer_is_the_workers(service):
    bodies = [hourly(WAVE[:500]), {"value": 3, "time": NOON + 3600 * 501, "inputs": {"x": 1}}]
    config = read_config(flags={"alarms.enabled": True})
    outcome = Responder(config, Rules.of(config, 1)).respond(records_of(("a/b", b) for b in bodies))
    for body, (_, expected) in zip(bodies, outcome.answers.values(), strict=True):
        assert service.send("a/b", body).json() | {"offset": 0} == json.loads(expected) | {
            "offset": 0
        }


def test_a_forecast_is_given_for_any_horizon(service):
    service.send("hall", hourly(WAVE[:500]))
    made = service.get("/streams/hall/forecast", horizon="2d").json()
    assert made["prediction"] == pytest.approx(WAVE[500:548], abs=0.5)
    assert made["time"] == hourly(WAVE)["time"][500:548]
    assert len(service.get("/streams/hall/forecast").json()["upper"]) == 24
    service.send("untimed", [1, 2, 3])
    for key, horizon, status, said in [
        ("hall", "10y", 400, "the most is 10,000"),
        ("hall", "soon", 400, "a duration such as"),
        ("untimed", "1d", 400, "show no step"),
        ("nobody", "1", 404, "no key 'nobody'"),
    ]:
        reply = service.get(f"/streams/{key}/forecast", horizon=horizon)
        assert (reply.status, said in reply.json()["detail"]) == (status, True)


@pytest.mark.parametrize(
    ("precision", "parts"), [("", 10**9), ("u", 10**6), ("ms", 1000), ("s", 1)]
)
def test_lines_have_a_precision_and_may_be_compressed(service, precision, parts):
    key = f"meter,unit=per{parts}"
    lines = [f"{key} kw={y},volts=230i {(NOON + 60 * i) * parts}" for i, y in enumerate(WAVE)]
    body, headers = gzip.compress("\r\n".join(lines).encode()), {"Content-Encoding": "gzip"}
    for _ in range(2):  # as after a reply that was lost
        assert (
            write(service, body, f"/api/v2/write?precision={precision}", headers=headers).status
            == 204
        )
    assert service.seen()[key] == 600
    made = service.get(f"/streams/{key}/forecast", horizon=1).json()["channels"]
    assert (made["fields.kw"]["time"], list(made)) == (
        [NOON + 36_000],
        ["fields.kw", "fields.volts"],
    )


def test_good_lines_are_kept_beside_a_bad_one_and_one_without_a_number_is_no_fault(service):
    lines = 'tank level=1,note="two\nlines" 1\n# a comment\nlog text="only"\n\ntank level=2 2'
    assert write(service, lines, "/write?precision=h").status == 204
    reply = write(service, "tank level=3 3\ntank level", "/write?precision=h")
    assert (reply.status, reply.json()["error"][:21]) == (400, "partial write: line 2")
    assert (service.seen()["tank"], "log" in service.seen()) == (3, False)


def test_a_key_is_one_stream_whichever_way_its_samples_come(service):
    service.send("both", WAVE[:50].tolist())
    write(service, "both flow=100")
    assert service.send("both", 100).json()["samples_seen"] == 52
    write(service, "both flow=100,heat=3")
    assert service.send("both", 100).json()["channels"]["value"]["samples_seen"] == 53
    (listed,) = service.get("/streams", search="both").json()
    assert listed["values"] == {"value": 100, "fields.flow": 100, "fields.heat": 3}


@pytest.mark.parametrize(
    ("path", "body", "headers", "status"),
    [
        ("/streams/x", b"{", {}, 400),
        ("/streams/x", b"", {}, 400),
        ("/streams/x", b'{"other": 1}', {}, 400),
        ("/streams/", b"1", {}, 400),
        ("/streams/" + "x" * 300, b"1", {}, 400),
        ("/streams/x", b'{"stream-mc": "reset"}', {}, 404),
        ("/streams/x", b"1", {"Content-Length": "2000000"}, 413),
        ("/streams/x", b"1", {"Content-Encoding": "br"}, 415),
        ("/streams/x", b"1", {"Origin": "https://example.org"}, 403),
        ("/streams/x", b"1", {"Origin": "null"}, 403),
        ("/streams/x", b"1", {"Host": "example.org"}, 421),
        ("/streams/x", b"1", {"Host": "[oops"}, 421),
        ("/write?precision=days", b"x v=1", {}, 400),
        ("/write", b"x v=\xff", {}, 400),
        ("/write", b"x v=1", {"Content-Encoding": "gzip"}, 400),
        ("/write", gzip.compress(b"x v=1" + bytes(2**25)), {"Content-Encoding": "gzip"}, 413),
        ("/write", b"x v=1\n" * 100_001, {}, 413),
    ],
    ids=lambda own: str(own)[:24],
)
def test_a_bad_request_is_refused_and_makes_no_key(service, path, body, headers, status):
    assert write(service, body, path, headers=headers | {"Connection": "close"}).status == status
    assert "x" not in service.seen()


def test_each_key_has_gauges_and_its_name_stays_text(service):
    answer = service.send("say%20%22hi%22%5Cn%7D", WAVE[:300].tolist()).json()
    key, found = 'say "hi"\\n}', gauges(service)
    for name in "value", "prediction", "lower", "upper":
        assert found[f"stream_mc_{name}", "value", key] == answer[name][-1]
    assert found["stream_mc_score", key] == answer["score"][-1]
    assert (found["stream_mc_open_episodes", key], found["stream_mc_muted", key]) == (0, 0)
    service.send("-", {"stream-mc": "mute", "for": "1h", "key": key})
    assert gauges(service)["stream_mc_muted", key] == 1


def test_the_manual_has_every_address_of_the_description(service):
    manual = (ROOT / "docs" / "service.md").read_text("utf-8")
    paths = service.get("/openapi.json").json()["paths"]
    assert len(paths) == 9
    for path, methods in paths.items():
        assert f"{next(iter(methods)).upper()} {path.replace('{key}', 'KEY')}" in manual


def test_gauges_and_keys_have_their_limits(serve):
    service = serve("--max-keys", 9, "--above", 5)
    fields = ",".join(f"f{i}=1" for i in range(250))
    assert write(service, "\n".join(f"m{i} {fields}" for i in range(9))).status == 204
    found = gauges(service)
    assert sum(name == "stream_mc_chance" for name, *_ in found) == 2000
    assert found["stream_mc_keys_without_gauges",] == 1
    for _ in range(2):
        write(service, "\n".join(f"m{i} f0=1" for i in range(9)))
    assert service.send("more", 1).status == 422
    assert "no room" in write(service, "more v=1").json()["error"]


def test_labels_are_served_too(serve):
    service = serve("--labels")
    service.send("door", ["open", "shut"] * 20)
    assert service.get("/streams/door/forecast").json()["prediction"] == ["open"]
    assert service.get("/streams").json()[0]["values"] == {"value": "shut"}
    assert service.get("/page/key", name="door").json()["channels"][0]["categorical"]
    assert service.get("/metrics").status == 200


def test_a_token_is_needed_for_all_but_the_health_and_is_never_logged(serve):
    service = serve(env={"STREAM_MC_TOKEN": TOKEN})
    for path in "/", "/metrics", "/streams", "/openapi.json", f"/streams?p={TOKEN}x":
        assert service.get(path).status == 401
    assert write(service, "x v=1", headers={"Authorization": "Basic !"}).status == 401
    assert write(service, "x v=1", f"/write?u=a&p={TOKEN}").status == 204
    headers = {"Authorization": f"Bearer {TOKEN}", "Host": "plant.example"}
    assert write(service, "x v=1", headers=headers).status == 204
    assert write(service, "x v=1", headers=headers | {"Origin": "http://other"}).status == 403
    assert TOKEN not in "".join(service.log)


@pytest.mark.parametrize("output", [0, 1], ids=["influxdb_v2", "influxdb"])
def test_telegraf_writes_with_the_manuals_settings(serve, tmp_path, output):
    if not shutil.which("go"):
        pytest.skip("Go builds Telegraf")
    service, data = serve(env={"STREAM_MC_TOKEN": TOKEN}), tmp_path / "data"
    lines = [
        f'pump,host=a flow={y},mode="a b",on=true {(NOON + i) * 10**9}' for i, y in enumerate(WAVE)
    ]
    data.write_text("\n".join([*lines, 'system uptime_format="1 day"']) + "\n")
    manual = (ROOT / "docs" / "service.md").read_text("utf-8")
    given = re.findall(r"^\[\[outputs.*?(?=\n\n|\n```)", manual, re.M | re.S)[output]
    reading = f'[agent]\nomit_hostname = true\n[[inputs.file]]\nfiles = ["{data}"]\n'
    (tmp_path / "conf").write_text(reading + given.replace("http://127.0.0.1:8350", service.url))
    telegraf = subprocess.check_output([ROOT / "scripts" / "telegraf"], text=True).strip()
    words, env = [telegraf, "--config", tmp_path / "conf", "--once"], {"STREAM_MC_TOKEN": TOKEN}
    said = subprocess.run(words, env=env, capture_output=True, text=True, check=True).stderr
    assert " E! " not in said
    made = service.get("/streams/pump,host=a/forecast", horizon=1, p=TOKEN).json()["channels"]
    (model := MarkovForecaster()).replay(WAVE)
    assert made["fields.flow"]["time"] == [NOON + 600]
    assert made["fields.flow"]["prediction"] == pytest.approx(model.forecast(1), abs=0.5)


def test_the_manuals_requests_are_answered(serve):
    service = serve()
    pages = (ROOT / "docs" / f"{name}.md" for name in ("service", "messages", "answers"))
    lines = re.findall(r"^curl .*", "".join(page.read_text("utf-8") for page in pages), re.M)
    assert [type(json.loads(service.curl(line))) for line in lines] == [dict] * 5
    assert service.seen() == {"hall": 1, "pump": 1, "pump-7": 1}
