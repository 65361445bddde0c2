"""Weighted states of random play, and of the discounted d_pi, from a task that can only be played forwards.

With n random play's visits per episode, p0 the start distribution and Q the target policy's steps within an episode,
n c is the sum over k of g^k ((1 - g) n + g p0) Q^k. So the policy walks from states of random play, and from starts.
"""

import zlib
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from dopamine_cs.environments import policies
from dopamine_cs.environments.task import Environments

RATIO, STEP, CEILING = range(3)  # Columns of a sample's scores.
_NEGLIGIBLE_WEIGHT = 1e-3
_SHORT_GAME = 120  # Steps.
_TRIES = 8  # Games for one walk. It bounds the time where a few games are far longer than the rest.


class Agent(Protocol):
    def ratio(self, states: np.ndarray) -> np.ndarray: ...
    def greedy_actions(self, states: np.ndarray) -> np.ndarray: ...


class Sample(NamedTuple):
    """The states of one game or walk."""

    scores: np.ndarray  # [states, kinds of score]
    weights: np.ndarray
    episodes: float = 1.0  # How many it stands for.
    states: Sequence[bytes] = ()  # Compressed, if they were kept.


class Walks(NamedTuple):
    random_play: list[Sample]
    from_steps: list[Sample]
    from_starts: list[Sample]


def collect(
    lanes: Environments,
    agent: Agent,
    epsilon: float,
    discount: float,
    count: int,
    rng: np.random.Generator,
    keeps_states: bool,
) -> Walks:
    """`count` walks, a quarter of them from starts, and at least a quarter as many games of random play."""
    games, quarter = _Games(lanes, agent, epsilon, rng, keeps_states), max(2, count // 4)
    random_play = _play_at_random(games, quarter)
    # Short games are cheap, and too few states would leave the deciles noisy.
    repeats = _SHORT_GAME * quarter // sum(len(game.weights) for game in random_play)
    if repeats:
        random_play += _play_at_random(games, repeats * quarter)
    steps, episodes = np.array([(len(game.weights), game.episodes) for game in random_play], int).T
    return Walks(
        random_play,
        _walk(games, max(2, count - quarter), steps, discount, from_starts=False),
        _walk(games, quarter, episodes, discount, from_starts=True),
    )


class _Games:
    """Shares out jobs among the lanes. A job that has begun is always finished, or short games would be favoured."""

    def __init__(self, lanes: Environments, agent: Agent, epsilon: float, rng: np.random.Generator, keeps_states: bool):
        self.lanes, self.rng, self._agent, self._epsilon = lanes, rng, agent, epsilon
        self._keeps_states = keeps_states

    def begin(self, count: int) -> None:
        self.job = np.arange(len(self.lanes.first))
        self.scores: list[list[tuple[float, int]]] = [[] for _ in range(count)]
        self.states: list[list[bytes]] = [[] for _ in range(count)]
        self._step = np.zeros_like(self.job)
        self._reseed(self.active)

    @property
    def active(self) -> np.ndarray:
        return self.job < len(self.scores)

    def step(self, scored: np.ndarray, following: np.ndarray) -> np.ndarray:
        """Scores some lanes' states, and steps at random but where `following` the policy. Returns whose game ended."""
        lanes, agent = self.lanes, self._agent
        self._step = np.where(lanes.first, 0, self._step + 1)
        if len(some := np.flatnonzero(scored)):
            states = lanes.states(some)
            for lane, state, ratio in zip(
                some, states, np.where(lanes.first[some], 1, agent.ratio(states)), strict=True
            ):
                self.scores[self.job[lane]].append((ratio, self._step[lane]))
                if self._keeps_states:
                    self.states[self.job[lane]].append(zlib.compress(state.tobytes(), 1))
        actions = policies.choose_actions(
            lambda some: agent.greedy_actions(lanes.states(some)), self._epsilon, lanes.num_actions, following, self.rng
        )
        over = np.zeros_like(scored)
        over[list(lanes.step(actions, self.active).finished)] = True
        return over

    def next_jobs(self, done: np.ndarray, over: np.ndarray) -> None:
        self.job[done] = self.job.max() + 1 + np.arange(done.sum())
        # A game that the policy has played in is no longer random play's, even after a lost life.
        self._reseed(done & ~over & self.active)

    def _reseed(self, chosen: np.ndarray) -> None:
        if chosen.any():
            self.lanes.reseed({lane: int(self.rng.integers(2**31)) for lane in np.flatnonzero(chosen).tolist()})


def _play_at_random(games: _Games, count: int) -> list[Sample]:
    games.begin(count)
    while (active := games.active).any():
        over = games.step(scored=active, following=np.zeros_like(active))
        games.next_jobs(over, over)
    return [
        Sample(table, np.ones(len(table)), (table[:, STEP] == 0).sum(), states)
        for table, states in zip(map(np.array, games.scores), games.states, strict=True)
    ]


def _walk(games: _Games, count: int, lengths: np.ndarray, discount: float, from_starts: bool) -> list[Sample]:
    """The policy takes over a random game at a drawn step or, `from_starts`, episode. `lengths` are in that unit.

    If every moment counts equally, the games that live to theirs give a uniform draw from random play. Late moments
    waste games, so they are drawn less often, and weigh more. The root of the survival has the least variance.
    """
    chances = np.sqrt(np.bincount(lengths)[:0:-1].cumsum()[::-1])
    moments = games.rng.choice(len(chances), (count, _TRIES), p=chances / chances.sum())
    tries, kept = np.zeros(count, int), np.zeros(count, int)
    games.begin(count)
    clock, walked = np.zeros((2, len(games.job)), int)
    while (active := games.active).any():
        job = np.where(active, games.job, 0)
        counts = games.lanes.first | (not from_starts)
        due = active & counts & (clock == moments[job, tries[job] % _TRIES]) & (walked == 0)
        kept[job[due]] = clock[due]
        walking = due | (walked > 0)
        clock, walked = clock + counts, walked + walking
        over = games.step(scored=walking, following=walking)

        missed = over & ~walking
        tries[job[missed]] += 1
        # Any end of an episode ends the walk, a time limit too: the next episode belongs to the walks from starts.
        done = walking & (games.lanes.first | (discount**walked < _NEGLIGIBLE_WEIGHT)) | missed & (tries[job] == _TRIES)
        clock[done | over] = walked[done] = 0
        games.next_jobs(done, over)
    scale = discount if from_starts else 1 - discount
    return [
        Sample(np.array(rows), importance * scale * discount ** np.arange(len(rows)), importance, states)
        for rows, states, importance in zip(games.scores, games.states, 1 / chances[kept], strict=True)
        if rows
    ]
