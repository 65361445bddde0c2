"""Reads an .npy array a few rows at a time, from a file that may be compressed, damaged or larger than memory."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np

from dopamine_cs.base.errors import UserError

_PIECE_BYTES, _PIECE_ROWS = 1 << 22, 1 << 14


class ArrayStream:
    """NumPy's own reader allocates whatever a header claims. This one takes only the bytes that are there."""

    def __init__(self, name: str, open_file: Callable[[], Any]):
        """`name` is for messages."""
        self.name, self._is_verified = name, False
        npy = np.lib.format
        with self._naming_damage():
            self._file: IO[bytes] = open_file()
            read_header = (
                npy.read_array_header_1_0 if npy.read_magic(self._file) == (1, 0) else npy.read_array_header_2_0
            )
            self.shape, is_fortran, self.dtype = read_header(self._file)
            self._start = self._file.tell()
        if self.dtype.kind not in "biuf" or min(self.shape, default=0) < 0:
            raise UserError(f"{name} is not a plain array of real numbers.")
        self._row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        self._in_memory: np.ndarray | None = None
        if is_fortran or not self.shape:  # Such an array has no row in one place.
            self._in_memory = self._read(0, math.prod(self.shape) * self.dtype.itemsize).reshape(self.shape, order="F")

    def __len__(self) -> int:
        return self.shape[0] if self.shape else 0

    @property
    def piece_rows(self) -> int:
        """As many as are handy to hold."""
        return min(_PIECE_ROWS, max(1, _PIECE_BYTES // max(1, self._row_bytes)))

    def rows(self, start: int, stop: int) -> np.ndarray:
        """Going back in a compressed file means reading it again from its start."""
        if self._in_memory is not None:
            return self._in_memory[start:stop]
        count = min(stop, len(self)) - start
        return self._read(start * self._row_bytes, count * self._row_bytes).reshape(count, *self.shape[1:])

    def whole(self) -> np.ndarray:
        array = self.rows(0, len(self)) if self._in_memory is None else self._in_memory
        self.close()
        return array

    def close(self) -> None:
        """Reads on to the end, since only there does a compressed file check its checksum."""
        with self._naming_damage():
            while not self._is_verified:
                self._is_verified = not self._file.read(_PIECE_BYTES)
            self._file.close()

    def _read(self, offset: int, size: int) -> np.ndarray:
        pieces = []
        with self._naming_damage():
            if self._file.tell() > self._start + offset:
                self._is_verified = self._is_verified or not self._file.read(1)
            if self._file.tell() != self._start + offset:
                self._file.seek(self._start + offset)
            while size:
                pieces.append(self._file.read(min(size, 2 * _PIECE_BYTES)))
                size -= len(pieces[-1])
                if not pieces[-1]:
                    raise EOFError(f"it ends before the {self.shape!s:.80} numbers that its header claims")
        return np.frombuffer(b"".join(pieces), self.dtype)

    @contextlib.contextmanager
    def _naming_damage(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise UserError(f"{self.name} is missing.") from None
        except Exception as error:  # A header is Python source, and each decompressor has errors of its own.
            raise UserError(f"{self.name} is damaged, or is no NumPy array: {error!s:.200}.") from None
