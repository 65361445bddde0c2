"""A group's scores minus its baseline's, seed by seed. Under random behaviour, runs with one seed share their data."""

from typing import NamedTuple

import pandas as pd

from dopamine_cs.analysis import estimates

RAW, NORMALIZED = "score", "human_normalized"


class Difference(NamedTuple):
    games: tuple[str, ...]
    scale: str
    seeds: int
    difference: float
    low: float  # NaN with too few seeds, as is `high`.
    high: float


def differences(ours: pd.DataFrame, theirs: pd.DataFrame) -> list[Difference]:
    """One per game, then one for the mean over the games, from tables with a row per scored run."""
    ours, theirs = (runs.set_index(["game", "seed"])[[RAW, NORMALIZED]] for runs in (ours, theirs))
    gaps = (ours - theirs).sort_index()
    rows = [_row((game,), RAW, of_game) for game, of_game in gaps[RAW].dropna().groupby("game")]
    # A seed's games share initial weights, so they count as one observation, and a seed needs them all.
    by_seed = gaps[NORMALIZED].dropna().unstack("game").dropna()
    if len(by_seed) and len(by_seed.columns) > 1:
        rows.append(_row(tuple(by_seed.columns), NORMALIZED, by_seed.mean(axis=1)))
    return rows


def _row(games: tuple[str, ...], scale: str, gaps: pd.Series) -> Difference:
    (estimate,) = estimates.mean_over_seeds(gaps.groupby(lambda seed: 0)).itertuples(index=False)
    return Difference(games, scale, *estimate)
