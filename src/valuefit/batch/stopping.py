"""When fitted iteration stops, and when it has diverged."""

import math

import numpy as np

from valuefit.core.arrays import Floats
from valuefit.incremental.guard import GROWTH

CONVERGED, SETTLED, LIMIT, INTERRUPTED, DIVERGED = "converged", "settled", "limit", "interrupted", "diverged"
_FORGOTTEN = 0.01
_PATIENCE = 10
_LEAST_ROUNDS = 1000
_IMPOSSIBLE = 3.0
"""A run that is still growing at its limit has diverged if its values are this many times what rewards allow."""


class Rounds:
    """Follows the largest change of a value in each round.

    `converged`: what is left to change, as a contraction would bound it, is within `tolerance` of the largest value.
    `settled`: the first guess weighs under 1%, and the changes have no trend: they are a noisy regressor's own.
    `limit`: neither happened within `most` rounds.
    """

    def __init__(self, discount: float, tolerance: float, most: int | None, reward: float, first: float) -> None:
        self.tolerance, self.reward, self.first = tolerance, reward, first
        self.horizon = 1 / (1 - discount) if discount < 1 else math.inf
        reach = self.horizon if discount < 1 else _LEAST_ROUNDS / 10
        self.remainder = reach - 1
        self.forgetting = math.inf if most else -math.log(_FORGOTTEN) * reach
        self.most = most or max(_LEAST_ROUNDS, math.ceil(50 * reach))
        self.changes: list[float] = []

    def judge(self, old: Floats, new: Floats, noisy: bool) -> str | None:
        """Why to stop after the round that turned `old` values into `new` ones, if it is time."""
        size, count = np.abs(new).max(), len(self.changes) + 1
        explained = self.reward * min(self.horizon, count) + self.first
        if not size <= GROWTH * explained:
            return DIVERGED
        self.changes.append(change := float(np.abs(new - old).max()))
        if change * self.remainder <= self.tolerance * size or size <= self.tolerance**2 * self.first:
            return CONVERGED
        if count < self.most and not (noisy and count >= max(self.forgetting, _PATIENCE)):
            return None
        trend = np.diff(self.changes[-_PATIENCE:])
        if count < self.most and ((trend < 0).all() or (trend > 0).all()):
            return None
        if size > _IMPOSSIBLE * explained and change > self.changes[count // 2]:
            return DIVERGED
        return SETTLED if count < self.most else LIMIT
