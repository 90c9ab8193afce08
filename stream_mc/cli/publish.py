"""`stream-mc publish`: send a recording to Kafka."""

import math
from pathlib import Path
from typing import Any

import click

from stream_mc.cli.options import (
    FILE_OR_STANDARD,
    brokers_option,
    config_option,
    configure,
    labels_option,
    recording_options,
    setting,
)
from stream_mc.messages.reader import MAX_SAMPLES


@click.command()
@click.argument("file", type=FILE_OR_STANDARD)
@config_option
@brokers_option
@setting("--topic", "kafka.topic", "NAME", "The topic to send to.  [default: samples]")
@click.option(
    "--partitions",
    type=click.IntRange(1, 10_000),
    metavar="N",
    help="For a topic that has to be created.  [default: 4]",
)
@click.option("--prefix", default="", metavar="TEXT", help="Put this before each key.")
@click.option(
    "--block",
    type=click.IntRange(1, MAX_SAMPLES),
    metavar="N",
    help="The most samples in a message.  [default: a tenth of a second, or 500 flat out]",
)
@click.option("--speed", type=float, metavar="X", help="The pace.  [default: 1, real time]")
@click.option("--flat-out", is_flag=True, help="Send as fast as Kafka takes it.")
@setting("--step", "time.step", "LENGTH", "The time between samples, if the file does not say.")
@labels_option
@recording_options
def command(
    file: Path,
    config_path: Path | None,
    partitions: int | None,
    prefix: str,
    block: int | None,
    speed: float | None,
    flat_out: bool,
    **flags: Any,
) -> None:
    """Send FILE to Kafka in blocks, with a row's columns together. - is live standard input."""
    if speed is not None and (flat_out or not 0 < speed < math.inf):
        raise click.UsageError("--speed must be above 0, and excludes --flat-out")
    config = configure(config_path, flags)

    from stream_mc.kafka.publisher import Publisher

    publisher = Publisher(file, config, block, math.inf if flat_out else speed or 1, prefix)
    publisher.run(partitions or (1 if config.kafka.one_stream else 4))
    sent = f"{publisher.samples:,} samples in {publisher.messages:,} messages"
    click.echo(f"Sent {sent} to {config.kafka.topic}.", err=True)
    if publisher.has_several_values and not config.kafka.fields.channel_paths:
        click.echo("Each message has several values: read them with --value-field '*'.", err=True)
