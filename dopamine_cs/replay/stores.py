"""How a replay holds its observations."""

import abc
import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import tensorflow as tf

from dopamine_cs.base.steps import Chunk, stack_frames
from dopamine_cs.hardware.compiling import fused
from dopamine_cs.replay import rows
from dopamine_cs.replay.tables import Table

if TYPE_CHECKING:
    from dopamine_cs.replay.layout import Layout

_BITS = np.packbits(np.eye(8, dtype=bool), axis=1).ravel()


class ObservationStore(abc.ABC):
    shared_bytes = 0  # In use beyond the slots.
    allocation: object = None  # Changes when the store grows. Functions compiled before that read the old tables.

    @abc.abstractmethod
    def __init__(self, layout: "Layout", xla: bool, free_bytes: Callable[[], float]): ...

    @staticmethod
    @abc.abstractmethod
    def slot_bytes(layout: "Layout") -> int: ...

    @abc.abstractmethod
    def encode(self, start: int, frames: np.ndarray) -> dict[str, np.ndarray]:
        """A block's frames [ticks, lanes, ...] as the arrays to add and to save. `start` numbers the first."""

    @abc.abstractmethod
    def add(self, chunk: Chunk, slots: np.ndarray) -> None: ...

    @abc.abstractmethod
    def gather(self, slots: tf.Tensor, visible: tf.Tensor) -> tf.Tensor:
        """States from slots [batch, stack], with zeros where not `visible`."""

    def resume(self, newest_segment: Chunk) -> None:  # noqa: B027
        """Prepares to encode after a segment that was restored."""

    def reserve(self) -> None:  # noqa: B027
        """Takes now all the memory that it expects to need."""

    def reserve_for(self, segments: Sequence[Mapping[str, int]]) -> None:  # noqa: B027
        """The same, where it is known how many bytes each array of each segment has."""


class RowStore(ObservationStore):
    """Each observation's own bytes, or its bits if it is boolean. All but uint8 comes back as float32."""

    def __init__(self, layout: "Layout", xla: bool, free_bytes: Callable[[], float]):
        self._shape, self._dtype, self._size = (
            layout.frame_shape,
            np.dtype(layout.frame_dtype),
            math.prod(layout.frame_shape),
        )
        self._rows = Table(layout.capacity, self.slot_bytes(layout), tf.uint8, xla)

    @staticmethod
    def slot_bytes(layout: "Layout") -> int:
        return rows.row_bytes(layout.frame_shape, layout.frame_dtype)

    def encode(self, start: int, frames: np.ndarray) -> dict[str, np.ndarray]:
        return {"frames": rows.encode(frames, self._shape, self._dtype.name)}

    def add(self, chunk: Chunk, slots: np.ndarray) -> None:
        self._rows.write(slots, chunk.arrays["frames"])

    def gather(self, slots: tf.Tensor, visible: tf.Tensor) -> tf.Tensor:
        frames = tf.unstack(self._rows.read(slots) * tf.cast(visible[..., None], tf.uint8), axis=1)
        return stack_frames([tf.reshape(self._decode(part), [-1, *self._shape]) for part in frames], tf)

    def _decode(self, coded: tf.Tensor) -> tf.Tensor:
        if self._dtype == np.bool_:
            return _unpacked(coded, self._size)
        if self._dtype == np.uint8:
            return coded
        return tf.cast(tf.bitcast(tf.reshape(coded, [-1, self._dtype.itemsize]), self._dtype), tf.float32)


@fused
def _unpacked(coded: tf.Tensor, size: int) -> tf.Tensor:
    bits = tf.cast(tf.bitwise.bitwise_and(coded[:, :, None], _BITS) > 0, tf.float32)
    return tf.reshape(bits, [-1, 8 * coded.shape[1]])[:, :size]
