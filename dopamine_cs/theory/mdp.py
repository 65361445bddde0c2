"""A finite MDP, and the state distributions of a policy on it."""

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True)
class MDP:
    transitions: np.ndarray  # [S, A, S]: P(s' | s, a).
    greedy_action: np.ndarray  # [S]
    start: np.ndarray | None = None  # [S]. An episodic MDP has both this and `terminal`.
    terminal: np.ndarray | None = None  # [S] bool. Entering such a state ends the episode.
    rewards: np.ndarray | None = None  # [S, A], expected.
    features: np.ndarray | None = None  # [S, any], for a network in place of a table.

    @property
    def num_states(self) -> int:
        return self.transitions.shape[0]

    @property
    def num_actions(self) -> int:
        return self.transitions.shape[1]

    @property
    def live(self) -> np.ndarray:
        """Whether each state is not terminal. [S]."""
        return np.ones(self.num_states, bool) if self.terminal is None else ~self.terminal

    def epsilon_greedy(self, epsilon: float) -> np.ndarray:
        """The policy [S, A] around `greedy_action`. Epsilon 1 is uniform."""
        return epsilon / self.num_actions + (1 - epsilon) * np.eye(self.num_actions)[self.greedy_action]

    def chain(self, policy: np.ndarray) -> np.ndarray:
        """P_policy [S, S] among non-terminal states, so a row falls short of 1 by the chance of ending."""
        return np.einsum("sa,sat->st", policy, self.transitions) * np.outer(self.live, self.live)


def stationary_distribution(chain: np.ndarray) -> np.ndarray:
    """d = d P (section 3.1), for a chain [S, S] with one recurrent class."""
    ones = np.ones(len(chain))
    return _without_rounding_noise(np.linalg.solve(np.eye(len(chain)) - chain.T + np.outer(ones, ones), ones))


def discounted_visits(chain: np.ndarray, source: np.ndarray, discount: float = 1.0) -> np.ndarray:
    """The sum over t of discount^t source P^t. [S, S], [S] -> [S]."""
    return _without_rounding_noise(np.linalg.solve(np.eye(len(chain)) - discount * chain.T, source))


def discounted_distribution(chain: np.ndarray, reset: np.ndarray, discount: float) -> np.ndarray:
    """The stationary distribution of a chain that jumps to `reset` with probability 1 - discount (section 3.3)."""
    return stationary_distribution(discount * chain + (1 - discount) * reset)


def occupancy(mdp: MDP, policy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The share of a long run's steps taken from each state, and the part of it that opens an episode. Both [S]."""
    if mdp.start is None:
        return stationary_distribution(mdp.chain(policy)), np.zeros(mdp.num_states)
    visits = discounted_visits(mdp.chain(policy), mdp.start)
    return visits / visits.sum(), mdp.start / visits.sum()


def _without_rounding_noise(mass: np.ndarray) -> np.ndarray:
    """A solver leaves about 1e-17, of either sign, on states that are never visited."""
    return np.where(mass > 1e-14 * mass.sum(), mass, 0.0)
