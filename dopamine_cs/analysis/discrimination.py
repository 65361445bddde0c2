"""How well a score tells two groups of weighted states apart, where the states come in episodes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_RESAMPLES = 1000


class Sample(NamedTuple):
    """The states of one episode."""

    scores: np.ndarray  # [states, kinds of score]
    weights: np.ndarray


class Discrimination:
    def __init__(self, positives: Sequence[Sample], negatives: Sequence[Sample], column: int):
        self._groups = (positives, negatives)
        scores = [np.concatenate([episode.scores[:, column] for episode in group]) for group in self._groups]
        self._levels, ranks = np.unique(np.concatenate(scores), return_inverse=True)
        self._ranks = np.split(ranks, [len(scores[0])])
        self._weights = [np.concatenate([episode.weights for episode in group]) for group in self._groups]

    def auc(self, weights: Sequence[np.ndarray] | None = None) -> float:
        """The chance that a positive outscores a negative, with ties counting half."""
        positive, negative = self._shares(weights or self._weights)
        return float(positive @ (np.cumsum(negative) - negative / 2))

    def resampled_aucs(self, rng: np.random.Generator) -> np.ndarray:
        """Resamples whole episodes, since the states of one are far from independent."""
        lengths = [[len(episode.weights) for episode in group] for group in self._groups]

        def resampled(weights: np.ndarray, sizes: list[int]) -> np.ndarray:
            return weights * np.repeat(rng.multinomial(len(sizes), np.ones(len(sizes)) / len(sizes)), sizes)

        return np.array([self.auc(list(map(resampled, self._weights, lengths))) for _ in range(_RESAMPLES)])

    def by_decile(self) -> tuple[np.ndarray, np.ndarray]:
        """Per decile of the negatives' scores: their mean over the overall mean, and the ratio of the two shares."""
        positive, negative = self._shares(self._weights)
        decile = np.minimum(10 * (np.cumsum(negative) - negative / 2), 9).astype(int)
        share, score, found = (np.bincount(decile, x, 10) for x in (negative, negative * self._levels, positive))
        filled = share > 0
        return score[filled] / share[filled] / score.sum(), found[filled] / share[filled]

    def _shares(self, weights: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Each group's distribution over the distinct scores."""
        return [np.bincount(r, w, len(self._levels)) / w.sum() for r, w in zip(self._ranks, weights, strict=True)]
