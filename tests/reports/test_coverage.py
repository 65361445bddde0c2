"""How often the intervals hold the true value. Run as a script, this prints the coverage given in docs/reports.md."""

import itertools

import numpy as np
import pytest
from scipy import stats

from dopamine_cs.reports import estimates

NOISES = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "log-normal": lambda rng, shape: (rng.lognormal(size=shape) - 1) / 1.5,
    "t(3)": lambda rng, shape: rng.standard_t(3, shape),
}
# The last game's median, and the first and last games' spreads.
LAYOUTS = {"equal": (0, 1, 1), "different": (3, 0.3, 2), "far apart": (6, 1, 1)}
# The gain over the baseline in the first and last games, and the ratio of the spreads.
GAINS = {"none": (0, 0, 1), "some": (1, 1, 1), "large": (2.5, 2.5, 1), "mixed": (-1, 3, 1), "wider": (0.5, 0.5, 4)}
POPULATION = 600_000  # Draws that stand for the truth.


def iqm_coverage(games, seeds, noise, layout, trials):
    rng, (last, *spreads) = np.random.default_rng(0), LAYOUTS[layout]

    def draw(runs):
        return (np.linspace(0, last, games) + np.geomspace(*spreads, games) * NOISES[noise](rng, (runs, games))).T

    truth = stats.trim_mean(draw(POPULATION // games).ravel(), 0.25)
    return share_holding(truth, (estimates.interquartile_mean(draw(seeds)) for _ in range(trials)))


def probability_coverage(games, seeds, noise, gain, trials):
    rng, (*gains, spread) = np.random.default_rng(0), GAINS[gain]

    def draw(runs):
        ours, theirs = NOISES[noise](rng, (2, games, runs))
        return np.linspace(*gains, games)[:, None] + spread * ours, theirs

    truth = np.greater(*draw(POPULATION // games)).mean()
    return share_holding(truth, (estimates.probability_of_improvement(*draw(seeds)) for _ in range(trials)))


def share_holding(truth, intervals):
    return np.mean([interval.low <= truth <= interval.high for interval in intervals])


@pytest.mark.parametrize(
    ("games", "seeds", "noise", "layout"),
    [
        (2, 5, "normal", "equal"),
        (2, 5, "normal", "different"),
        (2, 5, "log-normal", "far apart"),
        (1, 5, "t(3)", "equal"),
    ],
)
def test_the_interquartile_means_interval_covers_with_few_runs(games, seeds, noise, layout):
    assert iqm_coverage(games, seeds, noise, layout, 2000) >= 0.94


def test_the_interquartile_means_interval_is_as_wide_as_theory_says_at_57_games():
    quartile = stats.norm.ppf(0.75)
    winsorized_variance = 0.5 - 2 * quartile * stats.norm.pdf(quartile) + quartile**2 / 2
    exact = 2 * 1.96 * np.sqrt(winsorized_variance / (57 * 5)) / 0.5
    found = map(estimates.interquartile_mean, np.random.default_rng(0).normal(size=(50, 57, 5)))
    assert np.mean([estimate.high - estimate.low for estimate in found]) == pytest.approx(exact, rel=0.05)


@pytest.mark.parametrize("gain", ["none", "large", "wider"])
def test_the_probabilitys_interval_covers_with_few_runs(gain):
    assert probability_coverage(2, 5, "normal", gain, 600) >= 0.94


def test_the_probabilitys_interval_is_as_wide_as_theory_says_at_57_games():
    exact = 2 * 1.96 * np.sqrt((5 + 5 + 1) / (12 * 5 * 5) / 57)
    found = [estimates.probability_of_improvement(*pair) for pair in np.random.default_rng(0).random((20, 2, 57, 5))]
    assert np.mean([estimate.high - estimate.low for estimate in found]) == pytest.approx(exact, rel=0.06)


if __name__ == "__main__":
    for measure, cases in ((iqm_coverage, LAYOUTS), (probability_coverage, GAINS)):
        for size, case in itertools.product([(1, 5), (2, 5), (3, 10), (57, 5)], cases):
            shares = (f"{noise} {measure(*size, noise, case, 2000):.1%}" for noise in NOISES)
            print(measure.__name__, size, case, *shares, sep="  ", flush=True)
