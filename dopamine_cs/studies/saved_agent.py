"""A run's agent, read-only, for notebooks and for the commands that study it."""

import itertools
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from dopamine_cs.base import seeding
from dopamine_cs.base.checks import Count, Fraction, require
from dopamine_cs.base.errors import UserError
from dopamine_cs.config import migration
from dopamine_cs.environments import baselines, evaluation, policies
from dopamine_cs.environments.baselines import Baselines
from dopamine_cs.environments.task import Environments, Episode
from dopamine_cs.hardware import devices, memory
from dopamine_cs.learning import variables
from dopamine_cs.learning.model import Model
from dopamine_cs.learning.predictor import Predictor
from dopamine_cs.runs import configuring
from dopamine_cs.runs.folder import RunFolder
from dopamine_cs.training.assembly import fresh_model

Policy = Literal["random", "evaluation", "target"] | Fraction
_SAMPLING_LANES = 8
_SAMPLED_STEPS = 16_000  # A few states are spread over this much play, so that they are not all openings.


class SavedAgent(Predictor):
    """In Atari, states are uint8 arrays [N, 84, 84, 4], newest frame last. Elsewhere they are the observations."""

    def __init__(
        self,
        run_dir: str | os.PathLike[str],
        iteration: int | None = None,
        use_stored_code: bool = False,
        files: Sequence[str] = (),
        bindings: Sequence[str] = (),
        game: str | None = None,
    ):
        """`files` and `bindings` change the run's settings, and `game` gives a simulator to a run that had none."""
        folder = self._folder = RunFolder(run_dir)
        self.config = configuring.load_run(folder, use_stored_code, files, bindings, game)
        saved = folder.weights.load(iteration)
        self.iteration, self.model = saved.iteration, self._model_with(saved.online, saved.format)
        self.acting_model = self._model_with(saved.average, saved.format) if saved.average else self.model
        super().__init__(self.model, self.acting_model, xla=memory.on_gpu())

    def _model_with(self, weights: Mapping[str, np.ndarray], format: int) -> Model:
        with self.config.applied():
            model = fresh_model(self.config.plan, seed=0)
        variables.write(model.variables, migration.weights(weights, model.variables) if format == 1 else weights)
        return model

    def _run(self, function: Any, states: np.ndarray) -> Any:
        with self.config.applied():  # The user's code runs again for each new size of batch.
            return super()._run(function, states)

    def epsilon(self, policy: Policy) -> float:
        """A policy is named, or given as the epsilon of an epsilon-greedy one."""
        settings = self.config.plan.settings
        named = {"random": 1.0, "evaluation": settings.epsilon_eval, "target": settings.quotient_epsilon}
        policy = require("policy", policy, Policy)
        return named[policy] if isinstance(policy, str) else policy

    def act(self, emulators: Environments, policy: Policy, rng: np.random.Generator) -> np.ndarray:
        def greedy(lanes: np.ndarray) -> np.ndarray:
            return self.greedy_actions(emulators.states(lanes))

        every_lane = np.ones(emulators.lanes, bool)
        return policies.choose_actions(greedy, self.epsilon(policy), emulators.num_actions, every_lane, rng)

    def play(self, policy: Policy, seed: int) -> Iterator[Environments]:
        """Yields the emulators before each step, without end."""
        rng = seeding.generator(seed, "play")
        emulators = self.config.task.environments(_SAMPLING_LANES, devices.usable_cores())
        emulators.reseed(dict(enumerate(rng.integers(2**31, size=_SAMPLING_LANES))))
        while True:
            yield emulators
            emulators.step(self.act(emulators, policy, rng))

    def sample_states(self, count: int, policy: Policy = "random", seed: int = 0) -> np.ndarray:
        """States from fresh play, at evenly spaced times."""
        count = require("count", count, Count)
        task = self.config.task
        if count * math.prod(task.state_shape) * np.dtype(task.state_dtype).itemsize > memory.host_limit():
            raise UserError(f"{count:,} states do not fit in this machine's memory.")
        states = np.empty((count, *task.state_shape), task.state_dtype)
        stride = max(1, _SAMPLED_STEPS // max(count, _SAMPLING_LANES))
        ticks = itertools.islice(self.play(policy, seed), stride // 2, None, stride)
        with self.config.applied():
            for start, emulators in zip(range(0, count, _SAMPLING_LANES), ticks, strict=False):
                batch = states[start : start + _SAMPLING_LANES]
                batch[:] = emulators.states(np.arange(len(batch)))
        return states

    def evaluate(self, episodes: int, seed: int = 0, policy: Policy = "evaluation") -> list[Episode]:
        """Whole games."""
        episodes = require("episodes", episodes, Count)
        lanes = min(episodes, self.config.emulators.num_evaluation)
        with self.config.applied():
            return evaluation.evaluate(
                self.config.task.environments(lanes, devices.usable_cores(), pausable=True),
                self.greedy_actions,
                self.epsilon(policy),
                seeding.generator(seed, "saved agent"),
                max_episodes=episodes,
            )

    def baselines(self, policy: Policy = "evaluation") -> Baselines:
        """The scores of random play, and of the best constant action at that policy's epsilon."""
        kept, epsilon = Baselines.read(self._folder.baselines_file), self.epsilon(policy)
        if kept and kept.epsilon == epsilon:
            return kept
        with self.config.applied():
            return baselines.of(self.config.task, epsilon, devices.usable_cores())
