"""A run's whole configuration: read, checked, and written out again."""

import contextlib
import os
import pathlib
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import gin

from dopamine_cs import errors
from dopamine_cs.environments import games
from dopamine_cs.environments.emulators import Protocol
from dopamine_cs.errors import UserError
from dopamine_cs.learning.networks import Network
from dopamine_cs.learning.optimizers import Optimizer
from dopamine_cs.learning.ratio_base import RatioModel
from dopamine_cs.learning.value_models import ValueModel
from dopamine_cs.runs import code_choice, gin_reader, methods, rainbow_names, resolution, run_settings
from dopamine_cs.runs.components import Catalogue
from dopamine_cs.runs.gin_reader import Binding, Place, Reference
from dopamine_cs.runs.origin import Origin
from dopamine_cs.runs.user_code import UserCode, is_library
from dopamine_cs.settings import AgentSettings, EmulatorSettings, Task

_ROOTS = ("create_atari_environment", "AtariPreprocessing", "Runner", "Emulators", "CovariateShiftAgent")
_SELECTABLE = (Network, Optimizer, RatioModel, ValueModel)


class Config:
    """Build the agent inside `applied()`, where gin gives each selected model its settings."""

    def __init__(self, statements: gin_reader.Statements, flags: Sequence[Binding], code: UserCode, method: str = ""):
        """`method` is the user's name for it, if they have given one."""
        rainbow_names.refuse(statements.bindings)
        self.code = code
        self._imports = [module for module in statements.imports if not is_library(module)]
        with code.active():
            self._resolve(statements, flags)
        method = method or methods.own_name(statements.files, self._bindings, self.values, bool(code.sources))
        self.origin = Origin(method=method, code=code.digest, folders=code.folders)

    def _resolve(self, statements: gin_reader.Statements, flags: Sequence[Binding]) -> None:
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

    def text(self, origin: Origin | None = None) -> str:
        """A gin file that repeats the run. `origin` is that of a run that is being continued."""
        sections = [(origin or self.origin).lines(), [f"import {name}" for name in self._imports]]
        sections += [[f"{c.name}.{name} = {v!r}" for name, v in values.items()] for c, values in self._values.items()]
        return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        """Puts these values, and no others, into gin for a while."""

        def for_gin(leaf: Any) -> Any:
            return gin.config.ConfigurableReference(leaf.name, leaf.called) if isinstance(leaf, Reference) else leaf

        with self.code.active():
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
    run_dir: str | os.PathLike[str] | None = None,
    use_stored_code: bool = False,
) -> Config:
    """Checks every setting, alone and against the others. `game` and `seed` override the files."""
    statements = gin_reader.read(files, bindings)
    code = code_choice.find(statements.imports, pathlib.Path(run_dir) if run_dir else None, use_stored_code)
    config = Config(statements, _flags(game, seed), code)
    if not allow_unused:
        refuse_unused(config.unused)
    return config


def default_folder(files: Sequence[str], bindings: Sequence[str], game: str | None, seed: int | None) -> pathlib.Path:
    """It runs none of the user's code, since that may have to come from the folder."""
    owners = {("create_atari_environment", "game_name"), ("Runner", "seed")}
    naming = [b for b in gin_reader.read(files, bindings).bindings if tuple(b.name.split(".")[-2:]) in owners]
    config = Config(gin_reader.Statements(naming, {}), _flags(game, seed), UserCode())
    names = [pathlib.Path(file).stem for file in files]
    return pathlib.Path("runs", "_".join([*names, config.game, f"seed{config.runner.seed}"]))


def _flags(game: str | None, seed: int | None) -> list[Binding]:
    flags = [
        Binding("create_atari_environment", "game_name", game, Place("--game")),
        Binding("Runner", "seed", seed, Place("--seed")),
    ]
    return [flag for flag in flags if flag.value is not None]


def refuse_unused(bindings: Iterable[Binding]) -> None:
    gin_reader.refuse(
        f"{b.place}: {b.name} would be ignored, because no setting selects @{b.component}." for b in bindings
    )


def _names_game(binding: Binding, message: str) -> bool:
    return binding.parameter == "game_name" and "game" in message
