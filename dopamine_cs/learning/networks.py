"""Networks: one torso, a value head and an optional ratio head."""

import math
from collections.abc import Callable

import gin
import keras
import numpy as np
import tensorflow as tf

from dopamine_cs.checks import Positive, Width
from dopamine_cs.compiling import fused
from dopamine_cs.dopamine_compat import atari_lib

_EVEN_AND_ODD = (slice(0, -1, 2), slice(1, None, 2))


def _rainbow_initializer() -> keras.initializers.Initializer:
    return keras.initializers.VarianceScaling(1 / math.sqrt(3), mode="fan_in", distribution="uniform")


class Network(atari_lib.RainbowNetwork):
    """Dopamine's Rainbow network with a second head. Subclasses replace layers or methods."""

    def __init__(self, num_actions: int, value_outputs: int, ratio_bias: np.ndarray | None, hidden_units: Width = 512):
        super().__init__(num_actions, value_outputs, support=None)
        self.dense1 = keras.layers.Dense(hidden_units, "relu", kernel_initializer=_rainbow_initializer())
        self.has_ratio_head = ratio_bias is not None
        # Each takes a seed even if unused, so that a subclass's layers start the same under every method.
        hidden, output = _rainbow_initializer(), _rainbow_initializer()
        if ratio_bias is not None:
            self.ratio_hidden = keras.layers.Dense(hidden_units, "relu", kernel_initializer=hidden)
            self.ratio_output = keras.layers.Dense(
                len(ratio_bias),
                kernel_initializer=output,
                bias_initializer=lambda shape, dtype: tf.constant(ratio_bias, dtype),
            )

    def torso(self, states: tf.Tensor) -> tf.Tensor:
        """uint8 [B, height, width, stack] -> [B, features]."""
        pixels = tf.cast(states, tf.float32) * (1 / 255)
        return self.flatten(self.conv3(self.conv2(self.conv1(pixels))))

    def value_head(self, features: tf.Tensor) -> tf.Tensor:
        return tf.reshape(self.dense2(self.dense1(features)), [-1, self.num_actions, self.num_atoms])

    def ratio_head(self, features: tf.Tensor) -> tf.Tensor:
        return self.ratio_output(self.ratio_hidden(features))

    def adapt(self, sample_states: Callable[[], tf.Tensor]) -> None:
        """Called once, before the first update, for networks that need statistics of the data."""

    def call(self, states: tf.Tensor) -> tuple[tf.Tensor, ...]:
        features = self.torso(states)
        return self.value_head(features), *([self.ratio_head(features)] if self.has_ratio_head else [])

    def use_precision(self, precision: str) -> None:
        """Of the hidden layers' arithmetic. The weights and the outputs stay float32."""
        for layer in self.layers:
            if layer not in (self.dense2, getattr(self, "ratio_output", None)):
                layer.dtype_policy = precision

    def create_weights(self, state_shape: tuple[int, ...]) -> None:
        self.call(tf.zeros([1, *state_shape], tf.uint8))


@gin.configurable
class NatureNetwork(Network):
    """The thesis's network: three convolutions, and one hidden layer in each head."""


@gin.configurable
class SmallNetwork(Network):
    """For CPUs: half-size frames less the mean frame, so that what moves stands out; two convolutions."""

    def __init__(
        self,
        num_actions: int,
        value_outputs: int,
        ratio_bias: np.ndarray | None,
        hidden_units: Width = 128,
        contrast: Positive = 8.0,
        filters: Width = 16,
    ):
        super().__init__(num_actions, value_outputs, ratio_bias, hidden_units)
        self._scale = contrast / 255
        self.conv1, self.conv2 = (
            keras.layers.Conv2D(count, 4, 2, "same", activation="relu", kernel_initializer=_rainbow_initializer())
            for count in (filters, 2 * filters)
        )

    def create_weights(self, state_shape: tuple[int, ...]) -> None:
        height, width, stack = state_shape
        self.mean_state = self.add_weight((height // 2, width // 2, stack), "zeros", trainable=False)
        super().create_weights(state_shape)

    def adapt(self, sample_states: Callable[[], tf.Tensor]) -> None:
        mean_frame = tf.reduce_mean(_halve(sample_states())[..., -1:], axis=0)
        self.mean_state.assign(tf.broadcast_to(mean_frame, self.mean_state.shape))

    def torso(self, states: tf.Tensor) -> tf.Tensor:
        pixels = _centre(states, self.mean_state.value.read_value(), self._scale)
        return self.flatten(self.conv2(self.conv1(pixels)))


@fused
def _centre(states: tf.Tensor, mean_state: tf.Tensor, scale: float) -> tf.Tensor:
    return (_halve(states) - mean_state) * scale


def _halve(states: tf.Tensor) -> tf.Tensor:
    """The mean of each 2x2 patch. XLA makes these slices six times as fast as a pooling op."""
    corners = [states[:, rows, columns] for rows in _EVEN_AND_ODD for columns in _EVEN_AND_ODD]
    return tf.add_n([tf.cast(corner, tf.float32) for corner in corners]) / 4
