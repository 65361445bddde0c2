"""Metrics against frames or updates: each run's, and the mean over seeds."""

import dataclasses

import numpy as np
import pandas as pd

from dopamine_cs.learning.diagnostics import LOG2_HISTOGRAM_EDGES
from dopamine_cs.reports import estimates
from dopamine_cs.reports.run import FRAMES, HISTOGRAM

_POINT = ["game", "group", "iteration"]


@dataclasses.dataclass(frozen=True)
class Curves:
    unit: str
    means: pd.DataFrame  # game, group, iteration, the unit, runs, mean, low, high
    single_runs: pd.DataFrame  # game, group, run, the unit, value: where there is no interval, and NaN elsewhere.


def curves_of(table: pd.DataFrame, metric: str, smoothing: float = 0.0, unit: str = FRAMES) -> Curves:
    """`table` is laid out as `load_runs` returns it. `smoothing` is the weight that the past keeps at each step."""
    measured = table.reindex(columns=[*_POINT, "run", unit]).assign(value=table.get(metric, np.nan)).dropna()
    if smoothing and len(measured):
        measured["value"] = measured.groupby("run")["value"].ewm(alpha=1 - smoothing).mean().droplevel("run")
    points = measured.groupby(_POINT)
    means = estimates.mean_over_seeds(points["value"])
    means.insert(0, unit, points[unit].mean())
    few = points["value"].transform("size") < estimates.MIN_SEEDS
    single_runs = measured.assign(value=measured["value"].where(few))
    return Curves(unit, means.reset_index(), single_runs[few.groupby(measured["run"]).transform("any")])


def last_histograms(table: pd.DataFrame) -> pd.DataFrame:
    """Per game and group, the share of states in each bin of log2(ratio), over each run's newest histogram."""
    low, high = LOG2_HISTOGRAM_EDGES[:-1], LOG2_HISTOGRAM_EDGES[1:]
    newest = table.reindex(columns=["game", "group", "run", HISTOGRAM]).dropna().drop_duplicates("run", keep="last")
    rows = []
    for (game, group), histograms in newest.groupby(["game", "group"])[HISTOGRAM]:
        if usable := [counts for counts in histograms if counts.shape == low.shape and counts.any()]:
            shares = np.mean([counts / counts.sum() for counts in usable], axis=0)
            rows += [(game, group, *entry) for entry in zip(low, high, shares, strict=True)]
    return pd.DataFrame(rows, columns=["game", "group", "log2_ratio_from", "log2_ratio_to", "share"])
