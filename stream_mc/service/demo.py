"""Two feeds for a first look: the bundled ECG, and a made-up pump that now and then leaks."""

import threading
import time
from contextlib import suppress

import msgspec
import numpy as np

from stream_mc._common.arrays import Ints
from stream_mc.data import example_ecg
from stream_mc.monitoring.web import UnavailableError
from stream_mc.service.intake import Delivery
from stream_mc.service.keeper import Keeper
from stream_mc.service.sources import MQTT

ECG_RATE, PUMP_RATE = 360, 2
PAST = {"ecg": 30, "pump": 1500}
"""The seconds that each has behind it at the start."""
FRAME = 0.1
LEAK_EVERY, LEAK_FROM, LEAK_SECONDS = 800, 1340, 40


def pump(rows: Ints) -> dict[str, list[float]]:
    """A valve opens and closes once a minute, and the other sensors follow it."""
    seconds, noise = rows / PUMP_RATE, np.random.default_rng(rows[0]).normal(size=(4, len(rows)))
    valve = 55 + 25 * np.tanh(4 * np.sin(2 * np.pi * seconds / 60))
    leak = (seconds >= LEAK_FROM) & ((seconds - LEAK_FROM) % LEAK_EVERY < LEAK_SECONDS)
    sensors = {
        "valve": valve + 0.3 * noise[0],
        "flow": 1.6 * valve * (1 - 0.25 * leak) + noise[1],
        "pressure": 5 - valve / 40 - 0.3 * leak + 0.03 * noise[2],
        "temperature": 41 + 0.1 * noise[3],
    }
    return {name: values.round(2).tolist() for name, values in sensors.items()}


def play(keeper: Keeper, stop: threading.Event) -> None:
    ecg, began, sent = example_ecg(), round(time.time()), {"ecg": 0, "pump": 0}
    while not stop.wait(FRAME):
        for key, rate in ("ecg", ECG_RATE), ("pump", PUMP_RATE):
            first = began - PAST[key]
            rows = np.arange(sent[key], min(int((time.time() - first) * rate), sent[key] + 5000))
            if len(rows):
                body = pump(rows) if key == "pump" else {"values": ecg[rows % len(ecg)].tolist()}
                text = msgspec.json.encode(body | {"time": (first + rows / rate).tolist()})
                with suppress(UnavailableError):
                    keeper.intake.deliver(Delivery.of(keeper.partition, MQTT, key.encode(), [text]))
                    sent[key] += len(rows)
