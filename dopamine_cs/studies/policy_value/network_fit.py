"""For any states: two networks learn the policy's action values, and its ratio from the start distribution."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf
from tqdm import tqdm

from dopamine_cs.base import seeding
from dopamine_cs.hardware import memory
from dopamine_cs.hardware.compiling import compiled, in_sequence
from dopamine_cs.learning.learner import Learner, UpdateRule
from dopamine_cs.learning.model import Model
from dopamine_cs.learning.networks import Network
from dopamine_cs.learning.optimizers import Adam
from dopamine_cs.learning.ratio_base import RatioProblem
from dopamine_cs.learning.regression_ratios import PoissonRatio
from dopamine_cs.learning.value_models import ValueModel
from dopamine_cs.replay.buffer import ReplayBuffer
from dopamine_cs.studies.policy_value import fitted
from dopamine_cs.studies.policy_value.intervals import FEWEST_EPISODES, Estimate, Unsupported, effective_number
from dopamine_cs.studies.policy_value.log import Log

_BATCH, _PASS = 128, 256
_LEARNING_RATE = 1e-3
_LARGEST_CORRECTION = 0.25  # Of a return.
_SYNCS_PER_HORIZON, _LONGEST_SYNC_PERIOD = 5, 40  # A sync carries a value or a ratio one step further.


def over_slots(function: Callable[[tf.Tensor], tf.Tensor], slots: np.ndarray) -> np.ndarray:
    """`function` of each, computed in batches."""
    program = compiled(function, memory.on_gpu())
    batches = tqdm(np.resize(slots, (-(-len(slots) // _PASS), _PASS)), leave=False, disable=None)
    return np.concatenate([program(batch).numpy() for batch in batches])[: len(slots)]


class _Mean(ValueModel):
    """One number an action, which the bootstrap keeps within what the rewards allow."""

    num_outputs = 1

    def __init__(self, low: float, high: float):
        self._range = low, high

    def q_values(self, outputs: tf.Tensor) -> tf.Tensor:
        return tf.clip_by_value(outputs[:, :, 0], *self._range)

    def loss(self, outputs: tf.Tensor, bootstrap: tf.Tensor, reward: tf.Tensor, discount: tf.Tensor) -> tf.Tensor:
        return tf.square(reward + discount * bootstrap - outputs[:, 0])


class NetworkFit:
    """Both have the agent's class, and start from its features."""

    def __init__(
        self,
        log: Log,
        replay: ReplayBuffer,
        agent: Model,
        network: Callable[..., Network],
        problem: RatioProblem,
        seed: int,
    ):
        self._log, self._replay, self._problem, self._seed = log, replay, problem, seed
        gamma, rewards = problem.discount, log.reward[log.transitions]
        length = (gamma ** log.time[log.is_step]).sum() / len(log.starts)
        self._scale = float(np.sqrt((rewards.mean() * length) ** 2 + rewards.var() * length)) or 1.0  # Of a return.
        ends = np.array([min(rewards.min(), 0), max(rewards.max(), 0)]) / (1 - gamma) / self._scale
        online, target = (
            Model(network, _Mean(*ends), PoissonRatio(problem), problem.num_actions, agent.state, seed, "float32", True)
            for _ in range(2)
        )
        for name, variable in online.variables.items():
            own = name.removeprefix("ratio_network/")
            if own.endswith("_output/kernel"):
                variable.assign(tf.zeros(variable.shape))
            elif not own.startswith(("value_output/", "ratio_")):
                variable.assign(agent.variables[own])
        online.network.value_output.bias.assign(np.full(problem.num_actions, rewards.mean() * length / self._scale))
        online.ratio_network.ratio_output.bias.assign([np.log(length * len(log.starts) / log.is_step.sum())])
        self._learner = Learner(online, target, None, Adam(epsilon=1e-6), UpdateRule(_LEARNING_RATE, 1.0))

    def estimates(
        self, greedy: np.ndarray, rho: np.ndarray, updates: int, resamples: np.ndarray
    ) -> dict[str, Estimate]:
        """`greedy` and `rho` are by row."""
        log, rows, problem, online = self._log, self._log.transitions, self._problem, self._learner.online
        self._learn(greedy, rho, updates)

        def outputs(slots: tf.Tensor) -> tf.Tensor:
            states = self._replay.states(slots)
            return tf.concat([online.q_values(states) * self._scale, online.ratio(states)[:, None]], axis=1)

        q_values, ratio = np.split(over_slots(outputs, log.slot), [-1], axis=1)
        best, taken = (q_values[np.arange(len(greedy)), actions].astype(float) for actions in (greedy, log.action))
        values = problem.quotient_epsilon * q_values.mean(axis=1) + (1 - problem.quotient_epsilon) * best
        weight = np.where(log.first, 1, ratio[:, 0]) * rho
        by_episode = np.bincount(log.episode[rows], weight[rows])
        if not effective_number(by_episode.sum(), by_episode @ by_episode) >= FEWEST_EPISODES:
            raise Unsupported(f"Under {FEWEST_EPISODES} episodes carry the ratio's weight, so no fit can be checked.")

        def total(rows: np.ndarray, values: np.ndarray | float) -> np.ndarray:
            return (log.totals(rows, 0 * rows, 1, values) @ resamples)[0]

        fit = fitted.Fit(*(x[rows] for x in (weight, log.reward, log.terminal, taken, np.roll(values, -1))))
        sums = np.array([total(rows, term) for term in fit.terms(problem.discount)])
        found = fitted.estimates(sums, total(log.starts, values[log.starts]) / total(log.starts, 1), log.groups)
        direct, (corrected, low, high) = found["fitted_q"].value, found["doubly_robust"]
        if max(low - direct, direct - high) > _LARGEST_CORRECTION * max(self._scale, abs(direct)):
            raise Unsupported(
                f"The fits disagree: the ratio moves the fitted value from {direct:.3g} to {corrected:.3g}. "
                "Try more --updates, or more data."
            )
        return found

    def _learn(self, greedy: np.ndarray, rho: np.ndarray, updates: int) -> None:
        log, learner, rng = self._log, self._learner, seeding.generator(self._seed, "fit")
        period = int(np.clip(updates * (1 - self._problem.discount) / _SYNCS_PER_HORIZON, 1, _LONGEST_SYNC_PERIOD))
        columns = log.slot, np.roll(greedy, -1), rho.astype(np.float32)

        def learn(rate: tf.Tensor, *batches: tf.Tensor) -> None:
            learner.optimizer.learning_rate.assign(rate)
            in_sequence(lambda batch: learner.update(self._prepared(*batch)).metrics, batches)
            learner.sync_target()

        program = compiled(learn, memory.on_gpu())
        for done in tqdm(range(0, updates, period), leave=False, disable=None):
            rows = rng.choice(log.transitions, (period, _BATCH))
            rate = np.array(_LEARNING_RATE * (1 + np.cos(np.pi * done / updates)) / 2, np.float32)
            program(rate, *(column[rows] for column in columns))

    def _prepared(self, slots: tf.Tensor, next_greedy: tf.Tensor, rho: tf.Tensor) -> dict[str, tf.Tensor]:
        replay, target, epsilon = self._replay, self._learner.target, self._problem.quotient_epsilon
        step = replay.transitions(slots, 1, self._problem.discount)
        later = target.q_values(step.next_state)
        greedy_value = tf.gather(later, next_greedy, batch_dims=1)
        return {
            "state": step.state,
            "action": step.action,
            "reward": step.reward / self._scale,
            "discount": step.discount,
            "bootstrap": epsilon * tf.reduce_mean(later, axis=1) + (1 - epsilon) * greedy_value,
            "weight": tf.ones_like(rho),
            "arrival_state": step.next_state,
            "ratio/source": target.ratio_outputs(step.state),
            "ratio/rho": rho,
            "ratio/first": step.first,
            "ratio/valid": 1 - tf.cast(step.terminal, tf.float32),
            "ratio/goes_on": 1 - tf.cast(replay.is_cut(replay.later(slots, 1)), tf.float32),
        }
