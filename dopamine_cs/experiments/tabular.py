"""Stand-ins for the parts of the agent that a finite MDP has no use for: convolutions and values."""

import numpy as np
import tensorflow as tf

from dopamine_cs.environments.finite_mdps import MAX_STATES
from dopamine_cs.learning.networks import Network
from dopamine_cs.learning.optimizers import Adam
from dopamine_cs.learning.value_models import ValueModel


def state_numbers(states: tf.Tensor) -> tf.Tensor:
    return tf.cast(states[:, 0, 0, 0], tf.int32)


class TableNetwork(Network):
    """Each state has its own row of ratio outputs, so no error comes from approximation."""

    def __init__(self, num_actions: int, value_outputs: int, ratio_bias: np.ndarray):
        super().__init__(num_actions, value_outputs, ratio_bias=None)
        self.has_ratio_head = True
        rows = np.tile(ratio_bias, (MAX_STATES, 1))
        self.table = self.add_weight(rows.shape, lambda shape, dtype: tf.constant(rows, dtype))

    def torso(self, states: tf.Tensor) -> tf.Tensor:
        return tf.gather(self.table.value, state_numbers(states))

    def value_head(self, features: tf.Tensor) -> tf.Tensor:
        return tf.zeros([features.shape[0], self.num_actions, self.num_atoms])

    def ratio_head(self, features: tf.Tensor) -> tf.Tensor:
        return features


class NoValues(ValueModel):
    """The target policy is given, so there is nothing for a value head to learn."""

    num_outputs = 1

    def q_values(self, outputs: tf.Tensor) -> tf.Tensor:
        return outputs[..., 0]

    def loss(self, outputs: tf.Tensor, bootstrap: tf.Tensor, reward: tf.Tensor, discount: tf.Tensor) -> tf.Tensor:
        return tf.zeros_like(reward)


class TableAdam(Adam):
    """A rare atom of a rare state has a tiny gradient, which the usual epsilon would swamp."""

    def __init__(self) -> None:
        super().__init__(beta1=0.9, beta2=0.999, epsilon=1e-8)
