"""Ratio models whose outputs are the ratio itself, its log, or quantiles of its log."""

import math
from typing import Annotated

import numpy as np
import tensorflow as tf

from dopamine_cs.base.checks import AtomCount, Fraction, NonNegative, Range
from dopamine_cs.learning import distributions
from dopamine_cs.learning.ratio_base import Metrics, RatioBatch, RatioModel, RatioProblem

PastSteps = Annotated[int, Range(1, 32)]
_MEAN_DECAY, _SHARE_DECAY, _SLACK = 0.99, 0.9999, 1.25


class ScalarRatio(RatioModel):
    """One output, which is c(s) where it is positive."""

    def initial_outputs(self) -> np.ndarray:
        return np.ones(1)

    def ratio(self, outputs: tf.Tensor) -> tf.Tensor:
        return tf.nn.relu(outputs[:, 0])


class MeanBound(tf.Module):
    """Whatever the policies, the true ratio's mean is at most the inflow over 1 - g.

    Only estimates whose running mean is well past that are scaled down, so the true ratio stays a fixed point.
    """

    def __init__(self, problem: RatioProblem):
        super().__init__(name="mean_bound")
        self._problem = problem
        self.mean, self.firsts, self.samples = (tf.Variable(start, trainable=False) for start in (0.0, 1.0, 1.0))

    def scale(self, ratios: tf.Tensor, first: tf.Tensor) -> tf.Tensor:
        mean = self.mean.assign(_MEAN_DECAY * self.mean + (1 - _MEAN_DECAY) * tf.reduce_mean(ratios))
        firsts = self.firsts.assign(_SHARE_DECAY * self.firsts + tf.reduce_sum(tf.cast(first, tf.float32)))
        samples = self.samples.assign(_SHARE_DECAY * self.samples + first.shape[0])
        allowed = _SLACK * (self._problem.inflow + firsts / samples)
        return tf.minimum(1.0, allowed / tf.maximum((1 - self._problem.discount) * mean, 1e-30))


class DCOPRatio(ScalarRatio):
    """Discounted COP-TD (thesis, eq. 3.10), whose target may come from `past_steps` back."""

    can_restart_at_start = True

    def __init__(self, problem: RatioProblem, past_steps: PastSteps = 1, bounds_mean: bool = False):
        super().__init__(problem)
        self.past_steps, self.bound = past_steps, MeanBound(problem) if bounds_mean else None

    def target(self, batch: RatioBatch) -> tuple[tf.Tensor, Metrics]:
        g, inflow, is_deep = self.problem.discount, self.problem.inflow, self.past_steps > 1
        outputs, first = (batch.past_source, batch.past_first) if is_deep else (batch.source, batch.first)
        source, metrics = self.ratio(outputs), {}
        if self.bound is not None:
            metrics["ratio_scale"] = self.bound.scale(tf.where(batch.first, 1.0, self.ratio(batch.source)), batch.first)
            source *= metrics["ratio_scale"]
        target = tf.where(first, 1.0, source)
        for step in range(self.past_steps - 1):
            target = tf.where(batch.past_valid[:, step], g * batch.past_rho[:, step] * target + inflow, target)
        return g * batch.rho * target + inflow, metrics

    def loss(self, batch: RatioBatch) -> tuple[tf.Tensor, Metrics]:
        # The raw output: through the floor at zero, a negative one would never recover.
        (target, metrics), c = self.target(batch), batch.arrival[:, 0]
        loss = tf.square(target - c)
        return loss - (1 - batch.goes_on) * tf.square(c) if self.problem.restart == "start" else loss, metrics


class PoissonRatio(DCOPRatio):
    """The same target, for an output that is log(c). The loss is half the Poisson deviance."""

    def __init__(self, problem: RatioProblem, past_steps: PastSteps = 1, bounds_mean: bool = True):
        super().__init__(problem, past_steps, bounds_mean)

    def initial_outputs(self) -> np.ndarray:
        return np.zeros(1)

    def ratio(self, outputs: tf.Tensor) -> tf.Tensor:
        return _bounded_exp(outputs[:, 0])

    def loss(self, batch: RatioBatch) -> tuple[tf.Tensor, Metrics]:
        (target, metrics), w = self.target(batch), batch.arrival[:, 0]
        # For a value, c is normalised by the sources, or each time limit would leak mass.
        c = self.ratio(batch.arrival) * (batch.goes_on if self.problem.restart == "start" else 1)
        return c - target * w + tf.math.xlogy(target, target) - target, metrics


class COPRatio(ScalarRatio):
    """Undiscounted COP-TD (eq. 3.2), with Gelada and Bellemare's (2019) penalty (E[c] - 1)^2 / 2."""

    def __init__(self, problem: RatioProblem, normalization_weight: NonNegative = 1.0):
        super().__init__(problem)
        self.normalization_weight = normalization_weight

    def loss(self, batch: RatioBatch) -> tuple[tf.Tensor, Metrics]:
        c = batch.arrival[:, 0]
        count, total = tf.reduce_sum(batch.valid), tf.reduce_sum(batch.valid * c)
        # Leaving each sample out of the mean that scales its own gradient removes the bias.
        excess_of_others = tf.stop_gradient(tf.math.divide_no_nan(total - c - (count - 1), count - 1))
        penalty = tf.stop_gradient(0.5 * tf.square(tf.math.divide_no_nan(total - count, count)))
        with_unbiased_gradient = penalty + excess_of_others * (c - tf.stop_gradient(c))
        target = batch.rho * tf.where(batch.first, 1.0, self.ratio(batch.source))
        return tf.square(target - c) + self.normalization_weight * with_unbiased_gradient, {"ratio_penalty": penalty}


class QuantileLogRatio(RatioModel):
    """Quantiles of w = log(ratio), moved to the log of TemperedRatio's target. Only kappa = 0 gives true quantiles.

    The plain target, log(rho) + g w, would shrink the ratio with every step of an episode.
    """

    def __init__(
        self,
        problem: RatioProblem,
        num_quantiles: AtomCount = 51,
        kappa: NonNegative = 0.0,
        tempering: Fraction = 0.25,
        ratio_max: Annotated[float, Range(1, 1e26, excludes_low=True)] = 300.0,
    ):
        super().__init__(problem)
        self.num_outputs = num_quantiles
        self.kappa, self.tempering, self.ratio_max = kappa, tempering, ratio_max

    def ratio(self, outputs: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(_bounded_exp(outputs), axis=1)

    def distribution(self, outputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return _bounded_exp(outputs), tf.ones_like(outputs) / self.num_outputs

    def loss(self, batch: RatioBatch) -> tuple[tf.Tensor, Metrics]:
        g, source = self.problem.discount, tf.where(batch.first[:, None], 0.0, batch.source)
        moved = g * batch.rho[:, None] * distributions.temper(*self.distribution(source), self.tempering) + (1 - g)
        # The floor matters only at g = 1, where nothing else keeps the logarithm finite.
        targets = tf.math.log(tf.clip_by_value(moved, math.exp(-distributions.WIDEST_LOG_RANGE), self.ratio_max))
        return distributions.quantile_regression(targets, batch.arrival, self.kappa), {}


def _bounded_exp(log_ratios: tf.Tensor) -> tf.Tensor:
    return tf.exp(tf.clip_by_value(log_ratios, -distributions.WIDEST_LOG_RANGE, distributions.WIDEST_LOG_RANGE))
