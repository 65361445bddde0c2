"""Checks someone else's log, and gives it as a data set's rows."""

import hashlib
import math
import os
import pathlib
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from dopamine_cs.base import files
from dopamine_cs.base.errors import UserError
from dopamine_cs.config import descriptions, settings
from dopamine_cs.config.descriptions import Description
from dopamine_cs.config.loading import TaskConfig
from dopamine_cs.datasets import dopamine_logs, minari_logs, segments
from dopamine_cs.datasets.logs import Log, Logged, refuse_any, require_among
from dopamine_cs.datasets.npz_logs import NpzLog
from dopamine_cs.datasets.segments import FINAL, GOES_ON, Rows
from dopamine_cs.environments import games
from dopamine_cs.environments.gymnasium_tasks import MAX_ACTIONS, MAX_OBSERVATION_SIZE

_SUM_TOLERANCE = 1e-3
_SMALLEST_SCREEN = 16
_EMULATORS_LIMIT = 100_000  # Frames, at which Dopamine stores a terminal.
_PIECE_BYTES = 1 << 24


def open_log(source: str) -> Log:
    path = pathlib.Path(os.path.abspath(os.path.expanduser(source)))
    if path.is_file():
        return NpzLog(path)
    for folder in path, path / "replay_logs", path / "checkpoints":
        if dopamine_logs.snapshots_in(folder):
            return dopamine_logs.DopamineLog(folder)
    is_id = not path.exists() and re.fullmatch(r"\w[\w/-]*-v\d+", source)
    if is_id and not (path := minari_logs.folder_of(source)).exists():
        raise UserError(f"Minari has no data set in {path}. `minari download {source}` fetches one.")
    for folder in path, path.parent:
        if (folder / "data/metadata.json").is_file() and path in (folder, folder / "data"):
            return minari_logs.MinariLog(folder)
    if not path.exists():
        raise UserError(f"There is no file or folder {source}.")
    raise UserError(f"{source} holds neither Dopamine's $store$_observation_ckpt.N.gz nor Minari's data/metadata.json.")


class Converting:
    def __init__(self, log: Log, config: TaskConfig | None, steps: int | None, seed: int | None):
        """Without `config`, the data set names no game."""
        self._log, self._steps, self.expected_rows = log, steps or math.inf, min(log.rows, steps or log.rows)
        if config:
            task, protocol = config.task, descriptions.protocol_of(config.values)
            _require_fit(log, config)
            actions, frame = task.num_actions, (task.frame_shape, task.frame_dtype, bool(task.tiled_bytes))
            limits = config.runner.max_steps_per_episode, _EMULATORS_LIMIT // task.frame_skip
            self._time_limits: tuple[int, ...] = (*limits, getattr(task, "max_steps_per_episode", 0))
        else:
            protocol, actions, frame = {settings.GAME: games.NO_GAME}, log.num_actions, _own_frame(log)
            self._time_limits = (settings.RunnerSettings.max_steps_per_episode,)
        self.description = Description(
            {"name": _masked(log.path.name, protocol), "place": _place(log, protocol), "steps": steps},
            seed,
            {"source": log.path.name, "fingerprint": _fingerprint(log)},
            protocol,
            actions,
            *frame,
            lanes=1,
            segment_rows=segments.rows_per_segment(*frame, unit=1),
            behaviour=log.behaviour,
            has_clipped_rewards=log.has_clipped_rewards,
        )

    def snapshot(self) -> Any:
        return None

    def rows(self, start: int, state: Any) -> Iterator[Rows]:
        rows = steps = 0
        has_ended = True
        for logged in self._pieces():
            is_step = logged.ends != FINAL
            count = int((steps + is_step.cumsum() <= self._steps).sum())
            if count and rows + count > start:
                first = np.append(has_ended, logged.ends[:-1] != GOES_ON) & is_step
                yield self._checked(logged, first).part(max(0, start - rows), count)
            rows, steps, has_ended = rows + count, steps + int(is_step.sum()), logged.ends[-1] != GOES_ON
            if count < len(is_step):
                break
        self._log.close()

    def _pieces(self) -> Iterator[Logged]:
        """Small enough even when each number has become a one-hot row."""
        size = max(1, _PIECE_BYTES // math.prod(self.description.frame_shape))
        for logged in self._log.read(self._time_limits):
            for start in range(0, len(logged.ends), size):
                yield Logged(*(c[start : start + size] if isinstance(c, np.ndarray) else c for c in logged))  # type: ignore[arg-type]

    def _checked(self, logged: Logged, first: np.ndarray) -> Rows:
        data, where, mu = self.description, logged.where, logged.probabilities
        actions = require_among(where, "actions", logged.actions, data.num_actions)
        refuse_any(where, "rewards", logged.rewards, ~(np.abs(logged.rewards) < 1e38), "a finite number")
        if mu is not None:
            name, taken = "behaviour_probabilities", mu[np.arange(len(mu)), actions * (data.behaviour == "all")]
            refuse_any(where, name, mu, ~((mu >= 0) & (mu <= 1 + _SUM_TOLERANCE)), "a probability")
            refuse_any(where, name, taken, taken < 1e-30, "possible for an action that was taken")
            if data.behaviour == "all":
                sums = mu.sum(axis=1, dtype=float)
                refuse_any(where, f"a row's sum of {name}", sums, np.abs(sums - 1) > _SUM_TOLERANCE, "1")
        mu = np.empty((len(actions), 0)) if mu is None else mu
        return Rows(self._frames(logged), first, actions, logged.rewards, logged.ends, mu)

    def _frames(self, logged: Logged) -> np.ndarray:
        shape, dtype, frames = self.description.frame_shape, np.dtype(self.description.frame_dtype), logged.frames
        if frames[0].size < math.prod(shape) or (self._log.num_states and dtype == np.bool_):
            return require_among(logged.where, "observations", frames.reshape(-1, 1), shape[0]) == np.arange(shape[0])
        with np.errstate(all="ignore"):
            cast = frames.astype(dtype, copy=False)
        if dtype.kind == "f":
            refuse_any(logged.where, "observations", frames, ~np.isfinite(cast), "a finite number")
        elif cast is not frames:
            refuse_any(logged.where, "observations", frames, cast != frames, f"of the game's type, {dtype}")
        return cast.reshape(-1, *shape)


def _squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)


def _require_fit(log: Log, config: TaskConfig) -> None:
    task, shape = config.task, _squeezed(log.shape)
    is_numbered = not shape and task.frame_dtype == "bool" and len(task.frame_shape) == 1
    if shape != _squeezed(task.frame_shape) and not is_numbered:
        raise UserError(
            f"{log.path} has observations of shape {log.shape}, but those of {config.game} have {task.frame_shape}. "
            "They must be single frames, not stacks. Give the settings that they were made with, or leave out --game."
        )
    if log.num_actions > task.num_actions or (log.behaviour == "all" and log.num_actions != task.num_actions):
        advice = " Try create_atari_environment.full_action_space = True." * games.is_atari(config.game)
        raise UserError(f"{log.path} has {log.num_actions} actions, but {config.game} has {task.num_actions}.{advice}")


def _own_frame(log: Log) -> tuple[tuple[int, ...], str, bool]:
    shape = (log.num_states,) if log.num_states else log.shape or (1,)
    if len(shape) > 3 or not 0 < math.prod(shape) <= MAX_OBSERVATION_SIZE or log.num_actions > MAX_ACTIONS:
        raise UserError(
            f"{log.path} has {log.num_actions} actions and observations of shape {shape}. The limits are "
            f"{MAX_ACTIONS} actions, 3 axes and {MAX_OBSERVATION_SIZE:,} numbers."
        )
    if log.dtype == np.uint8 and len(screen := _squeezed(shape)) == 2 and min(screen) >= _SMALLEST_SCREEN:
        return screen, "uint8", True
    return shape, "bool" if log.num_states else log.dtype.name, False


def _masked(text: str, protocol: dict[str, Any]) -> str:
    game = protocol[settings.GAME]
    names = "|".join(map(re.escape, (game, games.for_a_path(game), re.sub(r"^.*[:/]|-v\d+$", "", game))))
    seeded = re.sub(r"seed[_=-]?\d+|(?<=/)\d+(?=/|\.npz$|$)|^\d+(?=\.npz$|$)", "{seed}", text)
    return re.sub(rf"(?<![a-z])({names})(?![a-z])", "{game}", seeded, flags=re.IGNORECASE)


def _place(log: Log, protocol: dict[str, Any]) -> str:
    """A log says nothing of how it was made, so only those whose paths differ in game and seed alone count as alike."""
    return files.digest(_masked(str(log.path), protocol))[:8]


def _fingerprint(log: Log) -> str:
    """A compressed file ends with a checksum of all that it holds, so this need not read them whole."""
    found = hashlib.sha256()
    for path in log.files:
        with path.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(0, size - (1 << 16)))
            found.update(str(size).encode() + file.read())
    return found.hexdigest()[:16]
