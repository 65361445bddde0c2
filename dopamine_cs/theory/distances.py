"""Distances between distributions, row by row. Take `.max()` for the thesis's supremum forms."""

import numpy as np

from dopamine_cs.theory.laws import Laws, quantiles


def wasserstein(first: Laws, second: Laws, p: float = 1.0) -> np.ndarray:
    """The L_p distance between the inverse distribution functions (appendix A.3). Returns [X]."""
    jumps = [laws.probabilities[:, np.argsort(laws.atoms)].cumsum(axis=1) for laws in (first, second)]
    levels = np.union1d(np.hstack(jumps).clip(0, 1), [0, 1])
    middles = (levels[1:] + levels[:-1]) / 2
    return (np.abs(quantiles(first, middles) - quantiles(second, middles)) ** p @ np.diff(levels)) ** (1 / p)


def cramer(first: Laws, second: Laws) -> np.ndarray:
    """The L_2 distance between the distribution functions (appendix A.3), not squared. Returns [X]."""
    atoms = np.concatenate([first.atoms, second.atoms])
    order = np.argsort(atoms)
    gap = np.hstack([first.probabilities, -second.probabilities])[:, order].cumsum(axis=1)
    return np.sqrt(gap[:, :-1] ** 2 @ np.diff(atoms[order]))


def squared_mass_gap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The part of eq. 2.22 along e_K, for vectors that need not sum to 1. [X, K] twice -> [X]."""
    return (first - second).sum(axis=1) ** 2 / first.shape[1]


def squared_generalized_cramer(first: np.ndarray, second: np.ndarray, mass_weight: float) -> np.ndarray:
    """Eq. 2.18, with lambda = `mass_weight`. [X, K] twice -> [X]; eq. 2.19 is its mean under xi."""
    difference = first - second
    centred = difference - difference.mean(axis=1, keepdims=True)
    return (centred.cumsum(axis=1) ** 2).sum(axis=1) + mass_weight * squared_mass_gap(first, second)


def weighted_norm(vector: np.ndarray, weights: np.ndarray) -> float:
    """The root of the sum of d x^2 (section 3.1, which squares d by mistake)."""
    return float(np.sqrt(weights @ vector**2))
