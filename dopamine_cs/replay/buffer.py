"""The replay buffer: a ring of transitions, and which of them may be drawn."""

import math
from collections.abc import Callable, Iterable

import numpy as np
import tensorflow as tf

from dopamine_cs.errors import RunError
from dopamine_cs.replay import chunks
from dopamine_cs.replay.chunks import Chunk, ChunkEncoder
from dopamine_cs.replay.frame_store import FrameStore
from dopamine_cs.replay.layout import Layout
from dopamine_cs.replay.tables import Table
from dopamine_cs.steps import Transitions

_MAX_REDRAWS = 1000


class ReplayBuffer:
    """Methods that take tensors run on the device, inside compiled functions; the rest on the host."""

    def __init__(self, layout: Layout, xla: bool = False, free_bytes: Callable[[], float] = lambda: math.inf):
        self.layout = layout
        self.encoder = ChunkEncoder(layout)
        self.frames = FrameStore(layout, xla, free_bytes)
        self.added = 0
        self._marks = Table(layout.capacity, 4, tf.uint8, xla)
        self._numbers = Table(layout.capacity, 2, tf.float32, xla)
        self._cut = np.zeros(layout.capacity, bool)

    @property
    def stored(self) -> int:
        return min(self.added, self.layout.capacity)

    @property
    def bytes_in_use(self) -> int:
        return round(self.stored * self.layout.record_bytes) + self.frames.dictionary_bytes

    def add(self, chunk: Chunk) -> None:
        slots = self.slots(np.arange(chunk.start, chunk.end))
        self.frames.add(chunk, slots)
        self._marks.write(slots, chunk.marks)
        self._numbers.write(slots, chunk.numbers)
        self._cut[slots] = chunk.marks[:, chunks.CUT]
        self.added = chunk.end

    def restore(self, segments: Iterable[Chunk]) -> None:
        """Fills an empty buffer with the segments that another one had in use, oldest first."""
        segment = None
        for segment in segments:
            self.add(segment)
        if segment is not None:
            self.encoder.restore(segment)

    def slots(self, frame_numbers: np.ndarray) -> np.ndarray:
        return (frame_numbers % self.layout.capacity).astype(np.int32)

    def drawable(self, frame_numbers: np.ndarray) -> np.ndarray:
        """Whether each transition has its whole stack and its successors, and was not cut."""
        start, end = self._complete_range()
        return (start <= frame_numbers) & (frame_numbers < end) & ~self._cut[self.slots(frame_numbers)]

    def draw_uniformly(self, rng: np.random.Generator, count: int) -> np.ndarray:
        start, end = self._complete_range()
        slots = np.zeros(count, np.int32)
        missing = np.arange(count)
        for _ in range(_MAX_REDRAWS):
            slots[missing] = self.slots(rng.integers(start, end, len(missing)))
            missing = missing[self._cut[slots[missing]]]
            if not len(missing):
                return slots
        raise RunError("The time limit cut every transition in the replay, so none can be learned from.")

    def _complete_range(self) -> tuple[int, int]:
        layout = self.layout
        overwritten = self.added - layout.capacity
        start = overwritten + (layout.stack_size - 1) * layout.lanes if overwritten > 0 else 0
        return start, self.added - layout.horizon * layout.lanes

    def later(self, slots: tf.Tensor, ticks: tf.Tensor | int) -> tf.Tensor:
        """The slots of the same lanes some ticks later."""
        return (slots + ticks * self.layout.lanes) % self.layout.capacity

    def is_first(self, slots: tf.Tensor) -> tf.Tensor:
        return self._read_marks(slots)[:, chunks.AGE] == 0

    def states(self, slots: tf.Tensor) -> tf.Tensor:
        ticks_back = tf.range(self.layout.stack_size - 1, -1, -1)
        age = self._read_marks(slots)[:, chunks.AGE, None]
        return self.frames.decode(self.later(slots[:, None], -ticks_back), visible=ticks_back <= age)

    def transitions(self, slots: tf.Tensor, horizon: int, gamma: float) -> Transitions:
        """Each spans `horizon` steps, or fewer where it reaches a terminal or the last frame before a cut."""
        window = self.later(slots[:, None], tf.range(horizon))
        marks, numbers = self._read_marks(window), self._numbers.read(window)
        terminals, cuts = marks[..., chunks.TERMINAL], marks[..., chunks.CUT]
        taken = tf.cast(tf.cumsum(terminals, axis=1, exclusive=True) + tf.cumsum(cuts, axis=1) == 0, tf.int32)
        steps = tf.reduce_sum(taken, axis=1)
        terminal = tf.reduce_sum(taken * terminals, axis=1) > 0
        powers = tf.constant(gamma ** np.arange(horizon + 1.0), tf.float32)
        rewards = tf.cast(taken, tf.float32) * numbers[..., chunks.REWARD]
        return Transitions(
            state=self.states(slots),
            first=marks[:, 0, chunks.AGE] == 0,
            action=marks[:, 0, chunks.ACTION],
            behaviour_probability=numbers[:, 0, chunks.BEHAVIOUR_PROBABILITY],
            reward=tf.reduce_sum(rewards * powers[:-1], axis=1),
            terminal=terminal,
            discount=tf.where(terminal, 0.0, tf.gather(powers, steps)),
            next_state=self.states(self.later(slots, steps)),
        )

    def _read_marks(self, slots: tf.Tensor) -> tf.Tensor:
        return tf.cast(self._marks.read(slots), tf.int32)
