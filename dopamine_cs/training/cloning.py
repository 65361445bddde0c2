"""Estimates mu by behaviour cloning, for data that does not record it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from dopamine_cs.base import seeding
from dopamine_cs.base.errors import UserError
from dopamine_cs.config.descriptions import over_uniform
from dopamine_cs.config.plan import Plan
from dopamine_cs.hardware.compiling import compiled
from dopamine_cs.learning import variables
from dopamine_cs.learning.classifier import BATCH, Classifier, Examples
from dopamine_cs.replay.buffer import ReplayBuffer

_HELD_OUT_SHARE, _HELD_OUT_BATCHES = 0.1, 16
_FEWEST_EPISODES = 10


class ClonedBehaviour:
    def __init__(self, plan: Plan, floor: float, seed: int):
        """`floor` is a share of a uniform policy's probability."""
        task, self._plan, self._floor, self._seed = plan.task, plan, floor / plan.task.num_actions, seed
        state = tf.TensorSpec(task.state_shape, task.state_dtype)
        self._classifier = Classifier(plan.settings.network, task.num_actions, state, seeding.integer(seed, "clone"))
        self.report: dict[str, Any] = {}

    def probabilities(self, states: tf.Tensor) -> tf.Tensor:
        """Only what lies under the floor is raised, and the rest gives way in proportion to its excess."""
        excess = tf.nn.relu(self._classifier.probabilities(states) - self._floor)
        spare = 1 - self._floor * excess.shape[1]
        return self._floor + spare * tf.math.divide_no_nan(excess, tf.reduce_sum(excess, axis=1, keepdims=True))

    def fit(
        self, replay: ReplayBuffer, first: np.ndarray, updates: int, xla: bool, on_check: Callable[[], None]
    ) -> None:
        """`first` says which rows open an episode."""
        rng = seeding.generator(self._seed, "cloning")
        is_held_out, is_step = _held_out(first, replay.layout.lanes, rng), replay.drawable(np.arange(len(first)))
        learned, held_out = (np.flatnonzero(is_step & (is_held_out == side)).astype(np.int32) for side in (False, True))
        if not len(learned) or not len(held_out):
            raise UserError("The data set is too small to estimate the behaviour from, and to check that estimate.")
        examples = Examples(
            lambda slots: (replay.states(slots), replay.actions(slots)),
            lambda count: rng.choice(learned, count),
            rng.choice(held_out, _HELD_OUT_BATCHES * BATCH),
        )
        loss, baseline = self._classifier.fit(examples, updates, self._plan.settings.learning_rate, xla, on_check)
        at = compiled(lambda slots: self.probabilities(replay.states(slots)), xla)
        mu = np.array([at(slots) for slots in examples.held_out.reshape(-1, BATCH)])
        self.report = {"loss": loss, "baseline_loss": baseline, "range": over_uniform(mu.min(), mu.max(), mu.shape[-1])}

    def snapshot(self) -> dict[str, Any]:
        return {"weights": variables.read(self._classifier.model.variables), "report": self.report}

    def restore(self, snapshot: dict[str, Any]) -> None:
        variables.write(self._classifier.model.variables, snapshot["weights"])
        self.report = snapshot["report"]


def _held_out(first: np.ndarray, lanes: int, rng: np.random.Generator) -> np.ndarray:
    """By row: a tenth of the episodes or, where there are few, of equal stretches of the data."""
    if first.sum() < _FEWEST_EPISODES:
        units = np.arange(len(first)) * _FEWEST_EPISODES // len(first)
    else:
        by_lane = np.pad(first, (0, -len(first) % lanes)).reshape(-1, lanes).T
        units = (by_lane.cumsum().reshape(by_lane.shape).T - 1).ravel()[: len(first)]
    count = int(units.max()) + 1
    return (rng.permutation(count) < round(_HELD_OUT_SHARE * count))[units]
