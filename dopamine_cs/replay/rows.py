"""Lossless coding on the host for observations whose parts do not repeat: their own bytes, or bits if boolean."""

import math

import numpy as np


def row_bytes(shape: tuple[int, ...], dtype: str) -> int:
    bits = 1 if dtype == "bool" else 8 * np.dtype(dtype).itemsize
    return math.ceil(math.prod(shape) * bits / 8)


def encode(frames: np.ndarray, shape: tuple[int, ...], dtype: str) -> np.ndarray:
    """[..., *shape] -> uint8 [frames, row_bytes]."""
    rows = np.ascontiguousarray(frames, dtype).reshape(-1, math.prod(shape))
    return np.packbits(rows, axis=1) if dtype == "bool" else rows.view(np.uint8)


def decode(rows: np.ndarray, shape: tuple[int, ...], dtype: str) -> np.ndarray:
    numbers = np.unpackbits(rows, axis=1, count=math.prod(shape)) if dtype == "bool" else rows
    return numbers.view(dtype).reshape(-1, *shape)
