"""A run's whole configuration: read, checked, and written out again."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import gin

import dopamine_cs
from dopamine_cs import errors
from dopamine_cs.environments import games
from dopamine_cs.environments.emulators import Protocol
from dopamine_cs.errors import UserError
from dopamine_cs.learning.networks import Network
from dopamine_cs.learning.optimizers import Optimizer
from dopamine_cs.learning.ratio_base import RatioModel
from dopamine_cs.learning.value_models import ValueModel
from dopamine_cs.runs import gin_reader, rainbow_names, resolution, run_settings
from dopamine_cs.runs.components import Catalogue
from dopamine_cs.runs.folder import CONFIG_HEADER
from dopamine_cs.runs.gin_reader import Binding, Place, Reference
from dopamine_cs.settings import AgentSettings, EmulatorSettings, Task

_ROOTS = ("create_atari_environment", "AtariPreprocessing", "Runner", "Emulators", "CovariateShiftAgent")
_SELECTABLE = (Network, Optimizer, RatioModel, ValueModel)


class Config:
    """Build the agent inside `applied()`, where gin gives each selected model its settings."""

    def __init__(self, statements: gin_reader.Statements, flags: Sequence[Binding], import_beside_files: bool):
        rainbow_names.refuse(statements.bindings)
        self.import_folders = resolution.import_modules(statements.imports, import_beside_files)
        self._catalogue = Catalogue(run_settings.BY_SELECTOR)
        self._bindings = resolution.check_bindings(statements.bindings, self._catalogue)
        for name, flag in resolution.check_bindings(flags, self._catalogue).items():
            rival = self._bindings.get(name)
            if rival and rival.place.source == gin_reader.COMMAND_LINE and rival.value != flag.value:
                raise UserError(f"{flag.place} gives {flag.value!r}, but {rival.place} gives {rival.value!r}.")
            self._bindings[name] = flag

        # A user's function or helper class may be called from their code, so it always counts as used.
        bound = (self._catalogue.find(binding.component) for binding in self._bindings.values())
        always = [c.name for c in bound if not (isinstance(c.target, type) and issubclass(c.target, _SELECTABLE))]
        self._values = resolution.values_in_use([*_ROOTS, *always], self._bindings, self._catalogue)
        self.notes: list[str] = []  # How the settings were read, where that is not obvious.
        try:
            self._name_the_game()
            self._plan()
            self._record_rounding()
        except UserError as error:
            raise UserError(self._with_places(errors.message(error))) from None

    @property
    def values(self) -> dict[str, Any]:
        """Every value in use, by names such as `Runner.seed`."""
        return {f"{c.name}.{name}": value for c, values in self._values.items() for name, value in values.items()}

    @property
    def defaults(self) -> dict[str, Any]:
        return {f"{c.name}.{name}": value for c in self._values for name, value in self._catalogue.defaults(c).items()}

    @property
    def unused(self) -> list[Binding]:
        """The user's bindings for models that are not selected."""
        in_use = {component.name for component in self._values}
        return [b for b in self._bindings.values() if b.component not in in_use and not b.place.is_shipped]

    def text(self) -> str:
        """A gin file that repeats the run."""
        sections = [[f"{CONFIG_HEADER} {dopamine_cs.__version__}."], [f"import {name}" for name in self.import_folders]]
        sections += [[f"{c.name}.{name} = {v!r}" for name, v in values.items()] for c, values in self._values.items()]
        return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        """Puts these values, and no others, into gin for a while."""

        def for_gin(leaf: Any) -> Any:
            return gin.config.ConfigurableReference(leaf.name, leaf.called) if isinstance(leaf, Reference) else leaf

        ours = {
            ("", component.selector): gin_reader.map_leaves(for_gin, values)
            for component, values in self._values.items()
            if component.selector not in run_settings.BY_SELECTOR
        }
        callers, gin.config._CONFIG = gin.config._CONFIG, ours
        try:
            yield
        finally:
            gin.config._CONFIG = callers

    def _section(self, name: str) -> dict[str, Any]:
        return self._values[self._catalogue.find(name)]

    def _name_the_game(self) -> None:
        section = self._section("create_atari_environment")
        written = section["game_name"]
        self.game = section["game_name"] = games.canonical_name(written)
        if games.is_gym_id(written):
            self.notes.append(f"{written} names the game only. The protocol is the one that the gin files set.")

    def _plan(self) -> None:
        self.runner = run_settings.RunnerSettings(**self._section("Runner"))
        self.protocol = Protocol(
            rom=games.rom_id(self.game),
            sticky_actions=self._section("create_atari_environment")["sticky_actions"],
            max_steps_per_episode=self.runner.max_steps_per_episode,
            **self._section("AtariPreprocessing"),
        )
        with self.applied():
            self.emulators, self.agent = EmulatorSettings(), AgentSettings()
            self.task = Task(
                games.num_actions(self.game),
                self.emulators.num_training,
                frame_shape=(self.protocol.screen_size, self.protocol.screen_size),
                iteration_steps=self.runner.training_steps,
                bytes_per_frame=games.replay_budget(self.game),
            )
            self.schedule, self.layout = self.agent.plan(self.task)

    def _record_rounding(self) -> None:
        used = {
            ("Runner", "training_steps"): self.schedule.iteration_steps,
            ("CovariateShiftAgent", "min_replay_history"): self.schedule.warm_up,
            ("CovariateShiftAgent", "target_update_period"): self.schedule.target_period,
            ("CovariateShiftAgent", "replay_capacity"): self.layout.capacity,
        }
        rounded = {key: value for key, value in used.items() if self._section(key[0])[key[1]] != value}
        for (component, parameter), value in rounded.items():
            self._section(component)[parameter] = value
            self.notes.append(f"{component}.{parameter} is rounded up to {value:,}, a whole number of blocks.")
        if rounded:
            self._plan()
        if not self.schedule.updates_due(self.runner.num_iterations * self.runner.training_steps):
            self.notes.append("The run ends within CovariateShiftAgent.min_replay_history, so it makes no update.")

    def _with_places(self, message: str) -> str:
        """Adds where the user set each value that `message` speaks of."""
        return message + "".join(
            f"\n  {b.place}: {b.name} = {b.value!r}"
            for b in self._bindings.values()
            if not b.place.is_shipped and (re.search(rf"\b{b.parameter}\b", message) or _names_game(b, message))
        )


def load(
    files: Sequence[str | os.PathLike[str]],
    bindings: Sequence[str] = (),
    game: str | None = None,
    seed: int | None = None,
    *,
    allow_unused: bool = False,
    import_beside_files: bool = True,
) -> Config:
    """Checks every setting, alone and against the others. `game` and `seed` override the files."""
    flags = [
        Binding("create_atari_environment", "game_name", game, Place("--game")),
        Binding("Runner", "seed", seed, Place("--seed")),
    ]
    config = Config(gin_reader.read(files, bindings), [f for f in flags if f.value is not None], import_beside_files)
    if not allow_unused:
        refuse_unused(config.unused)
    return config


def refuse_unused(bindings: Iterable[Binding]) -> None:
    gin_reader.refuse(
        f"{b.place}: {b.name} would be ignored, because no setting selects @{b.component}." for b in bindings
    )


def _names_game(binding: Binding, message: str) -> bool:
    return binding.parameter == "game_name" and "game" in message
