"""What scores are set beside: random play, the best constant action, and a reference that counts as 1."""

import functools
import pathlib
from collections.abc import Mapping, Sequence

import pandas as pd

from dopamine_cs.base.errors import UserError, did_you_mean
from dopamine_cs.config.settings import PROTOCOL, SHOWN_ONLY
from dopamine_cs.reports.run import Run

# Round figures from the learning curves of Young and Tian (2019), at 5 million steps.
_MINATAR_DQN = {"Asterix": 17, "Breakout": 10, "Freeway": 50, "Seaquest": 20, "SpaceInvaders": 45}
_PUBLISHED = {f"MinAtar/{game}-v{version}": score for game, score in _MINATAR_DQN.items() for version in (0, 1)}


@functools.cache
def reference_scores() -> pd.DataFrame:
    """Of humans and of random play in Atari. The file names their source."""
    return pd.read_csv(pathlib.Path(__file__).with_name("reference_scores.csv"), comment="#", index_col="game")


def tasks_of(runs: Sequence[Run]) -> list[str]:
    """Each run's game, with any rules in which it differs from other runs of that game."""

    def is_rule(setting: str) -> bool:
        return setting.startswith(PROTOCOL) and setting not in SHOWN_ONLY

    rules = [{f"{n.rpartition('.')[2]}={value}" for n, value in run.settings.items() if is_rule(n)} for run in runs]
    shared: dict[str, set[str]] = {}
    for run, own in zip(runs, rules, strict=True):
        if own:  # Stock Dopamine records none.
            shared[run.game] = shared.get(run.game, own) & own
    return [
        ", ".join([run.game, *sorted(own - shared.get(run.game, own))]) for run, own in zip(runs, rules, strict=True)
    ]


def baselines_of(runs: Sequence[Run]) -> pd.DataFrame:
    """A row for each run. One that has measured none takes those of another with the same task and epsilon."""
    tasks = tasks_of(runs)
    keys = [(task, run.settings.get("CovariateShiftAgent.epsilon_eval")) for task, run in zip(tasks, runs, strict=True)]
    measured = {key: run.levels for key, run in zip(keys, runs, strict=True) if run.levels}
    rows = [tuple(run.levels or measured.get(key) or (None,) * 4) for key, run in zip(keys, runs, strict=True)]
    table = pd.DataFrame(rows, columns=["random", "constant", "constant_action", "threshold"], dtype=float)
    return table.astype({"constant_action": "Int64"}).assign(task=tasks)


def scales(runs: pd.DataFrame, given: Mapping[str, float]) -> pd.DataFrame:
    """By task: the scores that count as 0 and as 1, and where the second is from. `given` has the user's own."""
    names = {game.lower(): game for game in runs["game"]}
    if unknown := [game for game in given if game.lower() not in names]:
        raise UserError(f"--reference: no run has the game {unknown[0]!r}.{did_you_mean(unknown[0], names.values())}")
    own, atari, rows = {names[game.lower()]: score for game, score in given.items()}, reference_scores(), []
    for (game, task), of_task in runs.dropna(subset="score").groupby(["game", "task"]):
        random = atari["random"].get(game, of_task["random"].mean())
        if game in own and own[game] <= random:
            raise UserError(f"--reference: that of {task} must lie above the score of random play, {random:,.4g}.")
        candidates = {
            "Given by --reference": own.get(game),
            "Human": atari["human"].get(game),
            "DQN of the MinAtar paper": _PUBLISHED.get(game),
            "The task's reward threshold": of_task["threshold"].max(),
            "The best group's mean": of_task.groupby("group")["score"].mean().max(),
        }
        usable = [(score, source) for source, score in candidates.items() if score is not None and score > random]
        rows += [(task, random, *usable[0])] if usable else []
    return pd.DataFrame(rows, columns=["task", "random", "reference", "source"]).set_index("task")


def normalized(scores: pd.Series, tasks: pd.Series, scales: pd.DataFrame) -> pd.Series:
    """NaN in a task with no scale."""
    random, reference = (tasks.map(scales[end]).astype(float) for end in ("random", "reference"))
    return (scores - random) / (reference - random)
