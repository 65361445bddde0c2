"""What follows from the agent's settings and its task: when it learns, and the sizes of its replay."""

import dataclasses
import math
from typing import Any

import numpy as np

from dopamine_cs.base.errors import UserError
from dopamine_cs.config.descriptions import Description, over_uniform
from dopamine_cs.config.origin import Fixed
from dopamine_cs.config.settings import AgentSettings, DatasetSettings
from dopamine_cs.environments import policies
from dopamine_cs.environments.task import Task
from dopamine_cs.hardware import devices
from dopamine_cs.learning.categorical_ratios import CategoricalRatio
from dopamine_cs.learning.ratio_base import RatioModel, RatioProblem
from dopamine_cs.replay.layout import Layout
from dopamine_cs.replay.stores import RowStore
from dopamine_cs.replay.tile_store import TileStore

_BLOCK_SAMPLES = 3200  # A block cannot be interrupted, and a run must stop within seconds.
_ROUNDING_TOLERANCE = 0.01
_ANY_BEHAVIOUR = (0.5, 2.0)  # Stands in while the settings are checked.


@dataclasses.dataclass(frozen=True)
class Schedule:
    """In agent steps. A block is a whole number of ticks and of updates, and divides the three longer periods."""

    block_steps: int
    update_period: int
    warm_up: int
    target_period: int
    iteration_steps: int

    @classmethod
    def fit(
        cls,
        lanes: int,
        update_period: int,
        warm_up: int,
        target_period: int,
        iteration_steps: int = 0,
        largest_block: int = 400,
    ) -> "Schedule":
        """Takes the largest block that divides the periods. Only if none does are they rounded up."""
        periods = (warm_up, target_period, iteration_steps)
        unit = math.lcm(lanes, update_period)
        blocks = range(max(unit, largest_block // unit * unit), 0, -unit)

        def largest_block_within(tolerance: float) -> int | None:
            return next((b for b in blocks if all(round_up(p, b) <= p * (1 + tolerance) for p in periods)), None)

        block = largest_block_within(0) or largest_block_within(_ROUNDING_TOLERANCE) or unit
        rounded = [round_up(period, block) for period in periods]
        # The rounded periods are what a run records, so they alone must decide the block.
        return cls(next(b for b in blocks if math.gcd(*rounded) % b == 0), update_period, *rounded)

    @property
    def updates_per_block(self) -> int:
        return self.block_steps // self.update_period

    def updates_due(self, steps: int) -> int:
        return max(0, steps - self.warm_up) // self.update_period


@dataclasses.dataclass(frozen=True)
class Plan:
    settings: AgentSettings
    task: Task
    fixed: Fixed
    schedule: Schedule
    layout: Layout

    def create_ratio_model(self) -> RatioModel | None:
        settings, given = self.settings, (self.settings.quotient_epsilon, self.settings.ratio_discount_factor)
        ranges = self.fixed.ratio_range, self.fixed.behaviour_range or _ANY_BEHAVIOUR
        return settings.ratio_model and settings.ratio_model(
            RatioProblem(self.task.num_actions, *given, *ranges, settings.ratio_restart)
        )

    def under_behaviour(self, behaviour_range: tuple[float, ...] | None) -> "Plan":
        """With the ranges fixed, unless mu is yet to be estimated. Those of a stored run stay."""
        fixed = dataclasses.replace(self.fixed, behaviour_range=self.fixed.behaviour_range or behaviour_range)
        model = dataclasses.replace(self, fixed=fixed).create_ratio_model()  # It checks its own settings.
        if model is not None and model.problem.restart == "start" and not model.can_restart_at_start:
            raise UserError(
                f"{type(model).__name__} cannot have ratio_restart = 'start'. Try poisson.gin or best_dice.gin."
            )
        if model is not None and not self.layout.has_room_for(model.past_steps):
            raise UserError("CovariateShiftAgent.replay_capacity is too small for the ratio model's past_steps.")
        if self.settings.replay_scheme == "oracle" and not (self.task.has_simulator and behaviour_range == (1, 1)):
            raise UserError(
                "The oracle walks from states of uniformly random play, so it needs a simulator, and data of such "
                "play: epsilon_train = 1, or a data set that records that behaviour, with no estimate_behaviour."
            )
        ratio_range = model.range if isinstance(model, CategoricalRatio) and fixed.behaviour_range else None
        return dataclasses.replace(self, fixed=dataclasses.replace(fixed, ratio_range=ratio_range))


def make_plan(
    settings: AgentSettings, task: Task, lanes: int = 1, iteration_steps: int = 0, fixed: Fixed | None = None
) -> Plan:
    """Checks the settings against each other and the task. With no `iteration_steps`, any length will do."""
    settings, fixed = _settled(settings, task, fixed or Fixed())
    schedule = _schedule(settings, task, lanes, iteration_steps, fixed)
    block, look_ahead = schedule.block_steps, settings.update_horizon * lanes
    smallest = block + look_ahead + task.stack_size * lanes
    if settings.replay_capacity < max(smallest, settings.min_replay_history):
        raise UserError(
            f"CovariateShiftAgent.replay_capacity ({settings.replay_capacity:,}) must be at least "
            f"min_replay_history ({settings.min_replay_history:,}), and at least {smallest:,} to hold one block."
        )
    if max(schedule.warm_up, block) <= look_ahead:
        raise UserError(
            f"CovariateShiftAgent.min_replay_history must be above {look_ahead:,}, which is update_horizon "
            "times the number of emulators, so that there is a whole transition to learn from."
        )
    if lanes > 1 and lanes % len(settings.behaviour_epsilons):
        raise UserError(
            f"The {len(settings.behaviour_epsilons)} values of CovariateShiftAgent.epsilon_train cannot share "
            f"{lanes} emulators equally. Make Emulators.num_training a multiple of their number."
        )
    layout = Layout(
        capacity=round_up(settings.replay_capacity, block),
        lanes=lanes,
        block_steps=block,
        store=TileStore if task.tiled_bytes else RowStore,
        frame_shape=task.frame_shape,
        stack_size=task.stack_size,
        horizon=settings.update_horizon,
        bytes_per_frame=settings.replay_bytes_per_frame or task.tiled_bytes if task.tiled_bytes else 0,
        longest_segment=fixed.segment_frames,
        frame_dtype=task.frame_dtype,
    )
    epsilon, actions = min(settings.behaviour_epsilons), task.num_actions
    least, most = (policies.probability(np.array(is_greedy), epsilon, actions) for is_greedy in (False, True))
    plan = Plan(settings, task, dataclasses.replace(fixed, block_steps=block), schedule, layout)
    return plan.under_behaviour(over_uniform(float(least or most), float(most), actions))


def plan_for_data(
    settings: AgentSettings, task: Task, data: Description, used: DatasetSettings, iteration_steps: int, fixed: Fixed
) -> Plan:
    settings, fixed = _settled(dataclasses.replace(settings, min_replay_history=0), task, fixed)
    schedule, rows = _schedule(settings, task, 1, iteration_steps, fixed), min(used.steps or data.rows, data.rows)
    layout = Layout(
        capacity=round_up(rows, data.lanes) + settings.update_horizon * data.lanes,
        lanes=data.lanes,
        block_steps=data.lanes,
        store=TileStore if data.is_tiled else RowStore,
        frame_shape=data.frame_shape,
        stack_size=task.stack_size,
        horizon=settings.update_horizon,
        bytes_per_frame=0,
        longest_segment=data.segment_rows,
        frame_dtype=data.frame_dtype,
        holds_data_set=True,
    )
    layout = dataclasses.replace(layout, bytes_per_frame=layout.record_bytes + data.dictionary_bytes / data.rows)
    plan = Plan(settings, task, dataclasses.replace(fixed, block_steps=schedule.block_steps), schedule, layout)
    return plan.under_behaviour(None if used.estimate_behaviour else data.behaviour_range)


def _settled(settings: AgentSettings, task: Task, fixed: Fixed) -> tuple[AgentSettings, Fixed]:
    """With what a new run takes from its task and from this machine."""
    fixed = dataclasses.replace(fixed, reseed_steps=fixed.reseed_steps or task.reseed_steps)
    if settings.precision != "auto":
        return settings, fixed
    precision = fixed.auto_precision or devices.fastest_precision()
    return dataclasses.replace(settings, precision=precision), dataclasses.replace(fixed, auto_precision=precision)


def _schedule(settings: AgentSettings, task: Task, lanes: int, iteration_steps: int, fixed: Fixed) -> Schedule:
    _require_fitting_network(settings.network.cls, task.frame_shape)
    settings.value_model()  # It checks its own settings.
    by_samples = _BLOCK_SAMPLES * settings.update_period // settings.batch_size
    periods = (settings.min_replay_history, settings.target_update_period, iteration_steps)
    return Schedule.fit(
        lanes, settings.update_period, *periods, fixed.block_steps or min(task.largest_block, by_samples)
    )


def _require_fitting_network(network: Any, shape: tuple[int, ...]) -> None:
    has_channels_first = len(shape) == 3 and shape[0] <= 4 and shape[1] == shape[2] > 4
    if network.needs_images and (len(shape) < 2 or min(shape[:2]) < 3 or has_channels_first):
        raise UserError(
            f"{network.__name__} takes images, as [height, width] or [height, width, channels], but this game's "
            f"observations have the shape {shape}. For vectors and Discrete ones, add vector.gin to --gin_files."
        )


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple
