"""What a sweep keeps in a run's folder: the settings it launched, who has the run, and how the last attempt went."""

import dataclasses
import enum
import json
import os
import pathlib
from typing import Any

from dopamine_cs.errors import UserError
from dopamine_cs.runs import files
from dopamine_cs.runs.folder import RunFolder, unrecorded_settings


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
        self.launch_folder = self.path / "launch"
        self.settings_file = self.launch_folder / "settings.gin"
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
            launch.settings.update(as_written(unrecorded_settings(launch.settings)))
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


def as_written(values: dict[str, Any]) -> dict[str, str]:
    return {name: repr(value) for name, value in values.items()}


def last_lines(file: pathlib.Path, start: int = 0) -> list[str]:
    """The end of a file that may be long or missing, from byte `start` at the earliest. Blank lines are left out."""
    try:
        with file.open("rb") as stream:
            stream.seek(max(start, stream.seek(0, os.SEEK_END) - 16_384))
            return [line for line in stream.read().decode(errors="replace").splitlines() if line.strip()]
    except (FileNotFoundError, NotADirectoryError):
        return []
