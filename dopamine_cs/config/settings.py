"""Every setting that is not a selected class's own, with its type and default. It imports no TensorFlow.

The defaults are the thesis's. configs/base.gin gives each one's unit and source.
"""

import copy
import dataclasses
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from dopamine_cs.base.checks import (
    CheckedFields,
    Count,
    CountOrZero,
    Fraction,
    Kind,
    NonNegative,
    Positive,
    Range,
    Seed,
    Width,
)
from dopamine_cs.base.errors import UserError

Lanes = Annotated[int, Range(1, 1024)]
AnyLogger = Annotated[Any, Kind("Logger")]


def changes_no_result(default: Any) -> Any:
    """Such a setting may change when a run continues, and tells no runs apart in a sweep or a report."""
    return dataclasses.field(default=default, metadata={"changes_results": False})


@dataclasses.dataclass(frozen=True)
class Choice:
    """A selected class with its settings. Calling it builds one."""

    target: type | str  # A shipped class may be given by name, which spares importing it.
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict, hash=False)

    @property
    def cls(self) -> type:
        from dopamine_cs.config import shipped

        return shipped.CLASSES[self.target] if isinstance(self.target, str) else self.target

    def __deepcopy__(self, memo: dict[int, Any]) -> "Choice":
        return self

    def __call__(self, *arguments: Any, **overrides: Any) -> Any:
        return self.cls(*arguments, **copy.deepcopy(dict(self.settings)) | overrides)


@dataclasses.dataclass(frozen=True)
class Call:
    """`@name()`, which is called anew for each object that is given it."""

    target: Any

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return self.target()  # Gin copies a binding as it passes it on.


@dataclasses.dataclass(frozen=True)
class GameSettings:
    game_name: str = "Seaquest"
    sticky_actions: bool = True
    mode: CountOrZero | None = None
    difficulty: CountOrZero | None = None
    full_action_space: bool = False


@dataclasses.dataclass(frozen=True)
class GymnasiumSettings:
    kwargs: dict | None = None


@dataclasses.dataclass(frozen=True)
class PreprocessingSettings:
    terminal_on_life_loss: bool = False
    frame_skip: Annotated[int, Range(1, 20)] = 4
    screen_size: Annotated[int, Range(16, 160)] = 84


@dataclasses.dataclass(frozen=True)
class RunnerSettings:
    num_iterations: Count = changes_no_result(100)
    training_steps: Count = 250_000
    evaluation_steps: CountOrZero = 125_000
    max_steps_per_episode: Annotated[int, Range(2, 10**8)] = 27_000
    clip_rewards: bool | None = None  # None: in Atari only.
    seed: Seed = 0
    keep_weights_every: CountOrZero = changes_no_result(0)
    checkpoint_seconds: Positive = changes_no_result(600.0)
    loggers: tuple[AnyLogger, ...] | None = changes_no_result(None)

    def keeps_weights_of(self, iteration: int) -> bool:
        return bool(self.keep_weights_every) and iteration % self.keep_weights_every == 0


@dataclasses.dataclass(frozen=True)
class EmulatorSettings:
    num_training: Lanes = 16
    num_evaluation: Lanes = 16
    num_threads: Lanes | None = changes_no_result(None)  # None: one per usable core.


@dataclasses.dataclass(frozen=True)
class DatasetSettings:
    path: str | None = changes_no_result(None)
    digest: str | None = None
    steps: Count | None = None  # None: all.
    estimate_behaviour: bool = False  # Even where it was recorded.
    behaviour_floor: Annotated[float, Range(1e-6, 1)] = 0.01  # As a share of a uniform policy's probability.
    cloning_updates: Count = 2_000


@dataclasses.dataclass(frozen=True)
class InitFromSettings:
    run: str | None = changes_no_result(None)
    digest: str | None = None


@dataclasses.dataclass(frozen=True)
class AgentSettings(CheckedFields):
    gamma: Fraction = 0.99
    update_horizon: Annotated[int, Range(1, 100)] = 1
    double_q: bool = False
    value_model: Annotated[Any, Kind("ValueModel")] = Choice("C51")

    ratio_model: Annotated[Any, Kind("RatioModel")] | None = Choice("LogRatio")
    quotient_epsilon: Annotated[float, Range(0, 1, excludes_low=True)] = 0.5
    ratio_discount_factor: Fraction = 0.97
    ratio_restart: Literal["behaviour", "start"] = "behaviour"
    ratio_loss_weight: NonNegative = 0.002

    network: Annotated[Any, Kind("Network")] = Choice("NatureNetwork")
    separate_ratio_torso: bool = False
    stack_size: Annotated[int, Range(1, 32)] | None = None  # None: 4 in Atari, and 1 elsewhere.
    precision: Literal["float32", "mixed_bfloat16", "auto"] = "float32"
    optimizer: Annotated[Any, Kind("Optimizer")] = Choice("Adam")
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
    replay_scheme: Literal["ratio", "uniform", "prioritized", "oracle"] = "ratio"
    priority_exponent: Annotated[float, Range(0, 2)] = 1.0
    priority_mix: Fraction = 0.0
    priority_corrects_actions: bool = False
    entry_priority: Literal["ratio", "largest"] = "ratio"
    replay_bytes_per_frame: Annotated[float, Range(1, 20_000)] | None = changes_no_result(None)

    oracle_refreshes: Annotated[int, Range(1, 1000)] = 2  # In an iteration.
    oracle_walks: Annotated[int, Range(16, 100_000)] = 2_000
    oracle_updates: Annotated[int, Range(1, 1_000_000)] = 1_000

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ratio_model is None and self.replay_scheme == "ratio":
            raise UserError(
                "CovariateShiftAgent.replay_scheme = 'ratio' needs a ratio_model. Set one, or choose "
                "'uniform' or 'prioritized'."
            )
        if self.entry_priority == "largest" and self.replay_scheme == "uniform":
            raise UserError("CovariateShiftAgent.entry_priority has no effect with replay_scheme = 'uniform'.")
        if self.replay_scheme == "oracle" and self.ratio_model is not None:
            raise UserError("CovariateShiftAgent.replay_scheme = 'oracle' takes no ratio_model. Start from oracle.gin.")
        if self.replay_scheme == "oracle" and (self.ratio_discount_factor == 1 or self.ratio_restart != "behaviour"):
            raise UserError("The oracle needs a ratio_discount_factor below 1, and ratio_restart = 'behaviour'.")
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


# By gin's full names. The first three keep Dopamine's.
SECTIONS = {
    "dopamine.discrete_domains.atari_lib.create_atari_environment": GameSettings,
    "dopamine.discrete_domains.atari_lib.AtariPreprocessing": PreprocessingSettings,
    "dopamine.discrete_domains.run_experiment.Runner": RunnerSettings,
    "dopamine_cs.Gymnasium": GymnasiumSettings,
    "dopamine_cs.Emulators": EmulatorSettings,
    "dopamine_cs.CovariateShiftAgent": AgentSettings,
    "dopamine_cs.Dataset": DatasetSettings,
    "dopamine_cs.InitFrom": InitFromSettings,
}
GAME, SEED, LENGTH = "create_atari_environment.game_name", "Runner.seed", "Runner.num_iterations"
DATASET, DATA_DIGEST, INIT_FROM, INIT_DIGEST = "Dataset.path", "Dataset.digest", "InitFrom.run", "InitFrom.digest"
PRECISION, LOGGERS = "CovariateShiftAgent.precision", "Runner.loggers"
TIME_LIMIT, KWARGS = "Runner.max_steps_per_episode", "Gymnasium.kwargs"
# The beginnings of names. A protocol has the rules of play, and how the agent sees it.
ATARI_ONLY, GYMNASIUM_ONLY = ("create_atari_environment.", "AtariPreprocessing."), ("Gymnasium.",)
ORACLE_ONLY = "CovariateShiftAgent.oracle_"
PROTOCOL = (*ATARI_ONLY, *GYMNASIUM_ONLY, TIME_LIMIT)
SHOWN_ONLY = ("AtariPreprocessing.screen_size", "AtariPreprocessing.terminal_on_life_loss")  # They change no score.
OWN_PLAY_ONLY = (
    "Emulators.num_training",
    *(f"CovariateShiftAgent.{name}" for name in ("min_replay_history", "epsilon_train", "epsilon_decay_period")),
    *(f"CovariateShiftAgent.{name}" for name in ("replay_capacity", "entry_priority", "replay_bytes_per_frame")),
)
WITHOUT_EFFECT = frozenset(
    f"{selector.rpartition('.')[2]}.{field.name}"
    for selector, section in SECTIONS.items()
    for field in dataclasses.fields(section)
    if not field.metadata.get("changes_results", True)
)
