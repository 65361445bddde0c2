"""A running average of the online network, whose greedy policy changes slowly enough for a ratio to follow."""

import tensorflow as tf

from dopamine_cs.learning.model import Model


class WeightAverage:
    def __init__(self, model: Model, online: Model, period: float):
        """`period` is the time constant, in updates."""
        self.model, self._online, self._period = model, online, period

    def follow(self, new_updates: int, all_updates: tf.Tensor) -> None:
        # Early on the time constant is half of all updates, or the untrained weights would linger.
        time_constant = tf.minimum(self._period, tf.cast(all_updates, tf.float32) / 2)
        share = tf.minimum(1.0, new_updates / time_constant)
        for average, online in zip(self.model.variables.values(), self._online.variables.values(), strict=True):
            if average.dtype.is_floating:
                average.assign_add(tf.cast(share, average.dtype) * (online - average))
