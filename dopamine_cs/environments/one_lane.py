"""A task's environment as Dopamine's Runner drives one."""

from typing import Any

import gymnasium
import numpy as np

from dopamine_cs.base import seeding
from dopamine_cs.environments.task import Task


class OneLane:
    def __init__(self, task: Task, seed: int):
        self.action_space, self.game_over = gymnasium.spaces.Discrete(task.num_actions), False
        self._lane, self._rng = task.environments(1, 1), seeding.generator(seed, "one lane")

    def reset(self) -> np.ndarray:
        self._lane.reseed({0: int(self._rng.integers(2**31))})
        self.game_over = False
        return self._lane.frame[0]

    def step(self, action: int) -> tuple[np.ndarray, float, bool, dict[str, Any]]:
        """A truncation ends the game, and is not terminal."""
        outcome = self._lane.step(np.array([action]))
        self.game_over = bool(outcome.finished)
        return self._lane.frame[0], float(outcome.reward[0]), bool(outcome.terminal[0]), {}
