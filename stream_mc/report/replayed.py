"""What a report needs of a replay besides its rows: trial forecasts, and where it ended."""

from stream_mc.config.horizon import horizon_steps
from stream_mc.jobs.replay import ReplayJob
from stream_mc.report.html import Report


def conclude(report: Report, replay: ReplayJob) -> None:
    """Give the report each channel's episodes as they stand, and the forecast past its end."""
    for feed, run in replay.runs:
        stream, names = run.stream, run.log.names
        episodes = [
            record
            for record in run.log.episodes
            if names[run.c] in record.channels or record.most_to_blame(names) == run.c
        ]
        report.list_episodes(run.name, episodes)
        if not stream.is_categorical:
            asked = replay.config.forecast
            steps = run.ahead.horizon if asked.looks_far else horizon_steps(None, *stream.grid)
            forecast = stream.forecast(
                steps,
                asked.quantiles,
                run.c,
                zone=feed.recording.zone,
                holidays=replay.config.time.holidays,
            )
            errors = run.backtest.errors() if run.backtest else None
            effects = stream.effect_ranges(run.c) if run.backtest else None
            report.look_ahead(
                run.name, forecast, errors, run.ahead if asked.looks_far else None, effects
            )
