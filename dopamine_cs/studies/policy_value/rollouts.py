"""A policy's discounted returns in real play."""

from collections.abc import Callable

import numpy as np

from dopamine_cs.environments.task import Environments
from dopamine_cs.studies.policy_value.importance import horizon


def discounted_returns(
    lanes: Environments,
    act: Callable[[np.ndarray], np.ndarray],
    gamma: float,
    episodes: int,
    clips_rewards: bool,
    rng: np.random.Generator,
) -> np.ndarray:
    """`act` is told which lanes are active. Every episode that starts is finished, or played until nothing counts."""
    returns, episode, step = np.zeros(episodes), np.arange(lanes.lanes), np.zeros(lanes.lanes, int)
    needs_game = episode < episodes
    while (active := episode < episodes).any():
        if len(fresh := np.flatnonzero(needs_game & active)):
            lanes.reseed({lane: int(rng.integers(2**31)) for lane in fresh.tolist()})
        reward = lanes.step(act(active), active).reward
        returns[episode[active]] += (gamma**step * (reward.clip(-1, 1) if clips_rewards else reward))[active]
        step += 1
        done = active & (lanes.first | (step == horizon(gamma)))
        episode[done], step[done] = episode.max() + 1 + np.arange(done.sum()), 0
        needs_game = done & ~lanes.first
    return returns
