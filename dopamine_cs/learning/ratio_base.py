"""The interface of a ratio model. docs/extending.md shows how to write one."""

import abc
import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from dopamine_cs.learning.optimizers import OwnOptimizer

Metrics = dict[str, tf.Tensor]


@dataclasses.dataclass(frozen=True)
class RatioProblem:
    """What every ratio model is told about the task."""

    num_actions: int
    quotient_epsilon: float
    discount: float
    ratio_range: tuple[float, ...] | None = None  # That which a stored run's categorical model had.
    behaviour_range: tuple[float, ...] = (1.0, 1.0)  # The least and the most of mu(a|s), over a uniform policy's.
    restart: str = "behaviour"  # Or "start".

    @property
    def inflow(self) -> float:
        """What the restarts add to the ratio of every state."""
        return 1 - self.discount if self.restart == "behaviour" else 0.0


class RatioBatch(NamedTuple):
    """Uniformly drawn transitions s -> s'. Outputs have shape [B, width], and the rest [B] unless it says otherwise."""

    arrival: tf.Tensor  # The online network's outputs at s'.
    source: tf.Tensor  # The target network's outputs at s.
    online_source: Any  # The online network's at s, if the model asks for them.
    rho: tf.Tensor  # pi(a|s) / mu(a|s).
    first: tf.Tensor  # s opens an episode, so its ratio is 1 whatever the network says.
    valid: tf.Tensor  # 0.0 for a terminal transition, which has no s'; otherwise 1.0.
    action: Any = None
    reward: Any = None
    behaviour_probability: Any = None  # mu(a|s).
    policy: Any = None  # pi(.|s), [B, actions].
    goes_on: Any = None  # 0.0 if the time limit cuts the transition from s', which is then never a source.
    past_source: Any = None  # The target network's outputs `past_steps` before s', or at the episode's start if nearer.
    past_first: Any = None  # Whether that state opens an episode.
    past_rho: Any = None  # [B, past_steps], oldest first. The last is `rho`.
    past_valid: Any = None  # [B, past_steps]. False before the episode's start.
    # The rest are None unless the model asks for them.
    next_policy: Any = None  # pi(.|s').
    start: Any = None  # The online network's outputs at a batch of episodes' starts.
    start_policy: Any = None
    start_share: Any = None  # The share of all transitions that open an episode.


class RatioModel(tf.Module, abc.ABC):
    """Gives meaning to the ratio head's outputs. Any tf.Variable attribute is trained and saved."""

    num_outputs = 1
    outputs_per_action = 0  # They follow the others.
    past_steps = 1
    needs_online_source = needs_next_policy = needs_starts = False
    needs_behaviour = True  # If not, a data set without mu is spared its estimate.
    learns_from_terminals = False  # If so, the learner does not mask them.
    can_restart_at_start = False
    includes_first_visits = False  # Whether `ratio` is a state's mean over all visits, and not over its arrivals.

    def __init__(self, problem: RatioProblem):
        super().__init__(name="ratio_model")
        self.problem = problem

    def initial_outputs(self) -> np.ndarray:
        """The head's initial bias, which should stand for a ratio near 1."""
        return np.zeros(self.num_outputs + self.problem.num_actions * self.outputs_per_action)

    def per_action(self, outputs: tf.Tensor) -> tf.Tensor:
        """[B, width] -> [B, actions, outputs_per_action]."""
        return tf.reshape(outputs[:, self.num_outputs :], [-1, self.problem.num_actions, self.outputs_per_action])

    def own_optimizers(self) -> Sequence[OwnOptimizer]:
        return ()

    @abc.abstractmethod
    def ratio(self, outputs: tf.Tensor) -> tf.Tensor:
        """c(s), never negative. [B, width] -> [B]."""

    @abc.abstractmethod
    def loss(self, batch: RatioBatch) -> tuple[tf.Tensor, Metrics]:
        """The loss per sample, and any metrics: scalars or per sample. The learner masks terminals."""

    def distribution(self, outputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Ratios and their probabilities, both [B, N]. By default, all the mass is at c(s)."""
        ratio = self.ratio(outputs)[:, None]
        return ratio, tf.ones_like(ratio)
