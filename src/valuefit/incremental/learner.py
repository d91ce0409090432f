"""How incremental learners take recorded transitions, and say why they failed."""

import copy
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn, Self

import numpy as np

from valuefit.approximators.model import chunks, numbers_a_row
from valuefit.approximators.stores.nonlinear import NonlinearStore
from valuefit.approximators.stores.store import Store
from valuefit.core.arrays import States
from valuefit.core.errors import DivergenceError, InputError
from valuefit.core.pacing import paced
from valuefit.core.transitions import Transitions
from valuefit.incremental import agent as faults
from valuefit.incremental import divergence
from valuefit.incremental.drivers import Feeder
from valuefit.incremental.feeds import Columns, SingleFeed, make_feed
from valuefit.incremental.guard import GROWTH
from valuefit.incremental.recipe import NOT_BINARY, Recipe
from valuefit.incremental.schedules import Schedule
from valuefit.learning.from_data import StreamLearner
from valuefit.logs.sources import Source

Experience = Callable[[], Transitions | None]
"""Gives transitions to explain a failure by, if any can be had."""
_SUSPECT = 5.0
"""Values this many times past what can be explained call for a diagnosis."""


class IncrementalLearner(Recipe, StreamLearner):
    """A recipe that learns from recorded transitions, many at once or one at a time."""

    safe_method: ClassVar[str]
    """The one to suggest where bootstrapping is unstable."""

    def _columns(self, data: Transitions) -> Columns:
        """The optional columns of a `Feed` that this method takes from the data."""
        raise NotImplementedError

    def _plain_columns(self) -> set[str] | None:
        """The optional columns that go into a `Feed` as they are, or None if every row needs `_columns`."""
        return None

    def _follows_td(self) -> bool:
        """Whether this method is unstable where TD is, so that a diagnosis of TD explains it."""
        return self.only_decay is None

    def _likely_cause(self) -> str:
        """Why this method diverges, for when the data cannot say."""
        if not self._follows_td():
            return "This method is stable at a small enough step size, but large ratios or features can throw it."
        unstable = f"bootstrapping is unstable here, as vf.diagnose can tell and {self.safe_method} avoids"
        return f"Either {unstable}, or steps overshoot."

    def update(
        self,
        state: States,
        action: object = None,
        reward: Any = None,
        next_state: States = None,
        terminated: bool = False,
        truncated: bool = False,
        **more: Any,
    ) -> Self:
        """Go on with one transition. `more` takes the other columns of `Transitions`, such as `cost`."""
        if (single := self._single) and single(state, action, reward, next_state, terminated, truncated, more):
            return self
        if single and (self._actor.fault or self._agent.fault):
            self._fail()
        super().update(state, action, reward, next_state, terminated, truncated, **more)
        plain = not self.states_.labels and self.features_.columns == self.states_.dimension
        if plain and (columns := self._plain_columns()) is not None:
            forget = self._quick.clear if self.trace_ == "forward" else None
            self._single = SingleFeed(self._feeder(), self, columns, self._lock, forget)
        return self

    _single: SingleFeed | None = None

    def _forget(self) -> None:
        super()._forget()
        self._single = None

    def _unbind(self) -> None:
        super()._unbind()
        vars(self).pop("_bound_feeder", None)

    def _feeder(self) -> Feeder:
        if "_bound_feeder" not in vars(self):
            self._bound_feeder = Feeder(actor=self._actor)
        return self._bound_feeder

    def _turn_sign(self) -> None:
        """Before its first step, a learner that has only acted may still be given costs."""
        if self.steps_ or self._actor.waiting:
            super()._turn_sign()
        self.costs_, store = not self.costs_, self._actor.store
        if isinstance(store, NonlinearStore):
            store.sign = self.sign
        else:
            store.write(-store.read())

    def _take(self, source: Source) -> None:
        assert source.held is not None
        data = self._coder()(source.held)
        columns = self._columns(data)
        if data.episode is not None:
            first = self.episode_ not in (None, data.episode[0])
            columns["starts"] = np.concatenate([[first], data.episode[1:] != data.episode[:-1]])
        self._prepare_for(data)
        self.episode_ = None if data.episode is None else data.episode[-1:].tolist()[0]
        width = max(numbers_a_row(rows, self.features_.sparse) for rows in (data.coded.state, data.coded.next_state))
        try:
            for part in chunks(len(data), width):
                self._feed(data, columns, part)
            self._check_growth(lambda: data)
        except (DivergenceError, KeyboardInterrupt):
            self._commit()
            raise

    def _prepare_for(self, data: Transitions) -> None:
        """Default rates that fell to zero with the end of a `learn` would learn nothing from more data."""
        if self._replay is not None and self._replay.draws:
            self.planned_ = self._replay.draws
        elif not any(isinstance(getattr(each, "rate", each), Schedule) for each in (self.step_size, self.exploration)):
            self.planned_ = None
        self._tune(self.planned_)
        if data.next_allowed is not None or data.allowed is not None:
            self._actor.expect_masks()

    def _feed(self, data: Transitions, columns: Columns, part: slice) -> None:
        feeder = self._feeder()
        feed = make_feed(data, columns, part, self.features_, self.of_actions, self._actor.even.columns)

        def advance(count: int) -> bool:
            if not feeder.advance(feed, min(feed.position + count, len(feed.reward))):
                self._fail(lambda: data)
            return feed.position < len(feed.reward)

        paced(advance, first=256)

    def _store(self) -> Store:
        """Monte Carlo and the forward view are read as if the open episode were cut here."""
        if self._actor is not self._agent or not self._agent.rule.pending():
            return self._actor.store
        if "closed" not in self._quick:
            closed = copy.deepcopy(self._agent)
            closed.waiting = False
            if not Feeder(actor=closed).close():
                raise self._divergence(GROWTH, None)
            self._quick["closed"] = closed.store
        return self._quick["closed"]

    # Failing.

    def _fail(self, experience: Experience = lambda: None) -> NoReturn:
        actor = self._agent if self._agent.fault else self._actor
        fault, actor.fault = actor.fault, faults.NO_FAULT
        if fault == faults.NO_FEATURES:
            for row in (actor.even, actor.odd):
                if not actor.encoder.call("run", row):
                    self.features_.refuse(row.state)
        if fault == faults.UNSUITED:
            raise InputError(NOT_BINARY)
        if fault == faults.DIVERGED:
            raise self._divergence(GROWTH, self._diagnosis(experience()))
        raise InputError(f"At step {self.steps_ + 1:,} the action is not allowed, or no action is.")

    def _check_growth(self, experience: Experience) -> None:
        """Raise if values are well past what the rewards allow, and the data shows that they will go on growing.

        A stable set-up with a poor fixed point passes. The data is looked at once for each doubling of the values.
        """
        guard = self._agent.guard
        if guard.record <= max(_SUSPECT * guard.explained, 2 * guard.examined) or not self._follows_td():
            return
        if (data := experience()) is None or len(data) < 2:
            return
        values = self.coded_values(data.coded.state[-divergence.MOST_ROWS :])
        if (growth := abs(values[np.isfinite(values)]).max() / guard.explained) <= _SUSPECT:
            guard.examined = guard.record / 1.5
        elif (found := self._diagnosis(data)) is not None and found.conclusive and found.eigenvalue > 0:
            raise self._divergence(growth, found)
        else:
            guard.examined = guard.record

    def _diagnosis(self, data: Transitions | None) -> "divergence.Diagnosis | None":
        usable = data is not None and len(data) > 1 and self.features_.linear and not self._agent.rule.pending()
        return divergence.diagnosed(self, self._agent.target, data) if data is not None and usable else None

    def _divergence(self, growth: float, found: "divergence.Diagnosis | None") -> DivergenceError:
        step = self._agent.steps + (growth == GROWTH)
        cause = divergence.cause(self._agent, found if self._follows_td() else None, self._likely_cause())
        return DivergenceError(
            f"{type(self).__name__} diverged at step {step:,}: its values grew to {growth:,.0f} times what the "
            f"rewards and the initial weights can explain.\n{cause}\nThe last sound weights are kept.",
            step=step,
            diagnosis=found,
        )
