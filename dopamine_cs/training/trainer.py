"""Takes blocks of steps, stores them, and learns on schedule."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from dopamine_cs.base import seeding
from dopamine_cs.base.errors import RunError
from dopamine_cs.base.steps import Chunk
from dopamine_cs.config.plan import Plan
from dopamine_cs.learning import diagnostics, variables
from dopamine_cs.learning.learner import Learner
from dopamine_cs.learning.variables import Variables
from dopamine_cs.replay.schemes import MIN_PRIORITY, ReplayScheme
from dopamine_cs.training.programs import Programs

_SAMPLE_BATCH, _SAMPLE_BATCHES = 256, 8


class Diverged(RunError):
    pass


class Trainer:
    """Its clock counts steps, a block at a time, whether or not new ones arrive. `loop.feed` drives it."""

    def __init__(self, plan: Plan, scheme: ReplayScheme, learner: Learner, seed: int, xla: bool):
        self.replay, self.scheme, self.learner, self.schedule = scheme.replay, scheme, learner, plan.schedule
        self.steps = self.updates = 0
        self._settings, self.seed, self._xla = plan.settings, seed, xla
        self._metric_sums: dict[str, float] = {}
        self._blocks_summed = 0
        self._compiled_allocation: object = ()
        self.compile_if_moved()

    def store(self, chunk: Chunk) -> None:
        """Adds a block that the replay has encoded."""
        self.replay.add(chunk)
        self.compile_if_moved()
        self.programs.admit(*self.admit_arguments())

    def revisit(self) -> None:
        """In place of a new block, takes the next stored one, round and round."""
        if self.updates:
            self.programs.refresh(self.replay.slots(self.steps + np.arange(self.schedule.block_steps)))

    def advance(self) -> None:
        """Moves the clock on by a block."""
        self.steps += self.schedule.block_steps
        if self.steps == max(self.schedule.warm_up, self.schedule.block_steps):
            self.learner.online.adapt(lambda: self._sample(self.programs.states))
            self.learner.sync_all()

    def learn(self) -> None:
        """Makes the updates that the clock has made due, if they are not yet made."""
        if self.updates == self.schedule.updates_due(self.steps):
            return
        metrics = {name: float(value) for name, value in self.programs.learn(*self.learn_arguments()).items()}
        self.updates += self.schedule.updates_per_block
        for name, value in metrics.items():
            self._require_finite(name, math.isfinite(value))
            self._metric_sums[name] = self._metric_sums.get(name, 0.0) + value
        self._blocks_summed += 1
        if self.steps % self.schedule.target_period == 0:
            self.learner.sync_target()

    def admit_arguments(self) -> tuple[np.ndarray, np.ndarray, int]:
        """The slots whose state the newest block changed.

        First those that now have their successors, then the newest, then the oldest, whose stacks
        it overwrote.
        """
        layout = self.replay.layout
        start = self.replay.added - layout.block_steps - layout.horizon * layout.lanes
        numbers = np.arange(start, self.replay.added + (layout.stack_size - 1) * layout.lanes)
        return self.replay.slots(numbers), self.replay.drawable(numbers), layout.block_steps if self.updates else 0

    def learn_arguments(self) -> tuple[np.ndarray, ...]:
        draws, model = self.schedule.updates_per_block * self._settings.batch_size, self.learner.online.ratio_model
        value_rng, ratio_rng = (seeding.generator(self.seed, purpose, self.steps) for purpose in ("value", "ratio"))
        ratio_slots = self.replay.draw_uniformly(ratio_rng, draws, 1 if model is None else model.past_steps)
        starts = self.replay.draw_starts(ratio_rng, draws) if model is not None and model.needs_starts else ()
        return self.scheme.draws.random_numbers(value_rng, draws), ratio_slots, *starts

    def take_metrics(self) -> dict[str, Any]:
        """Mean losses since the last call, and summaries of the present ratios."""
        metrics: dict[str, Any] = {name: total / self._blocks_summed for name, total in self._metric_sums.items()}
        self._metric_sums, self._blocks_summed = {}, 0
        if self.updates and self.learner.online.ratio_model is not None:
            ratios = self._sample(self.programs.ratios).numpy()
            self._require_finite("ratio", np.isfinite(ratios).all())
            metrics |= diagnostics.summarize(np.maximum(ratios, MIN_PRIORITY))
        return metrics | self.scheme.metrics()

    def snapshot(self) -> dict[str, Any]:
        """Everything but the replay's chunks."""
        arrays = {name: variables.read(named) for name, named in self.variables().items()}
        # The last update can overflow before any loss shows it.
        self._require_finite("network", all(np.isfinite(array).all() for array in arrays["online"].values()))
        return arrays | {
            "priorities": self.scheme.snapshot(),
            "steps": self.steps,
            "updates": self.updates,
            "metric_sums": dict(self._metric_sums),
            "blocks_summed": self._blocks_summed,
        }

    def restore(self, snapshot: dict[str, Any], chunks: Iterable[Chunk]) -> None:
        for name, named in self.variables().items():
            variables.write(named, snapshot[name])
        self.replay.restore(chunks)
        self.scheme.restore(snapshot["priorities"])
        self.steps, self.updates = snapshot["steps"], snapshot["updates"]
        self._metric_sums, self._blocks_summed = dict(snapshot["metric_sums"]), snapshot["blocks_summed"]
        self.compile_if_moved()

    def variables(self) -> dict[str, Variables]:
        learner = self.learner
        parts: dict[str, Any] = {"online": learner.online, "target": learner.target, "optimizer": learner.optimizer}
        parts |= {"average": learner.average.model} if learner.average else {}
        return {name: part.variables for name, part in parts.items()}

    def compile_if_moved(self) -> None:
        """A program reads the tables that the replay had when it was traced."""
        if self._compiled_allocation != self.replay.frames.allocation:
            self.programs = Programs(self.scheme, self.learner, self._settings, self._xla)
            self._compiled_allocation = self.replay.frames.allocation

    def _sample(self, program: Any) -> tf.Tensor:
        rng = seeding.generator(self.seed, "sample", self.steps)
        return tf.concat([program(self.replay.draw_uniformly(rng, _SAMPLE_BATCH)) for _ in range(_SAMPLE_BATCHES)], 0)

    def _require_finite(self, name: str, is_finite: bool | np.bool_) -> None:
        if not is_finite:
            raise Diverged(
                f"Training diverged: the {name} is not finite after {self.updates:,} updates. The last good "
                "checkpoint is intact. Try a lower learning_rate or ratio_loss_weight in a new folder."
            )
