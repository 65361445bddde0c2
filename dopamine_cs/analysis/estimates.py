"""Statistics over seeds and games. The aggregates are those of Agarwal et al. (2021)."""

import dataclasses
import math
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from pandas.api.typing import SeriesGroupBy
from scipy import stats

MIN_SEEDS = 5  # With fewer, an interval covers far less than it claims.
CONFIDENCE = 0.95
RESAMPLES = 2000


@dataclasses.dataclass(frozen=True)
class Estimate:
    value: float
    low: float  # NaN with too few seeds, as is `high`.
    high: float
    single_runs: np.ndarray


def mean_over_seeds(values: SeriesGroupBy) -> pd.DataFrame:
    """The runs, mean and Student's t interval of each group of values."""
    runs, mean = values.count(), values.mean()
    margin = (values.sem() * stats.t.ppf((1 + CONFIDENCE) / 2, runs - 1)).where(runs >= MIN_SEEDS)
    return pd.DataFrame({"runs": runs, "mean": mean, "low": mean - margin, "high": mean + margin})


def interquartile_mean(scores_by_game: Sequence[np.ndarray]) -> Estimate:
    """The mean of the middle half of all runs' scores."""

    def statistic(*games: np.ndarray, axis: int = -1) -> np.ndarray:
        return stats.trim_mean(np.concatenate(games, axis), 0.25, axis=axis)

    return _estimate(statistic, scores_by_game, np.concatenate(scores_by_game))


def probability_of_improvement(
    scores_by_game: Sequence[np.ndarray], baseline_by_game: Sequence[np.ndarray]
) -> Estimate:
    """The chance that a run beats one of the baseline's on a game drawn uniformly. A tie counts half."""

    def shares_beaten(samples: Sequence[np.ndarray]) -> list[np.ndarray]:
        pairs = zip(samples[: len(scores_by_game)], samples[len(scores_by_game) :], strict=True)
        return [(np.sign(ours[..., :, None] - theirs[..., None, :]).mean(-1) + 1) / 2 for ours, theirs in pairs]

    def statistic(*samples: np.ndarray, axis: int = -1) -> np.ndarray:
        return np.mean([shares.mean(axis) for shares in shares_beaten(samples)], axis=0)

    samples = [*scores_by_game, *baseline_by_game]
    return _estimate(statistic, samples, np.concatenate(shares_beaten(samples)))


def _estimate(statistic: Callable[..., np.ndarray], strata: Sequence[np.ndarray], single_runs: np.ndarray) -> Estimate:
    low = high = math.nan
    if min(map(len, strata)) >= MIN_SEEDS:
        # SciPy resamples each sample apart from the others, which is what stratifies by game.
        low, high = stats.bootstrap(
            strata,
            statistic,
            n_resamples=RESAMPLES,
            batch=500,
            confidence_level=CONFIDENCE,
            method="percentile",
            rng=np.random.default_rng(0),
        ).confidence_interval
    return Estimate(float(statistic(*strata)), float(low), float(high), single_runs)
