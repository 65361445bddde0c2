"""Trains a ratio model on a finite MDP with the Atari trainer, and compares it with the exact ratio."""

import dataclasses
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
import tensorflow as tf

from dopamine_cs.base import seeding
from dopamine_cs.base.checks import Positive, Range, Width
from dopamine_cs.config.origin import Fixed
from dopamine_cs.config.plan import Plan, make_plan, round_up
from dopamine_cs.config.settings import AgentSettings, Choice
from dopamine_cs.environments.mdp_walker import Walker, frames, task_of
from dopamine_cs.learning import categorical_ratios, regression_ratios
from dopamine_cs.learning.predictor import Predictor
from dopamine_cs.learning.ratio_base import RatioModel
from dopamine_cs.studies import tabular
from dopamine_cs.theory import fixed_points
from dopamine_cs.theory.iteration import NotConvergedError
from dopamine_cs.theory.mdp import MDP
from dopamine_cs.theory.shift import Shift
from dopamine_cs.training import loop
from dopamine_cs.training.assembly import build_trainer

_FEWEST_LANES = 256
_FEWEST_UPDATES_PER_BLOCK = 8
_AVERAGED_SHARE = 0.3

# Keyed by exact class: a subclass may move its mass in any way.
_FIXED_POINTS: dict[type, Callable[[Any, Shift, float], np.ndarray | None]] = {
    categorical_ratios.LogRatio: lambda model, shift, g: fixed_points.log_ratio(shift, g, model.ratios),
    categorical_ratios.LinearBinsRatio: lambda model, shift, g: fixed_points.binned_ratio(shift, g, model.ratios),
    categorical_ratios.ExponentialBinsRatio: lambda model, shift, g: fixed_points.binned_ratio(shift, g, model.ratios),
    categorical_ratios.TemperedRatio: lambda model, shift, g: fixed_points.tempered_ratio(
        shift, g, model.ratios, model.tempering
    ),
    regression_ratios.DCOPRatio: lambda model, shift, g: shift.exact_ratio(g),
    regression_ratios.COPRatio: lambda model, shift, g: fixed_points.penalized_cop_ratio(
        shift, model.normalization_weight
    ),
    regression_ratios.QuantileLogRatio: lambda model, shift, g: (
        None
        if model.kappa
        else fixed_points.quantile_log_ratio(shift, g, model.num_outputs, model.tempering, model.ratio_max)
    ),
}


@dataclasses.dataclass(frozen=True)
class CalibrationSettings:
    """Half of the transitions fill the replay. The rest come in one block before each target sync."""

    transitions: Annotated[int, Range(10_000, 10**8)] = 1_000_000
    target_syncs: Annotated[int, Range(1, 10**5)] = 1000
    batch_size: Width = 512
    learning_rate: Positive = 0.2
    final_learning_rate: Positive = 0.003


def calibrate(settings: AgentSettings, budget: CalibrationSettings, mdp: MDP, seed: int) -> dict[str, Any]:
    """The learned and exact ratios and their distances, as plain values. docs/methods.md describes each key."""
    behaviours = [mdp.epsilon_greedy(epsilon) for epsilon in settings.behaviour_epsilons]
    shift = Shift(mdp, mdp.epsilon_greedy(settings.quotient_epsilon), behaviours)
    exact = shift.exact_ratio(settings.ratio_discount_factor)
    uncorrected = shift.over_all_visits(np.ones(mdp.num_states))

    lanes = round_up(_FEWEST_LANES, _FEWEST_UPDATES_PER_BLOCK * len(behaviours))
    block = round_up(max(1, budget.transitions // (2 * budget.target_syncs)), lanes)
    overrides = _overrides(budget, lanes, block)
    plan = make_plan(dataclasses.replace(settings, **overrides), task_of(mdp), lanes, fixed=Fixed(block_steps=block))
    ratio, limit, metrics = uncorrected, None, dict[str, Any]()
    if (model := plan.create_ratio_model()) is not None:
        on_arrival, metrics = _learn(plan, budget, mdp, seed)
        ratio, limit = shift.over_all_visits(on_arrival), _fixed_point(model, shift)
    return {
        "ratio_model": None if model is None else type(model).__name__,
        "total_variation": shift.total_variation(ratio, exact),
        "uncorrected_total_variation": shift.total_variation(uncorrected, exact),
        "fixed_point_total_variation": None if limit is None else shift.total_variation(limit, exact),
        "total_variation_to_fixed_point": None if limit is None else shift.total_variation(ratio, limit),
        "ratio": ratio.tolist(),
        "exact_ratio": exact.tolist(),
        "fixed_point_ratio": None if limit is None else limit.tolist(),
        "behaviour_distribution": shift.visits.tolist(),
        "transitions": 0 if model is None else overrides["replay_capacity"],
        "metrics": metrics,
        "overridden_settings": {name: v.cls.__name__ if callable(v) else v for name, v in overrides.items()},
    }


def _overrides(budget: CalibrationSettings, lanes: int, block: int) -> dict[str, Any]:
    """The agent's settings that calibration replaces, whatever the config says."""
    return {
        "network": Choice(tabular.TableNetwork),
        "separate_ratio_torso": False,
        "precision": "float32",
        "update_horizon": 1,
        # A rare atom of a rare state has a tiny gradient, which the usual epsilon would swamp.
        "optimizer": Choice("Adam", {"epsilon": 1e-8}),
        "learning_rate": budget.learning_rate,
        "ratio_loss_weight": 1.0,
        "batch_size": budget.batch_size,
        "min_replay_history": budget.target_syncs * block,
        "update_period": min(block // _FEWEST_UPDATES_PER_BLOCK, lanes),
        "target_update_period": block,
        "weight_averaging_period": 0,
        "epsilon_decay_period": 0,
        "replay_capacity": 2 * budget.target_syncs * block,
        "replay_scheme": "uniform",
        "entry_priority": "ratio",
        "replay_bytes_per_frame": None,
    }


def _learn(plan: Plan, budget: CalibrationSettings, mdp: MDP, seed: int) -> tuple[np.ndarray, dict[str, Any]]:
    """The network's ratio of each state and the trainer's metrics, both over the last part of the run."""

    def greedy(states: tf.Tensor) -> tf.Tensor:
        return tf.gather(mdp.greedy_action.astype(np.int32), tabular.state_numbers(states))

    trainer = build_trainer(plan, seed, xla=True, fixed_policy=greedy)  # XLA fuses the many tiny ops.
    predictor = Predictor(trainer.learner.online, trainer.learner.acting, xla=False)
    block, lanes = plan.layout.block_steps, plan.layout.lanes
    epsilons = np.resize(plan.settings.behaviour_epsilons, lanes)
    walker = Walker(mdp, epsilons, block // lanes, seeding.generator(seed, "walk"))
    all_states = frames(np.arange(mdp.num_states))

    loop.feed(trainer, walker, plan.schedule.warm_up)
    averaged = max(1, round(_AVERAGED_SHARE * budget.target_syncs))
    # Large steps get there; small ones, and an average, take out the noise.
    for rate in np.geomspace(budget.learning_rate, budget.final_learning_rate, budget.target_syncs - averaged):
        trainer.learner.optimizer.learning_rate.assign(rate)
        loop.feed(trainer, walker, trainer.steps + block)
    trainer.take_metrics()
    ratios = []
    for _ in range(averaged):
        loop.feed(trainer, walker, trainer.steps + block)
        ratios.append(predictor.ratio(all_states))
    return np.mean(ratios, axis=0, dtype=float), trainer.take_metrics()


def _fixed_point(model: RatioModel, shift: Shift) -> np.ndarray | None:
    solve = _FIXED_POINTS.get(type(model))
    try:
        return None if solve is None else solve(model, shift, model.problem.discount)
    except NotConvergedError:
        return None
