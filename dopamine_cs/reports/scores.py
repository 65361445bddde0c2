"""The length at which a group's runs of a game are scored, and their scores. Shorter runs have no say in either."""

import dataclasses
import math
import statistics
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from dopamine_cs.reports.discovery import Run

PILOT_SHARE = 0.5  # What is shorter than this share of something else is a pilot beside it.
UNEVENNESS = 0.05  # Stock Dopamine plays an iteration's last episode out, so equal runs differ in frames.
SPAN = ["at_frames", "at_frames_max"]


@dataclasses.dataclass(frozen=True)
class Cell:
    """A group's runs of one game that reach `length` frames."""

    runs: Sequence[Run]
    length: int
    settled: bool  # False while the length moves with unfinished runs.


def cell_of(runs: Sequence[Run], frames: int | None) -> Cell | None:
    """`frames` overrides the runs' own length."""
    if not (started := [run for run in runs if run.frames > 0]):
        return None
    length, settled = (frames, True) if frames else _own_length(started)
    if not (reached := [run for run in started if run.frames >= length]):
        return None
    return Cell(reached, min(score_frames(run, length) for run in reached), settled)


def _own_length(runs: Sequence[Run]) -> tuple[int, bool]:
    """That of the longest finished runs, unless unfinished ones that have passed them are far ahead or more."""
    iterations = max((len(run.metrics) for run in runs if run.finished), default=0)
    finished = [run.frames for run in runs if run.finished and len(run.metrics) == iterations]
    length, furthest = min(finished, default=0), max(run.frames for run in runs)
    going = [run.frames for run in runs if not run.finished and run.frames >= PILOT_SHARE * furthest]
    reached = statistics.median_low(going or [0])
    if length < PILOT_SHARE * furthest or (length < reached and len(going) > len(finished)):
        return reached or length, False
    return length, True


def shared_length(*cells: Cell) -> int:
    """The most frames that all reach and at which each has ended an iteration, or 0."""
    length = min(cell.length for cell in cells)
    ends = [cell.runs[0].metrics["frames"].to_numpy() for cell in cells]
    # Half of the first iteration allows for uneven ends, which matter most in the shortest runs.
    limit = length + max(UNEVENNESS * length, min(frames[0] for frames in ends) / 2)
    return min(length, *(int(frames[frames <= limit].max(initial=0)) for frames in ends))


def score_frames(run: Run, length: int) -> int:
    """The frames at which the run is really scored."""
    return int(run.metrics["frames"].iloc[_iterations(run, length) - 1])


def final_score(run: Run, metric: str, length: int) -> float:
    """The mean over the last tenth of the iterations that make up `length` frames, or NaN."""
    if metric not in run.metrics:
        return math.nan
    iterations = _iterations(run, length)
    return float(run.metrics[metric].iloc[iterations - math.ceil(iterations / 10) : iterations].mean())


def score_table(cuts: Iterable[tuple[Cell, int]], metric: str) -> pd.DataFrame:
    """A row for each run that has a score at the length beside its cell."""
    rows = [
        (run.name, run.game, run.seed, score_frames(run, length), final_score(run, metric, length))
        for cell, length in cuts
        for run in cell.runs
    ]
    return pd.DataFrame(rows, columns=["run", "game", "seed", "at_frames", "score"]).dropna(subset="score")


def span(*tables: pd.DataFrame) -> tuple[int, int]:
    """The fewest and the most frames at which the tables' runs were scored."""
    frames = np.concatenate([table["at_frames"] for table in tables])
    return int(frames.min()), int(frames.max())


def _iterations(run: Run, length: int) -> int:
    """Up to the one that ends nearest to `length`, or the later of two."""
    distances = np.abs(run.metrics["frames"].to_numpy() - length)
    return len(distances) - int(distances[::-1].argmin())
