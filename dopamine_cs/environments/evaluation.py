"""Scores an epsilon-greedy policy on whole games."""

import heapq
import math
from collections.abc import Callable, Sequence

import numpy as np

from dopamine_cs.environments import policies
from dopamine_cs.environments.task import Environments, Episode

_SIMULATIONS = 50


def evaluate(
    emulators: Environments,
    greedy_actions: Callable[[np.ndarray], np.ndarray],
    epsilon: float,
    rng: np.random.Generator,
    min_steps: float = math.inf,
    max_episodes: float = math.inf,
    on_steps: Callable[[int], None] = lambda steps: None,
) -> list[Episode]:
    """Starts games until either limit is reached, then finishes every game that was started.

    Keeping only the games that finish first would favour short ones.
    """
    started = int(min(emulators.lanes, max_episodes))
    active = np.arange(emulators.lanes) < started
    emulators.reseed(dict(enumerate(rng.integers(2**31, size=started))))
    episodes: list[Episode] = []
    steps = 0
    while playing := int(active.sum()):
        actions = policies.choose_actions(
            lambda lanes: greedy_actions(emulators.states(lanes)), epsilon, emulators.num_actions, active, rng
        )
        outcome = emulators.step(actions, active)
        steps += playing
        for lane, episode in outcome.finished.items():
            episodes.append(episode)
            active[lane] = steps < min_steps and started < max_episodes
            started += int(active[lane])
        on_steps(playing)
    return episodes


def expected_steps(lengths: Sequence[int], lanes: int, min_steps: int) -> float:
    """The mean steps of `evaluate` where games are as long as `lengths`: it passes `min_steps` to finish them."""
    rng, totals = np.random.default_rng(0), []
    for _ in range(_SIMULATIONS):
        ends = sorted(rng.choice(lengths, lanes).tolist())  # A heap of the ticks at which the lanes' games end.
        while ends[0] * lanes < min_steps:
            heapq.heapreplace(ends, ends[0] + lengths[int(rng.integers(len(lengths)))])
        totals.append(sum(ends))
    return float(np.mean(totals))
