"""What a sweep keeps in a run's folder: the settings it launched, who has the run, and how the last attempt went."""

import dataclasses
import enum
import json
import os
import pathlib
from collections.abc import Mapping
from typing import Any

from dopamine_cs.base import files
from dopamine_cs.base.errors import UserError
from dopamine_cs.config import gin_reader, migration, user_code
from dopamine_cs.runs import code_choice
from dopamine_cs.runs.folder import RunFolder


class State(enum.StrEnum):
    NEW = "new"
    QUEUED = "queued"
    RUNNING = "running"
    STOPPED = "stopped"
    CANCELLED = "cancelled"
    FAILED = "failed"
    FINISHED = "finished"


@dataclasses.dataclass(frozen=True)
class Launch:
    """Written by the sweep command. A run has a local owner or a Slurm job."""

    settings: dict[str, str]  # Each value as gin writes it.
    owner: str | None = None  # The lock that the local sweep holds for as long as it lives.
    job: str | None = None
    user: str | None = None


@dataclasses.dataclass(frozen=True)
class Attempt:
    """Written by the process that watches the training."""

    state: str
    cause: str = ""


class SweepFolder(RunFolder):
    """The folder of one run of a sweep."""

    def __init__(self, path: str | os.PathLike[str]):
        super().__init__(path)
        self.log_file = self.path / "train.log"
        self.settings_file = self.path / code_choice.LAUNCH_SETTINGS
        self._launch_file = self.launch_folder / "launch.json"
        self._attempt_file = self.launch_folder / "attempt.json"

    def prepare(self, settings_text: str) -> None:
        """The run reads its own copy of the settings, so that later edits to gin files cannot reach it."""
        self._launch_file.unlink(missing_ok=True)
        self._attempt_file.unlink(missing_ok=True)
        files.write_text(self.settings_file, settings_text)

    def record(self, record: Launch | Attempt) -> None:
        file = self._launch_file if isinstance(record, Launch) else self._attempt_file
        files.write_text(file, json.dumps(dataclasses.asdict(record), indent=1) + "\n")

    def launch(self) -> Launch | None:
        launch = self._read(self._launch_file, Launch)
        if launch:
            launch.settings.update(as_written(migration.later_settings(launch.settings)))
        return launch

    def attempt(self) -> Attempt | None:
        return self._read(self._attempt_file, Attempt)

    def _read(self, file: pathlib.Path, kind: type) -> Any:
        try:
            return kind(**json.loads(file.read_bytes()))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (ValueError, TypeError):
            raise UserError(f"{file} is damaged. Delete it once the run is neither queued nor running.") from None


def launched_in(base_dir: pathlib.Path) -> dict[str, Launch]:
    """By the name of the run."""
    paths = sorted(base_dir.iterdir()) if base_dir.is_dir() else []
    return {path.name: launch for path in paths if (launch := SweepFolder(path).launch())}


def keeper_of_code(base_dir: pathlib.Path, method: gin_reader.Statements) -> pathlib.Path | None:
    """A launched run that has a copy of this method's modules."""
    wanted = {module for module in method.imports if not user_code.is_library(module)}
    keepers: dict[tuple[bool, str], pathlib.Path] = {}
    for folder in (SweepFolder(base_dir / name) for name in (launched_in(base_dir) if wanted else ())):
        origin = code_choice.origin_of(folder.path)
        if origin and folder.stored_code.is_dir() and gin_reader.read([folder.settings_file]).imports.keys() == wanted:
            keepers.setdefault((origin.method == method.files[0].stem, origin.code), folder.path)
    chosen = [path for (is_namesake, _), path in keepers.items() if is_namesake] or list(keepers.values())
    if len(chosen) > 1:
        raise UserError(
            f"--use_stored_code: {chosen[0].name} and {chosen[1].name} kept different code. Continue each with "
            "train --gin_files=RUN/config.gin --base_dir=RUN --use_stored_code."
        )
    return chosen[0] if chosen else None


def as_written(values: Mapping[str, Any]) -> dict[str, str]:
    return {name: repr(value) for name, value in values.items()}


def last_lines(file: pathlib.Path, start: int = 0) -> list[str]:
    """The end of a file that may be long or missing, from byte `start` at the earliest. Blank lines are left out."""
    try:
        with file.open("rb") as stream:
            stream.seek(max(start, stream.seek(0, os.SEEK_END) - 16_384))
            return [line for line in stream.read().decode(errors="replace").splitlines() if line.strip()]
    except (FileNotFoundError, NotADirectoryError):
        return []
