"""The source files of a user's modules: their digest, and the copy that a run keeps."""

import ast
import hashlib
import importlib.util
import pathlib
import shutil
from collections.abc import Iterator, Mapping
from typing import Any

from dopamine_cs.base import files
from dopamine_cs.base.errors import UserError

Sources = Mapping[str, bytes]  # By the path below the folder that is searched, such as my_lib/model.py.


def digest(sources: Sources) -> str:
    """Comments, docstrings, layout and modules of loggers do not count. It is empty if nothing does."""
    counted = sources.keys() - {f"{module}.py" for module in logger_modules(sources)}
    trees = [(path, _essence(_parse(path, sources[path]))) for path in sorted(counted)]
    return hashlib.sha256(ascii(trees).encode()).hexdigest()[:16] if trees else ""


def logger_modules(sources: Sources) -> list[str]:
    """Those that give gin only loggers, and neither import nor are imported by the user's others."""

    def is_harmless(node: ast.stmt) -> bool:
        if isinstance(node, ast.ClassDef):
            return any(ast.unparse(base).endswith(("Logger", "MLflow", "WandB")) for base in node.bases)
        is_plain_function = isinstance(node, ast.FunctionDef) and not node.decorator_list
        is_constant = isinstance(node, ast.Assign) and all(isinstance(each, ast.Name) for each in node.targets)
        return is_plain_function or is_constant or isinstance(node, ast.Import | ast.ImportFrom) or _does_nothing(node)

    def stands_alone(path: str) -> bool:
        imports = {each: {n.partition(".")[0] for n in imported_names(each, sources[each])} for each in sources}
        others = {each.replace("/", ".").partition(".")[0] for each in sources if each != path}
        return not imports[path] & others and all(path.removesuffix(".py") not in names for names in imports.values())

    return [
        path.removesuffix(".py")
        for path, source in sorted(sources.items())
        if "/" not in path
        and b"loggers" in source
        and any(name.startswith("dopamine_cs.loggers") for name in imported_names(path, source))
        and all(map(is_harmless, _parse(path, source).body))
        and stands_alone(path)
    ]


def differing(these: Sources, those: Sources) -> str:
    """The paths of the modules that differ, or that only one side has."""

    def of(sources: Sources, path: str) -> str:
        return digest({path: sources[path]}) if path in sources else ""

    return ", ".join(path for path in sorted({*these, *those}) if of(these, path) != of(those, path))


def imported_names(path: str, source: bytes) -> Iterator[str]:
    """Every module that the source may import by a name written out, within functions too."""
    package = ".".join(pathlib.PurePosixPath(path).parent.parts)
    for node in ast.walk(_parse(path, source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "__import__")):
            written = [name.value for name in node.args[:1] if isinstance(name, ast.Constant)]
            yield from (name for name in written if isinstance(name, str) and not name.startswith("."))
        elif isinstance(node, ast.ImportFrom) and node.level <= path.count("/"):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def read_copy(folder: pathlib.Path) -> dict[str, bytes]:
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*.py")}


def write_copy(folder: pathlib.Path, sources: Sources) -> None:
    if read_copy(folder) != sources:
        shutil.rmtree(folder, ignore_errors=True)
        for path, source in sources.items():
            with files.atomic(folder / path) as file:
                file.write(source)


def _parse(path: str, source: bytes) -> ast.Module:
    try:
        return ast.parse(source, path)
    except (SyntaxError, ValueError) as error:
        raise UserError(f"{path} is not valid Python: {error}.") from None


def _essence(node: Any) -> Any:
    """Unlike `ast.dump`, it leaves out the empty fields that each version of Python adds."""
    if isinstance(node, list):
        return [_essence(item) for item in node if not _does_nothing(item)]
    if not isinstance(node, ast.AST):
        return node
    fields = ((name, _essence(value)) for name, value in ast.iter_fields(node) if name != "kind")
    return type(node).__name__, [(name, value) for name, value in fields if value not in (None, [])]


def _does_nothing(node: Any) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
