"""Snapshots of Dopamine's circular replay buffer, as in the DQN Replay data set."""

import functools
import gzip
import itertools
import pathlib
import pickle
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from dopamine_cs.base import files
from dopamine_cs.base.array_streams import ArrayStream
from dopamine_cs.base.errors import UserError
from dopamine_cs.datasets.logs import Log, Logged, require_among
from dopamine_cs.datasets.segments import CUT, GOES_ON, TERMINAL
from dopamine_cs.environments.gymnasium_tasks import MAX_ACTIONS

_COLUMNS = ("action", "reward", "terminal")


def snapshots_in(folder: pathlib.Path) -> list[int]:
    names = (*(f"$store$_{name}" for name in ("observation", *_COLUMNS)), "add_count")
    return sorted({number for name in names for number in files.numbered(folder, f"{name}_ckpt.", ".gz")})


class _Row(NamedTuple):
    stretch: tuple[int, bool]  # Of unbroken rows: its number, and whether it begins at its buffer's first.
    where: str
    frame: np.ndarray
    action: int
    reward: float
    terminal: bool
    ends: bool | None  # None where the snapshot does not list the ends of episodes.
    is_blank: bool


class _Snapshot:
    """The row that was added nth lies at n % length."""

    def __init__(self, folder: pathlib.Path, number: int):
        self._path = lambda name: folder / f"{name}_ckpt.{number}.gz"
        self.file = self._path("$store$_observation")
        self.frames = self._open("$store$_observation")
        self.length, count = len(self.frames), self._open("add_count").whole()
        invalid = self._open("invalid_range").whole()
        if count.shape or count.dtype.kind not in "iu" or count < 0 or not self.length or invalid.ndim != 1:
            raise UserError(f"{self._path('add_count')} and the files beside it do not describe a replay buffer.")
        self.added, self.oldest = int(count), max(0, int(count) - self.length)
        # The invalid rows begin one horizon before the cursor, and end one stack after it.
        self.padding = len(invalid) - int(self.added - invalid[:1].sum()) % self.length - 1
        if self.added and not 0 <= self.padding < len(invalid) - 1:
            raise UserError(f"{self._path('invalid_range')} does not agree with {self._path('add_count').name}.")

    def columns(self) -> list[np.ndarray]:
        streams = [self._open(f"$store$_{name}") for name in _COLUMNS]
        for stream in streams:
            if stream.shape != (self.length,):
                raise UserError(f"{stream.name} has the shape {stream.shape}, but there are {self.length:,} frames.")
        actions, rewards, terminals = (stream.whole()[: self.added] for stream in streams)  # The rest is garbage.
        actions = require_among(streams[0].name, "action", actions, MAX_ACTIONS)
        return [actions, rewards, require_among(streams[2].name, "terminal", terminals, 2) == 1]

    def goes_on_from(self, earlier: "_Snapshot", last_frame: np.ndarray) -> bool:
        """Whether it is the same buffer, with no row lost between the two."""
        if not self.oldest <= earlier.added <= self.added or self.length != earlier.length:
            return False
        shared = np.arange(self.oldest, earlier.added) % self.length
        pairs = zip(self.columns(), earlier.columns(), strict=True)
        return not len(shared) or (
            all(np.array_equal(ours[shared], theirs[shared]) for ours, theirs in pairs)
            and np.array_equal(self.frames.rows(shared[-1], shared[-1] + 1)[0], last_frame)
        )

    def rows(self, start: int, stretch: tuple[int, bool]) -> Iterator[_Row]:
        columns, ends, repeat = self.columns(), self._ends(), itertools.repeat
        while start < self.added:
            at = start % self.length
            frames = self.frames.rows(at, at + min(self.frames.piece_rows, self.added - start))
            piece = [column[at : at + len(frames)] for column in columns]
            is_blank = ~frames.reshape(len(frames), -1).any(axis=1) & ~np.any(piece, axis=0)
            listed = repeat(None) if ends is None else [row in ends for row in range(at, at + len(frames))]
            fields = (*(column.tolist() for column in piece), listed, is_blank.tolist())
            yield from map(_Row, repeat(stretch), repeat(str(self.file)), frames, *fields)
            start += len(frames)

    def _open(self, name: str) -> ArrayStream:
        return ArrayStream(str(self._path(name)), functools.partial(gzip.open, self._path(name)))

    def _ends(self) -> set[int] | None:
        if not (path := self._path("episode_end_indices")).exists():
            return None
        try:
            with gzip.open(path) as file:
                return set(map(int, _IntegersOnly(file).load()))
        except Exception as error:  # A pickle can fail in any way.
            raise UserError(f"{path} is damaged, or holds more than numbers: {error!s:.200}.") from None


class _IntegersOnly(pickle.Unpickler):
    """It imports nothing, so a pickle cannot run code."""

    class _Dtype:
        def __init__(self, *arguments: Any): ...
        def __setstate__(self, state: Any) -> None: ...

    def find_class(self, module: str, name: str) -> Any:
        known = {"dtype": self._Dtype, "scalar": lambda dtype, data: int.from_bytes(data, "little"), "set": set}
        if name not in known:
            raise pickle.UnpicklingError(f"it names {module}.{name}")
        return known[name]


class DopamineLog(Log):
    def __init__(self, folder: pathlib.Path):
        every = [_Snapshot(folder, number) for number in snapshots_in(folder)]
        self._snapshots = [snapshot for snapshot in every if snapshot.added] or every
        self._touched: list[_Snapshot] = []
        self._dropped, first = 0, self._snapshots[0]
        rows, actions, largest_reward, earlier = 0, 0, 0.0, 0
        for each in self._snapshots:
            if (each.frames.shape[1:], each.frames.dtype, each.padding) != (
                first.frames.shape[1:],
                first.frames.dtype,
                first.padding,
            ):
                raise UserError(f"{each.file} has other observations or stacks than {first.file.name}.")
            action, reward, _ = each.columns()
            actions = max(actions, 1 + int(action.max(initial=0)))
            largest_reward = max(largest_reward, np.abs(reward).max(initial=0))
            rows, earlier = rows + each.added - max(each.oldest, earlier * (earlier < each.added)), each.added
        frames, paths = first.frames, [each.file for each in self._snapshots]
        super().__init__(folder, paths, frames.shape[1:], frames.dtype, actions, rows)
        self.has_clipped_rewards = bool(largest_reward <= 1)

    def read(self, time_limits: tuple[int, ...]) -> Iterator[Logged]:
        stretches = itertools.groupby(self._stored_rows(), lambda row: row.stretch)
        steps = (step for (_, is_whole), rows in stretches for step in _ended(self._steps(rows, is_whole), time_limits))
        while piece := list(itertools.islice(steps, self._snapshots[0].frames.piece_rows)):
            rows, ends = zip(*piece, strict=True)
            _, wheres, frames, actions, rewards, *_ = zip(*rows, strict=True)
            yield Logged(wheres[-1], *map(np.array, (frames, actions, rewards, ends)))

    def close(self) -> None:
        for snapshot in self._touched:
            snapshot.frames.close()
        if self._dropped:
            self.notes.append(
                f"{self._dropped:,} steps are left out, since the starts of their episodes were overwritten."
            )

    def _stored_rows(self) -> Iterator[_Row]:
        """Each once, oldest first."""
        row = None
        for number, snapshot in enumerate(self._snapshots):
            earlier = self._touched[-1:]
            self._touched.append(snapshot)
            if row and snapshot.goes_on_from(earlier[0], row.frame):
                rows = snapshot.rows(earlier[0].added, row.stretch)
            else:
                rows = snapshot.rows(snapshot.oldest, (number, snapshot.oldest == 0))
            for row in rows:
                yield row
            snapshot.frames.close()

    def _steps(self, rows: Iterator[_Row], is_whole: bool) -> Iterator[tuple[_Row, bool]]:
        """The rows that are not padding, from the first episode's start on, and whether each opens an episode."""
        padding = self._snapshots[0].padding
        has_ended, opens, has_begun, is_oldest = is_whole, False, False, not is_whole
        for is_blank, run in itertools.groupby(rows, lambda row: row.is_blank and not row.ends):
            # A screen can be black too. That is told from padding by the listed ends, or else by its length.
            head = list(itertools.islice(run, padding + 1)) if is_blank and padding else []
            is_unlisted_end = len(head) == padding and bool(head) and head[0].ends is None
            if head and (has_ended or is_unlisted_end or (is_oldest and len(head) <= padding)):
                head, has_ended, opens = head[padding:], False, True
            is_oldest = False
            for row in itertools.chain(head, run):
                if has_ended and padding:
                    raise UserError(f"{row.where}: an episode begins without the {padding} rows of zeros before it.")
                opens = opens or has_ended
                if has_begun := has_begun or opens:
                    yield row, opens
                self._dropped += not has_begun
                has_ended, opens = row.terminal or bool(row.ends), False


def _ended(steps: Iterator[tuple[_Row, bool]], time_limits: tuple[int, ...]) -> Iterator[tuple[_Row, int]]:
    """Dopamine may store a time limit as a terminal."""
    length = 0
    for (row, opens), (_, is_last) in itertools.pairwise(itertools.chain(steps, [(None, True)])):
        assert row
        length = 1 if opens else length + 1
        yield row, TERMINAL if row.terminal and length not in time_limits else CUT if is_last else GOES_ON
