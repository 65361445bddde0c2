"""Helpers for functions that run as a plain graph on a CPU and under XLA on a GPU."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf


def compiled(function: Callable[..., Any], xla: bool) -> Any:
    return tf.function(function, jit_compile=xla, autograph=False)


def fused(function: Callable[..., Any]) -> Any:
    """Compiles with XLA on a CPU too, which pays for moving bytes about, though not for convolutions."""
    return compiled(function, xla=True)


def pad_to_power_of_two(rows: np.ndarray) -> np.ndarray:
    """Repeats the last row, since each new shape costs a compilation."""
    size = 1 << (len(rows) - 1).bit_length()
    return rows if size == len(rows) else rows[np.minimum(np.arange(size), len(rows) - 1)]


def split_rows(tensors: Any, groups: int) -> Any:
    """Reshapes each tensor in a structure from [groups * n, ...] to [groups, n, ...]."""
    return tf.nest.map_structure(lambda x: tf.reshape(x, [groups, -1, *x.shape[1:]]), tensors)


def in_sequence(body: Callable[[Any], Any], inputs: Any) -> Any:
    """Calls `body` on each slice of `inputs` along the first axis, in order, and stacks the results."""
    count = tf.nest.flatten(inputs)[0].shape[0]
    if count == 1 or tf.executing_eagerly():
        results = [body(tf.nest.map_structure(lambda x, i=i: x[i], inputs)) for i in range(count)]
        return tf.nest.map_structure(lambda *parts: tf.stack(parts), *results)

    # map_fn must be told the outputs, which depend on the models' own metrics: trace to learn them.
    slice_spec = tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape[1:], x.dtype), inputs)
    traced = tf.function(body, autograph=False)
    outputs = traced.get_concrete_function(slice_spec).structured_outputs
    signature = tf.nest.map_structure(tf.TensorSpec.from_tensor, outputs)
    return tf.map_fn(traced, inputs, fn_output_signature=signature, parallel_iterations=1)
