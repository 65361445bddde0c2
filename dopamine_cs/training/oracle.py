"""Priorities from a classifier on the target policy's own walks. It needs the simulator, so it is no method."""

import types
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from dopamine_cs.base import seeding
from dopamine_cs.base.errors import RunError
from dopamine_cs.config.plan import Plan, round_up
from dopamine_cs.hardware import devices, memory
from dopamine_cs.hardware.compiling import compiled, in_sequence
from dopamine_cs.learning import diagnostics, variables
from dopamine_cs.learning.model import Model
from dopamine_cs.learning.predictor import Predictor
from dopamine_cs.replay.buffer import ReplayBuffer
from dopamine_cs.replay.schemes import MIN_PRIORITY, PriorityRule, Ratios, RatioScheme
from dopamine_cs.training import walks
from dopamine_cs.training.walk_classifier import TooFewWalks, WalkClassifier, WalkedStates

_LANES, _PASS, _PASSES = 64, 256, 16


class OracleScheme(RatioScheme):
    """Each revision walks the policy anew, trains the classifier further, and prices the whole replay."""

    def __init__(self, replay: ReplayBuffer, rule: PriorityRule, plan: Plan, policy: Model, seed: int):
        super().__init__(replay, rule)
        self._plan, self._seed, self._policy = plan, seed, Predictor(policy, policy, memory.on_gpu())
        self._classifier, schedule = WalkClassifier(plan, seeding.integer(seed, "oracle")), plan.schedule
        self._period = round_up(-(-schedule.iteration_steps // plan.settings.oracle_refreshes), schedule.block_steps)
        # It changes only as a revision ends, so one that is interrupted starts again from the same point.
        self._settled: dict[str, Any] = {
            "weights": variables.read(self._classifier.variables),
            "due": schedule.warm_up + self._period,
            "metrics": {"oracle_auc": None},
        }

    @property
    def next_revision(self) -> int:
        return self._settled["due"]

    def metrics(self) -> dict[str, Any]:
        return self._settled["metrics"]

    def snapshot(self) -> dict[str, Any]:
        return super().snapshot() | {"oracle": self._settled}

    def restore(self, arrays: dict[str, Any]) -> None:
        super().restore(arrays)
        self._settled = arrays["oracle"]
        variables.write(self._classifier.variables, self._settled["weights"])

    def admit(self, slots: tf.Tensor, drawable: tf.Tensor, ratio: Ratios, priced: int) -> None:
        super().admit(slots, drawable, self._ratios, priced)

    def refresh(self, slots: tf.Tensor, ratio: Ratios) -> None:
        pass

    def write_back(self, value_slots: tf.Tensor, ratio_slots: tf.Tensor, results: dict[str, tf.Tensor]) -> None:
        pass

    def revise(self, on_progress: Callable[[], None]) -> None:
        rng = seeding.generator(self._seed, "oracle", self.next_revision)
        try:
            states = WalkedStates(self._walk(rng, on_progress), self._plan)
            everything, seed = np.ones(len(states.episode), bool), int(rng.integers(2**31))
            auc = self._classifier.fit(states, everything, self._plan.settings.oracle_updates, seed, on_progress)
        except TooFewWalks:
            raise RunError(
                "Too few of the oracle's walks got past an episode's first state. Raise "
                "CovariateShiftAgent.oracle_walks, in a new folder."
            ) from None
        sample = self._price_all(rng, on_progress)
        self._settled = {
            "weights": variables.read(self._classifier.variables),
            "due": self.next_revision + self._period,
            "metrics": {"oracle_auc": auc} | diagnostics.summarize(np.maximum(sample, MIN_PRIORITY)),
        }

    def _walk(self, rng: np.random.Generator, on_progress: Callable[[], None]) -> walks.Walks:
        def unscored(states: np.ndarray) -> np.ndarray:
            on_progress()
            return np.ones(len(states))

        settings, agent = (
            self._plan.settings,
            types.SimpleNamespace(ratio=unscored, greedy_actions=self._policy.greedy_actions),
        )
        lanes = self._plan.task.environments(min(_LANES, settings.oracle_walks), devices.usable_cores(), pausable=True)
        target = settings.quotient_epsilon, settings.ratio_discount_factor
        return walks.collect(lanes, agent, *target, settings.oracle_walks, rng, keeps_states=True)

    def _price_all(self, rng: np.random.Generator, on_progress: Callable[[], None]) -> np.ndarray:
        """Returns the ratios of a uniform sample."""

        def ratios(slots: tf.Tensor) -> tf.Tensor:
            return tf.reshape(in_sequence(self._ratios, tf.reshape(slots, [_PASSES, _PASS])), [-1])

        size, stored, xla = _PASSES * _PASS, self.replay.stored, memory.on_gpu()
        sample = compiled(ratios, xla)(self.replay.draw_uniformly(rng, size)).numpy()
        if self._mean is not None:
            self._mean.assign(max(sample.mean(), MIN_PRIORITY))
        price = compiled(lambda slots: RatioScheme.refresh(self, slots, ratios), xla)
        for start in range(0, stored, size):
            on_progress()
            price(np.arange(start, start + size, dtype=np.int32) % stored)
        return sample

    def _ratios(self, slots: tf.Tensor) -> tf.Tensor:
        return tf.where(self.replay.is_first(slots), 1.0, self._classifier.ratio(self.replay.states(slots)))
