"""Ratio models that hold probabilities on fixed atoms."""

import abc
from typing import Literal

import numpy as np
import tensorflow as tf

from dopamine_cs.base.checks import AtomCount, Fraction, Positive
from dopamine_cs.base.errors import UserError
from dopamine_cs.learning import distributions
from dopamine_cs.learning.ratio_base import Metrics, RatioBatch, RatioModel, RatioProblem

CategoricalLoss = Literal["kl", "cramer"]
_WIDEST_BY_BEHAVIOUR = np.log(1000)


def _log_range(problem: RatioProblem, exponent: float) -> tuple[float, float]:
    """Under a uniform mu that of the thesis. No other mu moves an end past 1/1000 or 1000."""
    epsilon = problem.quotient_epsilon
    low, high = exponent * np.log([epsilon, problem.num_actions * (1 - epsilon) + epsilon])
    rarest, commonest = exponent * np.log(problem.behaviour_range)
    return min(low, max(low - commonest, -_WIDEST_BY_BEHAVIOUR)), max(high, min(high - rarest, _WIDEST_BY_BEHAVIOUR))


class CategoricalRatio(RatioModel):
    """The range's ends are the least and the most of rho, to the power `symmetric_exponent`, unless they are set."""

    def __init__(
        self,
        problem: RatioProblem,
        num_atoms: AtomCount = 51,
        symmetric_exponent: Positive = 2.0,
        ratio_min: Positive | None = None,
        ratio_max: Positive | None = None,
        loss: CategoricalLoss = "kl",
    ):
        super().__init__(problem)
        log_low, log_high = _log_range(problem, symmetric_exponent)
        log_low, log_high = np.log(ratio_min) if ratio_min else log_low, np.log(ratio_max) if ratio_max else log_high
        if not -distributions.WIDEST_LOG_RANGE < log_low < 0 < log_high < distributions.WIDEST_LOG_RANGE:
            raise UserError(
                f"{type(self).__name__}'s range must start below 1 and end above it, within e^-60 and e^60, but "
                f"it is [e^{log_low:.3g}, e^{log_high:.3g}]. Change ratio_min, ratio_max, symmetric_exponent or "
                "CovariateShiftAgent.quotient_epsilon."
            )
        self.num_outputs = num_atoms
        self.range = problem.ratio_range or (float(np.exp(log_low)), float(np.exp(log_high)))
        self.ratios = self.space(self.range[0], self.range[1], num_atoms)
        self.atoms = self.coordinate(self.ratios)
        self._loss = loss

    def space(self, low: float, high: float, count: int) -> np.ndarray:
        """The ratio that each atom stands for."""
        return np.geomspace(low, high, count)

    def coordinate(self, ratios: np.ndarray) -> np.ndarray:
        """The scale on which mass moves and is interpolated."""
        return ratios

    @abc.abstractmethod
    def move(self, atoms: tf.Tensor, probabilities: tf.Tensor, rho: tf.Tensor) -> tf.Tensor:
        """Where the source's atoms [B, N] go in a step with quotient `rho` [B, 1]."""

    def initial_outputs(self) -> np.ndarray:
        # Peaked at 1: a flat start has a mean far above it.
        log_ratios = np.log(self.ratios)
        return np.minimum(log_ratios, -3 * log_ratios)

    def ratio(self, outputs: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.nn.softmax(outputs) * self.ratios.astype(np.float32), axis=1)

    def distribution(self, outputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return tf.broadcast_to(self.ratios.astype(np.float32), tf.shape(outputs)), tf.nn.softmax(outputs)

    def target(self, probabilities: tf.Tensor, rho: tf.Tensor, first: tf.Tensor) -> tuple[tf.Tensor, Metrics]:
        """The distribution to learn at s', and the shares of it that the support's ends clipped."""
        ratio_one = self.coordinate(np.ones(1, np.float32))
        atoms = tf.where(first[:, None], ratio_one, self.atoms.astype(np.float32))
        moved = self.move(atoms, probabilities, rho[:, None])
        clipped = {
            "ratio_clipped_low": tf.reduce_sum(tf.where(moved < self.atoms[0], probabilities, 0.0), axis=1),
            "ratio_clipped_high": tf.reduce_sum(tf.where(moved > self.atoms[-1], probabilities, 0.0), axis=1),
        }
        return distributions.project(moved, probabilities, self.atoms), clipped

    def loss(self, batch: RatioBatch) -> tuple[tf.Tensor, Metrics]:
        target, clipped = self.target(tf.nn.softmax(batch.source), batch.rho, batch.first)
        if self._loss == "cramer":
            return distributions.squared_cramer(target, batch.arrival, self.atoms), clipped
        return distributions.cross_entropy(target, batch.arrival), clipped


class LogRatio(CategoricalRatio):
    """The thesis's Algorithm 3: w -> log(rho) + g w, on atoms evenly spaced in w = log(ratio)."""

    def coordinate(self, ratios: np.ndarray) -> np.ndarray:
        return np.log(ratios)

    def move(self, atoms: tf.Tensor, probabilities: tf.Tensor, rho: tf.Tensor) -> tf.Tensor:
        return tf.math.log(rho) + self.problem.discount * atoms


class MultiplicativeRatio(CategoricalRatio):
    """The thesis's Algorithm 2: x -> g rho x + 1 - g."""

    def move(self, atoms: tf.Tensor, probabilities: tf.Tensor, rho: tf.Tensor) -> tf.Tensor:
        return self.problem.discount * rho * atoms + (1 - self.problem.discount)


class ExponentialBinsRatio(MultiplicativeRatio):
    """Algorithm 2 on log-spaced atoms."""


class LinearBinsRatio(MultiplicativeRatio):
    """Algorithm 2 on evenly spaced atoms."""

    def space(self, low: float, high: float, count: int) -> np.ndarray:
        return np.linspace(low, high, count)


class TemperedRatio(MultiplicativeRatio):
    """Algorithm 2 after shrinking the source's spread and restoring its mean, so that less is clipped.

    This project's own model; no theorem covers it. The range is [1 - g, 300] unless it is set.
    """

    def __init__(
        self,
        problem: RatioProblem,
        num_atoms: AtomCount = 51,
        tempering: Fraction = 0.5,
        symmetric_exponent: Positive | None = None,
        ratio_min: Positive | None = None,
        ratio_max: Positive | None = None,
        loss: CategoricalLoss = "kl",
    ):
        if symmetric_exponent is None:
            ratio_min, ratio_max = ratio_min or 1 - problem.discount, ratio_max or 300.0
        super().__init__(problem, num_atoms, symmetric_exponent or 0.0, ratio_min, ratio_max, loss)
        self.tempering = tempering

    def move(self, atoms: tf.Tensor, probabilities: tf.Tensor, rho: tf.Tensor) -> tf.Tensor:
        return super().move(distributions.temper(atoms, probabilities, self.tempering), probabilities, rho)
