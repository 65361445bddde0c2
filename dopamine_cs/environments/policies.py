"""Epsilon-greedy acting on a batch of emulators."""

from collections.abc import Callable

import numpy as np

# Greedy actions in the given lanes. It costs a pass of the network, so it is asked only where needed.
Greedy = Callable[[np.ndarray], np.ndarray]


def choose_actions(
    greedy: Greedy, epsilon: np.ndarray | float, num_actions: int, active: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """An action for every lane. Those of lanes that are not `active` are random."""
    actions = rng.integers(num_actions, size=len(active))
    exploiting = np.flatnonzero((rng.random(len(active)) >= epsilon) & active)
    if len(exploiting):
        actions[exploiting] = greedy(exploiting)
    return actions


def behave(
    greedy: Greedy, epsilons: np.ndarray, num_actions: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each lane's action under its own epsilon, and mu(action | state)."""
    best = preferred(greedy, epsilons)
    actions = choose_actions(best.__getitem__, epsilons, num_actions, epsilons < 1, rng)
    return actions, probability(actions == best, epsilons, num_actions)


def preferred(greedy: Greedy, epsilons: np.ndarray) -> np.ndarray:
    """Each lane's greedy action, or -1 where it plays at random."""
    best = np.full(len(epsilons), -1)
    if len(informed := np.flatnonzero(epsilons < 1)):
        best[informed] = greedy(informed)
    return best


def probability(is_greedy: np.ndarray, epsilon: np.ndarray | float, num_actions: int) -> np.ndarray:
    return epsilon / num_actions + (1 - epsilon) * is_greedy
