"""Noticing divergence while the weights are still finite."""

import math

from valuefit.core.compiling import kernel
from valuefit.core.parts import Part
from valuefit.features.row import Row

GROWTH = 1000.0
"""Values this many times past what the rewards and the first weights can explain mean divergence."""


class Guard(Part):
    """No return exceeds the largest reward times the horizon, so large but correct values never trip it."""

    largest_reward: float
    horizon: float
    """1 / (1 − γ), or infinity."""
    first_weight: float
    """The largest initial weight."""
    first_value: float
    """The most that the initial weights could give for a state seen so far."""
    limit: float

    def admits(self, size: float, row: Row, next_row: Row, steps: int) -> bool:
        """Whether a value, or a change in one, is believable. NaN is not."""
        if size <= self.limit:
            return True
        self.refresh(row, steps)
        self.refresh(next_row, steps)
        return size <= self.limit

    @kernel(inline=False)
    def refresh(self, row: Row, steps: int) -> None:
        self.first_value = max(self.first_value, self.first_weight * math.sqrt(row.count * row.norm))
        explained = self.largest_reward * min(self.horizon, steps + 1.0) + self.first_value
        self.limit = min(GROWTH * explained, 1e300)
