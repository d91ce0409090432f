"""Noticing divergence while the weights are still finite."""

import math

from valuefit.core.jit.compiling import kernel
from valuefit.core.jit.parts import Part
from valuefit.features.row import Row

GROWTH = 1000.0
"""Values this many times past what the rewards and the first weights can explain mean divergence."""


class Guard(Part):
    """No return exceeds the largest reward times the horizon, so large but correct values never trip it.

    A step costs one comparison, with the record so far. Only a new record is weighed against the limit.
    """

    remembered = (
        "largest_reward", "first_weight", "first_value", "explained", "limit", "record", "examined", "total_log_norm",
        "norms", "stretch",
    )  # fmt: skip
    largest_reward: float
    horizon: float
    """1 / (1 − γ), or infinity."""
    first_weight: float
    """The largest initial weight."""
    first_value: float
    """The most that the initial weights could give for a state seen so far."""
    explained: float
    limit: float
    record: float
    examined: float
    """The record when Python last looked for slow growth."""
    linear: bool
    total_log_norm: float
    norms: float
    stretch: float
    """How far past 1 the longest x has been, as a multiple of the usual. Sound weights overshoot in step with it."""

    def note_reward(self, reward: float) -> None:
        if abs(reward) > self.largest_reward:
            self.largest_reward = abs(reward)

    def admits(self, size: float, row: Row, next_row: Row, steps: int) -> bool:
        """Whether a value, or a change in one, is believable. NaN is not."""
        return size <= self.record or self._admits_record(size, row, next_row, steps)

    @kernel(inline=False)
    def _admits_record(self, size: float, row: Row, next_row: Row, steps: int) -> bool:
        if self.linear and row.norm > 0.0:
            self.total_log_norm += math.log(row.norm)
            self.norms += 1.0
            usual = math.exp(self.total_log_norm / self.norms)
            self.stretch = max(self.stretch, math.sqrt(max(row.norm, next_row.norm) / usual) - 1.0)
        self.refresh(row, steps)
        self.refresh(next_row, steps)
        if not size <= self.limit:
            return False
        self.record = size
        return True

    @kernel(inline=False)
    def refresh(self, row: Row, steps: int) -> None:
        self.first_value = max(self.first_value, self.first_weight * math.sqrt(row.count * row.norm))
        self.explained = self.largest_reward * min(self.horizon, steps + 1.0) + self.first_value
        self.limit = min(GROWTH * self.explained * (1.0 + self.stretch), 1e300)
