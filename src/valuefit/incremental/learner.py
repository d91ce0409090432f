"""How incremental learners take recorded transitions, and fail safely."""

import copy
from typing import Any, NoReturn, Self

import numpy as np

from valuefit.approximators.model import chunks, numbers_a_row
from valuefit.approximators.stores.store import Store
from valuefit.core import checks
from valuefit.core.actions import ActionSpace
from valuefit.core.errors import DivergenceError, InputError, unknown
from valuefit.core.pacing import paced
from valuefit.core.states import StateSpace
from valuefit.core.transitions import Transitions
from valuefit.incremental import agent as codes
from valuefit.incremental import explain
from valuefit.incremental.drivers import Feed, Replayer
from valuefit.incremental.feeds import SingleFeed, make_feed
from valuefit.incremental.recipe import NOT_BINARY, Recipe
from valuefit.incremental.schedules import Schedule


class Learner(Recipe):
    """A recipe that learns from recorded transitions, many at once or one at a time."""

    def _columns(self, data: Transitions) -> dict[str, Any]:
        """The optional columns of a `Feed` that this method takes from the data."""
        raise NotImplementedError

    def _plain_columns(self) -> set[str] | None:
        """The optional columns that go into a `Feed` as they are, or None if every row needs `_columns`."""
        return None

    def _follows_td(self) -> bool:
        """Whether this method is unstable where TD is, so that a diagnosis of TD explains it."""
        return self._only_decay() is None

    def _likely_cause(self) -> str:
        """Why this method diverges, for when the data cannot say."""
        if not self._follows_td():
            return "This method is stable at a small enough step size, but large ratios or features can throw it."
        safe = "GradientTD" if hasattr(self, "of") else "GradientQ"
        return f"Either bootstrapping is unstable here, as vf.diagnose can tell and {safe} avoids, or steps overshoot."

    def fit(self, data: Transitions) -> Self:
        """Start afresh, and make one pass over the data in order."""
        fresh = type(self)(**self.get_params())
        try:
            fresh.partial_fit(data)
        except (DivergenceError, KeyboardInterrupt):
            if hasattr(fresh, "_agent"):
                self.__dict__ = vars(fresh)
            raise
        self.__dict__ = vars(fresh)
        return self

    def partial_fit(self, data: Transitions) -> Self:
        """Go on with more data. It continues the last episode if its first state is the last next state."""
        if not isinstance(data, Transitions):
            raise InputError(f"Expected vf.Transitions, not a {type(data).__name__}.")
        if not len(data) or data.reward.ndim > 1:
            raise InputError(f"{type(self).__name__} needs at least one transition, with one reward each.")
        if self._target() != codes.STATES and data.coded.action is None:
            raise InputError(f"{type(self).__name__} learns the values of actions, but the data has no action.")
        fresh = not hasattr(self, "_agent")
        try:
            if fresh:
                self._begin_safely(data.states, data.actions, data.costs, data.coded.state)
            self._take(self._accepted(data))
        except InputError:
            if fresh:
                self._reset()
            raise
        return self

    def update(
        self,
        state: Any,
        action: Any = None,
        reward: float | None = None,
        next_state: Any = None,
        terminated: bool = False,
        truncated: bool = False,
        **more: Any,
    ) -> Self:
        """Go on with one transition. `more` takes the other columns of `Transitions`, such as `cost`."""
        if (single := vars(self).get("_single")) and single(
            state, action, reward, next_state, terminated, truncated, more
        ):
            return self
        if next_state is None and not terminated:
            raise InputError("update needs next_state, unless the episode has terminated.")
        given = {"action": action, "reward": reward, "terminated": terminated, "truncated": truncated, **more}
        for name in given.keys() - set(Transitions.__init__.__annotations__):
            raise unknown("argument", name, Transitions.__init__.__annotations__)
        data = self._one_row(state, state if next_state is None else next_state, given)
        self._stepwise = True
        try:
            self.partial_fit(data)
        finally:
            vars(self).pop("_stepwise", None)
        if not (self.states_.labels or self.features_.columns != self.states_.dimension):
            self._single = SingleFeed(self)
        return self

    def _one_row(self, state: Any, next_state: Any, given: dict[str, Any]) -> Transitions:
        columns = {name: [value] for name, value in given.items() if value is not None}
        if hasattr(self, "_agent"):
            space, actions = self.states_, self.actions_
        else:
            space, actions = (
                self._space_of_one(state),
                self._declared_actions(given.get("allowed", given.get("next_allowed"))),
            )
        ends = {}
        for name, value in (("state", state), ("next_state", next_state)):
            if name == "next_state" and given["terminated"]:
                value = state
            rows = space.encode(value, name)[0]
            if rows.shape[0] != 1:
                raise InputError(f"update takes one transition, but {name} has shape {np.shape(value)}.")
            ends[name] = space.decode(rows)
        return Transitions(**ends, **columns, states=space, actions=actions)

    def _space_of_one(self, state: Any) -> StateSpace:
        if hasattr(self.features, "states_"):
            return self.features.states_
        return StateSpace.unbounded(
            state.shape[-1:] if hasattr(state, "toarray") else checks.floats("state", state).shape
        )

    def _declared_actions(self, mask: Any) -> ActionSpace | None:
        if self.actions is not None:
            return ActionSpace(self.actions)
        if mask is not None:
            return ActionSpace(len(mask))
        if self._target() != codes.STATES:
            raise InputError(f"One step cannot tell {type(self).__name__} what actions there are. Give actions=.")
        return None

    def _accepted(self, data: Transitions) -> Transitions:
        """The data in this model's coding, once all of it is known to be usable."""
        if data.costs != self.costs_:
            if self.steps_ or self._replayer.holding:
                raise InputError(
                    f"This model has learned from {'costs' if self.costs_ else 'rewards'}; do not mix the two."
                )
            self.costs_ = data.costs
            if self.features_.linear:
                self._agent.store.write(-self._agent.store.read())
        data = data.recoded(self.states_, self.actions_)
        self.features_.check(data.coded.state)
        self.features_.check(data.coded.next_state, unused=data.terminated)
        return data

    def _take(self, data: Transitions) -> None:
        self.planned_, self.world_ = self._open_ended(), None
        self._resume()
        if data.next_allowed is not None or data.allowed is not None:
            self._agent.even.masked = self._agent.odd.masked = True
        columns = self._columns(data)
        if data.episode is not None:
            starts = np.concatenate(
                [[self.episode_ not in (None, data.episode[0])], data.episode[1:] != data.episode[:-1]]
            )
            columns["starts"] = starts
        self.episode_ = None if data.episode is None else data.episode[-1:].tolist()[0]
        width = max(numbers_a_row(rows, self.features_.sparse) for rows in (data.coded.state, data.coded.next_state))
        for part in chunks(len(data), width):
            self._run(make_feed(self, data, columns, part), data)
        explain.check_growth(self, lambda: data)

    def _open_ended(self) -> int | None:
        """Default rates that fell to zero with the end of a `learn` would learn nothing from more data."""
        given = any(isinstance(getattr(each, "rate", each), Schedule) for each in (self.step_size, self.exploration))
        return self.planned_ if given else None

    def _run(self, feed: Feed, data: Transitions) -> None:
        run, rows = self._feeder(feed), len(feed.reward)

        def advance(count: int) -> bool:
            self._agent.rule.reserve(self._agent.even.columns)
            if not run(feed.address, min(feed.position + count, rows), False):
                self._fail(data)
            return feed.position < rows

        paced(advance, first=256)

    def _feeder(self, feed: Feed) -> Any:
        if "_feed" not in vars(self):
            self._feed = self._replayer.bind("feed", feed, 0, False, nogil=True)
        return self._feed

    def _close(self, replayer: Replayer) -> bool:
        """End the episode that recorded data has left open."""
        replayer.agent.rule.reserve(replayer.agent.even.columns)
        return replayer.call("feed", make_feed(self, None, {}, slice(0)), 0, True)

    def _fail(self, data: Transitions | None = None) -> NoReturn:
        agent = self._agent
        fault, agent.fault = agent.fault, codes.SOUND
        if fault == codes.NO_FEATURES:
            for row in (agent.even, agent.odd):
                if not agent.encoder.call("run", row):
                    self.features_.refuse(row.state)
        if fault == codes.NOT_BINARY:
            raise InputError(NOT_BINARY)
        if fault == codes.DIVERGED:
            raise explain.divergence(self, self._rehearsal() if data is None else data)
        raise InputError(f"At step {agent.steps + 1:,} the action is not allowed, or no action is.")

    def _rehearsal(self) -> Transitions | None:
        """Experience to explain a failure by, if a simulator is at hand."""
        return explain.rehearsal(self, vars(self)["_problem"]) if "_problem" in vars(self) else None

    def _store(self) -> Store:
        """Monte Carlo and the forward view are read as if the open episode were cut here."""
        if not self._agent.rule.pending():
            return self._agent.store
        cache = self._quick
        if "closed" not in cache:
            closed = copy.deepcopy(self._replayer)
            closed.holding = False
            if not self._close(closed):
                raise explain.divergence(self, None)
            cache["closed"] = closed.agent.store
        return cache["closed"]
