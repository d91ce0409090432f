"""The one step function. Simulators, arrays and single calls from Python all come through `Agent.learn`."""

from valuefit.approximators.greedy import best_action
from valuefit.approximators.stores.store import Store
from valuefit.core.arrays import Floats
from valuefit.core.jit.links import Link
from valuefit.core.jit.parts import Part, Size
from valuefit.features.row import Row
from valuefit.incremental.exploration import EpsilonGreedy
from valuefit.incremental.guard import Guard
from valuefit.incremental.rules import Rule, Step, td_error
from valuefit.incremental.schedules import StepSize

STATES, SAMPLED, EXPECTED, GREEDY, GIVEN, FOLLOWED = range(6)
"""What the next state is worth: its V; Q of the next action taken (SARSA); Q expected under ε-greedy; the best Q;
Q expected under a given policy; or Q of the next action taken by a policy that is not known."""

NONE, CHOOSE = -1, -2
"""In place of a next action: there is none, or the agent is to choose it."""

SOUND, DIVERGED, NO_FEATURES, NOT_BINARY, NOT_FINITE, NO_ACTION = range(6)
"""Faults."""


class Agent(Part):
    """A driver puts a transition into `step` and the two rows, then calls `learn`.

    The rows swap roles after each step, so that a state is encoded once.
    """

    encoder: Link
    store: Store
    rule: Rule
    step_size: StepSize
    explorer: EpsilonGreedy
    guard: Guard
    step: Step
    even: Row
    odd: Row
    flipped: bool
    values: Floats
    target: Size
    discount: float
    steps: int
    going: bool
    """Whether an episode is under way, with its present state in `row()`."""
    fault: int

    def row(self) -> Row:
        return self.odd if self.flipped else self.even

    def next_row(self) -> Row:
        return self.even if self.flipped else self.odd

    def fail(self, fault: int) -> bool:
        self.fault = fault
        return False

    def encode(self, row: Row) -> bool:
        return self.encoder.run(row) or self.fail(NO_FEATURES)

    def choose(self, row: Row) -> int:
        """An ε-greedy action in an encoded state."""
        self.store.values(row, self.values)
        return self.explorer.choose(self.values, row)

    def cut(self) -> bool:
        """End the episode, if one is under way."""
        going, self.going, self.step.carry = self.going, False, 0.0
        if going:
            self.guard.refresh(self.row(), self.steps)
            self.rule.close(self.store, self.row())
        return not going or self.rule.finish(self.store, self.guard.limit) or self.fail(DIVERGED)

    def learn(self, behavior: float, next_ratio: float) -> bool:
        """`behavior` is the probability with which the action was taken, or 0 if that is not known.

        `next_ratio` weighs a `FOLLOWED` next action.
        """
        step, store, guard, row, next_row = self.step, self.store, self.guard, self.row(), self.next_row()
        step.value = store.value(row, step.action)
        if step.carry * step.trace_decay != 0.0 and (self.target == GREEDY or self.target == EXPECTED):
            self._judge_action(row, behavior)
        step.discount, step.next_value = 0.0, 0.0
        if step.terminated:
            step.next_action = NONE
        else:
            step.discount, step.next_value = self.discount, self._next_value(next_row, next_ratio)
        if self.target == FOLLOWED and step.next_action < 0 and not step.terminated:
            step.reward, step.discount = step.value, 0.0  # nothing is known of what follows, so δ = 0
        elif abs(step.reward) > guard.largest_reward:
            guard.largest_reward = abs(step.reward)
        step.error = td_error(step.reward, step.discount, step.next_value, step.value)
        step.decay = step.carry * step.trace_decay * step.ratio
        step.weight = step.ratio if self.target == STATES else 1.0
        decay = self.rule.prepare(step)
        step.step_size = self.step_size.next(decay, self.rule.norm(row, next_row, step))

        size = abs(step.value) + abs(step.next_value) + abs(step.step_size * step.error) * row.norm
        if not guard.admits(size, row, next_row, self.steps):
            return self.fail(DIVERGED)
        if not self.rule.update(store, row, next_row, step):
            return self.fail(NOT_BINARY)
        store.commit()

        self.steps += 1
        self.step_size.rate.advance(self.steps)
        self.explorer.epsilon.advance(self.steps)
        self.flipped, self.going, step.carry = not self.flipped, True, self.discount
        return not step.ends or self.cut()

    def _judge_action(self, row: Row, behavior: float) -> None:
        """Set ρ against the agent's own target policy: for Watkins's Q(λ), whether the action was greedy."""
        step, values = self.step, self.values
        if self.target == GREEDY:
            self.store.values(row, values)
            step.ratio = values[step.action] >= values[max(best_action(values, row), 0)]
        elif behavior > 0.0:
            self.store.values(row, values)
            self.explorer.spread(values, row, self.explorer.epsilon.current, step.next_chances)
            step.ratio = step.next_chances[step.action] / behavior

    def _next_value(self, row: Row, next_ratio: float) -> float:
        step, target, values = self.step, self.target, self.step.next_values
        if target == STATES:
            step.next_action, values[0] = 0, self.store.value(row, 0)
            return values[0]
        self.store.values(row, values)
        if target == GREEDY:
            step.next_action = max(best_action(values, row), 0)
        elif step.next_action == CHOOSE:
            step.next_action = self.explorer.choose(values, row)
        if step.next_action >= 0:
            if target != FOLLOWED:
                return values[step.next_action]
            step.next_surplus = next_ratio - 1.0
            return values[step.next_action] * next_ratio
        if target != GIVEN:
            self.explorer.spread(values, row, self.explorer.epsilon.current, step.next_chances)
        expected = 0.0
        for action in range(row.actions):
            if step.next_chances[action] != 0.0:
                expected += step.next_chances[action] * values[action]
        return expected
