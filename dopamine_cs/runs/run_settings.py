"""The settings that keep Dopamine's names. They are not registered, so that gin sees only Dopamine's own."""

import dataclasses
from typing import Annotated

from dopamine_cs.checks import Count, CountOrZero, Positive, Range, Seed


@dataclasses.dataclass(frozen=True)
class RunnerSettings:
    num_iterations: Count = 100
    training_steps: Count = 250_000
    evaluation_steps: CountOrZero = 125_000
    max_steps_per_episode: Annotated[int, Range(2, 10**8)] = 27_000
    seed: Seed = 0
    keep_weights_every: CountOrZero = 0
    checkpoint_seconds: Positive = 600.0

    def keeps_weights_of(self, iteration: int) -> bool:
        return bool(self.keep_weights_every) and iteration % self.keep_weights_every == 0


@dataclasses.dataclass(frozen=True)
class GameSettings:
    game_name: str = "Seaquest"
    sticky_actions: bool = True


@dataclasses.dataclass(frozen=True)
class PreprocessingSettings:
    terminal_on_life_loss: bool = False
    frame_skip: Annotated[int, Range(1, 20)] = 4
    screen_size: Annotated[int, Range(16, 160)] = 84


BY_SELECTOR = {
    "dopamine.discrete_domains.run_experiment.Runner": RunnerSettings,
    "dopamine.discrete_domains.atari_lib.create_atari_environment": GameSettings,
    "dopamine.discrete_domains.atari_lib.AtariPreprocessing": PreprocessingSettings,
}
