"""`stream-mc consume`: run a Kafka prediction worker."""

import logging
import signal
import threading
from pathlib import Path
from typing import Any

import click

from stream_mc.cli.options import (
    above_option,
    below_option,
    brokers_option,
    config_option,
    configure,
    freeze_option,
    holidays_option,
    labels_option,
    period_option,
    running_option,
    setting,
    step_option,
    zone_option,
)


@click.command()
@config_option
@brokers_option
@setting("--topic", "kafka.topic", "NAME", "The input topic.  [default: samples]")
@setting("--group", "kafka.group", "NAME", "Workers of one group share the partitions.")
@setting("--output-topic", "kafka.output_topic", "NAME", "[default: TOPIC.predictions]")
@setting(
    "--format",
    "kafka.fields.format",
    None,
    "How messages are written.  [default: json]",
    type=click.Choice(["json", "connect", "influx", "avro"], case_sensitive=False),
)
@setting("--registry", "kafka.registry.url", "URL", "The schema registry, for Avro.")
@setting(
    "--key-field",
    "kafka.fields.key",
    "FIELD",
    "Make keys of this field. Repeatable.",
    multiple=True,
)
@setting(
    "--value-field",
    "kafka.fields.value",
    "FIELD",
    "What to predict. Repeat it, or end it in *, for several values a message.",
    multiple=True,
)
@setting("--time-field", "kafka.fields.time", "FIELD", "Where a message holds its time.")
@setting("--one-stream", "kafka.one_stream", None, "The topic is a single stream.", is_flag=True)
@labels_option
@period_option
@step_option
@zone_option
@holidays_option
@setting("--horizon", "forecast.horizon", "LENGTH", "How far ahead: samples, or such as 1h.")
@above_option
@below_option
@setting(
    "--alarms", "alarms.enabled", None, "Raise alarms, and send them to TOPIC.alarms.", is_flag=True
)
@running_option
@freeze_option
@setting("--max-keys", "kafka.max_keys", "N", "The most keys a partition.", type=int)
@setting(
    "--on-change",
    "kafka.on_change",
    None,
    "What to do if the saved models no longer fit.  [default: stop]",
    type=click.Choice(["stop", "skip", "relearn", "reset"], case_sensitive=False),
)
@setting("--metrics-port", "kafka.metrics_port", "PORT", "Serve Prometheus metrics.", type=int)
@click.option("--print", "echo", is_flag=True, help="Also print each output message.")
@click.option("--check", is_flag=True, help="Show how the latest messages are read. Write nothing.")
def command(config_path: Path | None, echo: bool, check: bool, **flags: Any) -> None:
    """Predict each key of a Kafka topic, exactly once. Start more workers to scale out."""
    for name in ("kafka__fields__key", "kafka__fields__value"):
        if len(flags[name]) == 1:
            (flags[name],) = flags[name]
    config = configure(config_path, flags)
    logging.getLogger("stream_mc.kernels.compiler").handlers.clear()  # its line is not JSON
    if check:
        from stream_mc.kafka import check as checking

        raise SystemExit(0 if checking.check(config, click.echo) else 1)
    stop = threading.Event()

    def request_stop(number: int, frame: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    before = {sign: signal.signal(sign, request_stop) for sign in (signal.SIGINT, signal.SIGTERM)}
    try:
        from stream_mc.kafka import worker

        worker.run(config, stop, click.echo if echo else None)
    finally:
        for sign, handler in before.items():
            signal.signal(sign, handler)
