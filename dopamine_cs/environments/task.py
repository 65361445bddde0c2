"""What the agent must know of a task, and how a batch of its environments steps."""

import abc
import dataclasses
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import numpy as np

from dopamine_cs.base.errors import UserError
from dopamine_cs.base.steps import stack_frames

ENDLESS = 10**8  # Steps.


class Episode(NamedTuple):
    """A whole game, whatever lives were lost in it, with its unclipped score."""

    score: float
    length: int


class Outcome(NamedTuple):
    reward: np.ndarray
    terminal: np.ndarray
    cut: np.ndarray
    finished: dict[int, Episode]  # By lane.


@dataclasses.dataclass(frozen=True)
class Task:
    """As it stands, a task whose steps come from elsewhere. A subclass can also make environments."""

    num_actions: int
    frame_shape: tuple[int, ...]
    stack_size: int
    tiled_bytes: float | None = None  # Of a frame in the replay, if frames are pictures whose parts repeat.
    frame_dtype: str = "uint8"
    clips_rewards: bool = False
    frame_skip: int = 1
    reward_threshold: float | None = None  # The score at which its makers count it as solved.

    # Teams of lanes step in threads of their own. While one is in Python or reseeding, the other keeps the cores busy.
    teams: ClassVar[int] = 2
    # A lane is reseeded at the first game over after this many steps. That bounds the actions to replay on resuming.
    reseed_steps: ClassVar[int] = 8_000
    trusted_games: ClassVar[int] = 100  # For a baseline's score.

    @property
    def state_shape(self) -> tuple[int, ...]:
        return stack_frames([np.empty((0, *self.frame_shape))] * self.stack_size).shape[1:]

    @property
    def state_dtype(self) -> str:
        """Networks get bytes as they are, and everything else as floats."""
        return "uint8" if self.frame_dtype == "uint8" else "float32"

    @property
    def largest_block(self) -> int:
        return 400

    @property
    def rules(self) -> str:
        """For the user to read."""
        return f"rewards {'clipped' if self.clips_rewards else 'unclipped'}"

    @property
    def has_simulator(self) -> bool:
        return type(self).environments is not Task.environments

    @property
    def scoring_key(self) -> str | None:
        """Equal for tasks in which any actions score the same. None where only the user's code can tell."""
        return None

    def environments(self, lanes: int, threads: int, pausable: bool = False) -> "Environments":
        """With `pausable`, lanes that are not active in a step cost nothing."""
        raise UserError("This task has no simulator. If its data set named no game, --game gives it one.")

    def without_time_limit(self) -> "Task":
        return self

    def filmed(self) -> "Environments":
        """One lane, which has a `screen`."""
        raise UserError("This task does not render as 'rgb_array', so it has no video.")


class Environments(abc.ABC):
    """Games side by side ("lanes"). A lane whose game ends starts the next in the same step."""

    steps_per_second = 15.0  # In a video.

    def __init__(self, task: Task, lanes: int):
        self.lanes, self.num_actions, self._state_dtype = lanes, task.num_actions, task.state_dtype
        self.first = np.ones(lanes, bool)  # Whether each lane's frame opens an episode.
        self._recent_frames = [np.zeros((lanes, *task.frame_shape), task.frame_dtype) for _ in range(task.stack_size)]
        self._score, self._length, self._earlier_games = np.zeros((3, lanes))

    @property
    def frame(self) -> np.ndarray:
        """A copy of each lane's current frame."""
        return self._recent_frames[-1].copy()

    @property
    def tally(self) -> np.ndarray:
        """[lanes, 3]: numbers that depend on the rewards and the ends of games since each lane was seeded."""
        return np.stack([self._score, self._length, self._earlier_games], axis=1)

    def states(self, lanes: np.ndarray) -> np.ndarray:
        """Newest frame last, and zeros before an episode."""
        return stack_frames([frames[lanes] for frames in self._recent_frames]).astype(self._state_dtype, copy=False)

    def screen(self) -> np.ndarray:
        """The first lane in colour, as uint8 [height, width, 3]."""
        raise NotImplementedError

    def reseed(self, seeds: Mapping[int, int]) -> None:
        """Puts each given lane into the state of a fresh environment with its seed."""
        chosen = np.zeros(self.lanes, bool)
        chosen[list(seeds)] = True
        self._reseed(seeds, self._recent_frames[-1])
        self._score[chosen] = self._length[chosen] = self._earlier_games[chosen] = 0
        self.first = self.first | chosen
        self._forget_history(chosen)

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Outcome:
        """Steps every lane or, of pausable ones, the `active`. A paused lane needs a reseed."""
        self._recent_frames.append(self._recent_frames.pop(0))
        reward, game_over, out_of_time = self._step(actions, active, self._recent_frames[-1])
        ended = game_over | out_of_time
        lost_life = self._lost_lives() & ~ended
        self._score += reward
        self._length += 1
        finished = {}
        for lane in ended.nonzero()[0].tolist():
            score, length = finished[lane] = Episode(float(self._score[lane]), int(self._length[lane]))
            self._earlier_games[lane] += score + length**0.5
            self._score[lane] = self._length[lane] = 0
        self.first = ended | lost_life
        self._forget_history(self.first)
        return Outcome(reward, game_over | lost_life, out_of_time & ~game_over, finished)

    @abc.abstractmethod
    def _reseed(self, seeds: Mapping[int, int], frames: np.ndarray) -> None:
        """Writes each of those lanes' first frame into `frames`."""

    @abc.abstractmethod
    def _step(self, actions: np.ndarray, active: np.ndarray | None, frames: np.ndarray) -> tuple[np.ndarray, ...]:
        """Writes the next frames. Returns each lane's reward, whether its game is over, and whether time ran out."""

    def _lost_lives(self) -> np.ndarray | bool:
        """In the last step, where that ends an episode for learning."""
        return False

    def _forget_history(self, lanes: np.ndarray) -> None:
        for frames in self._recent_frames[:-1]:
            frames[lanes] = 0
