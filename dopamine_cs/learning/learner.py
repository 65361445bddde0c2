"""One update of both heads."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple, cast

import tensorflow as tf

from dopamine_cs.base.steps import Context, Past, Transitions
from dopamine_cs.learning import diagnostics, training_mode
from dopamine_cs.learning.averaging import WeightAverage
from dopamine_cs.learning.model import Model
from dopamine_cs.learning.optimizers import Optimizer
from dopamine_cs.learning.ratio_base import Metrics, RatioBatch
from dopamine_cs.learning.torsos import Torso

Policy = Callable[[tf.Tensor], tf.Tensor]  # From states to greedy actions.
# The states that go through the online ratio head, and the fields of the model's batch that they become.
_ONLINE = {"arrival_state": "arrival", "source_state": "online_source", "start_state": "start"}


def highest(q_values: tf.Tensor) -> tf.Tensor:
    return tf.argmax(q_values, axis=1, output_type=tf.int32)


def epsilon_greedy(is_greedy: tf.Tensor, epsilon: float, actions: int) -> tf.Tensor:
    return epsilon / actions + (1 - epsilon) * tf.cast(is_greedy, tf.float32)


def policy_quotient(is_greedy: tf.Tensor, behaviour_probability: tf.Tensor, epsilon: float, actions: int) -> tf.Tensor:
    """rho = pi(a|s) / mu(a|s) for an epsilon-greedy pi."""
    return epsilon_greedy(is_greedy, epsilon, actions) / behaviour_probability


@dataclasses.dataclass(frozen=True)
class UpdateRule:
    learning_rate: float
    ratio_loss_weight: float
    double_q: bool = False
    fixed_policy: Policy | None = None  # If the target policy is given, only its ratio is learned.
    behaviour: Callable[[tf.Tensor], tf.Tensor] | None = None  # mu of each action, in place of the stored one.


class UpdateResult(NamedTuple):
    metrics: Metrics
    per_sample: dict[str, tf.Tensor]  # value_loss; with a ratio head, value_state_ratio and arrival_ratio.


class Learner:
    """`prepare` does without the online network, so it can serve many updates in one large batch."""

    def __init__(
        self, online: Model, target: Model, average: WeightAverage | None, optimizer: Optimizer, rule: UpdateRule
    ):
        self.online, self.target, self.average, self.optimizer, self.rule = online, target, average, optimizer, rule
        self.acting = average.model if average else online
        self.policy_model = average.model if average else target  # It gives the target policy's greedy action.
        online.require_all_trained()
        optimizer.build(online.trainable_variables, rule.learning_rate)
        for own in () if online.ratio_model is None else online.ratio_model.own_optimizers():
            optimizer.hand_over(own, online.ratio_network.ratio_output_weights())
        self.sync_all()

    @property
    def suits_xla_on_a_cpu(self) -> bool:
        """Never with a class of the user's, which may use ops that XLA lacks."""
        model, torso = self.online, cast(Torso, self.online.network.main_torso)
        parts = [model.network, torso, model.value_model, self.optimizer, *filter(None, [model.ratio_model])]
        return all(type(part).__module__.startswith("dopamine_cs.") for part in parts) and torso.suits_xla_on_a_cpu

    def sync_target(self) -> None:
        self.target.copy_from(self.online)

    def sync_all(self) -> None:
        self.sync_target()
        if self.average:
            self.average.model.copy_from(self.online)

    def prepare(
        self, value: Transitions | None, ratio: Transitions | None, context: Context | None = None
    ) -> dict[str, tf.Tensor]:
        """Everything that `update` needs, as tensors whose first axis is the batch."""
        batch = self._prepare_value(value) if value else {}
        return batch | (self._prepare_ratio(ratio, context or Context(tf.zeros_like(ratio.first))) if ratio else {})

    def _prepare_value(self, value: Transitions) -> dict[str, tf.Tensor]:
        bootstrap = self.target.network.value_head(self.target.network.torso(value.next_state))
        batch = {"state": value.state, "action": value.action, "reward": value.reward, "discount": value.discount}
        if self.rule.double_q:
            return batch | {"next_state": value.next_state, "bootstrap": bootstrap}
        return batch | {"bootstrap": _of_best_action(bootstrap, self.target.value_model.q_values(bootstrap))}

    def _prepare_ratio(self, ratio: Transitions, context: Context) -> dict[str, tf.Tensor]:
        """Names that begin with ratio/ are fields of the model's batch."""
        network, model = self.target.ratio_network, self.online.required_ratio_model()
        features = network.torso(ratio.state)
        greedy, mu = (
            self.greedy(ratio.state, features),
            self.behaviour(ratio.state, ratio.action, ratio.behaviour_probability),
        )
        states, fields = (
            {"arrival_state": ratio.next_state},
            {
                "source": network.ratio_head(features),
                "rho": self._quotient(greedy, ratio.action, mu),
                "first": ratio.first,
                "valid": 1 - tf.cast(ratio.terminal, tf.float32),
                "action": ratio.action,
                "reward": ratio.reward,
                "behaviour_probability": mu,
                "policy": self._policy(greedy),
                "goes_on": 1 - tf.cast(context.next_is_cut, tf.float32),
            },
        )
        if model.needs_online_source:
            states["source_state"] = ratio.state
        if model.needs_next_policy:
            fields["next_policy"] = self._policy(self.greedy(ratio.next_state))
        if context.past:
            fields |= self._prepare_past(context.past, fields["rho"])
        else:
            fields |= {"past_source": fields["source"], "past_first": ratio.first, "past_rho": fields["rho"][:, None]}
            fields["past_valid"] = tf.ones_like(ratio.first)[:, None]
        if model.needs_starts:
            states["start_state"], fields["start_share"] = context.start_state, context.start_share
            fields["start_policy"] = self._policy(self.greedy(context.start_state))
        return states | {f"ratio/{name}": field for name, field in fields.items()}

    def _prepare_past(self, past: Past, rho: tf.Tensor) -> dict[str, tf.Tensor]:
        network, (size, steps) = self.target.ratio_network, past.first.shape
        earlier = (past.state, past.action, past.behaviour_probability)
        states, actions, stored = (tf.reshape(x[:, :-1], [size * (steps - 1), *x.shape[2:]]) for x in earlier)
        quotients = self._quotient(self.greedy(states), actions, self.behaviour(states, actions, stored))
        return {
            "past_source": network.ratio_head(network.torso(past.state[:, 0])),
            "past_first": past.first[:, 0],
            "past_rho": tf.concat([tf.reshape(quotients, [size, steps - 1]), rho[:, None]], axis=1),
            "past_valid": past.included,
        }

    def greedy(self, states: tf.Tensor, ratio_features: tf.Tensor | None = None) -> tf.Tensor:
        """The target policy's. `ratio_features` are the target network's, and spare a pass if both heads use them."""
        if self.rule.fixed_policy:
            return self.rule.fixed_policy(states)
        if self.average or ratio_features is None or self.target.ratio_network is not self.target.network:
            return highest(self.policy_model.q_values(states))
        return highest(self.target.value_model.q_values(self.target.network.value_head(ratio_features)))

    def behaviour(self, states: tf.Tensor, actions: tf.Tensor, stored: tf.Tensor) -> tf.Tensor:
        return tf.gather(self.rule.behaviour(states), actions, batch_dims=1) if self.rule.behaviour else stored

    def _policy(self, greedy: tf.Tensor) -> tf.Tensor:
        problem = self.online.required_ratio_model().problem
        return epsilon_greedy(tf.one_hot(greedy, problem.num_actions), problem.quotient_epsilon, problem.num_actions)

    def _quotient(self, greedy: tf.Tensor, actions: tf.Tensor, mu: tf.Tensor) -> tf.Tensor:
        problem = self.online.required_ratio_model().problem
        return policy_quotient(actions == greedy, mu, problem.quotient_epsilon, problem.num_actions)

    def update(self, batch: dict[str, tf.Tensor]) -> UpdateResult:
        """One optimiser step. `batch["weight"]` scales each sample's value loss."""
        network, model = self.online.network, self.online.ratio_model
        bootstrap = batch.get("bootstrap")
        if "next_state" in batch:
            bootstrap = _of_best_action(bootstrap, self.online.q_values(batch["next_state"]))
        networks = self.online.networks.values()
        for each in networks:
            training_mode.begin_update(each, self.optimizer.count)
        ratio_head = functools.partial(training_mode.in_training, self.online.ratio_network.ratio_head)
        loss, metrics, per_sample = 0.0, {}, {}

        with tf.GradientTape() as tape:
            features = self._features(batch)
            if "state" in batch:
                value_model, action = self.online.value_model, batch["action"]
                outputs = training_mode.in_training(network.value_head, features["state"])
                value_loss = value_model.loss(
                    _of_action(outputs, action), bootstrap, batch["reward"], batch["discount"]
                )
                loss = metrics["value_loss"] = tf.reduce_mean(value_loss * batch["weight"])
                if value_model.conservative_weight:
                    gap = tf.reduce_mean(value_model.conservative_gap(outputs, action) * batch["weight"])
                    loss, metrics["conservative_gap"] = loss + value_model.conservative_weight * gap, gap
                per_sample["value_loss"] = value_loss
            if model is not None:
                fields = {name.removeprefix("ratio/"): x for name, x in batch.items() if name.startswith("ratio/")}
                fields |= {
                    field: ratio_head(features[name]) if name in batch else None for name, field in _ONLINE.items()
                }
                ratio_loss, own_metrics = model.loss(RatioBatch(**fields))
                arrival, valid = (
                    fields["arrival"],
                    tf.ones_like(fields["valid"]) if model.learns_from_terminals else fields["valid"],
                )
                metrics["ratio_loss"] = tf.reduce_mean(valid * ratio_loss)
                loss += self.rule.ratio_loss_weight * metrics["ratio_loss"]
            loss = sum((tf.cast(penalty, tf.float32) for each in networks for penalty in each.losses), loss)

        if "state" in batch:
            metrics |= self.online.value_model.clipping(bootstrap, batch["reward"], batch["discount"])
        if model is not None:
            for name, value in diagnostics.with_free_names(own_metrics).items():
                metrics[name] = tf.math.divide_no_nan(tf.reduce_sum(valid * value), tf.reduce_sum(valid))
            per_sample["arrival_ratio"] = model.ratio(arrival)
            if "state" in batch:
                shares = self.online.ratio_network is network
                outputs = network.ratio_head(features["state"]) if shares else self.online.ratio_outputs(batch["state"])
                per_sample["value_state_ratio"] = model.ratio(outputs)
        gradients = tape.gradient(loss, self.optimizer.weights)
        # A weight that is still being read when it is updated would first be copied.
        with tf.control_dependencies([*per_sample.values(), *(g for g in gradients if isinstance(g, tf.Tensor))]):
            self.optimizer.apply(gradients)
        for each in networks:
            training_mode.constrain(each, self.optimizer.weights)
        return UpdateResult(metrics, per_sample)

    def _features(self, batch: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """Each torso takes all its states in one pass."""
        online, features = self.online, dict[str, tf.Tensor]()
        takers = {"state": online.network} | dict.fromkeys(_ONLINE, online.ratio_network)
        for network in online.networks.values():
            if names := [name for name, taker in takers.items() if taker is network and name in batch]:
                states, torso = tf.concat([batch[name] for name in names], axis=0), network.torso
                together = torso(states) if online.has_frozen_torso else training_mode.in_training(torso, states)
                features |= zip(names, tf.split(together, len(names)), strict=True)
        return features


def _of_action(outputs: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
    """[B, actions, N] -> [B, N], by a mask: a gather's gradient is a scatter, which is slow on a GPU."""
    return tf.reduce_sum(outputs * tf.one_hot(actions, outputs.shape[1])[:, :, None], axis=1)


def _of_best_action(outputs: tf.Tensor, q_values: tf.Tensor) -> tf.Tensor:
    return _of_action(outputs, highest(q_values))
