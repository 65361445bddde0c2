"""A network together with the models that give its outputs meaning."""

import functools
import random
from collections.abc import Callable

import keras
import tensorflow as tf

from dopamine_cs.base.errors import UserError
from dopamine_cs.learning.networks import Network
from dopamine_cs.learning.ratio_base import RatioModel
from dopamine_cs.learning.value_models import ValueModel
from dopamine_cs.learning.variables import Variables, of_module, of_network


class Model:
    def __init__(
        self,
        network: Callable[..., Network],
        value_model: ValueModel,
        ratio_model: RatioModel | None,
        num_actions: int,
        state_shape: tuple[int, ...],
        seed: int,
        precision: str,
    ):
        self.value_model, self.ratio_model = value_model, ratio_model
        self.num_actions, self.state_shape = num_actions, state_shape
        self.has_frozen_torso = False
        ratio_bias = None if ratio_model is None else ratio_model.initial_outputs()
        callers_state = random.getstate()
        random.seed(seed)  # Keras seeds each initialiser from Python's global generator.
        try:
            self.network = network(num_actions, value_model.num_outputs, ratio_bias)
            self.network.use_precision(precision)
            self.network.call(tf.zeros([1, *state_shape], tf.uint8))  # Makes the weights.
        finally:
            random.setstate(callers_state)

    @functools.cached_property
    def variables(self) -> Variables:
        own = {} if self.ratio_model is None else of_module(self.ratio_model, "ratio_model")
        return of_network(self.network) | own

    @property
    def ratio_variables(self) -> Variables:
        owners = ("ratio_hidden/", "ratio_output/", "ratio_model/")
        return {name: variable for name, variable in self.variables.items() if name.startswith(owners)}

    @property
    def trainable_variables(self) -> Variables:
        frozen = {id(weight.value) for weight in self.network.non_trainable_weights}
        candidates = self.ratio_variables if self.has_frozen_torso else self.variables
        return {name: v for name, v in candidates.items() if v.trainable and id(v) not in frozen}

    def require_all_trained(self) -> None:
        """Keras and TensorFlow each overlook the other's variables, which would be neither trained nor saved."""
        for owner, overlooked, advice in (
            (self.network, tf.Variable, "Make it with self.add_weight."),
            (self.ratio_model, keras.Layer, "Put layers in the network, or use a tf.Variable."),
        ):
            for name, value in vars(owner).items() if owner is not None else ():
                is_bookkeeping = name.startswith("_self_")
                if not is_bookkeeping and any(isinstance(item, overlooked) for item in tf.nest.flatten(value)):
                    raise UserError(f"{type(owner).__name__}.{name} would never be trained or saved. {advice}")

    def copy_from(self, other: "Model") -> None:
        for mine, theirs in zip(self.variables.values(), other.variables.values(), strict=True):
            mine.assign(theirs)

    def adapt(self, sample_states: Callable[[], tf.Tensor]) -> None:
        if not self.has_frozen_torso:
            self.network.adapt(sample_states)

    def q_values(self, states: tf.Tensor) -> tf.Tensor:
        return self.value_model.q_values(self.network.value_head(self.network.torso(states)))

    def ratio(self, states: tf.Tensor) -> tf.Tensor:
        return self.required_ratio_model().ratio(self.network.ratio_head(self.network.torso(states)))

    def ratio_distribution(self, states: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return self.required_ratio_model().distribution(self.network.ratio_head(self.network.torso(states)))

    def required_ratio_model(self) -> RatioModel:
        if self.ratio_model is None:
            raise UserError("This agent has no ratio head: CovariateShiftAgent.ratio_model is None.")
        return self.ratio_model
