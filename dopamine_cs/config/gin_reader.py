"""Reads gin files as people save them, into bindings that remember where they were written.

Nothing here imports what the files name, so it is fast and runs no code of theirs.
"""

import dataclasses
import functools
import os
import pathlib
import re
import tokenize
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from gin import config_parser

from dopamine_cs.base.errors import UserError, did_you_mean

SHIPPED_CONFIGS = (pathlib.Path(__file__).parents[1] / "configs").resolve()
MAX_CHARACTERS = 1_000_000  # Of all files together, counting a file each time that it is included.
_LEAST_COST_OF_A_FILE = 1000
MAX_INCLUDE_DEPTH = 32
COMMAND_LINE = "--gin_bindings"


@dataclasses.dataclass(frozen=True)
class Reference:
    """`@name`, or `@name()` if `called`."""

    name: str
    called: bool = False

    def __repr__(self) -> str:
        return f"@{self.name}" + "()" * self.called


@dataclasses.dataclass(frozen=True)
class Place:
    source: str  # A file, or a flag.
    line: int = 0

    def __str__(self) -> str:
        return f"{self.source}, line {self.line}" if self.line else self.source

    @property
    def is_shipped(self) -> bool:
        return os.path.dirname(self.source) == str(SHIPPED_CONFIGS)


@dataclasses.dataclass(frozen=True)
class Binding:
    component: str
    parameter: str
    value: Any
    place: Place

    @classmethod
    def of(cls, name: str, value: Any, place: Place) -> "Binding":
        component, _, parameter = name.rpartition(".")
        return cls(component, parameter, value, place)

    @property
    def name(self) -> str:
        return f"{self.component}.{self.parameter}"


@dataclasses.dataclass(frozen=True)
class Statements:
    bindings: list[Binding]  # In order, so the last one of a name wins.
    imports: dict[str, Place]
    files: tuple[pathlib.Path, ...] = ()  # Those that were given, without what they include.


def read(files: Sequence[str | os.PathLike[str]], bindings: Sequence[str] = ()) -> Statements:
    """The statements of `files` and then `bindings`, with includes followed and macros replaced."""
    reader = _Reader()
    paths = tuple(_find(os.fspath(file), pathlib.Path(), "--gin_files") for file in files)
    for path in paths:
        reader.read_file(path, ())
    for text in bindings:
        reader.read_text(text.strip(), COMMAND_LINE, ())
    return Statements(reader.substituted_bindings(), reader.imports, paths)


def read_values(file: str | os.PathLike[str]) -> dict[str, Any]:
    """A file's values by their names as written, such as a run's config.gin holds."""
    return {binding.name: binding.value for binding in read([file]).bindings}


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map_leaves(function, item) for item in value)
    if isinstance(value, dict):
        return {key: map_leaves(function, item) for key, item in value.items()}
    return function(value)


def refuse(problems: Iterable[str]) -> None:
    """Raises one error that lists the problems, if there are any."""
    if listed := list(problems):
        raise UserError("\n".join(listed))


@dataclasses.dataclass(frozen=True)
class _Macro:
    name: str


class _Delegate(config_parser.ParserDelegate):
    def configurable_reference(self, scoped_configurable_name: str, evaluate: bool) -> Reference:
        return Reference(scoped_configurable_name, evaluate)

    def macro(self, macro_name: str) -> _Macro:
        return _Macro(macro_name)


class _Reader:
    def __init__(self) -> None:
        self.imports: dict[str, Place] = {}
        self._bindings: list[Binding] = []
        self._macros: dict[str, Binding] = {}
        self._characters = 0

    def read_file(self, path: pathlib.Path, including: tuple[pathlib.Path, ...]) -> None:
        try:
            with path.open(encoding="utf-8-sig") as file:
                text = file.read(MAX_CHARACTERS + 1)
        except UnicodeDecodeError as error:
            line = error.object[: error.start].count(b"\n") + 1
            raise UserError(f"{Place(str(path), line)}: this is not UTF-8 text. Save the file as UTF-8.") from None
        if not text.strip():
            raise UserError(f"{path} is empty. If it is meant to set nothing, put a comment in it.")
        self.read_text(text, str(path), (*including, path))

    def read_text(self, text: str, source: str, including: tuple[pathlib.Path, ...]) -> None:
        self._spend(max(len(text), _LEAST_COST_OF_A_FILE) if including else len(text), source)
        for statement in _parse(text, source):
            place = Place(source, statement.location.line_num if including else 0)
            if isinstance(statement, config_parser.ImportStatement):
                self.imports.setdefault(statement.module, place)
            elif isinstance(statement, config_parser.IncludeStatement):
                self._include(statement.filename, place, including)
            elif statement.scope:
                raise UserError(
                    f"{place}: nothing runs in a scope '{statement.scope}', so this line would be ignored. "
                    f"Remove '{statement.scope}/'."
                )
            elif isinstance(statement, config_parser.BindingStatement):
                binding = Binding(statement.selector, statement.arg_name, statement.value, place)
                if binding.parameter:
                    self._bindings.append(binding)
                else:
                    self._macros[binding.component] = binding

    def substituted_bindings(self) -> list[Binding]:
        used = set()

        def substitute(value: Any, place: Place, within: tuple[str, ...]) -> Any:
            def leaf(item: Any) -> Any:
                self._spend(1, str(place))  # Macros of macros can grow without bound.
                if not isinstance(item, _Macro):
                    return item
                if item.name not in self._macros:
                    raise UserError(f"{place}: %{item.name} is not defined.{did_you_mean(item.name, self._macros)}")
                if item.name in within or len(within) > MAX_INCLUDE_DEPTH:
                    raise UserError(f"{place}: %{item.name} is defined in terms of itself, or nested too deeply.")
                used.add(item.name)
                return substitute(self._macros[item.name].value, place, (*within, item.name))

            return map_leaves(leaf, value)

        bindings = [
            Binding(b.component, b.parameter, substitute(b.value, b.place, ()), b.place) for b in self._bindings
        ]
        refuse(
            f"{macro.place}: '{name} = ...' defines a macro that nothing uses, so it would be ignored. A setting "
            "names its owner too, as in CovariateShiftAgent.gamma = 0.99."
            for name, macro in self._macros.items()
            if name not in used
        )
        return bindings

    def _include(self, name: str, place: Place, including: tuple[pathlib.Path, ...]) -> None:
        path = _find(name, including[-1].parent if including else pathlib.Path(), str(place))
        if any(path.samefile(outer) for outer in including):
            chain = " -> ".join(file.name for file in (*including, path))
            raise UserError(f"{place}: the includes form a cycle: {chain}.")
        if len(including) >= MAX_INCLUDE_DEPTH:
            raise UserError(f"{place}: includes are nested more than {MAX_INCLUDE_DEPTH} deep.")
        self.read_file(path, including)

    def _spend(self, characters: int, where: str) -> None:
        self._characters += characters
        if self._characters > MAX_CHARACTERS:
            raise UserError(f"{where}: the configuration is larger than the limit of {MAX_CHARACTERS:,} characters.")


def _find(name: str, folder: pathlib.Path, where: str) -> pathlib.Path:
    """Looks in `folder`, then among the shipped configs, which `configs/x.gin` names from anywhere too."""
    path = folder / os.path.expanduser(name)
    for candidate in (path, SHIPPED_CONFIGS / name.removeprefix("configs/")):
        if os.path.isfile(candidate):
            return candidate.resolve() if candidate.resolve().parent == SHIPPED_CONFIGS else candidate
    known = [file.name for place in (path.parent, SHIPPED_CONFIGS) for file in place.glob("*.gin")]
    raise UserError(f"{where}: there is no file {name!r}.{did_you_mean(path.name, known)}")


@functools.lru_cache(maxsize=256)  # A sweep reads the same files for every run.
def _parse(text: str, source: str) -> tuple[Any, ...]:
    lines_read: list[str] = []

    def lines() -> Iterator[str]:
        for line in text.split("\n"):
            lines_read.append(line)
            yield line + "\n"

    class Source:
        readline = functools.partial(next, lines(), "")

    try:
        return tuple(config_parser.ConfigParser(Source, _Delegate()))
    except tokenize.TokenError as error:
        number, cause = _last_opened_line(lines_read), f"a bracket or quote is never closed ({error.args[0]})."
    except (SyntaxError, ValueError, TypeError, RecursionError) as error:
        number = min(getattr(error, "lineno", None) or len(lines_read), len(lines_read))
        cause = _explain(lines_read[number - 1], error)
    place = Place(source, 0 if source == COMMAND_LINE else number)
    raise UserError(f"{place}: {cause}\n    {lines_read[number - 1].strip()[:200]}")


def _last_opened_line(lines: list[str]) -> int:
    return max((number for number, line in enumerate(lines, 1) if "=" in line), default=len(lines))


def _explain(line: str, error: Exception) -> str:
    code = line.split("#")[0]
    value = code.partition("=")[2].strip()
    if re.search("[\u2018\u2019\u201c\u201d]", code):
        return "curly quotes are not quotes to gin. Type ' in their place."
    if odd := re.search(r"[^\t -~\w]", code):
        return f"the character U+{ord(odd[0]):04X} is not allowed here. Retype the line."
    if value.capitalize() in ("True", "False", "None"):
        return f"write {value.capitalize()}, not {value}."
    if re.fullmatch(r"[A-Za-z][\w/ -]*", value):
        return f"text needs quotes, as in '{value}', and a class needs @, as in @{value}."
    if re.fullmatch(r"-?\d+(,\d+)+", value):
        return "a number takes no commas. Write it as 0.5, 1000000 or 1e6."
    detail = getattr(error, "msg", str(error)).splitlines()[0]
    return f"gin cannot read this line, which should have the form Name.parameter = value ({detail})"
