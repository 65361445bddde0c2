"""Tabular categorical RL (sections 2.2 to 2.4.1). Row s A + a holds the return of the pair (s, a)."""

import numpy as np

from dopamine_cs.theory.laws import Laws, categorical_projection, mix
from dopamine_cs.theory.mdp import MDP


def pair_chain(mdp: MDP, policy: np.ndarray) -> np.ndarray:
    """P(s', a' | s, a) among non-terminal states. [S A, S A]."""
    return np.einsum("sat,tb->satb", mdp.transitions * mdp.live, policy).reshape(policy.size, policy.size)


def bellman(mdp: MDP, policy: np.ndarray, rewards: np.ndarray, gamma: float, returns: Laws) -> Laws:
    """The distributional Bellman operator (eq. 2.14), for rewards [S, A]. Nothing follows a terminal state."""
    values = np.unique(rewards)
    earns = values[:, None] == rewards.ravel()
    moved = values[:, None] + gamma * returns.atoms
    going_on = mix(earns[:, :, None] * pair_chain(mdp, policy), moved, returns.probabilities)
    ending = earns * (mdp.transitions @ ~mdp.live).ravel()
    return Laws(np.append(going_on.atoms, values), np.hstack([going_on.probabilities, ending.T]))


def categorical_bellman(mdp: MDP, policy: np.ndarray, rewards: np.ndarray, gamma: float, returns: Laws) -> np.ndarray:
    """The operator of Proposition 2.3: `bellman`, projected back onto the same atoms. Returns [S A, K]."""
    return categorical_projection(*bellman(mdp, policy, rewards, gamma, returns), returns.atoms)


def greedy_policy(returns: Laws, num_actions: int) -> np.ndarray:
    """[S, A]. Given to `categorical_bellman` at each step, it turns evaluation into categorical Q-learning."""
    return np.eye(num_actions)[returns.mean().reshape(-1, num_actions).argmax(axis=1)]


def categorical_td(returns: Laws, row: int, reward: float, next_row: int, gamma: float, step_size: float) -> np.ndarray:
    """Algorithm 1 for one sampled transition, as a step towards the target. Returns the new row [K]."""
    atoms, probabilities = returns
    target = categorical_projection(reward + gamma * atoms, probabilities[next_row], atoms)
    return (1 - step_size) * probabilities[row] + step_size * target
