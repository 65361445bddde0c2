"""Behaviour policies, and the sources of blocks that they drive."""

import dataclasses
from collections.abc import Callable

import numpy as np

from dopamine_cs.base import seeding
from dopamine_cs.base.steps import Steps, stack_ticks
from dopamine_cs.environments import policies
from dopamine_cs.environments.collector import Collector


@dataclasses.dataclass(frozen=True)
class Behaviour:
    """Epsilon-greedy. Several epsilons are dealt out among the lanes in turn."""

    greedy_actions: Callable[[np.ndarray], np.ndarray]
    num_actions: int
    final_epsilons: tuple[float, ...]
    decay_period: int = 0  # Steps, after the warm-up, in which epsilon falls from 1.
    warm_up: int = 0

    def epsilons(self, step: int, lanes: np.ndarray) -> np.ndarray:
        final = np.take(self.final_epsilons, lanes, mode="wrap")
        if not self.decay_period:
            return final
        steps_left = self.decay_period + self.warm_up - step
        return final + np.clip((1 - final) * steps_left / self.decay_period, 0, 1 - final)

    def act(
        self, states: Callable[[np.ndarray], np.ndarray], step: int, lanes: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Actions and their probabilities. `states` gives the stacks of the lanes that need the network."""
        return policies.behave(
            lambda i: self.greedy_actions(states(i)), self.epsilons(step, lanes), self.num_actions, rng
        )


@dataclasses.dataclass(frozen=True)
class Play:
    """Environments under a behaviour policy."""

    collector: Collector
    behaviour: Behaviour
    block_steps: int
    seed: int

    def next_block(self, step: int) -> Steps:
        lanes, rng = np.arange(self.collector.lanes), seeding.generator(self.seed, "behaviour", step)
        tick_steps = iter(range(step, step + self.block_steps, len(lanes)))
        return self.collector.collect(
            self.block_steps // len(lanes),
            lambda: self.behaviour.act(self.collector.states, next(tick_steps), lanes, rng),
            blind=self.can_run_ahead(step),
        )

    def can_run_ahead(self, step: int) -> bool:
        """Epsilon never rises, so its value at the block's end decides."""
        return bool((self.behaviour.epsilons(step + self.block_steps, np.arange(self.collector.lanes)) == 1).all())


@dataclasses.dataclass
class SingleSteps:
    """One lane, whose steps someone else takes and appends to `ticks`."""

    ticks: list[Steps] = dataclasses.field(default_factory=list)

    def next_block(self, step: int) -> Steps:
        ticks, self.ticks = self.ticks, []
        return stack_ticks(ticks)

    def can_run_ahead(self, step: int) -> bool:
        return False
