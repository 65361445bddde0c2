"""Any Gymnasium environment with discrete actions, as a task."""

import dataclasses
import importlib
import math
import os
import warnings
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec, load_env_creator

from dopamine_cs.base.errors import RunError, UserError
from dopamine_cs.environments import games
from dopamine_cs.environments.task import ENDLESS, Environments, Task

MAX_ACTIONS, MAX_OBSERVATION_SIZE = 256, 2**20
_LONGEST_BLOCK, _BLOCK_BYTES = 6400, 2**25


@dataclasses.dataclass(frozen=True, kw_only=True)
class GymnasiumTask(Task):
    spec: EnvSpec
    options: Mapping[str, Any]  # For gymnasium.make.
    max_steps_per_episode: int

    teams: ClassVar[int] = 1  # Threads would only queue for Python's lock.
    trusted_games: ClassVar[int] = 300

    @classmethod
    def of(cls, name: str, options: Mapping[str, Any], max_steps: int, stack_size: int, clips: bool) -> "GymnasiumTask":
        spec = _find(name)
        try:
            with _make(spec, options) as env:
                _require_usable(name, env)
                shape, dtype = _frame_of(env.observation_space)
                observation, limit = env.reset(seed=0)[0], env.spec and env.spec.max_episode_steps
        except UserError:
            raise
        except Exception as error:  # The task's own code can raise anything.
            given = f" with Gymnasium.kwargs = {dict(options)}" * bool(options)
            raise UserError(f"The game {name} cannot be started{given}: {type(error).__name__}: {error}") from None
        if np.shape(observation) != env.observation_space.shape:
            raise UserError(f"The game {name} gives an observation of shape {np.shape(observation)}, not of its space.")
        return cls(
            int(env.action_space.n),  # type: ignore[attr-defined]
            shape,
            stack_size,
            frame_dtype=dtype,
            clips_rewards=clips,
            reward_threshold=spec.reward_threshold,
            spec=spec,
            options=options,
            max_steps_per_episode=min(max_steps, limit or max_steps),
        )

    @property
    def largest_block(self) -> int:
        """Steps are cheap here, so what each block costs would weigh on short ones."""
        return min(_LONGEST_BLOCK, _BLOCK_BYTES // (math.prod(self.frame_shape) * np.dtype(self.frame_dtype).itemsize))

    @property
    def rules(self) -> str:
        return f"{super().rules}, episodes cut at {self.max_steps_per_episode:,} steps"

    def environments(self, lanes: int, threads: int, pausable: bool = False) -> Environments:
        return SingleEnvironments(self, lanes, lambda: _make(self.spec, self.options), self.max_steps_per_episode)

    def without_time_limit(self) -> Task:
        options = {**self.options, "max_episode_steps": ENDLESS}
        return dataclasses.replace(self, options=options, max_steps_per_episode=ENDLESS)

    def filmed(self) -> Environments:
        with _make(self.spec, self.options) as env:
            if "rgb_array" not in env.metadata.get("render_modes", ()):
                return super().filmed()
        for driver in "SDL_VIDEODRIVER", "SDL_AUDIODRIVER":  # Or pygame looks for a desktop, and prints errors.
            os.environ.setdefault(driver, "dummy")
        options = {**self.options, "render_mode": "rgb_array"}
        return SingleEnvironments(self, 1, lambda: _make(self.spec, options), self.max_steps_per_episode)


class SingleEnvironments(Environments):
    """An environment of its own for each lane, stepped in turn."""

    def __init__(self, task: Task, lanes: int, make: Callable[[], gymnasium.Env], max_steps: int):
        super().__init__(task, lanes)
        self._make, self._max_steps = make, max_steps
        self._envs: dict[int, Any] = {}
        self._first_action = 0
        self._first_state: int | None = None  # Of a Discrete space.

    def screen(self) -> np.ndarray:
        self.steps_per_second = self._envs[0].metadata.get("render_fps", self.steps_per_second)
        image = np.asarray(self._envs[0].render())
        is_fractions = image.dtype.kind == "f" and image.max() <= 1
        return (image * 255 if is_fractions else image).astype(np.uint8)

    def _reseed(self, seeds: Mapping[int, int], frames: np.ndarray) -> None:
        for lane, seed in seeds.items():
            env = self._envs[lane] = self._renewed(self._envs.get(lane))
            self._first_action = int(env.action_space.start)
            self._first_state = getattr(env.observation_space, "start", None)
            self._write(frames, [lane], [env.reset(seed=int(seed))[0]])

    def _renewed(self, env: Any) -> Any:
        """A seed does not clear all that an environment remembers: MinAtar's keep their last action."""
        if env is not None:
            env.close()
        return self._make()

    def _step(self, actions: np.ndarray, active: np.ndarray | None, frames: np.ndarray) -> tuple[np.ndarray, ...]:
        lanes = list(range(self.lanes)) if active is None else active.nonzero()[0].tolist()
        reward, (game_over, out_of_time) = np.zeros(self.lanes), np.zeros((2, self.lanes), bool)
        chosen, is_last = (actions + self._first_action).tolist(), (self._length + 1 >= self._max_steps).tolist()
        observations = []
        for lane in lanes:
            env = self._envs[lane]
            observation, reward[lane], terminated, truncated, _ = env.step(chosen[lane])
            if terminated or truncated or is_last[lane]:
                game_over[lane], out_of_time[lane] = terminated, not terminated
                observation, _ = env.reset()
            observations.append(observation)
        self._write(frames, lanes, observations)
        if not np.isfinite(reward).all() or (frames.dtype.kind == "f" and not np.isfinite(frames).all()):
            raise RunError("The game gave an observation or a reward that is NaN or infinite.")
        return reward, game_over, out_of_time

    def _write(self, frames: np.ndarray, lanes: list[int], observations: list[Any]) -> None:
        if self._first_state is None:
            frames[lanes] = np.array(observations).reshape(-1, *frames.shape[1:])
            return
        numbers = np.array(observations, int) - self._first_state
        if len(lanes) and not 0 <= numbers.min() <= numbers.max() < frames.shape[1]:
            raise RunError("The game gave an observation outside its Discrete space.")
        frames[lanes] = False
        frames[lanes, numbers] = True


def _find(name: str) -> EnvSpec:
    """With its class in place of the class's name, so that making one needs no import."""
    module, env_id = games.split_id(name)
    try:
        if module:
            importlib.import_module(module)
        elif name.startswith("MinAtar/") and games.MINATAR_GAMES[0] not in gymnasium.registry:
            importlib.import_module("minatar.gym").register_envs()
        if (spec := gymnasium.registry.get(env_id)) is None:
            raise games.unknown(name)
        creator: Any = load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point
    except (ImportError, AttributeError, gymnasium.error.DependencyNotInstalled) as error:
        advice = " In the project's folder, run `pip install -c constraints.txt '.[minatar]'`."
        raise UserError(f"The game {name} cannot be imported: {error}.{advice * name.startswith('MinAtar/')}") from None
    return dataclasses.replace(spec, entry_point=creator, order_enforce=False, disable_env_checker=True)


def _make(spec: EnvSpec, options: Mapping[str, Any]) -> Any:
    with warnings.catch_warnings(action="ignore"):
        return gymnasium.make(spec, **options)


def _require_usable(name: str, env: gymnasium.Env) -> None:
    actions, seen = env.action_space, env.observation_space
    if not isinstance(actions, spaces.Discrete):
        raise UserError(f"The game {name} has the action space {actions!s:.200}, but the agent needs a Discrete one.")
    if not isinstance(seen, spaces.Box | spaces.Discrete | spaces.MultiBinary) or len(seen.shape or ()) > 3:
        raise UserError(
            f"The game {name} has the observation space {seen!s:.200}, but the agent takes an image, a vector or a "
            "Discrete one. Register it with a wrapper, such as gymnasium.wrappers.FlattenObservation."
        )
    if actions.n > MAX_ACTIONS or not 0 < math.prod(_frame_of(seen)[0]) <= MAX_OBSERVATION_SIZE:
        raise UserError(
            f"The game {name} is past the limit of {MAX_ACTIONS} actions, or of {MAX_OBSERVATION_SIZE:,} numbers or "
            "Discrete values in an observation."
        )


def _frame_of(space: Any) -> tuple[tuple[int, ...], str]:
    if isinstance(space, spaces.Discrete):
        return (int(space.n),), "bool"
    return tuple(map(int, space.shape)) or (1,), space.dtype.name
