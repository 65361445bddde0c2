"""Gymnasium's tasks that publish their model, as finite MDPs."""

import dataclasses
import functools
from typing import Any

import gymnasium
import numpy as np

from dopamine_cs.base.errors import UserError
from dopamine_cs.theory.mdp import MDP

_DISCOUNT, _SWEEPS = 0.99, 1500


@functools.cache
def load(name: str) -> MDP:
    """With one more state, which is terminal, and no time limit. The greedy action is optimal at gamma = 0.99."""
    try:
        with gymnasium.make(name) as made:
            env: Any = made.unwrapped
            model, start = env.P, env.initial_state_distrib
    except Exception:  # Making a task can fail in any way.
        raise UserError(f"{name} is not a tabular task, such as FrozenLake8x8-v1 or Taxi-v4.") from None
    states, actions = len(model) + 1, len(model[0])
    transitions, rewards = np.zeros((states, actions, states)), np.zeros((states, actions))
    transitions[-1, :, -1] = 1
    for state, action in np.ndindex(states - 1, actions):
        for chance, after, reward, terminates in model[state][action]:
            transitions[state, action, -1 if terminates else after] += chance
            rewards[state, action] += chance * reward
    is_last = np.arange(states) == states - 1
    mdp = MDP(transitions, np.zeros(states, int), np.append(start, 0), is_last, rewards, _features(env, states))
    return dataclasses.replace(mdp, greedy_action=optimal_values(mdp).round(9).argmax(axis=1))


def optimal_values(mdp: MDP) -> np.ndarray:
    """[S, A], by value iteration."""
    values, rewards = np.zeros(mdp.transitions.shape[:2]), 0 if mdp.rewards is None else mdp.rewards
    for _ in range(_SWEEPS):
        values = rewards + _DISCOUNT * (mdp.transitions @ values.max(axis=1))
    return values


def _features(env: Any, states: int) -> np.ndarray:
    """Each of a state's coordinates, one-hot."""
    numbers = np.arange(states) % (states - 1)
    if hasattr(env, "decode"):
        coordinates = np.array([list(env.decode(number)) for number in numbers]).T
    else:
        coordinates = np.array(np.divmod(numbers, env.ncol if hasattr(env, "ncol") else env.shape[1]))
    return np.hstack([np.eye(column.max() + 1)[column] for column in coordinates])
