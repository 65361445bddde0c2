"""For states that are numbers: the fixed points of the ratio's and the values' updates, by a linear solve."""

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from dopamine_cs.studies.policy_value import fitted
from dopamine_cs.studies.policy_value.intervals import MOST_UNSEEN, Estimate, Unsupported
from dopamine_cs.studies.policy_value.log import Log

MOST_STATES = 10_000


class TableFit:
    """A cell is a state, an action and what followed. Mu is the actions' own frequencies, which lowers the variance."""

    def __init__(self, log: Log, state: np.ndarray, policy: np.ndarray, gamma: float):
        """`state` has each row's index into `policy` [states, actions]."""
        rows, (states, actions) = log.transitions, policy.shape
        after = np.where(log.terminal, states, np.roll(state, -1))[rows]
        cells, cell = np.unique((state[rows] * actions + log.action[rows]) * (states + 1) + after, return_inverse=True)
        self._pair, self._after = np.divmod(cells, states + 1)
        self._counts, self._rewards = (log.totals(rows, cell, len(cells), x) for x in (1, log.reward[rows]))
        self._starts = log.totals(log.starts, state[log.starts], states)
        self._policy, self._gamma, self._groups = policy, gamma, log.groups

    def estimates(self, resamples: np.ndarray) -> dict[str, Estimate]:
        """Each draw is solved anew."""
        *_, unseen, extremes = self._solve(resamples[:, 0])
        sums, values = zip(*(self._solve(weights)[:2] for weights in resamples.T), strict=True)
        found = fitted.estimates(np.transpose(sums), np.array(values), self._groups)
        below, above = unseen * (extremes - values[0])
        return {name: each.holding(each.low + below, each.high + above) for name, each in found.items()}

    def _solve(self, weights: np.ndarray) -> tuple[np.ndarray, float, float, np.ndarray]:
        """The terms' sums, the start's value, the chance of an action with no data, and the range of action values.

        Such an action counts as a fresh start.
        """
        (states, actions), pair, after, gamma = self._policy.shape, self._pair, self._after, self._gamma
        counts, start, state = self._counts @ weights, self._starts @ weights, pair // actions
        reward, start, tries = self._rewards @ weights / counts, start / start.sum(), np.bincount(pair, counts)[pair]
        chance = self._policy.ravel()[pair] * counts / tries
        chain = sparse.csc_array((chance, (state, after)), (states, states + 1))[:, :-1]
        system = linalg.splu(sparse.eye_array(states, format="csc") - gamma * chain)
        earned, lost = (
            system.solve(x)
            for x in (np.bincount(state, chance * reward, states), 1 - np.bincount(state, chance, states))
        )
        if (unseen := max(0.0, start @ lost)) > MOST_UNSEEN:
            raise Unsupported(
                f"With a discounted chance of {unseen:.0%}, the policy takes an action that the data lacks."
            )
        values = earned + lost * (start @ earned) / (1 - unseen)
        next_value = np.append(values, 0)[after]
        action_value = np.bincount(pair, counts * (reward + gamma * next_value))[pair] / tries
        weight = system.solve(start, "T")[state] * chance / counts
        fit = fitted.Fit(weight, reward, after == states, action_value, next_value)
        return fit.terms(gamma) @ counts, start @ values, unseen, np.array([action_value.min(), action_value.max()])
