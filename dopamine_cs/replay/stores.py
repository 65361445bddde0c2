"""How a replay holds its observations."""

import abc
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import tensorflow as tf

from dopamine_cs.base.steps import Chunk
from dopamine_cs.replay.tables import Table

if TYPE_CHECKING:
    from dopamine_cs.replay.layout import Layout


class ObservationStore(abc.ABC):
    shared_bytes = 0  # In use beyond the slots.
    allocation: object = None  # Changes when the store grows. Functions compiled before that read the old tables.

    @abc.abstractmethod
    def __init__(self, layout: "Layout", xla: bool, free_bytes: Callable[[], float]): ...

    @staticmethod
    @abc.abstractmethod
    def slot_bytes(frame_shape: tuple[int, int]) -> int: ...

    @abc.abstractmethod
    def encode(self, start: int, frames: np.ndarray) -> dict[str, np.ndarray]:
        """A block's frames [ticks, lanes, ...] as the arrays to add and to save. `start` numbers the first."""

    @abc.abstractmethod
    def add(self, chunk: Chunk, slots: np.ndarray) -> None: ...

    @abc.abstractmethod
    def gather(self, slots: tf.Tensor, visible: tf.Tensor) -> tf.Tensor:
        """Stacks [batch, height, width, stack] from slots [batch, stack]; zeros where not `visible`."""

    def resume(self, newest_segment: Chunk) -> None:  # noqa: B027
        """Prepares to encode after a segment that was restored."""

    def reserve(self) -> None:  # noqa: B027
        """Takes now all the memory that it expects to need."""


class RowStore(ObservationStore):
    """Each observation as it is."""

    def __init__(self, layout: "Layout", xla: bool, free_bytes: Callable[[], float]):
        self._shape = layout.frame_shape
        self._rows = Table(layout.capacity, math.prod(self._shape), tf.uint8, xla)

    @staticmethod
    def slot_bytes(frame_shape: tuple[int, int]) -> int:
        return math.prod(frame_shape)

    def encode(self, start: int, frames: np.ndarray) -> dict[str, np.ndarray]:
        return {"frames": frames.reshape(-1, math.prod(self._shape))}

    def add(self, chunk: Chunk, slots: np.ndarray) -> None:
        self._rows.write(slots, chunk.arrays["frames"])

    def gather(self, slots: tf.Tensor, visible: tf.Tensor) -> tf.Tensor:
        rows = self._rows.read(slots) * tf.cast(visible[..., None], tf.uint8)
        return tf.reshape(tf.transpose(rows, [0, 2, 1]), [-1, *self._shape, slots.shape[1]])
