"""Scores that need no learning: random play, and the best constant action."""

import contextlib
import dataclasses
import hashlib
import json
import math
import os
import pathlib
import statistics
from collections.abc import Callable

import numpy as np

from dopamine_cs.base import files, seeding
from dopamine_cs.environments import evaluation
from dopamine_cs.environments.task import Task

_LANES = 2  # Every game that starts is finished, so more would cost more where games are long.
_STEPS_PER_ROUND = 20_000
_STEPS_PER_SCORE, _FEWEST_GAMES = 50_000, 10


@dataclasses.dataclass(frozen=True)
class Baselines:
    """The lists have a score for each game."""

    random: list[float]
    constant: list[float]
    constant_action: int
    epsilon: float  # Of the constant policy, as of the agent that it is set beside.
    reward_threshold: float | None

    @property
    def by_name(self) -> dict[str, list[float]]:
        return {"Random play": self.random, f"Best constant action ({self.constant_action})": self.constant}

    def write(self, path: pathlib.Path) -> None:
        files.write_text(path, json.dumps(dataclasses.asdict(self)) + "\n")

    @classmethod
    def read(cls, path: pathlib.Path) -> "Baselines | None":
        """None if it is missing or damaged, since they can be measured again."""
        with contextlib.suppress(OSError, ValueError, TypeError):
            found = cls(**json.loads(path.read_bytes()))
            return found if all(math.isfinite(statistics.fmean(s)) for s in found.by_name.values()) else None
        return None


def of(task: Task, epsilon: float, threads: int, on_steps: Callable[[int], None] = lambda steps: None) -> Baselines:
    """Those of an Atari game take minutes, so each is kept in the user's cache."""
    if task.scoring_key is None:
        return measure(task, epsilon, threads, on_steps)
    cache = pathlib.Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "dopamine_cs")
    path = cache / f"baselines_{hashlib.sha256(f'{task.scoring_key} {epsilon}'.encode()).hexdigest()[:20]}.json"
    if (found := Baselines.read(path)) is None:
        found = measure(task, epsilon, threads, on_steps)
        with contextlib.suppress(OSError):
            found.write(path)
    return found


def measure(task: Task, epsilon: float, threads: int, on_steps: Callable[[int], None]) -> Baselines:
    """Each round drops the worse half of the actions. The last is scored on new games, or luck would flatter it."""
    lanes, rng = task.environments(_LANES, threads, pausable=True), seeding.generator(0, "baselines")

    def play(action: int, epsilon: float, steps: float, games: float) -> list[float]:
        played = evaluation.evaluate(lanes, lambda s: np.full(len(s), action), epsilon, rng, steps, games, on_steps)
        return [episode.score for episode in played]

    def score(action: int, epsilon: float) -> list[float]:
        scores = play(action, epsilon, _STEPS_PER_SCORE, task.trusted_games)
        return scores + (play(action, epsilon, math.inf, lack) if (lack := _FEWEST_GAMES - len(scores)) > 0 else [])

    tried: dict[int, list[float]] = {action: [] for action in range(task.num_actions)}
    while len(tried) > 1:
        for action, scores in tried.items():
            scores += play(action, epsilon, _STEPS_PER_ROUND / len(tried), task.trusted_games / min(len(tried), 4))
        ranked = sorted(tried.items(), key=lambda item: -statistics.fmean(item[1]))
        tried = dict(ranked[: math.ceil(len(tried) / 2)])
    (best,) = tried
    return Baselines(score(0, 1.0), score(best, epsilon), best, epsilon, task.reward_threshold)
