"""What scores are set beside: random play, the best constant action, and a reference that counts as 1."""

import functools
import pathlib
import statistics
from collections.abc import Hashable, Mapping, Sequence

import pandas as pd

from dopamine_cs.base.errors import UserError, did_you_mean
from dopamine_cs.reports.discovery import Run

# Round figures from the learning curves of Young and Tian (2019), at 5 million steps.
_MINATAR_DQN = {"Asterix": 17, "Breakout": 10, "Freeway": 50, "Seaquest": 20, "SpaceInvaders": 45}
_PUBLISHED = {f"MinAtar/{game}-v{version}": score for game, score in _MINATAR_DQN.items() for version in (0, 1)}
_RULES = (
    *("create_atari_environment.", "AtariPreprocessing.frame_skip", "Gymnasium."),
    *("Runner.max_steps_per_episode", "CovariateShiftAgent.epsilon_eval"),
)


@functools.cache
def reference_scores() -> pd.DataFrame:
    """Of humans and of random play in Atari. The file names their source."""
    return pd.read_csv(pathlib.Path(__file__).with_name("reference_scores.csv"), comment="#", index_col="game")


def baselines_of(runs: Sequence[Run]) -> pd.DataFrame:
    """A row for each run. One that has measured none takes those of another with the same rules."""

    def rules(run: Run) -> Hashable:
        own_code = run.code if ":" in run.game else ""
        return run.game, own_code, frozenset(item for item in run.settings.items() if item[0].startswith(_RULES))

    def row(run: Run) -> tuple[float | None, ...]:
        if not (found := run.baselines or measured.get(rules(run))):
            return (None,) * 4
        means = map(statistics.fmean, (found.random, found.constant))
        return *means, found.constant_action, found.reward_threshold

    measured = {rules(run): run.baselines for run in runs if run.baselines}
    table = pd.DataFrame(map(row, runs), columns=["random", "constant", "constant_action", "threshold"], dtype=float)
    return table.astype({"constant_action": "Int64"})


def scales(runs: pd.DataFrame, given: Mapping[str, float]) -> pd.DataFrame:
    """By game: the scores that count as 0 and as 1, and where the second is from. `given` has the user's own."""
    names = {game.lower(): game for game in runs["game"]}
    if unknown := [game for game in given if game.lower() not in names]:
        raise UserError(f"--reference: no run has the game {unknown[0]!r}.{did_you_mean(unknown[0], names.values())}")
    own, atari, rows = {names[game.lower()]: score for game, score in given.items()}, reference_scores(), []
    for game, of_game in runs.dropna(subset="score").groupby("game"):
        random = atari["random"].get(game, of_game["random"].mean())
        if game in own and own[game] <= random:
            raise UserError(f"--reference: {game}'s must lie above the score of random play, {random:,.4g}.")
        candidates = {
            "Given by --reference": own.get(game),
            "Human": atari["human"].get(game),
            "DQN of the MinAtar paper": _PUBLISHED.get(game),
            "The task's reward threshold": of_game["threshold"].max(),
            "The best group's mean": of_game.groupby("group")["score"].mean().max(),
        }
        usable = [(score, source) for source, score in candidates.items() if score is not None and score > random]
        rows += [(game, random, *usable[0])] if usable else []
    return pd.DataFrame(rows, columns=["game", "random", "reference", "source"]).set_index("game")


def normalized(scores: pd.Series, games: pd.Series, scales: pd.DataFrame) -> pd.Series:
    """NaN in a game with no scale."""
    random, reference = (games.map(scales[end]).astype(float) for end in ("random", "reference"))
    return (scores - random) / (reference - random)
