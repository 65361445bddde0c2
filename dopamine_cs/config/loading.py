"""Resolves a configuration's statements, once, into the frozen settings of a run."""

import contextlib
import dataclasses
import re
import types
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import gin

from dopamine_cs.base import errors
from dopamine_cs.base.errors import UserError
from dopamine_cs.config import gin_reader, methods, rainbow_names, resolution, settings, shipped, tasks
from dopamine_cs.config.components import Catalogue
from dopamine_cs.config.gin_reader import Binding
from dopamine_cs.config.origin import Fixed, Origin
from dopamine_cs.config.plan import Plan, make_plan
from dopamine_cs.config.user_code import UserCode, is_library
from dopamine_cs.environments import games
from dopamine_cs.environments.task import Task


@dataclasses.dataclass(frozen=True)
class Config:
    game: str
    task: Task
    runner: settings.RunnerSettings
    emulators: settings.EmulatorSettings
    plan: Plan
    extra: Mapping[str, Any]  # The sections that the command added, by name.
    values: Mapping[str, Any]  # Every value in use, as recorded, by names such as `Runner.seed`.
    origin: Origin
    code: UserCode
    imports: tuple[str, ...]
    users_bindings: dict[tuple[str, str], dict[str, Any]]  # As gin holds them.
    unused: tuple[Binding, ...]  # The user's bindings for models that are not selected, or for another kind of game.
    notes: tuple[str, ...]  # How the settings were read, where that is not obvious.

    def text(self, origin: Origin | None = None) -> str:
        """A gin file that repeats the run. `origin` is that of a run that is being continued."""
        sections = {"#": (origin or self.origin).lines(), "import": [f"import {name}" for name in self.imports]}
        for name, value in self.values.items():
            sections.setdefault(name.rpartition(".")[0], []).append(f"{name} = {value!r}")
        return "\n\n".join("\n".join(lines) for lines in sections.values() if lines) + "\n"

    def applied(self) -> contextlib.AbstractContextManager[None]:
        """The user's code must run inside this, where it finds its modules and its gin bindings."""
        return _applied(self.code, self.users_bindings)


def resolve(
    statements: gin_reader.Statements,
    flags: Sequence[Binding],
    code: UserCode,
    fixed: Fixed | None = None,
    method: str = "",
    extra: Mapping[str, type] = types.MappingProxyType({}),
) -> Config:
    """Checks every setting, alone and against the others. `fixed` is a stored run's, and `method` the user's name."""
    rainbow_names.refuse(statements.bindings)
    sections, fixed = {**settings.SECTIONS, **extra}, fixed or Fixed()
    with code.active():
        catalogue = Catalogue(sections)
    bindings = _winning_bindings(statements.bindings, flags, catalogue)
    # A user's function or helper class may be called from their code, so it always counts as used.
    helpers = [b.component for b in bindings.values() if not catalogue.find(b.component).is_selectable]
    in_use = resolution.values_in_use([*sections, *helpers], bindings, catalogue)
    given = {c.name: resolution.arguments(c, in_use, catalogue) for c in in_use}
    users = {("", c.selector): given[c.name] for c in in_use if c.is_users}
    values = {f"{c.name}.{name}": value for c, own in in_use.items() for name, value in own.items()}
    notes = [f"{c.name} is your own {c.selector}." for c in in_use if c.is_users and c.name in shipped.CLASSES]

    try:
        with _applied(code, users):
            game, preprocessing, runner, gymnasium, emulators, agent, *others = (
                cls(**given[selector.rpartition(".")[2]]) for selector, cls in sections.items()
            )
            name = values[settings.GAME] = games.canonical_name(game.game_name)
            if (module := tasks.module_of(name)) and module not in statements.imports:
                raise UserError(f"Add the line 'import {module}' to a gin file, for the game {name}.")
            task = tasks.create(game, preprocessing, runner, gymnasium, agent.stack_size, fixed.sticky_probability)
            plan = make_plan(agent, task, emulators.num_training, runner.training_steps, fixed)
    except UserError as error:
        raise UserError(_with_places(errors.message(error), bindings.values())) from None
    if games.is_gym_id(game.game_name):
        notes.append(f"{game.game_name} names the game only. The protocol is the one that the gin files set.")
    values["Gymnasium.kwargs"] = dict(sorted((values["Gymnasium.kwargs"] or {}).items())) or None
    values = {setting: value for setting, value in values.items() if tasks.applies(setting, name)}
    runner, plan = _rounded(runner, plan, values, notes)

    method = method or methods.own_name(statements.files, bindings, values, bool(code.sources))
    return Config(
        game=values[settings.GAME],
        task=task,
        runner=runner,
        emulators=emulators,
        plan=plan,
        extra=dict(zip(extra, others, strict=True)),
        values=types.MappingProxyType(values),
        origin=Origin(method=method, code=code.digest, folders=code.folders or None, fixed=plan.fixed),
        code=code,
        imports=tuple(module for module in statements.imports if not is_library(module)),
        users_bindings=users,
        unused=tuple(b for b in bindings.values() if b.name not in values and not b.place.is_shipped),
        notes=tuple(notes),
    )


def refuse_unused(bindings: Iterable[Binding]) -> None:
    def cause(component: str) -> str:
        is_section = any(selector.endswith(f".{component}") for selector in settings.SECTIONS)
        return "it is for another kind of game" if is_section else f"no setting selects @{component}"

    gin_reader.refuse(f"{b.place}: {b.name} would be ignored, because {cause(b.component)}." for b in bindings)


def _winning_bindings(written: Sequence[Binding], flags: Sequence[Binding], catalogue: Catalogue) -> dict[str, Binding]:
    bindings = resolution.check_bindings(written, catalogue)
    for name, flag in resolution.check_bindings(flags, catalogue).items():
        rival = bindings.get(name)
        if rival and rival.place.source == gin_reader.COMMAND_LINE and rival.value != flag.value:
            raise UserError(f"{flag.place} gives {flag.value!r}, but {rival.place} gives {rival.value!r}.")
        bindings[name] = flag
    return bindings


def _rounded(
    runner: settings.RunnerSettings, plan: Plan, values: dict[str, Any], notes: list[str]
) -> tuple[settings.RunnerSettings, Plan]:
    """With the periods that are used, which it also puts in `values`."""
    schedule = plan.schedule
    of_agent: dict[str, Any] = {
        "min_replay_history": schedule.warm_up,
        "target_update_period": schedule.target_period,
        "replay_capacity": plan.layout.capacity,
    }
    used = {"Runner.training_steps": schedule.iteration_steps}
    for name, value in (used | {f"CovariateShiftAgent.{name}": value for name, value in of_agent.items()}).items():
        if values[name] != value:
            values[name] = value
            notes.append(f"{name} is rounded up to {value:,}, a whole number of blocks.")
    if not schedule.updates_due(runner.num_iterations * schedule.iteration_steps):
        notes.append("The run ends within CovariateShiftAgent.min_replay_history, so it makes no update.")
    runner = dataclasses.replace(runner, training_steps=schedule.iteration_steps)
    return runner, dataclasses.replace(plan, settings=dataclasses.replace(plan.settings, **of_agent))


def _with_places(message: str, bindings: Iterable[Binding]) -> str:
    """Adds where the user set each value that `message` speaks of."""
    return message + "".join(
        f"\n  {b.place}: {b.name} = {b.value!r}"
        for b in bindings
        if not b.place.is_shipped
        and (re.search(rf"\b{b.parameter}\b", message) or (b.name == settings.GAME and "game" in message))
    )


@contextlib.contextmanager
def _applied(code: UserCode, bindings: dict[tuple[str, str], dict[str, Any]]) -> Iterator[None]:
    with code.active():
        callers, gin.config._CONFIG = gin.config._CONFIG, bindings
        try:
            yield
        finally:
            gin.config._CONFIG = callers
