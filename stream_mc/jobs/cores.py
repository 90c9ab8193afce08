"""Running many jobs, on all cores once that pays, with a progress bar."""

import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from stream_mc._common import validation

Result = TypeVar("Result")

SECONDS_WORTH_PROCESSES = 8.0
"""Each process takes a few to import the package and load its kernels."""
SECONDS_WORTH_A_BAR = 1.0


def run_all(
    jobs: Iterator[Callable[[], Result]], count: int, workers: int | None, progress: bool | None
) -> list[Result]:
    """The results of `count` jobs, in order. A bar shows by default in a terminal or a notebook."""
    if workers is not None:
        validation.whole_number("workers", workers, 1, 4096)
    results = _results(jobs, count, workers)
    if progress is False or (count < 2 and not progress):
        return list(results)
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console, started = Console(stderr=True), time.monotonic()
    is_shown = progress or console.is_terminal or console.is_jupyter
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    bar = Progress(*columns, console=console, transient=not progress, redirect_stdout=False)
    task, done = bar.add_task("Series", total=count), []
    try:
        for result in results:
            done.append(result)
            bar.advance(task)
            if progress or (is_shown and time.monotonic() - started > SECONDS_WORTH_A_BAR):
                bar.start()
    finally:
        if bar.live.is_started:
            bar.stop()
    return done


def _results(
    jobs: Iterator[Callable[[], Result]], count: int, workers: int | None
) -> Iterator[Result]:
    """Unless `workers` is given, jobs run here until their pace shows that the rest take long."""
    done, started = 0, 0.0
    while done < count and (workers or 1) == 1:
        yield next(jobs)()
        done, now = done + 1, time.monotonic()
        started = started or now  # the first job loads the kernels, so it is not timed
        pace, left = (now - started) / max(done - 1, 1), count - done
        is_sure = now - started > SECONDS_WORTH_A_BAR
        if workers is None and is_sure and left > 1 and pace * left > SECONDS_WORTH_PROCESSES:
            break
    if done < count:
        from joblib import Parallel, delayed

        processes = Parallel(workers or -1, return_as="generator", max_nbytes=None)
        yield from processes(delayed(job)() for job in jobs)
