"""CovariateShiftAgent: the trainer behind Dopamine's one-step protocol."""

import pathlib
from collections.abc import Callable
from typing import Any

import gin
import numpy as np
import tensorflow as tf

from dopamine_cs import dopamine_compat, memory, policies, seeding
from dopamine_cs.assembly import build_trainer
from dopamine_cs.dopamine_compat import dqn_agent, rainbow_agent
from dopamine_cs.environments import games
from dopamine_cs.errors import UserError
from dopamine_cs.learning.predictor import Predictor
from dopamine_cs.runs import gin_reader, rainbow_names
from dopamine_cs.runs.checkpoints import Checkpoints
from dopamine_cs.settings import AgentSettings, Task
from dopamine_cs.steps import Steps, stack_ticks

# Lets gin's own parser, which Dopamine's Runner uses, find the shipped configs by name.
gin.add_config_file_search_path(str(gin_reader.SHIPPED_CONFIGS))


class CovariateShiftAgent(rainbow_agent.RainbowAgent):
    """Rainbow with a ratio head. Keyword arguments override gin's `CovariateShiftAgent.*` bindings.

    `begin_episode` and `step` are Rainbow's. Steps are gathered into blocks, and the agent learns
    whenever one is full.
    """

    def __init__(
        self,
        sess: None,
        num_actions: int,
        summary_writer: Any = None,
        *,
        seed: int = 0,
        task: Task | None = None,
        max_steps_per_episode: int | None = None,
        **settings: Any,
    ):
        # Rainbow's constructor is not called: it would switch the whole process to TF1 sessions.
        rainbow_names.refuse_bindings_in_gin()
        self.settings = AgentSettings(**settings)
        task = task or _task_under_dopamine(int(num_actions))
        memory.require_fit_here(self.settings.plan(task)[1])
        self.trainer = build_trainer(self.settings, task, seed, xla=memory.on_gpu())
        self.predictor = Predictor(self.trainer.learner.online, self.trainer.learner.acting, xla=memory.on_gpu())

        self.num_actions = task.num_actions
        self.observation_shape = task.frame_shape
        self.state = np.zeros((1, *task.frame_shape, task.stack_size), np.uint8)
        self.eval_mode = False
        self.training_steps = 0
        is_folder = isinstance(summary_writer, str)
        self.summary_writer = tf.summary.create_file_writer(summary_writer) if is_folder else summary_writer

        self._max_steps_per_episode = max_steps_per_episode or _bound("Runner.max_steps_per_episode", 27_000)
        self._seed = seed
        self._rng = seeding.generator(seed, "one step")
        self._ticks: list[Steps] = []
        self._episodes = self._episode_steps = 0
        self._checkpoints: Checkpoints | None = None

    def behaviour_epsilons(self, step: int, lanes: np.ndarray) -> np.ndarray:
        """The epsilon of each lane. Several values of `epsilon_train` are dealt out in turn."""
        settings = self.settings
        epsilons = np.take(settings.behaviour_epsilons, lanes, mode="wrap")
        if not settings.epsilon_decay_period:
            return epsilons
        decay = dqn_agent.linearly_decaying_epsilon
        return decay(settings.epsilon_decay_period, step, settings.min_replay_history, epsilons)

    def behave(
        self, states: Callable[[np.ndarray], np.ndarray], epsilons: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Actions and their probabilities. `states` gives the stacks of the lanes that need the network."""
        return policies.behave(lambda i: self.predictor.greedy_actions(states(i)), epsilons, self.num_actions, rng)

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
            "ticks": [list(tick) for tick in self._ticks],
            "training_steps": self.training_steps,
            "episodes": self._episodes,
            "rng": self._rng.bit_generator.state,
        }
        return {"checkpoint": self._checkpoints_in(checkpoint_dir).save(self.trainer, state, summary={})}

    def unbundle(self, checkpoint_dir: str, iteration_number: int, bundle_dictionary: dict[str, Any] | None) -> bool:
        if bundle_dictionary is None:
            return False
        checkpoints = self._checkpoints_in(checkpoint_dir)
        state = checkpoints.restore(checkpoints.verified(bundle_dictionary["checkpoint"]), self.trainer)
        self._ticks = [Steps(*tick) for tick in state["ticks"]]
        self.training_steps, self._episodes = state["training_steps"], state["episodes"]
        self._rng.bit_generator.state = state["rng"]
        return True

    def _checkpoints_in(self, checkpoint_dir: str) -> Checkpoints:
        folder = pathlib.Path(checkpoint_dir, "dopamine_cs")
        if self._checkpoints is None or self._checkpoints.folder != folder:
            self._checkpoints = Checkpoints(folder)
        return self._checkpoints

    def _reset_state(self) -> None:
        super()._reset_state()
        if self._ticks and not self._ticks[-1].terminal:  # The episode may have been abandoned.
            self._ticks[-1] = self._ticks[-1]._replace(cut=np.array([True]))
        self._episode_steps = 0

    def _select_action(self) -> int:
        if self.eval_mode:
            explore = self._rng.random() < self.settings.epsilon_eval
            return int(
                self._rng.integers(self.num_actions) if explore else self.predictor.greedy_actions(self.state)[0]
            )
        epsilons = self.behaviour_epsilons(self.training_steps, np.array([self._episodes]))
        actions, self._action_probability = self.behave(self.state.__getitem__, epsilons, self._rng)
        return int(actions[0])

    def _train_step(self) -> None:
        self.training_steps += 1

    def _store_transition(
        self, last_observation: np.ndarray, action: int, reward: float, is_terminal: bool, cut: bool = False
    ) -> None:
        if not 0 <= action < self.num_actions:
            raise UserError(f"Action {action} is outside [0, {self.num_actions}).")
        # A block is handed over only once the next step is known, so its last tick can still be cut.
        if len(self._ticks) == self.trainer.schedule.block_steps:
            self.trainer.add(self.trainer.replay.encoder.encode(stack_ticks(self._ticks)))
            self.trainer.learn()
            self._ticks = []
        fields = (self._episode_steps == 0, action, self._action_probability[0], reward, is_terminal, cut)
        self._ticks.append(Steps(np.array([last_observation], np.uint8), *(np.array([field]) for field in fields)))
        self._episode_steps += 1


def _task_under_dopamine(num_actions: int) -> Task:
    size = _bound("AtariPreprocessing.screen_size", 84)
    budget = games.replay_budget(_bound("create_atari_environment.game_name", None))
    return Task(num_actions, frame_shape=(size, size), bytes_per_frame=budget)


def _bound(name: str, default: Any) -> Any:
    configurable, parameter = name.split(".")
    try:
        return gin.get_bindings(configurable).get(parameter, default)
    except ValueError:  # Dopamine's Runner has not been imported.
        return default
