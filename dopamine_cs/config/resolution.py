"""Turns a configuration's statements into one checked value for every setting in use."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from dopamine_cs.base.errors import UserError
from dopamine_cs.config import gin_reader
from dopamine_cs.config.components import Catalogue, Component
from dopamine_cs.config.gin_reader import Binding, Reference
from dopamine_cs.config.settings import Call, Choice

Values = dict[Component, dict[str, Any]]
_BASE = str(gin_reader.SHIPPED_CONFIGS / "base.gin")


def check_bindings(bindings: Iterable[Binding], catalogue: Catalogue) -> dict[str, Binding]:
    """The binding that wins for each setting, under its usual name. Reports all problems at once."""
    winners: dict[str, Binding] = {}
    problems = []
    for written in bindings:
        try:
            component = catalogue.find(written.component, shipped_only=written.place.is_shipped)
            value = catalogue.check(component, written.parameter, written.value)
        except UserError as error:
            problems.append(f"{written.place}: {error}")
            continue
        binding = dataclasses.replace(written, component=component.name, value=value)
        earlier = winners.get(binding.name)
        if earlier and earlier.value != value and binding.place.source == _BASE:
            problems.append(
                f"{earlier.place}: {binding.name} = {earlier.value!r} would be undone by base.gin, which a later "
                "file includes. Give one method's file, such as log_dcop.gin, first, and changes after it."
            )
        winners[binding.name] = binding
    gin_reader.refuse(problems)
    return winners


def values_in_use(roots: Sequence[str], bindings: Mapping[str, Binding], catalogue: Catalogue) -> Values:
    """Defaults and bindings of the `roots`, and of every component that those select."""
    values: Values = {}

    def visit(value: Any) -> None:
        if isinstance(value, Reference) and (component := catalogue.find(value.name)) not in values:
            bound = {b.parameter: b.value for b in bindings.values() if b.component == component.name}
            values[component] = catalogue.defaults(component) | bound
            gin_reader.map_leaves(visit, values[component])

    for root in roots:
        visit(Reference(root))
    return values


def arguments(component: Component, values: Values, catalogue: Catalogue) -> dict[str, Any]:
    """The component's values, with each reference replaced by what it stands for."""

    def meaning(value: Any) -> Any:
        if not isinstance(value, Reference):
            return value
        other = catalogue.find(value.name)
        # Gin itself gives the user's other classes and functions their settings, since their own code calls them.
        target = Choice(other.target, arguments(other, values, catalogue)) if other.is_selectable else other.target
        return Call(target) if value.called else target

    # A subclass may pass its base a value of its own for a parameter that it also takes through **kwargs.
    unchanged = {n for n in component.passed_on if values[component].get(n) == component.parameters[n].default}
    return gin_reader.map_leaves(meaning, {n: v for n, v in values[component].items() if n not in unchanged})
