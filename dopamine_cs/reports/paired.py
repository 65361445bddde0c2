"""A group's scores minus its baseline's, seed by seed. Under random behaviour, runs with one seed share their data."""

from typing import NamedTuple

import pandas as pd

from dopamine_cs.reports import estimates, scores

RAW, NORMALIZED = "score", "human_normalized"


class Difference(NamedTuple):
    games: tuple[str, ...]
    scale: str
    seeds: int
    difference: float
    low: float  # NaN with too few seeds, as is `high`.
    high: float
    at_frames: int
    at_frames_max: int


def differences(ours: pd.DataFrame, theirs: pd.DataFrame) -> list[Difference]:
    """One per game, then one for the mean over the games, from tables with a row per scored run."""
    ours, theirs = (runs.set_index(["game", "seed"]) for runs in (ours, theirs))
    gaps = (ours - theirs).dropna(subset=RAW).sort_index()

    def row(games: tuple[str, ...], scale: str, by_seed: pd.Series) -> Difference:
        ((seeds, mean, low, high),) = estimates.mean_over_seeds(by_seed.groupby(lambda seed: 0)).itertuples(index=False)
        used = [(game, seed) for game in games for seed in by_seed.index]
        return Difference(games, scale, seeds, mean, low, high, *scores.span(ours.loc[used], theirs.loc[used]))

    rows = [row((game,), RAW, of_game.droplevel("game")) for game, of_game in gaps[RAW].groupby("game")]
    # A seed's games share initial weights, so they count as one observation, and a seed needs them all.
    by_seed = gaps[NORMALIZED].dropna().unstack("game").dropna()
    if len(by_seed) and len(by_seed.columns) > 1:
        rows.append(row(tuple(by_seed.columns), NORMALIZED, by_seed.mean(axis=1)))
    return rows
