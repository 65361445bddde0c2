"""What a gin file can set: the components, their parameters, and the values that each accepts."""

import dataclasses
import functools
import inspect
import typing
from collections.abc import Mapping
from typing import Any

import gin

from dopamine_cs import checks
from dopamine_cs.errors import UserError, did_you_mean
from dopamine_cs.runs.gin_reader import Reference, map_leaves

_LIBRARIES = ("dopamine", "gin", "tf", "tensorflow")
_GIVEN_BY_THE_CALLER = ("self", "problem", "num_actions", "value_outputs", "ratio_bias")


@dataclasses.dataclass(frozen=True)
class Component:
    selector: str  # The full dotted name.
    name: str  # The shortest name that tells it from the others.
    target: Any

    @property
    def parameters(self) -> dict[str, inspect.Parameter]:
        return _parameters(self.target)


class Catalogue:
    """The given classes, and with `registered` also those that this package and the user gave to gin."""

    def __init__(self, classes: Mapping[str, Any], registered: bool = True):
        targets = dict(classes)
        for selector, entry in gin.config._REGISTRY.items() if registered else ():
            if selector.partition(".")[0] not in _LIBRARIES:
                targets[selector] = entry.wrapper
        short_names = [selector.rpartition(".")[2] for selector in targets]
        self._components = [
            Component(selector, short if short_names.count(short) == 1 else selector, target)
            for (selector, target), short in zip(targets.items(), short_names, strict=True)
        ]

    def find(self, name: str) -> Component:
        matches = [known for known in self._components if f".{known.selector}".endswith(f".{name}")]
        if len(matches) > 1:
            raise UserError(f"{name} is ambiguous. Write one of: {', '.join(match.selector for match in matches)}.")
        if not matches:
            nearest = did_you_mean(name.rpartition(".")[2], (known.name for known in self._components))
            raise UserError(f"nothing named {name} can be set or selected here.{nearest}")
        return matches[0]

    def check(self, component: Component, parameter: str, value: Any) -> Any:
        """`value` in the form in which it is used and recorded."""
        if parameter not in component.parameters:
            owners = [f"{other.name}.{parameter}" for other in self._components if parameter in other.parameters]
            advice = (
                f" Did you mean {' or '.join(owners)}?" if owners else did_you_mean(parameter, component.parameters)
            )
            raise UserError(f"{component.name} has no setting '{parameter}'.{advice}")
        name, annotation = f"{component.name}.{parameter}", component.parameters[parameter].annotation
        if isinstance(value, Reference) and _takes_a_class(annotation):
            chosen = self.find(value.name)
            checks.require(name, chosen.target, annotation)
            return Reference(chosen.name)  # `@Adam()`, as Dopamine's files have it, means the same.
        return map_leaves(self._with_usual_name, checks.require(name, value, annotation))

    def defaults(self, component: Component) -> dict[str, Any]:
        """Those that a gin file can express."""
        defaults: dict[str, Any] = {}
        for name, parameter in component.parameters.items():
            default = parameter.default
            if isinstance(default, bool | int | float | str | None):
                defaults[name] = default
            elif known := next((other for other in self._components if other.target is default), None):
                defaults[name] = Reference(known.name)
        return defaults

    def _with_usual_name(self, value: Any) -> Any:
        return Reference(self.find(value.name).name, value.called) if isinstance(value, Reference) else value


def _takes_a_class(annotation: Any) -> bool:
    return any(typing.get_origin(option) is type for option in (annotation, *typing.get_args(annotation)))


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
