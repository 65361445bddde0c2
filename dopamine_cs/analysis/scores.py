"""A score per run, taken after the same number of frames for all runs of a game."""

import collections
import math
import statistics
from collections.abc import Sequence

from dopamine_cs.analysis.discovery import Run


def horizons(runs: Sequence[Run]) -> dict[str, int]:
    """Per game, the frames of the shortest finished run or, if none has finished, those that half have reached."""
    by_game = collections.defaultdict(list)
    for run in runs:
        if len(run.metrics):
            by_game[run.game].append(run)
    return {
        game: min(
            (run.frames for run in started if run.finished),
            default=statistics.median_high(run.frames for run in started),
        )
        for game, started in by_game.items()
    }


def final_score(run: Run, metric: str, horizon: int) -> float:
    """The mean over the last tenth of the iterations that it takes to reach `horizon` frames, or NaN."""
    if run.frames < horizon or metric not in run.metrics:
        return math.nan
    iterations = int(run.metrics["frames"].searchsorted(horizon)) + 1
    return float(run.metrics[metric].iloc[iterations - math.ceil(iterations / 10) : iterations].mean())
