"""Discrete distributions, one per row, and the projections that keep them small."""

from typing import NamedTuple

import numpy as np


class Laws(NamedTuple):
    """Distributions on shared atoms, which may repeat and come in any order."""

    atoms: np.ndarray  # [N]
    probabilities: np.ndarray  # [X, N]

    def mean(self) -> np.ndarray:
        return self.probabilities @ self.atoms


def mix(weights: np.ndarray, moved: np.ndarray, probabilities: np.ndarray) -> Laws:
    """The mixture of eq. 4.2: with probability weights[r, x, y], row x is row y with its atoms at moved[r].

    [R, X, Y], [R, N], [Y, N] -> laws of X rows on R N atoms.
    """
    return Laws(moved.ravel(), np.hstack(list(weights @ probabilities)))


def categorical_projection(positions: np.ndarray, probabilities: np.ndarray, atoms: np.ndarray) -> np.ndarray:
    """Eq. 2.16: clips mass to the increasing `atoms` and splits it between its two neighbours.

    [..., N] and [..., N], which broadcast, and [K] -> [..., K].
    """
    place, probabilities = np.broadcast_arrays(np.interp(positions, atoms, np.arange(len(atoms))), probabilities)
    lower = np.minimum(place.astype(int), len(atoms) - 2)
    upper_share = probabilities * (place - lower)
    projected = np.zeros((*place.shape[:-1], len(atoms)))
    rows = np.indices(place.shape, sparse=True)[:-1]
    np.add.at(projected, (*rows, lower), probabilities - upper_share)
    np.add.at(projected, (*rows, lower + 1), upper_share)
    return projected


def quantiles(laws: Laws, levels: np.ndarray) -> np.ndarray:
    """The inverse distribution functions at `levels` [M]. Returns [X, M]."""
    order = np.argsort(laws.atoms)
    places = [np.searchsorted(row[order].cumsum()[:-1], levels) for row in laws.probabilities]
    return laws.atoms[order][np.array(places)]


def quantile_projection(laws: Laws, count: int) -> np.ndarray:
    """The `count` equal masses nearest in the 1-Wasserstein distance (Dabney et al., 2018). Returns [X, count]."""
    return quantiles(laws, (np.arange(count) + 0.5) / count)
