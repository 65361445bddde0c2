"""Networks: a value head and an optional ratio head, on a torso."""

import functools
from collections.abc import Callable
from typing import Annotated, Any

import keras
import numpy as np
import tensorflow as tf

from dopamine_cs.base.checks import Kind, Positive, Width
from dopamine_cs.base.errors import UserError
from dopamine_cs.learning import torsos


class Network(torsos.Layer):
    """It is handed its torso, unless a subclass overrides the method `torso`."""

    needs_images = False

    def __init__(
        self,
        num_actions: int,
        value_outputs: int,
        ratio_bias: np.ndarray | None,
        hidden_units: Width = 512,
        torso: Annotated[Any, Kind("Torso")] | None = None,
    ):
        super().__init__()
        self.main_torso, self.flatten = torso() if torso else None, keras.layers.Flatten()
        self._value_shape, self.has_ratio_head = (num_actions, value_outputs), ratio_bias is not None
        # Each takes a seed even if unused, so that a subclass's layers start the same under every method.
        value_output, value_hidden, ratio_hidden, ratio_output = torsos.initializers(8)[4:]
        self.value_hidden = keras.layers.Dense(hidden_units, "relu", kernel_initializer=value_hidden)
        self.value_output = keras.layers.Dense(num_actions * value_outputs, kernel_initializer=value_output)
        if ratio_bias is not None:
            self.ratio_hidden = keras.layers.Dense(hidden_units, "relu", kernel_initializer=ratio_hidden)
            self.ratio_output = keras.layers.Dense(
                len(ratio_bias),
                kernel_initializer=ratio_output,
                bias_initializer=lambda shape, dtype: tf.constant(ratio_bias, dtype),
            )

    def torso(self, states: tf.Tensor) -> tf.Tensor:
        if self.main_torso is None:
            raise UserError(f"{type(self).__name__} has no torso. Set Network.torso.")
        return self.flatten(self.main_torso(states))

    def value_head(self, features: tf.Tensor) -> tf.Tensor:
        return tf.reshape(self.value_output(self.value_hidden(features)), [-1, *self._value_shape])

    def ratio_head(self, features: tf.Tensor) -> tf.Tensor:
        return self.ratio_output(self.ratio_hidden(features))

    def ratio_output_weights(self) -> list[tf.Variable]:
        """Those whose last axis runs over the ratio head's outputs."""
        return [weight.value for weight in self.ratio_output.weights]

    def adapt(self, sample_states: Callable[[], tf.Tensor]) -> None:
        if isinstance(self.main_torso, torsos.Torso):
            self.main_torso.adapt(sample_states)

    def call(self, states: tf.Tensor) -> tuple[tf.Tensor, ...]:
        features = self.torso(states)
        return self.value_head(features), *([self.ratio_head(features)] if self.has_ratio_head else [])

    def use_precision(self, precision: str) -> None:
        """Of the hidden layers' arithmetic. The weights and the outputs stay float32."""
        for layer in self._flatten_layers(include_self=False):
            if layer not in (self.main_torso, self.value_output, getattr(self, "ratio_output", None)):
                layer.dtype_policy = precision


class NatureNetwork(Network):
    """The thesis's network, which is Dopamine's Rainbow with a second head."""

    needs_images = True

    def __init__(self, num_actions: int, value_outputs: int, ratio_bias: np.ndarray | None, hidden_units: Width = 512):
        super().__init__(num_actions, value_outputs, ratio_bias, hidden_units, torsos.NatureTorso)


class SmallNetwork(Network):
    """For Atari on a CPU."""

    needs_images = True

    def __init__(
        self,
        num_actions: int,
        value_outputs: int,
        ratio_bias: np.ndarray | None,
        hidden_units: Width = 128,
        contrast: Positive = 8.0,
        filters: Width = 16,
    ):
        torso = functools.partial(torsos.CentredTorso, contrast, [(filters, 4, 2), (2 * filters, 4, 2)], halves=True)
        super().__init__(num_actions, value_outputs, ratio_bias, hidden_units, torso)


class CoarseNetwork(Network):
    """For Atari at 42x42. Its long strides make it the quickest on a CPU."""

    needs_images = True

    def __init__(
        self,
        num_actions: int,
        value_outputs: int,
        ratio_bias: np.ndarray | None,
        hidden_units: Width = 128,
        contrast: Positive = 8.0,
        filters: Width = 16,
        patterns: Width = 32,
    ):
        torso = functools.partial(torsos.CoarseTorso, contrast, filters, patterns)
        super().__init__(num_actions, value_outputs, ratio_bias, hidden_units, torso)


class MinAtarNetwork(Network):
    """For small grids."""

    needs_images = True

    def __init__(
        self,
        num_actions: int,
        value_outputs: int,
        ratio_bias: np.ndarray | None,
        hidden_units: Width = 128,
        filters: Width = 16,
        patterns: Width | None = None,
    ):
        torso = functools.partial(torsos.MinAtarTorso, filters, patterns)
        super().__init__(num_actions, value_outputs, ratio_bias, hidden_units, torso)


class DenseNetwork(Network):
    """For vectors and Discrete observations."""

    def __init__(self, num_actions: int, value_outputs: int, ratio_bias: np.ndarray | None, hidden_units: Width = 64):
        super().__init__(num_actions, value_outputs, ratio_bias, hidden_units, lambda: torsos.DenseTorso(hidden_units))
