"""The progress bar of a replay."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from stream_mc.replay.replay import Replay


@contextmanager
def progress(replay: Replay, is_hidden: bool) -> Iterator[Callable[[], None]]:
    """A function that moves a progress bar on, where there is a terminal to show one."""
    if is_hidden or not sys.stderr.isatty():
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Starting", total=1)
        yield lambda: bar.update(
            task, completed=replay.progress, description=f"{replay.samples:,} samples"
        )
