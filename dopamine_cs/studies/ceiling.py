"""A classifier's ratios for the states of some walks, to set a learned ratio beside."""

import numpy as np

from dopamine_cs.base import seeding
from dopamine_cs.base.errors import UserError
from dopamine_cs.config.plan import Plan
from dopamine_cs.training.walk_classifier import TooFewWalks, WalkClassifier, WalkedStates
from dopamine_cs.training.walks import Walks

_FOLDS = 2


def with_classifier_ratios(walks: Walks, plan: Plan, updates: int, seed: int) -> Walks:
    """Adds a column of scores. Each episode's come from a classifier that never saw it."""
    states = WalkedStates(walks, plan)
    ratios = np.ones(len(states.episode))
    for fold in range(_FOLDS):
        is_scored, own_seed = states.episode % _FOLDS == fold, seeding.integer(seed, "ceiling", fold)
        classifier, rows = WalkClassifier(plan, own_seed), np.flatnonzero(is_scored & states.is_later)
        try:
            classifier.fit(states, ~is_scored, updates, own_seed, lambda: None)
        except TooFewWalks:
            raise UserError(
                "There are too few walks for the classifier. Raise --episodes, or set --classifier_updates=0."
            ) from None
        ratios[rows] = classifier.ratios_of(states, rows)
    columns = iter(np.split(ratios, np.cumsum(states.lengths)))
    return Walks(*([s._replace(scores=np.column_stack([s.scores, next(columns)])) for s in group] for group in walks))
