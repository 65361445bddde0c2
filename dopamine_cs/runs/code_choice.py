"""Decides which files a configuration's imports mean. Code in a run's folder runs only on request."""

import os
import pathlib
import sys
import traceback
from collections.abc import Collection, Mapping, Sequence

from dopamine_cs.base.errors import UserError
from dopamine_cs.config import origin, sources, user_code
from dopamine_cs.config.gin_reader import Place
from dopamine_cs.config.origin import UNRECORDED, Origin
from dopamine_cs.config.user_code import UserCode

STORED_CODE = "stored_code"
LAUNCH_SETTINGS = "launch/settings.gin"
USE_STORED_CODE = "--use_stored_code (use_stored_code=True in load) runs the copy that the run kept, if you trust it."
_SIGNS_OF_A_RUN = ("checkpoints", "metrics.jsonl", STORED_CODE)


def find(imports: Mapping[str, Place], run: pathlib.Path | None = None, use_stored: bool = False) -> UserCode:
    """The user's modules among `imports`. `run` is the folder that they are wanted for, if that is known."""
    imports = {module: place for module, place in imports.items() if not user_code.is_library(module)}
    if not imports:
        return UserCode()
    # For each import, the run whose own settings make it.
    makers = {module: _run_of(pathlib.Path(place.source), run) for module, place in imports.items()}
    sealed = {maker for maker in makers.values() if maker}
    keepers = [folder for folder in (run, *sealed) if folder and origin_of(folder)]
    if use_stored and keepers:
        return _stored(imports, keepers[0], sealed)

    def beside(module: str, recorded: Sequence[str]) -> Sequence[str]:
        return recorded if makers[module] else [os.path.abspath(pathlib.Path(imports[module].source).parent)]

    file = next((pathlib.Path(imports[module].source) for module, maker in makers.items() if maker), None)
    recorded = (file and origin.read(file)) or Origin(code=UNRECORDED)
    is_pinned = all(makers.values()) and recorded.code != UNRECORDED
    advice = f" {USE_STORED_CODE}" if any((folder / STORED_CODE).is_dir() for folder in keepers) else ""
    refusals = []
    for folders in dict.fromkeys([_first_folders(recorded, file, sealed), ()]):
        try:
            code = _load(UserCode(_search_path(sealed)), {m: beside(m, folders) for m in imports}, imports)
        except UserError as error:
            refusals.append(f"{error}{advice}")
            continue
        if not is_pinned or code.digest == recorded.code:
            code.may_import_more = bool(run and (origin_of(run) or Origin()).code == UNRECORDED)
            return code
        kept = sources.read_copy(keepers[0] / STORED_CODE) if keepers else {}
        refusals.append(
            f"The code that would be imported here is not that which {file} was written with. It differs in "
            f"{sources.differing(code.sources, kept)}.{advice}"
        )
    raise UserError(refusals[0])


def origin_of(run: pathlib.Path) -> Origin | None:
    """Of a run that has started, or that a sweep has queued."""
    return origin.read(run / "config.gin") or origin.read(run / LAUNCH_SETTINGS)


def _stored(imports: Mapping[str, Place], run: pathlib.Path, sealed: Collection[pathlib.Path]) -> UserCode:
    recorded = origin_of(run) or Origin()
    if recorded.code == UNRECORDED:
        raise UserError(f"{run} is older than stored code, and kept no copy of it. Leave out --use_stored_code.")
    code = UserCode(_search_path([run, *sealed]), kept_in=run.absolute() / STORED_CODE)
    if sources.digest(code.sources) != recorded.code:
        raise UserError(f"{run / STORED_CODE} is missing or was changed: it is not the code that the run recorded.")
    _load(code, dict.fromkeys(imports, ()), imports).folders = recorded.folders or ()
    return code


def _load(code: UserCode, folders: Mapping[str, Sequence[str]], imports: Mapping[str, Place]) -> UserCode:
    try:
        return code.load(folders)
    except UserError:
        raise
    except Exception as error:  # The user's module can raise anything.
        missing = getattr(error, "name", None) if isinstance(error, ModuleNotFoundError) else None
        named = [module for module in imports if f"{module}.".startswith(f"{missing}.")]
        if named:
            places = ", ".join([*folders[named[0]], "the working folder"])
            raise UserError(
                f"{imports[named[0]]}: cannot import {named[0]}: {error}. It was looked for in {places} and on "
                "PYTHONPATH. A run's folder is never searched."
            ) from None
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename.endswith(tuple(code.sources))]
        where = Place(frames[-1].filename, frames[-1].lineno or 0) if frames else next(iter(imports.values()))
        raise UserError(f"{where}: cannot import {', '.join(imports)}: {type(error).__name__}: {error}.") from None


def _run_of(file: pathlib.Path, run: pathlib.Path | None) -> pathlib.Path | None:
    """The run whose settings `file` holds. A copy of them among the user's own files belongs to none."""
    if not origin.read(file):
        return None
    file = pathlib.Path(os.path.abspath(file))
    if file.match(LAUNCH_SETTINGS):
        return file.parents[1]
    is_run = (run and _is_within(file.parent, [run])) or any((file.parent / s).exists() for s in _SIGNS_OF_A_RUN)
    return file.parent if is_run else None


def _first_folders(recorded: Origin, file: pathlib.Path | None, sealed: Collection[pathlib.Path]) -> tuple[str, ...]:
    """Where the run found its modules. A run from someone else must not lead into their folders."""
    folders, is_launch = recorded.folders or (), bool(file and file.match(LAUNCH_SETTINGS))
    if is_launch and recorded.code == UNRECORDED:
        folders = tuple(os.environ.get("PYTHONPATH", "").split(os.pathsep))  # As its sweep passed them on.
    present = (folder for folder in folders if os.path.isabs(folder) and os.path.isdir(folder))
    return tuple(f for f in present if (is_launch or os.stat(f).st_uid == os.getuid()) and not _is_within(f, sealed))


def _search_path(sealed: Collection[pathlib.Path]) -> list[str]:
    entries = map(os.path.abspath, ["", *sys.path])
    return [entry for entry in entries if not _is_within(entry, sealed) or _is_pythons_own(entry)]


def _is_pythons_own(entry: str) -> bool:
    return _is_within(entry, [pathlib.Path(sys.prefix)]) and "site-packages" in entry


def _is_within(path: str | pathlib.Path, folders: Collection[pathlib.Path]) -> bool:
    return any(pathlib.Path(path).resolve().is_relative_to(folder.resolve()) for folder in folders)
