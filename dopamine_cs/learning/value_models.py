"""What the value head's outputs mean, and how they are trained."""

import abc

import numpy as np
import tensorflow as tf

from dopamine_cs.base.checks import AtomCount, NonNegative
from dopamine_cs.base.errors import UserError
from dopamine_cs.learning import distributions


class ValueModel(abc.ABC):
    num_outputs: int  # Per action.
    conservative_weight = 0.0

    @abc.abstractmethod
    def q_values(self, outputs: tf.Tensor) -> tf.Tensor:
        """[B, actions, num_outputs] -> [B, actions]."""

    @abc.abstractmethod
    def loss(self, outputs: tf.Tensor, bootstrap: tf.Tensor, reward: tf.Tensor, discount: tf.Tensor) -> tf.Tensor:
        """Per sample, from the outputs [B, num_outputs] of the action taken and of the next greedy one."""

    def clipping(self, bootstrap: tf.Tensor, reward: tf.Tensor, discount: tf.Tensor) -> dict[str, tf.Tensor]:
        """Metrics of the targets that the model cannot hold."""
        return {}

    def conservative_gap(self, outputs: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        """CQL's penalty (Kumar et al., 2020, eq. 4), against actions that the data lacks. [B, actions, N] -> [B]."""
        return distributions.cross_entropy(tf.one_hot(actions, outputs.shape[1]), self.q_values(outputs))


class C51(ValueModel):
    """Bellemare et al. (2017). `vmin` defaults to -vmax."""

    def __init__(
        self,
        num_atoms: AtomCount = 51,
        vmin: float | None = None,
        vmax: float = 10.0,
        conservative_weight: NonNegative = 0.0,
    ):
        vmin = -vmax if vmin is None else vmin
        if vmin >= vmax:
            raise UserError(f"C51.vmin ({vmin}) must be below C51.vmax ({vmax}).")
        self.num_outputs, self.conservative_weight = num_atoms, conservative_weight
        self.atoms = np.linspace(vmin, vmax, num_atoms, dtype=np.float32)

    def q_values(self, outputs: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.nn.softmax(outputs) * self.atoms, axis=-1)

    def loss(self, outputs: tf.Tensor, bootstrap: tf.Tensor, reward: tf.Tensor, discount: tf.Tensor) -> tf.Tensor:
        returns = reward[:, None] + discount[:, None] * self.atoms
        return distributions.cross_entropy(
            distributions.project(returns, tf.nn.softmax(bootstrap), self.atoms), outputs
        )

    def clipping(self, bootstrap: tf.Tensor, reward: tf.Tensor, discount: tf.Tensor) -> dict[str, tf.Tensor]:
        returns, mass = reward[:, None] + discount[:, None] * self.atoms, tf.nn.softmax(bootstrap)
        beyond = tf.abs(returns - tf.clip_by_value(returns, self.atoms[0], self.atoms[-1]))
        lost, rewards = tf.reduce_sum(mass * beyond), tf.reduce_sum(tf.abs(reward))
        return {"value_clipped": tf.math.divide_no_nan(lost, tf.maximum(rewards, lost))}


class QRDQN(ValueModel):
    """Dabney et al. (2018)."""

    def __init__(
        self, num_quantiles: AtomCount = 200, kappa: NonNegative = 1.0, conservative_weight: NonNegative = 0.0
    ):
        self.num_outputs, self.conservative_weight = num_quantiles, conservative_weight
        self._kappa = kappa

    def q_values(self, outputs: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(outputs, axis=-1)

    def loss(self, outputs: tf.Tensor, bootstrap: tf.Tensor, reward: tf.Tensor, discount: tf.Tensor) -> tf.Tensor:
        return distributions.quantile_regression(reward[:, None] + discount[:, None] * bootstrap, outputs, self._kappa)
