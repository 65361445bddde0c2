"""Tile-coded frames on the training device."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import tensorflow as tf

from dopamine_cs.base.steps import Chunk
from dopamine_cs.hardware.compiling import fused
from dopamine_cs.replay.layout import Layout
from dopamine_cs.replay.stores import ObservationStore
from dopamine_cs.replay.tables import Pool, Table
from dopamine_cs.replay.tiles import TileEncoder, Tiling


class TileStore(ObservationStore):
    """Games split their bytes very differently between tiles and strips, so the first segment decides that."""

    def __init__(self, layout: Layout, xla: bool, free_bytes: Callable[[], float]):
        self._layout = layout
        self._tiling = tiling = Tiling(*layout.frame_shape)
        self._encoder = TileEncoder(tiling)
        one_segment = layout.dictionary_bytes * layout.segment_frames / (layout.capacity + layout.segment_frames)
        self._is_reserved = False
        self._tiles = Pool(one_segment, tiling.tile_bytes, tf.uint8, xla, free_bytes)
        self._strips = Pool(one_segment, tiling.tiles_per_strip, tf.uint32, xla, free_bytes)
        self._frames = Table(layout.capacity, tiling.strips_per_frame, tf.uint32, xla)

    @staticmethod
    def slot_bytes(layout: Layout) -> int:
        return 4 * Tiling(*layout.frame_shape).strips_per_frame

    @property
    def allocation(self) -> object:  # type: ignore[override]
        return self._tiles.table.rows, self._strips.table.rows

    def encode(self, start: int, frames: np.ndarray) -> dict[str, np.ndarray]:
        if start % self._layout.segment_frames == 0:
            self._encoder = TileEncoder(self._tiling)
        return self._encoder.encode(frames)._asdict()

    def resume(self, newest_segment: Chunk) -> None:
        self._encoder.restore(newest_segment.arrays["new_tiles"], newest_segment.arrays["new_strips"])

    def reserve(self) -> None:
        """Takes the whole budget, split as the frames so far have split theirs."""
        self._is_reserved, used = True, self.shared_bytes
        for pool in self._tiles, self._strips:
            pool.reserve(self._layout.dictionary_bytes * pool.bytes_in_use / used)

    def reserve_for(self, segments: Sequence[Mapping[str, int]]) -> None:
        self._is_reserved = True
        for pool, name in (self._tiles, "new_tiles"), (self._strips, "new_strips"):
            pool.reserve(sum(sizes[name] + pool.page_bytes for sizes in segments))

    def add(self, chunk: Chunk, slots: np.ndarray) -> None:
        layout = self._layout
        segments_in_use = (chunk.start - layout.oldest_segment_start(chunk.end)) // layout.segment_frames + 1
        if chunk.start % layout.segment_frames == 0 and self.shared_bytes and not self._is_reserved:
            self.reserve()
        for pool in self._tiles, self._strips:
            if chunk.start % layout.segment_frames == 0:
                pool.open_segment()
            pool.keep_newest_segments(segments_in_use)
        self._tiles.append(chunk.arrays["new_tiles"])
        self._strips.append(self._tiles.addresses(chunk.arrays["new_strips"]))
        self._frames.write(slots, self._strips.addresses(chunk.arrays["frames"]))
        self.shared_bytes = self._tiles.bytes_in_use + self._strips.bytes_in_use

    def gather(self, slots: tf.Tensor, visible: tf.Tensor) -> tf.Tensor:
        strips = tf.where(visible[..., None], tf.cast(self._frames.read(slots), tf.int32), 0)
        stacks = _assemble(self._tiles.table.read(self._strips.table.read(strips)), self._tiling)
        stacks = tf.squeeze(stacks, -1) if stacks.shape[-1] == 1 else stacks
        return tf.bitcast(stacks, tf.uint8) if stacks.dtype == tf.uint32 else stacks


@fused
def _assemble(tiles: tf.Tensor, tiling: Tiling) -> tf.Tensor:
    """[batch, stack, strips, tiles, bytes] -> [batch, height, width, stack]. A stack of four becomes one uint32."""
    if tiles.shape[1] == 4:  # A CPU moves words over twice as fast as their bytes.
        tiles = sum(tf.cast(tiles[:, frame, None], tf.uint32) * 256**frame for frame in range(4))
    tiles = tf.reshape(tiles, [*tiles.shape[:-1], tiling.tile_height, tiling.tile_width])
    return tf.reshape(tf.transpose(tiles, [0, 2, 4, 3, 5, 1]), [-1, tiling.height, tiling.width, tiles.shape[1]])
