"""Replay as a driver: it keeps the transitions that come, and brings an agent ones that it draws from them."""

import dataclasses
from typing import Any

import numpy as np

from valuefit.approximators.networks.mini_batch import MiniBatch
from valuefit.approximators.networks.perceptron import NetworkStore
from valuefit.approximators.stores.nonlinear import NonlinearStore
from valuefit.core import checks
from valuefit.core.arrays import Ints
from valuefit.core.errors import InputError
from valuefit.core.jit.compiling import kernel
from valuefit.core.jit.parts import Memory, fill
from valuefit.core.random import Random
from valuefit.features.row import Row
from valuefit.incremental import defaults
from valuefit.incremental.agent import Actor, Agent
from valuefit.incremental.replay_buffer import ReplayBuffer
from valuefit.incremental.rules import Accumulating
from valuefit.incremental.step import CHOOSE, NONE

_CAPACITY, _MOST_BATCH, _EVERY = 100_000, 2**16, 4
_NETWORK_WARMUP = 1000


class Replayer(Actor):
    """Every so often it puts `batch_size` transitions through `agent`: at random or, `in_order`, by episodes.

    The two share their weights and their rates, and the rates follow the steps that come in.
    """

    agent: Agent
    buffer: ReplayBuffer
    random: Random
    batch_size: int
    every: int
    """Steps between batches. 0 only keeps transitions."""
    warmup: int
    added: int
    in_order: bool
    position: int
    """The next row of the episode that `agent` is going through."""
    order: Ints
    drawn: int
    """If `order` lists any rows, they are drawn without replacement, and so many have been in this pass."""

    def has_room(self) -> bool:
        return self.agent.rule.has_room(self.batch_size)

    def update(self) -> bool:
        step = self.step
        if step.next_action == CHOOSE:
            step.next_action = NONE if step.terminated else self.choose(self.next_row())
        overtaken = self.agent.going and self.position == self.buffer.head
        if overtaken and not self.agent.cut():
            return False
        self.buffer.add(self.row(), self.next_row(), step)
        self.added += 1
        if self.every == 0 or self.added < self.warmup or self.added % self.every:
            return True
        return self.replay()

    def sample(self) -> int:
        order = self.order
        if len(order) == 0:
            while True:
                i = self.random.integers(self.buffer.count)
                if not self.in_order or self.buffer.starts(i) or (i == 0 and self.buffer.count == self.buffer.head):
                    return i
        first = self.drawn % len(order)
        chosen, self.drawn = first + self.random.integers(len(order) - first), first + 1
        order[first], order[chosen] = order[chosen], order[first]
        return order[first]

    def load(self, i: int, row: Row, following: bool) -> bool:
        buffer = self.buffer
        row.load(buffer.next_state if following else buffer.state, i)
        row.load_mask(buffer.next_allowed if following else buffer.allowed, i)
        return self.agent.encode(row)

    def present(self, i: int, ends: bool) -> bool:
        """Have the agent learn from row i, whose states are loaded."""
        agent = self.agent
        self.buffer.describe(i, agent.step)
        agent.step.ends = ends
        if self.every == 0:  # no steps come in, so the step size follows the draws
            agent.step_size.rate.advance(agent.steps)
        return agent.update() and agent.move_on()

    @kernel(inline=False)
    def replay(self) -> bool:
        """One batch. False if the agent failed."""
        agent, buffer = self.agent, self.buffer
        for _ in range(self.batch_size):
            i = self.position if agent.going else self.sample()
            if not (agent.going or self.load(i, agent.row(), False)):
                return False
            if not (buffer.terminates(i) or self.load(i, agent.next_row(), True)):
                return False
            self.position = buffer.after(i)
            if not self.present(i, buffer.terminates(i) or not self.in_order or buffer.starts(self.position)):
                return False
        return True

    def go_through(self, batches: int) -> bool:
        """Replay so many batches, or fewer if Python has to make room."""
        for _ in range(batches):
            if self.has_room() and not self.replay():
                return False
        return True

    # The methods below run in Python.

    def reserve(self, columns: int) -> None:
        super().reserve(columns)
        self.buffer.widen(columns)
        self.agent.reserve(columns)
        self.agent.rule.reserve(columns, self.batch_size)

    def encode_recalled(self) -> None:
        super().encode_recalled()
        self.agent.encode_recalled()

    def memory(self) -> Memory:
        counts = {name: getattr(self, name) for name in ("added", "position", "in_order")}
        return counts | {"actor": super().memory(), "buffer": self.buffer.memory(), "random": self.random.counter}

    def recall(self, memory: Memory) -> None:
        self.buffer.recall(memory["buffer"])
        self.reserve(min(max(self.buffer.state.shape[1], self.even.columns), len(self.even.state)))
        super().recall(memory["actor"])
        self.added, self.position = memory["added"], memory["position"]
        self.random.counter = memory["random"]
        if self.position >= len(self.buffer.numbers) or self.buffer.state.shape[1] != self.even.columns:
            raise InputError("its replay buffer is not consistent.")


class BatchReplayer(Replayer):
    """For a `MiniBatch` store, which values all of a batch's transitions before the rule sees the first."""

    lines: Ints

    @kernel(inline=False)
    def replay(self) -> bool:
        agent, buffer, lines, size = self.agent, self.buffer, self.lines, self.batch_size
        store: Any = agent.store
        row: Any = agent.row()
        for line in range(size):
            i = lines[line] = self.sample()
            if not self.load(i, row, False):
                return False
            store.place(row, line)
            if not (buffer.terminates(i) or self.load(i, row, True)):
                return False
            store.place(row, size + line)
        store.evaluate()
        for line in range(size):
            row, next_row = agent.row(), agent.next_row()
            row.line, next_row.line, row.norm = line, size + line, store.norm  # type: ignore[attr-defined]
            next_row.load_mask(buffer.next_allowed, lines[line])
            if not self.present(lines[line], True):
                return False
        store.descend()
        return True

    def memory(self) -> Memory:
        store: Any = self.agent.store
        return super().memory() | {"target_weights": store.target_weights.copy(), "batches": store.batches}

    def recall(self, memory: Memory) -> None:
        super().recall(memory)
        store: Any = self.agent.store
        fill(store.target_weights, memory["target_weights"], "target network")
        store.batches = memory["batches"]


@dataclasses.dataclass
class ReplaySettings:
    """`Replay`'s arguments, checked."""

    capacity: int
    batch_size: int
    every: int | None
    warmup: int | None
    target_every: int | None
    draws: int | None = None
    """While a stored set is being fitted, how many transitions are to be drawn from it."""

    @classmethod
    def checked(cls, given: dict[str, Any]) -> "ReplaySettings":
        if (batch_size := checks.whole("batch_size", given["batch_size"])) > _MOST_BATCH:
            raise InputError(f"batch_size must be at most {_MOST_BATCH:,}, not {batch_size!r}.")
        capacity, every, warmup, target_every = (
            None if given.get(name) is None else checks.whole(name, given[name], low=0 if name == "warmup" else 1)
            for name in ("capacity", "every", "warmup", "target_every")
        )
        return cls(capacity or _CAPACITY, batch_size, every, warmup, target_every)

    def sizes(self) -> dict[str, int | None]:
        return {name: value for name, value in vars(self).items() if name != "draws"}

    def replayer(self, agent: Agent, actor: dict[str, Any], traced: bool, seed: int) -> Replayer:
        """Around an agent, with the fields of an `actor` of its own."""
        store, in_order = agent.store, traced or agent.rule.needs_episodes
        agent.expect_masks()
        fields = actor | {
            "agent": agent,
            "batch_size": self.batch_size,
            "in_order": in_order,
            "order": np.zeros(0, int),
        }
        fields["buffer"] = ReplayBuffer.sized(self.capacity, agent.even.actions, agent.target.given_policy)
        if isinstance(store, NonlinearStore):
            store.batch = self.batch_size
        plain = type(agent.rule) is Accumulating and agent.target.cacheable and not in_order
        if isinstance(store, NetworkStore) and plain:
            agent.store = MiniBatch.over(store, self.batch_size)
            return BatchReplayer(lines=np.zeros(self.batch_size, int), random=Random(counter=seed), **fields)
        if self.target_every is not None:
            raise InputError("target_every needs a Network, and one-step TD, Sarsa, ExpectedSarsa or QLearning.")
        return Replayer(random=Random(counter=seed), **fields)

    def tune(self, replayer: Replayer, planned: int | None) -> None:
        if replayer.agent.step.trace_decay > 0 and not replayer.in_order:
            raise InputError("This replay draws single transitions, which have no trace. Start afresh with fit.")
        replayer.every = 0 if self.draws else self.every or _EVERY
        usual = _NETWORK_WARMUP if isinstance(replayer.store, NetworkStore) else 0
        replayer.warmup = usual if self.warmup is None else self.warmup
        if isinstance(store := replayer.agent.store, MiniBatch):
            store.period = self.target_every or defaults.target_every(planned, replayer.every or self.batch_size)
