"""A check of the ratio that needs no ground truth.

The true ratio is the best score for telling the states of the discounted d_pi from those of random play.
"""

import numpy as np
from matplotlib.figure import Figure

from dopamine_cs.base import seeding
from dopamine_cs.base.checks import Count, require
from dopamine_cs.base.errors import UserError
from dopamine_cs.hardware import devices
from dopamine_cs.runs.progress import say
from dopamine_cs.studies import walks
from dopamine_cs.studies.discrimination import Discrimination
from dopamine_cs.studies.outputs import Outputs
from dopamine_cs.studies.saved_agent import SavedAgent

_LANES = 16


def study(agent: SavedAgent, outputs: Outputs, episodes: float, seed: int) -> None:
    count, rng = require("--episodes", episodes, Count), seeding.generator(seed, "validity")
    discount = agent.config.plan.settings.ratio_discount_factor
    if discount == 1:
        raise UserError("This check needs a run whose ratio_discount_factor is below 1.")
    emulators = agent.config.task.environments(min(_LANES, count), devices.usable_cores(), pausable=True)
    random_play, from_steps, from_starts = walks.collect(
        emulators, agent, agent.epsilon("target"), discount, count, rng
    )
    if min(len(from_steps), len(from_starts)) < 2:
        raise UserError("Too few episodes lasted until the target policy took over. Raise --episodes.")

    ratio, step = (Discrimination(from_steps, random_play, column, from_starts) for column in (walks.RATIO, walks.STEP))
    ratio_draws, step_draws = (each.resampled_aucs(seeding.generator(seed, "bootstrap")) for each in (ratio, step))
    estimates = {
        "auc": (ratio.auc(), ratio_draws),
        "step_number_auc": (step.auc(), step_draws),
        "auc_minus_step_number_auc": (ratio.auc() - step.auc(), ratio_draws - step_draws),
    }
    numbers: dict = {"target_episodes": len(from_steps) + len(from_starts), "random_episodes": len(random_play)}
    for name, (value, draws) in estimates.items():
        low, high = np.quantile(draws, [0.025, 0.975])
        numbers |= {name: value, f"{name}_interval": [low, high]}
        say(f"{name}: {value:.3f} (95% interval over episodes: {low:.3f} to {high:.3f})")
    predicted, observed = ratio.by_decile()
    outputs.numbers("validity", numbers | {"decile_ratio": predicted.tolist(), "decile_observed": observed.tolist()})
    outputs.figure("validity", _plot(predicted, observed, f"{agent.config.game}: AUC {ratio.auc():.2f}"))


def _plot(predicted: np.ndarray, observed: np.ndarray, title: str) -> Figure:
    figure = Figure(figsize=(4.8, 4.2), layout="constrained")
    axes = figure.subplots()
    axes.plot(predicted, observed, "o-", label="A decile of the ratio")
    axes.axline((1, 1), slope=1, color="grey", linestyle="--", label="A true ratio")
    axes.set(title=title, xlabel="Learned ratio, over its mean", ylabel="Target policy's share over random play's")
    axes.legend()
    return figure
