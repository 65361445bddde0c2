"""What the agent must know of a task, and how a batch of its environments steps."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np

from dopamine_cs.base.errors import UserError


class Episode(NamedTuple):
    """A whole game, whatever lives were lost in it, with its unclipped score."""

    score: float
    length: int


class Outcome(NamedTuple):
    reward: np.ndarray
    terminal: np.ndarray
    cut: np.ndarray
    finished: dict[int, Episode]  # By lane.


class Environments(Protocol):
    """Games side by side ("lanes"). A lane's seed and the actions since are enough to restore it."""

    lanes: int
    num_actions: int
    first: np.ndarray  # Whether each lane's frame opens an episode.

    @property
    def frame(self) -> np.ndarray: ...
    def states(self, lanes: np.ndarray) -> np.ndarray: ...
    def reseed(self, seeds: Mapping[int, int]) -> None: ...
    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Outcome: ...


@dataclasses.dataclass(frozen=True)
class Task:
    """As it stands, a task whose steps come from elsewhere. A subclass can also make environments."""

    num_actions: int
    frame_shape: tuple[int, int]  # Of uint8 observations.
    stack_size: int
    tiled_bytes: float | None = None  # Of a frame in the replay, if frames are pictures whose parts repeat.

    @property
    def state_shape(self) -> tuple[int, ...]:
        return *self.frame_shape, self.stack_size

    def environments(self, lanes: int, threads: int, pausable: bool = False) -> Environments:
        """With `pausable`, lanes that are not active in a step cost nothing."""
        raise UserError("This task has no simulator.")
