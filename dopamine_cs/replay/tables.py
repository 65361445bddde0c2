"""Large arrays on the training device, touched only by gather and scatter."""

import collections
import heapq
import math
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from dopamine_cs.base.errors import RunError
from dopamine_cs.hardware.compiling import compiled, pad_to_power_of_two
from dopamine_cs.hardware.memory import prefer_huge_pages

PAGE_ROWS = 1024
MOST_ELEMENTS = 2**31 - 1  # Of one variable: GPU kernels may count them in an int32.
_MOST_PAGES = 2**31 // PAGE_ROWS - 1  # Rows are addressed by int32.
_GROWTH = 1.25
_COPY_ROWS = 1 << 16


class Table:
    """Rows that hold arbitrary bytes until written. A GPU cannot hold int32 variables: use uint32.

    If there are too many elements for one variable, bytes are packed four to a word, which keeps a read to one
    gather. If there are still too many, the columns are shared among several variables.
    """

    def __init__(self, rows: int, width: int, dtype: tf.DType, xla: bool):
        self.rows, self._width = rows, width
        self._is_packed = is_packed = rows * width > MOST_ELEMENTS and dtype == tf.uint8 and width % 4 == 0
        columns, stored = (width // 4, tf.uint32) if is_packed else (width, dtype)
        widths = [len(part) for part in np.array_split(range(columns), math.ceil(columns / (MOST_ELEMENTS // rows)))]
        self.variables = variables = [_uninitialised([rows, part], stored) for part in widths]

        def write(indices: tf.Tensor, values: tf.Tensor) -> None:
            if is_packed:
                values = tf.bitcast(tf.reshape(values, [-1, columns, 4]), stored)
            for variable, part in zip(variables, tf.split(values, widths, axis=1), strict=True):
                tf.raw_ops.ResourceScatterUpdate(resource=variable.handle, indices=indices, updates=part)

        signature = [tf.TensorSpec([None], tf.int32), tf.TensorSpec([None, width], dtype)]
        self._write = tf.function(write, signature, jit_compile=xla, autograph=False)

    def read(self, indices: tf.Tensor) -> tf.Tensor:
        parts = [tf.gather(variable, tf.cast(indices, tf.int32)) for variable in self.variables]
        values = tf.concat(parts, axis=-1) if len(parts) > 1 else parts[0]
        if self._is_packed:
            return tf.reshape(tf.bitcast(values, tf.uint8), [-1, *indices.shape[1:], self._width])
        return values

    def write(self, indices: np.ndarray, values: np.ndarray) -> None:
        if len(indices):
            self._write(pad_to_power_of_two(indices.astype(np.int32)), pad_to_power_of_two(values))


def _uninitialised(shape: list[int], dtype: tf.DType) -> tf.Variable:
    with tf.device("CPU"):  # Unlike tf.zeros, this commits memory only as it is written.
        memory = tf.raw_ops.Empty(shape=shape, dtype=dtype, init=False)
    prefer_huge_pages(np.asarray(memoryview(memory)))
    return tf.Variable(memory, trainable=False)


class Pool:
    """Holds the dictionary entries of several segments, in pages that are freed segment by segment.

    Row 0 is all zeros: the blank tile, or the strip made of blank tiles.
    """

    def __init__(self, size: float, width: int, dtype: tf.DType, xla: bool, free_bytes: Callable[[], float]):
        """`size` is in bytes."""
        self.page_bytes = PAGE_ROWS * width * dtype.size
        self._new_table = lambda pages: Table(1 + pages * PAGE_ROWS, width, dtype, xla)
        self._xla = xla
        self._free_bytes = free_bytes
        self._free_pages = list(range(int(size // self.page_bytes) + 2))  # A heap: reusing low pages commits least.
        self.table = self._new_table(len(self._free_pages))
        self.table.write(np.zeros(1), np.zeros((1, width), dtype.as_numpy_dtype))
        self._pages_by_segment: collections.deque[list[int]] = collections.deque()
        self._newest_rows = 0

    @property
    def bytes_in_use(self) -> int:
        return sum(map(len, self._pages_by_segment)) * self.page_bytes

    def open_segment(self) -> None:
        self._pages_by_segment.append([])
        self._newest_rows = 0

    def keep_newest_segments(self, count: int) -> None:
        while len(self._pages_by_segment) > count:
            for page in self._pages_by_segment.popleft():
                heapq.heappush(self._free_pages, page)

    def append(self, values: np.ndarray) -> None:
        """Adds entries to the newest segment."""
        pages = self._pages_by_segment[-1]
        start, self._newest_rows = self._newest_rows, self._newest_rows + len(values)
        while len(pages) * PAGE_ROWS < self._newest_rows:
            if not self._free_pages:
                self._grow()
            pages.append(heapq.heappop(self._free_pages))
        self.table.write(self.addresses(np.arange(start, self._newest_rows)), values)

    def addresses(self, numbers: np.ndarray) -> np.ndarray:
        """The table rows of the newest segment's entries."""
        pages = np.array(self._pages_by_segment[-1], np.uint32)
        if len(pages) and (np.diff(pages) == 1).all():  # As until the first segment is evicted.
            return (numbers + (1 + pages[0] * PAGE_ROWS)).astype(np.uint32, copy=False)
        return (1 + pages[numbers // PAGE_ROWS] * PAGE_ROWS + numbers % PAGE_ROWS).astype(np.uint32)

    def reserve(self, size: float) -> None:
        """Moves to a table of at least `size` bytes, unless this one is that large."""
        old = self.table
        old_pages, pages = old.rows // PAGE_ROWS, min(math.ceil(size / self.page_bytes), _MOST_PAGES)
        if pages <= old_pages:
            return
        self.table = self._new_table(pages)
        read = compiled(old.read, self._xla)
        for start in range(0, old.rows, _COPY_ROWS):
            indices = np.arange(start, min(start + _COPY_ROWS, old.rows))
            self.table.write(indices, read(indices).numpy())
        self._free_pages += range(old_pages, pages)  # All above the others, so it is still a heap.

    def _grow(self) -> None:
        pages = self.table.rows // PAGE_ROWS
        needed = (pages * _GROWTH + 16) * self.page_bytes
        if needed > self._free_bytes() or pages == _MOST_PAGES:
            raise RunError(
                f"The frames have outgrown the replay's memory budget, and the {needed / 1e9:.2f} GB for a "
                "larger store is not free. Run again with more memory and a higher "
                "CovariateShiftAgent.replay_bytes_per_frame to continue from the last checkpoint."
            )
        self.reserve(needed)
