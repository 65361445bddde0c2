"""The end of a run: its score beside those that need no learning, in words and as a plot."""

import itertools
import os
import pathlib
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence

from dopamine_cs.base import files
from dopamine_cs.config.loading import Config
from dopamine_cs.config.origin import UNRECORDED, Origin
from dopamine_cs.environments import baselines
from dopamine_cs.environments.baselines import Baselines
from dopamine_cs.hardware import devices
from dopamine_cs.learning.diagnostics import NOTABLE_CLIPPING
from dopamine_cs.runs.folder import RunFolder
from dopamine_cs.runs.history import Iteration
from dopamine_cs.runs.progress import say

_SIGNATURE = "dopamine_cs"


def conclude(config: Config, history: Sequence[Iteration], folder: RunFolder, on_steps: Callable[[int], None]) -> str:
    clipped = history[-1]["row"].get("value_clipped") or 0
    advice = [
        f"{clipped:.0%} of the reward falls outside C51's support. Widen C51.vmin or C51.vmax, or add qr_dqn.gin."
    ]
    advice *= clipped > NOTABLE_CLIPPING
    if not history[-1]["eval_episodes"]:
        return "\n".join([*advice, "Finished, with no evaluation."])
    untrained = [score for item in history if not item["row"]["updates"] for score, _ in item["eval_episodes"]]
    others = baselines_of(config, folder, on_steps).by_name | ({"Untrained network": untrained} if untrained else {})
    plot = next(path for path in _plot_paths(folder.path) if _may_be_replaced(path, folder))
    _plot(config, history, {name: statistics.fmean(scores) for name, scores in others.items()}, plot)
    table = score_table({"This agent": [score for score, _ in history[-1]["eval_episodes"]]} | others)
    return "\n".join([*advice, f"Finished. Scores on {config.game}, with standard errors:", table, f"Plot: {plot}"])


def baselines_of(config: Config, folder: RunFolder, on_steps: Callable[[int], None]) -> Baselines:
    """Measured once, and then kept in the run's folder."""
    if (found := Baselines.read(folder.baselines_file)) is None:
        say("Scoring random play and the best constant action.")
        found = baselines.of(config.task, config.plan.settings.epsilon_eval, devices.usable_cores(), on_steps)
        found.write(folder.baselines_file)
    return found


def score_table(scores: Mapping[str, Sequence[float]]) -> str:
    width = max(map(len, scores)) + 2
    return "\n".join(f"  {name + ':':<{width}}{mean_and_error(values)}" for name, values in scores.items())


def mean_and_error(scores: Sequence[float]) -> str:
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


def _plot(config: Config, history: Sequence[Iteration], others: dict[str, float], path: pathlib.Path) -> None:
    from matplotlib.figure import Figure  # Slow to import, and needed only now.

    rows = [item["row"] for item in history]
    figure = Figure(figsize=(6, 3.5), layout="constrained")
    axes = figure.subplots()
    clock, scale, label = ("updates", 1, "Updates") if config.origin.data else ("frames", 1e6, "Frames (millions)")
    axes.plot([row[clock] / scale for row in rows], [row["eval_average_return"] for row in rows], "o-", label="Agent")
    for (name, score), style in zip(others.items(), ("--", "-.", ":"), strict=False):
        axes.axhline(score, color="grey", linestyle=style, label=name)
    axes.set_title(config.game, parse_math=False)
    axes.set(xlabel=label, ylabel="Evaluation score")
    axes.legend()
    with files.atomic(path) as file:
        figure.savefig(file, format="png", dpi=120, metadata={"Software": _SIGNATURE})
