"""Turns blocks of steps into chunks: the form in which the replay takes them and checkpoints keep them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dopamine_cs.replay.layout import Layout
from dopamine_cs.replay.tiles import TileEncoder
from dopamine_cs.steps import Steps

# Columns of `Chunk.marks`. The age is the number of earlier frames of the episode in the stack.
ACTION, AGE, TERMINAL, CUT = range(4)
# Columns of `Chunk.numbers`.
REWARD, BEHAVIOUR_PROBABILITY = range(2)


class Chunk(NamedTuple):
    """Consecutive frames of one segment."""

    start: int  # The number of the first frame.
    new_tiles: np.ndarray
    new_strips: np.ndarray
    frames: np.ndarray
    marks: np.ndarray  # uint8 [frames, 4]
    numbers: np.ndarray  # float32 [frames, 2]

    @property
    def end(self) -> int:
        return self.start + len(self.frames)


def merge(chunks: Sequence[Chunk]) -> Chunk:
    """One chunk from consecutive chunks of one segment."""
    return Chunk(chunks[0].start, *map(np.concatenate, list(zip(*chunks, strict=True))[1:]))


class ChunkEncoder:
    """Plain NumPy, and independent of the store, so that it can run beside the learner."""

    def __init__(self, layout: Layout):
        self._layout = layout
        self._tiles = TileEncoder(layout.tiling)
        self._encoded = 0
        self._last_age = np.full(layout.lanes, -1)

    def encode(self, block: Steps) -> Chunk:
        if self._encoded % self._layout.segment_frames == 0:
            self._tiles = TileEncoder(self._layout.tiling)
        ticks = np.arange(len(block.first))[:, None]
        episode_start = np.maximum.accumulate(np.where(block.first, ticks, -1 - self._last_age))
        # With a stack of one, the age must still tell first frames from the rest.
        age = np.minimum(ticks - episode_start, self._layout.stack_size)
        self._last_age = age[-1]
        chunk = Chunk(
            self._encoded,
            *self._tiles.encode(block.frame),
            marks=np.stack([block.action, age, block.terminal, block.cut], -1).astype(np.uint8).reshape(-1, 4),
            numbers=np.stack([block.reward, block.behaviour_probability], -1).astype(np.float32).reshape(-1, 2),
        )
        self._encoded = chunk.end
        return chunk

    def restore(self, newest_segment: Chunk) -> None:
        """Continues after `newest_segment`, which holds all of that segment so far."""
        self._tiles = TileEncoder(self._layout.tiling)
        self._tiles.restore(newest_segment.new_tiles, newest_segment.new_strips)
        self._encoded = newest_segment.end
        self._last_age = newest_segment.marks[-self._layout.lanes :, AGE].astype(np.int64)
