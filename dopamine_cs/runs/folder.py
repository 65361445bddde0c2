"""A run's folder: what is in it, who may write to it, and whether given settings continue it."""

import contextlib
import dataclasses
import hashlib
import json
import os
import pathlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from dopamine_cs.base import files, locks
from dopamine_cs.base.checkpoints import Checkpoints
from dopamine_cs.base.errors import UserError
from dopamine_cs.config import gin_reader, migration, origin, sources
from dopamine_cs.config.origin import UNRECORDED, Fixed, Origin
from dopamine_cs.config.settings import DATA_DIGEST, DATASET, GAME, INIT_DIGEST, LENGTH, WITHOUT_EFFECT
from dopamine_cs.environments import games
from dopamine_cs.runs import code_choice
from dopamine_cs.runs.weights import WeightFiles

if TYPE_CHECKING:
    from dopamine_cs.config.loading import Config


def fixed_in(file: pathlib.Path) -> Fixed | None:
    """Of the run whose settings the file holds."""
    recorded = origin.read(file)
    if recorded is None or recorded.format > 1:
        return recorded.fixed if recorded else None
    values = gin_reader.read_values(file)
    try:
        return migration.fixed(values, games.num_actions(values[GAME]))
    except (KeyError, TypeError):  # The file was edited, and comparing the settings will say how.
        return None


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]):
        self.path = pathlib.Path(os.path.expanduser(path))
        self.config_file = self.path / "config.gin"
        self.metrics_file = self.path / "metrics.jsonl"
        self.baselines_file = self.path / "baselines.json"
        self.logs = self.path / "logs"
        self.receipts = self.path / "checkpoints" / "loggers"
        self.checkpoints = Checkpoints(self.path / "checkpoints")
        self.weights = WeightFiles(self.path / "checkpoints" / "weights")
        self.behaviour_file = self.path / "checkpoints" / "behaviour.npz"
        self.stored_code = self.path / code_choice.STORED_CODE
        self.launch_folder = (self.path / code_choice.LAUNCH_SETTINGS).parent
        self._lock_file = self.path / ".lock"

    def holds_run(self) -> bool:
        return self.origin() is not None

    def origin(self) -> Origin | None:
        return origin.read(self.config_file)

    def required_origin(self) -> Origin:
        if not (recorded := self.origin()):
            raise UserError(f"{self.path} is not a run's folder: it has no config.gin that dopamine_cs wrote.")
        return recorded

    def fixed(self) -> Fixed | None:
        return fixed_in(self.config_file)

    def stored_values(self) -> dict[str, Any]:
        return migration.values(gin_reader.read_values(self.config_file), (self.origin() or Origin()).format)

    def rows(self) -> list[dict[str, Any]]:
        """The metrics of each finished iteration."""
        lines = self.metrics_file.read_text("utf-8-sig").splitlines() if self.metrics_file.exists() else []
        try:
            return [json.loads(line) for line in lines if line.strip()]
        except json.JSONDecodeError as error:
            raise UserError(f"{self.metrics_file} has a line that is not JSON: {error.doc[:80]}") from None

    def is_in_use(self) -> bool:
        return locks.is_held(self._lock_file)

    def finished_iterations(self) -> int:
        """As its results show. In a damaged or half-copied folder that can be more than the checkpoint holds."""
        lines = self.metrics_file.read_bytes().split(b"\n") if self.metrics_file.exists() else []
        # An iteration's weights are written before it has finished.
        logs, weights = files.numbered(self.logs, "log_"), self.weights.iterations()
        return max(sum(b"}" in line for line in lines), max(logs, default=-1) + 1, max(weights, default=0))

    def require_compatible(self, config: "Config") -> None:
        """Refuses unless `config` starts a run here or continues the one that is here. Writes nothing."""
        if not (recorded := self.origin()):
            ours = [self.config_file, self.metrics_file, self.logs, self.checkpoints.folder]
            was_claimed = self.launch_folder.exists() or sources.read_copy(self.stored_code) == config.code.sources
            for path in ours if was_claimed else [*ours, self.stored_code]:
                if os.path.lexists(path):
                    raise UserError(f"{path} exists, and is not from a run that can go on. Choose another --base_dir.")
            return
        stored = self.stored_values()
        if migration.OLD_QUANTILE_TARGET in stored:
            raise UserError(
                f"{self.path} was trained with the quantile model's old target, whose ratios shrink with each step "
                "of an episode, so it cannot continue. It still loads, evaluates and reports. "
                "Choose another --base_dir."
            )
        if (now := config.values.get(DATA_DIGEST)) != (then := stored.get(DATA_DIGEST)):
            was = f"the data set {stored.get(DATASET)} (digest {then})" if then else "its own play"
            given = f"{config.values[DATASET]} holds other data (digest {now})" if now else "no --dataset is given"
            raise UserError(f"{self.path} learns from {was}, but {given}. Use that, or choose another --base_dir.")
        changes = [
            f"  {name}: {stored.get(name)!r} in the run, {value!r} now"
            + f" (it cannot fall below the {self.finished_iterations()} that have finished)" * (name == LENGTH)
            for name, value in {INIT_DIGEST: config.values.get(INIT_DIGEST), **config.values}.items()
            if (stored[name] if name in stored else migration.inherited(name)) != value
            and (name not in WITHOUT_EFFECT or (name == LENGTH and config.values[name] < self.finished_iterations()))
        ]
        if not self.accepts_code(config) and (self.checkpoints.serials() or self.finished_iterations()):
            differing = sources.differing(config.code.sources, sources.read_copy(self.stored_code))
            heading = f"{self.path} holds a run of other code than would be imported now. It differs in {differing}."
            advice = "Undo the change, or choose another --base_dir."
            advice += f" {code_choice.USE_STORED_CODE}" * bool(recorded.code)
            raise UserError("\n".join([f"{heading} {advice}", *changes]))
        if changes:
            heading = f"{self.path} holds a run with other settings. Use them, or choose another --base_dir:"
            raise UserError("\n".join([heading, *changes]))

    def accepts_code(self, config: "Config") -> bool:
        return (self.origin() or config.origin).code in (config.origin.code, UNRECORDED)

    @contextlib.contextmanager
    def claimed(self, config: "Config") -> Iterator[None]:
        """The sole right to write here. The system frees it when the process ends, however it ends."""
        self.require_compatible(config)
        with locks.held_or_refused(self._lock_file, UserError(f"Another process is training in {self.path}.")):
            self.require_compatible(config)
            yield

    def write_config(self, config: "Config", device: str) -> None:
        """A run keeps the version, the name and the digest that it began with."""
        self.keep_code(config)
        recorded = self.origin()
        begun = recorded or config.origin
        kept = dataclasses.replace(config.origin, version=begun.version, method=begun.method, code=begun.code)
        kept = dataclasses.replace(kept, data=begun.data)  # The same data may come with another recipe.
        if kept != recorded or self.stored_values() != config.values:
            files.write_text(self.config_file, f"{config.text(kept)}\n# Device: {device}\n")

    def keep_code(self, config: "Config") -> None:
        """Call it after `require_compatible`, which accepts other code only if the run has saved nothing."""
        if not self.accepts_code(config):
            self.config_file.unlink()
            self.behaviour_file.unlink(missing_ok=True)
        if (self.origin() or config.origin).code != UNRECORDED:
            sources.write_copy(self.stored_code, config.code.sources)

    def set_aside_results(self, first_iteration: int) -> pathlib.Path:
        """Copies what continuing from before `first_iteration` will replace, and returns the copy's folder."""
        later_weights = [self.weights.path(i) for i in self.weights.iterations() if i >= first_iteration]
        paths = [path for path in (self.metrics_file, *self.logs.glob("log_*"), *later_weights) if path.is_file()]
        digest = hashlib.sha256(paths[0].read_bytes()).hexdigest()[:8]
        folder = self.checkpoints.folder / "superseded" / f"{self.finished_iterations()}_iterations_{digest}"
        for path in paths:
            if not (folder / path.name).exists():
                with files.atomic(folder / path.name) as copy:
                    copy.write(path.read_bytes())
        return folder
