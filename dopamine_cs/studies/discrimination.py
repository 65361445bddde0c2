"""How well a score tells two groups of weighted states apart, where the states come in episodes."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from dopamine_cs.training.walks import Sample

_RESAMPLES = 1000


class Discrimination:
    """`openings` are more positives. An episode of them counts 1/L, where L is the negatives' mean length."""

    def __init__(
        self, positives: Sequence[Sample], negatives: Sequence[Sample], column: int, openings: Sequence[Sample] = ()
    ):
        groups = [positives, negatives, openings] if openings else [positives, negatives]
        self._levels = np.unique(np.concatenate([sample.scores[:, column] for group in groups for sample in group]))
        self._masses = [self._mass_by_level(group, column) for group in groups]
        self._episodes = [np.array([sample.episodes for sample in group]) for group in groups]

    def auc(self, repeats: Sequence[np.ndarray] | None = None) -> float:
        """The chance that a positive outscores a negative, with ties counting half."""
        positive, negative = self._shares(repeats)
        return float(positive @ (np.cumsum(negative) - negative / 2))

    def resampled_aucs(self, rng: np.random.Generator) -> np.ndarray:
        """Resamples whole samples, since the states of one are far from independent, and each group apart."""
        sizes = [len(episodes) for episodes in self._episodes]
        return np.array([self.auc([rng.multinomial(n, np.ones(n) / n) for n in sizes]) for _ in range(_RESAMPLES)])

    def by_decile(self) -> tuple[np.ndarray, np.ndarray]:
        """Per decile of the negatives' scores: their mean over the overall mean, and the ratio of the two shares."""
        positive, negative = self._shares()
        decile = np.minimum(10 * (np.cumsum(negative) - negative / 2), 9).astype(int)
        share, score, found = (np.bincount(decile, x, 10) for x in (negative, negative * self._levels, positive))
        filled = share > 0
        return score[filled] / share[filled] / score.sum(), found[filled] / share[filled]

    def _mass_by_level(self, group: Sequence[Sample], column: int) -> sparse.csr_array:
        """[distinct scores, samples]."""
        ranks = np.searchsorted(self._levels, np.concatenate([sample.scores[:, column] for sample in group]))
        owners = np.repeat(np.arange(len(group)), [len(sample.weights) for sample in group])
        weights = np.concatenate([sample.weights for sample in group])
        return sparse.csr_array((weights, (ranks, owners)), (len(self._levels), len(group)))

    def _shares(self, repeats: Sequence[np.ndarray] | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The positives' and the negatives' distribution over the distinct scores, with each sample repeated."""
        repeats = repeats or [np.ones(len(episodes)) for episodes in self._episodes]
        positive, negative, *openings = (
            mass @ times / (episodes @ times)
            for mass, episodes, times in zip(self._masses, self._episodes, repeats, strict=True)
        )
        positive += sum(openings) / negative.sum()
        return positive / positive.sum(), negative / negative.sum()
