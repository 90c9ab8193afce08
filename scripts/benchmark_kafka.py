"""One worker with the default model, on a broker of its own and the same machine.

.venv/bin/python scripts/benchmark_kafka.py [rate] [feeds] [fleet] [--scale 0.02]
"""

import argparse
import gc
import json
import sys
import tempfile
import time
from collections import defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime
from pathlib import Path

import numpy as np
from kafka import OffsetAndMetadata

from stream_mc import example_ecg
from stream_mc.config import read_config
from stream_mc.kafka import connection
from stream_mc.kafka.outbox import signature
from stream_mc.stream.warm_up import load_kernels

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.kafka.cluster import Cluster, scrape, wait_until

ECG = example_ecg()
MIB = 2**20
PATIENCE = 600
REPEATS = 5
LIVE_SECONDS = 210
"""With default settings, 500 feeds on four partitions are snapshotted about every 80 s."""


def show(name, figure):
    print(f"{name:<62}{figure}", flush=True)


def blocks(size):
    """The ECG as messages. Each key starts at its own place, and goes round."""
    rows = ECG[: len(ECG) // size * size].reshape(-1, size).tolist()
    encoded = [json.dumps({"values": row}).encode() for row in rows]
    return lambda key, number: encoded[(key * 37 + number) % len(encoded)]


def when(event):
    return datetime.fromisoformat(event["timestamp"]).timestamp()


def catch_up(cluster, topic, worker):
    wait_until(lambda: worker.poll() is not None or not cluster.lag(topic), "caught up", PATIENCE)
    assert worker.poll() is None, worker.log.read_text()


def worker_rate(cluster, topic, count, *flags):
    """Messages a second through a backlog, from going live to the last commit."""
    worker = cluster.worker(topic, *flags)
    catch_up(cluster, topic, worker)
    seconds = time.time() - when(worker.events("live")[0])
    cluster.kill_workers()
    return count / seconds


def bare_rate(cluster, topic, count):
    """The same clients with the same tuning, copying messages with no model or transaction."""
    copy = cluster.create()
    with closing(connection.consumer(cluster.settings, auto_offset_reset="earliest")) as consumer:
        consumer.assign(list(cluster.ends(topic)))
        cluster.producer.partitions_for(copy)
        copied, began = 0, time.time()
        while copied < count:
            for records in consumer.poll(100).values():
                for record in records:
                    cluster.producer.send(copy, record.value, record.key)
                copied += len(records)
        cluster.producer.flush()
        return count / (time.time() - began)


def rate(cluster, scale):
    count = round(60_000 * scale)
    for keys, is_timed in [(100, False), (100, True), (2000, False)]:
        messages = []
        for i in range(count):
            value = ECG[(i % keys * 37 + i // keys) % len(ECG)]
            messages.append((f"k{i % keys}", {"value": value, "time": i} if is_timed else value))
        rates = []
        for _ in range(REPEATS):
            cluster.send(topic := cluster.create(), messages)
            rates.append([bare_rate(cluster, topic, count), worker_rate(cluster, topic, count)])
        bare, ours = np.median(rates, axis=0)
        show(
            f"One-sample messages a second, {keys:,} keys{', with times' * is_timed}",
            f"{ours:,.0f}, or {ours / bare:.2f} of a bare loop's {bare:,.0f}",
        )


def feeds(cluster, scale):
    keys, block = max(round(500 * scale), 1), blocks(36)
    topic = cluster.create()
    cluster.send(topic, [(f"k{k}", block(k, n)) for n in range(100) for k in range(keys)])
    most = worker_rate(cluster, topic, 100 * keys) / 10
    show("360 Hz feeds in blocks of 36, flat out", f"{most:,.0f}")

    topic, rounds = cluster.create(4), max(round(LIVE_SECONDS * 10 * scale), 20)
    worker = cluster.worker(topic, "--metrics-port", 0)
    worker.wait_for("live", 4)
    port = worker.events("serving metrics")[0]["port"]
    before = scrape(port)
    due = defaultdict(deque)
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(read_delays, cluster, topic, due, rounds * keys)
        began = time.time() + 1
        for tick in range(rounds * 10):  # a tenth of the feeds every 10 ms
            time.sleep(max((moment := began + tick / 100) - time.time(), 0))
            for k in range(tick % 10, keys, 10):
                due[b"k%d" % k].append(moment)
                cluster.producer.send(topic, block(k, tick // 10), b"k%d" % k)
            cluster.producer.flush()
        delays = np.array(reading.result()) * 1000
    seconds, used = time.time() - began, scrape(port) - before
    cluster.kill_workers()
    median, worst = np.percentile(delays, [50, 99])
    show(
        f"{keys} live feeds for {rounds / 10:g} s, with metrics: median delay", f"{median:,.0f} ms"
    )
    show("  99th percentile", f"{worst:,.0f} ms")
    last = np.median(delays[-10 * keys :])
    show("  median of the last second, which grows if it falls behind", f"{last:,.0f} ms")
    show("  the worker's share of a core", f"{used['process_cpu_seconds_total'] / seconds:.0%}")
    show("  snapshots written meanwhile", f"{used['snapshot_bytes_total'] / MIB:,.0f} MiB")


def read_delays(cluster, topic, due, count):
    """From when each block was complete until a read_committed reader has its answer."""
    delays, deadline = [], time.time() + PATIENCE
    with closing(connection.consumer(cluster.settings, auto_offset_reset="earliest")) as consumer:
        consumer.assign(list(cluster.ends(f"{topic}.predictions")))
        while len(delays) < count:
            assert time.time() < deadline, "the answers did not come"
            for records in consumer.poll(100).values():
                now = time.time()
                delays += [now - due[record.key].popleft() for record in records]
    return delays


def fleet(cluster, scale):
    keys, block = max(round(3000 * scale), 1), blocks(1000)
    topic = cluster.create(4)
    for n in range(10):
        cluster.send(topic, [(f"k{k}", block(k, n)) for k in range(keys)])
    # The models are made by relearning, which spares the run gigabytes of output.
    ends = cluster.ends(topic)
    answered = {place: OffsetAndMetadata(end, signature(end), -1) for place, end in ends.items()}
    cluster.admin.alter_group_offsets(f"stream-mc.{topic}", answered)
    first = cluster.worker(topic, "--on-change", "relearn", "--metrics-port", 0)
    first.wait_for("live", 4, PATIENCE)
    port = first.events("serving metrics")[0]["port"]
    before, now = None, scrape(port)
    while not before or now["snapshot_bytes_total"] > before["snapshot_bytes_total"]:
        time.sleep(3)
        before, now = now, scrape(port)
    first.end()
    assert now["keys"] == keys
    resident, written = now["process_resident_memory_bytes"], now["snapshot_bytes_total"]
    show(f"{keys:,} keys of 10,000 samples: memory of the worker", f"{resident / MIB:,.0f} MiB")
    show("  of which models", f"{now['model_bytes'] / MIB:,.0f} MiB")
    show("  one snapshot of every key", f"{written / MIB:,.0f} MiB")
    show("  traffic if all are active, every 5 minutes", f"{written / MIB / 300:.2f} MiB/s")

    second = cluster.worker(topic)
    second.wait_for("live", 4, PATIENCE)
    assert sum(event["keys"] for event in second.events("live")) == keys
    seconds = when(second.events("live")[-1]) - when(second.events("assigned")[0])
    show("  time for a new worker to take them over", f"{seconds:.1f} s")
    cluster.kill_workers()


def main():
    parts = {part.__name__: part for part in (rate, feeds, fleet)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    parser.add_argument("--scale", type=float, default=1, help="a share of the full size")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()!r}")
    chosen = [parts[name] for name in options.parts or parts]
    load_kernels(read_config())
    gc.freeze()  # as in the worker, so that the bare loop has no handicap
    gc.set_threshold(50_000)
    with tempfile.TemporaryDirectory() as folder, Cluster(folder) as cluster:
        for part in chosen:
            part(cluster, options.scale)


if __name__ == "__main__":
    main()
