"""The settings where gin's own parser has read the files, as under Dopamine's Runner."""

import dataclasses
from typing import Any

import gin

from dopamine_cs.config import gin_reader, rainbow_names, settings, shipped
from dopamine_cs.config.plan import Plan, make_plan
from dopamine_cs.config.settings import AgentSettings, Choice
from dopamine_cs.config.user_code import is_users
from dopamine_cs.environments import games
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
        others = [match for match in matches if not match.startswith("dopamine_cs.learning.")]
        return others if any(map(is_users, others)) else matches

    gin.config._REGISTRY.matching_selectors = with_the_users_first


def read_plan(num_actions: int, overrides: dict[str, Any]) -> Plan:
    rainbow_names.refuse_bindings_in_gin()
    agent = AgentSettings(**gin.get_bindings(AgentSettings) | overrides)
    choices: dict[str, Any] = {name: _with_bindings(value) for name, value in vars(agent).items() if callable(value)}
    size, game = bound("AtariPreprocessing.screen_size", 84), bound(settings.GAME, None)
    return make_plan(
        dataclasses.replace(agent, **choices), Task(num_actions, (size, size), 4, games.replay_budget(game))
    )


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
