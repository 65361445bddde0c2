"""A check of the ratio that needs no ground truth.

Following the target policy for a Geometric(1 - g) number of steps from a state of random play gives a draw
from the discounted d_pi. The true ratio is the best score for telling such states from those of random play.
"""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from dopamine_cs import devices, policies, seeding
from dopamine_cs.analysis.discrimination import Discrimination, Sample
from dopamine_cs.checks import Count, require
from dopamine_cs.environments.emulators import Emulators
from dopamine_cs.errors import UserError
from dopamine_cs.experiments.outputs import Outputs
from dopamine_cs.runs.progress import say
from dopamine_cs.saved_agent import SavedAgent

_LANES = 16
_NEGLIGIBLE_WEIGHT = 1e-3
_RATIO, _STEP = 0, 1  # Columns of a sample's scores.


def study(agent: SavedAgent, outputs: Outputs, episodes: float, seed: int) -> None:
    count, rng = require("--episodes", episodes, Count), seeding.generator(seed, "validity")
    discount = agent.config.agent.ratio_discount_factor
    if discount == 1:
        raise UserError("This check needs a run whose ratio_discount_factor is below 1.")
    random_play = _play(agent, [None] * max(2, count // 4), discount, rng)
    # Every step number is as likely to be chosen, so the episodes that live to it give the states of random play.
    longest = max(len(episode.weights) for episode in random_play)
    target = [e for e in _play(agent, rng.integers(longest, size=count).tolist(), discount, rng) if len(e.weights)]
    if len(target) < 2:
        raise UserError("Too few episodes lasted until the target policy took over. Raise --episodes.")

    ratio, step = (Discrimination(target, random_play, column) for column in (_RATIO, _STEP))
    ratio_draws, step_draws = (each.resampled_aucs(seeding.generator(seed, "bootstrap")) for each in (ratio, step))
    estimates = {
        "auc": (ratio.auc(), ratio_draws),
        "step_number_auc": (step.auc(), step_draws),
        "auc_minus_step_number_auc": (ratio.auc() - step.auc(), ratio_draws - step_draws),
    }
    numbers: dict = {"target_episodes": len(target), "random_episodes": len(random_play)}
    for name, (value, draws) in estimates.items():
        low, high = np.quantile(draws, [0.025, 0.975])
        numbers |= {name: value, f"{name}_interval": [low, high]}
        say(f"{name}: {value:.3f} (95% interval over episodes: {low:.3f} to {high:.3f})")
    predicted, observed = ratio.by_decile()
    outputs.numbers("validity", numbers | {"decile_ratio": predicted.tolist(), "decile_observed": observed.tolist()})
    outputs.figure("validity", _plot(predicted, observed, f"{agent.config.game}: AUC {ratio.auc():.2f}"))


def _play(agent: SavedAgent, switches: Sequence[int | None], discount: float, rng: np.random.Generator) -> list[Sample]:
    """An episode for each step number at which the target policy takes over, or None for random play throughout.

    The kth state after the switch has weight g^k, which averages over the geometric number of steps exactly.
    """
    lanes = min(_LANES, len(switches))
    emulators = Emulators(agent.config.protocol, lanes, devices.usable_cores(), pausable=True)
    emulators.reseed(dict(enumerate(rng.integers(2**31, size=lanes))))
    switch = np.array([-1 if step is None else step for step in switches])
    rows: list[list[tuple[float, ...]]] = [[] for _ in switches]
    episode, step, started = np.arange(lanes), np.zeros(lanes, int), lanes
    while (active := episode >= 0).any():
        since, is_random = step - switch[episode], switch[episode] < 0
        weight = np.where(is_random, 1.0, (since >= 0) * discount ** since.clip(0))
        counted = active & (weight > _NEGLIGIBLE_WEIGHT)
        if len(some := np.flatnonzero(counted)):
            ratios = np.where(step[some] == 0, 1, agent.ratio(emulators.states(some)))
            for lane, ratio in zip(some, ratios, strict=True):
                rows[episode[lane]].append((ratio, step[lane], weight[lane]))
        actions = policies.choose_actions(
            lambda chosen: agent.greedy_actions(emulators.states(chosen)),
            agent.epsilon("target"),
            emulators.num_actions,
            counted & ~is_random,
            rng,
        )
        emulators.step(actions, active)
        step += 1
        for lane in np.flatnonzero(emulators.first & active):
            episode[lane], step[lane] = started if started < len(switches) else -1, 0
            started += 1
    tables = (np.array(episode_rows).reshape(-1, 3) for episode_rows in rows)
    return [Sample(table[:, :2], table[:, 2]) for table in tables]


def _plot(predicted: np.ndarray, observed: np.ndarray, title: str) -> Figure:
    figure = Figure(figsize=(4.8, 4.2), layout="constrained")
    axes = figure.subplots()
    axes.plot(predicted, observed, "o-", label="A decile of the ratio")
    axes.axline((1, 1), slope=1, color="grey", linestyle="--", label="A true ratio")
    axes.set(title=title, xlabel="Learned ratio, over its mean", ylabel="Target policy's share over random play's")
    axes.legend()
    return figure
