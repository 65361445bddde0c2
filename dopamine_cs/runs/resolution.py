"""Turns a configuration's statements into one checked value for every setting in use."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from dopamine_cs.errors import UserError
from dopamine_cs.runs import gin_reader
from dopamine_cs.runs.components import Catalogue, Component
from dopamine_cs.runs.gin_reader import Binding, Reference

Values = dict[Component, dict[str, Any]]
_BASE = str(gin_reader.SHIPPED_CONFIGS / "base.gin")


def check_bindings(bindings: Iterable[Binding], catalogue: Catalogue) -> dict[str, Binding]:
    """The binding that wins for each setting, under its usual name. Reports all problems at once."""
    winners: dict[str, Binding] = {}
    problems = []
    for written in bindings:
        try:
            component = catalogue.find(written.component)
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
