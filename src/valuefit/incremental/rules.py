"""Update rules: the scalar arithmetic of each method, written once for every store and every driver."""

import inspect
from typing import ClassVar

from valuefit.approximators.stores.store import Store
from valuefit.core.arrays import Floats
from valuefit.core.jit.parts import Part
from valuefit.features.row import Row
from valuefit.incremental.step import Step


class Rule(Part):
    """A new method gives `update`, and the other methods only if it needs them."""

    trace: ClassVar[str] = "accumulating"
    """The value of a learner's `trace` that this rule stands for."""
    needs_episodes: ClassVar[bool] = False
    """Whether, even at λ = 0, a step's update depends on the steps around it."""

    def update(self, store: Store, row: Row, next_row: Row, step: Step) -> None:
        """Learn from one step."""
        raise NotImplementedError

    def decay(self, step: Step) -> float:
        """What the trace is multiplied by on entering this step: γλρ."""
        return step.carry * step.trace_decay * step.ratio

    def prepare(self, step: Step) -> float:
        """Change the step's `weight`, if need be. Give the decay that the adaptive step size should allow for."""
        return step.decay

    def norm(self, row: Row, next_row: Row, step: Step) -> float:
        """The squared size of what this step adds, which the adaptive step size divides by."""
        return step.weight * max(row.norm, step.discount * next_row.norm)

    def suits(self, row: Row, action: int) -> bool:
        """Whether the rule is defined for these features."""
        return True

    def close(self, store: Store, last_row: Row) -> None:
        """The trace stops at the state in `last_row`. `finish` comes next."""

    def finish(self, store: Store, limit: float) -> bool:
        """An episode has ended. False if a value passed `limit`."""
        return True

    def has_room(self, steps: int) -> bool:
        """For so many more steps."""
        return True

    # The methods below run in Python.

    def reserve(self, columns: int, steps: int) -> None:
        """Make room for more steps, with states of so many columns."""

    def pending(self) -> bool:
        """Whether `finish` would change the weights."""
        return False

    @classmethod
    def uses_decay(cls) -> bool:
        """Whether any code of the rule's own reads the trace's decay. If none does, λ would change nothing."""
        owners = [owner for owner in cls.__mro__ if issubclass(owner, Rule) and owner is not Rule]
        codes = [each.__code__ for owner in owners for each in vars(owner).values() if inspect.isfunction(each)]
        return any({"decay", "trace_decay", "decay_trace"}.intersection(code.co_names) for code in codes)


class Accumulating(Rule):
    """TD(λ): z = γλρ z + x, and w += α δ z (Sutton & Barto, 12.5 to 12.7). At λ = 0, w += α δ x (section 9.3)."""

    def update(self, store: Store, row: Row, next_row: Row, step: Step) -> None:
        if step.trace_decay == 0.0:
            store.add(row, step.action, step.step_size * step.error * step.weight)
            return
        store.decay_trace(step.decay)
        self.mark(store, row, step)
        store.follow_trace(step.step_size * step.error)

    def mark(self, store: Store, row: Row, step: Step) -> None:
        store.add_trace(row, step.action, step.weight)


class Replacing(Accumulating):
    """The same, with z = 1 wherever x is (12.12)."""

    trace = "replacing"

    def mark(self, store: Store, row: Row, step: Step) -> None:
        store.replace_trace(row, step.action, step.weight)

    def suits(self, row: Row, action: int) -> bool:
        return row.is_binary(action)

    def prepare(self, step: Step) -> float:
        return 0.0


class TrueOnline(Rule):
    """True online TD(λ) (section 12.5), with ratios as in van Hasselt, Mahmood & Sutton 2014.

    With α inside the trace, z = γλρ z + α (1 − γλρ z·x) x, so it stays exact when α changes.
    """

    trace = "true-online"
    remembered = ("old_values",)
    old_values: Floats
    """The values of this step's actions under the weights before the last update."""

    def prepare(self, step: Step) -> float:
        """This trace limits its own size, unless ratios make it grow."""
        return step.decay if step.decay > 1.0 else 0.0

    def update(self, store: Store, row: Row, next_row: Row, step: Step) -> None:
        action, step_size = step.action, step.step_size * step.weight
        drift = step.value - self.old_values[action] if step.decay != 0.0 else 0.0
        for each in range(len(self.old_values)):
            self.old_values[each] = step.next_values[each]
        store.decay_trace(step.decay)
        store.add_trace(row, action, step_size * (1.0 - store.trace_dot(row, action)))
        store.follow_trace(step.error + drift)
        store.add(row, action, -step_size * drift)
