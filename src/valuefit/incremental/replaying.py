"""Any incremental learner, changed to learn from transitions that it keeps and draws again."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from valuefit.approximators.networks.mini_batch import MiniBatch
from valuefit.approximators.networks.network import Network
from valuefit.core.errors import InputError
from valuefit.core.pacing import paced
from valuefit.core.random import Random, derive
from valuefit.core.transitions import Transitions
from valuefit.incremental import agent as codes
from valuefit.incremental import explain, nonlinear_defaults
from valuefit.incremental.agent import Agent
from valuefit.incremental.gradients import Emphatic
from valuefit.incremental.learner import Learner
from valuefit.incremental.replay_buffer import ACTION, STARTS, Reader, Remember, RememberBatches, Ring
from valuefit.incremental.rules import Backward
from valuefit.incremental.schedules import Adaptive

_ADAPTIVE_RATE = 0.05
_EVERY = 4
_NETWORK_WARMUP = 1000


@dataclasses.dataclass
class Settings:
    """`Replay`'s arguments, checked."""

    capacity: int
    batch_size: int
    every: int | None
    warmup: int | None
    target_every: int | None


class Replaying(Learner):
    """Mixed into a learner's class. The agent that the learner's drivers feed only acts and remembers.

    A second agent, made as the learner would make its own, owns the store and the rule.
    """

    replays = True

    _settings: Settings
    _draws: int | None = None
    """While a stored set is being fitted, how many transitions are to be drawn from it."""

    @property
    def _memory(self) -> Remember:
        return self._agent.rule  # type: ignore[return-value]

    @contextlib.contextmanager
    def _as_agent(self, agent: Agent) -> Iterator[None]:
        acting, self._agent = self._agent, agent
        try:
            yield
        finally:
            self._agent = acting

    def _build(self) -> None:
        super()._build()
        taught, store, settings = self._agent, self._agent.store, self._settings
        in_order = self._checked_decay() > 0 or self.trace_ == "forward" or isinstance(taught.rule, Emphatic)
        batched = isinstance(self.features_, Network) and type(taught.rule) is Backward and not in_order
        if settings.target_every is not None and not batched:
            raise InputError("target_every needs a Network, and one-step TD, Sarsa, ExpectedSarsa or QLearning.")
        super()._build()
        taught.even.masked = taught.odd.masked = True
        fields = {
            "agent": taught,
            "ring": Ring.sized(settings.capacity, self.features_.actions_, self._target() == codes.GIVEN),
            "random": Random(counter=derive(self.seed, 8)),
            "size": settings.batch_size,
            "in_order": in_order,
            "order": np.zeros(0, dtype=np.int64),
            "acting": self._agent.explorer.epsilon,
        }
        self._agent.store, self._shared = Reader(store=store), store
        if batched:
            taught.store = MiniBatch.over(store, settings.batch_size)  # type: ignore[arg-type]
            self._agent.rule = RememberBatches(lines=np.zeros(settings.batch_size, dtype=np.int64), **fields)
        else:
            self._agent.rule = Remember(**fields)
        if not self.features_.linear:
            store.batch = settings.batch_size  # type: ignore[attr-defined]

    def _resume(self, planning: bool = False) -> None:
        acting, memory, settings = self._agent, self._memory, self._settings
        taught, store = memory.agent, memory.agent.store
        if self._checked_decay() > 0 and not memory.in_order:
            raise InputError("This replay draws single transitions, which have no trace. Start afresh with fit.")
        # The method's own settings go to the second agent, but its rates follow the clock of the first.
        taught.store, steps, taught.steps = self._store(), taught.steps, acting.steps
        try:
            with self._as_agent(taught):
                super()._resume(planning)
        finally:
            taught.store, taught.steps = store, steps
        for curve in (lambda agent: agent.step_size.rate), (lambda agent: agent.explorer.epsilon):
            curve(acting).restore(curve(taught).snapshot())
            curve(taught).pace = 0.0
        acting.discount, acting.guard.horizon = taught.discount, taught.guard.horizon
        for name in ("first_weight", "first_value"):
            setattr(taught.guard, name, max(getattr(each.guard, name) for each in (acting, taught)))
        memory.every = 0 if self._draws else settings.every or _EVERY
        warmup = _NETWORK_WARMUP if isinstance(self.features_, Network) else 0
        memory.warmup = warmup if settings.warmup is None else settings.warmup
        if isinstance(store, MiniBatch):
            steps_an_update = memory.every or settings.batch_size
            store.period = settings.target_every or nonlinear_defaults.target_every(self.planned_, steps_an_update)

    def _store(self) -> Any:
        return self._shared

    def _checked_decay(self) -> float:
        """One step, unless a trace is asked for."""
        return 0.0 if self.trace_decay is None and self._only_decay() is None else super()._checked_decay()

    def _default_step_size(self) -> Adaptive:
        return Adaptive(nonlinear_defaults.falling(_ADAPTIVE_RATE, self.planned_))

    def _fail(self, data: Transitions | None = None) -> NoReturn:
        taught = self._memory.agent
        if taught.fault == codes.SOUND:
            super()._fail(data)
        self._agent.fault, self._memory.owed = codes.SOUND, 0
        with self._as_agent(taught):
            super()._fail(data)

    def _reset(self) -> None:
        settings = self._settings
        super()._reset()
        self._settings = settings

    def _open_ended(self) -> int | None:
        return self._draws or super()._open_ended()

    def fit_stored(self, data: Transitions, draws: int) -> None:
        """Keep all of the data, then learn from so many draws of it. Rates follow the count of draws."""
        self._draws = draws
        try:
            self.partial_fit(data)
            self._close(self._replayer)
            self._bar_unseen_actions()
            self._go_through(data, draws)
        finally:
            self._draws = None
        with self._as_agent(self._memory.agent):
            explain.check_growth(self, lambda: data)

    def _bar_unseen_actions(self) -> None:
        """Their values were never learned, so neither a target nor a choice may prefer them."""
        ring = self._memory.ring
        if self._target() == codes.GREEDY and not self.features_.joint:
            usable = np.bincount(ring.notes[: ring.count, ACTION].astype(int), minlength=self.features_.actions_) > 0
            masks = ring.next_allowed[: ring.count]
            masks[(masks & usable).any(axis=1)] &= usable
            self.usable_ = None if usable.all() else usable

    def _go_through(self, data: Transitions, draws: int) -> None:
        memory, taught, ring = self._memory, self._memory.agent, self._memory.ring
        taught.step_size.rate.restore(self._agent.step_size.rate.snapshot())
        taught.step_size.rate.current = taught.step_size.rate.start
        memory.order = np.flatnonzero(ring.notes[: ring.count, STARTS]) if memory.in_order else np.arange(ring.count)
        run, end = memory.bind("replay", 0, nogil=True), draws + -draws % memory.size

        def advance(count: int) -> bool:
            memory.reserve(self._agent.even.columns)
            if not run(min(count * memory.size, end - taught.steps) - memory.owed):
                self._fail(data)
            return taught.steps < end

        try:
            paced(advance)
        finally:
            memory.order, memory.owed, self.planned_ = np.zeros(0, dtype=np.int64), 0, None
            self._forget()


@functools.cache
def replaying(kind: type[Learner]) -> Any:
    """The learner's class with `Replaying` mixed in. It keeps its name for messages, but no model file names it."""
    return type(kind.__name__, (Replaying, kind), {"__module__": "replaying", "_kind": kind})
