"""A run's folder: what is in it, who may write to it, and whether given settings continue it."""

import contextlib
import itertools
import json
import os
import pathlib
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Any

from dopamine_cs.errors import UserError
from dopamine_cs.runs import files, gin_reader, locks
from dopamine_cs.runs.checkpoints import Checkpoints
from dopamine_cs.runs.weights import WeightFiles

if TYPE_CHECKING:
    from dopamine_cs.runs.config import Config

CONFIG_HEADER = "# Every setting of this run, written by dopamine_cs"
# These change no result.
FREE_SETTINGS = ("Emulators.num_threads", "CovariateShiftAgent.replay_bytes_per_frame")
LENGTH_SETTING = "Runner.num_iterations"
_LOCK_ATTEMPTS = 10
# What runs that were stored before each of these settings existed did, for readers that cannot ask the code.
_LATER_SETTINGS = {"CovariateShiftAgent.weight_averaging_period": 0, "SmallNetwork.filters": 16}


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]):
        self.path = pathlib.Path(os.path.expanduser(path))
        self.config_file = self.path / "config.gin"
        self.metrics_file = self.path / "metrics.jsonl"
        self.logs = self.path / "logs"
        self.checkpoints = Checkpoints(self.path / "checkpoints")
        self.weights = WeightFiles(self.path / "checkpoints" / "weights")
        self._lock_file = self.path / ".lock"

    def holds_run(self) -> bool:
        return self.config_file.is_file() and CONFIG_HEADER.encode() in self.config_file.read_bytes()

    def stored_values(self) -> dict[str, Any]:
        values = gin_reader.read_values(self.config_file)
        return values | unrecorded_settings(values)

    def rows(self) -> list[dict[str, Any]]:
        """The metrics of each finished iteration."""
        lines = self.metrics_file.read_text("utf-8-sig").splitlines() if self.metrics_file.exists() else []
        try:
            return [json.loads(line) for line in lines if line.strip()]
        except json.JSONDecodeError as error:
            raise UserError(f"{self.metrics_file} has a line that is not JSON: {error.doc[:80]}") from None

    def is_in_use(self) -> bool:
        return locks.is_held(self._lock_file)

    def require_compatible(self, config: "Config") -> None:
        """Refuses unless `config` starts a run here or continues the one that is here. Writes nothing."""
        nearest = next(path for path in (self.path, *self.path.absolute().parents) if path.exists())
        if not nearest.is_dir():
            raise UserError(f"{self.path} cannot hold a run, because {nearest} is not a folder.")
        if not self.holds_run():
            for path in (self.config_file, self.metrics_file, self.logs, self.checkpoints.folder):
                if path.exists():
                    raise UserError(f"{path} exists, and is not from a run that can go on. Choose another --base_dir.")
            return
        defaults = config.defaults
        stored = defaults | self.stored_values()  # A setting that is newer than the run had its default.
        changes = [
            f"  {name}: {stored.get(name)!r} in the run, {value!r} now"
            for name, value in config.values.items()
            if stored.get(name) != value
            and name not in FREE_SETTINGS
            and not (name == LENGTH_SETTING and value > stored[name])
        ]
        if changes:
            heading = f"{self.path} holds a run with other settings. Use them, or choose another --base_dir:"
            raise UserError("\n".join([heading, *changes]))

    @contextlib.contextmanager
    def claimed(self, config: "Config") -> Iterator[None]:
        """The sole right to write here. The system frees it when the process ends, however it ends."""
        self.require_compatible(config)
        attempts = itertools.count(1)

        def give_up_soon() -> None:  # `is_in_use` holds the lock for an instant.
            if next(attempts) >= _LOCK_ATTEMPTS:
                raise UserError(f"Another process is training in {self.path}.")

        with locks.held(self._lock_file, give_up_soon):
            self.require_compatible(config)
            yield

    def write_config(self, config: "Config", device: str) -> None:
        if not self.holds_run() or self.stored_values() != config.values:
            files.write_text(self.config_file, f"{config.text()}\n# Device: {device}\n")


def unrecorded_settings(recorded: Collection[str]) -> dict[str, Any]:
    owners = {name.rpartition(".")[0] for name in recorded}
    missing = (name for name in _LATER_SETTINGS if name not in recorded)
    return {name: _LATER_SETTINGS[name] for name in missing if name.rpartition(".")[0] in owners}
