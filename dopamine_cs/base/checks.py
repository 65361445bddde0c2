"""Checks a setting's value against its type annotation."""

import dataclasses
import math
import types
import typing
from typing import Annotated, Any, Literal

import numpy as np

from dopamine_cs.base.errors import UserError


@dataclasses.dataclass(frozen=True)
class Range:
    low: float = -math.inf
    high: float = math.inf
    excludes_low: bool = False

    def __contains__(self, value: float) -> bool:
        return self.low <= value <= self.high and not (self.excludes_low and value == self.low)

    def __str__(self) -> str:
        low = f"above {self.low:,}" if self.excludes_low else f"at least {self.low:,}"
        return low if self.high == math.inf else f"{low} and at most {self.high:,}"


@dataclasses.dataclass(frozen=True)
class Kind:
    """Admits a subclass of the base class with this name, or a choice whose `cls` is one."""

    base: str

    def __contains__(self, value: Any) -> bool:
        bases = getattr(getattr(value, "cls", value), "__mro__", ())
        return any(base.__name__ == self.base and base.__module__.startswith("dopamine_cs.") for base in bases)

    def __str__(self) -> str:
        return f"@Name, where Name is a {self.base}"


Count = Annotated[int, Range(1, 10**12)]
CountOrZero = Annotated[int, Range(0, 10**12)]
Seed = Annotated[int, Range(0, 2**63)]
Width = Annotated[int, Range(1, 16_384)]
AtomCount = Annotated[int, Range(2, 2_048)]
Fraction = Annotated[float, Range(0, 1)]
Positive = Annotated[float, Range(0, excludes_low=True)]
NonNegative = Annotated[float, Range(0)]


def conform(value: Any, annotation: Any) -> Any:
    """`value` as the annotated type, so that 1e6 becomes a count. Raises ValueError if it is none."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        value = conform(value, arguments[0])
        valid = value in arguments[1]
    elif origin in (typing.Union, types.UnionType):
        for option in arguments:
            try:
                return conform(value, option)
            except ValueError:
                continue
        valid = False
    elif origin is Literal:
        valid = value in arguments
    elif origin is tuple and arguments[1:] == (...,):
        valid = isinstance(value, tuple | list) and len(value) > 0
        value = tuple(conform(item, arguments[0]) for item in value) if valid else value
    elif origin is type:
        valid = isinstance(value, type) and issubclass(value, arguments[0])
    elif annotation in (int, float):
        is_number = isinstance(value, int | float | np.integer | np.floating) and not isinstance(value, bool)
        valid = is_number and abs(value) < 1e300 and (annotation is float or value == int(value))
        value = annotation(value) if valid else value
    else:
        valid = annotation not in _PLAIN_TYPES or isinstance(value, annotation)
    if not valid:
        raise ValueError
    return value


def require(name: str, value: Any, annotation: Any) -> Any:
    """`conform`, with a message for the user."""
    try:
        return conform(value, annotation)
    except ValueError:
        raise UserError(f"{name} must be {describe(annotation)}; got {value!r:.200}.") from None


def describe(annotation: Any) -> str:
    """What `conform` accepts, as the end of the sentence "It must be ..."."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return str(arguments[1]) if arguments[0] is Any else f"{describe(arguments[0])}, {arguments[1]}"
    if origin in (typing.Union, types.UnionType):
        return ", or ".join(map(describe, arguments))
    if origin is Literal:
        return "one of " + ", ".join(map(repr, arguments))
    if origin is tuple:
        return "a list of such" if arguments[0] is Fraction else f"a list, each {describe(arguments[0])}"
    if origin is type:
        return f"@Name, where Name is a {arguments[0].__name__}"
    return {int: "a whole number", float: "a number", **_PLAIN_TYPES}.get(annotation, str(annotation))


_PLAIN_TYPES = {
    bool: "True or False, without quotes",
    str: "text in quotes",
    dict: "a dictionary, such as {'size': 4}",
    type(None): "None",
}


class CheckedFields:
    """Makes a dataclass check its fields when it is built."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):  # type: ignore[arg-type]
            object.__setattr__(self, field.name, require(field.name, getattr(self, field.name), field.type))
