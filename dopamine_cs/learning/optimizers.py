"""Optimisers on TensorFlow's fused ops, with the formulas of the TF1 ones that Dopamine uses."""

import abc
import dataclasses
from collections.abc import Sequence
from typing import Annotated

import numpy as np
import tensorflow as tf

from dopamine_cs.base.checks import Positive, Range
from dopamine_cs.base.errors import UserError
from dopamine_cs.learning.variables import Variables

Decay = Annotated[float, Range(0, 0.999999)]


class Optimizer(abc.ABC):
    slot_starts: tuple[float, ...]  # The initial value of each array kept per weight.

    def build(self, weights: Variables, learning_rate: float) -> None:
        self.weights = list(weights.values())
        self.learning_rate = tf.Variable(learning_rate, dtype=tf.float32, trainable=False)
        self.count = tf.Variable(0, dtype=tf.int64, trainable=False)
        self._slots = {
            name: [tf.Variable(tf.fill(weight.shape, start), trainable=False) for start in self.slot_starts]
            for name, weight in weights.items()
        }
        self._others: list[tuple[OwnOptimizer, dict[int, np.ndarray]]] = []

    def hand_over(self, own: "OwnOptimizer", output_weights: Sequence[tf.Variable]) -> None:
        """The last axis of each of the `output_weights` runs over the outputs."""
        shares = {id(variable): np.ones((), np.float32) for variable in own.variables}
        for weight in output_weights if len(own.outputs) else ():
            if not set(own.outputs) <= set(range(weight.shape[-1])):
                raise UserError(
                    f"An OwnOptimizer has the outputs {own.outputs}, but the head's are 0 to {weight.shape[-1] - 1}."
                )
            shares[id(weight)] = np.isin(np.arange(weight.shape[-1]), own.outputs).astype(np.float32)
        by_place = {place: shares[id(weight)] for place, weight in enumerate(self.weights) if id(weight) in shares}
        own.optimizer.build({list(self._slots)[place]: self.weights[place] for place in by_place}, 0.0)
        self._others.append((own, by_place))

    @property
    def variables(self) -> Variables:
        slots = {f"{name}:{index}": slot for name, slots in self._slots.items() for index, slot in enumerate(slots)}
        for number, (own, _) in enumerate(self._others):
            slots |= {f"own_{number}/{name}": variable for name, variable in own.optimizer.variables.items()}
        return {"count": self.count, **slots}

    def apply(self, gradients: Sequence[tf.Tensor | None], rate: tf.Tensor | None = None) -> None:
        count, gradients = tf.cast(self.count.assign_add(1), tf.float32), [*gradients]
        rate = self.learning_rate.read_value() if rate is None else rate
        for own, shares in self._others:  # What never has a gradient never moves, so each takes only its share.
            parts = {at: None if gradients[at] is None else tf.convert_to_tensor(gradients[at]) for at in shares}
            theirs = [None if part is None else part * shares[at] for at, part in parts.items()]
            own.optimizer.apply(theirs, rate * own.rate_factor)
            for at, part in parts.items():
                gradients[at] = None if part is None else part * (1 - shares[at])
        for weight, slots, gradient in zip(self.weights, self._slots.values(), gradients, strict=True):
            if gradient is not None:
                handles = [slot.handle for slot in slots]
                self.step(weight.handle, handles, tf.convert_to_tensor(gradient), rate, count)

    @abc.abstractmethod
    def step(
        self, weight: tf.Tensor, slots: list[tf.Tensor], gradient: tf.Tensor, rate: tf.Tensor, count: tf.Tensor
    ) -> None:
        """Updates one weight and its slots, given as resource handles. `count` starts at 1."""


@dataclasses.dataclass(frozen=True)
class OwnOptimizer:
    """Trains some of a ratio model's outputs or variables, in place of the agent's optimiser."""

    optimizer: Optimizer
    rate_factor: float = 1.0  # Its learning rate over the agent's.
    outputs: Sequence[int] = ()  # It has their weights in the last layer. The layers below serve all outputs.
    variables: Sequence[tf.Variable] = ()


class Adam(Optimizer):
    slot_starts = (0.0, 0.0)

    def __init__(self, beta1: Decay = 0.9, beta2: Decay = 0.999, epsilon: Positive = 3.125e-4):
        self._beta1, self._beta2, self._epsilon = beta1, beta2, epsilon

    def step(
        self, weight: tf.Tensor, slots: list[tf.Tensor], gradient: tf.Tensor, rate: tf.Tensor, count: tf.Tensor
    ) -> None:
        tf.raw_ops.ResourceApplyAdam(
            var=weight,
            m=slots[0],
            v=slots[1],
            beta1_power=self._beta1**count,
            beta2_power=self._beta2**count,
            lr=rate,
            beta1=self._beta1,
            beta2=self._beta2,
            epsilon=self._epsilon,
            grad=gradient,
        )


class RMSProp(Optimizer):
    """Centred, with the defaults of Dopamine's DQN."""

    slot_starts = (0.0, 1.0, 0.0)

    def __init__(self, decay: Decay = 0.95, momentum: Decay = 0.0, epsilon: Positive = 1e-5):
        self._decay, self._momentum, self._epsilon = decay, momentum, epsilon

    def step(
        self, weight: tf.Tensor, slots: list[tf.Tensor], gradient: tf.Tensor, rate: tf.Tensor, count: tf.Tensor
    ) -> None:
        tf.raw_ops.ResourceApplyCenteredRMSProp(
            var=weight,
            mg=slots[0],
            ms=slots[1],
            mom=slots[2],
            lr=rate,
            rho=self._decay,
            momentum=self._momentum,
            epsilon=self._epsilon,
            grad=gradient,
        )
