"""The settings where gin's own parser has read the files, as under Dopamine's Runner."""

import dataclasses
from typing import Any

import gin

from dopamine_cs.base.errors import UserError
from dopamine_cs.config import gin_reader, rainbow_names, settings, shipped, tasks
from dopamine_cs.config.origin import Fixed
from dopamine_cs.config.plan import Plan, make_plan
from dopamine_cs.config.settings import AgentSettings, Choice
from dopamine_cs.config.user_code import is_users
from dopamine_cs.environments.task import Task


def register() -> None:
    """Makes the shipped files, settings and classes known to gin."""
    gin.add_config_file_search_path(str(gin_reader.SHIPPED_CONFIGS))
    for selector, section in settings.SECTIONS.items():
        if selector.startswith("dopamine_cs."):
            gin.register(selector)(section)
    for cls in shipped.CLASSES.values():
        gin.register(cls)
    find_all = gin.config._REGISTRY.matching_selectors

    def with_the_users_first(name: str) -> list[str]:
        matches = find_all(name)
        others = [match for match in matches if not match.startswith(("dopamine_cs.learning.", "dopamine_cs.loggers."))]
        return others if any(map(is_users, others)) else matches

    gin.config._REGISTRY.matching_selectors = with_the_users_first


def read_plan(num_actions: int, overrides: dict[str, Any]) -> Plan:
    rainbow_names.refuse_bindings_in_gin()
    if _bindings(settings.DatasetSettings) or _bindings(settings.InitFromSettings):
        raise UserError("Dataset and InitFrom need python -m dopamine_cs.train. Dopamine's Runner would ignore them.")
    agent = AgentSettings(**gin.get_bindings(AgentSettings) | overrides)
    if agent.replay_scheme == "oracle":
        raise UserError("The oracle needs python -m dopamine_cs.train. Dopamine's Runner would never refresh it.")
    choices: dict[str, Any] = {name: _with_bindings(value) for name, value in vars(agent).items() if callable(value)}
    task = dataclasses.replace(read_task(agent.stack_size), num_actions=num_actions)
    return make_plan(dataclasses.replace(agent, **choices), task)


def read_task(stack_size: int | None = None) -> Task:
    def section(name: str, cls: type) -> Any:
        known = {field.name for field in dataclasses.fields(cls)}
        return cls(**{key: value for key, value in _bindings(name).items() if key in known})

    game, seen, runner, gymnasium, *_ = (section(s.rpartition(".")[2], cls) for s, cls in settings.SECTIONS.items())
    return tasks.create(game, seen, runner, gymnasium, stack_size, Fixed.sticky_probability)


def bound(name: str, default: Any) -> Any:
    configurable, parameter = name.split(".")
    return _bindings(configurable).get(parameter, default)


def _with_bindings(selected: Any) -> Choice:
    cls = selected.cls if isinstance(selected, Choice) else selected
    return Choice(cls, _bindings(cls))


def _bindings(configurable: Any) -> dict[str, Any]:
    try:
        return gin.get_bindings(configurable)
    except ValueError:  # Gin does not know it, as where Dopamine's Runner has not been imported.
        return {}
