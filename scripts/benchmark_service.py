"""One `stream-mc serve --alarms`, with its senders on the same machine.

    .venv/bin/python scripts/benchmark_service.py [--seconds 120] [ecg] [lines] [telegraf] [mqtt]

The state is kept under the system's temporary folder, so its disk sets the cost of durability.
"""

import asyncio
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import click
import msgspec
import numpy as np
from paho.mqtt import publish

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))

from stream_mc import example_ecg  # noqa: E402
from tests.kafka.cluster import wait_until  # noqa: E402
from tests.service.running import NOON, Mosquitto, Service  # noqa: E402

FEEDS, RATE, BLOCK = 100, 360, 36
LINES_A_SECOND, BATCH = 20_000, 1000
"""The batch is Telegraf's default."""


@contextmanager
def serving(*flags):
    with tempfile.TemporaryDirectory() as folder:
        service = Service("--state", folder, "--alarms", *flags)
        try:
            yield service, Path(folder)
        finally:
            service.end()


def processor_seconds(service):
    return float(re.search(rb"\nprocess_cpu_seconds_total (.*)", service.get("/metrics").data)[1])


async def paced(port, requests, first, interval):
    """The delay of each request, from when it was due until its reply has come."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    delays = []
    for i, (path, body) in enumerate(requests):
        await asyncio.sleep((due := first + i * interval) - time.monotonic())
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        writer.write(head.encode() + body)
        reply = await reader.readuntil(b"\r\n\r\n")
        assert reply[9:10] == b"2", reply
        if length := re.search(rb"content-length: (\d+)", reply):
            await reader.readexactly(int(length[1]))
        delays.append(time.monotonic() - due)
    writer.close()
    return delays


def live(name, senders, interval):
    async def run(port):
        starts = time.monotonic() + 0.5 + interval * np.arange(len(senders)) / len(senders)
        pairs = zip(senders, starts, strict=True)
        return await asyncio.gather(*(paced(port, *pair, interval) for pair in pairs))

    with serving() as (service, _):
        used, began = processor_seconds(service), time.monotonic()
        delays = 1000 * np.array(asyncio.run(run(service.port)))
        share = (processor_seconds(service) - used) / (time.monotonic() - began)
    median, worst = np.percentile(delays, [50, 99])
    print(f"{name}: median {median:.0f} ms, 99th percentile {worst:.0f} ms, {share:.0%} of a core")


def ecg_blocks(feed, seconds):
    ecg = example_ecg()
    for start in range(0, seconds * RATE, BLOCK):
        rows = start + np.arange(BLOCK)
        body = {
            "values": ecg[(rows + 997 * feed) % len(ecg)].tolist(),
            "time": (NOON + rows / RATE).tolist(),
        }
        yield f"/streams/bed-{feed}", msgspec.json.encode(body)


def lines(series, fields, count):
    values = np.random.default_rng(0).normal(50, 1, (count, fields)).round(2).tolist()
    names = ",".join(f"f{i}=%s" for i in range(fields))
    return [
        f"machine,host=h{i % series} {names % tuple(row)} {(NOON + i // series) * 10**9}"
        for i, row in enumerate(values)
    ]


def ecg(seconds):
    live(f"{FEEDS} ECG feeds", [ecg_blocks(feed, seconds) for feed in range(FEEDS)], BLOCK / RATE)


def paced_lines(seconds):
    text = lines(1000, 1, LINES_A_SECOND * seconds)
    batches = [
        ("/write", "\n".join(text[i : i + BATCH]).encode()) for i in range(0, len(text), BATCH)
    ]
    live(f"{LINES_A_SECOND:,} lines a second", [batches], BATCH / LINES_A_SECOND)


def telegraf(_):
    """From its first line being learned to its last."""
    program = subprocess.check_output([ROOT / "scripts" / "telegraf"], text=True).strip()
    for series, fields in (100, 1), (1000, 1), (100, 5), (1000, 5):
        with serving() as (service, folder):
            (folder / "lines").write_text("\n".join(lines(series, fields, count := 400_000)) + "\n")
            (folder / "conf").write_text(
                f"[agent]\nmetric_buffer_limit = {count}\n"
                f'[[inputs.file]]\nfiles = ["{folder}/lines"]\n'
                f'[[outputs.influxdb_v2]]\nurls = ["{service.url}"]\n'
            )
            with subprocess.Popen([program, "--config", folder / "conf", "--once", "--quiet"]):
                wait_until(lambda: service.get("/streams", limit=1).json(), "lines come")
                began = time.monotonic()
            assert sum(service.seen().values()) == count
            rate = count / (time.monotonic() - began)
        print(f"Telegraf, {series:,} series of {fields} fields: {rate:,.0f} lines a second")


def mqtt(_):
    """A backlog at QoS 1, of which Mosquitto lets 20 messages be on their way at once."""
    with tempfile.TemporaryDirectory() as folder:
        broker, count = Mosquitto(Path(folder)), 40_000
        with serving("--mqtt", broker.url, "--topic", "#") as (service, _):
            wait_until(lambda: service.events("subscribed"), "it has subscribed")
            service.end()
            messages = [(f"s/{i % 100}", str(i % 17), 1, False) for i in range(count)]
            publish.multiple([*messages, ("end", "1", 1, False)], "127.0.0.1", broker.port)
            service.start()
            began = time.monotonic()
            while not service.get("/streams", search="end").json():
                time.sleep(0.5)
            print(f"MQTT, 100 topics: {count / (time.monotonic() - began):,.0f} messages a second")
        broker.stop()


PARTS = {"ecg": ecg, "lines": paced_lines, "telegraf": telegraf, "mqtt": mqtt}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--seconds", default=120, help="How long the paced parts run.")
def main(parts, seconds):
    for part in parts or PARTS:
        PARTS[part](seconds)


if __name__ == "__main__":
    main()
