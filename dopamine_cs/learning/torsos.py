"""Torsos: from uint8 states [B, height, width, stack] to the features that the heads share."""

import inspect
import math
import random
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from dopamine_cs.hardware.compiling import fused

_EVEN_AND_ODD = (slice(0, -1, 2), slice(1, None, 2))


def initializers(count: int) -> list[keras.initializers.Initializer]:
    """Those of Dopamine's Rainbow. Each takes its seed from Python's global generator."""
    return [keras.initializers.VarianceScaling(1 / math.sqrt(3), "fan_in", "uniform") for _ in range(count)]


def _initializers_at(places: range) -> list[keras.initializers.Initializer]:
    """It leaves the generator alone. The heads take the places 4 to 7, and a seed must keep giving these weights."""
    state = random.getstate()
    chosen = initializers(places.stop)[places.start :]
    random.setstate(state)
    return chosen


class Layer(keras.layers.Layer):
    def __new__(cls, *args: Any, **kwargs: Any) -> "Layer":
        # Keras notes a layer's arguments, and fails where gin has wrapped a constructor that takes *args.
        # Arguments that fit no constructor make it skip that.
        return super().__new__(cls, **{next(iter(inspect.signature(cls.__init__).parameters)): None})


class Torso(Layer):
    def build(self, shape: tuple[int, ...]) -> None:
        pass

    def adapt(self, sample_states: Callable[[], tf.Tensor]) -> None:
        """Called once, before the first update, for torsos that need statistics of the data."""


class NatureTorso(Torso):
    """The three convolutions of Mnih et al. (2015)."""

    def __init__(self) -> None:
        super().__init__()
        shapes = ((32, 8, 4), (64, 4, 2), (64, 3, 1))
        self.conv1, self.conv2, self.conv3 = map(_convolution, shapes, _initializers_at(range(3)))

    def call(self, states: tf.Tensor) -> tf.Tensor:
        return self.conv3(self.conv2(self.conv1(tf.cast(states, tf.float32) * (1 / 255))))


class SmallTorso(Torso):
    """Half-size frames less the mean frame, so that what moves stands out; two convolutions."""

    def __init__(self, contrast: float, filters: int):
        super().__init__()
        self._scale, shapes = contrast / 255, ((filters, 4, 2), (2 * filters, 4, 2))
        self.conv1, self.conv2 = map(_convolution, shapes, _initializers_at(range(8, 10)))

    def build(self, shape: tuple[int, ...]) -> None:
        _, height, width, stack = shape
        self.mean_state = self.add_weight((height // 2, width // 2, stack), "zeros", trainable=False)

    def adapt(self, sample_states: Callable[[], tf.Tensor]) -> None:
        mean_frame = tf.reduce_mean(_halve(sample_states())[..., -1:], axis=0)
        self.mean_state.assign(tf.broadcast_to(mean_frame, self.mean_state.shape))

    def call(self, states: tf.Tensor) -> tf.Tensor:
        return self.conv2(self.conv1(_centre(states, self.mean_state.value.read_value(), self._scale)))


def _convolution(shape: tuple[int, int, int], initializer: keras.initializers.Initializer) -> keras.Layer:
    """`shape` is the filters, their size and the stride."""
    return keras.layers.Conv2D(*shape, "same", activation="relu", kernel_initializer=initializer)


@fused
def _centre(states: tf.Tensor, mean_state: tf.Tensor, scale: float) -> tf.Tensor:
    return (_halve(states) - mean_state) * scale


def _halve(states: tf.Tensor) -> tf.Tensor:
    """The mean of each 2x2 patch. XLA makes these slices six times as fast as a pooling op."""
    corners = [states[:, rows, columns] for rows in _EVEN_AND_ODD for columns in _EVEN_AND_ODD]
    return tf.add_n([tf.cast(corner, tf.float32) for corner in corners]) / 4
