"""The ratio [S] that each model reaches with a table, unlimited data and exact updates.

`ratios` [K] are the increasing values that a categorical model's atoms stand for. Scalar DCOP-TD
reaches `Shift.exact_ratio` itself.
"""

from collections.abc import Callable

import numpy as np

from dopamine_cs.theory import operators
from dopamine_cs.theory.iteration import fixed_point
from dopamine_cs.theory.laws import Laws, categorical_projection, quantile_projection
from dopamine_cs.theory.shift import Shift


def log_ratio(shift: Shift, discount: float, ratios: np.ndarray) -> np.ndarray:
    """Algorithm 3, which is the fixed point of Proposition 4.6."""
    atoms = np.log(ratios)

    def step(probabilities: np.ndarray) -> np.ndarray:
        moved = operators.log_distributional_dcop(shift, Laws(atoms, probabilities), discount)
        return categorical_projection(*moved, atoms)

    return _categorical_mean(shift, step, ratios)


def binned_ratio(shift: Shift, discount: float, ratios: np.ndarray) -> np.ndarray:
    """Algorithm 2, with linear or exponential bins as `ratios` are spaced."""

    def step(probabilities: np.ndarray) -> np.ndarray:
        moved = operators.distributional_dcop(shift, Laws(ratios, probabilities), discount)
        return categorical_projection(*moved, ratios)

    return _categorical_mean(shift, step, ratios)


def tempered_ratio(shift: Shift, discount: float, ratios: np.ndarray, tempering: float) -> np.ndarray:
    """Algorithm 2 after x -> x^t E[X] / E[X^t]. No theorem says that this iteration converges."""
    powers = ratios**tempering

    def step(probabilities: np.ndarray) -> np.ndarray:
        sources = np.vstack([probabilities, np.eye(1, len(ratios))])
        # A state that nothing arrives in has no mass, and no successor asks for it.
        scale = probabilities @ ratios / np.maximum(probabilities @ powers, np.finfo(float).tiny)
        atoms = np.vstack([np.outer(scale, powers), np.ones(len(ratios))])
        moved = discount * shift.quotients[:, None, None] * atoms + 1 - discount
        return (shift.predecessors @ categorical_projection(moved, sources, ratios)).sum(axis=0)

    return _categorical_mean(shift, step, ratios)


def quantile_log_ratio(
    shift: Shift, discount: float, count: int, tempering: float = 0.25, ratio_max: float = 300.0
) -> np.ndarray:
    """The tempered step, capped, and then the quantile projection, which quantile regression reaches at kappa = 0.

    Quantiles of the log are the logs of the quantiles. No theorem says that this iteration converges.
    """
    weights = np.hstack(list(shift.predecessors)).repeat(count, axis=1) / count

    def step(log_ratios: np.ndarray) -> np.ndarray:
        ratios = np.exp(np.vstack([log_ratios, np.zeros(count)]))
        powers = ratios**tempering
        tempered = powers * (ratios.mean(axis=1) / powers.mean(axis=1))[:, None]
        moved = discount * np.outer(shift.quotients, tempered) + 1 - discount
        return quantile_projection(Laws(np.log(moved.clip(np.finfo(float).tiny, ratio_max)).ravel(), weights), count)

    log_ratios = fixed_point(step, np.zeros((len(shift.visits), count)), tolerance=1e-5)
    return shift.over_all_visits(np.exp(log_ratios).mean(axis=1))


def penalized_cop_ratio(shift: Shift, penalty_weight: float) -> np.ndarray:
    """Eq. 3.2 with the penalty: 2 (c - Y max(c, 0)) + weight (E[c] - 1) = 0.

    In a continuing MDP that is the undiscounted ratio. In an episodic one the penalty biases it.
    """
    if not shift.episodic:
        return shift.exact_ratio()
    matrix, pull = operators.cop_matrix(shift), penalty_weight / 2
    penalized = np.eye(len(matrix)) + pull * shift.arrivals / (shift.arrivals.sum() or 1.0)

    def solve_where_positive(ratio: np.ndarray) -> np.ndarray:
        return np.linalg.solve(penalized - matrix[:, :-1] * (ratio > 0), matrix[:, -1] + pull)

    return shift.over_all_visits(np.maximum(fixed_point(solve_where_positive, np.ones(len(matrix)), steps=100), 0))


def _categorical_mean(shift: Shift, step: Callable[[np.ndarray], np.ndarray], ratios: np.ndarray) -> np.ndarray:
    at_one = categorical_projection(np.ones(1), np.ones((len(shift.visits), 1)), ratios)
    return shift.over_all_visits(fixed_point(step, at_one, tolerance=1e-9) @ ratios)
