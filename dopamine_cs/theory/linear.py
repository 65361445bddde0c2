"""Projections onto linear features [X, F], and the linear Cramér learners made of them."""

from collections.abc import Callable

import numpy as np
from scipy import optimize

from dopamine_cs.theory import operators, returns
from dopamine_cs.theory.iteration import NotConvergedError, fixed_point
from dopamine_cs.theory.laws import Laws, categorical_projection
from dopamine_cs.theory.mdp import MDP, stationary_distribution
from dopamine_cs.theory.shift import Shift


def projection_matrix(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weighted least squares, [X, X]. It is Pi_d of section 3.1 and, column by column, eq. 2.21."""
    root = np.sqrt(weights)
    return features @ np.linalg.pinv(root[:, None] * features) * root


def simplex_projection(parameters: np.ndarray, features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Eq. 3.9: the nearest parameters [F] whose ratios are not negative and have the weighted mean 1."""
    result = optimize.minimize(
        lambda u: (0.5 * np.sum((u - parameters) ** 2), u - parameters),
        parameters,
        jac=True,
        method="SLSQP",
        constraints=[optimize.LinearConstraint(weights @ features, 1, 1), optimize.LinearConstraint(features, lb=0)],
        tol=1e-12,
    )
    if not result.success:
        raise NotConvergedError(f"Found no parameters that give a valid ratio: {result.message}.")
    return result.x


def unit_mass_projection(projection: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Eq. 2.24. [X, X], [X, K] -> [X, K].

    The loss splits into shape and mass (eq. 2.22), so every lambda above 0 gives this same minimum.
    """
    return projection @ (vectors + (1 - vectors.sum(axis=1, keepdims=True)) / vectors.shape[1])


def linear_cramer_returns(
    mdp: MDP, policy: np.ndarray, rewards: np.ndarray, gamma: float, atoms: np.ndarray, features: np.ndarray
) -> np.ndarray:
    """The limit [S A, K] of Theorem 2.7's process, for a continuing MDP and features [S A, F]."""
    projection = projection_matrix(features, stationary_distribution(returns.pair_chain(mdp, policy)))
    return _linear_cramer(projection, atoms, lambda laws: returns.bellman(mdp, policy, rewards, gamma, laws))


def linear_cramer_log_ratios(shift: Shift, discount: float, atoms: np.ndarray, features: np.ndarray) -> np.ndarray:
    """The limit [S, K] of Theorem 4.8's process, for a continuing MDP and features [S, F]."""
    projection = projection_matrix(features, shift.visits)
    return _linear_cramer(projection, atoms, lambda laws: operators.log_distributional_dcop(shift, laws, discount))


def _linear_cramer(projection: np.ndarray, atoms: np.ndarray, operator: Callable[[Laws], Laws]) -> np.ndarray:
    def step(vectors: np.ndarray) -> np.ndarray:
        return unit_mass_projection(projection, categorical_projection(*operator(Laws(atoms, vectors)), atoms))

    return fixed_point(step, np.zeros((len(projection), len(atoms))))
