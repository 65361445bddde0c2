"""One update of both heads."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from dopamine_cs.learning import diagnostics, training_mode
from dopamine_cs.learning.averaging import WeightAverage
from dopamine_cs.learning.model import Model
from dopamine_cs.learning.optimizers import Optimizer
from dopamine_cs.learning.ratio_base import Metrics, RatioBatch
from dopamine_cs.steps import Transitions

# The target policy's greedy actions [B], from states and the target or averaged network's Q-values at them.
GreedyRule = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]


def highest_value(states: tf.Tensor, q_values: tf.Tensor) -> tf.Tensor:
    return tf.argmax(q_values, axis=1, output_type=tf.int32)


def policy_quotient(is_greedy: tf.Tensor, behaviour_probability: tf.Tensor, epsilon: float, actions: int) -> tf.Tensor:
    """rho = pi(a|s) / mu(a|s) for an epsilon-greedy pi."""
    return (epsilon / actions + (1 - epsilon) * tf.cast(is_greedy, tf.float32)) / behaviour_probability


@dataclasses.dataclass(frozen=True)
class UpdateRule:
    learning_rate: float
    ratio_loss_weight: float
    double_q: bool = False
    greedy: GreedyRule = highest_value


class UpdateResult(NamedTuple):
    metrics: Metrics
    per_sample: dict[str, tf.Tensor]  # value_loss; with a ratio head, value_state_ratio and arrival_ratio.


class Learner:
    """`prepare` does without the online network, so it can serve many updates in one large batch."""

    def __init__(
        self, online: Model, target: Model, average: WeightAverage | None, optimizer: Optimizer, rule: UpdateRule
    ):
        self.online, self.target, self.average, self.optimizer, self._rule = online, target, average, optimizer, rule
        self.acting = average.model if average else online
        online.require_all_trained()
        optimizer.build(online.trainable_variables, rule.learning_rate)
        self.sync_all()

    def sync_target(self) -> None:
        self.target.copy_from(self.online)

    def sync_all(self) -> None:
        self.sync_target()
        if self.average:
            self.average.model.copy_from(self.online)

    def prepare(self, value: Transitions, ratio: Transitions | None) -> dict[str, tf.Tensor]:
        """Everything that `update` needs, as tensors whose first axis is the batch."""
        network, value_model = self.target.network, self.target.value_model
        bootstrap = network.value_head(network.torso(value.next_state))
        batch = {"state": value.state, "action": value.action, "reward": value.reward, "discount": value.discount}
        if self._rule.double_q:
            batch |= {"next_state": value.next_state, "bootstrap": bootstrap}
        else:
            batch["bootstrap"] = _of_best_action(bootstrap, value_model.q_values(bootstrap))

        model = self.online.ratio_model
        if ratio is None or model is None:
            return batch
        features = network.torso(ratio.state)
        if self.average:
            q_values = self.average.model.q_values(ratio.state)
        else:
            q_values = value_model.q_values(network.value_head(features))
        greedy = self._rule.greedy(ratio.state, q_values)
        problem = model.problem
        batch |= {
            "arrival_state": ratio.next_state,
            "source": network.ratio_head(features),
            "rho": policy_quotient(
                ratio.action == greedy, ratio.behaviour_probability, problem.quotient_epsilon, problem.num_actions
            ),
            "first": ratio.first,
            "valid": 1 - tf.cast(ratio.terminal, tf.float32),
        }
        return batch | ({"source_state": ratio.state} if model.needs_online_source else {})

    def update(self, batch: dict[str, tf.Tensor]) -> UpdateResult:
        """One optimiser step. An optional `batch["weight"]` scales each sample's value loss."""
        network, model = self.online.network, self.online.ratio_model
        bootstrap = batch["bootstrap"]
        if self._rule.double_q:
            bootstrap = _of_best_action(bootstrap, self.online.q_values(batch["next_state"]))
        inputs = [name for name in ("state", "arrival_state", "source_state") if name in batch]

        training_mode.begin_update(network, self.optimizer.count)
        ratio_head = functools.partial(training_mode.in_training, network.ratio_head)
        torso, value_head = (
            part if self.online.only_ratio_learns else functools.partial(training_mode.in_training, part)
            for part in (network.torso, network.value_head)
        )

        with tf.GradientTape() as tape:
            all_features = torso(tf.concat([batch[name] for name in inputs], axis=0))
            features = dict(zip(inputs, tf.split(all_features, len(inputs)), strict=True))
            outputs = _of_action(value_head(features["state"]), batch["action"])
            value_loss = self.online.value_model.loss(outputs, bootstrap, batch["reward"], batch["discount"])
            loss = tf.reduce_mean(value_loss * batch.get("weight", 1.0))
            metrics, per_sample = {"value_loss": loss}, {"value_loss": value_loss}
            if model is not None:
                arrival, valid = ratio_head(features["arrival_state"]), batch["valid"]
                online_source = ratio_head(features["source_state"]) if model.needs_online_source else None
                ratio_loss, own_metrics = model.loss(
                    RatioBatch(arrival, batch["source"], online_source, batch["rho"], batch["first"], valid)
                )
                metrics["ratio_loss"] = tf.reduce_mean(valid * ratio_loss)
                loss += self._rule.ratio_loss_weight * metrics["ratio_loss"]
            for penalty in network.losses:
                loss += tf.cast(penalty, loss.dtype)

        if model is not None:
            for name, value in diagnostics.with_free_names(own_metrics).items():
                metrics[name] = tf.math.divide_no_nan(tf.reduce_sum(valid * value), tf.reduce_sum(valid))
            per_sample["arrival_ratio"] = model.ratio(arrival)
            per_sample["value_state_ratio"] = model.ratio(network.ratio_head(features["state"]))
        gradients = tape.gradient(loss, self.optimizer.weights)
        # A weight that is still being read when it is updated would first be copied.
        with tf.control_dependencies([*per_sample.values(), *(g for g in gradients if isinstance(g, tf.Tensor))]):
            self.optimizer.apply(gradients)
        training_mode.constrain(network, self.optimizer.weights)
        return UpdateResult(metrics, per_sample)


def _of_action(outputs: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
    """[B, actions, N] -> [B, N], by a mask: a gather's gradient is a scatter, which is slow on a GPU."""
    return tf.reduce_sum(outputs * tf.one_hot(actions, outputs.shape[1])[:, :, None], axis=1)


def _of_best_action(outputs: tf.Tensor, q_values: tf.Tensor) -> tf.Tensor:
    return _of_action(outputs, tf.argmax(q_values, axis=1, output_type=tf.int32))
