"""The rows of a data set, and how a segment's file holds them."""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import numpy as np

from dopamine_cs.config.descriptions import Description
from dopamine_cs.replay import rows as plain
from dopamine_cs.replay.tiles import TileEncoder, Tiling

FORMAT, MANIFEST = 1, "dataset.json"
GOES_ON, TERMINAL, CUT, FINAL = range(4)  # A row's `ends`. A FINAL row is no step: it has only an observation.
_MOST_ROWS, _MOST_BYTES = 100_000, 1 << 26


class Rows(NamedTuple):
    """Row n of a data set belongs to the lane n % lanes."""

    frames: np.ndarray
    first: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    ends: np.ndarray
    probabilities: np.ndarray  # [rows, actions], [rows, 1] for the taken action alone, or [rows, 0].

    def part(self, start: int, stop: int) -> "Rows":
        return Rows(*(column[start:stop] for column in self))


def rows_per_segment(shape: tuple[int, ...], dtype: str, is_tiled: bool, unit: int) -> int:
    """A multiple of `unit`."""
    most = _MOST_ROWS if is_tiled else min(_MOST_ROWS, _MOST_BYTES // plain.row_bytes(shape, dtype))
    return max(1, most // unit) * unit


class SegmentBuilder:
    """Codes frames as they come, so it never holds them whole. The result does not depend on how they were split."""

    def __init__(self, description: Description):
        self._description = description
        self._tiles = TileEncoder(Tiling(*description.frame_shape)) if description.is_tiled else None
        self._parts: list[dict[str, np.ndarray]] = []

    def add(self, rows: Rows) -> None:
        shape, lanes = self._description.frame_shape, self._description.lanes
        if self._tiles:
            ticks = rows.frames.reshape(-1, lanes if len(rows.frames) % lanes == 0 else 1, *shape)
            frames = self._tiles.encode(ticks)._asdict()
        else:
            frames = {"frames": plain.encode(rows.frames, shape, self._description.frame_dtype)}
        types = {"first": bool, "actions": np.uint8, "rewards": float, "ends": np.uint8, "probabilities": np.float32}
        self._parts.append(frames | {name: getattr(rows, name).astype(kind) for name, kind in types.items()})

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {name: np.concatenate([part[name] for part in self._parts]) for name in self._parts[0]}
        if (mu := arrays.pop("probabilities")).size:  # An epsilon-greedy policy has few distinct rows.
            changes = np.append(True, (mu[1:] != mu[:-1]).any(axis=1))
            distinct, numbers = np.unique(mu[changes].view(f"V{mu[0].nbytes}").ravel(), return_inverse=True)
            arrays["policies"] = distinct.view(np.float32).reshape(-1, mu.shape[1])
            arrays["policy"] = numbers[changes.cumsum() - 1].astype(np.uint32)
        return arrays


def totals(arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """What the manifest keeps of a segment."""
    is_step = arrays["ends"] != FINAL
    mu = arrays["policies"][np.unique(arrays["policy"][is_step])] if "policy" in arrays else np.empty(0)
    return {
        "rows": len(is_step),
        "steps": int(is_step.sum()),
        "episodes": int(arrays["first"][is_step].sum()),
        "reward": math.fsum(arrays["rewards"][is_step]),
        "probability_range": [float(mu[mu > 0].min()), float(mu.max())] if mu.size else None,
        "bytes": {name: array.nbytes for name, array in arrays.items()},
    }


@dataclasses.dataclass(frozen=True)
class Segment:
    description: Description
    start: int  # The number of its first row.
    arrays: dict[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.arrays["ends"])

    @property
    def coded_frames(self) -> dict[str, np.ndarray]:
        """As the replay's store takes them."""
        return {name: self.arrays[name] for name in ("new_tiles", "new_strips", "frames") if name in self.arrays}

    def frames(self, rows: np.ndarray) -> np.ndarray:
        shape, coded = self.description.frame_shape, self.arrays["frames"][rows]
        if self.description.is_tiled:
            return self._strips[coded].reshape(-1, *shape)
        return plain.decode(coded, shape, self.description.frame_dtype)

    def probabilities(self, rows: np.ndarray) -> np.ndarray:
        return self.arrays["policies"][self.arrays["policy"][rows]]

    def taken_probabilities(self) -> np.ndarray:
        columns = self.arrays["actions"] if self.description.behaviour == "all" else 0
        return self.arrays["policies"][self.arrays["policy"], columns]

    @functools.cached_property
    def _strips(self) -> np.ndarray:
        return Tiling(*self.description.frame_shape).strip_pixels(self.arrays["new_tiles"], self.arrays["new_strips"])
