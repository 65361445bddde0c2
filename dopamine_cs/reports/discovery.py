"""Finds the runs under folders, and reads them."""

import collections
import os
import pathlib
import stat
import statistics
from collections.abc import Hashable, Sequence
from typing import Any

from dopamine_cs.base.errors import UserError
from dopamine_cs.config import methods
from dopamine_cs.config.gin_reader import Reference
from dopamine_cs.config.origin import UNRECORDED
from dopamine_cs.config.settings import DATA_DIGEST, DATASET, GAME, INIT_DIGEST, INIT_FROM, LENGTH, SEED
from dopamine_cs.environments.baselines import Baselines
from dopamine_cs.reports import dopamine_logs, published, runs_table
from dopamine_cs.reports.run import Levels, Run, metrics_table
from dopamine_cs.runs.folder import RunFolder

_OF_ONE_INPUT = (DATASET, DATA_DIGEST, INIT_FROM, INIT_DIGEST)  # Their recipes stand for them.
_READERS = {".csv": runs_table.read, ".json": published.read}


def find_runs(sources: Sequence[str | os.PathLike[str]]) -> tuple[list[Run], list[str]]:
    """The runs in files, and at any depth in folders, and a sentence on each run or folder that cannot be read."""
    if not sources:
        raise UserError("Name at least one folder of runs.")
    given = {pathlib.Path(os.path.abspath(os.path.expanduser(source))): source for source in sources}
    named_files = [path for path in given if path.suffix.lower() in _READERS and not os.path.isdir(path)]
    runs, problems, json_files = _in_folders([source for path, source in given.items() if path not in named_files])
    for path in named_files:
        try:
            runs += _READERS[path.suffix.lower()](path)
        except OSError as error:
            raise UserError(f"{given[path]} cannot be read: {error.strerror}.") from None
    runs += published.found_in([file for file in json_files if file not in named_files], runs, problems)
    if not any(len(run.metrics) for run in runs):
        where = ", ".join(map(str, sources))
        cause = (
            f"No run in {where} has finished an iteration yet."
            if runs
            else f"Found no runs in {where}. A run's folder holds config.gin and metrics.jsonl, or logs/log_N."
        )
        raise UserError("\n".join([cause, *problems]))
    _guess_planned_lengths([run for run in runs if not run.settings])
    _tell_names_apart(runs)
    return runs, problems


def _in_folders(folders: Sequence[str | os.PathLike[str]]) -> tuple[list[Run], list[str], list[pathlib.Path]]:
    if not (roots := [_existing_folder(folder) for folder in folders]):
        return [], [], []
    paths, json_files, unreadable = _walk(roots)
    common = pathlib.Path(os.path.commonpath(roots))
    top = common.parent if common in paths else common
    runs = []
    problems = [
        _printable(f"{path} cannot be read ({cause}), so whatever it holds is left out.")
        for path, cause in unreadable.items()
    ]
    for path in paths:
        name = _printable(path.relative_to(top))
        try:
            runs.append(_read(RunFolder(path), name))
        except (UserError, OSError, UnicodeDecodeError) as error:
            problems.append(_printable(f"{name} is left out: {error}"))
    return runs, problems, json_files


def _existing_folder(folder: str | os.PathLike[str]) -> pathlib.Path:
    path = pathlib.Path(os.path.abspath(os.path.expanduser(folder)))
    try:
        if not stat.S_ISDIR(path.stat().st_mode):
            raise UserError(f"{folder} is not a folder, a table of runs (.csv) or a baseline of Dopamine's (.json).")
        return path.parent if path.name == "logs" and dopamine_logs.log_files(path) else path
    except OSError as error:
        if isinstance(error, FileNotFoundError | NotADirectoryError) and not os.path.islink(path):
            raise UserError(f"There is no folder {folder}.") from None
        return path  # The walk names it.


def _walk(roots: Sequence[pathlib.Path]) -> tuple[list[pathlib.Path], list[pathlib.Path], dict[pathlib.Path, str]]:
    """The runs' folders, the JSON files outside them, and why each other path cannot be read, which `os.walk` hides."""
    found, json_files, unreadable, seen = [], [], {}, set()
    pending = list(reversed(roots))
    while pending:
        path = pending.pop()
        try:
            # Folders may overlap, and links may form a loop.
            if not stat.S_ISDIR(path.stat().st_mode) or (real := os.path.realpath(path)) in seen:
                continue
            seen.add(real)
            os.stat(os.path.join(path, os.curdir))  # Fails if the folder can be listed but not entered.
            with os.scandir(path) as entries:
                may_be_folder = {entry.name: entry.is_symlink() or entry.is_dir() for entry in entries}
            children = (name for name in sorted(may_be_folder, reverse=True) if may_be_folder[name])
            pending += [path / name for name in children if name != "checkpoints" and not name.startswith(".")]
            folder = RunFolder(path)
            if folder.metrics_file.name in may_be_folder or folder.holds_run() or dopamine_logs.log_files(folder.logs):
                found.append(path)
            else:
                json_files += [path / name for name in sorted(may_be_folder) if name.endswith(".json")]
        except OSError as error:
            dangling = isinstance(error, FileNotFoundError) and os.path.islink(path)
            unreadable[pathlib.Path(error.filename or path)] = (
                "it links to nothing" if dangling else str(error.strerror)
            )
    return found, json_files, unreadable


def _read(folder: RunFolder, name: str) -> Run:
    if folder.holds_run():
        return _read_own(folder, name)
    if not dopamine_logs.log_files(folder.logs):
        raise UserError("its metrics.jsonl lacks the config.gin that training wrote beside it.")
    from dopamine_cs.reports import folder_names  # Loads the emulator, for its list of games.

    metrics = metrics_table(dopamine_logs.read_rows(folder.logs))
    method, game, seed = folder_names.identify(_printable(folder.path), depth=name.count("/") + 1)
    return Run(name, method, game, seed, {}, metrics, len(metrics))


def _read_own(folder: RunFolder, name: str) -> Run:
    values = folder.stored_values()
    for setting, kind in ((GAME, str), (SEED, int), (LENGTH, int)):
        if not isinstance(values.get(setting), kind):
            raise UserError(f"its config.gin has no usable {setting}.")
    game, seed = values.pop(GAME), values.pop(SEED)
    method, settings = methods.split_off_method(values)
    plain = {setting: _plain(value) for setting, value in settings.items() if setting not in _OF_ONE_INPUT}
    origin = folder.required_origin()
    data, start, found = origin.data, origin.start, Baselines.read(folder.baselines_file)
    plain |= {"data": data.label if data else "own play", "start": start.label if start else "fresh"}
    return Run(
        *(name, method, game, seed, plain, metrics_table(folder.rows(), bool(data)), values[LENGTH]),
        own_name=origin.method,
        version=origin.version,
        code="" if origin.code == UNRECORDED else origin.code,
        data=data.digest if data else "",
        start=start.digest if start else "",
        data_seed=data.seed if data else None,
        levels=_levels(found) if found else None,
    )


def _levels(found: Baselines) -> Levels:
    random, constant = statistics.fmean(found.random), statistics.fmean(found.constant)
    return Levels(random, constant, found.constant_action, found.reward_threshold)


def _plain(value: Any) -> Hashable:
    """A value that pandas can group by. None becomes text, to differ from a setting that a run does not have."""
    if isinstance(value, Reference):
        return value.name
    return value if isinstance(value, int | float | str) else repr(value)


def _printable(text: str | pathlib.PurePath) -> str:
    """A path can hold bytes that are not UTF-8."""
    return os.fsencode(text).decode(errors="backslashreplace")


def _guess_planned_lengths(stock_runs: Sequence[Run]) -> None:
    """Dopamine does not record a run's planned length, so take that of the method's longest run on the game."""
    longest: dict[tuple[str, str], int] = collections.defaultdict(int)
    for run in stock_runs:
        longest[run.method, run.game] = max(longest[run.method, run.game], len(run.metrics))
    for run in stock_runs:
        run.planned_iterations = longest[run.method, run.game]


def _tell_names_apart(runs: Sequence[Run]) -> None:
    """Two tables may each have a run of one name."""
    taken: set[str] = set()
    for run in runs:
        name, count = run.name, 1
        while run.name in taken:
            count += 1
            run.name = f"{name} ({count})"
        taken.add(run.name)
