"""The length at which a group's runs of a game are scored, and their scores. Shorter runs have no say in either."""

import dataclasses
import math
import statistics
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from dopamine_cs.reports.run import Run

PILOT_SHARE = 0.5  # What is shorter than this share of something else is a pilot beside it.
UNEVENNESS = 0.05  # Stock Dopamine plays an iteration's last episode out, so equal runs differ in frames.


@dataclasses.dataclass(frozen=True)
class Cell:
    """A group's runs of one game that reach `length`, in their unit."""

    runs: Sequence[Run]
    length: int
    settled: bool  # False while the length moves with unfinished runs.


def cell_of(runs: Sequence[Run], chosen: int | None) -> Cell | None:
    """`chosen` overrides the runs' own length."""
    if not (started := [run for run in runs if run.length > 0]):
        return None
    length, settled = (chosen, True) if chosen else _own_length(started)
    if not (reached := [run for run in started if run.length >= length]):
        return None
    return Cell(reached, min(scored_at(run, length) for run in reached), settled)


def _own_length(runs: Sequence[Run]) -> tuple[int, bool]:
    """That of the longest finished runs, unless unfinished ones that have passed them are far ahead or more."""
    iterations = max((len(run.metrics) for run in runs if run.finished), default=0)
    finished = [run.length for run in runs if run.finished and len(run.metrics) == iterations]
    length, furthest = min(finished, default=0), max(run.length for run in runs)
    going = [run.length for run in runs if not run.finished and run.length >= PILOT_SHARE * furthest]
    reached = statistics.median_low(going or [0])
    if length < PILOT_SHARE * furthest or (length < reached and len(going) > len(finished)):
        return reached or length, False
    return length, True


def shared_length(*cells: Cell) -> int:
    """The greatest length that all reach and at which each has ended an iteration, or 0."""
    length = min(cell.length for cell in cells)
    ends = [cell.runs[0].clock for cell in cells]
    # Half of the first iteration allows for uneven ends, which matter most in the shortest runs.
    limit = length + max(UNEVENNESS * length, min(clock[0] for clock in ends) / 2)
    return min(length, *(int(clock[clock <= limit].max(initial=0)) for clock in ends))


def scored_at(run: Run, length: int) -> int:
    """Where the run is really scored."""
    return int(run.clock[_iterations(run, length) - 1])


def final_score(run: Run, metric: str, length: int) -> float:
    """The mean over the last tenth of the iterations that make up `length`, or NaN."""
    if metric not in run.metrics:
        return math.nan
    iterations = _iterations(run, length)
    return float(run.metrics[metric].iloc[iterations - math.ceil(iterations / 10) : iterations].mean())


def score_table(cuts: Iterable[tuple[Cell, int]], metric: str) -> pd.DataFrame:
    """A row for each run that has a score at the length beside its cell."""
    rows = [
        (
            run.name,
            run.game,
            run.seed,
            run.data,
            _draw_of(run),
            scored_at(run, length),
            final_score(run, metric, length),
        )
        for cell, length in cuts
        for run in cell.runs
    ]
    return pd.DataFrame(rows, columns=["run", "game", "seed", "data", "draw", "at", "score"]).dropna(subset="score")


def span(*tables: pd.DataFrame) -> tuple[int, int]:
    """The least and the greatest length at which the tables' runs were scored."""
    lengths = np.concatenate([table["at"] for table in tables])
    return int(lengths.min()), int(lengths.max())


def _draw_of(run: Run) -> str:
    """Runs that share this, in different games, are not independent."""
    return f"{run.seed} {run.data_seed}"


def _iterations(run: Run, length: int) -> int:
    """Up to the one that ends nearest to `length`, or the later of two."""
    distances = np.abs(run.clock - length)
    return len(distances) - int(distances[::-1].argmin())
