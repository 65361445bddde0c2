"""What a report knows of one run, wherever it was read from."""

import dataclasses
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dopamine_cs.base.errors import UserError

HISTOGRAM, FRAMES, UPDATES = "ratio_histogram", "frames", "updates"


class Levels(NamedTuple):
    """The mean scores that need no learning."""

    random: float
    constant: float
    constant_action: int
    threshold: float | None


@dataclasses.dataclass(eq=False)
class Run:
    name: str
    method: str  # As the ratio model and the replay scheme name it.
    game: str
    seed: int | None
    settings: dict[str, Hashable]  # All but those that the other fields stand for. Empty for stock Dopamine.
    metrics: pd.DataFrame  # A row per iteration.
    planned_iterations: int
    own_name: str = ""  # The user's, for a method of their own.
    version: str = ""
    code: str = ""  # The digests of the user's modules, of its data set and of its first weights, where it has them.
    data: str = ""
    start: str = ""
    data_seed: int | None = None
    levels: Levels | None = None
    is_published: bool = False
    unit: str = FRAMES  # The metric by which it is measured and cut.

    @property
    def finished(self) -> bool:
        return len(self.metrics) >= self.planned_iterations

    @property
    def clock(self) -> np.ndarray:
        """At the end of each iteration."""
        return self.metrics[self.unit].to_numpy() if len(self.metrics) else np.zeros(0, int)

    @property
    def length(self) -> int:
        return int(self.clock[-1]) if len(self.metrics) else 0


def metrics_table(rows: list[dict[str, Any]], has_data: bool = False) -> pd.DataFrame:
    """Numbers, with NaN for what was not measured, and the histograms as arrays."""
    try:
        names = dict.fromkeys(["iteration", FRAMES, *(name for row in rows for name in row)])
        columns = {name: [row.get(name) for row in rows] for name in names}
        if any(None in columns[name] for name in ("iteration", FRAMES)):
            raise ValueError("a row lacks its iteration or frames")
        table = pd.DataFrame({name: _as_column(name, values) for name, values in columns.items()})
    except (AttributeError, OverflowError, TypeError, ValueError) as error:
        raise UserError(f"its metrics are not rows of numbers ({error}).") from None
    if not (np.diff(table["iteration"]) > 0).all():
        raise UserError("its iterations repeat or are out of order.")
    if has_data and rows and UPDATES not in table:
        raise UserError("its metrics lack the updates, by which a run on a data set is measured.")
    return table


def _as_column(name: str, values: list[Any]) -> np.ndarray:
    if name == HISTOGRAM:
        return np.fromiter((None if counts is None else np.array(counts, np.int64) for counts in values), object)
    if all(type(value) is int for value in values):
        return np.array(values, np.int64)
    numbers = np.array(values, float)
    return np.where(np.isfinite(numbers), numbers, np.nan)
