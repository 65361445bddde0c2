"""Stand-ins for the parts of the agent that a finite MDP has no use for."""

import numpy as np
import tensorflow as tf

from dopamine_cs.environments.finite_mdps import MAX_STATES
from dopamine_cs.learning.networks import Network
from dopamine_cs.learning.torsos import Torso


def state_numbers(states: tf.Tensor) -> tf.Tensor:
    return tf.cast(states[:, 0, 0], tf.int32)


class TableTorso(Torso):
    def __init__(self, first_row: np.ndarray):
        super().__init__()
        rows = np.tile(first_row, (MAX_STATES, 1))
        self.table = self.add_weight(rows.shape, lambda shape, dtype: tf.constant(rows, dtype))

    def call(self, states: tf.Tensor) -> tf.Tensor:
        return tf.gather(self.table.value, state_numbers(states))


class TableNetwork(Network):
    """Each state has its own row of ratio outputs, so no error comes from approximation."""

    def __init__(self, num_actions: int, value_outputs: int, ratio_bias: np.ndarray):
        super().__init__(num_actions, value_outputs, None, hidden_units=1, torso=lambda: TableTorso(ratio_bias))

    def ratio_head(self, features: tf.Tensor) -> tf.Tensor:
        return features
