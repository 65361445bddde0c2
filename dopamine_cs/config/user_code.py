"""Imports a user's modules apart from any others of the same names, and notes their sources."""

import contextlib
import functools
import importlib
import importlib.abc
import importlib.machinery
import pathlib
import re
import sys
import sysconfig
import types
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import gin
import gymnasium

from dopamine_cs.base.errors import UserError
from dopamine_cs.config import sources

_LIBRARIES = ("dopamine_cs", "dopamine", "gin", "tf", "tensorflow", "__main__")
_users_tasks: set[str] = set()


def is_library(module: str) -> bool:
    return _top(module) in _LIBRARIES


def is_users(selector: str) -> bool:
    return _top(selector) == "__main__" or not is_library(selector)


class UserCode(importlib.abc.MetaPathFinder):
    """Python and gin know these modules only inside `active()`, so one process can hold two versions of one."""

    def __init__(self, search_path: Sequence[str] = (), kept_in: pathlib.Path | None = None):
        """The copy in `kept_in`, if given, goes before anything on the path."""
        self.sources = sources.read_copy(kept_in) if kept_in else {}
        self.folders: tuple[str, ...] = ()  # Those that were searched first.
        self.is_stored = kept_in is not None
        self.may_import_more = False  # Only a run that is older than digests may.
        self._search_path, self._kept_in = list(search_path), kept_in
        self._names = {_top(path.replace("/", ".")) for path in self.sources}  # Of top-level modules.
        self._modules: dict[str, types.ModuleType] = {}
        self._configurables: dict[str, Any] = {}
        self._selectors: list[str] = []
        self._is_noting = False

    @functools.cached_property
    def digest(self) -> str:
        return sources.digest(self.sources)

    def load(self, modules: Mapping[str, Sequence[str]]) -> "UserCode":
        """Imports each module, looking for it in the given folders first."""
        self.folders = tuple(dict.fromkeys(folder for folders in modules.values() for folder in folders))
        self._is_noting, hidden = True, self._names | _imported_by_the_caller()
        importlib.invalidate_caches()
        with self._swapped_in(hidden), gin.unlock_config(), gin.config.interactive_mode(), _repeats_expected():
            for module, folders in modules.items():
                sys.path[:0] = folders
                importlib.import_module(module)
            self._note_later_imports()
            self._note_installed_plugins(set(map(_top, modules)) - self._names)
        self._is_noting, self._selectors = False, list(self._configurables)
        return self

    def defines(self, configurable: str) -> bool:
        return any(f".{selector}".endswith(f".{configurable}") for selector in self._selectors)

    def active(self) -> contextlib.AbstractContextManager[None]:
        return self._swapped_in(self._names) if self._names and self not in sys.meta_path else contextlib.nullcontext()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if is_library(name):
            return None
        spec = None
        if self._kept_in and path is None:
            spec = importlib.machinery.PathFinder.find_spec(name, [str(self._kept_in)])
        others = (finder.find_spec(name, path) for finder in sys.meta_path if not isinstance(finder, UserCode))
        spec = spec or next(filter(None, others), None)
        if spec is None or not (_top(name) in self._names or (path is None and _is_not_installed(spec))):
            return None
        self._names.add(_top(name))
        if (file := _source_path(spec)) and spec.origin:
            if self._is_noting and file not in self.sources:
                self.sources[file] = pathlib.Path(spec.origin).read_bytes()
            if file in self.sources or not self.may_import_more:
                spec.loader = _NotedSource(name, spec.origin, self.sources.get(file))
        return spec

    @contextlib.contextmanager
    def _swapped_in(self, hidden: Collection[str]) -> Iterator[None]:
        registry = gin.config._REGISTRY
        callers = _take_modules(hidden), _take_configurables(hidden), sys.path
        sys.modules.update(self._modules)
        for selector, entry in self._configurables.items():
            registry[selector] = entry
        sys.path = list(self._search_path)
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            self._modules, self._configurables = _take_modules(self._names), _take_configurables(self._names)
            self._search_path, (modules, configurables, sys.path) = sys.path, callers
            sys.modules.update(modules)
            for selector, entry in configurables.items():
                registry[selector] = entry

    def _note_later_imports(self) -> None:
        """Those that functions make when they are called."""
        searched: set[str] = set()
        while file := min(self.sources.keys() - searched, default=None):
            searched.add(file)
            for name in sources.imported_names(file, self.sources[file]):
                if _top(name) in self._names or _top(name) not in sys.modules:
                    self._find_with_parents(name)

    def _find_with_parents(self, name: str) -> importlib.machinery.ModuleSpec | None:
        if not (parent_name := name.rpartition(".")[0]):
            return self.find_spec(name)
        parent = self._find_with_parents(parent_name)
        if parent is None or parent.submodule_search_locations is None:
            return None
        with contextlib.suppress(KeyError):  # A folder with no __init__.py, in a package not yet imported.
            return self.find_spec(name, parent.submodule_search_locations)
        return None

    def _note_installed_plugins(self, names: set[str]) -> None:
        """An installed package that a gin file imports is the user's code if it gives gin something to select."""
        plugins = names & {_top(entry.wrapped.__module__) for _, entry in gin.config._REGISTRY.items()}
        for name, module in list(sys.modules.items()):
            if _top(name) in plugins and (spec := module.__spec__) and spec.origin and (file := _source_path(spec)):
                self.sources[file] = pathlib.Path(spec.origin).read_bytes()


class _NotedSource(importlib.machinery.SourceFileLoader):
    """Runs the very bytes that the digest covers, and neither reads nor writes a cache of them."""

    def __init__(self, name: str, path: str, source: bytes | None):
        super().__init__(name, path)
        self._source = source

    def get_code(self, fullname: str) -> types.CodeType:
        if self._source is None:
            raise UserError(
                f"Your code imports {self.path} by a name that it works out as it runs, so the run could neither keep "
                f"that module nor notice an edit. Add the line 'import {fullname}' to your gin file."
            )
        return compile(self._source, self.path, "exec", dont_inherit=True)


@contextlib.contextmanager
def _repeats_expected() -> Iterator[None]:
    """Each config imports the modules anew, and so registers their tasks again. Other clashes keep their warning."""
    for task in _users_tasks:
        warnings.filterwarnings("ignore", f".*Overriding environment {re.escape(task)} ", UserWarning, "gymnasium")
    known = set(gymnasium.registry)
    yield
    _users_tasks.update(gymnasium.registry.keys() - known)


def _top(module: str | None) -> str:
    return (module or "").partition(".")[0]


def _source_path(spec: importlib.machinery.ModuleSpec) -> str | None:
    if not (spec.origin or "").endswith(".py"):
        return None
    return spec.name.replace(".", "/") + (".py" if spec.submodule_search_locations is None else "/__init__.py")


def _is_not_installed(spec: importlib.machinery.ModuleSpec) -> bool:
    """Whether a top-level module is neither part of Python nor installed."""
    places = list(spec.submodule_search_locations or ([spec.origin or ""] if _source_path(spec) else []))
    return bool(places) and not any(_holds_installed(pathlib.Path(place).parent) for place in places)


@functools.cache
def _holds_installed(folder: pathlib.Path) -> bool:
    is_pythons = folder == pathlib.Path(sysconfig.get_path("stdlib"))
    return is_pythons or bool({"site-packages", "dist-packages"} & set(folder.parts)) or any(folder.glob("*.dist-info"))


def _imported_by_the_caller() -> set[str]:
    """The user's modules that this process already has. They may be other files, or since have been edited."""
    modules = {name: module for name, module in list(sys.modules.items()) if "." not in name and not is_library(name)}
    return {
        name
        for name, module in modules.items()
        if (spec := getattr(module, "__spec__", None)) and _is_not_installed(spec)
    }


def _take_modules(names: Collection[str]) -> dict[str, types.ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if _top(name) in names}


def _take_configurables(names: Collection[str]) -> dict[str, Any]:
    registry = gin.config._REGISTRY
    return {key: registry.pop(key) for key, entry in list(registry.items()) if _top(entry.wrapped.__module__) in names}
