"""What a service and a worker do before they take their first message."""

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from stream_mc.config import Config
from stream_mc.config.horizon import TooFarError, horizon_steps
from stream_mc.messages.logs import log
from stream_mc.stream.warm_up import load_kernels

SWITCH_SECONDS = 2e-4
"""By default, a thread that comes back from a kernel or a socket waits 5 ms for the lock."""


def check(config: Config, is_forecast: Callable[[str], bool]) -> None:
    """Refuse what could never be answered."""
    asked, step = config.forecast, config.time.step_seconds
    asked.check(config.model.build(step), is_forecast)
    if asked.alarm_chance and not config.alarms.enabled:
        raise ValueError("alarm_chance raises alarms, so it needs --alarms")
    try:
        if step or not isinstance(asked.horizon, str):
            horizon_steps(asked.horizon, step)
    except TooFarError as error:
        raise ValueError(error.rule) from None  # a live feed is not resampled


@contextmanager
def warmed_up(config: Config, has_page: bool) -> Iterator[None]:
    """With the kernels loaded, and the interpreter tuned for batches on several threads."""
    log.info("loading kernels, which are compiled the first time")
    load_kernels(config, has_page or config.forecast.looks_far)
    interval = sys.getswitchinterval()
    bytes(30 * 2**20)  # having freed such a block, glibc keeps a batch's memory for the next
    sys.setswitchinterval(SWITCH_SECONDS)
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
        sys.setswitchinterval(interval)
