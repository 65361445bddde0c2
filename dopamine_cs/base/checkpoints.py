"""Atomic, incremental checkpoints. docs/runs.md describes the format."""

import pathlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from dopamine_cs.base import files
from dopamine_cs.base.errors import RunError
from dopamine_cs.base.files import FORMAT, DamagedFile
from dopamine_cs.base.steps import Chunk

Manifest = dict[str, Any]


class Checkpoints:
    """A checkpoint exists once its manifest does. The newest two that are known to be good are kept."""

    def __init__(self, folder: pathlib.Path):
        self.folder = folder
        self._current: Manifest | None = None

    def serials(self) -> list[int]:
        """Newest first."""
        return list(reversed(files.numbered(self.folder, "manifest_", ".json")))

    def save(
        self,
        state: Any,
        summary: dict[str, Any],
        new_chunks: Sequence[Chunk],
        oldest_step: int,
        attached: Sequence[pathlib.Path] = (),
    ) -> int:
        """Earlier chunks stay, from `oldest_step` on. `summary` goes in the manifest, which also covers `attached`."""
        serial = max(self.serials(), default=0) + 1
        state_file = self.folder / f"state_{serial}.npz"
        files.write_tree(state_file, state)
        replay = [entry for entry in (self._current or {}).get("replay", []) if entry["start"] >= oldest_step]
        for chunk in new_chunks:
            chunk_file = self.folder / "replay" / f"frames_{chunk.start}_{chunk.end}.npz"
            files.write_tree(chunk_file, {"start": chunk.start, **chunk.arrays})
            replay.append(self._entry(chunk_file) | {"start": chunk.start})
        manifest = {
            "format": FORMAT,
            "serial": serial,
            "summary": summary,
            "state": self._entry(state_file),
            "attached": [self._entry(file) for file in attached],
            "replay": replay,
        }
        files.write_sealed(self._manifest_path(serial), manifest)
        previous, self._current = self._current, manifest
        self._keep_only([manifest, *filter(None, [previous])])
        return serial

    def verified(self, serial: int, needs_replay: Callable[[dict[str, Any]], bool] = lambda summary: True) -> Manifest:
        """A manifest, after checking it and the files that it names."""
        manifest = files.read_sealed(self._manifest_path(serial))
        replay = manifest["replay"] if needs_replay(manifest["summary"]) else []
        for entry in (manifest["state"], *manifest["attached"], *replay):
            file = self.folder / entry["file"]
            if not file.is_file():
                raise DamagedFile(f"{entry['file']} is missing")
            if files.sha256(file) != entry["sha256"]:
                raise DamagedFile(f"{entry['file']} does not match its checksum")
        return manifest

    def newest_usable(
        self, needs_replay: Callable[[dict[str, Any]], bool], warn: Callable[[str], None]
    ) -> Manifest | None:
        """None if nothing has been saved yet."""
        faults: list[str] = []
        for serial in self.serials():
            try:
                manifest = self.verified(serial, needs_replay)
            except DamagedFile as damage:
                faults.append(f"checkpoint {serial}: {damage}")
                continue
            if faults:
                warn(f"Falling back to checkpoint {serial}, because of damage to {'; '.join(faults)}.")
            return manifest
        if faults:
            raise RunError(
                f"No checkpoint in {self.folder} is usable ({'; '.join(faults)}). Nothing was deleted. Restore "
                "the files from a backup, or start again with another --base_dir."
            )
        return None

    def resume(self, manifest: Manifest) -> tuple[Any, Iterator[Chunk]]:
        """The state and the chunks that were saved. The next save builds on them."""
        self._current = manifest
        trees = (files.read_tree(self.folder / entry["file"]) for entry in manifest["replay"])
        return files.read_tree(self.folder / manifest["state"]["file"]), (Chunk(t.pop("start"), t) for t in trees)

    def _manifest_path(self, serial: int) -> pathlib.Path:
        return self.folder / f"manifest_{serial}.json"

    def _entry(self, path: pathlib.Path) -> dict[str, Any]:
        return {"file": path.relative_to(self.folder).as_posix(), "sha256": files.sha256(path)}

    def _keep_only(self, manifests: Sequence[Manifest]) -> None:
        kept = {self._manifest_path(manifest["serial"]) for manifest in manifests}
        kept |= {self.folder / entry["file"] for m in manifests for entry in (m["state"], *m["replay"])}
        # Manifests go first, so that none ever names a deleted file.
        for pattern in ("manifest_*.json", "state_*.npz", "replay/frames_*.npz", "**/.*.partial"):
            for path in set(self.folder.glob(pattern)) - kept:
                path.unlink()
