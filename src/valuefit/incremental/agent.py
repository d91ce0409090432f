"""The one step function. Simulators, arrays, single calls from Python and replay all come through `Agent.update`."""

from typing import ClassVar

from valuefit.approximators.stores.store import Store
from valuefit.core.errors import InputError
from valuefit.core.jit.links import Link
from valuefit.core.jit.parts import Memory, Part
from valuefit.features.row import Row
from valuefit.incremental.exploration import EpsilonGreedy
from valuefit.incremental.guard import Guard
from valuefit.incremental.rules import Rule
from valuefit.incremental.schedules import StepSize
from valuefit.incremental.step import CHOOSE, NONE, Step, td_error
from valuefit.incremental.targets import Target

NO_FAULT, DIVERGED, NO_FEATURES, UNSUITED, NOT_FINITE, NO_ACTION = range(6)


class Actor(Part):
    """Follows experience, and chooses actions. A driver puts a transition into `step` and the rows, then calls `learn`.

    The rows swap roles after each step, so that a state is encoded once.
    """

    remembered: ClassVar[tuple[str, ...]] = ("steps", "going")
    encoder: Link
    store: Store
    target: Target
    step_size: StepSize
    explorer: EpsilonGreedy
    step: Step
    even: Row
    odd: Row
    flipped: bool
    discount: float
    steps: int
    going: bool
    """Whether an episode is under way, with its present state in `row()`."""
    waiting: bool
    """Whether `step` holds a transition that lacks only its next action."""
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
        self.store.values(row, self.step.values)
        return self.explorer.choose(self.step.values, row)

    def learn(self) -> bool:
        if not self.update():
            return False
        going_on = self.move_on()
        self.step_size.rate.advance(self.steps)
        self.explorer.epsilon.advance(self.steps)
        return going_on

    def update(self) -> bool:
        """Make use of the transition. False if that fails."""
        raise NotImplementedError

    def move_on(self) -> bool:
        """Make the next state the present one."""
        self.steps += 1
        self.flipped, self.going, self.step.carry = not self.flipped, True, self.discount
        return not self.step.ends or self.cut()

    def cut(self) -> bool:
        """End the episode, if one is under way."""
        self.going, self.step.carry = False, 0.0
        return True

    def has_room(self) -> bool:
        """If not, Python has to `reserve` some before the next step."""
        raise NotImplementedError

    # The methods below run in Python.

    def reserve(self, columns: int) -> None:
        """Make room for another step, with states of so many columns."""
        self.even.columns = self.odd.columns = columns

    def expect_masks(self) -> None:
        self.even.masked = self.odd.masked = True

    def memory(self) -> Memory:
        step, memory = self.step, super().memory()
        memory |= {"carry": step.carry, "masked": bool(self.even.masked)}
        memory |= {"exploration": self.explorer.epsilon.current, "random": self.explorer.random.counter}
        if self.going or self.waiting:
            memory["present"] = self.row().memory()
        if self.waiting:
            memory["waiting"] = {"action": step.action, "reward": step.reward, "ratio": step.ratio}
            memory["waiting"]["next"] = self.next_row().memory()
        return memory

    def recall(self, memory: Memory) -> None:
        super().recall(memory)
        step, present, waiting = self.step, memory.get("present"), memory.get("waiting")
        step.carry, self.waiting, self.fault = memory["carry"], bool(waiting), NO_FAULT
        self.even.masked = self.odd.masked = memory["masked"] or self.even.masked
        if memory.get("random") is not None:
            self.explorer.epsilon.current, self.explorer.random.counter = memory["exploration"], memory["random"]
        if present or self.going:
            self.reserve(min(max(len(memory["present"]["state"]), self.even.columns), len(self.even.state)))
            self._recall_row(self.row(), memory["present"])
        if waiting:
            self._recall_row(self.next_row(), waiting["next"])
            step.action, step.reward, step.ratio = waiting["action"], waiting["reward"], waiting["ratio"]
            step.terminated, step.next_action = False, NONE
        if step.action >= self.even.actions:
            raise InputError("its last action is not one of its actions.")

    def _recall_row(self, row: Row, memory: Memory) -> None:
        row.recall(memory)
        vars(self).setdefault("_recalled", []).append(row)

    def encode_recalled(self) -> None:
        """This waits until learning goes on, so that opening a model compiles nothing."""
        for row in vars(self).pop("_recalled", ()):
            self.encoder.call("run", row)


class Agent(Actor):
    """Learns from each transition, by a target and a rule."""

    remembered = (*Actor.remembered, "store", "rule", "target", "step_size", "guard")
    rule: Rule
    guard: Guard

    def update(self) -> bool:
        step, store, target, rule, guard = self.step, self.store, self.target, self.rule, self.guard
        row, next_row = self.row(), self.next_row()
        guard.note_reward(step.reward)
        step.exploration = self.explorer.epsilon.current
        step.value = target.value(store, row, step)
        if step.carry * step.trace_decay != 0.0:
            step.ratio = target.ratio(store, row, step)
        if step.terminated:
            step.discount, step.next_value, step.next_action = 0.0, 0.0, NONE
        else:
            self._look_ahead(next_row)
            step.discount = self.discount
            step.next_value = target.next_value(next_row, step)
        step.error = td_error(step.reward, step.discount, step.next_value, step.value)

        step.decay = rule.decay(step)
        step.weight = step.ratio if target.of_states else 1.0
        step.step_size = self.step_size.next(rule.prepare(step), rule.norm(row, next_row, step))
        size = abs(step.value) + abs(step.next_value) + abs(step.step_size * step.error) * row.norm
        if not guard.admits(size, row, next_row, self.steps):
            return self.fail(DIVERGED)
        if not rule.suits(row, step.action):
            return self.fail(UNSUITED)
        rule.update(store, row, next_row, step)
        target.update(row, step)
        store.commit()
        return True

    def _look_ahead(self, next_row: Row) -> None:
        step = self.step
        if self.target.of_states:
            step.next_values[0] = self.store.value(next_row, 0)
        else:
            self.store.values(next_row, step.next_values)
        if self.target.samples_action and step.next_action == CHOOSE:
            step.next_action = self.explorer.choose(step.next_values, next_row)

    def cut(self) -> bool:
        going, self.going, self.step.carry = self.going, False, 0.0
        if going:
            self.guard.refresh(self.row(), self.steps)
            self.rule.close(self.store, self.row())
        return not going or self.rule.finish(self.store, self.guard.limit) or self.fail(DIVERGED)

    def has_room(self) -> bool:
        return self.rule.has_room(1)

    def reserve(self, columns: int) -> None:
        super().reserve(columns)
        self.rule.reserve(columns, 1)
