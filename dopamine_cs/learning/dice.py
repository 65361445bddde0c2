"""DualDICE, GenDICE and BestDICE, as the one Lagrangian of Yang et al. (2020)."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from dopamine_cs.base.checks import NonNegative, Positive
from dopamine_cs.base.errors import UserError
from dopamine_cs.learning.optimizers import Adam, OwnOptimizer
from dopamine_cs.learning.ratio_base import Metrics, RatioBatch, RatioModel, RatioProblem

_NU, _ZETA = range(2)
_BETA2 = 0.997


class DICERatio(RatioModel):
    """Each action has nu and zeta(s, a). One more output regresses on zeta, which gives c(s) without mu.

    A terminal transition leads to an absorbing state, whose mass is counted but not learned.
    """

    outputs_per_action = 2
    needs_online_source = needs_next_policy = learns_from_terminals = True
    can_restart_at_start = includes_first_visits = True
    needs_behaviour = False

    def __init__(
        self,
        problem: RatioProblem,
        nu_weight: NonNegative = 0.0,
        zeta_weight: NonNegative = 1.0,
        reward_weight: NonNegative = 1.0,
        normalizes: bool = True,
        positive: bool = True,
        nu_rate: Positive = 21.0,
        zeta_rate: Positive = 12.0,
        lambda_rate: Positive = 5.0,
    ):
        super().__init__(problem)
        if problem.discount == 1 or not (nu_weight or zeta_weight):
            raise UserError("DICERatio needs a ratio_discount_factor below 1, and a nu_weight or zeta_weight above 0.")
        self.needs_starts = problem.restart == "start"
        self._weights, self._rates = (nu_weight, zeta_weight, reward_weight), (nu_rate, zeta_rate, lambda_rate)
        self._normalizes, self._is_positive = normalizes, positive
        self.multiplier = tf.Variable(0.0)

    def own_optimizers(self) -> Sequence[OwnOptimizer]:
        """Momentum makes two players circle each other."""
        places = self.num_outputs + np.arange(self.problem.num_actions * 2).reshape(-1, 2)
        owned = (places[:, _NU].tolist(), ()), (places[:, _ZETA].tolist(), ()), ((), (self.multiplier,))
        return [OwnOptimizer(Adam(0.0, _BETA2, 1e-8), rate, *own) for rate, own in zip(self._rates, owned, strict=True)]

    def ratio(self, outputs: tf.Tensor) -> tf.Tensor:
        return tf.exp(tf.minimum(outputs[:, 0], 60.0))

    def loss(self, batch: RatioBatch) -> tuple[tf.Tensor, Metrics]:
        g, taken = self.problem.discount, tf.one_hot(batch.action, self.problem.num_actions)
        nu_weight, zeta_weight, reward_weight = self._weights
        raw = tf.reduce_sum(taken[:, :, None] * self.per_action(batch.online_source), axis=1)
        nu, unclipped = raw[:, _NU], 1 + raw[:, _ZETA]
        zeta = tf.nn.relu(unclipped) if self._is_positive else unclipped
        # Lambda is a constant added to nu wherever the episode goes on. Without it, that constant is part of nu.
        offset = self.multiplier / (1 - g)

        def value(outputs: tf.Tensor, policy: tf.Tensor) -> tf.Tensor:
            return tf.reduce_sum(policy * self.per_action(outputs)[:, :, _NU], axis=1) + offset

        if self.needs_starts:
            restarts = batch.start_share * value(batch.start, batch.start_policy)
        else:
            restarts = tf.where(batch.first, 1.0, 1 - g) * value(batch.online_source, batch.policy)
        later = g * batch.valid * value(batch.arrival, batch.next_policy)
        residual = reward_weight * batch.reward + later - nu - offset
        fixed_zeta = tf.stop_gradient(zeta)
        to_lower = restarts + fixed_zeta * residual + nu_weight * tf.square(nu if self._normalizes else nu + offset) / 2
        # Below zero the output still follows the residual, held on a spring, so that it can come back.
        to_raise = (
            unclipped * tf.stop_gradient(residual) - (zeta_weight * tf.square(zeta) + tf.square(unclipped - zeta)) / 2
        )
        fit = self.ratio(batch.online_source) - tf.nn.relu(fixed_zeta) * batch.online_source[:, 0]
        return to_lower - to_raise + fit, {"zeta_mean": zeta}
