"""What a reader of someone else's format gives."""

import abc
import dataclasses
import pathlib
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from dopamine_cs.base.errors import UserError


class Logged(NamedTuple):
    """Consecutive rows, whose values are not yet checked."""

    where: str  # Their file, for messages.
    frames: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    ends: np.ndarray
    probabilities: np.ndarray | None = None


@dataclasses.dataclass
class Log(abc.ABC):
    path: pathlib.Path
    files: list[pathlib.Path]
    shape: tuple[int, ...]  # Of an observation.
    dtype: np.dtype
    num_actions: int  # At least.
    rows: int  # At most.
    num_states: int | None = None  # At least, if an observation is a state's number.
    behaviour: Literal["all", "taken", "unknown"] = "unknown"
    has_clipped_rewards: bool = False
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)  # Of its game, where it names one.
    notes: list[str] = dataclasses.field(default_factory=list)

    @abc.abstractmethod
    def read(self, time_limits: tuple[int, ...]) -> Iterator[Logged]:
        """Beginning at an episode's start. An episode as long as one of the `time_limits` was cut."""

    def close(self) -> None:  # noqa: B027
        """Checks the checksums of what was read."""


def require_among(where: str, name: str, values: np.ndarray, count: int) -> np.ndarray:
    """As whole numbers."""
    refuse_any(
        where,
        name,
        values,
        ~((values >= 0) & (values < count) & (np.trunc(values) == values)),
        f"a whole number from 0 to {count - 1}",
    )
    return values.astype(np.int64)


def refuse_any(where: str, name: str, values: np.ndarray, is_wrong: np.ndarray, expected: str) -> None:
    if is_wrong.any():
        raise UserError(f"{where}: {name} has the value {values[is_wrong].flat[0]}, which is not {expected}.")
