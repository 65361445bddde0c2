"""The programs that a GPU runs, and what can be read from their compiled form without one."""

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from dopamine_cs.hardware.compiling import compiled
from dopamine_cs.training.trainer import Trainer

_LARGE = 10_000
_HOST_TRANSFER = re.compile(r"\b(infeed|outfeed|send|recv)\(|is_host_transfer|callback")


def programs(trainer: Trainer, lanes: int) -> dict[str, tuple[Any, tuple[np.ndarray, ...]]]:
    """Each compiled function, with example arguments. The trainer must hold data and use XLA."""
    slots, drawable, _ = trainer.admit_arguments()

    def learn(*drawn: tf.Tensor) -> Any:
        # They are used only by handle, so they would not be listed.
        for variable in trainer.learner.optimizer.variables.values():
            tf.compat.v1.get_default_graph().watch_variable(variable)
        return trainer.programs.learn(*drawn)

    def admit(slots: tf.Tensor, drawable: tf.Tensor) -> None:
        trainer.programs.admit(slots, drawable, trainer.schedule.block_steps)

    states = trainer.programs.states(np.arange(lanes, dtype=np.int32)).numpy()
    return {
        "learn": (compiled(learn, xla=True), trainer.learn_arguments()),
        "admit": (compiled(admit, xla=True), (slots, drawable)),
        "act": (compiled(trainer.learner.acting.q_values, xla=True), (states,)),
    }


def compiled_text(function: Any, arguments: tuple[np.ndarray, ...], stage: str = "optimized_hlo") -> str:
    return function.experimental_get_compiler_ir(*map(tf.constant, arguments))(stage=stage)


def faults(hlo: str, large_shapes: list[tuple[int, ...]]) -> Iterator[str]:
    """Trips to the host, and large variables that are copied or are not updated in place."""
    if found := _HOST_TRANSFER.search(hlo):
        yield f"it goes to the host: {found[0]}"
    header = hlo.partition("\n")[0]
    aliased = {int(output or 0) for output in re.findall(r"\{(\d*)\}: \(\d+,", header)}
    outputs = re.findall(r"\w+\[([\d,]*)\]", header.partition("->")[2])
    for shape in (",".join(map(str, shape)) for shape in large_shapes):
        if re.search(rf"\[{shape}\]\S* copy\(", hlo):
            yield f"it copies an array of shape [{shape}]"
        if any(output == shape and index not in aliased for index, output in enumerate(outputs)):
            yield f"it returns a new array of shape [{shape}] in place of updating the old one"


def replay_shapes(trainer: Trainer) -> list[tuple[int, ...]]:
    """The shapes of the variables that grow with the replay: frames, dictionaries and priorities."""
    weights = {tuple(variable.shape) for variable in trainer.learner.online.variables.values()}
    variables = trainer.programs.learn.get_concrete_function(*trainer.learn_arguments()).variables
    return [shape for v in variables if (shape := tuple(v.shape)) not in weights and math.prod(shape) > _LARGE]
