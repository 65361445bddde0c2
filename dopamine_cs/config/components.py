"""What a gin file can set: the components, their parameters, and the values that each accepts."""

import dataclasses
import functools
import inspect
import typing
from collections.abc import Mapping
from typing import Any

import gin

from dopamine_cs.base import checks
from dopamine_cs.base.errors import UserError, did_you_mean
from dopamine_cs.config import shipped
from dopamine_cs.config.gin_reader import Reference, map_leaves
from dopamine_cs.config.settings import LOGGERS, AnyLogger, Choice
from dopamine_cs.config.user_code import is_users

_GIVEN_BY_THE_CALLER = ("self", "problem", "num_actions", "value_outputs", "ratio_bias")


@dataclasses.dataclass(frozen=True)
class Component:
    selector: str  # The full dotted name.
    name: str  # The shortest name that means it.
    target: Any
    is_users: bool

    @property
    def parameters(self) -> dict[str, inspect.Parameter]:
        return _parameters(self.target)

    @property
    def passed_on(self) -> set[str]:
        """The parameters that it takes only through `**kwargs`."""
        function = self.target.__init__ if inspect.isclass(self.target) else self.target  # type: ignore[misc]
        return self.parameters.keys() - inspect.signature(function).parameters

    @property
    def is_selectable(self) -> bool:
        return isinstance(self.target, type) and issubclass(self.target, shipped.SELECTABLE)


class Catalogue:
    """The given sections of settings, the shipped classes, and what the user has given to gin.

    A name that a shipped class shares with one of the user's means the user's, so adding a class breaks no config.
    """

    def __init__(self, sections: Mapping[str, Any]):
        users = {name: entry.wrapper for name, entry in gin.config._REGISTRY.items() if is_users(name)}
        ours = {f"{cls.__module__}.{name}": cls for name, cls in shipped.CLASSES.items()}
        self._components: list[Component] = []
        for targets in sections, users, ours:
            taken = [*map(_short, targets), *(_short(known.selector) for known in self._components)]
            for selector, target in targets.items():
                name = _short(selector) if taken.count(_short(selector)) == 1 else selector
                self._components.append(Component(selector, name, target, targets is users))

    def find(self, name: str, shipped_only: bool = False) -> Component:
        known = [component for component in self._components if not (shipped_only and component.is_users)]
        matches = [c for c in known if c.name == name] or [c for c in known if f".{c.selector}".endswith(f".{name}")]
        if len(matches) > 1:
            raise UserError(f"{name} is ambiguous. Write one of: {', '.join(match.selector for match in matches)}.")
        if not matches:
            nearest = did_you_mean(_short(name), (component.name for component in known))
            raise UserError(f"nothing named {name} can be set or selected here.{nearest}")
        return matches[0]

    def check(self, component: Component, parameter: str, value: Any) -> Any:
        """`value` in the form in which it is recorded."""
        if parameter not in component.parameters:
            owners = [f"{other.name}.{parameter}" for other in self._components if parameter in other.parameters]
            advice = (
                f" Did you mean {' or '.join(owners)}?" if owners else did_you_mean(parameter, component.parameters)
            )
            raise UserError(f"{component.name} has no setting '{parameter}'.{advice}")
        name, annotation = f"{component.name}.{parameter}", component.parameters[parameter].annotation
        if name == LOGGERS and value is not None:
            listed = value if isinstance(value, list | tuple) else [value]
            return tuple(dict.fromkeys(self._chosen_class(name, each, AnyLogger) for each in listed)) or None
        if isinstance(value, Reference) and _takes_a_class(annotation):
            return self._chosen_class(name, value, annotation)
        return map_leaves(self._with_usual_name, checks.require(name, value, annotation))

    def defaults(self, component: Component) -> dict[str, Any]:
        """Those that a gin file can express."""
        defaults: dict[str, Any] = {}
        for name, parameter in component.parameters.items():
            default = parameter.default.cls if isinstance(parameter.default, Choice) else parameter.default
            if isinstance(default, bool | int | float | str | None):
                defaults[name] = default
            elif known := next((other for other in self._components if other.target is default), None):
                defaults[name] = Reference(known.name)
        return defaults

    def _chosen_class(self, name: str, value: Any, annotation: Any) -> Reference:
        if not isinstance(value, Reference):
            return checks.require(name, value, annotation)
        try:
            chosen = self.find(value.name)
        except UserError as error:
            raise UserError(f"{error} A class of your own needs a line 'import its_module'.") from None
        if not chosen.is_selectable and value.name in shipped.CLASSES:  # The user's only shares its name.
            chosen = self.find(value.name, shipped_only=True)
        checks.require(name, chosen.target, annotation)
        return Reference(chosen.name)  # `@Adam()`, as Dopamine's files have it, means the same.

    def _with_usual_name(self, value: Any) -> Any:
        return Reference(self.find(value.name).name, value.called) if isinstance(value, Reference) else value


def _short(selector: str) -> str:
    return selector.rpartition(".")[2]


def _takes_a_class(annotation: Any) -> bool:
    parts = typing.get_args(annotation)
    return (
        typing.get_origin(annotation) is type or isinstance(annotation, checks.Kind) or any(map(_takes_a_class, parts))
    )


@functools.cache
def _parameters(target: Any) -> dict[str, inspect.Parameter]:
    """Follows `**kwargs` up to the base classes."""
    functions = (
        [vars(base)["__init__"] for base in target.__mro__[:-1] if "__init__" in vars(base)]
        if isinstance(target, type)
        else [target]
    )
    found: dict[str, inspect.Parameter] = {}
    for function in functions:
        parameters = inspect.signature(function, eval_str=True).parameters.values()
        for parameter in parameters:
            named = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
            if named and parameter.name not in _GIVEN_BY_THE_CALLER:
                found.setdefault(parameter.name, parameter)
        if all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters):
            break
    return found
