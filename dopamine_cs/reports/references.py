"""Human and random scores. reference_scores.csv names their source."""

import functools
import pathlib

import pandas as pd


@functools.cache
def reference_scores() -> pd.DataFrame:
    return pd.read_csv(pathlib.Path(__file__).with_name("reference_scores.csv"), comment="#", index_col="game")


def human_normalized(scores: pd.Series, games: pd.Series) -> pd.Series:
    """0 for random play and 1 for the human. NaN in a game with no reference."""
    random, human = (games.map(reference_scores()[player]) for player in ("random", "human"))
    return (scores - random) / (human - random)
