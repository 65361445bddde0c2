"""Plays the training environments, a block at a time, in a way that can be saved."""

import concurrent.futures
from collections.abc import Callable
from typing import Any

import numpy as np

from dopamine_cs.base import seeding
from dopamine_cs.base.steps import Steps, stack_ticks
from dopamine_cs.environments.task import Environments, Episode, Task


class Collector:
    def __init__(self, task: Task, lanes: int, threads: int, seed: int, reseed_steps: int | None):
        """An environment's state cannot be read, so a lane is saved as its seed and the actions since."""
        self.lanes, self._reseed_steps = lanes, reseed_steps or task.reseed_steps
        self.episodes: list[Episode] = []  # Finished games, until the caller takes them.
        self._reseeds = [0] * lanes
        self._actions: list[list[int]] = [[] for _ in range(lanes)]
        self._seed, self._clips_rewards = seed, task.clips_rewards
        self._abandoned: dict[str, np.ndarray] | None = None  # Where the lanes stood, if they could not be restored.
        teams = np.array_split(np.arange(lanes), min(task.teams, lanes))
        self._teams = [(team, task.environments(len(team), -(-threads // len(teams)))) for team in teams]
        self._pool = concurrent.futures.ThreadPoolExecutor(min(task.teams, threads))

    def start(self) -> None:
        self._each_team(lambda team, emulators: self._seed_lanes(team, emulators, np.arange(len(team))))

    def states(self, lanes: np.ndarray) -> np.ndarray:
        return np.concatenate([emulators.states(np.arange(len(team))) for team, emulators in self._teams])[lanes]

    def collect(self, ticks: int, behave: Callable[[], tuple[np.ndarray, np.ndarray]], blind: bool = False) -> Steps:
        """`behave` gives each lane's action and its probability. If it is `blind` to states, teams need not wait."""
        rounds = self._close_abandoned()
        left = ticks - len(rounds)
        rounds += [self._play([behave() for _ in range(size)]) for size in ([left] if blind else [1] * left) if size]
        return rounds[0] if len(rounds) == 1 else Steps(*map(np.concatenate, zip(*rounds, strict=True)))

    def snapshot(self) -> dict[str, Any]:
        return {
            "reseeds": list(self._reseeds),
            "actions": [np.array(actions, np.uint8) for actions in self._actions],
            "episodes": list(self.episodes),
            "seen": self._abandoned or self._seen(),
        }

    def restore(self, snapshot: dict[str, Any], check_stop: Callable[[], None] = lambda: None) -> bool:
        """Plays each lane's actions again, timed so that the lanes of a team arrive together.

        Returns whether that led to where they stood. If not, their episodes are cut there, and new ones begin.
        """
        self._reseeds = list(snapshot["reseeds"])
        self._actions = [actions.tolist() for actions in snapshot["actions"]]
        self.episodes = [Episode(*episode) for episode in snapshot["episodes"]]

        def play_again(team: np.ndarray, emulators: Environments) -> None:
            pasts = [self._actions[lane] for lane in team]
            lengths = np.array([len(past) for past in pasts])
            for remaining in range(lengths.max(), 0, -1):
                check_stop()
                emulators.step(np.array([past[-remaining] if len(past) >= remaining else 0 for past in pasts]))
                if remaining - 1 in lengths:
                    self._seed_lanes(team, emulators, np.flatnonzero(lengths == remaining - 1))

        self.start()
        self._each_team(play_again)
        now = self._seen()
        if all(np.array_equal(now[name], then) for name, then in snapshot.get("seen", {}).items()):
            return True
        self._abandoned, self._actions = snapshot["seen"], [[] for _ in range(self.lanes)]
        self._reseeds = [count + 1 for count in self._reseeds]
        self.start()
        return False

    def _seen(self) -> dict[str, np.ndarray]:
        names = ("frame", "first", "tally")
        return {name: np.concatenate([getattr(emulators, name) for _, emulators in self._teams]) for name in names}

    def _close_abandoned(self) -> list[Steps]:
        """A tick of cut steps, which are never drawn but give the steps before them their successors."""
        seen, self._abandoned, no = self._abandoned, None, np.zeros(self.lanes, bool)
        return [stack_ticks([Steps(seen["frame"], seen["first"], no * 0, no + 1.0, no * 0.0, no, ~no)])] if seen else []

    def _play(self, plan: list[tuple[np.ndarray, np.ndarray]]) -> Steps:
        def play(team: np.ndarray, emulators: Environments) -> tuple[Steps, list[Episode]]:
            episodes: list[Episode] = []
            ticks = [self._tick(team, emulators, actions[team], mu[team], episodes) for actions, mu in plan]
            return stack_ticks(ticks), episodes

        blocks, episodes = zip(*self._each_team(play), strict=True)
        self.episodes += [episode for of_team in episodes for episode in of_team]
        return Steps(*(np.concatenate(parts, axis=1) for parts in zip(*blocks, strict=True)))

    def _tick(
        self, team: np.ndarray, emulators: Environments, actions: np.ndarray, mu: np.ndarray, episodes: list[Episode]
    ) -> Steps:
        frame, first = emulators.frame, emulators.first
        outcome = emulators.step(actions)
        for lane, action in zip(team.tolist(), actions.tolist(), strict=True):
            self._actions[lane].append(action)
        episodes += outcome.finished.values()
        if due := [member for member in outcome.finished if len(self._actions[team[member]]) >= self._reseed_steps]:
            for lane in team[due]:
                self._reseeds[lane] += 1
                self._actions[lane] = []
            self._seed_lanes(team, emulators, np.array(due))
        reward = outcome.reward.clip(-1, 1) if self._clips_rewards else outcome.reward
        return Steps(frame, first, actions, mu, reward, outcome.terminal, outcome.cut)

    def _seed_lanes(self, team: np.ndarray, emulators: Environments, members: np.ndarray) -> None:
        lanes = dict(zip(members.tolist(), team[members].tolist(), strict=True))
        emulators.reseed({m: seeding.integer(self._seed, "emulator", i, self._reseeds[i]) for m, i in lanes.items()})

    def _each_team(self, work: Callable[[np.ndarray, Environments], Any]) -> list[Any]:
        return list(self._pool.map(work, *zip(*self._teams, strict=True)))
