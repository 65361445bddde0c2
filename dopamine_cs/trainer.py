"""Takes blocks of steps, stores them, and learns on schedule."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from dopamine_cs import seeding
from dopamine_cs.errors import RunError
from dopamine_cs.learning import diagnostics
from dopamine_cs.learning.learner import Learner
from dopamine_cs.learning.model import read_variables, write_variables
from dopamine_cs.programs import Batching, Programs
from dopamine_cs.replay.chunks import Chunk
from dopamine_cs.replay.schemes import MIN_PRIORITY, UniformScheme
from dopamine_cs.schedule import Schedule

_SAMPLE_BATCH, _SAMPLE_BATCHES = 256, 8


class Trainer:
    """Call `add`, then `learn`, for each block. The next block may be encoded while `learn` runs."""

    def __init__(
        self, scheme: UniformScheme, learner: Learner, schedule: Schedule, batching: Batching, seed: int, xla: bool
    ):
        self.replay, self.scheme, self.learner, self.schedule = scheme.replay, scheme, learner, schedule
        self.updates = 0
        self.unsaved_chunks: list[Chunk] = []  # Whoever saves them empties the list.
        self._batching, self._seed, self._xla = batching, seed, xla
        self._metric_sums: dict[str, float] = {}
        self._blocks_summed = 0
        self._compile()

    @property
    def steps(self) -> int:
        return self.replay.added

    def add(self, chunk: Chunk) -> None:
        """Stores a block that `replay.encoder` has encoded."""
        self.replay.add(chunk)
        if self.replay.frames.allocation != self._compiled_allocation:
            self._compile()
        oldest = self.replay.layout.oldest_segment_start(self.steps)
        if self.unsaved_chunks and self.unsaved_chunks[0].start < oldest:
            self.unsaved_chunks = [unsaved for unsaved in self.unsaved_chunks if unsaved.start >= oldest]
        self.unsaved_chunks.append(chunk)
        self.programs.admit(*self.admit_arguments())
        if self.steps == max(self.schedule.warm_up, self.schedule.block_steps):
            self.learner.online.adapt(lambda: self._sample(self.programs.states))
            self.learner.sync_all()

    def learn(self) -> None:
        """Makes the updates that the newest block has made due, if they are not yet made."""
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
        start = self.steps - layout.block_steps - layout.horizon * layout.lanes
        numbers = np.arange(start, self.steps + (layout.stack_size - 1) * layout.lanes)
        return self.replay.slots(numbers), self.replay.drawable(numbers), layout.block_steps if self.updates else 0

    def learn_arguments(self) -> tuple[np.ndarray, np.ndarray]:
        draws = self.schedule.updates_per_block * self._batching.batch_size
        value_rng, ratio_rng = (seeding.generator(self._seed, purpose, self.steps) for purpose in ("value", "ratio"))
        return self.scheme.random_numbers(value_rng, draws), self.replay.draw_uniformly(ratio_rng, draws)

    def take_metrics(self) -> dict[str, Any]:
        """Mean losses since the last call, and summaries of the present ratios."""
        metrics: dict[str, Any] = {name: total / self._blocks_summed for name, total in self._metric_sums.items()}
        self._metric_sums, self._blocks_summed = {}, 0
        if self.updates and self.learner.online.ratio_model is not None:
            ratios = self._sample(self.programs.ratios).numpy()
            self._require_finite("ratio", np.isfinite(ratios).all())
            metrics |= diagnostics.summarize(np.maximum(ratios, MIN_PRIORITY))
        return metrics

    def require_finite_weights(self) -> None:
        """The last update can overflow before any loss shows it."""
        variables = self.learner.online.variables
        self._require_finite("network", all(np.isfinite(variable.numpy()).all() for variable in variables))

    def snapshot(self) -> dict[str, Any]:
        """Everything but the replay's frames."""
        self.require_finite_weights()
        weights = {name: read_variables(variables) for name, variables in self._variables().items()}
        return weights | {
            "priorities": self.scheme.snapshot(),
            "updates": self.updates,
            "metric_sums": self._metric_sums,
            "blocks_summed": self._blocks_summed,
        }

    def restore(self, snapshot: dict[str, Any], segments: Iterable[Chunk]) -> None:
        for name, variables in self._variables().items():
            write_variables(variables, snapshot[name])
        self.replay.restore(segments)
        self.scheme.restore(snapshot["priorities"])
        self.updates = snapshot["updates"]
        self._metric_sums, self._blocks_summed = snapshot["metric_sums"], snapshot["blocks_summed"]
        self._compile()

    def _variables(self) -> dict[str, list[tf.Variable]]:
        learner = self.learner
        return {
            "online": learner.online.variables,
            "target": learner.target.variables,
            "optimizer": learner.optimizer.variables,
        } | ({"average": learner.average.model.variables} if learner.average else {})

    def _compile(self) -> None:
        self.programs = Programs(self.scheme, self.learner, self._batching, self._xla)
        self._compiled_allocation = self.replay.frames.allocation

    def _sample(self, program: Any) -> tf.Tensor:
        rng = seeding.generator(self._seed, "sample", self.steps)
        return tf.concat([program(self.replay.draw_uniformly(rng, _SAMPLE_BATCH)) for _ in range(_SAMPLE_BATCHES)], 0)

    def _require_finite(self, name: str, is_finite: bool | np.bool_) -> None:
        if not is_finite:
            raise RunError(
                f"Training diverged: the {name} is not finite after {self.updates:,} updates. The last good "
                "checkpoint is intact. Try a lower learning_rate or ratio_loss_weight in a new folder."
            )
