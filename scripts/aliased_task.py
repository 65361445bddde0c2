"""The study's positive control: a task in which only the right weighting of states gives the right action.

A corridor pays 0.1 for each right step. Its end leads to the far fork, and any wrong step to the near one. At a fork,
one more action ends the episode: 1 pays 1 at the far fork, and 0 pays 0.5 at the near one. The value head cannot tell
the forks apart. Random play mostly meets the near one, and a good policy the far one.
"""

import gin
import gymnasium
import numpy as np
import tensorflow as tf

from dopamine_cs.learning.networks import DenseNetwork
from dopamine_cs.theory.mdp import MDP
from dopamine_cs.theory.shift import Shift

CORRIDOR = (0, 1, 0)  # The right action in each cell.
FAR, NEAR, END = range(len(CORRIDOR), len(CORRIDOR) + 3)
NEXT, REWARDS = np.full((END + 1, 2), END), np.zeros((END + 1, 2))
for cell, right in enumerate(CORRIDOR):
    NEXT[cell] = NEAR
    NEXT[cell, right], REWARDS[cell, right] = cell + 1, 0.1
REWARDS[FAR, 1], REWARDS[NEAR, 0] = 1, 0.5
LOOKS = np.eye(END + 1, dtype=np.float32)[[*range(NEAR), FAR, END]]  # What the value head sees in each state.


class Forks(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(END + 1), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[int, dict]:
        self._state = 0
        return self._state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict]:
        self._state, reward = int(NEXT[self._state, action]), float(REWARDS[self._state, action])
        return self._state, reward, self._state == END, False, {}


@gin.configurable
class AliasedNetwork(DenseNetwork):
    """A ratio's own torso, and the oracle's classifier, see the true state. Neither has a return's many outputs."""

    def __init__(self, num_actions: int, value_outputs: int, ratio_bias: np.ndarray | None):
        super().__init__(num_actions, value_outputs, ratio_bias, hidden_units=32)
        self._is_aliased = value_outputs > 1

    def torso(self, states: tf.Tensor) -> tf.Tensor:
        return super().torso(states @ LOOKS if self._is_aliased else states)


def fixed_point(gamma: float, epsilon: float, ratio_discount: float) -> np.ndarray:
    """Q-learning's values [states, actions], drawn by the exact ratio of their own policy. Epsilon 1 is uniform."""
    values = np.zeros(REWARDS.shape)
    for _ in range(10):
        mdp = MDP(np.eye(END + 1)[NEXT], values.argmax(axis=1), np.eye(END + 1)[0], np.arange(END + 1) == END)
        shift = Shift(mdp, mdp.epsilon_greedy(epsilon), [mdp.epsilon_greedy(1)])
        weights = (LOOKS @ LOOKS.T * shift.corrected_distribution(shift.exact_ratio(ratio_discount)))[:END]
        for _ in range(END):  # No episode is longer.
            values[:END] = weights @ (REWARDS + gamma * values.max(axis=1)[NEXT]) / weights.sum(axis=1, keepdims=True)
    return values


gymnasium.register("Forks-v0", f"{__name__}:Forks")
