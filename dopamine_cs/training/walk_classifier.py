"""The ratio as a classifier finds it, between the weighted walks and random play."""

import math
import zlib
from collections.abc import Callable

import numpy as np
import tensorflow as tf
from scipy import stats

from dopamine_cs.config.plan import Plan
from dopamine_cs.hardware import memory
from dopamine_cs.hardware.compiling import compiled
from dopamine_cs.learning.classifier import BATCH, Classifier, Examples
from dopamine_cs.training.walks import STEP, Walks

_CHECKED_EVERY = 6  # Of the episodes that a classifier is given, these decide which weights are kept.
_HELD_OUT_BATCHES, _MOST_BYTES = 16, 1 << 29


class TooFewWalks(Exception):
    pass


class WalkedStates:
    """All the states of some walks, a row each."""

    def __init__(self, walks: Walks, plan: Plan):
        if not all(walks):
            raise TooFewWalks
        samples, self._task = [sample for group in walks for sample in group], plan.task
        self.lengths = [len(sample.weights) for sample in samples]
        self.episode = np.repeat(np.concatenate([np.arange(len(group)) for group in walks]), self.lengths)
        self.is_later = np.concatenate([sample.scores[:, STEP] > 0 for sample in samples])
        self.masses = _masses(walks) * self.is_later  # A first state's ratio is 1.
        self._states = [state for sample in samples for state in sample.states]

    def read(self, rows: np.ndarray) -> np.ndarray:
        joined = b"".join(zlib.decompress(self._states[row]) for row in rows)
        return np.frombuffer(joined, self._task.state_dtype).reshape(-1, *self._task.state_shape)


class WalkClassifier:
    def __init__(self, plan: Plan, seed: int):
        self._plan, state = plan, tf.TensorSpec(plan.task.state_shape, plan.task.state_dtype)
        self._classifier = Classifier(plan.settings.network, 2, state, seed)
        self._classifier.ignore_states(np.ones(2))
        self._scale = tf.Variable(1.0, trainable=False)  # The two classes are drawn equally often, whatever their mass.
        self.variables = self._classifier.model.variables | {"scale": self._scale}
        self._compiled_ratio = compiled(self.ratio, memory.on_gpu())

    def ratio(self, states: tf.Tensor) -> tf.Tensor:
        logits = self._classifier.model.q_values(states)
        return self._scale * tf.exp(tf.minimum(logits[:, 1] - logits[:, 0], 60.0))

    def ratios_of(self, states: WalkedStates, rows: np.ndarray) -> np.ndarray:
        batches = np.resize(rows, (-(-len(rows) // BATCH), BATCH))
        return np.ravel([self._compiled_ratio(states.read(batch)) for batch in batches])[: len(rows)]

    def fit(
        self, states: WalkedStates, given: np.ndarray, updates: int, seed: int, on_check: Callable[[], None]
    ) -> float:
        """`given` marks the rows that it may see. Returns its AUC on those that it only checked on."""
        is_checked = np.isin(states.episode, np.unique(states.episode[given])[::_CHECKED_EVERY])
        parts = states.masses * (given & ~is_checked), states.masses * (given & is_checked)
        if not all(part.sum(axis=1).all() for part in parts):
            raise TooFewWalks
        rng, task = np.random.default_rng(seed), self._plan.task

        def drawn(masses: np.ndarray, count: int) -> np.ndarray:
            return np.concatenate([rng.choice(len(mass), count // 2, p=mass / mass.sum()) for mass in masses])

        room = _MOST_BYTES // (math.prod(task.state_shape) * np.dtype(task.state_dtype).itemsize)
        learned = drawn(parts[0], max(BATCH, min(room, updates * BATCH)))
        checked = drawn(parts[1], _HELD_OUT_BATCHES * BATCH)
        rows, places = np.unique(np.append(learned, checked), return_inverse=True)
        table = tf.Variable(states.read(rows), trainable=False)
        classes = tf.constant(states.masses[1, rows] > 0, tf.int32)
        examples = Examples(
            lambda numbers: (tf.gather(table, numbers), tf.gather(classes, numbers)),
            lambda count: rng.choice(places[: len(learned)], count),
            places[len(learned) :],
        )
        self._classifier.fit(examples, updates, self._plan.settings.learning_rate, memory.on_gpu(), on_check)
        self._scale.assign(states.masses[1].sum() / states.masses[0].sum())
        random, target = np.split(self.ratios_of(states, checked), 2)
        return float(stats.mannwhitneyu(target, random).statistic / len(target) ** 2)


def _masses(walks: Walks) -> np.ndarray:
    """[2, states]: under random play, and under the discounted policy, for each step of random play."""
    random, steps, starts = (
        np.concatenate([sample.weights for sample in group]) / sum(sample.episodes for sample in group)
        for group in walks
    )
    target = np.append(steps, starts / random.sum())
    return np.stack([np.append(random / random.sum(), 0 * target), np.append(0 * random, target)])
