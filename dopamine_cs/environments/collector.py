"""Plays the training emulators, a block at a time, in a way that can be saved."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dopamine_cs import seeding
from dopamine_cs.environments.emulators import Emulators, Episode
from dopamine_cs.steps import Steps, stack_ticks

# An emulator's state cannot be read, so it is saved as its seed and the actions since. A reseed
# costs as much as 250 steps; a longer interval makes resuming slower.
RESEED_STEPS = 8_000


class Collector:
    def __init__(self, emulators: Emulators, seed: int):
        self.emulators = emulators
        self.episodes: list[Episode] = []  # Finished games, until the caller takes them.
        self._seed = seed
        self._reseeds = [0] * emulators.lanes
        self._actions: list[list[int]] = [[] for _ in range(emulators.lanes)]

    def start(self) -> None:
        self._seed_lanes(list(range(self.emulators.lanes)))

    def collect(self, ticks: int, behave: Callable[[], tuple[np.ndarray, np.ndarray]]) -> Steps:
        """`behave` gives each lane's action and its probability."""
        return stack_ticks([self._tick(*behave()) for _ in range(ticks)])

    def snapshot(self) -> dict[str, Any]:
        return {
            "reseeds": list(self._reseeds),
            "actions": [np.array(actions, np.uint8) for actions in self._actions],
            "episodes": list(self.episodes),
        }

    def restore(self, snapshot: dict[str, Any], check_stop: Callable[[], None] = lambda: None) -> None:
        """Plays each lane's actions again, timed so that all lanes arrive together."""
        self._reseeds = snapshot["reseeds"]
        self._actions = [actions.tolist() for actions in snapshot["actions"]]
        self.episodes = [Episode(*episode) for episode in snapshot["episodes"]]
        lengths = np.array([len(actions) for actions in self._actions])
        self.start()
        for remaining in range(lengths.max(), 0, -1):
            check_stop()
            self.emulators.step(np.array([past[-remaining] if len(past) >= remaining else 0 for past in self._actions]))
            if remaining - 1 in lengths:
                self._seed_lanes(np.flatnonzero(lengths == remaining - 1).tolist())

    def _tick(self, actions: np.ndarray, probabilities: np.ndarray) -> Steps:
        frame, first = self.emulators.frame, self.emulators.first
        outcome = self.emulators.step(actions)
        for past, action in zip(self._actions, actions.tolist(), strict=True):
            past.append(action)
        self.episodes += outcome.finished.values()
        if due := [lane for lane in outcome.finished if len(self._actions[lane]) >= RESEED_STEPS]:
            for lane in due:
                self._reseeds[lane] += 1
                self._actions[lane] = []
            self._seed_lanes(due)
        return Steps(frame, first, actions, probabilities, outcome.reward.clip(-1, 1), outcome.terminal, outcome.cut)

    def _seed_lanes(self, lanes: list[int]) -> None:
        self.emulators.reseed({i: seeding.integer(self._seed, "emulator", i, self._reseeds[i]) for i in lanes})
