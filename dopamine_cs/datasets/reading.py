"""A finished data set, read a segment at a time. It needs no TensorFlow."""

import concurrent.futures
import dataclasses
import hashlib
import io
import os
import pathlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dopamine_cs.base import files
from dopamine_cs.base.errors import UserError
from dopamine_cs.config.descriptions import Description
from dopamine_cs.datasets.segments import CUT, FINAL, FORMAT, GOES_ON, MANIFEST, TERMINAL, Segment

UNFINISHED = ".unfinished"
_Piece = tuple[Segment, np.ndarray]  # Rows of one episode.


@dataclasses.dataclass(frozen=True)
class Episode:
    observations: np.ndarray  # [T, ...]: what each action was chosen from, unstacked.
    actions: np.ndarray
    rewards: np.ndarray
    behaviour_probabilities: np.ndarray | None  # [T, actions], or [T] if only the taken action's is known.
    final_observation: np.ndarray | None
    terminated: bool  # False if it was cut.

    def __len__(self) -> int:
        return len(self.actions)


class Dataset:
    def __init__(self, folder: str | os.PathLike[str]):
        self.folder = pathlib.Path(os.path.expanduser(folder))
        if not (self.folder / MANIFEST).is_file():
            cause = f"it has no {MANIFEST}. `collect --source` converts other formats"
            if (self.folder / UNFINISHED).is_dir():
                cause = "it is unfinished. Run its collect command again"
            raise UserError(f"There is no data set in {folder}: {cause if self.folder.exists() else 'no such folder'}.")
        try:
            manifest = files.read_sealed(self.folder / MANIFEST, FORMAT)
        except files.DamagedFile as damage:
            raise self._changed(str(damage)) from None
        self.description = Description(**manifest["description"])
        self.entries: list[dict[str, Any]] = manifest["segments"]
        for entry in self.entries:
            if not (path := self.folder / entry["file"]).is_file() or path.stat().st_size != entry["size"]:
                raise self._changed(f"{entry['file']} is missing or has another size")

    def __repr__(self) -> str:
        data = self.description
        mu = {"all": "of every action", "taken": "of the taken action", "unknown": "not recorded"}[data.behaviour]
        rewards = "clipped" if data.has_clipped_rewards else "unclipped"
        return (
            f"{data.game} ({data.label}): {data.steps:,} steps in {data.episodes:,} episodes, "
            f"{data.num_actions} actions, {data.stored_bytes / 1e6:,.1f} MB, digest {data.digest}\n"
            f"  Rewards: {rewards}, {data.total_reward / data.episodes:,.2f} an episode. Behaviour's probabilities: "
            f"{mu}. Final observations: {'kept' if data.has_final_observations else 'none'}."
        )

    def episodes(self) -> Iterator[Episode]:
        """One at a time, in the order in which they ended."""
        lanes = self.description.lanes
        unfinished: dict[int, list[_Piece]] = {}
        for segment in self.segments():
            ended = []
            for lane in range(min(lanes, len(segment))):
                rows = np.arange(lane, len(segment), lanes)
                rest, *others = np.split(rows, np.flatnonzero(segment.arrays["first"][rows]))
                pieces = unfinished.get(lane, []) + [(segment, rest)] * bool(len(rest))
                for rows in others:
                    ended.append((rows[0], pieces))
                    pieces = [(segment, rows)]
                unfinished[lane] = pieces
            yield from filter(None, (_episode(pieces) for _, pieces in sorted(ended, key=lambda item: item[0])))
        yield from filter(None, map(_episode, unfinished.values()))

    def segments(self, rows: int | None = None) -> Iterator[Segment]:
        """Of the first `rows`, each checked against its checksum. Episodes still under way at their end are cut."""
        data = self.description
        rows = min(rows or data.rows, data.rows)
        starts = range(0, rows, data.segment_rows)
        with concurrent.futures.ThreadPoolExecutor(1) as reader:
            coming = reader.submit(self._read, self.entries[0])
            for index, start in enumerate(starts):
                arrays = coming.result()
                if index + 1 < len(starts):
                    coming = reader.submit(self._read, self.entries[index + 1])
                for name in arrays.keys() - {"new_tiles", "new_strips", "policies"}:
                    arrays[name] = arrays[name][: rows - start]
                last = arrays["ends"][max(0, rows - data.lanes - start) :]
                last[last == GOES_ON] = CUT
                yield Segment(data, start, arrays)

    def _read(self, entry: dict[str, Any]) -> dict[str, np.ndarray]:
        content = (self.folder / entry["file"]).read_bytes()
        if hashlib.sha256(content).hexdigest() != entry["sha256"]:
            raise self._changed(f"{entry['file']} does not match its checksum")
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            return dict(arrays)

    def _changed(self, cause: str) -> UserError:
        return UserError(f"The data set {self.folder} was changed or damaged: {cause}. Copy it again, or collect anew.")


def _episode(pieces: Sequence[_Piece]) -> Episode | None:
    def joined(name: str) -> np.ndarray:
        return np.concatenate([segment.arrays[name][rows] for segment, rows in pieces])

    if not pieces or not (steps := int(((ends := joined("ends")) != FINAL).sum())):
        return None
    frames, behaviour = np.concatenate([s.frames(rows) for s, rows in pieces]), pieces[0][0].description.behaviour
    mu = None if behaviour == "unknown" else np.concatenate([s.probabilities(rows) for s, rows in pieces])[:steps]
    return Episode(
        observations=frames[:steps],
        actions=joined("actions")[:steps].astype(np.int64),
        rewards=joined("rewards")[:steps],
        behaviour_probabilities=mu[:, 0] if mu is not None and behaviour == "taken" else mu,
        final_observation=frames[steps] if steps < len(frames) else None,
        terminated=bool(ends[steps - 1] == TERMINAL),
    )
