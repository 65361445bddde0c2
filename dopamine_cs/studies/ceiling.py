"""The ratio as a classifier finds it, between the weighted walks and random play. It needs the simulator."""

import math
import zlib
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from dopamine_cs.base import seeding
from dopamine_cs.base.errors import UserError
from dopamine_cs.config.plan import Plan
from dopamine_cs.hardware import memory
from dopamine_cs.hardware.compiling import compiled
from dopamine_cs.learning.classifier import BATCH, Classifier, Examples
from dopamine_cs.studies.walks import STEP, Walks

_FOLDS, _CHECKED_EVERY = 2, 6  # Of a fold's episodes, every sixth decides which weights are kept.
_HELD_OUT_BATCHES, _MOST_BYTES = 16, 1 << 29


def with_classifier_ratios(walks: Walks, plan: Plan, updates: int, seed: int) -> Walks:
    """Adds a column of scores. Each episode's come from a classifier that never saw it."""
    samples = [sample for group in walks for sample in group]
    lengths, states = [len(sample.weights) for sample in samples], [s for sample in samples for s in sample.states]
    number = np.repeat(np.concatenate([np.arange(len(group)) for group in walks]), lengths)
    is_later = np.concatenate([sample.scores[:, STEP] > 0 for sample in samples])
    masses, ratios = _masses(walks) * is_later, np.ones(len(states))  # A first state's ratio is 1.
    for fold in range(_FOLDS):
        is_scored, is_checked = number % _FOLDS == fold, number // _FOLDS % _CHECKED_EVERY == 0
        parts = masses * (~is_scored & ~is_checked), masses * (~is_scored & is_checked)
        if not all(part.sum(axis=1).all() for part in parts):
            raise UserError(
                "There are too few walks for the classifier. Raise --episodes, or set --classifier_updates=0."
            )
        classifier = _fitted(states, parts, plan, updates, seeding.integer(seed, "ceiling", fold))
        logits, rows = compiled(classifier.model.q_values, memory.on_gpu()), np.flatnonzero(is_scored & is_later)
        for batch in np.resize(rows, (-(-len(rows) // BATCH), BATCH)):
            odds = np.exp(np.diff(logits(_unpacked(states, batch, plan)).numpy().astype(float))[:, 0])
            ratios[batch] = odds * masses[1].sum() / masses[0].sum()
    columns = iter(np.split(ratios, np.cumsum(lengths)))
    return Walks(*([s._replace(scores=np.column_stack([s.scores, next(columns)])) for s in group] for group in walks))


def _masses(walks: Walks) -> np.ndarray:
    """[2, states]: under random play, and under the discounted policy, for each step of random play."""
    random, steps, starts = (
        np.concatenate([sample.weights for sample in group]) / sum(sample.episodes for sample in group)
        for group in walks
    )
    target = np.append(steps, starts / random.sum())
    return np.stack([np.append(random / random.sum(), 0 * target), np.append(0 * random, target)])


def _fitted(states: Sequence[bytes], parts: Sequence[np.ndarray], plan: Plan, updates: int, seed: int) -> Classifier:
    """`parts` are the masses to learn from, and to check on. The two classes are drawn equally often."""
    rng, task = np.random.default_rng(seed), plan.task

    def drawn(masses: np.ndarray, count: int) -> np.ndarray:
        return np.concatenate([rng.choice(len(mass), count // 2, p=mass / mass.sum()) for mass in masses])

    room = _MOST_BYTES // (math.prod(task.state_shape) * np.dtype(task.state_dtype).itemsize)
    learned, checked = (
        drawn(parts[0], max(BATCH, min(room, updates * BATCH))),
        drawn(parts[1], _HELD_OUT_BATCHES * BATCH),
    )
    rows, places = np.unique(np.append(learned, checked), return_inverse=True)
    table = tf.Variable(_unpacked(states, rows, plan), trainable=False)
    classes = tf.constant((parts[0] + parts[1])[1, rows] > 0, tf.int32)
    examples = Examples(
        lambda numbers: (tf.gather(table, numbers), tf.gather(classes, numbers)),
        lambda count: rng.choice(places[: len(learned)], count),
        places[len(learned) :],
    )
    classifier = Classifier(plan.settings.network, 2, tf.TensorSpec(task.state_shape, task.state_dtype), seed)
    classifier.fit(examples, updates, plan.settings.learning_rate, memory.on_gpu(), lambda: None)
    return classifier


def _unpacked(states: Sequence[bytes], rows: np.ndarray, plan: Plan) -> np.ndarray:
    joined = b"".join(zlib.decompress(states[row]) for row in rows)
    return np.frombuffer(joined, plan.task.state_dtype).reshape(-1, *plan.task.state_shape)
