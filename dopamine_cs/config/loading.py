"""Resolves a configuration's statements, once, into the frozen settings of a run."""

import contextlib
import dataclasses
import importlib.util
import re
import types
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import gin

from dopamine_cs.base import errors
from dopamine_cs.base.errors import UserError
from dopamine_cs.config import gin_reader, methods, rainbow_names, resolution, settings, shipped, sources, tasks
from dopamine_cs.config.components import Catalogue
from dopamine_cs.config.descriptions import Description, Inputs
from dopamine_cs.config.gin_reader import Binding
from dopamine_cs.config.origin import Fixed, Origin
from dopamine_cs.config.plan import Plan, make_plan, plan_for_data
from dopamine_cs.config.user_code import UserCode, is_library
from dopamine_cs.environments import games
from dopamine_cs.environments.task import Task

AUTO_PRECISION = "The precision 'auto' means"
NO_EVALUATION = "With Runner.evaluation_steps = 0, a data set needs no simulator."


@dataclasses.dataclass(frozen=True)
class TaskConfig:
    """What it takes to play, without an agent."""

    game: str
    task: Task
    runner: settings.RunnerSettings
    emulators: settings.EmulatorSettings
    values: Mapping[str, Any]  # Every value in use, as recorded, by names such as `Runner.seed`.
    code: UserCode
    users_bindings: dict[tuple[str, str], dict[str, Any]]  # As gin holds them.
    unused: tuple[Binding, ...]  # The user's bindings for models that are not selected, or for another kind of game.
    notes: tuple[str, ...]  # How the settings were read, where that is not obvious.
    logging: Mapping[str, Any]  # The loggers and their settings, which are no part of the run.

    def applied(self) -> contextlib.AbstractContextManager[None]:
        """The user's code must run inside this, where it finds its modules and its gin bindings."""
        return _applied(self.code, self.users_bindings)


@dataclasses.dataclass(frozen=True)
class Config(TaskConfig):
    plan: Plan
    dataset: settings.DatasetSettings
    extra: Mapping[str, Any]  # The sections that the command added, by name.
    origin: Origin
    imports: tuple[str, ...]

    def text(self, origin: Origin | None = None) -> str:
        """A gin file that repeats the run. `origin` is that of a run that is being continued."""
        sections = {"#": (origin or self.origin).lines(), "import": [f"import {name}" for name in self.imports]}
        for name, value in self.values.items():
            sections.setdefault(name.rpartition(".")[0], []).append(f"{name} = {value!r}")
        return "\n\n".join("\n".join(lines) for lines in sections.values() if lines) + "\n"

    def text_with_loggers(self) -> str:
        lines = [f"import {name}" for name in sources.logger_modules(self.code.sources)]
        lines += [f"{name} = {value!r}" for name, value in self.logging.items()]
        return "\n".join([self.text(), *lines, ""]) if lines else self.text()

    def with_plan(self, plan: Plan) -> "Config":
        return dataclasses.replace(self, plan=plan, origin=dataclasses.replace(self.origin, fixed=plan.fixed))


def resolve_task(statements: gin_reader.Statements, flags: Sequence[Binding], code: UserCode) -> TaskConfig:
    """The agent's settings need not suit the task."""
    return _read(statements, flags, code, Fixed(), {}, Inputs())[0]


def resolve(
    statements: gin_reader.Statements,
    flags: Sequence[Binding],
    code: UserCode,
    fixed: Fixed | None = None,
    method: str = "",
    extra: Mapping[str, type] = types.MappingProxyType({}),
    inputs: Inputs = Inputs(),  # noqa: B008
) -> Config:
    """Checks every setting, alone and against the others. `fixed` is a stored run's, and `method` the user's name."""
    fixed = fixed or Fixed()
    read, (agent, dataset, _, *others), bindings = _read(statements, flags, code, fixed, extra, inputs)
    values, notes, length = dict(read.values), list(read.notes), read.runner.training_steps
    with _naming_places(bindings), read.applied():
        if inputs.data:
            plan = plan_for_data(agent, read.task, inputs.data, dataset, length, fixed)
        else:
            plan = make_plan(agent, read.task, read.emulators.num_training, length, fixed)
    runner, plan = _rounded(read.runner, plan, values, notes)
    if values[settings.PRECISION] == "auto":
        values[settings.PRECISION] = plan.settings.precision
        notes.append(f"{AUTO_PRECISION} {plan.settings.precision!r}.")
    method = method or methods.own_name(statements.files, bindings, values, bool(code.digest))
    recorded: dict[str, Any] = {"fixed": plan.fixed, "data": inputs.data, "start": inputs.start}
    read = dataclasses.replace(read, runner=runner, values=types.MappingProxyType(values), notes=tuple(notes))
    only_log = sources.logger_modules(code.sources)
    return Config(
        **vars(read),
        plan=plan,
        dataset=dataset,
        extra=dict(zip(extra, others, strict=True)),
        origin=Origin(method=method, code=code.digest, folders=code.folders or None, **recorded),
        imports=tuple(module for module in statements.imports if not is_library(module) and module not in only_log),
    )


def refuse_unused(bindings: Iterable[Binding]) -> None:
    def cause(name: str, component: str) -> str:
        if name.startswith(settings.ORACLE_ONLY):
            return "the method is not oracle.gin"
        if flag := {"Dataset": "--dataset", "InitFrom": "--init_from"}.get(component):
            return f"there is no {flag}"
        is_section = any(selector.endswith(f".{component}") for selector in settings.SECTIONS)
        return "it is for another kind of game" if is_section else f"no setting selects @{component}"

    gin_reader.refuse(f"{b.place}: {b.name} would be ignored, because {cause(b.name, b.component)}." for b in bindings)


def _read(
    statements: gin_reader.Statements,
    flags: Sequence[Binding],
    code: UserCode,
    fixed: Fixed,
    extra: Mapping[str, type],
    inputs: Inputs,
) -> tuple[TaskConfig, list[Any], dict[str, Binding]]:
    """With the sections from the agent's on, and the binding that wins for each setting."""
    rainbow_names.refuse(statements.bindings)
    sections, data = {**settings.SECTIONS, **extra}, inputs.data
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

    with _naming_places(bindings), _applied(code, users):
        game, preprocessing, runner, gymnasium, emulators, *later = (
            cls(**given[selector.rpartition(".")[2]]) for selector, cls in sections.items()
        )
        name = values[settings.GAME] = games.canonical_name(game.game_name)
        values[settings.KWARGS] = dict(sorted((values[settings.KWARGS] or {}).items())) or None
        if data:
            _require_protocol(data, values)
        if data and name == games.NO_GAME and runner.evaluation_steps:
            runner, values["Runner.evaluation_steps"] = dataclasses.replace(runner, evaluation_steps=0), 0
            notes.append("The data set names no game, so nothing is evaluated. --game gives it a simulator.")
        try:
            if (module := tasks.module_of(name)) and module not in statements.imports:
                raise UserError(f"Add the line 'import {module}' to a gin file, for the game {name}.")
            task = tasks.create(game, preprocessing, runner, gymnasium, later[0].stack_size, fixed.sticky_probability)
        except UserError as error:
            if not data or runner.evaluation_steps:
                raise UserError(f"{error}{f' {NO_EVALUATION}' * bool(data)}") from None
            task = tasks.without_simulator(data, later[0].stack_size, runner.clip_rewards)
        if data:
            tasks.require_match(task, data, name)
    if games.is_gym_id(game.game_name):
        notes.append(f"{game.game_name} names the game only. The protocol is the one that the gin files set.")
    absent = ("Dataset.",) * (not data) + ("InitFrom.",) * (not inputs.start)
    absent += (settings.ORACLE_ONLY,) * (later[0].replay_scheme != "oracle")
    values = {key: value for key, value in values.items() if tasks.applies(key, name) and not key.startswith(absent)}
    unused = tuple(b for b in bindings.values() if b.name not in values and not b.place.is_shipped)
    if data:  # These are not refused, so that one file serves for collecting and for learning.
        values = {key: value for key, value in values.items() if key not in settings.OWN_PLAY_ONLY}
        if idle := [key.rpartition(".")[2] for key in settings.OWN_PLAY_ONLY if key in bindings]:
            notes.append(f"With a data set, these play no part: {', '.join(idle)}.")
    logging = _take_logging(values, bindings, catalogue)
    config = TaskConfig(name, task, runner, emulators, values, code, users, unused, (*notes, *inputs.notes), logging)
    return config, later, bindings


def _take_logging(values: dict[str, Any], bindings: Mapping[str, Binding], catalogue: Catalogue) -> dict[str, Any]:
    """A run does not record where its rows went, which may hold a password, and so that can change at any time."""
    chosen = values.pop(settings.LOGGERS)
    if chosen is None:
        return {}
    in_use = resolution.values_in_use([logger.name for logger in chosen], bindings, catalogue)
    for component in in_use:
        if (extra := getattr(component.target, "extra", None)) and not importlib.util.find_spec(extra):
            raise UserError(
                f"@{component.name} needs the package {extra}. In the project's folder, run "
                f"`pip install -c constraints.txt '.[{extra}]'`."
            )
    names = [f"{component.name}.{name}" for component, own in in_use.items() for name in own]
    return {settings.LOGGERS: list(chosen)} | {name: values.pop(name) for name in names}


def _require_protocol(data: Description, values: Mapping[str, Any]) -> None:
    """The time limit is free, since it now touches only the evaluation."""
    for name, value in data.settings.items() if data.game != games.NO_GAME else ():
        if values[name] != value and name != settings.TIME_LIMIT:
            raise UserError(f"The data set was made with {name} = {value!r}, so that cannot be {values[name]!r}.")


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
        if values.get(name, value) != value:
            values[name] = value
            notes.append(f"{name} is rounded up to {value:,}, a whole number of blocks.")
    if not schedule.updates_due(runner.num_iterations * schedule.iteration_steps):
        notes.append("The run ends within CovariateShiftAgent.min_replay_history, so it makes no update.")
    runner = dataclasses.replace(runner, training_steps=schedule.iteration_steps)
    of_agent = {name: value for name, value in of_agent.items() if f"CovariateShiftAgent.{name}" in values}
    return runner, dataclasses.replace(plan, settings=dataclasses.replace(plan.settings, **of_agent))


@contextlib.contextmanager
def _naming_places(bindings: Mapping[str, Binding]) -> Iterator[None]:
    """Adds where the user set each value that an error speaks of."""
    try:
        yield
    except UserError as error:
        message = errors.message(error)
        places = [
            f"\n  {b.place}: {b.name} = {b.value!r}"
            for b in bindings.values()
            if not b.place.is_shipped
            and (re.search(rf"\b{b.parameter}\b", message) or (b.name == settings.GAME and "game" in message))
        ]
        raise UserError(message + "".join(places)) from None


@contextlib.contextmanager
def _applied(code: UserCode, bindings: dict[tuple[str, str], dict[str, Any]]) -> Iterator[None]:
    with code.active():
        callers, gin.config._CONFIG = gin.config._CONFIG, bindings
        try:
            yield
        finally:
            gin.config._CONFIG = callers
