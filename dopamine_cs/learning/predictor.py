"""A model's outputs for NumPy batches of any size."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from dopamine_cs.base.errors import UserError
from dopamine_cs.hardware.compiling import compiled, pad_to_power_of_two
from dopamine_cs.learning.model import Model

_BATCH = 128

# oneDNN generates its convolution anew at every call on a single state, which takes 100 ms.
_LARGEST_XLA_BATCH_ON_A_CPU = 2


class Predictor:
    def __init__(self, model: Model, acting: Model, xla: bool):
        """The ratios are those of `model`, and the Q-values those of `acting`."""
        self._state_shape, self._dtype = tuple(model.state.shape), model.state.dtype.name
        self._q_values, self._ratio, self._ratio_distribution = (
            _compiled_by_size(function, xla) for function in (acting.q_values, model.ratio, model.ratio_distribution)
        )

    def q_values(self, states: np.ndarray) -> np.ndarray:
        """[states, actions]."""
        return self._run(self._q_values, states)

    def greedy_actions(self, states: np.ndarray) -> np.ndarray:
        return self.q_values(states).argmax(axis=1)

    def ratio(self, states: np.ndarray) -> np.ndarray:
        """The network's c(s), one per state."""
        return self._run(self._ratio, states)

    def ratio_distribution(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Ratios and their probabilities, both [states, atoms]."""
        return self._run(self._ratio_distribution, states)

    def _run(self, function: Any, states: np.ndarray) -> Any:
        states = np.asarray(states)
        if self._dtype == "float32" and states.dtype.kind in "biuf":
            states = states.astype(np.float32, copy=False)
        if states.dtype != self._dtype or states.shape[1:] != self._state_shape or not len(states):
            raise UserError(
                f"States must be a non-empty {self._dtype} array of shape {('N', *self._state_shape)}; "
                f"got {states.dtype} {states.shape}."
            )
        parts = [function(pad_to_power_of_two(states[i : i + _BATCH])) for i in range(0, len(states), _BATCH)]
        return tf.nest.map_structure(lambda *xs: np.concatenate([x.numpy() for x in xs])[: len(states)], *parts)


def _compiled_by_size(function: Callable[..., Any], xla: bool) -> Callable[[np.ndarray], Any]:
    small, large = compiled(function, True), compiled(function, xla)
    return lambda states: (small if len(states) <= _LARGEST_XLA_BATCH_ON_A_CPU else large)(states)
