"""`stream-mc consume`: run a Kafka prediction worker."""

from pathlib import Path
from typing import Any

import click

from stream_mc.cli.live import configure, live_options, until_signalled
from stream_mc.cli.options import brokers_option, config_option, setting


@click.command()
@config_option
@brokers_option
@setting("--topic", "kafka.topic", "NAME", "The input topic.  [default: samples]")
@setting("--group", "kafka.group", "NAME", "Workers of one group share the partitions.")
@setting("--output-topic", "kafka.output_topic", "NAME", "[default: TOPIC.predictions]")
@setting("--registry", "kafka.registry.url", "URL", "The schema registry, for Avro.")
@setting("--one-stream", "kafka.one_stream", None, "The topic is a single stream.", is_flag=True)
@live_options
@setting(
    "--on-change",
    "kafka.on_change",
    None,
    "What to do if the saved models no longer fit.  [default: stop]",
    type=click.Choice(["stop", "skip", "relearn", "reset"], case_sensitive=False),
)
@setting("--metrics-port", "kafka.metrics_port", "PORT", "Serve metrics and a page.", type=int)
@click.option("--print", "echo", is_flag=True, help="Also print each output message.")
@click.option("--check", is_flag=True, help="Show how the latest messages are read. Write nothing.")
def command(config_path: Path | None, echo: bool, check: bool, **flags: Any) -> None:
    """Predict each key of a Kafka topic, exactly once. Start more workers to scale out."""
    config = configure(config_path, flags)
    if check:
        from stream_mc.kafka import check as checking

        raise SystemExit(0 if checking.check(config, click.echo) else 1)
    with until_signalled() as stop:
        from stream_mc.kafka import worker

        worker.run(config, stop, click.echo if echo else None)
