"""Projections and losses for distributions held as probabilities on atoms, or as quantiles."""

import numpy as np
import tensorflow as tf

WIDEST_LOG_RANGE = 60.0  # Keeps every ratio, and its square root, well inside float32.


def project(positions: tf.Tensor, probabilities: tf.Tensor, atoms: np.ndarray) -> tf.Tensor:
    """The categorical projection (thesis, eq. 2.16) onto increasing atoms, evenly spaced or not.

    Mass `probabilities` [B, N] at `positions` [B, N] is clipped to the support and split linearly
    between the two neighbouring atoms. Returns [B, len(atoms)].
    """
    upper = tf.constant(atoms[1:, None], tf.float32)
    inverse_gap = tf.constant(1 / np.diff(atoms)[:, None], tf.float32)
    share_at_or_below = tf.clip_by_value((upper - positions[:, None, :]) * inverse_gap, 0.0, 1.0)
    cumulative = tf.reduce_sum(share_at_or_below * probabilities[:, None, :], axis=2)
    total = tf.reduce_sum(probabilities, axis=1, keepdims=True)
    return tf.concat([cumulative, total], axis=1) - tf.pad(cumulative, [(0, 0), (1, 0)])


def temper(values: tf.Tensor, probabilities: tf.Tensor, tempering: float) -> tf.Tensor:
    """x -> x^t E[X] / E[X^t], which narrows a distribution of positive `values` [B, N] and keeps its mean."""

    def mean(x: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(probabilities * x, axis=1, keepdims=True)

    tempered = values**tempering
    return tempered * (mean(values) / mean(tempered))


def cross_entropy(target: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """KL(target || softmax(logits)) plus the target's entropy, which has no gradient. [B, N] -> [B]."""
    return -tf.reduce_sum(target * tf.nn.log_softmax(logits), axis=1)


def squared_cramer(target: tf.Tensor, logits: tf.Tensor, atoms: np.ndarray) -> tf.Tensor:
    """The integral of the squared difference of the two distribution functions. [B, N] -> [B]."""
    difference = tf.cumsum(target - tf.nn.softmax(logits), axis=1)[:, :-1]
    return tf.reduce_sum(tf.square(difference) * np.diff(atoms).astype(np.float32), axis=1)


def quantile_regression(targets: tf.Tensor, quantiles: tf.Tensor, kappa: float) -> tf.Tensor:
    """Dabney et al. (2018), eq. 10: summed over quantiles [B, N], averaged over targets [B, M]."""
    count = quantiles.shape[1]
    midpoints = tf.constant((np.arange(count)[:, None] + 0.5) / count, tf.float32)
    error = targets[:, None, :] - quantiles[:, :, None]
    weight = tf.where(error < 0, 1 - midpoints, midpoints)
    size = tf.abs(error)
    if kappa > 0:
        quadratic = tf.minimum(size, kappa)
        size = quadratic * (size - 0.5 * quadratic) / kappa
    return tf.reduce_mean(tf.reduce_sum(weight * size, axis=1), axis=1)
