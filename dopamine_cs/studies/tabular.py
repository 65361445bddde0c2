"""Networks for a finite MDP, whose states are their numbers."""

import keras
import numpy as np
import tensorflow as tf

from dopamine_cs.base import seeding
from dopamine_cs.learning.networks import Network
from dopamine_cs.learning.torsos import Torso
from dopamine_cs.theory.mdp import MDP

_UNITS, _RANDOM_FEATURES = 64, 16


def state_numbers(states: tf.Tensor) -> tf.Tensor:
    return tf.cast(states[:, 0], tf.int32)


class TableTorso(Torso):
    def __init__(self, rows: np.ndarray):
        super().__init__()
        self.table = self.add_weight(rows.shape, lambda shape, dtype: tf.constant(rows, dtype))

    def call(self, states: tf.Tensor) -> tf.Tensor:
        return tf.gather(self.table.value, state_numbers(states))


class TableNetwork(Network):
    """Each state has its own row of ratio outputs, so no error comes from approximation."""

    def __init__(self, num_actions: int, value_outputs: int, ratio_bias: np.ndarray, mdp: MDP):
        rows = np.tile(ratio_bias, (mdp.num_states, 1))
        super().__init__(num_actions, value_outputs, None, hidden_units=1, torso=lambda: TableTorso(rows))

    def ratio_head(self, features: tf.Tensor) -> tf.Tensor:
        return features

    def ratio_output_weights(self) -> list[tf.Variable]:
        return [weight.value for weight in self.main_torso.weights] if self.main_torso else []


class FeatureTorso(Torso):
    def __init__(self, features: np.ndarray):
        super().__init__()
        self._features, self.dense = tf.constant(features, tf.float32), keras.layers.Dense(_UNITS, "relu")

    def call(self, states: tf.Tensor) -> tf.Tensor:
        return self.dense(tf.gather(self._features, state_numbers(states)))


class FeatureNetwork(Network):
    """Two hidden layers on the MDP's standardised features, or on random ones if it has none."""

    def __init__(self, num_actions: int, value_outputs: int, ratio_bias: np.ndarray, mdp: MDP):
        random = seeding.generator(0, "features").normal(size=(mdp.num_states, _RANDOM_FEATURES))
        features = random if mdp.features is None else mdp.features
        standardized = (features - features.mean(axis=0)) / np.maximum(features.std(axis=0), 1e-9)
        super().__init__(num_actions, value_outputs, ratio_bias, _UNITS, lambda: FeatureTorso(standardized))
