"""Targets: what the next state is worth, in R + γ · that. Equations are those of Sutton & Barto."""

from typing import ClassVar

from valuefit.approximators.greedy import best_action
from valuefit.approximators.stores.store import Store
from valuefit.core.jit.compiling import kernel
from valuefit.core.jit.parts import Part
from valuefit.features.row import Row
from valuefit.incremental.exploration import epsilon_greedy
from valuefit.incremental.step import Step


class Target(Part):
    """A new target gives `next_value`, and the other methods only if it needs them."""

    of_states: ClassVar[bool] = False
    samples_action: ClassVar[bool] = False
    """Whether it needs the next action. Recorded rows that lack it then wait for the row after."""
    given_policy: ClassVar[bool] = False
    """Whether the data brings `step.next_probabilities`."""

    def value(self, store: Store, row: Row, step: Step) -> float:
        """The estimate that is to be moved."""
        return store.value(row, step.action)

    def next_value(self, next_row: Row, step: Step) -> float:
        """From `step.next_values`. For gradient rules, set `step.next_action` or `step.next_probabilities` to match."""
        raise NotImplementedError

    def ratio(self, store: Store, row: Row, step: Step) -> float:
        """ρ of the action taken, against the target's own policy. It is asked for only where a trace goes on."""
        return step.ratio

    def update(self, row: Row, step: Step) -> None:
        """A target with weights of its own moves them here, after the rule."""


class NextState(Target):
    """TD: V(S') (6.2)."""

    of_states = True

    def next_value(self, next_row: Row, step: Step) -> float:
        step.next_action = 0
        return step.next_values[0]


class Greedy(Target):
    """Q-learning: max Q(S', a) (6.8). Watkins's Q(λ) cuts the trace at an action that is not greedy (section 12.10)."""

    def next_value(self, next_row: Row, step: Step) -> float:
        step.next_action = max(best_action(step.next_values, next_row), 0)
        return step.next_values[step.next_action]

    def ratio(self, store: Store, row: Row, step: Step) -> float:
        store.values(row, step.values)
        return 1.0 if step.values[step.action] >= step.values[max(best_action(step.values, row), 0)] else 0.0


@kernel()
def _under_epsilon_greedy(next_row: Row, step: Step) -> float:
    epsilon_greedy(step.next_values, next_row, step.exploration, step.next_probabilities)
    return step.expected_next_value(next_row)


class Expected(Target):
    """Expected SARSA: Σ π(a|S') Q(S', a), where π is ε-greedy (6.9)."""

    def next_value(self, next_row: Row, step: Step) -> float:
        return _under_epsilon_greedy(next_row, step)

    def ratio(self, store: Store, row: Row, step: Step) -> float:
        if step.behavior_probability == 0.0:
            return step.ratio
        store.values(row, step.values)
        epsilon_greedy(step.values, row, step.exploration, step.next_probabilities)
        return step.next_probabilities[step.action] / step.behavior_probability


class Sampled(Target):
    """SARSA: Q(S', A') (6.7). Where an episode is cut, no A' is taken, and its expectation stands in."""

    samples_action = True

    def next_value(self, next_row: Row, step: Step) -> float:
        return step.next_values[step.next_action] if step.next_action >= 0 else _under_epsilon_greedy(next_row, step)


class ExpectedUnderPolicy(Target):
    """Σ π(a|S') Q(S', a), where π is a given target policy (6.9)."""

    given_policy = True

    def next_value(self, next_row: Row, step: Step) -> float:
        return step.expected_next_value(next_row)


class SampledWithRatio(Target):
    """ρ' Q(S', A'), for a policy that is known only by the actions that it takes, or by their ratios."""

    samples_action = True

    def next_value(self, next_row: Row, step: Step) -> float:
        if step.next_action >= 0:
            return step.next_ratio * step.next_values[step.next_action]
        step.reward, step.discount = step.value, 0.0  # nothing is known of what follows a cut, so δ = 0
        return 0.0
