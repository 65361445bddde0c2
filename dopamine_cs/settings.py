"""The agent's settings, which gin knows as `CovariateShiftAgent`, and what follows from them."""

import dataclasses
from typing import Annotated, Literal

import gin

from dopamine_cs.checks import CheckedFields, Count, CountOrZero, Fraction, NonNegative, Positive, Range, Width
from dopamine_cs.environments.emulators import STACK_SIZE
from dopamine_cs.errors import UserError
from dopamine_cs.learning import categorical_ratios, networks, optimizers, regression_ratios, value_models  # noqa: F401
from dopamine_cs.learning.model import Model
from dopamine_cs.learning.ratio_base import RatioModel, RatioProblem
from dopamine_cs.replay.layout import Layout
from dopamine_cs.replay.tiles import Tiling
from dopamine_cs.schedule import BLOCK_STEPS, Schedule, round_up

Lanes = Annotated[int, Range(1, 1024)]
_BLOCK_SAMPLES = 3200  # A block cannot be interrupted, and a run must stop within seconds.


@gin.configurable("Emulators", module="dopamine_cs")
@dataclasses.dataclass(frozen=True)
class EmulatorSettings(CheckedFields):
    """The numbers of emulators change a run's results. The number of threads does not."""

    num_training: Lanes = 16
    num_evaluation: Lanes = 16
    num_threads: Lanes | None = None  # None: one per usable core.


@dataclasses.dataclass(frozen=True)
class Task:
    """What the agent must know of the environment and the runner."""

    num_actions: int
    lanes: int = 1
    frame_shape: tuple[int, int] = (84, 84)
    stack_size: int = STACK_SIZE
    iteration_steps: int = 0  # 0 if iterations need not be whole blocks.
    bytes_per_frame: float = 800
    largest_block: int | None = None  # None: as suits Atari.


@gin.configurable("CovariateShiftAgent", module="dopamine_cs")
@dataclasses.dataclass(frozen=True)
class AgentSettings(CheckedFields):
    """The defaults are the thesis's. configs/base.gin gives each one's unit and source."""

    gamma: Fraction = 0.99
    update_horizon: Annotated[int, Range(1, 100)] = 1
    double_q: bool = False
    value_model: type[value_models.ValueModel] = value_models.C51

    ratio_model: type[RatioModel] | None = categorical_ratios.LogRatio
    quotient_epsilon: Annotated[float, Range(0, 1, excludes_low=True)] = 0.5
    ratio_discount_factor: Fraction = 0.97
    ratio_loss_weight: NonNegative = 0.002

    network: type[networks.Network] = networks.NatureNetwork
    precision: Literal["float32", "mixed_bfloat16"] = "float32"
    optimizer: type[optimizers.Optimizer] = optimizers.Adam
    learning_rate: Positive = 2.5e-4
    batch_size: Width = 32
    min_replay_history: CountOrZero = 100_000
    update_period: Annotated[int, Range(1, 1000)] = 4
    target_update_period: Count = 8_000
    weight_averaging_period: CountOrZero = 0

    epsilon_train: Fraction | tuple[Fraction, ...] = 1.0
    epsilon_decay_period: CountOrZero = 0
    epsilon_eval: Fraction = 0.1

    replay_capacity: Annotated[int, Range(1, 10**9)] = 10_000_000
    replay_scheme: Literal["ratio", "uniform", "prioritized"] = "ratio"
    entry_priority: Literal["ratio", "largest"] = "ratio"
    replay_bytes_per_frame: Annotated[float, Range(1, 20_000)] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ratio_model is None and self.replay_scheme == "ratio":
            raise UserError(
                "CovariateShiftAgent.replay_scheme = 'ratio' needs a ratio_model. Set one, or choose "
                "'uniform' or 'prioritized'."
            )
        if self.entry_priority == "largest" and self.replay_scheme == "uniform":
            raise UserError("CovariateShiftAgent.entry_priority has no effect with replay_scheme = 'uniform'.")
        if self.ratio_model is not None and 0 in self.behaviour_epsilons:
            raise UserError(
                "CovariateShiftAgent.epsilon_train must be above 0 with a ratio model: the behaviour policy "
                "has to try every action that the target policy takes."
            )
        if self.epsilon_decay_period and set(self.behaviour_epsilons) == {1}:
            raise UserError("CovariateShiftAgent.epsilon_decay_period has no effect unless epsilon_train is below 1.")

    @property
    def behaviour_epsilons(self) -> tuple[float, ...]:
        return self.epsilon_train if isinstance(self.epsilon_train, tuple) else (self.epsilon_train,)

    def create_ratio_model(self, num_actions: int) -> RatioModel | None:
        problem = RatioProblem(num_actions, self.quotient_epsilon, self.ratio_discount_factor)
        return None if self.ratio_model is None else self.ratio_model(problem)

    def create_model(self, task: Task, seed: int) -> Model:
        ratio_model = self.create_ratio_model(task.num_actions)
        state_shape = (*task.frame_shape, task.stack_size)
        return Model(self.network, self.value_model(), ratio_model, task.num_actions, state_shape, seed, self.precision)

    def plan(self, task: Task) -> tuple[Schedule, Layout]:
        """The schedule and the replay's sizes. Checks the settings against each other and the task."""
        schedule = Schedule.fit(
            task.lanes,
            self.update_period,
            self.min_replay_history,
            self.target_update_period,
            task.iteration_steps,
            task.largest_block or min(BLOCK_STEPS, _BLOCK_SAMPLES * self.update_period // self.batch_size),
        )
        block, look_ahead = schedule.block_steps, self.update_horizon * task.lanes
        smallest = block + look_ahead + task.stack_size * task.lanes
        if self.replay_capacity < max(smallest, self.min_replay_history):
            raise UserError(
                f"CovariateShiftAgent.replay_capacity ({self.replay_capacity:,}) must be at least "
                f"min_replay_history ({self.min_replay_history:,}), and at least {smallest:,} to hold one block."
            )
        if max(schedule.warm_up, block) <= look_ahead:
            raise UserError(
                f"CovariateShiftAgent.min_replay_history must be above {look_ahead:,}, which is update_horizon "
                "times the number of emulators, so that there is a whole transition to learn from."
            )
        if task.lanes > 1 and task.lanes % len(self.behaviour_epsilons):
            raise UserError(
                f"The {len(self.behaviour_epsilons)} values of CovariateShiftAgent.epsilon_train cannot share "
                f"{task.lanes} emulators equally. Make Emulators.num_training a multiple of their number."
            )
        self.value_model(), self.create_ratio_model(task.num_actions)  # Each checks its own settings.
        layout = Layout(
            capacity=round_up(self.replay_capacity, block),
            lanes=task.lanes,
            block_steps=block,
            tiling=Tiling(*task.frame_shape),
            stack_size=task.stack_size,
            horizon=self.update_horizon,
            bytes_per_frame=self.replay_bytes_per_frame or task.bytes_per_frame,
        )
        return schedule, layout
