"""What a report needs of a replay besides its rows: trial forecasts, and where it ended."""

from stream_mc.config import Config
from stream_mc.config.horizon import horizon_steps
from stream_mc.replay.replay import Replay
from stream_mc.report.html import Report
from stream_mc.stream.backtest import Backtest


def backtest_for(config: Config) -> Backtest:
    """Over the horizon that was asked for, or else one that suits the step."""
    return Backtest(None if config.forecast.horizon == 1 else config.forecast.horizon)


def conclude(report: Report, replay: Replay) -> None:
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
            is_asked = feed.horizon > 1
            steps = feed.horizon if is_asked else horizon_steps(None, *stream.grid)
            forecast = stream.forecast(steps, replay.config.forecast.quantiles, run.c)
            errors = run.backtest.errors() if run.backtest else None
            report.look_ahead(run.name, forecast, errors, run.ahead if is_asked else None)
