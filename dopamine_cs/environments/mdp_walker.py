"""Samples a finite MDP in many lanes at once, as the steps that a replay stores."""

import numpy as np

from dopamine_cs.base.steps import Steps, stack_ticks
from dopamine_cs.environments import policies
from dopamine_cs.environments.task import Task
from dopamine_cs.theory.mdp import MDP, occupancy

FRAME_SHAPE = (1, 1)  # One pixel, whose value is the state's number.


class Walker:
    """Each lane is epsilon-greedy with its own epsilon.

    Lanes begin in their long-run distribution, so that short walks are not biased towards a start.
    """

    def __init__(self, mdp: MDP, epsilons: np.ndarray, ticks: int, rng: np.random.Generator):
        self._ticks = ticks  # Of a block.
        self._mdp, self._epsilons, self._rng = mdp, epsilons, rng
        self._cumulative = mdp.transitions.cumsum(axis=2)
        self._states, self._first = np.zeros(len(epsilons), int), np.zeros(len(epsilons), bool)
        for epsilon in np.unique(epsilons):
            visits, starts = occupancy(mdp, mdp.epsilon_greedy(epsilon))
            lanes = np.flatnonzero(epsilons == epsilon)
            states = self._states[lanes] = rng.choice(mdp.num_states, len(lanes), p=visits / visits.sum())
            self._first[lanes] = rng.random(len(lanes)) * visits[states] < starts[states]

    def next_block(self, step: int) -> Steps:
        return stack_ticks([self._tick() for _ in range(self._ticks)])

    def can_run_ahead(self, step: int) -> bool:
        return False  # It would gain nothing, being all Python.

    def _tick(self) -> Steps:
        mdp, rng, states, first = self._mdp, self._rng, self._states, self._first
        actions, chances = policies.behave(lambda i: mdp.greedy_action[states[i]], self._epsilons, mdp.num_actions, rng)
        cumulative = self._cumulative[states, actions]
        self._states = (cumulative > rng.random((len(states), 1)) * cumulative[:, -1:]).argmax(axis=1)
        ended = self._first = ~mdp.live[self._states]
        if ended.any():
            self._states[ended] = rng.choice(mdp.num_states, ended.sum(), p=mdp.start)
        return Steps(frames(states), first, actions, chances, np.zeros(len(states)), ended, np.zeros_like(ended))


def task_of(mdp: MDP) -> Task:
    return Task(mdp.num_actions, FRAME_SHAPE, stack_size=1)


def frames(states: np.ndarray) -> np.ndarray:
    return states.astype(np.uint8).reshape(-1, *FRAME_SHAPE)
