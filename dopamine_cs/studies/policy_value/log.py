"""A data set's rows without their observations, episode after episode."""

import dataclasses
import functools
from collections.abc import Iterable

import numpy as np
from scipy import sparse

from dopamine_cs.datasets.segments import FINAL, GOES_ON, TERMINAL, Segment

_MOST_GROUPS = 1000


@dataclasses.dataclass(frozen=True)
class Log:
    """Where an episode goes on, a row's successor is the next one."""

    slot: np.ndarray  # The row's number in the data set.
    first: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    ends: np.ndarray
    behaviour: np.ndarray | None  # mu of the action taken.
    state: np.ndarray | None  # Its number, if every observation is one-hot.

    @classmethod
    def read(cls, segments: Iterable[Segment], lanes: int) -> "Log":
        parts: list[list] = []
        for segment in segments:
            arrays, is_known = segment.arrays, segment.description.behaviour != "unknown"
            columns = [
                arrays["first"] & (arrays["ends"] != FINAL),
                arrays["actions"],
                arrays["rewards"],
                arrays["ends"],
            ]
            parts.append([*columns, segment.taken_probabilities() if is_known else None, _state_numbers(segment)])
        slot = np.argsort(np.arange(sum(len(part[0]) for part in parts)) % lanes, kind="stable").astype(np.int32)
        joined = (None if any(x is None for x in c) else np.concatenate(c)[slot] for c in zip(*parts, strict=True))
        return cls(slot, *joined)  # type: ignore[arg-type]

    @property
    def is_step(self) -> np.ndarray:
        return self.ends != FINAL

    @property
    def terminal(self) -> np.ndarray:
        return self.ends == TERMINAL

    @functools.cached_property
    def transitions(self) -> np.ndarray:
        """The rows whose outcome is known, which that of a cut step is not."""
        return np.flatnonzero(self.terminal | (self.ends == GOES_ON))

    @functools.cached_property
    def starts(self) -> np.ndarray:
        return np.flatnonzero(self.first)

    @functools.cached_property
    def episode(self) -> np.ndarray:
        return np.maximum(self.first.cumsum() - 1, 0)

    @functools.cached_property
    def time(self) -> np.ndarray:
        return np.maximum(np.arange(len(self.first)) - self.starts[self.episode], 0)

    @property
    def groups(self) -> int:
        """Episodes are resampled in this many groups, so that the cost does not grow with their number."""
        return min(len(self.starts), _MOST_GROUPS)

    def totals(self, rows: np.ndarray, keys: np.ndarray, size: int, values: np.ndarray | float = 1.0) -> sparse.sparray:
        """[size, groups]: the sum of the `values` of the `rows`, for each of their `keys`."""
        places = keys, self.episode[rows] % self.groups
        return sparse.csr_array((np.broadcast_to(values, rows.shape).astype(float), places), (size, self.groups))


def _state_numbers(segment: Segment) -> np.ndarray | None:
    data, coded = segment.description, segment.arrays["frames"]
    if data.frame_dtype != "bool" or len(data.frame_shape) != 1 or (np.bitwise_count(coded).sum(axis=1) != 1).any():
        return None
    byte = coded.argmax(axis=1)
    return 8 * byte + 7 - np.log2(coded[np.arange(len(coded)), byte], dtype=float).astype(int)
