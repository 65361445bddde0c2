"""Torsos: from a batch of states, uint8 or float32, to the features that the heads share."""

import inspect
import math
import random
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dopamine_cs.hardware.compiling import fused

_EVEN_AND_ODD = (slice(0, -1, 2), slice(1, None, 2))
_PATTERN_GAIN = 3  # They are few among the other features.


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
    suits_xla_on_a_cpu = False  # There XLA spares the many small ops' overhead, but its convolutions are slow.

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
        return self.conv3(self.conv2(self.conv1(_scaled(_with_channels(states)))))


class CentredTorso(Torso):
    """Frames less the mean frame, so that what moves stands out; two convolutions."""

    def __init__(self, contrast: float, shapes: Sequence[tuple[int, int, int]], halves: bool):
        super().__init__()
        self._contrast, self._shrink = contrast, _halve if halves else _as_floats
        self.conv1, self.conv2 = map(_convolution, shapes, _initializers_at(range(8, 10)))

    def build(self, shape: tuple[int, ...]) -> None:
        shrunk = self._shrink(_with_channels(tf.zeros((1, *shape[1:]))))
        self.mean_state = self.add_weight(shrunk.shape[1:], "zeros", trainable=False)

    def adapt(self, sample_states: Callable[[], tf.Tensor]) -> None:
        mean_frame = tf.reduce_mean(self._shrink(_with_channels(sample_states()))[..., -1:], axis=0)
        self.mean_state.assign(tf.broadcast_to(mean_frame, self.mean_state.shape))

    def call(self, states: tf.Tensor) -> tf.Tensor:
        scale, mean_state = self._contrast / (255 if states.dtype == tf.uint8 else 1), self.mean_state.value
        return self.conv2(self.conv1(_centre(_with_channels(states), self._shrink, mean_state.read_value(), scale)))


class CoarseTorso(CentredTorso):
    """Two convolutions with long strides, and patterns in their output, wherever they are."""

    def __init__(self, contrast: float, filters: int, patterns: int):
        super().__init__(contrast, [(filters, 4, 3), (filters, 3, 2)], halves=False)
        self.patterns = keras.layers.Conv2D(patterns, 3, padding="same", activation="relu")

    def call(self, states: tf.Tensor) -> tf.Tensor:
        features = super().call(states)
        return _with_strongest(features, self.patterns(features))


class MinAtarTorso(Torso):
    """The one convolution of Young and Tian (2019), and any patterns of 5x5 cells, wherever they are."""

    def __init__(self, filters: int, patterns: int | None):
        super().__init__()
        # A bias would make an empty cell active, and drown the few cells that are not.
        self.conv = keras.layers.Conv2D(filters, 3, activation="relu", use_bias=not patterns)
        self.patterns = keras.layers.Conv2D(patterns, 5, padding="same", activation="relu") if patterns else None
        self.suits_xla_on_a_cpu = not patterns

    def call(self, states: tf.Tensor) -> tf.Tensor:
        grid = _scaled(_with_channels(states))
        if self.patterns is None:
            return _as_product(self.conv, grid)
        return _with_strongest(self.conv(grid), self.patterns(grid))


class DenseTorso(Torso):
    """One layer, on numbers that are standardised by the data of the warm-up."""

    suits_xla_on_a_cpu = True

    def __init__(self, units: int):
        super().__init__()
        self.dense = keras.layers.Dense(units, "relu")

    def build(self, shape: tuple[int, ...]) -> None:
        self.mean, self.scale = (self.add_weight(shape[1:], start, trainable=False) for start in ("zeros", "ones"))

    def adapt(self, sample_states: Callable[[], tf.Tensor]) -> None:
        states = np.asarray(sample_states(), float)
        # A rare flag would otherwise become huge, and a constant has no scale.
        stays = np.isin(states, (0, 1)).all(axis=0)
        self.mean.assign(np.where(stays, 0, states.mean(axis=0)))
        self.scale.assign(1 / np.where(stays | (np.ptp(states, axis=0) == 0), 1, states.std(axis=0)))

    def call(self, states: tf.Tensor) -> tf.Tensor:
        standardized = (tf.cast(states, tf.float32) - self.mean.value) * self.scale.value
        return self.dense(_flat(standardized))


def _as_product(layer: keras.layers.Conv2D, images: tf.Tensor) -> tf.Tensor:
    """A convolution with a bias, of stride 1 and with no padding, as one product of matrices."""
    if not layer.built:
        layer.build(images.shape)
    (_, height, width, channels), size = images.shape, layer.kernel_size[0]
    rows = tf.reshape(tf.cast(images, layer.compute_dtype), [-1, height, width * channels])
    wide = tf.stack([rows[..., x * channels : (x + size) * channels] for x in range(width - size + 1)], axis=2)
    patches = tf.concat([wide[:, y : height - size + 1 + y] for y in range(size)], axis=3)
    kernel, bias = (tf.cast(weight.value, patches.dtype) for weight in (layer.kernel, layer.bias))
    outputs = tf.reshape(patches, [-1, patches.shape[3]]) @ tf.reshape(kernel, [-1, layer.filters]) + bias
    return tf.reshape(layer.activation(outputs), [-1, *patches.shape[1:3], layer.filters])


def _with_strongest(features: tf.Tensor, matches: tf.Tensor) -> tf.Tensor:
    """Adds each pattern's best match, so that what is learned in one place holds in all."""
    strongest = tf.nn.max_pool2d(matches, matches.shape[1:3], 1, "VALID") * _PATTERN_GAIN
    return tf.concat([_flat(features), _flat(strongest)], axis=1)


def _flat(batch: tf.Tensor) -> tf.Tensor:
    return tf.reshape(batch, [-1, math.prod(batch.shape[1:])])


def _with_channels(states: tf.Tensor) -> tf.Tensor:
    return states[..., None] if len(states.shape) == 3 else states


def _scaled(states: tf.Tensor) -> tf.Tensor:
    return tf.cast(states, tf.float32) * (1 / 255) if states.dtype == tf.uint8 else states


def _convolution(shape: tuple[int, int, int], initializer: keras.initializers.Initializer) -> keras.Layer:
    """`shape` is the filters, their size and the stride."""
    return keras.layers.Conv2D(*shape, "same", activation="relu", kernel_initializer=initializer)


@fused
def _centre(states: tf.Tensor, shrink: Callable, mean_state: tf.Tensor, scale: float) -> tf.Tensor:
    return (shrink(states) - mean_state) * scale


def _as_floats(states: tf.Tensor) -> tf.Tensor:
    return tf.cast(states, tf.float32)


def _halve(states: tf.Tensor) -> tf.Tensor:
    """The mean of each 2x2 patch. XLA makes these slices six times as fast as a pooling op."""
    corners = [states[:, rows, columns] for rows in _EVEN_AND_ODD for columns in _EVEN_AND_ODD]
    return tf.add_n([tf.cast(corner, tf.float32) for corner in corners]) / 4
