"""Ratio models whose outputs are the ratio itself, or quantiles of its log."""

import math
from typing import Annotated

import numpy as np
import tensorflow as tf

from dopamine_cs.base.checks import AtomCount, Fraction, NonNegative, Range
from dopamine_cs.learning import distributions
from dopamine_cs.learning.ratio_base import Metrics, RatioBatch, RatioModel, RatioProblem


class ScalarRatio(RatioModel):
    """One output, which is c(s) where it is positive."""

    def initial_outputs(self) -> np.ndarray:
        return np.ones(1)

    def ratio(self, outputs: tf.Tensor) -> tf.Tensor:
        return tf.nn.relu(outputs[:, 0])

    def squared_error(self, batch: RatioBatch, discount: float) -> tf.Tensor:
        source = tf.where(batch.first, 1.0, self.ratio(batch.source))
        # The raw output: through the floor at zero, a negative one would never recover.
        return tf.square(discount * batch.rho * source + (1 - discount) - batch.arrival[:, 0])


class DCOPRatio(ScalarRatio):
    """Discounted COP-TD (thesis, eq. 3.10)."""

    def loss(self, batch: RatioBatch) -> tuple[tf.Tensor, Metrics]:
        return self.squared_error(batch, self.problem.discount), {}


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
        return self.squared_error(batch, 1.0) + self.normalization_weight * with_unbiased_gradient, {
            "ratio_penalty": penalty
        }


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
