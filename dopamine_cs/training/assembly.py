"""Builds a trainer from its plan."""

from collections.abc import Callable

import tensorflow as tf

from dopamine_cs.base import seeding
from dopamine_cs.config.plan import Plan
from dopamine_cs.config.settings import AgentSettings
from dopamine_cs.hardware import memory
from dopamine_cs.learning.averaging import WeightAverage
from dopamine_cs.learning.learner import Learner, Policy, UpdateRule
from dopamine_cs.learning.model import Model
from dopamine_cs.replay import schemes
from dopamine_cs.replay.buffer import ReplayBuffer
from dopamine_cs.training.trainer import Trainer

_SCHEMES: dict[str, Callable[[ReplayBuffer, AgentSettings], schemes.ReplayScheme]] = {
    "uniform": lambda replay, settings: schemes.ReplayScheme(replay),
    "prioritized": lambda replay, settings: schemes.LossScheme(replay),
    "ratio": lambda replay, settings: schemes.RatioScheme(replay, settings.entry_priority == "largest"),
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
    scheme = _SCHEMES[settings.replay_scheme](replay or build_replay(plan, xla), settings)
    scheme.draws.open_all()
    learner = Learner(online, fresh_model(plan, seed), average, settings.optimizer(), rule)
    return Trainer(plan, scheme, learner, seed, xla)


def fresh_model(plan: Plan, seed: int) -> Model:
    settings, task = plan.settings, plan.task
    models = settings.value_model(), plan.create_ratio_model()
    state, options = (
        tf.TensorSpec(task.state_shape, task.state_dtype),
        (settings.precision, settings.separate_ratio_torso),
    )
    return Model(settings.network, *models, task.num_actions, state, seeding.integer(seed, "weights"), *options)
