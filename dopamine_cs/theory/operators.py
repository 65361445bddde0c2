"""The operators that learn a ratio, a distribution of ratios or one of log-ratios.

Each acts on what states have on arrival; `Shift.over_all_visits` adds the first states of episodes.
A discount of 1 gives the undiscounted operator.
"""

import numpy as np

from dopamine_cs.theory.laws import Laws, mix
from dopamine_cs.theory.shift import Shift


def cop_matrix(shift: Shift) -> np.ndarray:
    """Y = D^-1 P' D (eq. 3.7), and a last column for what comes from first states. [S, S + 1]."""
    return np.tensordot(shift.quotients, shift.predecessors, 1)


def cop(shift: Shift, ratio: np.ndarray) -> np.ndarray:
    """Eq. 3.3. [S] -> [S]."""
    return cop_matrix(shift) @ np.append(ratio, 1.0)


def normalized_cop(shift: Shift, ratio: np.ndarray) -> np.ndarray:
    """Corollary 3.2, normalised by the mean under d_mu. [S] -> [S]."""
    moved = cop(shift, ratio)
    return moved / (shift.visits @ moved)


def dcop(shift: Shift, ratio: np.ndarray, discount: float) -> np.ndarray:
    """Eq. 3.11. [S] -> [S]."""
    return discount * cop(shift, ratio) + 1 - discount


def concentration(shift: Shift, steps: int) -> float:
    """K_n of Lemma 3.6, for a continuing MDP."""
    return float(np.linalg.matrix_power(cop_matrix(shift)[:, :-1], steps).sum(axis=1).max())


def distributional_dcop(shift: Shift, ratios: Laws, discount: float) -> Laws:
    """Definition 1: x -> g rho x + 1 - g."""
    atoms, probabilities = _with_first_state(ratios, 1.0)
    return mix(shift.predecessors, discount * np.outer(shift.quotients, atoms) + 1 - discount, probabilities)


def log_distributional_dcop(shift: Shift, log_ratios: Laws, discount: float) -> Laws:
    """Eq. 4.7: w -> log(rho) + g w."""
    atoms, probabilities = _with_first_state(log_ratios, 0.0)
    return mix(shift.predecessors, np.log(shift.quotients)[:, None] + discount * atoms, probabilities)


def _with_first_state(laws: Laws, value: float) -> Laws:
    """Adds a last row, with all its mass at `value`."""
    probabilities = np.pad(laws.probabilities, (0, 1))
    probabilities[-1, -1] = 1
    return Laws(np.append(laws.atoms, value), probabilities)
