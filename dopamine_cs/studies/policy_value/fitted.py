"""The three estimates that follow from a fitted ratio and fitted action values."""

from typing import NamedTuple

import numpy as np

from dopamine_cs.studies.policy_value.intervals import Estimate

NAMES = ("fitted_q", "ratio", "doubly_robust")


class Fit(NamedTuple):
    """For each transition."""

    weight: np.ndarray  # c rho.
    reward: np.ndarray
    terminal: np.ndarray
    action_value: np.ndarray
    next_value: np.ndarray

    def terms(self, gamma: float) -> np.ndarray:
        """[3, transitions]. The last sums to 1 per episode for the true ratio, so it takes out an error of scale."""
        discount = gamma * ~self.terminal
        error = self.reward + discount * self.next_value - self.action_value
        return self.weight * np.stack([self.reward, error, 1 - discount])


def estimates(sums: np.ndarray, start_value: np.ndarray, groups: int) -> dict[str, Estimate]:
    """From the sums of the terms [3, draws], and the mean fitted value of a first state [draws].

    The doubly robust estimate is all that shows the error of either fit, so their intervals stretch to hold its own.
    """
    with np.errstate(all="ignore"):
        ratio, correction = sums[:2] / sums[2]
    *plain, robust = (Estimate.of(draws, groups) for draws in (start_value, ratio, start_value + correction))
    return dict(zip(NAMES, [*(each.holding(robust.low, robust.high) for each in plain), robust], strict=True))
