"""Builds a trainer from its plan."""

from collections.abc import Callable

import tensorflow as tf

from dopamine_cs.base import seeding
from dopamine_cs.config.plan import Plan
from dopamine_cs.hardware import memory
from dopamine_cs.hardware.compiling import in_sequence
from dopamine_cs.learning.averaging import WeightAverage
from dopamine_cs.learning.learner import Learner, Policy, UpdateRule, policy_quotient
from dopamine_cs.learning.model import Model
from dopamine_cs.replay import schemes
from dopamine_cs.replay.buffer import ReplayBuffer
from dopamine_cs.training.oracle import OracleScheme
from dopamine_cs.training.trainer import Trainer

_QUOTIENT_PASS = 256


def _priority_rule(replay: ReplayBuffer, plan: Plan, learner: Learner) -> schemes.PriorityRule:
    settings = plan.settings

    def of_one_pass(slots: tf.Tensor) -> tf.Tensor:
        states, actions = replay.states(slots), replay.actions(slots)
        mu = learner.behaviour(states, actions, replay.behaviour_probabilities(slots))
        return policy_quotient(actions == learner.greedy(states), mu, settings.quotient_epsilon, plan.task.num_actions)

    def quotient(slots: tf.Tensor) -> tf.Tensor:
        size = max(n for n in range(1, _QUOTIENT_PASS + 1) if slots.shape[0] % n == 0)
        return tf.reshape(in_sequence(of_one_pass, tf.reshape(slots, [-1, size])), [-1])

    shape = settings.priority_exponent, settings.priority_mix, quotient if settings.priority_corrects_actions else None
    return schemes.PriorityRule(*shape, settings.entry_priority == "largest")


_SCHEMES: dict[str, Callable[[ReplayBuffer, Plan, Learner, int], schemes.ReplayScheme]] = {
    "uniform": lambda replay, plan, learner, seed: schemes.ReplayScheme(replay),
    "prioritized": lambda replay, plan, learner, seed: schemes.LossScheme(replay),
    "ratio": lambda replay, plan, learner, seed: schemes.RatioScheme(replay, _priority_rule(replay, plan, learner)),
    "oracle": lambda replay, plan, learner, seed: OracleScheme(
        replay, _priority_rule(replay, plan, learner), plan, learner.policy_model, seed
    ),
}


def build_replay(plan: Plan, xla: bool) -> ReplayBuffer:
    return ReplayBuffer(plan.layout, xla, memory.free_bytes)


def build_trainer(
    plan: Plan,
    seed: int,
    xla: bool,
    online: Model | None = None,
    fixed_policy: Policy | None = None,
    replay: ReplayBuffer | None = None,
    behaviour: Callable[[tf.Tensor], tf.Tensor] | None = None,
) -> Trainer:
    """`online` takes the place of a fresh network, and `replay` that of an empty one."""
    settings = plan.settings
    online = online or fresh_model(plan, seed)
    period = settings.weight_averaging_period / settings.update_period
    average = WeightAverage(fresh_model(plan, seed), online, period) if period else None
    rule = UpdateRule(settings.learning_rate, settings.ratio_loss_weight, settings.double_q, fixed_policy, behaviour)
    learner = Learner(online, fresh_model(plan, seed), average, settings.optimizer(), rule)
    scheme = _SCHEMES[settings.replay_scheme](replay or build_replay(plan, xla), plan, learner, seed)
    scheme.draws.open_all()
    return Trainer(plan, scheme, learner, seed, xla)


def fresh_model(plan: Plan, seed: int) -> Model:
    settings, task = plan.settings, plan.task
    models = settings.value_model(), plan.create_ratio_model()
    state, options = (
        tf.TensorSpec(task.state_shape, task.state_dtype),
        (settings.precision, settings.separate_ratio_torso),
    )
    return Model(settings.network, *models, task.num_actions, state, seeding.integer(seed, "weights"), *options)
