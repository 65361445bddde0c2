"""The replay buffer: a ring of transitions, and which of them may be drawn."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import tensorflow as tf

from dopamine_cs.base.errors import RunError
from dopamine_cs.base.steps import Chunk, Past, Steps, Transitions
from dopamine_cs.replay.layout import Layout
from dopamine_cs.replay.tables import Table

# Columns of a chunk's `marks`. The age is the number of earlier frames of the episode in the stack.
ACTION, AGE, TERMINAL, CUT = range(4)
REWARD, BEHAVIOUR_PROBABILITY = range(2)  # Columns of its `numbers`.
_MAX_REDRAWS = 1000


class ReplayBuffer:
    """Methods that take tensors run on the device, inside compiled functions; the rest on the host."""

    def __init__(self, layout: Layout, xla: bool = False, free_bytes: Callable[[], float] = lambda: math.inf):
        self.layout = layout
        self.frames = layout.store(layout, xla, free_bytes)
        self.added = 0
        self.unsaved: list[Chunk] = []
        self._marks = Table(layout.capacity, 4, tf.uint8, xla)
        self._numbers = Table(layout.capacity, 2, tf.float32, xla)
        self._cut = np.zeros(layout.capacity, bool)
        self._starts = np.zeros(0, np.int64)  # The numbers of the frames that open an episode.
        self._last_age = np.full(layout.lanes, -1)

    @property
    def stored(self) -> int:
        return min(self.added, self.layout.capacity)

    @property
    def bytes_in_use(self) -> int:
        return round(self.stored * self.layout.record_bytes) + self.frames.shared_bytes

    @property
    def oldest_needed(self) -> int:
        """Restoring takes every chunk from this frame on."""
        return self.layout.oldest_segment_start(self.added)

    def encode(self, block: Steps, coded_frames: dict[str, np.ndarray] | None = None) -> Chunk:
        """The chunk that must be added next. `coded_frames` spare the store's own coding."""
        ticks = np.arange(len(block.first))[:, None]
        episode_start = np.maximum.accumulate(np.where(block.first, ticks, -1 - self._last_age))
        # With a stack of one, the age must still tell first frames from the rest.
        age = np.minimum(ticks - episode_start, self.layout.stack_size)
        marks = np.stack([block.action, age, block.terminal, block.cut], -1).astype(np.uint8).reshape(-1, 4)
        numbers = np.stack([block.reward, block.behaviour_probability], -1).astype(np.float32).reshape(-1, 2)
        frames = coded_frames or self.frames.encode(self.added, block.frame)
        return Chunk(self.added, frames | {"marks": marks, "numbers": numbers})

    def add(self, chunk: Chunk) -> None:
        slots, marks = self.slots(np.arange(chunk.start, chunk.end)), chunk.arrays["marks"]
        self.frames.add(chunk, slots)
        self._marks.write(slots, marks)
        self._numbers.write(slots, chunk.arrays["numbers"])
        self._cut[slots], self._last_age = marks[:, CUT], marks[-self.layout.lanes :, AGE].astype(np.int64)
        self.added = chunk.end
        starts = chunk.start + np.flatnonzero((marks[:, AGE] == 0) & (marks[:, CUT] == 0))
        self._starts = np.append(self._starts[np.searchsorted(self._starts, self._complete_range()[0]) :], starts)
        self.unsaved.append(chunk)
        if self.unsaved[0].start < (oldest := self.oldest_needed):
            self.unsaved = [unsaved for unsaved in self.unsaved if unsaved.start >= oldest]

    def clear(self) -> None:
        """For a store that shares nothing between frames."""
        self.added, self.unsaved, self._starts = 0, [], self._starts[:0]
        self._cut[:], self._last_age[:] = False, -1

    def take_unsaved(self) -> list[Chunk]:
        """What was added since the last call, and is still needed."""
        chunks, self.unsaved = self.unsaved, []
        return list(self._by_segment(chunks))

    def restore(self, chunks: Iterable[Chunk]) -> None:
        """Fills an empty buffer with the chunks that another one needed, oldest first."""
        segment = None
        for segment in self._by_segment(chunks):
            self.add(segment)
            self.unsaved = []
        if segment is not None:
            self.frames.resume(segment)

    def _by_segment(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        for _, group in itertools.groupby(chunks, lambda chunk: chunk.start // self.layout.segment_frames):
            starts, parts = zip(*group, strict=True)
            yield Chunk(starts[0], {name: np.concatenate([part[name] for part in parts]) for name in parts[0]})

    def slots(self, frame_numbers: np.ndarray) -> np.ndarray:
        return (frame_numbers % self.layout.capacity).astype(np.int32)

    def drawable(self, frame_numbers: np.ndarray) -> np.ndarray:
        """Whether each transition has its whole stack and its successors, and was not cut."""
        start, end = self._complete_range()
        return (start <= frame_numbers) & (frame_numbers < end) & ~self._cut[self.slots(frame_numbers)]

    def draw_uniformly(self, rng: np.random.Generator, count: int, past_steps: int = 1) -> np.ndarray:
        start, end = self._complete_range()
        start += (past_steps - 1) * self.layout.lanes * (start > 0)
        slots = np.zeros(count, np.int32)
        missing = np.arange(count)
        for _ in range(_MAX_REDRAWS):
            slots[missing] = self.slots(rng.integers(start, end, len(missing)))
            missing = missing[self._cut[slots[missing]]]
            if not len(missing):
                return slots
        raise RunError("The time limit cut every transition in the replay, so none can be learned from.")

    def draw_starts(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Slots that open an episode, and for each the share of the transitions that do."""
        start, end = self._complete_range()
        starts = self._starts[slice(*np.searchsorted(self._starts, (start, end)))]
        share = len(starts) / max(1, end - start - int(np.count_nonzero(self._cut)))
        return self.slots(rng.choice(starts if len(starts) else [start], count)), np.full(count, share, np.float32)

    def _complete_range(self) -> tuple[int, int]:
        layout = self.layout
        overwritten = self.added - layout.capacity
        start = overwritten + (layout.stack_size - 1) * layout.lanes if overwritten > 0 else 0
        return start, self.added - layout.horizon * layout.lanes

    def later(self, slots: tf.Tensor, ticks: tf.Tensor | int) -> tf.Tensor:
        """The slots of the same lanes some ticks later."""
        return (slots + ticks * self.layout.lanes) % self.layout.capacity

    def is_first(self, slots: tf.Tensor) -> tf.Tensor:
        return self._read_marks(slots)[:, AGE] == 0

    def is_cut(self, slots: tf.Tensor) -> tf.Tensor:
        return self._read_marks(slots)[:, CUT] > 0

    def actions(self, slots: tf.Tensor) -> tf.Tensor:
        return self._read_marks(slots)[:, ACTION]

    def behaviour_probabilities(self, slots: tf.Tensor) -> tf.Tensor:
        return self._numbers.read(slots)[:, BEHAVIOUR_PROBABILITY]

    def past(self, slots: tf.Tensor, steps: int) -> Past:
        window = self.later(slots[:, None], tf.range(1 - steps, 1))
        marks = self._read_marks(window)
        later_starts = tf.cumsum(tf.cast(marks[..., AGE] == 0, tf.int32), axis=1, exclusive=True, reverse=True)
        included = later_starts + tf.cumsum(marks[..., CUT], axis=1, reverse=True) == 0
        oldest = self.later(slots, 1 - tf.reduce_sum(tf.cast(included, tf.int32), axis=1))
        flat = tf.reshape(tf.where(included, window, oldest[:, None]), [-1])
        fields = (read(flat) for read in (self.states, self.is_first, self.actions, self.behaviour_probabilities))
        return Past(*(tf.reshape(x, [-1, steps, *x.shape[1:]]) for x in fields), included)  # type: ignore[call-arg]

    def states(self, slots: tf.Tensor) -> tf.Tensor:
        ticks_back = tf.range(self.layout.stack_size - 1, -1, -1)
        age = self._read_marks(slots)[:, AGE, None]
        return self.frames.gather(self.later(slots[:, None], -ticks_back), visible=ticks_back <= age)

    def transitions(self, slots: tf.Tensor, horizon: int, gamma: float) -> Transitions:
        """Each spans `horizon` steps, or fewer where it reaches a terminal or the last frame before a cut."""
        window = self.later(slots[:, None], tf.range(horizon))
        marks, numbers = self._read_marks(window), self._numbers.read(window)
        terminals, cuts = marks[..., TERMINAL], marks[..., CUT]
        taken = tf.cast(tf.cumsum(terminals, axis=1, exclusive=True) + tf.cumsum(cuts, axis=1) == 0, tf.int32)
        steps = tf.reduce_sum(taken, axis=1)
        terminal = tf.reduce_sum(taken * terminals, axis=1) > 0
        powers = tf.constant(gamma ** np.arange(horizon + 1.0), tf.float32)
        rewards = tf.cast(taken, tf.float32) * numbers[..., REWARD]
        return Transitions(
            state=self.states(slots),
            first=marks[:, 0, AGE] == 0,
            action=marks[:, 0, ACTION],
            behaviour_probability=numbers[:, 0, BEHAVIOUR_PROBABILITY],
            reward=tf.reduce_sum(rewards * powers[:-1], axis=1),
            terminal=terminal,
            discount=tf.where(terminal, 0.0, tf.gather(powers, steps)),
            next_state=self.states(self.later(slots, steps)),
        )

    def _read_marks(self, slots: tf.Tensor) -> tf.Tensor:
        return tf.cast(self._marks.read(slots), tf.int32)
