"""Samples a finite MDP in many lanes at once, as the steps that a replay stores."""

import numpy as np

from dopamine_cs.base.steps import Steps, stack_ticks
from dopamine_cs.environments import policies
from dopamine_cs.environments.task import Task
from dopamine_cs.theory.mdp import MDP, occupancy

FRAME_SHAPE = (1,)  # The state's number.


class Walker:
    """Each lane is epsilon-greedy with its own epsilon.

    Lanes begin in their long-run distribution, so that short walks are not biased towards a start.
    """

    def __init__(self, mdp: MDP, epsilons: np.ndarray, ticks: int, rng: np.random.Generator):
        self._ticks = ticks  # Of a block.
        self._mdp, self._epsilons, self._rng = mdp, epsilons, rng
        most = (mdp.transitions > 0).sum(axis=2).max()
        self._successors = np.argsort(mdp.transitions == 0, axis=2, kind="stable")[..., :most]
        self._cumulative = np.take_along_axis(mdp.transitions, self._successors, axis=2).cumsum(axis=2)
        self._states, self._first = np.zeros(len(epsilons), int), np.zeros(len(epsilons), bool)
        for epsilon in np.unique(epsilons):
            visits, starts = occupancy(mdp, mdp.epsilon_greedy(epsilon))
            lanes = np.flatnonzero(epsilons == epsilon)
            states = self._states[lanes] = rng.choice(mdp.num_states, len(lanes), p=visits / visits.sum())
            self._first[lanes] = rng.random(len(lanes)) * visits[states] < starts[states]
        self._is_midway = ~self._first  # The replay takes a lane's first step for an episode's, so that one is cut.

    def next_block(self, step: int) -> Steps:
        return stack_ticks([self._tick() for _ in range(self._ticks)])

    def can_run_ahead(self, step: int) -> bool:
        return False  # It would gain nothing, being all Python.

    def _tick(self) -> Steps:
        mdp, rng, states, first = self._mdp, self._rng, self._states, self._first
        actions, chances = policies.behave(lambda i: mdp.greedy_action[states[i]], self._epsilons, mdp.num_actions, rng)
        cumulative = self._cumulative[states, actions]
        chosen = (cumulative > rng.random((len(states), 1)) * cumulative[:, -1:]).argmax(axis=1)
        self._states = self._successors[states, actions, chosen]
        ended = self._first = ~mdp.live[self._states]
        if ended.any():
            self._states[ended] = rng.choice(mdp.num_states, ended.sum(), p=mdp.start)
        rewards = np.zeros(len(states)) if mdp.rewards is None else mdp.rewards[states, actions]
        cut, self._is_midway = self._is_midway, np.zeros_like(ended)
        return Steps(frames(states), first, actions, chances, rewards, ended, cut)


def task_of(mdp: MDP) -> Task:
    return Task(mdp.num_actions, FRAME_SHAPE, stack_size=1, frame_dtype="float32")


def frames(states: np.ndarray) -> np.ndarray:
    return states.astype(np.float32).reshape(-1, *FRAME_SHAPE)
