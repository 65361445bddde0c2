"""A group's scores minus its baseline's, for runs with the same seed and data. Random play is the seed's too."""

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
    at: int
    at_max: int


def differences(ours: pd.DataFrame, theirs: pd.DataFrame) -> list[Difference]:
    """One per game, then one for the mean over the games, from tables with a row per scored run."""
    pairs = ours.merge(theirs, on=["game", "seed", "data"], suffixes=("", "_theirs")).dropna(
        subset=[RAW, f"{RAW}_theirs"]
    )
    for scale in RAW, NORMALIZED:
        pairs[scale] -= pairs[f"{scale}_theirs"]

    def row(games: tuple[str, ...], scale: str, gaps: pd.Series, used: pd.DataFrame) -> Difference:
        ((seeds, mean, low, high),) = estimates.mean_over_seeds(gaps.groupby(lambda seed: 0)).itertuples(index=False)
        return Difference(games, scale, seeds, mean, low, high, *scores.span(used, used.assign(at=used["at_theirs"])))

    rows = [row((game,), RAW, of_game[RAW], of_game) for game, of_game in pairs.groupby("game")]
    # A seed's games share initial weights, so they count as one observation, and a seed needs them all.
    scaled = pairs.dropna(subset=NORMALIZED)
    by_seed = scaled.groupby(["draw", "game"])[NORMALIZED].mean().unstack("game").dropna()
    if len(by_seed) and len(by_seed.columns) > 1:
        used = scaled[scaled["draw"].isin(by_seed.index)]
        rows.append(row(tuple(by_seed.columns), NORMALIZED, by_seed.mean(axis=1), used))
    return rows
