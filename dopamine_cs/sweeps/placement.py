"""Gives each run of a grid its folder: the one that already has its settings, or a new one."""

import dataclasses
import pathlib
from collections.abc import Mapping, Sequence

from dopamine_cs.base.errors import UserError
from dopamine_cs.config.origin import UNRECORDED
from dopamine_cs.config.settings import WITHOUT_EFFECT
from dopamine_cs.runs import code_choice
from dopamine_cs.sweeps import records
from dopamine_cs.sweeps.grid import Run
from dopamine_cs.sweeps.process import Command
from dopamine_cs.sweeps.records import Launch, SweepFolder


def place(base_dir: pathlib.Path, runs: Sequence[Run], launched: Mapping[str, Launch]) -> list[Run]:
    """A new --vary or --methods changes the names of runs that exist, so those are found by their settings."""
    names = {run.name for run in runs}
    spare = {name: launch.settings for name, launch in launched.items() if name not in names}
    spare_by_identity = {
        varied: {(_identity(settings, varied), _code_in(base_dir / name)): name for name, settings in spare.items()}
        for varied in {run.varied for run in runs}
    }
    placed = []
    for run in runs:
        if spare and not (base_dir / run.name).exists():
            known = spare_by_identity[run.varied]
            identity = _identity(records.as_written(run.config.values), run.varied)
            name, older = (known.get((identity, code), "") for code in (run.config.origin.code, UNRECORDED))
            # Where no digest was recorded, only the method's name tells the user's modules apart.
            if not run.config.origin.code or _method_in(older, run) == _method_in(run.name, run):
                name = name or older
            if name in spare:
                del spare[name]
                run = dataclasses.replace(run, name=name)
        folder = SweepFolder(base_dir / run.name)
        if not (_has_the_same_lines(folder, run) and folder.accepts_code(run.config)):
            folder.require_compatible(run.config)
        placed.append(run)
    return placed


def require_same_settings(base_dir: pathlib.Path, run: Run, launch: Launch) -> None:
    """For a run that is queued, and so has no config.gin yet to compare with."""
    now, queued = _identity(records.as_written(run.config.values), run.varied), _identity(launch.settings, run.varied)
    if _code_in(base_dir / run.name) not in (run.config.origin.code, UNRECORDED):
        raise UserError(
            f"{run.name} is already queued with other code than would be imported now. Undo the change, cancel "
            f"the run, or choose another --base_dir. {code_choice.USE_STORED_CODE}"
        )
    if changed := sorted({name for name, _ in now ^ queued}):
        raise UserError(
            f"{run.name} is already queued with another value of {', '.join(changed)}. "
            "Cancel it, or choose another --base_dir."
        )


def prepare(base_dir: pathlib.Path, run: Run, device: str) -> Command:
    folder = SweepFolder(base_dir / run.name)
    folder.prepare(run.config.text_with_loggers())
    folder.keep_code(run.config)
    code = run.config.code
    return Command(folder.path, device, () if code.is_stored else code.folders, use_stored_code=code.is_stored)


def record_launch(base_dir: pathlib.Path, run: Run, **holder: str) -> None:
    SweepFolder(base_dir / run.name).record(Launch(records.as_written(run.config.values), **holder))


def _method_in(name: str, run: Run) -> str:
    return name.rpartition(f"_{run.config.game}_")[0]


def _code_in(folder: pathlib.Path) -> str:
    origin = code_choice.origin_of(folder)
    return origin.code if origin else UNRECORDED


def _has_the_same_lines(folder: SweepFolder, run: Run) -> bool:
    """Comments aside. This spares parsing, which would be most of the cost of a large grid."""

    def statements(text: bytes) -> list[bytes]:
        return [line for line in text.splitlines() if line and not line.startswith(b"#")]

    return folder.holds_run() and statements(folder.config_file.read_bytes()) == statements(run.config.text().encode())


def _identity(settings: Mapping[str, str], varied: Sequence[str]) -> frozenset[tuple[str, str]]:
    """Without the settings that a run may change as it goes, unless the grid tells runs apart by them."""
    changeable = WITHOUT_EFFECT.difference(varied)
    return frozenset(item for item in settings.items() if item[0] not in changeable)
