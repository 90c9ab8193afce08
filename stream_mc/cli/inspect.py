"""`stream-mc inspect`: describe a saved model."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from stream_mc._common.printing import indented_json, printable
from stream_mc.cli.options import FILE


@click.command()
@click.argument("model", type=FILE)
@click.option("--json", "as_json", is_flag=True, help="Print the description as JSON.")
def command(model: Path, as_json: bool) -> None:
    """Describe MODEL: its settings, what it has seen, and any chain that it has counted."""
    from stream_mc.cli.description import describe
    from stream_mc.stream.loading import load_contents

    description = {"file_bytes": model.stat().st_size} | describe(load_contents(model))
    if as_json:
        click.echo(indented_json(description))
    else:
        click.echo("\n".join(_lines(description)))


def _lines(description: dict[str, Any], indent: str = "") -> Iterator[str]:
    """A line a fact, and an indented block for each group of them."""
    for name, value in description.items():
        label = f"{indent}{printable(name)}"
        if isinstance(value, dict) and value:
            yield label
            yield from _lines(value, f"{indent}  ")
        else:
            yield f"{label:<27} {printable(_shown(value), 200)}"


def _shown(value: Any) -> str:
    if isinstance(value, list | tuple) and value:
        return ", ".join(map(_shown, value))
    if type(value) in (int, float):
        return f"{value:,}" if type(value) is int else f"{value:.6g}"
    return "none" if value in (None, {}, [], ()) else str(value)
