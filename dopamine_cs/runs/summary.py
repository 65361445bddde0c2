"""The end of a run: its score beside the baselines that the run itself measured, in words and as a plot."""

import itertools
import os
import pathlib
import statistics
from collections.abc import Iterator, Sequence

from dopamine_cs.base import files
from dopamine_cs.config.loading import Config
from dopamine_cs.config.origin import UNRECORDED, Origin
from dopamine_cs.runs.folder import RunFolder
from dopamine_cs.runs.history import Iteration

_SIGNATURE = "dopamine_cs"


def conclude(config: Config, history: Sequence[Iteration], folder: RunFolder) -> str:
    if not history[-1]["eval_episodes"]:
        return "Finished, with no evaluation."
    # Training episodes are those of random play if the behaviour policy is uniform.
    is_random = set(config.plan.settings.behaviour_epsilons) == {1}
    episodes = {
        "This agent": history[-1]["eval_episodes"],
        "Random play": [episode for item in history if is_random for episode in item["train_episodes"]],
        "Untrained network": [e for item in history if not item["row"]["updates"] for e in item["eval_episodes"]],
    }
    scores = {name: [score for score, _ in played] for name, played in episodes.items() if played}
    plot = next(path for path in _plot_paths(folder.path) if _may_be_replaced(path, folder))
    _plot(config.game, history, {name: statistics.fmean(scores[name]) for name in list(scores)[1:]}, plot)
    lines = [f"  {name + ':':<19}{mean_and_error(values)}" for name, values in scores.items()]
    return "\n".join([f"Finished. Scores on {config.game}, with standard errors:", *lines, f"Plot: {plot}"])


def mean_and_error(scores: list[float]) -> str:
    if len(scores) == 1:
        return f"{scores[0]:,.2f} (1 episode)"
    error = statistics.stdev(scores) / len(scores) ** 0.5
    return f"{statistics.fmean(scores):,.2f} +- {error:,.2f} ({len(scores):,} episodes)"


def _plot_paths(folder: pathlib.Path) -> Iterator[pathlib.Path]:
    return (folder / ("scores.png" if n == 1 else f"scores_{n}.png") for n in itertools.count(1))


def _may_be_replaced(path: pathlib.Path, folder: RunFolder) -> bool:
    from PIL import Image

    if not os.path.lexists(path):
        return True
    try:
        with Image.open(path) as image:
            software, size = str(image.info.get("Software")), image.size
    except (OSError, ValueError):
        return False
    is_from_before_signatures = (folder.origin() or Origin()).code == UNRECORDED
    return software == _SIGNATURE or (is_from_before_signatures and "Matplotlib" in software and size == (720, 420))


def _plot(game: str, history: Sequence[Iteration], baselines: dict[str, float], path: pathlib.Path) -> None:
    from matplotlib.figure import Figure  # Slow to import, and needed only now.

    rows = [item["row"] for item in history]
    figure = Figure(figsize=(6, 3.5), layout="constrained")
    axes = figure.subplots()
    axes.plot([row["frames"] / 1e6 for row in rows], [row["eval_average_return"] for row in rows], "o-", label="Agent")
    for (name, score), style in zip(baselines.items(), ("--", ":"), strict=False):
        axes.axhline(score, color="grey", linestyle=style, label=name)
    axes.set(title=game, xlabel="Frames (millions)", ylabel="Evaluation score")
    axes.legend()
    with files.atomic(path) as file:
        figure.savefig(file, format="png", dpi=120, metadata={"Software": _SIGNATURE})
