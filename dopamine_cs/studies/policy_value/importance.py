"""Estimates that follow each episode forwards: the behaviour's own return, and per-decision importance sampling."""

import math

import numpy as np

from dopamine_cs.studies.policy_value.intervals import (
    FEWEST_EPISODES,
    MOST_UNSEEN,
    Estimate,
    Unsupported,
    effective_number,
)
from dopamine_cs.studies.policy_value.log import Log

_NEGLIGIBLE_DISCOUNT, _TINY = 1e-5, np.finfo(float).tiny
_MOST_EXTRAPOLATED, _MOST_UNCERTAIN = 0.5, 0.1


def horizon(gamma: float) -> int:
    """The steps after which no reward matters."""
    return math.ceil(math.log(_NEGLIGIBLE_DISCOUNT) / math.log(gamma)) if gamma else 1


def behaviour_return(log: Log, gamma: float, resamples: np.ndarray) -> Estimate:
    return _Curve(log, np.ones(len(log.first)), gamma, resamples).estimate()


def importance_sampling(log: Log, rho: np.ndarray, gamma: float, resamples: np.ndarray) -> Estimate:
    curve = _Curve(log, rho, gamma, resamples)
    is_thin = np.append(curve.effective_episodes, 0) < FEWEST_EPISODES
    step = int(is_thin.argmax())
    if (step < len(is_thin) - 1 or not step) and (left := curve.reach[step, 0]) > _MOST_UNCERTAIN:
        raise Unsupported(
            f"From step {step:,} on, under {FEWEST_EPISODES} episodes carry the weight, with {left:.0%} of the return "
            "still to come."
        )
    if abs(curve.lost_weight) > _MOST_UNCERTAIN:
        raise Unsupported(
            f"The weights should average 1, but average {1 - curve.lost_weight:.2f}: rare episodes that the data "
            "lacks, or has by chance, would decide the result."
        )
    return curve.estimate()


def require_coverage(log: Log, rho: np.ndarray, gamma: float) -> None:
    """The mean of rho falls short of 1 by the policy's probability of actions that the behaviour never takes."""
    quotients = rho[log.is_step]
    missing = max(0.0, 1 - quotients.mean() - 3 * quotients.std() / math.sqrt(len(quotients)))
    length = (gamma ** log.time[log.is_step]).sum() / len(log.starts)
    if 1 - (1 - missing) ** length > MOST_UNSEEN:
        raise Unsupported(
            f"At least {missing:.1%} of the policy's actions are ones that the behaviour never takes in that state."
        )


class _Curve:
    """Weights are normalised among the episodes that reach each step, so one that is cut counts until it is."""

    def __init__(self, log: Log, rho: np.ndarray, gamma: float, resamples: np.ndarray):
        rows = np.flatnonzero(log.is_step & (log.time < horizon(gamma)))
        time, self._gamma, self._groups = log.time[rows], gamma, log.groups
        steps, (earlier, weights) = int(time.max()) + 1, _products(log, rho, rows)
        self.effective_episodes = effective_number(np.bincount(time, weights), np.bincount(time, weights**2))
        self._mass, self._rewards, self._endings = (
            log.totals(rows, time, steps, weights * x) @ resamples for x in (1, log.reward[rows], log.terminal[rows])
        )
        going_on = gamma * (1 - self._endings / np.maximum(self._mass, _TINY))
        self.reach = np.vstack(
            [np.ones_like(going_on[:1]), going_on.cumprod(axis=0)]
        )  # Discounted, [steps + 1, draws].
        growth = self._mass[:, 0] / np.maximum(np.bincount(time, earlier), _TINY)
        self.lost_weight = float(self.reach[:-1, 0] @ (1 - growth))

    def estimate(self) -> Estimate:
        """Past the longest episode, rewards and endings are taken to go on as in its last quarter."""
        if (unseen := self.reach[-1, 0]) > _MOST_EXTRAPOLATED:
            raise Unsupported(f"The episodes are cut with {unseen:.0%} of the return still to come.")
        late = slice(3 * len(self._mass) // 4, None)
        mass, rewards, endings = (x[late].sum(axis=0) for x in (self._mass, self._rewards, self._endings))
        later = rewards / np.maximum(mass - self._gamma * (mass - endings), _TINY)
        by_step = np.vstack([self._rewards / np.maximum(self._mass, _TINY), later])
        return Estimate.of((self.reach * by_step).sum(axis=0), self._groups)


def _products(log: Log, rho: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """[2, rows]: of rho from the episode's start, without and with each row's own, over the largest at that step."""

    def so_far(values: np.ndarray) -> np.ndarray:
        before = values.cumsum() - values
        before = (before - before[log.starts][log.episode])[rows]
        return np.stack([before, before + values[rows]])

    logs = np.where(so_far(1 * (rho == 0)) > 0, -np.inf, so_far(np.log(np.where(rho > 0, rho, 1))))
    largest = np.full(log.time[rows].max() + 1, np.finfo(float).min)
    np.maximum.at(largest, log.time[rows], logs.max(axis=0))
    return np.exp(logs - largest[log.time[rows]])
