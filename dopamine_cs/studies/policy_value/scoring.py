"""Every estimate of one saved agent's policy from one data set."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from dopamine_cs.base import seeding
from dopamine_cs.base.errors import UserError
from dopamine_cs.base.stopping import StopRequest
from dopamine_cs.config import tasks
from dopamine_cs.config.loading import Config
from dopamine_cs.config.origin import Fixed
from dopamine_cs.config.plan import plan_for_data
from dopamine_cs.config.settings import DatasetSettings
from dopamine_cs.datasets.reading import Dataset
from dopamine_cs.environments import games, policies
from dopamine_cs.hardware import memory
from dopamine_cs.learning.learner import highest
from dopamine_cs.learning.ratio_base import RatioProblem
from dopamine_cs.replay.buffer import ReplayBuffer
from dopamine_cs.runs import experience
from dopamine_cs.studies.policy_value import fitted, importance, intervals, table_fit
from dopamine_cs.studies.policy_value.intervals import FEWEST_EPISODES, Estimate, Unsupported
from dopamine_cs.studies.policy_value.log import Log
from dopamine_cs.studies.policy_value.network_fit import NetworkFit, over_slots
from dopamine_cs.studies.saved_agent import SavedAgent
from dopamine_cs.training.cloning import ClonedBehaviour

NAMES = ("behaviour", "importance_sampling", *fitted.NAMES)


class Scores(NamedTuple):
    estimates: dict[str, Estimate]
    unsupported: dict[str, str]


class Scoring:
    """What does not depend on epsilon or gamma is worked out once."""

    def __init__(self, agent: SavedAgent, dataset: Dataset, steps: int | None, wants_network: bool, seed: int):
        self._agent, self._seed, self._config = agent, seed, _on_data(agent.config, dataset, steps)
        memory.require_fit_here(self._config.plan.layout)
        self.log = Log.read(dataset.segments(steps), dataset.description.lanes)
        self._table: tuple[np.ndarray, np.ndarray] | None = None  # The distinct states, and each row's among them.
        if self.log.state is not None and agent.config.task.stack_size == 1 and not wants_network:
            distinct, numbers = np.unique(self.log.state, return_inverse=True)
            self._table = (distinct, numbers) if len(distinct) <= table_fit.MOST_STATES else None

    @property
    def fit(self) -> str:
        return "table" if self._table else "network"

    def scores(self, epsilon: float, gamma: float, updates: int) -> Scores:
        log, found = self.log, Scores({}, {})
        if (episodes := len(np.unique(log.episode[log.transitions]))) < FEWEST_EPISODES:
            reason = f"{episodes} episodes have a step whose outcome is known, and an interval needs {FEWEST_EPISODES}."
            return Scores({}, dict.fromkeys(NAMES, reason))
        resamples, actions = intervals.resamples(log.groups, seeding.generator(self._seed, "bootstrap")), self._actions
        rho = policies.probability(log.action == self._greedy, epsilon, actions) / self._behaviour

        def forwards() -> Estimate:
            importance.require_coverage(log, rho, gamma)
            return importance.importance_sampling(log, rho, gamma, resamples)

        def by_fits() -> dict[str, Estimate]:
            if self._table:
                distinct, numbers = self._table
                policy = np.zeros((len(distinct), actions))
                policy[numbers] = policies.probability(self._greedy[:, None] == np.arange(actions), epsilon, actions)
                return table_fit.TableFit(log, numbers, policy, gamma).estimates(resamples)
            importance.require_coverage(log, rho, gamma)
            problem, network = (
                RatioProblem(actions, epsilon, gamma, restart="start"),
                self._config.plan.settings.network,
            )
            fit = NetworkFit(log, self._replay, self._agent.acting_model, network, problem, self._seed)
            return fit.estimates(self._greedy, rho, updates, resamples)

        estimators: dict[tuple[str, ...], Callable[[], dict[str, Estimate]]] = {
            NAMES[:1]: lambda: {NAMES[0]: importance.behaviour_return(log, gamma, resamples)},
            NAMES[1:2]: lambda: {NAMES[1]: forwards()},
            fitted.NAMES: by_fits,
        }
        for names, estimator in estimators.items():
            try:
                found.estimates.update(estimator())
            except Unsupported as reason:
                found.unsupported.update(dict.fromkeys(names, str(reason)))
        return found

    @property
    def _actions(self) -> int:
        return self._config.task.num_actions

    @functools.cached_property
    def _replay(self) -> ReplayBuffer:
        return experience.filled_replay(self._config, StopRequest())[0]

    @functools.cached_property
    def _greedy(self) -> np.ndarray:
        if self._table:
            (distinct, numbers), every = self._table, np.arange(self._config.task.frame_shape[0])
            parts = np.array_split(distinct, -(-len(distinct) // 128))
            return np.concatenate([self._agent.greedy_actions(part[:, None] == every) for part in parts])[numbers]
        replay, model = self._replay, self._agent.acting_model
        return over_slots(lambda slots: highest(model.q_values(replay.states(slots))), self.log.slot)

    @functools.cached_property
    def _behaviour(self) -> np.ndarray:
        """Mu of each row's action: as recorded, counted or cloned."""
        log, config = self.log, self._config
        if log.behaviour is not None:
            return np.where(log.is_step, log.behaviour.astype(float), 1)
        if self._table:
            state = self._table[1]
            tries, visits = (np.bincount(x, log.is_step)[x] for x in (state * self._actions + log.action, state))
            return np.maximum(tries, 1) / np.maximum(visits, 1)
        replay, cloned = self._replay, ClonedBehaviour(config.plan, config.dataset.behaviour_floor, self._seed)
        cloned.fit(
            replay, log.first[np.argsort(log.slot)], config.dataset.cloning_updates, memory.on_gpu(), lambda: None
        )

        def of_taken(slots: tf.Tensor) -> tf.Tensor:
            return tf.gather(cloned.probabilities(replay.states(slots)), replay.actions(slots), batch_dims=1)

        return over_slots(of_taken, log.slot).astype(float)


def _on_data(config: Config, dataset: Dataset, steps: int | None) -> Config:
    """The agent's, with a replay that holds the data set and its own rewards."""
    data, used = dataset.description, DatasetSettings(str(dataset.folder), steps=steps)
    if len({games.split_id(game)[1] for game in (config.game, data.game)} - {games.NO_GAME}) > 1:
        raise UserError(f"The agent plays {config.game}, but the data set is of {data.game}.")
    tasks.require_match(config.task, data, config.game)
    task = dataclasses.replace(config.task, clips_rewards=False)
    settings = dataclasses.replace(
        config.plan.settings, update_horizon=1, ratio_model=None, replay_scheme="uniform", entry_priority="ratio"
    )
    return dataclasses.replace(
        config, task=task, dataset=used, plan=plan_for_data(settings, task, data, used, 0, Fixed())
    )
