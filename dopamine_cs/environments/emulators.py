"""Atari emulators that step together in threads, under Dopamine's protocol."""

import concurrent.futures
import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from ale_py.vector_env import AtariVectorEnv

from dopamine_cs.environments import games
from dopamine_cs.environments.task import Episode, Outcome, Task


@dataclasses.dataclass(frozen=True)
class Protocol:
    """The rules of play."""

    rom: str
    sticky_actions: bool = True
    terminal_on_life_loss: bool = False
    max_steps_per_episode: int = 27_000
    frame_skip: int = 4
    screen_size: int = 84
    stack_size: int = 4
    sticky_probability: float = 0.25

    def __str__(self) -> str:
        sticky = f"sticky actions {self.sticky_probability}" if self.sticky_actions else "no sticky actions"
        ending = "a lost life" if self.terminal_on_life_loss else "game over"
        return f"{sticky}, frame skip {self.frame_skip}, episodes end at {ending}"


@dataclasses.dataclass(frozen=True, kw_only=True)
class AtariTask(Task):
    protocol: Protocol

    @classmethod
    def of(cls, protocol: Protocol) -> "AtariTask":
        shape, budget = (protocol.screen_size, protocol.screen_size), games.replay_budget(protocol.rom)
        return cls(games.num_actions(protocol.rom), shape, protocol.stack_size, budget, protocol=protocol)

    def environments(self, lanes: int, threads: int, pausable: bool = False) -> "Emulators":
        return Emulators(self.protocol, lanes, threads, pausable)


def create_vector_env(protocol: Protocol, lanes: int, threads: int, **overrides: Any) -> AtariVectorEnv:
    """ale-py's emulators with Dopamine's preprocessing, from which its own defaults differ."""
    options: dict = {
        "repeat_action_probability": protocol.sticky_probability * protocol.sticky_actions,
        "max_num_frames_per_episode": protocol.max_steps_per_episode * protocol.frame_skip,
        "frameskip": protocol.frame_skip,
        "maxpool": protocol.frame_skip > 1,
        "img_height": protocol.screen_size,
        "img_width": protocol.screen_size,
        "stack_num": 1,
        "noop_max": 0,
        "use_fire_reset": False,
        "reward_clipping": False,
        "autoreset_mode": "SameStep",
    }
    return AtariVectorEnv(protocol.rom, lanes, num_threads=min(threads, lanes), **options | overrides)


class Emulators:
    """Lanes of one game. A lane whose game ends starts the next in the same step.

    With `pausable`, each lane is a library object of its own, so that idle lanes cost nothing.
    """

    def __init__(self, protocol: Protocol, lanes: int, threads: int, pausable: bool = False):
        self.lanes = lanes
        self._protocol, self._threads = protocol, threads
        size = 1 if pausable else lanes
        self._groups = [
            (slice(start, start + size), create_vector_env(protocol, size, threads)) for start in range(0, lanes, size)
        ]
        self.num_actions = int(self._groups[0][1].single_action_space.n)  # type: ignore[attr-defined]
        self.first = np.ones(lanes, bool)
        shape = (lanes, protocol.screen_size, protocol.screen_size)
        self._recent_frames = [np.zeros(shape, np.uint8) for _ in range(protocol.stack_size)]
        self._lives = np.zeros(lanes, np.int64)
        self._score = np.zeros(lanes)
        self._length = np.zeros(lanes, np.int64)

    @property
    def frame(self) -> np.ndarray:
        """A copy of each lane's current frame."""
        return self._recent_frames[-1].copy()

    def states(self, lanes: np.ndarray) -> np.ndarray:
        """Stacks of shape [len(lanes), height, width, stack]: newest last, zeros before an episode."""
        return np.stack([frames[lanes] for frames in self._recent_frames], axis=-1)

    def reseed(self, seeds: Mapping[int, int]) -> None:
        """Puts each given lane into the state of a fresh emulator with its seed."""
        chosen = np.zeros(self.lanes, bool)
        chosen[list(seeds)] = True

        def reseed_group(group: slice, env: AtariVectorEnv) -> None:
            lanes = group.start + np.flatnonzero(chosen[group])
            seed = np.array([seeds[lane] for lane in lanes.tolist()])
            frames, info = env.reset(seed=seed, options={"reset_mask": chosen[group]})
            self._recent_frames[-1][lanes] = frames[chosen[group], 0]
            self._lives[lanes] = info["lives"][chosen[group]]

        with concurrent.futures.ThreadPoolExecutor(self._threads) as pool:  # Each loads the ROM again.
            for job in [pool.submit(reseed_group, group, env) for group, env in self._groups if chosen[group].any()]:
                job.result()
        self._score[chosen] = self._length[chosen] = 0
        self.first = self.first | chosen
        self._forget_history(chosen)

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Outcome:
        """Steps every lane or, of pausable ones, the `active`. A paused lane needs a reseed."""
        if actions.min() < 0 or actions.max() >= self.num_actions:  # The library would hang.
            raise ValueError(f"Actions must lie in [0, {self.num_actions}): {actions}")
        groups = [(group, env) for group, env in self._groups if active is None or active[group.start]]
        for group, env in groups:
            env.send(actions[group])

        self._recent_frames.append(self._recent_frames.pop(0))
        reward = np.zeros(self.lanes, np.float32)
        game_over, out_of_time = np.zeros((2, self.lanes), bool)
        lives = self._lives.copy()
        for group, env in groups:
            frames, reward[group], game_over[group], out_of_time[group], info = env.recv()
            self._recent_frames[-1][group] = frames[:, 0]
            lives[group] = info["lives"]

        ended = game_over | out_of_time
        # The library's own episodic_life restarts the whole game, which Dopamine does not.
        lost_life = (lives < self._lives) & ~ended & self._protocol.terminal_on_life_loss
        self._lives = lives
        self._score += reward
        self._length += 1
        finished = {
            int(lane): Episode(float(self._score[lane]), int(self._length[lane])) for lane in np.flatnonzero(ended)
        }
        self._score[ended] = self._length[ended] = 0
        self.first = ended | lost_life
        self._forget_history(self.first)
        return Outcome(reward, game_over | lost_life, out_of_time & ~game_over, finished)

    def _forget_history(self, lanes: np.ndarray) -> None:
        if lanes.any():
            for frames in self._recent_frames[:-1]:
                frames[lanes] = 0
