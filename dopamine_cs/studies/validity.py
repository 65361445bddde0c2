"""A check of the ratio that needs no ground truth.

The true ratio is the best score for telling the states of the discounted d_pi from those of random play.
"""

import numpy as np
from matplotlib.figure import Figure

from dopamine_cs.base import seeding
from dopamine_cs.base.checks import Count, CountOrZero, require
from dopamine_cs.base.errors import UserError
from dopamine_cs.hardware import devices
from dopamine_cs.runs.progress import say
from dopamine_cs.studies import ceiling
from dopamine_cs.studies.discrimination import Discrimination
from dopamine_cs.studies.outputs import Outputs
from dopamine_cs.studies.saved_agent import SavedAgent
from dopamine_cs.training import walks

_LANES = 16


def study(agent: SavedAgent, outputs: Outputs, episodes: float, classifier_updates: float, seed: int) -> None:
    count, rng = require("--episodes", episodes, Count), seeding.generator(seed, "validity")
    updates, plan = require("--classifier_updates", classifier_updates, CountOrZero), agent.config.plan
    discount = plan.settings.ratio_discount_factor
    if discount == 1 or plan.settings.ratio_restart != "behaviour":
        raise UserError("This check needs a run with a ratio_discount_factor below 1, and ratio_restart = 'behaviour'.")
    emulators = agent.config.task.environments(min(_LANES, count), devices.usable_cores(), pausable=True)
    walked = walks.collect(emulators, agent, agent.epsilon("target"), discount, count, rng, keeps_states=updates > 0)
    if min(len(walked.from_steps), len(walked.from_starts)) < 2:
        raise UserError("Too few episodes lasted until the target policy took over. Raise --episodes.")
    random_play, from_steps, from_starts = (
        ceiling.with_classifier_ratios(walked, plan, updates, seed) if updates else walked
    )

    def auc(column: int) -> tuple[float, np.ndarray]:
        scored = Discrimination(from_steps, random_play, column, from_starts)
        return scored.auc(), scored.resampled_aucs(seeding.generator(seed, "bootstrap"))

    estimates = {"auc": (own := auc(walks.RATIO))}
    for name, column in {
        "step_number_auc": walks.STEP,
        **({"classifier_auc": walks.CEILING} if updates else {}),
    }.items():
        other = auc(column)
        estimates |= {name: other, f"auc_minus_{name}": (own[0] - other[0], own[1] - other[1])}
    numbers: dict = {"target_episodes": len(from_steps) + len(from_starts), "random_episodes": len(random_play)}
    for name, (value, draws) in estimates.items():
        low, high = np.quantile(draws, [0.025, 0.975])
        numbers |= {name: value, f"{name}_interval": [low, high]}
        say(f"{name}: {value:.3f} (95% interval over episodes: {low:.3f} to {high:.3f})")
    predicted, observed = Discrimination(from_steps, random_play, walks.RATIO, from_starts).by_decile()
    outputs.numbers("validity", numbers | {"decile_ratio": predicted.tolist(), "decile_observed": observed.tolist()})
    outputs.figure("validity", _plot(predicted, observed, f"{agent.config.game}: AUC {own[0]:.2f}"))


def _plot(predicted: np.ndarray, observed: np.ndarray, title: str) -> Figure:
    figure = Figure(figsize=(4.8, 4.2), layout="constrained")
    axes = figure.subplots()
    axes.plot(predicted, observed, "o-", label="A decile of the ratio")
    axes.axline((1, 1), slope=1, color="grey", linestyle="--", label="A true ratio")
    axes.set(title=title, xlabel="Learned ratio, over its mean", ylabel="Target policy's share over random play's")
    axes.legend()
    return figure
