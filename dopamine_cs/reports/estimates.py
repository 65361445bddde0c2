"""Statistics over seeds and games. The aggregates are those of Agarwal et al. (2021)."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.api.typing import SeriesGroupBy
from scipy import stats

MIN_SEEDS = 5  # With fewer, an interval covers far less than it claims.
CONFIDENCE = 0.95
_UPPER = (1 + CONFIDENCE) / 2
_NORMAL_QUANTILE = float(stats.norm.ppf(_UPPER))


@dataclasses.dataclass(frozen=True)
class Estimate:
    value: float
    low: float  # NaN with too few seeds, as is `high`.
    high: float
    single_runs: np.ndarray


def mean_over_seeds(values: SeriesGroupBy) -> pd.DataFrame:
    """The runs, mean and Student's t interval of each group of values."""
    runs, mean = values.count(), values.mean()
    margin = (values.sem() * stats.t.ppf(_UPPER, runs - 1)).where(runs >= MIN_SEEDS)
    return pd.DataFrame({"runs": runs, "mean": mean, "low": mean - margin, "high": mean + margin})


def interquartile_mean(scores_by_game: Sequence[np.ndarray]) -> Estimate:
    """The mean of the middle half of all runs' scores.

    The interval is a t interval on winsorised scores, with games as strata. A percentile bootstrap is too narrow: it
    shrinks each game's variance by (n - 1) / n however many games there are, and takes that variance as known.
    """
    scores = np.concatenate(scores_by_game)
    ordered, cut = np.sort(scores), len(scores) // 4
    value = float(ordered[cut : len(scores) - cut].mean())
    seeds = np.array([len(game) for game in scores_by_game])
    if seeds.min() < MIN_SEEDS:
        return Estimate(value, math.nan, math.nan, scores)
    games = np.repeat(np.arange(len(seeds)), seeds)

    def moments(clipped: int) -> tuple[np.ndarray, float]:
        """Each game's share of the variance of the winsorised scores' sum, and that sum's skewness."""
        winsorized = scores.clip(ordered[clipped], ordered[-1 - clipped])
        deviations = winsorized - (np.bincount(games, winsorized) / seeds)[games]
        second, third = (np.bincount(games, deviations**power) for power in (2, 3))
        variances = second * seeds / (seeds - 1)
        return variances, (third * seeds**2 / (seeds - 1) / (seeds - 2)).sum() / (variances.sum() ** 1.5 or 1)

    # The middle half of a few runs can lie close together by chance, so one more run at each end keeps its score.
    variances, skewness = moments(cut - 1)
    if not (variance := variances.sum()):
        return Estimate(value, value, value, scores)
    t = stats.t.ppf(_UPPER, 1 / ((variances / variance) ** 2 / (seeds - 1)).sum())  # Welch and Satterthwaite's.
    error = math.sqrt(variance) / (len(scores) - 2 * cut)
    # Cornish and Fisher's term lengthens the side of a long tail, which may show only in the next run out. Few runs
    # understate skewness, so the term is doubled, as simulation showed it must be, and never shortens the other side.
    stretches = np.array([0, skewness, moments(max(cut - 2, 0))[1]]) * (2 * t**2 + 1) / 3
    return Estimate(value, value + error * (stretches.min() - t), value + error * (stretches.max() + t), scores)


def probability_of_improvement(
    scores_by_game: Sequence[np.ndarray], baseline_by_game: Sequence[np.ndarray]
) -> Estimate:
    """The chance that a run beats one of the baseline's on a game drawn uniformly. A tie counts half.

    The interval is Wilson's, for as many trials as give DeLong's variance. A bootstrap's has no width when every
    run wins.
    """
    pairs = zip(scores_by_game, baseline_by_game, strict=True)
    wins = [(np.sign(ours[:, None] - theirs) + 1) / 2 for ours, theirs in pairs]
    value = float(np.mean([game.mean() for game in wins]))
    single_runs = np.concatenate([game.mean(1) for game in wins])
    if min(min(game.shape) for game in wins) < MIN_SEEDS:
        return Estimate(value, math.nan, math.nan, single_runs)
    variance = sum(game.mean(axis).var(ddof=1) / game.shape[1 - axis] for game in wins for axis in (0, 1))
    # One more game, with Mann and Whitney's variance between equal methods, keeps the ratio finite.
    tied_variance = np.mean([(sum(game.shape) + 1) / (12 * game.size) for game in wins])
    trials = len(wins) * (len(wins) * value * (1 - value) + 0.25) / (variance + tied_variance)
    half_step = 0.5 / sum(game.size for game in wins)  # The correction for continuity.
    low, high = _wilson(max(value - half_step, 0), trials, -1), _wilson(min(value + half_step, 1), trials, 1)
    return Estimate(value, min(low, value), max(high, value), single_runs)


def performance_profile(scores_by_game: Sequence[np.ndarray]) -> list[tuple[float, float, float, float]]:
    """At each run's score: that score, the share of runs above it with all games weighing the same, and an interval.

    The interval is Wilson's, for each score alone. It takes no credit for the games being fixed, so it is cautious.
    """
    thresholds, seeds = np.unique(np.concatenate(scores_by_game)), np.array([len(game) for game in scores_by_game])
    shares = np.mean([(game[:, None] > thresholds).mean(axis=0) for game in scores_by_game], axis=0)
    trials = len(seeds) ** 2 / (1 / seeds).sum()

    def bound(share: float, side: int) -> float:
        return _wilson(np.clip(share + side / (2 * trials), 0, 1), trials, side) if seeds.min() >= MIN_SEEDS else np.nan

    return [(x, share, bound(share, -1), bound(share, 1)) for x, share in zip(thresholds, shares, strict=True)]


def _wilson(share: float, trials: float, side: int) -> float:
    pull = _NORMAL_QUANTILE**2 / trials
    bound = (share + pull / 2 + side * math.sqrt(pull * share * (1 - share) + pull**2 / 4)) / (1 + pull)
    return float(np.clip(bound, 0, 1))
