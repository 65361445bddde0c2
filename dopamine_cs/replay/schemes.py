"""How the value batch is drawn, and what the priorities are."""

import dataclasses
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from dopamine_cs.replay.buffer import ReplayBuffer
from dopamine_cs.replay.priorities import SumTree

# A priority of exactly 0 marks a slot that may not be drawn.
MIN_PRIORITY = 1e-6
Ratios = Callable[[tf.Tensor], tf.Tensor]  # Of slots. It costs a pass of the network.


class UniformDraws:
    def __init__(self, replay: ReplayBuffer):
        self._replay = replay

    def random_numbers(self, rng: np.random.Generator, draws: int) -> np.ndarray:
        """What `draw` needs from the host."""
        return self._replay.draw_uniformly(rng, draws)

    def draw(self, random_numbers: tf.Tensor) -> tf.Tensor:
        return random_numbers

    def open_all(self) -> None:
        """Makes all that is stored and whole equally likely."""

    def snapshot(self) -> dict[str, np.ndarray]:
        return {}

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        pass


class ProportionalDraws:
    def __init__(self, replay: ReplayBuffer):
        self._replay, self.tree = replay, SumTree(replay.layout.capacity)
        self.largest = tf.Variable(1.0, trainable=False)  # Of all priorities so far.

    def random_numbers(self, rng: np.random.Generator, draws: int) -> np.ndarray:
        return rng.random((draws, self.tree.depth), np.float32)

    def draw(self, random_numbers: tf.Tensor) -> tf.Tensor:
        return self.tree.draw(random_numbers)

    def open_all(self) -> None:
        self.tree.fill(self._replay.drawable(np.arange(self._replay.added)))

    def snapshot(self) -> dict[str, np.ndarray]:
        return self.tree.snapshot(self._replay.stored) | {"largest": np.asarray(self.largest.numpy())}

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        self.tree.restore(arrays)
        self.largest.assign(arrays["largest"])

    def set(self, slots: tf.Tensor, priorities: tf.Tensor, drawable: tf.Tensor | None = None) -> None:
        """By default, the slots that could be drawn before still can."""
        # After a divergence the tree must still lead only to stored frames, until the loss reports it.
        priorities = tf.where(priorities > MIN_PRIORITY, tf.minimum(priorities, 1e30), MIN_PRIORITY)
        priorities = tf.where(self.tree.read(slots) > 0 if drawable is None else drawable, priorities, 0.0)
        self.tree.write(slots, priorities)
        self.largest.assign(tf.maximum(self.largest, tf.reduce_max(priorities)))


class ReplayScheme:
    """A transition's priority and weight. As it stands, all are equal. Methods on tensors run on the device."""

    def __init__(self, replay: ReplayBuffer):
        self.replay = replay
        self.draws: UniformDraws | ProportionalDraws = UniformDraws(replay)

    def snapshot(self) -> dict[str, np.ndarray]:
        return self.draws.snapshot()

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        self.draws.restore(arrays)

    def metrics(self) -> dict[str, Any]:
        return {}

    @property
    def next_revision(self) -> int:
        """The step after whose updates it wants a call of `revise`."""
        return sys.maxsize

    def revise(self, on_progress: Callable[[], None]) -> None:
        """Slow work between blocks. Whenever it calls `on_progress`, the run may save, and stop."""

    def loss_weights(self, slots: tf.Tensor, batch_size: int) -> tf.Tensor:
        return tf.ones(slots.shape)

    def admit(self, slots: tf.Tensor, drawable: tf.Tensor, ratio: Ratios, priced: int) -> None:
        """Gives entry priorities to the `drawable` slots, and closes the others. The first `priced` merit a `ratio`."""

    def refresh(self, slots: tf.Tensor, ratio: Ratios) -> None:
        """Brings priorities up to date in turn, where no new steps arrive to be given fresh ones."""

    def write_back(self, value_slots: tf.Tensor, ratio_slots: tf.Tensor, results: dict[str, tf.Tensor]) -> None:
        """Takes the per-sample results of a block of updates."""


class LossScheme(ReplayScheme):
    """Rainbow's prioritised replay as Dopamine has it: both exponents are fixed at 0.5."""

    draws: ProportionalDraws

    def __init__(self, replay: ReplayBuffer):
        self.replay, self.draws = replay, ProportionalDraws(replay)

    def loss_weights(self, slots: tf.Tensor, batch_size: int) -> tf.Tensor:
        weights = tf.reshape(tf.math.rsqrt(self.draws.tree.read(slots) + 1e-10), [-1, batch_size])
        return tf.reshape(weights / tf.reduce_max(weights, axis=1, keepdims=True), [-1])

    def admit(self, slots: tf.Tensor, drawable: tf.Tensor, ratio: Ratios, priced: int) -> None:
        self.draws.set(slots, tf.fill(slots.shape, self.draws.largest), drawable)

    def write_back(self, value_slots: tf.Tensor, ratio_slots: tf.Tensor, results: dict[str, tf.Tensor]) -> None:
        self.draws.set(value_slots, tf.sqrt(results["value_loss"] + 1e-10))


@dataclasses.dataclass(frozen=True)
class PriorityRule:
    """(1 - mix) c^exponent + mix, for c over its mean."""

    exponent: float = 1.0
    mix: float = 0.0
    quotient: Ratios | None = None  # If it is given, c rho takes the place of c.
    enters_at_largest: bool = False


class RatioScheme(ReplayScheme):
    """The priority follows from c(s), with no importance weights: the skewed draw is the correction."""

    draws: ProportionalDraws

    def __init__(self, replay: ReplayBuffer, rule: PriorityRule = PriorityRule()):
        self.replay, self.draws, self._rule = replay, ProportionalDraws(replay), rule
        # Draws in proportion to c itself do not depend on its scale.
        self._mean = tf.Variable(1.0, trainable=False) if (rule.exponent, rule.mix) != (1, 0) else None

    def snapshot(self) -> dict[str, np.ndarray]:
        return super().snapshot() | ({} if self._mean is None else {"mean": np.asarray(self._mean.numpy())})

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        super().restore(arrays)
        if self._mean is not None:
            self._mean.assign(arrays["mean"])

    def admit(self, slots: tf.Tensor, drawable: tf.Tensor, ratio: Ratios, priced: int) -> None:
        if self._rule.enters_at_largest:
            priorities = tf.where(self.replay.is_first(slots), 1.0, self.draws.largest)
        else:
            known = [self._priorities(slots[:priced], ratio(slots[:priced]))] if priced else []
            priorities = tf.concat([*known, tf.ones(slots.shape[0] - priced)], axis=0)
        self.draws.set(slots, priorities, drawable)

    def refresh(self, slots: tf.Tensor, ratio: Ratios) -> None:
        self.draws.set(slots, self._priorities(slots, ratio(slots)))

    def write_back(self, value_slots: tf.Tensor, ratio_slots: tf.Tensor, results: dict[str, tf.Tensor]) -> None:
        # c(s') belongs to the next transition. After a terminal that one is a first state, and stays at 1.
        arrivals = self.replay.later(ratio_slots, 1)
        if self._mean is not None:
            mean = tf.reduce_mean(tf.where(self.replay.is_first(arrivals), 1.0, results["arrival_ratio"]))
            self._mean.assign((self._mean + tf.maximum(mean, MIN_PRIORITY)) / 2)
        slots = tf.concat([value_slots, arrivals], axis=0)
        ratios = tf.concat([results["value_state_ratio"], results["arrival_ratio"]], axis=0)
        self.draws.set(slots, self._priorities(slots, ratios))

    def _priorities(self, slots: tf.Tensor, ratios: tf.Tensor) -> tf.Tensor:
        rule, ratios = self._rule, tf.where(self.replay.is_first(slots), 1.0, ratios)
        ratios = ratios * rule.quotient(slots) if rule.quotient else ratios
        return ratios if self._mean is None else (1 - rule.mix) * (ratios / self._mean) ** rule.exponent + rule.mix
