"""The one loop that takes blocks from a source and learns from them."""

import concurrent.futures
from collections.abc import Callable
from typing import Protocol

from dopamine_cs.base.steps import Steps
from dopamine_cs.hardware import devices, memory
from dopamine_cs.training.trainer import Trainer


class Source(Protocol):
    def next_block(self, step: int) -> Steps | None:
        """The block that begins at `step`, or None if all the data is in the replay already."""

    def can_run_ahead(self, step: int) -> bool:
        """Whether that block needs nothing of the network, and so can be made while the trainer learns."""


def feed(trainer: Trainer, source: Source, until: int, wants_pause: Callable[[], bool] = lambda: False) -> bool:
    """Whether the clock reached `until`. `wants_pause` is asked after each block, and in a pause all can be saved."""
    waiting: list[Steps | None] = []
    overlaps = devices.usable_cores() > 1 or memory.on_gpu()  # Two threads on one core lose a fifth of its speed.

    def take_waiting() -> None:
        while waiting:
            if block := waiting.pop():
                trainer.store(trainer.replay.encode(block))
            else:
                trainer.revisit()
            trainer.advance()

    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        for step in range(trainer.steps, until, trainer.schedule.block_steps):
            ahead = thread.submit(source.next_block, step) if overlaps and source.can_run_ahead(step) else None
            take_waiting()
            trainer.learn()
            waiting.append(ahead.result() if ahead else source.next_block(step))
            if wants_pause():
                take_waiting()  # Its updates stay owed, which makes stopping quicker.
                return False
    take_waiting()
    trainer.learn()
    return True
