"""`stream-mc reduce`: compress a saved model, and compare the ways of doing so."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_mc._common.printing import aligned, indented_json, printable
from stream_mc.cli.options import (
    FILE,
    FILE_OR_STANDARD,
    check_targets,
    config_option,
    configure,
    recording_options,
)

if TYPE_CHECKING:
    from stream_mc.reduction.compression import Method

METHODS: tuple[Method, ...] = ("aggregate", "project")
COMPARED_STATES, DEFAULT_STATES = (8, 16, 32, 64), 32

_COLUMNS = {
    "method": ("method", "{}"),
    "states": ("states", "{:,}"),
    "bytes": ("bytes", "{:,}"),
    "bits": ("bits a sample", "{:.3f}"),
    "extra_bits": ("extra bits", "{:+.3f}"),
    "mae": ("mean abs. error", "{:.4g}"),
}


@click.command()
@click.argument("model", type=FILE)
@click.argument("recording", type=FILE_OR_STANDARD, required=False)
@click.option(
    "--states",
    type=click.IntRange(1, 256),
    multiple=True,
    metavar="N",
    help=f"How many states to keep; {DEFAULT_STATES} by default. Repeat it to compare several.",
)
@click.option(
    "--method",
    type=click.Choice(METHODS, case_sensitive=False),
    default=METHODS[0],
    show_default=True,
    help="How the model that is written is made.",
)
@click.option("--output", type=FILE, help="Where to write it. Without RECORDING, beside MODEL.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@config_option
@recording_options
def command(
    model: Path,
    recording: Path | None,
    states: tuple[int, ...],
    method: Method,
    output: Path | None,
    as_json: bool,
    config_path: Path | None,
    **flags: Any,
) -> None:
    """Compress the binned MODEL into a small frozen one, for `replay --load`.

    With a RECORDING, print size against loss for both methods.
    """
    if not (output or recording):
        output = model.with_name(f"{model.stem}.reduced.npz")
        if output.exists():
            raise ValueError(f"{output} exists; to replace it, name it with --output")
    if output and len(states) > 1:
        raise click.UsageError("a model is written at one size; give --states once")
    config = configure(config_path, flags)

    from stream_mc.cli.compression import compare
    from stream_mc.recordings import open_recording

    source = open_recording(recording, config.recording) if recording else None
    check_targets([output], [model, config_path, *(source.files if source else ())])

    result: dict[str, Any] = {}
    if source:
        compared = sorted(set(states or COMPARED_STATES))
        result["channels"] = compare(model, source, config, product(METHODS, compared))
    if output:
        _write(model, output, states[0] if states else DEFAULT_STATES, method)
        sizes = {"bytes": output.stat().st_size, "original_bytes": model.stat().st_size}
        result["written"] = {"file": str(output), "method": method, **sizes}
    click.echo(indented_json(result) if as_json else "\n".join(_lines(result)))


def _write(path: Path, output: Path, n_states: int, method: Method) -> None:
    from stream_mc.cli.compression import compressed
    from stream_mc.stream.loading import load_contents, save_streams

    saved = load_contents(path)
    if not isinstance(saved, list):
        compressed(saved, str(path), n_states, method).save(output)
        return
    for stream in saved:
        stream.before_jump = None
        for channel in stream.channels:
            name = f"{channel.name!r} in {path}"
            channel.model = compressed(channel.model, name, n_states, method)
    save_streams(saved, output)


def _lines(result: dict[str, Any]) -> Iterator[str]:
    for name, rows in result.get("channels", {}).items():
        yield f"Channel {printable(name)}. The original goes on learning; the rest are frozen."
        table = [[title for title, _ in _COLUMNS.values()]]
        table += [[form.format(row[key]) for key, (_, form) in _COLUMNS.items()] for row in rows]
        yield from aligned(table)
    if written := result.get("written"):
        sizes = f"{written['bytes']:,} bytes, from {written['original_bytes']:,}"
        yield f"Wrote {printable(written['file'], 2000)}: {sizes}."
