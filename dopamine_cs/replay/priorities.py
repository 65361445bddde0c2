"""A 64-way tree of sums, for draws in proportion to priority."""

import numpy as np
import tensorflow as tf

BRANCHES = 64


class SumTree:
    """Each node is recomputed from its children, so sums never drift. Methods take tensors."""

    def __init__(self, capacity: int):
        self._levels: list[tf.Variable] = []  # Leaves first. A row holds one node's children.
        nodes = capacity
        while not self._levels or nodes > 1:
            nodes = -(-nodes // BRANCHES)
            self._levels.append(tf.Variable(tf.zeros([nodes, BRANCHES]), trainable=False))

    @property
    def depth(self) -> int:
        return len(self._levels)

    def read(self, slots: tf.Tensor) -> tf.Tensor:
        return tf.gather(tf.gather(self._levels[0], slots // BRANCHES), slots % BRANCHES, batch_dims=1)

    def write(self, slots: tf.Tensor, priorities: tf.Tensor) -> None:
        """Sets priorities. A slot given more than once takes its largest."""
        for level in self._levels:
            rows, column = slots // BRANCHES, (slots % BRANCHES)[:, None] == tf.range(BRANCHES)
            # A plain scatter has no defined winner among repeats on a GPU: lower each slot, then raise it.
            # Both steps wait for `priorities`, and so for all reads, or XLA would copy the level.
            for scatter, elsewhere in (tf.raw_ops.ResourceScatterMin, np.inf), (tf.raw_ops.ResourceScatterMax, 0.0):
                scatter(resource=level.handle, indices=rows, updates=tf.where(column, priorities[:, None], elsewhere))
            slots, priorities = rows, tf.reduce_sum(tf.gather(level, rows), axis=1)

    def draw(self, uniforms: tf.Tensor) -> tf.Tensor:
        """Slots, from uniform numbers [draws, depth]: one float32 is too coarse for 10M leaves."""
        slots = tf.zeros(uniforms.shape[0], tf.int32)
        for depth, level in enumerate(reversed(self._levels)):
            children = tf.gather(level, slots)
            running = tf.cumsum(children, axis=1)
            passed = running <= uniforms[:, depth, None] * running[:, -1:]
            # The first child not passed. Rounding must never select one without priority.
            filled = children > 0
            position = tf.range(BRANCHES)
            last_filled = tf.reduce_max(tf.where(filled, position, 0), axis=1, keepdims=True)
            slots = slots * BRANCHES + tf.reduce_min(tf.where(filled & ~passed, position, last_filled), axis=1)
        return slots

    def fill(self, priorities: np.ndarray) -> None:
        """Sets every slot at once, from the host."""
        for level in self._levels:
            children = np.pad(priorities.astype(np.float32), (0, level.shape[0] * BRANCHES - len(priorities)))
            level.assign(children.reshape(-1, BRANCHES))
            priorities = children.reshape(-1, BRANCHES).sum(axis=1)

    def snapshot(self, slots: int) -> dict[str, np.ndarray]:
        """The nodes above the first `slots` leaves; the others are zero."""
        levels = {}
        for depth, level in enumerate(self._levels):
            slots = -(-slots // BRANCHES)
            levels[f"level_{depth}"] = level.numpy()[:slots]
        return levels

    def restore(self, levels: dict[str, np.ndarray]) -> None:
        for depth, level in enumerate(self._levels):
            saved = levels[f"level_{depth}"]
            level.assign(np.pad(saved, [(0, level.shape[0] - len(saved)), (0, 0)]))
