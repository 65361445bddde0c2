"""Gives Keras layers in a user's network what `fit` would: training mode, seeds, penalties and constraints."""

from collections.abc import Callable

import keras
import tensorflow as tf

_SEEDS_PER_UPDATE = 1 << 16


class _Caller(keras.layers.Layer):
    """Keras passes `training` on to every layer that is called within another."""

    def __init__(self, function: Callable[[tf.Tensor], tf.Tensor]):
        super().__init__(autocast=False, name="training")
        self._function, self.built = function, True

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self._function(inputs)


def in_training(function: Callable[[tf.Tensor], tf.Tensor], inputs: tf.Tensor) -> tf.Tensor:
    return _Caller(function)(inputs, training=True)


def begin_update(network: keras.Layer, updates: tf.Variable) -> None:
    """Layers such as Dropout take their seeds from the count of updates, so they have no state to save."""
    network._clear_losses()
    weights = {id(weight) for weight in network.weights}
    for state in network.variables:
        if id(state) not in weights and state.name == "seed_generator_state":
            state.assign(tf.stack([state.value[0], updates * _SEEDS_PER_UPDATE]))


def constrain(network: keras.Layer, trained: list[tf.Variable]) -> None:
    for weight in network.trainable_weights:
        if weight.constraint and any(weight.value is variable for variable in trained):
            weight.assign(weight.constraint(weight.value))
