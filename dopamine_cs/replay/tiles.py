"""Lossless frame coding on the host: a frame is strips, a strip is tiles, and each is kept once."""

import dataclasses
import itertools
from typing import NamedTuple

import numpy as np


@dataclasses.dataclass(frozen=True)
class Tiling:
    """How a frame is cut. An 84x84 frame has 21 strips, each of 7 tiles of 4x12 pixels."""

    height: int
    width: int

    @property
    def tile_height(self) -> int:
        return _largest_divisor(self.height, at_most=4)

    @property
    def tile_width(self) -> int:
        return _largest_divisor(self.width, at_most=12)

    @property
    def tile_bytes(self) -> int:
        return self.tile_height * self.tile_width

    @property
    def strips_per_frame(self) -> int:
        return self.height // self.tile_height

    @property
    def tiles_per_strip(self) -> int:
        return self.width // self.tile_width

    def strip_pixels(self, tiles: np.ndarray, strips: np.ndarray) -> np.ndarray:
        """Each strip's rows of pixels, end to end, from its tile numbers [strips, tiles_per_strip]."""
        pixels = tiles[strips].reshape(-1, self.tiles_per_strip, self.tile_height, self.tile_width)
        return pixels.swapaxes(1, 2).reshape(-1, self.tile_height * self.width)


class Encoded(NamedTuple):
    """Frames in terms of one encoder's dictionaries, which number entries in order of arrival."""

    new_tiles: np.ndarray  # uint8 [tiles, tile_bytes]
    new_strips: np.ndarray  # uint32 [strips, tiles_per_strip]: tile numbers.
    frames: np.ndarray  # uint32 [frames, strips_per_frame]: strip numbers.


class TileEncoder:
    """The dictionaries of one segment of frames. Keys are the pixels, so a match is exact."""

    def __init__(self, tiling: Tiling):
        self._tiling = tiling
        self._tiles: dict[bytes, int] = {}
        self._strips: dict[bytes, int] = {}

    def encode(self, frames: np.ndarray) -> Encoded:
        """Encodes uint8 frames of shape [ticks, lanes, height, width]."""
        tiling = self._tiling
        strips = frames.reshape(*frames.shape[:2], tiling.strips_per_frame, -1)

        # Most strips equal the same lane's a tick earlier, and need no look-up.
        changed = np.ones(strips.shape[:3], bool)
        changed[1:] = (strips[1:] != strips[:-1]).any(axis=-1)
        numbers = np.zeros(changed.shape, np.uint32)
        numbers[changed], new_strips = _number(strips[changed], self._strips)
        last_change = np.maximum.accumulate(changed * np.arange(len(frames))[:, None, None])
        numbers = np.take_along_axis(numbers, last_change, axis=0)

        tiles = new_strips.reshape(-1, tiling.tile_height, tiling.tiles_per_strip, tiling.tile_width)
        tile_numbers, new_tiles = _number(tiles.swapaxes(1, 2).reshape(-1, tiling.tile_bytes), self._tiles)
        return Encoded(
            new_tiles,
            tile_numbers.reshape(-1, tiling.tiles_per_strip),
            numbers.reshape(-1, tiling.strips_per_frame),
        )

    def restore(self, tiles: np.ndarray, strips: np.ndarray) -> None:
        """Fills an empty encoder with everything that another one has emitted."""
        pixels = self._tiling.strip_pixels(tiles, strips)
        self._tiles.update(zip(_as_keys(tiles), itertools.count()))
        self._strips.update(zip(_as_keys(pixels), itertools.count()))


def _number(rows: np.ndarray, dictionary: dict[bytes, int]) -> tuple[np.ndarray, np.ndarray]:
    """Each row's number in `dictionary`, and the rows that had to be added to it."""
    known = len(dictionary)
    numbers = np.array([dictionary.setdefault(key, len(dictionary)) for key in _as_keys(rows)], np.uint32)
    unseen = np.flatnonzero(numbers >= known)
    _, first_occurrence = np.unique(numbers[unseen], return_index=True)
    return numbers, rows[unseen[first_occurrence]]


def _as_keys(rows: np.ndarray) -> list[bytes]:
    return np.ascontiguousarray(rows).view(f"V{rows.shape[1]}").ravel().tolist()


def _largest_divisor(number: int, at_most: int) -> int:
    return max(divisor for divisor in range(1, at_most + 1) if number % divisor == 0)
