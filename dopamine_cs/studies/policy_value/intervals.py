"""Estimates with 95% intervals, by the Bayesian bootstrap (Rubin, 1981)."""

from typing import NamedTuple

import numpy as np
from scipy import stats

FEWEST_EPISODES = 10  # Also of those that count in effect, once they are weighted.
MOST_UNSEEN = 0.05  # Of a policy's discounted chance of meeting what the data does not show.
_DRAWS = 400


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    @classmethod
    def of(cls, draws: np.ndarray, groups: int) -> "Estimate":
        """From a value for each column of `resamples`. Hesterberg's (2015) wider percentiles allow for few groups."""
        if not np.isfinite(draws).all():
            raise Unsupported("Its arithmetic did not stay finite.")
        tail = stats.norm.cdf(np.sqrt(groups / (groups - 1)) * stats.t.ppf(0.025, groups - 1))
        low, high = np.quantile(draws[1:], [tail, 1 - tail])
        return cls(float(draws[0]), float(min(low, draws[0])), float(max(high, draws[0])))

    def holding(self, low: float, high: float) -> "Estimate":
        return Estimate(self.value, min(self.low, low), max(self.high, high))


class Unsupported(Exception):
    """The data cannot give this estimate. The message says why."""


def resamples(groups: int, rng: np.random.Generator) -> np.ndarray:
    """[groups, draws] of weights. The first column is the data as it is."""
    return np.hstack([np.ones((groups, 1)), rng.exponential(size=(groups, _DRAWS))])


def effective_number(total: np.ndarray, total_of_squares: np.ndarray) -> np.ndarray:
    return total**2 / np.maximum(total_of_squares, np.finfo(float).tiny)
