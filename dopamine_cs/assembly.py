"""Builds a trainer from the agent's settings."""

import functools
from collections.abc import Callable

from dopamine_cs import memory, seeding
from dopamine_cs.learning.averaging import WeightAverage
from dopamine_cs.learning.learner import GreedyRule, Learner, UpdateRule, highest_value
from dopamine_cs.learning.model import Model
from dopamine_cs.programs import Batching
from dopamine_cs.replay import schemes
from dopamine_cs.replay.buffer import ReplayBuffer
from dopamine_cs.settings import AgentSettings, Task
from dopamine_cs.trainer import Trainer

_SCHEMES = {
    "uniform": schemes.UniformScheme,
    "prioritized": schemes.LossScheme,
    "ratio": schemes.RatioScheme,
}


def build_trainer(
    settings: AgentSettings,
    task: Task,
    seed: int,
    xla: bool,
    greedy: GreedyRule = highest_value,
    prepare: Callable[[Model], None] = lambda model: None,
) -> Trainer:
    """`prepare` may change the online model before the optimiser and the target network see it."""
    schedule, layout = settings.plan(task)
    create_model = functools.partial(settings.create_model, task, seeding.integer(seed, "weights"))
    online = create_model()
    prepare(online)
    period = settings.weight_averaging_period / settings.update_period
    average = WeightAverage(create_model(), online, period) if period else None
    rule = UpdateRule(settings.learning_rate, settings.ratio_loss_weight, settings.double_q, greedy)
    scheme = _SCHEMES[settings.replay_scheme]
    if scheme is schemes.RatioScheme and settings.entry_priority == "largest":
        scheme = schemes.LargestEntryRatioScheme
    return Trainer(
        scheme(ReplayBuffer(layout, xla, memory.free_bytes)),
        Learner(online, create_model(), average, settings.optimizer(), rule),
        schedule,
        Batching(settings.batch_size, settings.gamma),
        seed,
        xla,
    )
