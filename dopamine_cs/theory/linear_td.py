"""Semi-gradient updates of parameters [F] over features [S, F], each averaged over a batch of samples."""

from typing import NamedTuple

import numpy as np

from dopamine_cs.theory.linear import simplex_projection


class Samples(NamedTuple):
    """Transitions of the behaviour policy in a continuing MDP. Each field is [B]."""

    state: np.ndarray
    next_state: np.ndarray
    rho: np.ndarray
    reward: np.ndarray


def dcop_td(
    parameters: np.ndarray, features: np.ndarray, samples: Samples, discount: float, step_size: float
) -> np.ndarray:
    """Eq. 3.13."""
    ratio = features @ parameters
    error = discount * samples.rho * ratio[samples.state] + 1 - discount - ratio[samples.next_state]
    return parameters + step_size * error @ features[samples.next_state] / len(error)


def cop_td(
    parameters: np.ndarray, features: np.ndarray, samples: Samples, visits: np.ndarray, step_size: float
) -> np.ndarray:
    """Eq. 3.8, then the projection of eq. 3.9, which needs d_mu as `visits` [S]."""
    return simplex_projection(dcop_td(parameters, features, samples, 1.0, step_size), features, visits)


def off_policy_td(
    parameters: np.ndarray,
    features: np.ndarray,
    samples: Samples,
    gamma: float,
    step_size: float,
    ratio: np.ndarray | None = None,
) -> np.ndarray:
    """Eq. 3.1, with the factor rho that it omits. Without `ratio` [S], the shift is not corrected."""
    value = features @ parameters
    error = samples.reward + gamma * value[samples.next_state] - value[samples.state]
    weight = samples.rho if ratio is None else samples.rho * ratio[samples.state]
    return parameters + step_size * (weight * error) @ features[samples.state] / len(error)
