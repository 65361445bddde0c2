"""How the value batch is drawn, and what the priorities are."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from dopamine_cs.replay.buffer import ReplayBuffer
from dopamine_cs.replay.priorities import SumTree

# A priority of exactly 0 marks a slot that may not be drawn.
MIN_PRIORITY = 1e-6


class UniformScheme:
    """Every drawable transition is as likely as any other. Methods that take tensors run on the device."""

    def __init__(self, replay: ReplayBuffer):
        self.replay = replay

    def random_numbers(self, rng: np.random.Generator, draws: int) -> np.ndarray:
        """What `draw` needs from the host."""
        return self.replay.draw_uniformly(rng, draws)

    def draw(self, random_numbers: tf.Tensor) -> tf.Tensor:
        return random_numbers

    def loss_weights(self, slots: tf.Tensor, batch_size: int) -> tf.Tensor:
        return tf.ones(slots.shape)

    def admit(self, slots: tf.Tensor, drawable: tf.Tensor, ratio: Callable[[], tf.Tensor]) -> None:
        """Gives entry priorities to the `drawable` slots, and closes the others."""

    def write_back(self, value_slots: tf.Tensor, ratio_slots: tf.Tensor, results: dict[str, tf.Tensor]) -> None:
        """Takes the per-sample results of a block of updates."""

    def snapshot(self) -> dict[str, np.ndarray]:
        return {}

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        pass


class ProportionalScheme(UniformScheme):
    """Draws in proportion to priority. New transitions enter with the largest priority seen."""

    def __init__(self, replay: ReplayBuffer):
        super().__init__(replay)
        self.tree = SumTree(replay.layout.capacity)
        self._largest = tf.Variable(1.0, trainable=False)

    def random_numbers(self, rng: np.random.Generator, draws: int) -> np.ndarray:
        return rng.random((draws, self.tree.depth), np.float32)

    def draw(self, random_numbers: tf.Tensor) -> tf.Tensor:
        return self.tree.draw(random_numbers)

    def admit(self, slots: tf.Tensor, drawable: tf.Tensor, ratio: Callable[[], tf.Tensor]) -> None:
        self._set(slots, drawable, tf.fill(slots.shape, self._largest))

    def snapshot(self) -> dict[str, np.ndarray]:
        return self.tree.snapshot(self.replay.stored) | {"largest": np.asarray(self._largest.numpy())}

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        self.tree.restore(arrays)
        self._largest.assign(arrays["largest"])

    def _update(self, slots: tf.Tensor, priorities: tf.Tensor) -> None:
        self._set(slots, self.tree.read(slots) > 0, priorities)

    def _set(self, slots: tf.Tensor, drawable: tf.Tensor, priorities: tf.Tensor) -> None:
        # After a divergence the tree must still lead only to stored frames, until the loss reports it.
        priorities = tf.where(priorities > MIN_PRIORITY, tf.minimum(priorities, 1e30), MIN_PRIORITY)
        priorities = tf.where(drawable, priorities, 0.0)
        self.tree.write(slots, priorities)
        self._largest.assign(tf.maximum(self._largest, tf.reduce_max(priorities)))


class LossScheme(ProportionalScheme):
    """Rainbow's prioritised replay as Dopamine has it: both exponents are fixed at 0.5."""

    def loss_weights(self, slots: tf.Tensor, batch_size: int) -> tf.Tensor:
        weights = tf.reshape(tf.math.rsqrt(self.tree.read(slots) + 1e-10), [-1, batch_size])
        return tf.reshape(weights / tf.reduce_max(weights, axis=1, keepdims=True), [-1])

    def write_back(self, value_slots: tf.Tensor, ratio_slots: tf.Tensor, results: dict[str, tf.Tensor]) -> None:
        self._update(value_slots, tf.sqrt(results["value_loss"] + 1e-10))


class LargestEntryRatioScheme(ProportionalScheme):
    """The priority is c(s), with no importance weights: the skewed draw is the correction."""

    def write_back(self, value_slots: tf.Tensor, ratio_slots: tf.Tensor, results: dict[str, tf.Tensor]) -> None:
        # c(s') belongs to the next transition. After a terminal that one is a first state, and stays at 1.
        slots = tf.concat([value_slots, self.replay.later(ratio_slots, 1)], axis=0)
        self._update(slots, tf.concat([results["value_state_ratio"], results["arrival_ratio"]], axis=0))

    def _set(self, slots: tf.Tensor, drawable: tf.Tensor, priorities: tf.Tensor) -> None:
        super()._set(slots, drawable, tf.where(self.replay.is_first(slots), 1.0, priorities))


class RatioScheme(LargestEntryRatioScheme):
    """The same, but new transitions enter with their own c(s)."""

    def admit(self, slots: tf.Tensor, drawable: tf.Tensor, ratio: Callable[[], tf.Tensor]) -> None:
        self._set(slots, drawable, ratio())
