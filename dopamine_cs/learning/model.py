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
        state: tf.TensorSpec,
        seed: int,
        precision: str,
        separate_ratio_torso: bool = False,
    ):
        """With `separate_ratio_torso`, the ratio head is that of a second network, whose value head is never built."""
        self.value_model, self.ratio_model, self.state = value_model, ratio_model, state
        self.has_frozen_torso = False
        self.inherited_torsos: list[str] = []  # By prefix. They keep the statistics that they were trained with.
        ratio_bias = None if ratio_model is None else ratio_model.initial_outputs()
        is_separate = separate_ratio_torso and ratio_model is not None
        blank, callers_state = tf.zeros([1, *state.shape], state.dtype), random.getstate()
        random.seed(seed)  # Keras seeds each initialiser from Python's global generator.
        try:
            self.network = network(num_actions, value_model.num_outputs, None if is_separate else ratio_bias)
            self.network.use_precision(precision)
            self.network.call(blank)  # Makes the weights.
            self.ratio_network, self.networks = self.network, {"": self.network}  # By the prefix of their weights.
            if is_separate:
                self.ratio_network = self.networks["ratio_network/"] = network(num_actions, 1, ratio_bias)
                self.ratio_network.use_precision(precision)
                self.ratio_outputs(blank)
        finally:
            random.setstate(callers_state)

    @functools.cached_property
    def variables(self) -> Variables:
        named = {prefix + name: v for prefix, each in self.networks.items() for name, v in of_network(each).items()}
        return named | ({} if self.ratio_model is None else of_module(self.ratio_model, "ratio_model"))

    @property
    def ratio_variables(self) -> Variables:
        """Of the ratio head, without any torso."""
        owners = ("ratio_hidden/", "ratio_output/", "ratio_model/")
        return {n: v for n, v in self.variables.items() if n.removeprefix("ratio_network/").startswith(owners)}

    @property
    def trainable_variables(self) -> Variables:
        frozen = {id(weight.value) for network in self.networks.values() for weight in network.non_trainable_weights}
        candidates = self.ratio_variables if self.has_frozen_torso else self.variables
        return {name: v for name, v in candidates.items() if v.trainable and id(v) not in frozen}

    def require_all_trained(self) -> None:
        """Keras and TensorFlow each overlook the other's variables, which would be neither trained nor saved."""
        for owner, overlooked, advice in (
            *((layer, tf.Variable, "Make it with self.add_weight.") for layer in self.network._flatten_layers()),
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
        for prefix, network in self.networks.items():
            if not self.has_frozen_torso and prefix not in self.inherited_torsos:
                network.adapt(sample_states)

    def q_values(self, states: tf.Tensor) -> tf.Tensor:
        return self.value_model.q_values(self.network.value_head(self.network.torso(states)))

    def ratio_outputs(self, states: tf.Tensor) -> tf.Tensor:
        return self.ratio_network.ratio_head(self.ratio_network.torso(states))

    def ratio(self, states: tf.Tensor) -> tf.Tensor:
        return self.required_ratio_model().ratio(self.ratio_outputs(states))

    def ratio_distribution(self, states: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return self.required_ratio_model().distribution(self.ratio_outputs(states))

    def required_ratio_model(self) -> RatioModel:
        if self.ratio_model is None:
            raise UserError("This agent has no ratio head: CovariateShiftAgent.ratio_model is None.")
        return self.ratio_model
