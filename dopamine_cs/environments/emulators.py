"""Atari emulators that step together in threads, under Dopamine's protocol."""

import concurrent.futures
import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import ale_py
import gymnasium
import numpy as np
from ale_py.vector_env import AtariVectorEnv

from dopamine_cs.environments import games
from dopamine_cs.environments.gymnasium_tasks import SingleEnvironments
from dopamine_cs.environments.task import ENDLESS, Environments, Task

_FULL_ACTION_SET, _FRAMES_PER_SECOND = 18, 60


@dataclasses.dataclass(frozen=True)
class Protocol:
    """The rules of play."""

    rom: str
    sticky_actions: bool = True
    terminal_on_life_loss: bool = False
    max_steps_per_episode: int = 27_000
    frame_skip: int = 4
    screen_size: int = 84
    sticky_probability: float = 0.25
    mode: int | None = None
    difficulty: int | None = None
    full_action_space: bool = False

    @property
    def is_variant(self) -> bool:
        return (self.mode, self.difficulty) != (None, None)


@dataclasses.dataclass(frozen=True, kw_only=True)
class AtariTask(Task):
    protocol: Protocol

    reseed_steps: ClassVar[int] = 1_500  # A reseed costs as much as 200 steps.

    @classmethod
    def of(cls, protocol: Protocol, stack_size: int = 4, clips: bool = True) -> "AtariTask":
        if protocol.is_variant:
            games.require_variant(protocol.rom, protocol.mode, protocol.difficulty)
        return cls(
            _FULL_ACTION_SET if protocol.full_action_space else games.num_actions(protocol.rom),
            (protocol.screen_size, protocol.screen_size),
            stack_size,
            games.replay_budget(protocol.rom),
            clips_rewards=clips,
            frame_skip=protocol.frame_skip,
            protocol=protocol,
        )

    @property
    def rules(self) -> str:
        protocol = self.protocol
        sticky = f"sticky actions {protocol.sticky_probability}" if protocol.sticky_actions else "no sticky actions"
        ending = "a lost life" if protocol.terminal_on_life_loss else "game over"
        variant = [f"{name} {value}" for name in ("mode", "difficulty") if (value := vars(protocol)[name]) is not None]
        return ", ".join([*variant, sticky, f"frame skip {self.frame_skip}", f"episodes end at {ending}"])

    @property
    def scoring_key(self) -> str:
        return f"{dataclasses.replace(self.protocol, terminal_on_life_loss=False, screen_size=0)} {ale_py.__version__}"

    def environments(self, lanes: int, threads: int, pausable: bool = False) -> Environments:
        return VariantEmulators(self, lanes) if self.protocol.is_variant else Emulators(self, lanes, threads, pausable)

    def without_time_limit(self) -> Task:
        return dataclasses.replace(self, protocol=dataclasses.replace(self.protocol, max_steps_per_episode=ENDLESS))

    def filmed(self) -> Environments:
        emulators = VariantEmulators(self, 1) if self.protocol.is_variant else _FilmedEmulator(self)
        emulators.steps_per_second = _FRAMES_PER_SECOND / self.frame_skip
        return emulators


def create_vector_env(protocol: Protocol, lanes: int, threads: int, **overrides: Any) -> AtariVectorEnv:
    """ale-py's emulators with Dopamine's preprocessing, from which its own defaults differ."""
    options: dict = {
        "repeat_action_probability": protocol.sticky_probability * protocol.sticky_actions,
        "max_num_frames_per_episode": protocol.max_steps_per_episode * protocol.frame_skip,
        "frameskip": protocol.frame_skip,
        "maxpool": protocol.frame_skip > 1,
        "img_height": protocol.screen_size,
        "img_width": protocol.screen_size,
        "full_action_space": protocol.full_action_space,
        "stack_num": 1,
        "noop_max": 0,
        "use_fire_reset": False,
        "reward_clipping": False,
        "autoreset_mode": "SameStep",
    }
    return AtariVectorEnv(protocol.rom, lanes, num_threads=min(threads, lanes), **options | overrides)


class Emulators(Environments):
    """With `pausable`, each lane is a library object of its own, so that idle lanes cost nothing."""

    def __init__(self, task: AtariTask, lanes: int, threads: int, pausable: bool = False):
        super().__init__(task, lanes)
        self._protocol, self._threads = task.protocol, threads
        size = 1 if pausable else lanes
        self._groups = [
            (slice(start, start + size), create_vector_env(task.protocol, size, threads))
            for start in range(0, lanes, size)
        ]
        self._lives, self._earlier_lives = np.zeros((2, lanes), np.int64)

    def _reseed(self, seeds: Mapping[int, int], frames: np.ndarray) -> None:
        chosen = np.isin(np.arange(self.lanes), list(seeds))

        def reseed_group(group: slice, env: AtariVectorEnv) -> None:
            lanes = group.start + np.flatnonzero(chosen[group])
            seed = np.array([seeds[lane] for lane in lanes.tolist()])
            stacks, info = env.reset(seed=seed, options={"reset_mask": chosen[group]})
            frames[lanes], self._lives[lanes] = stacks[chosen[group], 0], info["lives"][chosen[group]]

        with concurrent.futures.ThreadPoolExecutor(self._threads) as pool:  # Each loads the ROM again.
            for job in [pool.submit(reseed_group, group, env) for group, env in self._groups if chosen[group].any()]:
                job.result()

    def _step(self, actions: np.ndarray, active: np.ndarray | None, frames: np.ndarray) -> tuple[np.ndarray, ...]:
        if actions.min() < 0 or actions.max() >= self.num_actions:  # The library would hang.
            raise ValueError(f"Actions must lie in [0, {self.num_actions}): {actions}")
        groups = [(group, env) for group, env in self._groups if active is None or active[group.start]]
        for group, env in groups:
            env.send(actions[group])
        reward, (game_over, out_of_time) = np.zeros(self.lanes, np.float32), np.zeros((2, self.lanes), bool)
        self._earlier_lives = self._lives.copy()
        for group, env in groups:
            stacks, reward[group], game_over[group], out_of_time[group], info = env.recv()
            frames[group], self._lives[group] = stacks[:, 0], info["lives"]
        return reward, game_over, out_of_time

    def _lost_lives(self) -> np.ndarray:
        # The library's own episodic_life restarts the whole game, which Dopamine does not.
        return (self._lives < self._earlier_lives) & self._protocol.terminal_on_life_loss


class _FilmedEmulator(Emulators):
    """A second emulator repeats the first one's game in colour."""

    def __init__(self, task: AtariTask):
        super().__init__(task, 1, 1)
        self._colour = create_vector_env(task.protocol, 1, 1, grayscale=False, img_height=210, img_width=160)

    def screen(self) -> np.ndarray:
        return self._screens[0, 0].copy()

    def _reseed(self, seeds: Mapping[int, int], frames: np.ndarray) -> None:
        self._screens, _ = self._colour.reset(seed=np.array([seeds[0]]))
        super()._reseed(seeds, frames)

    def _step(self, actions: np.ndarray, active: np.ndarray | None, frames: np.ndarray) -> tuple[np.ndarray, ...]:
        self._screens = self._colour.step(actions)[0]
        return super()._step(actions, active, frames)


class VariantEmulators(SingleEnvironments):
    """Only ale-py's single emulator has modes and difficulties."""

    def __init__(self, task: AtariTask, lanes: int):
        protocol = self._protocol = task.protocol

        def make() -> gymnasium.Env:
            emulator = ale_py.AtariEnv(
                protocol.rom,
                protocol.mode,
                protocol.difficulty,
                "grayscale",
                frameskip=1,
                repeat_action_probability=protocol.sticky_probability * protocol.sticky_actions,
                full_action_space=protocol.full_action_space,
                render_mode="rgb_array",
            )
            return gymnasium.wrappers.AtariPreprocessing(emulator, 0, protocol.frame_skip, protocol.screen_size)

        super().__init__(task, lanes, make, protocol.max_steps_per_episode)

    def screen(self) -> np.ndarray:
        return self._envs[0].render()

    def _renewed(self, env: Any) -> Any:
        return env or self._make()  # A seed loads the ROM again, which clears everything.

    def _step(self, actions: np.ndarray, active: np.ndarray | None, frames: np.ndarray) -> tuple[np.ndarray, ...]:
        self._earlier_lives = self._lives()
        return super()._step(actions, active, frames)

    def _lost_lives(self) -> np.ndarray:
        return (self._lives() < self._earlier_lives) & self._protocol.terminal_on_life_loss

    def _lives(self) -> np.ndarray:
        return np.array([self._envs[i].unwrapped.ale.lives() if i in self._envs else 0 for i in range(self.lanes)])
