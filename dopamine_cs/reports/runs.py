"""Runs as pandas tables."""

import os
import warnings
from collections.abc import Sequence

import pandas as pd

from dopamine_cs.reports.discovery import find_runs
from dopamine_cs.reports.groups import Group, group_runs, varied_settings
from dopamine_cs.reports.run import Run


def load_runs(*folders: str | os.PathLike[str]) -> pd.DataFrame:
    """A row per run and iteration, for the runs at any depth under `folders`.

    The columns are `run`, `group`, `method`, `game`, `seed` and `finished`, `code` and `version` where recorded, one
    per setting that varies among the runs, and the metrics. A run that cannot be read is left out with a warning.
    """
    runs, problems = find_runs(folders)
    for problem in problems:
        warnings.warn(problem, stacklevel=2)
    return describe(runs, group_runs(runs)).merge(metrics_of(runs), on="run")


def describe(runs: Sequence[Run], groups: Sequence[Group]) -> pd.DataFrame:
    """A row per run."""
    group_of = {run: group for group in groups for run in group.runs}
    recorded = {
        "code": [run.code or None for run in runs],
        "version": [run.version or None for run in runs],
        "data_digest": [run.data or None for run in runs],
    }
    return pd.DataFrame(
        {
            "run": [run.name for run in runs],
            "group": [group_of[run].label for run in runs],
            "method": [group_of[run].method for run in runs],
            "game": [run.game for run in runs],
            "seed": pd.array([run.seed for run in runs]),
            "finished": [run.finished for run in runs],
            **{name: values for name, values in recorded.items() if any(values)},
            **{name: [run.settings.get(name) for run in runs] for name in varied_settings(runs)},
        }
    )


def metrics_of(runs: Sequence[Run]) -> pd.DataFrame:
    """A row per run and iteration."""
    tables = {run.name: run.metrics for run in runs if len(run.metrics)}
    return pd.concat(tables, names=["run"]).reset_index("run").reset_index(drop=True)
