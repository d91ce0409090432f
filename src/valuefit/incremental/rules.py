"""Update rules: the scalar arithmetic of each method, written once for every store and every driver."""

from typing import Any

from valuefit.approximators.stores.store import Store
from valuefit.core.arrays import Floats
from valuefit.core.jit.compiling import kernel
from valuefit.core.jit.parts import Part
from valuefit.features.row import Row


@kernel()
def td_error(reward: float, discount: float, next_value: float, value: float) -> float:
    """δ = r + γ v' − v. The discount is zero after a terminal state."""
    return reward + discount * next_value - value


class Step(Part):
    """What a rule knows of one transition. For V, the action is 0."""

    action: int
    reward: float
    terminated: bool
    ends: bool
    """Whether the episode stops here, terminated or cut."""
    next_action: int
    """The action whose value is `next_value`; or negative, and `next_chances` weighs them."""
    next_surplus: float
    """ρ' − 1, where `next_value` is that action's value times its own ratio."""
    next_chances: Floats
    next_values: Floats
    ratio: float
    """ρ: 1 on-policy, and for Q-learning whether the action was greedy."""
    discount: float
    """γ', on entering the next state."""
    carry: float
    """γ on entering this state, and 0 at the start of an episode."""
    trace_decay: float
    value: float
    next_value: float
    error: float
    """δ"""
    decay: float
    weight: float
    """The trace's recipe is z = `decay` z + `weight` x: γλρ, and ρ for V or 1 for Q."""
    step_size: float

    def add_next(self, store: Store, next_row: Row, amount: float) -> None:
        """w += amount · x̄', the gradient of `next_value`."""
        if self.discount == 0.0:
            return
        if self.next_action >= 0:
            store.add(next_row, self.next_action, amount * (1.0 + self.next_surplus))
            return
        for action in range(next_row.actions):
            if self.next_chances[action] != 0.0:
                store.add(next_row, action, amount * self.next_chances[action])

    def next_helper(self, store: Store, next_row: Row) -> float:
        """h · x̄'"""
        if self.discount == 0.0:
            return 0.0
        if self.next_action >= 0:
            return store.helper_value(next_row, self.next_action) * (1.0 + self.next_surplus)
        total = 0.0
        for action in range(next_row.actions):
            if self.next_chances[action] != 0.0:
                total += self.next_chances[action] * store.helper_value(next_row, action)
        return total


class Rule(Part):
    """A new method gives `update`, and the other methods only if it needs them."""

    def prepare(self, step: Step) -> float:
        """Change the step's `decay` or `weight`. Give the decay that the adaptive step size should allow for."""
        return step.decay

    def norm(self, row: Row, next_row: Row, step: Step) -> float:
        """The squared size of what this step adds, which the adaptive step size divides by."""
        return step.weight * max(row.norm, step.discount * next_row.norm)

    def update(self, store: Store, row: Row, next_row: Row, step: Step) -> bool:
        """Learn from one step. False if the features do not suit the rule."""
        raise NotImplementedError

    def close(self, store: Store, last_row: Row) -> None:
        """The trace stops at the state in `last_row`. `finish` comes next."""

    def finish(self, store: Store, limit: float) -> bool:
        """An episode has ended. False if a value passed `limit`."""
        return True

    def has_room(self) -> bool:
        return True

    # The methods below run in Python.

    def reserve(self, columns: int, like: dict[str, Any] | None = None) -> None:
        """Make room for another step with states of so many columns, or to restore the snapshot `like`."""

    def pending(self) -> bool:
        """Whether `finish` would change the weights."""
        return False

    def sound(self, actions: int) -> bool:
        """Whether a rule restored from a file is safe for kernels."""
        return True


class Backward(Rule):
    """TD(λ): z = γλρ z + x, or with replacing traces z = 1 where x is; w += α δ z (Sutton & Barto, chapter 12)."""

    replacing: bool

    def update(self, store: Store, row: Row, next_row: Row, step: Step) -> bool:
        if step.trace_decay == 0.0:
            store.add(row, step.action, step.step_size * step.error * step.weight)
            return True
        store.decay_trace(step.decay)
        if not self.replacing:
            store.add_trace(row, step.action, step.weight)
        elif not store.replace_trace(row, step.action, step.weight):
            return False
        store.follow_trace(step.step_size * step.error)
        return True

    def prepare(self, step: Step) -> float:
        return 0.0 if self.replacing else step.decay


class TrueOnline(Rule):
    """True online TD(λ) (van Seijen et al. 2016), with ratios as in van Hasselt, Mahmood & Sutton 2014.

    With α inside the trace, z = γλρ z + α (1 − γλρ z·x) x, so it stays exact when α changes.
    """

    old_values: Floats
    """The values of this step's actions under the weights before the last update."""

    def prepare(self, step: Step) -> float:
        """This trace limits its own size, unless ratios make it grow."""
        return step.decay if step.decay > 1.0 else 0.0

    def update(self, store: Store, row: Row, next_row: Row, step: Step) -> bool:
        action, step_size = step.action, step.step_size * step.weight
        drift = step.value - self.old_values[action] if step.decay != 0.0 else 0.0
        for each in range(len(self.old_values)):
            self.old_values[each] = step.next_values[each]
        store.decay_trace(step.decay)
        store.add_trace(row, action, step_size * (1.0 - store.trace_dot(row, action)))
        store.follow_trace(step.error + drift)
        store.add(row, action, -step_size * drift)
        return True
