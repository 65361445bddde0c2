"""Trains a ratio model on a finite MDP with the agent's own trainer, and compares it with the exact ratio."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import tensorflow as tf

from dopamine_cs.base import seeding
from dopamine_cs.base.checks import Positive, Range, Width
from dopamine_cs.base.errors import UserError
from dopamine_cs.config.origin import Fixed
from dopamine_cs.config.plan import make_plan, round_up
from dopamine_cs.config.settings import AgentSettings, Choice
from dopamine_cs.environments.mdp_walker import Walker, frames, task_of
from dopamine_cs.hardware.compiling import compiled
from dopamine_cs.learning import categorical_ratios, dice, regression_ratios
from dopamine_cs.studies import tabular
from dopamine_cs.theory import fixed_points
from dopamine_cs.theory.iteration import NotConvergedError
from dopamine_cs.theory.mdp import MDP
from dopamine_cs.theory.shift import Shift
from dopamine_cs.training.assembly import build_trainer, fresh_model
from dopamine_cs.training.trainer import Diverged, Trainer

_FEWEST_LANES = 256
_UPDATES_PER_SYNC, _FEWEST_TICKS = 8, 4
_AVERAGED_SHARE, _AVERAGED_POINTS = 0.3, 50
_FINAL_RATE_SHARE = 0.015
_NETWORKS = {
    "table": (tabular.TableNetwork, (0.01, 0.04, 0.2)),
    "features": (tabular.FeatureNetwork, (5e-4, 2e-3, 1e-2)),
}

# Keyed by exact class: a subclass may move its mass in any way.
_FIXED_POINTS: dict[type, Callable[[Any, Shift, float], np.ndarray | None]] = {
    categorical_ratios.LogRatio: lambda model, shift, g: fixed_points.log_ratio(shift, g, model.ratios),
    categorical_ratios.LinearBinsRatio: lambda model, shift, g: fixed_points.binned_ratio(shift, g, model.ratios),
    categorical_ratios.ExponentialBinsRatio: lambda model, shift, g: fixed_points.binned_ratio(shift, g, model.ratios),
    categorical_ratios.TemperedRatio: lambda model, shift, g: fixed_points.tempered_ratio(
        shift, g, model.ratios, model.tempering
    ),
    **dict.fromkeys(
        [regression_ratios.DCOPRatio, regression_ratios.PoissonRatio, dice.DICERatio],
        lambda model, shift, g: shift.exact_ratio(g, model.problem.restart),
    ),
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
    transitions: Annotated[int, Range(10_000, 10**8)] = 1_000_000
    target_syncs: Annotated[int, Range(1, 10**5)] = 1000
    batch_size: Width = 512
    network: Literal["table", "features"] = "table"
    learning_rate: Positive | tuple[Positive, ...] | None = None  # Of several, the best is taken. None: the network's.
    final_learning_rate: Positive | None = None


class Learned(NamedTuple):
    ratio: np.ndarray
    metrics: dict[str, Any]
    samples: int
    updates: int


class Calibration:
    """One model on one MDP. All its runs share one compiled program."""

    def __init__(self, settings: AgentSettings, budget: CalibrationSettings, mdp: MDP):
        behaviours = [mdp.epsilon_greedy(epsilon) for epsilon in settings.behaviour_epsilons]
        if settings.replay_scheme == "oracle":
            raise UserError("The oracle has no ratio model to calibrate.")
        if settings.ratio_restart == "start" and mdp.start is None:
            raise UserError("This MDP has no episodes, so its ratio cannot have ratio_restart = 'start'.")
        self._budget, self._mdp = budget, mdp
        self.shift = Shift(mdp, mdp.epsilon_greedy(settings.quotient_epsilon), behaviours)
        self.exact = self.shift.exact_ratio(settings.ratio_discount_factor, settings.ratio_restart)
        self.uncorrected = self.shift.over_all_visits(np.ones(mdp.num_states))
        lanes = round_up(_FEWEST_LANES, _UPDATES_PER_SYNC * len(behaviours))
        self.overrides = _overrides(budget, mdp, lanes)
        self._plan = make_plan(
            dataclasses.replace(settings, **self.overrides), task_of(mdp), lanes, fixed=Fixed(block_steps=lanes)
        )
        self.model = self._plan.create_ratio_model()

    def error(self, ratio: np.ndarray) -> float:
        return self.shift.total_variation(ratio, self.exact)

    def search(self, seed: int) -> tuple[float, dict[str, float | None]]:
        """The best learning rate, and the error of each: None if it diverged. Its samples serve no other run."""
        rates = np.ravel(self._budget.learning_rate or _NETWORKS[self._budget.network][1]).tolist()
        errors: dict[float, float | None] = dict.fromkeys(rates)
        for rate in rates if len(rates) > 1 and self.model is not None else ():
            with contextlib.suppress(Diverged):
                errors[rate] = self.error(self.learn(seeding.integer(seed, "search"), rate).ratio)
        return min(rates, key=lambda rate: errors[rate] or math.inf), {str(rate): errors[rate] for rate in rates}

    def learn(self, seed: int, rate: float, sample_share: float = 1.0, update_share: float = 1.0) -> Learned:
        """The ratios and the metrics are means over the last part of the run."""
        if self.model is None:
            return Learned(self.uncorrected, {}, 0, 0)
        trainer = self._restarted(seed, sample_share)
        syncs = max(1, round(update_share * self._budget.target_syncs))
        averaged, final = (
            max(1, round(_AVERAGED_SHARE * syncs)),
            self._budget.final_learning_rate or _FINAL_RATE_SHARE * rate,
        )
        ratios = []
        # Large steps get there; small ones, and an average, take out the noise.
        for left, now in zip(
            range(syncs, 0, -1), [*np.geomspace(rate, final, syncs - averaged), *[final] * averaged], strict=True
        ):
            if left == averaged:
                trainer.take_metrics()
            trainer.learner.optimizer.learning_rate.assign(now)
            trainer.advance()
            trainer.learn()
            if left <= averaged and (left - 1) % -(-averaged // _AVERAGED_POINTS) == 0:
                ratios.append(self._ratio_of_each_state().numpy())
        ratio, metrics = np.mean(ratios, axis=0, dtype=float), trainer.take_metrics()
        ratio = (
            ratio * (self.shift.visits > 0) if self.model.includes_first_visits else self.shift.over_all_visits(ratio)
        )
        return Learned(ratio, metrics, trainer.replay.stored, trainer.updates)

    def fixed_point(self) -> np.ndarray | None:
        solve = _FIXED_POINTS.get(type(self.model))
        with contextlib.suppress(NotConvergedError):
            return solve(self.model, self.shift, self.model.problem.discount) if solve and self.model else None
        return None

    @functools.cached_property
    def _trainer(self) -> Trainer:
        greedy = self._mdp.greedy_action.astype(np.int32)
        # XLA fuses the many tiny ops.
        return build_trainer(self._plan, 0, True, fixed_policy=lambda s: tf.gather(greedy, tabular.state_numbers(s)))

    @functools.cached_property
    def _untrained(self) -> dict[str, Any]:
        return self._trainer.snapshot()

    @functools.cached_property
    def _ratio_of_each_state(self) -> Callable[[], tf.Tensor]:
        states = tf.constant(frames(np.arange(self._mdp.num_states)))
        return compiled(lambda: self._trainer.learner.online.ratio(states), xla=True)

    def _restarted(self, seed: int, sample_share: float) -> Trainer:
        trainer, layout = self._trainer, self._plan.layout
        trainer.restore(self._untrained, ())
        trainer.seed, trainer.steps = seed, trainer.schedule.warm_up
        trainer.learner.online.copy_from(fresh_model(self._plan, seed))
        trainer.learner.sync_all()
        ticks = max(_FEWEST_TICKS, round(sample_share * layout.capacity / layout.lanes))
        epsilons = np.resize(self._plan.settings.behaviour_epsilons, layout.lanes)
        trainer.replay.clear()
        trainer.replay.add(
            trainer.replay.encode(Walker(self._mdp, epsilons, ticks, seeding.generator(seed, "walk")).next_block(0))
        )
        return trainer


def calibrate(settings: AgentSettings, budget: CalibrationSettings, mdp: MDP, seed: int) -> dict[str, Any]:
    """The learned and exact ratios and their distances, as plain values. docs/calibration.md describes each key."""
    calibration = Calibration(settings, budget, mdp)
    rate, search = calibration.search(seed)
    learned, limit, shift = calibration.learn(seed, rate), calibration.fixed_point(), calibration.shift
    return {
        "ratio_model": None if calibration.model is None else type(calibration.model).__name__,
        "total_variation": calibration.error(learned.ratio),
        "uncorrected_total_variation": calibration.error(calibration.uncorrected),
        "fixed_point_total_variation": None if limit is None else calibration.error(limit),
        "total_variation_to_fixed_point": None if limit is None else shift.total_variation(learned.ratio, limit),
        "ratio": learned.ratio.tolist(),
        "exact_ratio": calibration.exact.tolist(),
        "fixed_point_ratio": None if limit is None else limit.tolist(),
        "behaviour_distribution": shift.visits.tolist(),
        "transitions": learned.samples,
        "learning_rate": rate,
        "search": search,
        "metrics": learned.metrics,
        "overridden_settings": {
            name: v.cls.__name__ if callable(v) else v
            for name, v in (calibration.overrides | {"learning_rate": rate}).items()
        },
    }


def _overrides(budget: CalibrationSettings, mdp: MDP, lanes: int) -> dict[str, Any]:
    """The agent's settings that calibration replaces, whatever the config says. A block is one tick of the clock."""
    return {
        "network": Choice(_NETWORKS[budget.network][0], {"mdp": mdp}),
        "separate_ratio_torso": False,
        **({"precision": "float32"} if budget.network == "table" else {}),
        "update_horizon": 1,
        # A rare atom of a rare state has a tiny gradient, which the usual epsilon would swamp.
        "optimizer": Choice("Adam", {"epsilon": 1e-8}),
        "ratio_loss_weight": 1.0,
        "batch_size": budget.batch_size,
        "min_replay_history": 2 * lanes,
        "update_period": lanes // _UPDATES_PER_SYNC,
        "target_update_period": lanes,
        "weight_averaging_period": 0,
        "epsilon_decay_period": 0,
        "replay_capacity": round_up(budget.transitions, lanes),
        "replay_scheme": "uniform",
        "entry_priority": "ratio",
        "replay_bytes_per_frame": None,
    }
