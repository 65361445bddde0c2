"""How the value batch is drawn, and what the priorities are."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from dopamine_cs.replay.buffer import ReplayBuffer
from dopamine_cs.replay.priorities import SumTree

# A priority of exactly 0 marks a slot that may not be drawn.
MIN_PRIORITY = 1e-6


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
    """A transition's priority and weight. As it stands, all are equal. Its methods run on the device."""

    def __init__(self, replay: ReplayBuffer):
        self.replay = replay
        self.draws: UniformDraws | ProportionalDraws = UniformDraws(replay)

    def loss_weights(self, slots: tf.Tensor, batch_size: int) -> tf.Tensor:
        return tf.ones(slots.shape)

    def admit(self, slots: tf.Tensor, drawable: tf.Tensor, ratio: Callable[[], tf.Tensor]) -> None:
        """Gives entry priorities to the `drawable` slots, and closes the others."""

    def refresh(self, slots: tf.Tensor, ratio: Callable[[], tf.Tensor]) -> None:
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

    def admit(self, slots: tf.Tensor, drawable: tf.Tensor, ratio: Callable[[], tf.Tensor]) -> None:
        self.draws.set(slots, tf.fill(slots.shape, self.draws.largest), drawable)

    def write_back(self, value_slots: tf.Tensor, ratio_slots: tf.Tensor, results: dict[str, tf.Tensor]) -> None:
        self.draws.set(value_slots, tf.sqrt(results["value_loss"] + 1e-10))


class RatioScheme(ReplayScheme):
    """The priority is c(s), with no importance weights: the skewed draw is the correction."""

    draws: ProportionalDraws

    def __init__(self, replay: ReplayBuffer, enters_at_largest: bool = False):
        self.replay, self.draws, self._enters_at_largest = replay, ProportionalDraws(replay), enters_at_largest

    def admit(self, slots: tf.Tensor, drawable: tf.Tensor, ratio: Callable[[], tf.Tensor]) -> None:
        self._set(slots, tf.fill(slots.shape, self.draws.largest) if self._enters_at_largest else ratio(), drawable)

    def refresh(self, slots: tf.Tensor, ratio: Callable[[], tf.Tensor]) -> None:
        self._set(slots, ratio())

    def write_back(self, value_slots: tf.Tensor, ratio_slots: tf.Tensor, results: dict[str, tf.Tensor]) -> None:
        # c(s') belongs to the next transition. After a terminal that one is a first state, and stays at 1.
        slots = tf.concat([value_slots, self.replay.later(ratio_slots, 1)], axis=0)
        self._set(slots, tf.concat([results["value_state_ratio"], results["arrival_ratio"]], axis=0))

    def _set(self, slots: tf.Tensor, ratios: tf.Tensor, drawable: tf.Tensor | None = None) -> None:
        self.draws.set(slots, tf.where(self.replay.is_first(slots), 1.0, ratios), drawable)
