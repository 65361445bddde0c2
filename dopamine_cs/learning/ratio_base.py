"""The interface of a ratio model. docs/extending.md shows how to write one."""

import abc
import dataclasses
from typing import NamedTuple

import numpy as np
import tensorflow as tf

Metrics = dict[str, tf.Tensor]


@dataclasses.dataclass(frozen=True)
class RatioProblem:
    """What every ratio model is told about the task."""

    num_actions: int
    quotient_epsilon: float
    discount: float
    ratio_range: tuple[float, ...] | None = None  # That which a stored run's categorical model had.
    behaviour_range: tuple[float, ...] = (1.0, 1.0)  # The least and the most of mu(a|s), over a uniform policy's.


class RatioBatch(NamedTuple):
    """Uniformly drawn transitions s -> s'. Outputs have shape [B, num_outputs], the rest [B]."""

    arrival: tf.Tensor  # The online network's outputs at s'.
    source: tf.Tensor  # The target network's outputs at s.
    online_source: tf.Tensor | None  # The online network's at s, if the model asks for them.
    rho: tf.Tensor  # pi(a|s) / mu(a|s).
    first: tf.Tensor  # s opens an episode, so its ratio is 1 whatever the network says.
    valid: tf.Tensor  # 0.0 for a terminal transition, which has no s'; otherwise 1.0.


class RatioModel(tf.Module, abc.ABC):
    """Gives meaning to the ratio head's outputs. Any tf.Variable attribute is trained and saved."""

    num_outputs = 1
    needs_online_source = False

    def __init__(self, problem: RatioProblem):
        super().__init__(name="ratio_model")
        self.problem = problem

    def initial_outputs(self) -> np.ndarray:
        """The head's initial bias, which should stand for a ratio near 1."""
        return np.zeros(self.num_outputs)

    @abc.abstractmethod
    def ratio(self, outputs: tf.Tensor) -> tf.Tensor:
        """c(s), never negative. [B, num_outputs] -> [B]."""

    @abc.abstractmethod
    def loss(self, batch: RatioBatch) -> tuple[tf.Tensor, Metrics]:
        """The loss per sample, and any metrics: scalars or per sample. The learner masks terminals."""

    def distribution(self, outputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Ratios and their probabilities, both [B, N]. By default, all the mass is at c(s)."""
        ratio = self.ratio(outputs)[:, None]
        return ratio, tf.ones_like(ratio)
