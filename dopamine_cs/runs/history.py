"""What a run remembers of each iteration. It is part of each checkpoint, and the logs follow from it."""

import statistics
from collections.abc import Sequence
from typing import Any, TypedDict

from dopamine_cs.learning import diagnostics

# In every row, as null where they were not measured.
LEARNING_METRICS = (
    *("value_loss", "value_clipped", "ratio_loss"),
    *(*diagnostics.SUMMARY_NAMES, "ratio_clipped_low", "ratio_clipped_high"),
)


class Iteration(TypedDict):
    row: dict[str, Any]
    train_episodes: Sequence[Sequence[float]]  # Each is a score and a length.
    eval_episodes: Sequence[Sequence[float]]
    wall_time: float
    keeps_weights: bool  # As the setting stood when the iteration ended.


def average_return(episodes: Sequence[Sequence[float]]) -> float | None:
    return statistics.fmean(score for score, _ in episodes) if episodes else None
