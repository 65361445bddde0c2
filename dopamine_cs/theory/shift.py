"""The covariate shift between a target policy and a buffer of behaviour, and its exact ratio."""

from collections.abc import Sequence

import numpy as np

from dopamine_cs.theory.mdp import MDP, discounted_distribution, discounted_visits, occupancy


class Shift:
    """A buffer that holds equally many steps of each of `behaviours`, seen from `target`. Policies are [S, A].

    Learning runs backwards in time (eq. 3.4, 3.5): `predecessors[r, t, s]` is the probability that a step
    into t came from s with the policy quotient `quotients[r]`. Its extra, last column stands for the first
    state of an episode, whose ratio is 1 whichever state it is.
    """

    def __init__(self, mdp: MDP, target: np.ndarray, behaviours: Sequence[np.ndarray]):
        mu = np.array(behaviours)  # [policies, S, A]
        if ((mu == 0) & (target > 0)).any():
            raise ValueError("Each behaviour policy must try every action that the target policy takes.")
        self.episodic = mdp.start is not None
        self.target_chain = mdp.chain(target)
        visits, starts = np.stack([occupancy(mdp, policy) for policy in mu], axis=1) / len(mu)
        self.visits, self.starts = visits.sum(axis=0), starts.sum(axis=0)  # d_mu, and its part in first states.

        rho = _divide(target, mu)
        self.quotients = np.unique(rho[mu > 0])
        chosen = mu * (rho == self.quotients[:, None, None, None])
        steps = np.einsum("rpsa,sat->rpst", chosen, mdp.transitions * mdp.live, optimize=True)
        later = np.einsum("ps,rpst->rts", np.maximum(visits - starts, 0), steps)
        flow = np.dstack([later, np.einsum("ps,rpst->rt", starts, steps)])
        self.arrivals = flow.sum(axis=(0, 2))  # d_mu less the first states.
        self.predecessors = _divide(flow, self.arrivals[:, None])

    def exact_ratio(self, discount: float = 1.0, restart: str = "behaviour") -> np.ndarray:
        """The discounted d_pi over d_mu (Lemma 3.4), [S]. It is 0 at states that the buffer never holds.

        In an episodic MDP, m = d_mu c solves (I - g Q')m = g starts + (1 - g) d_mu, and need not sum to 1.
        If the `restart` is "start", the right side is the starts alone.
        """
        if self.episodic:
            source = self.starts + (restart == "behaviour") * (1 - discount) * (self.visits - self.starts)
            return _divide(discounted_visits(self.target_chain, source, discount), self.visits)
        return _divide(discounted_distribution(self.target_chain, self.visits, discount), self.visits)

    def over_all_visits(self, arrival_ratio: np.ndarray) -> np.ndarray:
        """Each state's mean ratio [S], from the one it has on arrival and the 1 it has as a first state."""
        return _divide(self.starts + self.arrivals * arrival_ratio, self.visits)

    def corrected_distribution(self, ratio: np.ndarray) -> np.ndarray:
        """The distribution of states drawn from the buffer in proportion to `ratio`. [S] -> [S]."""
        return _divide(self.visits * ratio, self.visits @ ratio)

    def total_variation(self, ratio: np.ndarray, other: np.ndarray) -> float:
        """Between the distributions that two ratios lead to. The scale of either does not matter."""
        overlap = np.minimum(self.corrected_distribution(ratio), self.corrected_distribution(other))
        return max(0.0, 1 - float(overlap.sum()))


def _divide(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return numerator / np.where(denominator > 0, denominator, np.inf)
