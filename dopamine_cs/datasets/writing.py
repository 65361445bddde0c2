"""Writes a data set a segment at a time, so that it takes bounded memory and goes on after a kill."""

import concurrent.futures
import contextlib
import dataclasses
import json
import pathlib
import shutil
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from dopamine_cs.base import files, locks
from dopamine_cs.base.errors import UserError
from dopamine_cs.config.descriptions import Description, over_uniform
from dopamine_cs.datasets import segments
from dopamine_cs.datasets.reading import UNFINISHED, Dataset
from dopamine_cs.datasets.segments import FORMAT, MANIFEST, Rows, SegmentBuilder
from dopamine_cs.environments import games
from dopamine_cs.hardware import devices
from dopamine_cs.replay import rows as plain

_BYTES_BESIDE_A_FRAME, _LEAST_TILED_BYTES = 15, 100
_IDENTITY = ("recipe", "seed", "source", "protocol")


class Supply(Protocol):
    description: Description  # Without what only the rows can tell.
    expected_rows: int

    def rows(self, start: int, state: Any) -> Iterator[Rows]:
        """From row `start` on. `state` is the snapshot that was taken there, or None."""

    def snapshot(self) -> Any:
        """Called between two segments."""


def write(folder: pathlib.Path, supply: Supply, on_rows: Callable[[int], None]) -> Dataset:
    """`on_rows` is told how many are done. The manifest comes last, so a data set is whole or does not open."""
    unfinished = folder / UNFINISHED
    if not (folder / MANIFEST).exists():
        if folder.exists() and not unfinished.exists() and any(folder.iterdir()):
            raise UserError(f"{folder} holds other files. Give --out a new or empty folder.")
        writer = _Writer(folder, supply)
        writer.require_room()
        try:
            with locks.held_or_refused(unfinished / "lock", UserError(f"Another process is collecting in {folder}.")):
                writer.run(on_rows)
        finally:
            if writer.is_abandoned:
                shutil.rmtree(unfinished, ignore_errors=True)
                with contextlib.suppress(OSError):
                    folder.rmdir()
    dataset = Dataset(folder)
    shutil.rmtree(unfinished, ignore_errors=True)
    _require_same(folder, dataclasses.asdict(dataset.description), supply.description)
    return dataset


class _Writer:
    def __init__(self, folder: pathlib.Path, supply: Supply):
        self._folder, self._supply, self._description = folder, supply, supply.description
        self._progress_file = folder / UNFINISHED / "progress.npz"
        self._entries: list[dict[str, Any]] = []
        self._builder: SegmentBuilder | None = None
        self.is_abandoned = False

    def require_room(self) -> None:
        data = self._description
        tiled = games.replay_budget(data.game) if games.is_atari(data.game) else _LEAST_TILED_BYTES
        row_bytes = tiled if data.is_tiled else plain.row_bytes(data.frame_shape, data.frame_dtype)
        row_bytes += _BYTES_BESIDE_A_FRAME
        nearest = next(path for path in (self._folder, *self._folder.parents) if path.exists())
        free = shutil.disk_usage(nearest).free + sum(path.stat().st_size for path in self._segment_files())
        if (needed := row_bytes * self._supply.expected_rows) > free:
            raise UserError(
                f"The data set needs about {needed / 1e9:,.1f} GB, but the disk of {self._folder} has "
                f"{free / 1e9:,.1f} GB free. --steps={int(free // row_bytes)} would fit."
            )

    def run(self, on_rows: Callable[[int], None]) -> None:
        if (self._folder / MANIFEST).exists():  # Another process has just finished it.
            return
        state = self._resume()
        try:
            self._take_all(self._supply.rows(sum(entry["rows"] for entry in self._entries), state), on_rows)
            self._finish()
        except UserError:  # The source is at fault, and a mended one would start afresh.
            self.is_abandoned = True
            for path in self._segment_files():
                path.unlink()
            raise

    def _resume(self) -> Any:
        """With damaged progress it starts afresh, which gives the same bytes."""
        with contextlib.suppress(files.DamagedFile, FileNotFoundError):
            progress = files.read_tree(self._progress_file)
            _require_same(self._folder, progress["description"], self._description)
            if all(files.sha256(self._folder / entry["file"]) == entry["sha256"] for entry in progress["segments"]):
                self._entries = progress["segments"]
                return progress["state"]
        for path in [*self._segment_files(), *self._folder.glob(".*.partial")]:
            path.unlink()
        return None

    def _take_all(self, supplied: Iterator[Rows], on_rows: Callable[[int], None]) -> None:
        """Where a core is spare, one piece is coded while the next is made."""
        done, size = sum(entry["rows"] for entry in self._entries), self._description.segment_rows
        on_rows(done)
        with concurrent.futures.ThreadPoolExecutor(1) as coder:
            coding = coder.submit(lambda: None)
            for rows in supplied:
                while count := min(len(rows.ends), size - done % size):
                    done += count
                    coding.result()
                    is_full = done % size == 0
                    coding = coder.submit(self._take, rows.part(0, count), is_full, is_full and self._supply.snapshot())
                    if devices.usable_cores() == 1:
                        coding.result()
                    rows = rows.part(count, len(rows.ends))
                on_rows(done)
            coding.result()

    def _take(self, rows: Rows, is_full: bool, state: Any) -> None:
        self._builder = self._builder or SegmentBuilder(self._description)
        self._builder.add(rows)
        if is_full:
            self._close_segment()
            progress = {"description": dataclasses.asdict(self._description), "segments": self._entries, "state": state}
            files.write_tree(self._progress_file, progress)

    def _close_segment(self) -> None:
        if self._builder:
            arrays: dict[str, Any] = self._builder.arrays()
            self._builder, path = None, self._folder / f"segment_{len(self._entries):05d}.npz"
            with files.atomic(path) as file:
                np.savez(file, allow_pickle=False, **arrays)
            entry = {"file": path.name, "sha256": files.sha256(path), "size": path.stat().st_size}
            self._entries.append(entry | segments.totals(arrays))

    def _finish(self) -> None:
        self._close_segment()
        entries, data = self._entries, self._description
        total: dict[str, Any] = {
            name: sum(entry[name] for entry in entries) for name in ("rows", "steps", "episodes", "reward", "size")
        }
        if not total["steps"]:
            raise UserError("The source holds no step of an episode whose start it has too.")
        mu = [probability for entry in entries for probability in entry["probability_range"] or ()]
        content = {name: value for name, value in vars(data).items() if name not in ("recipe", "seed", "source")}
        data = dataclasses.replace(
            data,
            **{name: total[name] for name in ("rows", "steps", "episodes")},
            has_final_observations=total["rows"] > total["steps"],
            total_reward=total["reward"],
            behaviour_range=over_uniform(min(mu), max(mu), data.num_actions) if mu else None,
            stored_bytes=total["size"],
            dictionary_bytes=sum(n for e in entries for name, n in e["bytes"].items() if name.startswith("new_")),
            digest=files.digest([content, [entry["sha256"] for entry in entries]])[:16],
        )
        manifest = {"format": FORMAT, "description": dataclasses.asdict(data), "segments": entries}
        files.write_sealed(self._folder / MANIFEST, manifest, indent=1)

    def _segment_files(self) -> list[pathlib.Path]:
        return list(files.numbered(self._folder, "segment_", ".npz").values())


def _require_same(folder: pathlib.Path, stored: dict[str, Any], wanted: Description) -> None:
    def flat(description: dict[str, Any]) -> dict[str, Any]:
        parts = json.loads(json.dumps({name: description[name] for name in _IDENTITY}))
        return {"seed": parts.pop("seed")} | {key: value for part in parts.values() for key, value in part.items()}

    then, now = flat(stored), flat(vars(wanted))
    if changed := [name for name in then | now if then.get(name) != now.get(name)]:
        lines = "".join(f"\n  {name}: {then.get(name)!r} there, {now.get(name)!r} now" for name in changed)
        what = "another data set, and none is ever changed" if stored["digest"] else "part of another data set"
        hint = " Its source has changed since." * ("fingerprint" in changed)
        hint += " --iteration picks the agent's earlier weights." * ("iteration" in changed)
        raise UserError(f"{folder} holds {what}.{hint} Choose another --out:{lines}")
