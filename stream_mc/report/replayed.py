"""What a report needs of a replay besides its rows: machines, episodes and forecasts."""

from pathlib import Path

from stream_mc.config.horizon import horizon_steps
from stream_mc.jobs.feed import Feed
from stream_mc.jobs.replay import ReplayJob
from stream_mc.jobs.totals import Totals
from stream_mc.report.html import Report

MOST_FORECASTS = 100
"""Without a horizon, each needs a fit that takes longer than learning a short channel."""


def conclude(report: Report, replay: ReplayJob) -> None:
    """Channels with alarms, and then those that err most, are the first to get a forecast."""
    for feed in replay.feeds:
        for key, runs in feed.runs_by_key.items():
            if len(feed.recording.channels) > 1:
                name = (
                    feed.prefix + key if key else feed.prefix[:-1] or Path(feed.recording.name).name
                )
                report.group(name, {run.name: run.log.names[run.c] for run in runs})
            for run in runs:
                names = run.log.names
                episodes = [
                    record
                    for record in run.log.episodes
                    if names[run.c] in record.channels or record.most_to_blame(names) == run.c
                ]
                report.list_episodes(run.name, episodes)
    numeric = [(feed, run) for feed, run in replay.runs if not run.stream.is_categorical]
    numeric.sort(key=lambda own: _interest(own[1]), reverse=True)
    for feed, run in numeric[: None if replay.config.forecast.looks_far else MOST_FORECASTS]:
        _look_ahead(report, replay, feed, run)


def _interest(run: Totals) -> tuple[bool, int, float]:
    ratio = run.tally.total_error / (run.tally.total_baseline_error or 1)
    return bool(run.backtest), run.alarms, ratio


def _look_ahead(report: Report, replay: ReplayJob, feed: Feed, run: Totals) -> None:
    stream, asked = run.stream, replay.config.forecast
    steps = run.ahead.horizon if asked.looks_far else horizon_steps(None, *stream.grid)
    limits, zone, holidays = (
        asked.limits(run.column.name),
        feed.recording.zone,
        replay.config.time.holidays,
    )
    forecast = stream.forecast(steps, asked.quantiles, run.c, None, limits, zone, holidays=holidays)
    errors = run.backtest.errors() if run.backtest else None
    effects = stream.effect_ranges(run.c) if run.backtest else None
    ahead = run.ahead if asked.looks_far else None
    report.look_ahead(run.name, forecast, errors, ahead, effects, limits)
