"""One run of a sweep as a child process. It imports nothing slow, because each Slurm job imports it."""

import dataclasses
import os
import pathlib
import signal
import subprocess
import sys
from collections.abc import Mapping

from dopamine_cs.base import cli, stopping
from dopamine_cs.sweeps.records import Attempt, State, SweepFolder, last_lines

TRAIN = (sys.executable, "-m", "dopamine_cs.train")


@dataclasses.dataclass(frozen=True)
class Command:
    """All that it takes to train a prepared run, on any machine that sees its folder."""

    folder: pathlib.Path
    device: str
    import_folders: tuple[str, ...]
    program: tuple[str, ...] = dataclasses.field(default_factory=lambda: TRAIN)
    use_stored_code: bool = False


class Training:
    """Starts the command, with its output in the run's log, and records how it ends."""

    def __init__(self, command: Command, variables: Mapping[str, str] | None = None):
        self.folder = SweepFolder(command.folder)
        environment = {**os.environ, **(variables or {})}
        if command.import_folders:
            search = [*command.import_folders, environment.get("PYTHONPATH")]
            environment["PYTHONPATH"] = os.pathsep.join(filter(None, search))
        flags = {"base_dir": self.folder.path, "gin_files": self.folder.settings_file, "device": command.device}
        arguments = [f"--{name}={value}" for name, value in flags.items()]
        self.folder.record(Attempt(State.RUNNING))
        with self.folder.log_file.open("ab") as log:
            self._log_start = log.tell()
            self._process = subprocess.Popen(
                [*command.program, *arguments, *["--use_stored_code"] * command.use_stored_code],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def ask_to_stop(self) -> None:
        self._process.terminate()

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def conclude(self) -> Attempt:
        """Waits for the end."""
        status = self._process.wait()
        if status == cli.FINISHED:
            attempt = Attempt(State.FINISHED)
        elif status == cli.STOPPED or -status in stopping.SIGNALS:  # A signal may come before it listens.
            attempt = Attempt(State.STOPPED)
        else:
            attempt = Attempt(State.FAILED, self._cause(status))
        self.folder.record(attempt)
        return attempt

    def _cause(self, status: int) -> str:
        if status == -signal.SIGKILL:
            return "Killed by SIGKILL, which often means that memory ran out."
        if status < 0:
            return f"Killed by signal {-status} ({signal.strsignal(-status)})."
        lines = last_lines(self.folder.log_file, self._log_start)
        errors = [line.removeprefix(cli.ERROR_PREFIX) for line in lines if line.startswith(cli.ERROR_PREFIX)]
        return (errors or lines or [f"Exit status {status}."])[-1].strip()
