"""Finds the runs under folders, and reads them."""

import collections
import dataclasses
import os
import pathlib
import stat
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from dopamine_cs.base.errors import UserError
from dopamine_cs.config import methods
from dopamine_cs.config.gin_reader import Reference
from dopamine_cs.config.origin import UNRECORDED, Origin
from dopamine_cs.config.settings import DATA_DIGEST, DATASET, GAME, INIT_DIGEST, INIT_FROM, LENGTH, SEED
from dopamine_cs.environments.baselines import Baselines
from dopamine_cs.reports import dopamine_logs
from dopamine_cs.runs.folder import RunFolder

HISTOGRAM, FRAMES, UPDATES = "ratio_histogram", "frames", "updates"
_OF_ONE_INPUT = (DATASET, DATA_DIGEST, INIT_FROM, INIT_DIGEST)  # Their recipes stand for them.
_NO_ORIGIN = Origin(version="")


@dataclasses.dataclass(eq=False)
class Run:
    name: str
    method: str  # As the ratio model and the replay scheme name it.
    game: str
    seed: int | None
    settings: dict[str, Hashable]  # All but those that the fields above stand for. Empty for stock Dopamine.
    metrics: pd.DataFrame  # A row per iteration.
    planned_iterations: int
    origin: Origin = _NO_ORIGIN
    baselines: Baselines | None = None
    unit: str = FRAMES  # The metric by which it is measured and cut.

    @property
    def code(self) -> str:
        """The digest of the user's modules, where there is one."""
        return "" if self.origin.code == UNRECORDED else self.origin.code

    @property
    def finished(self) -> bool:
        return len(self.metrics) >= self.planned_iterations

    @property
    def data(self) -> str:
        """The digest of its data set, if it learned from one."""
        return self.origin.data.digest if self.origin.data else ""

    @property
    def clock(self) -> np.ndarray:
        """At the end of each iteration."""
        return self.metrics[self.unit].to_numpy() if len(self.metrics) else np.zeros(0, int)

    @property
    def length(self) -> int:
        return int(self.clock[-1]) if len(self.metrics) else 0


def find_runs(folders: Sequence[str | os.PathLike[str]]) -> tuple[list[Run], list[str]]:
    """The runs at any depth, and a sentence on each run or folder that cannot be read."""
    roots = [_existing_folder(folder) for folder in folders]
    if not roots:
        raise UserError("Name at least one folder of runs.")
    paths, unreadable = _walk(roots)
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
    if not any(len(run.metrics) for run in runs):
        where = ", ".join(map(str, folders))
        cause = (
            f"No run in {where} has finished an iteration yet."
            if runs
            else f"Found no runs in {where}. A run's folder holds config.gin and metrics.jsonl, or logs/log_N."
        )
        raise UserError("\n".join([cause, *problems]))
    _guess_planned_lengths([run for run in runs if not run.settings])
    return runs, problems


def _existing_folder(folder: str | os.PathLike[str]) -> pathlib.Path:
    path = pathlib.Path(os.path.abspath(os.path.expanduser(folder)))
    try:
        if not stat.S_ISDIR(path.stat().st_mode):
            raise UserError(f"{folder} is not a folder.")
        return path.parent if path.name == "logs" and dopamine_logs.log_files(path) else path
    except OSError as error:
        if isinstance(error, FileNotFoundError | NotADirectoryError) and not os.path.islink(path):
            raise UserError(f"There is no folder {folder}.") from None
        return path  # The walk names it.


def _walk(roots: Sequence[pathlib.Path]) -> tuple[list[pathlib.Path], dict[pathlib.Path, str]]:
    """The runs' folders, and the cause for each path that cannot be read. `os.walk` passes over those in silence."""
    found, unreadable, seen = [], {}, set()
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
        except OSError as error:
            dangling = isinstance(error, FileNotFoundError) and os.path.islink(path)
            unreadable[pathlib.Path(error.filename or path)] = (
                "it links to nothing" if dangling else str(error.strerror)
            )
    return found, unreadable


def _read(folder: RunFolder, name: str) -> Run:
    if folder.holds_run():
        return _read_own(folder, name)
    if not dopamine_logs.log_files(folder.logs):
        raise UserError("its metrics.jsonl lacks the config.gin that training wrote beside it.")
    from dopamine_cs.reports import folder_names  # Loads the emulator, for its list of games.

    metrics = _as_table(dopamine_logs.read_rows(folder.logs))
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
    origin, metrics = folder.required_origin(), _as_table(folder.rows())
    plain |= {
        "data": origin.data.label if origin.data else "own play",
        "start": origin.start.label if origin.start else "fresh",
    }
    if origin.data and len(metrics) and UPDATES not in metrics:
        raise UserError("its metrics lack the updates, by which a run on a data set is measured.")
    return Run(name, method, game, seed, plain, metrics, values[LENGTH], origin, Baselines.read(folder.baselines_file))


def _as_table(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """Numbers, with NaN for what was not measured, and the histograms as arrays."""
    try:
        names = dict.fromkeys(["iteration", "frames", *(name for row in rows for name in row)])
        columns = {name: [row.get(name) for row in rows] for name in names}
        if any(None in columns[name] for name in ("iteration", "frames")):
            raise ValueError("a row lacks its iteration or frames")
        table = pd.DataFrame({name: _as_column(name, values) for name, values in columns.items()})
    except (AttributeError, OverflowError, TypeError, ValueError) as error:
        raise UserError(f"its metrics are not rows of numbers ({error}).") from None
    if not (np.diff(table["iteration"]) > 0).all():
        raise UserError("its iterations repeat or are out of order.")
    return table


def _as_column(name: str, values: list[Any]) -> np.ndarray:
    if name == HISTOGRAM:
        return np.fromiter((None if counts is None else np.array(counts, np.int64) for counts in values), object)
    if all(type(value) is int for value in values):
        return np.array(values, np.int64)
    numbers = np.array(values, float)
    return np.where(np.isfinite(numbers), numbers, np.nan)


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
