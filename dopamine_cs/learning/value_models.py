"""What the value head's outputs mean, and how they are trained."""

import abc

import numpy as np
import tensorflow as tf

from dopamine_cs.base.checks import AtomCount, NonNegative
from dopamine_cs.base.errors import UserError
from dopamine_cs.learning import distributions


class ValueModel(abc.ABC):
    num_outputs: int  # Per action.

    @abc.abstractmethod
    def q_values(self, outputs: tf.Tensor) -> tf.Tensor:
        """[B, actions, num_outputs] -> [B, actions]."""

    @abc.abstractmethod
    def loss(self, outputs: tf.Tensor, bootstrap: tf.Tensor, reward: tf.Tensor, discount: tf.Tensor) -> tf.Tensor:
        """Per sample, from the outputs [B, num_outputs] of the action taken and of the next greedy one."""


class C51(ValueModel):
    """Bellemare et al. (2017). `vmin` defaults to -vmax."""

    def __init__(self, num_atoms: AtomCount = 51, vmin: float | None = None, vmax: float = 10.0):
        vmin = -vmax if vmin is None else vmin
        if vmin >= vmax:
            raise UserError(f"C51.vmin ({vmin}) must be below C51.vmax ({vmax}).")
        self.num_outputs = num_atoms
        self.atoms = np.linspace(vmin, vmax, num_atoms, dtype=np.float32)

    def q_values(self, outputs: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.nn.softmax(outputs) * self.atoms, axis=-1)

    def loss(self, outputs: tf.Tensor, bootstrap: tf.Tensor, reward: tf.Tensor, discount: tf.Tensor) -> tf.Tensor:
        returns = reward[:, None] + discount[:, None] * self.atoms
        return distributions.cross_entropy(
            distributions.project(returns, tf.nn.softmax(bootstrap), self.atoms), outputs
        )


class QRDQN(ValueModel):
    """Dabney et al. (2018)."""

    def __init__(self, num_quantiles: AtomCount = 200, kappa: NonNegative = 1.0):
        self.num_outputs = num_quantiles
        self._kappa = kappa

    def q_values(self, outputs: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(outputs, axis=-1)

    def loss(self, outputs: tf.Tensor, bootstrap: tf.Tensor, reward: tf.Tensor, discount: tf.Tensor) -> tf.Tensor:
        return distributions.quantile_regression(reward[:, None] + discount[:, None] * bootstrap, outputs, self._kappa)
