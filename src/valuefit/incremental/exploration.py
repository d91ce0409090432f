"""ε-greedy action choice."""

import math

from valuefit.approximators.greedy import best_action
from valuefit.core.arrays import Floats
from valuefit.core.jit.compiling import kernel
from valuefit.core.jit.parts import Part
from valuefit.core.random import Random
from valuefit.features.row import Row
from valuefit.incremental.schedules import Curve


class EpsilonGreedy(Part):
    """With probability ε any allowed action, and otherwise a best one. Ties are broken at random."""

    epsilon: Curve
    random: Random
    last: int

    def choose(self, values: Floats, row: Row) -> int:
        """The last choice is tried first. It is usually still best, and then the processor can run ahead."""
        explores, last = self.random.random() < self.epsilon.current, self.last
        if not explores and row.allows(last) and _count(values, row, values[last]) == 1:
            return last
        action = self._draw(values, row, explores)
        self.last = max(action, 0)
        return action

    def _draw(self, values: Floats, row: Row, explores: bool) -> int:
        best = best_action(values, row)
        if best < 0:
            return best
        floor = -math.inf if explores else values[best]
        candidates = _count(values, row, floor)
        if candidates == 1 and floor == values[best]:
            return best
        skipped = self.random.integers(candidates)
        for action in range(row.actions):
            if row.allows(action) and values[action] >= floor:
                if skipped == 0:
                    return action
                skipped -= 1
        return best


@kernel()
def epsilon_greedy(values: Floats, row: Row, epsilon: float, out: Floats) -> None:
    """Each action's probability (Sutton & Barto, section 5.4). Best actions share 1 − ε."""
    highest = values[max(best_action(values, row), 0)]
    each = epsilon / _count(values, row, -math.inf)
    extra = (1.0 - epsilon) / _count(values, row, highest)
    for action in range(row.actions):
        out[action] = each + extra * (values[action] == highest) if row.allows(action) else 0.0


@kernel()
def _count(values: Floats, row: Row, floor: float) -> int:
    count = 0
    for action in range(row.actions):
        count += row.allows(action) and values[action] >= floor
    return count
