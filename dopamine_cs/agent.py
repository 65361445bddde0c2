"""CovariateShiftAgent: it learns from our runner's blocks, or from the single steps of Dopamine's."""

import pathlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from dopamine_cs.base import dopamine_compat, seeding
from dopamine_cs.base.checkpoints import Checkpoints, Manifest
from dopamine_cs.base.errors import UserError
from dopamine_cs.base.steps import Steps, stack_frames
from dopamine_cs.config import migration, under_dopamine
from dopamine_cs.config.plan import Plan
from dopamine_cs.environments.one_lane import OneLane
from dopamine_cs.hardware import memory
from dopamine_cs.learning.predictor import Predictor
from dopamine_cs.training import loop
from dopamine_cs.training.assembly import build_trainer
from dopamine_cs.training.sources import Behaviour, SingleSteps
from dopamine_cs.training.trainer import Trainer

under_dopamine.register()


def create_environment(seed: int = 0) -> OneLane:
    """The game that gin names, for the `create_environment_fn` of Dopamine's Runner."""
    return OneLane(under_dopamine.read_task(), seed)


class CovariateShiftAgent(dopamine_compat.rainbow_agent.RainbowAgent):
    """Rainbow with a ratio head. Without a `plan` it reads gin, whose bindings the keyword arguments override.

    `begin_episode` and `step` are Rainbow's. Their steps are gathered into blocks, and it learns when one is full.
    """

    def __init__(
        self,
        sess: None,
        num_actions: int,
        summary_writer: Any = None,
        *,
        seed: int = 0,
        plan: Plan | None = None,
        trainer: Trainer | None = None,
        max_steps_per_episode: int | None = None,
        **settings: Any,
    ):
        # Rainbow's constructor is not called: it would switch the whole process to TF1 sessions.
        if plan is None:
            plan = under_dopamine.read_plan(int(num_actions), settings)
            max_steps_per_episode = max_steps_per_episode or under_dopamine.bound(
                "Runner.max_steps_per_episode", 27_000
            )
        if trainer is None:
            memory.require_fit_here(plan.layout)
        self.settings, self.num_actions = plan.settings, plan.task.num_actions
        self.trainer = trainer or build_trainer(plan, seed, xla=memory.on_gpu())
        self.predictor = Predictor(self.trainer.learner.online, self.trainer.learner.acting, xla=memory.on_gpu())
        decay = (self.settings.epsilon_decay_period, self.settings.min_replay_history)
        self.behaviour = Behaviour(
            self.predictor.greedy_actions, self.num_actions, self.settings.behaviour_epsilons, *decay
        )

        self._task = plan.task
        self.eval_mode = False
        self.training_steps = 0
        is_folder = isinstance(summary_writer, str)
        self.summary_writer = tf.summary.create_file_writer(summary_writer) if is_folder else summary_writer
        self._max_steps_per_episode = max_steps_per_episode
        self._rng = seeding.generator(seed, "one step")
        self._single_steps = SingleSteps()
        self._episodes = 0
        self._observation = np.zeros(plan.task.frame_shape, plan.task.frame_dtype)
        self._reset_state()
        self._checkpoints: Checkpoints | None = None

    @property
    def steps(self) -> int:
        """Those that it has taken in, as whole blocks."""
        return self.trainer.steps

    def learn_from(self, source: loop.Source, until: int, wants_pause: Callable[[], bool] = lambda: False) -> bool:
        return loop.feed(self.trainer, source, until, wants_pause)

    def take_metrics(self) -> dict[str, Any]:
        trainer, replay = self.trainer, self.trainer.replay
        totals = {"updates": trainer.updates, "replay_frames": replay.stored, "replay_bytes": replay.bytes_in_use}
        return trainer.take_metrics() | totals

    def weights(self) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray] | None]:
        """Those of the online network, and of its average if it has one."""
        snapshot = self.trainer.snapshot()
        return snapshot["online"], snapshot.get("average")

    def save(
        self, checkpoints: Checkpoints, state: Any, summary: dict[str, Any], attached: Sequence[pathlib.Path] = ()
    ) -> int:
        """With the caller's own `state`."""
        whole, replay = {"trainer": self.trainer.snapshot(), "caller": state}, self.trainer.replay
        return checkpoints.save(whole, summary, replay.take_unsaved(), replay.oldest_needed, attached)

    def restore(self, checkpoints: Checkpoints, manifest: Manifest) -> Any:
        """Returns the caller's state."""
        saved, chunks = checkpoints.resume(manifest)
        if manifest["format"] == 1:
            saved["trainer"] = migration.trainer_state(saved["trainer"], self.trainer.variables(), manifest["replay"])
        self.trainer.restore(saved["trainer"], chunks)
        return saved["caller"]

    def end_episode(self, reward: float, terminal: bool | None = None) -> None:
        """Where neither the caller nor Dopamine's Runner says why it ended, one of the full length counts as cut."""
        if not self.eval_mode:
            if terminal is None:
                terminal = dopamine_compat.runner_saw_a_terminal()
            if terminal is None:
                terminal = self._episode_steps + 1 != self._max_steps_per_episode
            self._store_transition(self._observation, self.action, reward, terminal, cut=not terminal)
            self._episodes += 1

    def bundle_and_checkpoint(self, checkpoint_dir: str, iteration_number: int) -> dict[str, Any] | None:
        if not pathlib.Path(checkpoint_dir).is_dir():
            return None
        state = {
            "ticks": [list(tick) for tick in self._single_steps.ticks],
            "training_steps": self.training_steps,
            "episodes": self._episodes,
            "rng": self._rng.bit_generator.state,
        }
        return {"checkpoint": self.save(self._checkpoints_in(checkpoint_dir), state, summary={})}

    def unbundle(self, checkpoint_dir: str, iteration_number: int, bundle_dictionary: dict[str, Any] | None) -> bool:
        if bundle_dictionary is None:
            return False
        checkpoints = self._checkpoints_in(checkpoint_dir)
        state = self.restore(checkpoints, checkpoints.verified(bundle_dictionary["checkpoint"]))
        self._single_steps.ticks = [Steps(*tick) for tick in state["ticks"]]
        self.training_steps, self._episodes = state["training_steps"], state["episodes"]
        self._rng.bit_generator.state = state["rng"]
        return True

    def _checkpoints_in(self, checkpoint_dir: str) -> Checkpoints:
        folder = pathlib.Path(checkpoint_dir, "dopamine_cs")
        if self._checkpoints is None or self._checkpoints.folder != folder:
            self._checkpoints = Checkpoints(folder)
        return self._checkpoints

    def _reset_state(self) -> None:
        self._frames = [np.zeros((1, *self._task.frame_shape), self._task.frame_dtype)] * self._task.stack_size
        if (ticks := self._single_steps.ticks) and not ticks[-1].terminal:  # The episode may have been abandoned.
            ticks[-1] = ticks[-1]._replace(cut=np.array([True]))
        self._episode_steps = 0

    def _record_observation(self, observation: np.ndarray) -> None:
        task = self._task
        if np.size(observation) != self._frames[0].size:
            raise UserError(
                f"An observation has the shape {np.shape(observation)}, but the game that gin names has "
                f"{task.frame_shape}. Give the Runner create_environment_fn=dopamine_cs.agent.create_environment."
            )
        self._observation = np.array(observation, task.frame_dtype).reshape(task.frame_shape)
        self._frames = [*self._frames[1:], self._observation[None]]
        self.state = stack_frames(self._frames).astype(task.state_dtype)

    def _select_action(self) -> int:
        if self.eval_mode:
            explore = self._rng.random() < self.settings.epsilon_eval
            return int(
                self._rng.integers(self.num_actions) if explore else self.predictor.greedy_actions(self.state)[0]
            )
        turn = np.array([self._episodes])
        actions, self._action_probability = self.behaviour.act(
            self.state.__getitem__, self.training_steps, turn, self._rng
        )
        return int(actions[0])

    def _train_step(self) -> None:
        self.training_steps += 1

    def _store_transition(
        self, last_observation: np.ndarray, action: int, reward: float, is_terminal: bool, cut: bool = False
    ) -> None:
        if not 0 <= action < self.num_actions:
            raise UserError(f"Action {action} is outside [0, {self.num_actions}).")
        # A block is handed over only once the next step is known, so its last tick can still be cut.
        if len(self._single_steps.ticks) == self.trainer.schedule.block_steps:
            self.learn_from(self._single_steps, self.steps + len(self._single_steps.ticks))
        fields = (self._episode_steps == 0, action, self._action_probability[0], reward, is_terminal, cut)
        self._single_steps.ticks.append(Steps(last_observation[None], *(np.array([field]) for field in fields)))
        self._episode_steps += 1
