"""One transition, as targets and rules see it."""

from valuefit.approximators.stores.store import Store
from valuefit.core.arrays import Floats
from valuefit.core.jit.compiling import kernel
from valuefit.core.jit.parts import Part
from valuefit.features.row import Row

NONE, CHOOSE = -1, -2
"""In place of a next action: there is none, or the agent is to choose it."""


@kernel()
def td_error(reward: float, discount: float, next_value: float, value: float) -> float:
    """δ = r + γ v' − v (Sutton & Barto, 6.5). The discount is zero after a terminal state."""
    return reward + discount * next_value - value


class Step(Part):
    """A driver sets the first group of fields, and the agent works out the rest. For V, the action is 0."""

    action: int
    reward: float
    terminated: bool
    ends: bool
    """Whether the episode stops here, terminated or cut."""
    ratio: float
    """ρ: 1 on-policy, and for Q-learning whether the action was greedy."""
    behavior_probability: float
    """Of the action, or 0 if that is not known."""
    next_action: int
    """The action whose value is `next_value`; or negative, and `next_probabilities` weighs them."""
    next_ratio: float
    """ρ', which weighs the value of `next_action`."""
    next_probabilities: Floats

    values: Floats
    """Room for Q(S, ·)."""
    next_values: Floats
    """Q(S', ·) for the allowed actions."""
    exploration: float
    """ε"""
    discount: float
    """γ', on entering the next state."""
    carry: float
    """γ on entering this state, and 0 at the start of an episode."""
    trace_decay: float
    """λ"""
    value: float
    next_value: float
    error: float
    """δ"""
    decay: float
    weight: float
    """The trace's recipe is z = `decay` z + `weight` x. The weight is ρ for V, and 1 for Q."""
    step_size: float
    """α"""

    def expected_next_value(self, next_row: Row) -> float:
        """Σ π(a|S') Q(S', a), with `next_probabilities` as π."""
        total = 0.0
        for action in range(next_row.actions):
            if self.next_probabilities[action] != 0.0:
                total += self.next_probabilities[action] * self.next_values[action]
        return total

    def add_next(self, store: Store, next_row: Row, amount: float) -> None:
        """w += amount · x̄', the gradient of `next_value`."""
        if self.discount == 0.0:
            return
        if self.next_action >= 0:
            store.add(next_row, self.next_action, amount * self.next_ratio)
            return
        for action in range(next_row.actions):
            if self.next_probabilities[action] != 0.0:
                store.add(next_row, action, amount * self.next_probabilities[action])

    def next_helper(self, store: Store, next_row: Row) -> float:
        """h · x̄'"""
        if self.discount == 0.0:
            return 0.0
        if self.next_action >= 0:
            return store.helper_value(next_row, self.next_action) * self.next_ratio
        total = 0.0
        for action in range(next_row.actions):
            if self.next_probabilities[action] != 0.0:
                total += self.next_probabilities[action] * store.helper_value(next_row, action)
        return total
