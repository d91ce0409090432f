"""What incremental learners share: building an agent, learning from arrays, failing safely, and saving."""

import copy
import math
from typing import Any, ClassVar, NoReturn, Self

import numpy as np

from valuefit.approximators.helped import with_helper
from valuefit.approximators.model import chunks, numbers_a_row
from valuefit.approximators.store import Store
from valuefit.approximators.weighted import WeightedModel, new_store
from valuefit.core import checks
from valuefit.core.actions import ActionSpace
from valuefit.core.errors import DivergenceError, InputError, unknown
from valuefit.core.pacing import paced
from valuefit.core.random import Random, derive
from valuefit.core.states import StateSpace
from valuefit.core.transitions import Transitions
from valuefit.experience.history import History
from valuefit.features import choice
from valuefit.features.base import Features
from valuefit.incremental import agent as codes
from valuefit.incremental import explain, nonlinear_defaults
from valuefit.incremental.agent import Agent
from valuefit.incremental.drivers import Feed, Replayer
from valuefit.incremental.exploration import EpsilonGreedy
from valuefit.incremental.feeds import SingleFeed, make_feed
from valuefit.incremental.forward import Forward
from valuefit.incremental.guard import Guard
from valuefit.incremental.rules import Backward, Rule, Step, TrueOnline
from valuefit.incremental.schedules import Adaptive, Curve, Schedule, StepSize

TRACES = ("accumulating", "replacing", "true-online", "forward")


class Learner(WeightedModel):
    """A method is a recipe: a subclass says what the next state is worth (`_target`) and gives its `_rule`."""

    traces: ClassVar[tuple[str, ...]] = TRACES
    """The traces that this method can use."""
    helped: ClassVar[bool] = False
    """Whether the store keeps helper weights, for a gradient rule."""

    features: Any
    discount: Any
    step_size: Any
    trace_decay: Any = None
    trace: Any = None
    exploration: Any = None
    actions: Any
    initial_weights: Any
    seed: Any

    discount_: float
    trace_: str
    history_: History
    planned_: int | None
    """The step count at which the last `learn` was to end. Default schedules span it."""
    _agent: Agent
    _replayer: Replayer

    # What a method supplies.

    def _target(self) -> int:
        raise NotImplementedError

    def _rule(self) -> Rule:
        if self.trace_ == "forward":
            return Forward.over(self.features_)
        if self.trace_ == "true-online":
            return TrueOnline(old_values=np.zeros(self.features_.actions_))
        return Backward(replacing=self.trace_ == "replacing")

    def _new_store(self) -> Store:
        if not self.features_.linear:
            return self.features_.store(seed=derive(self.seed, 6), helper=self.helped)  # type: ignore[attr-defined]
        return with_helper(new_store(self.features_)) if self.helped else new_store(self.features_)

    def _only_decay(self) -> tuple[float, str] | None:
        """If the method is defined for one λ alone: that λ, and what to use for another."""
        return None

    def _default_trace(self) -> tuple[str, float]:
        return self.traces[0], 0.0

    def _default_step_size(self) -> Adaptive:
        raise NotImplementedError

    def _default_exploration(self) -> Any:
        return 0.0

    def _default_discount(self) -> float | None:
        return None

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

    # Learning.

    @property
    def trace_decay_(self) -> float:
        """The λ in use."""
        return self._agent.step.trace_decay

    @property
    def steps_(self) -> int:
        """How many transitions have been learned from."""
        return self._agent.steps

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
        if not (self.trace_ == "forward" or self.states_.labels or self.features_.columns != self.states_.dimension):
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
            raise InputError(_NOT_BINARY)
        if fault == codes.DIVERGED:
            raise explain.divergence(self, self._rehearsal() if data is None else data)
        raise InputError(f"At step {agent.steps + 1:,} the action is not allowed, or no action is.")

    def _rehearsal(self) -> Transitions | None:
        """Experience to explain a failure by, if a simulator is at hand."""
        return explain.rehearsal(self, vars(self)["_problem"]) if "_problem" in vars(self) else None

    # Building.

    def _begin_safely(self, *settings: Any) -> None:
        """`_begin`, leaving the learner as it was made if that fails."""
        try:
            self._begin(*settings)
        except BaseException:
            self._reset()
            raise

    def _begin(
        self, states: StateSpace, actions: ActionSpace | None, costs: bool, sample: Any, discount: float | None = None,
        features: Features | None = None,
    ) -> None:  # fmt: skip
        """Settle features and defaults, and make the agent. `discount` and `features` are the problem's own."""
        discount = next((each for each in (self.discount, discount) if each is not None), None)
        if discount is None and (discount := self._default_discount()) is None:
            raise InputError(f"{type(self).__name__} needs discount= here: it is part of the question.")
        if self.actions is not None:
            actions = ActionSpace(self.actions)
        self.actions_ = None if self._target() == codes.STATES else actions
        if self.features is not None:
            features = choice.as_features(self.features)
        if getattr(self, "_stepwise", False) and (features is None or features.needs_sample(states)):
            if features is None and not choice.already_features(states, sample):
                raise InputError(
                    "One step cannot tell what features suit. Give some, such as Tiles(low=..., high=...)."
                )
            sample = sample if features is None else None
        features = features or choice.choose(states, sample)
        if features.joint and self.actions_ is None:
            raise InputError("Joint features describe actions, so they cannot give V. Use of='actions'.")
        self.features_ = features.fitted(states, sample, len(self.actions_ or [0]))
        self.states_, self.costs_, self.discount_ = states, costs, checks.number("discount", discount, 0, 1)
        self.trace_ = self._checked_trace()
        self.history_, self.planned_, self.world_, self.episode_ = History(), None, None, None
        self._build()
        store, guard = self._agent.store, self._agent.guard
        if self.initial_weights is not None:
            store.write(self._checked_weights("initial_weights", self.initial_weights, store.read().shape))
            guard.first_weight = np.abs(store.read()).max() * self.features_.linear
        if not self.features_.linear:
            guard.first_value = self.features_.first_value(store)  # type: ignore[attr-defined]
        self._agent.explorer.random.counter = derive(self.seed, 2)
        self._resume(planning=True)

    def _checked_trace(self) -> str:
        trace, features = self._default_trace()[0] if self.trace is None else self.trace, self.features_
        if trace not in TRACES:
            raise unknown("trace", trace, TRACES)
        if trace not in self.traces:
            raise InputError(f"{type(self).__name__} cannot use {trace} traces. It can use: {', '.join(self.traces)}.")
        if trace in ("replacing", "true-online") and not features.linear:
            raise InputError(f"{trace} traces are for linear features only. Use accumulating or forward.")
        if trace == "replacing" and not all(each.binary or each.may_be_binary for each in features.members()):
            raise InputError(_NOT_BINARY)
        return trace

    def _checked_decay(self) -> float:
        if (only := self._only_decay()) is not None:
            if self.trace_decay not in (None, only[0]):
                raise InputError(f"This method is λ = {only[0]:g}. For another trace_decay, use {only[1]}.")
            return only[0]
        default = self._default_trace()[1] if self.features_.linear else nonlinear_defaults.trace_decay(self)
        return checks.number("trace_decay", default if self.trace_decay is None else self.trace_decay, 0, 1)

    def _build(self) -> None:
        features, outputs = self.features_, self.features_.actions_
        self._agent = Agent(
            encoder=features.link(),
            store=self._new_store(),
            rule=self._rule(),
            step_size=StepSize(rate=Curve()),
            explorer=EpsilonGreedy(epsilon=Curve(), random=Random()),
            guard=Guard(linear=features.linear),
            step=Step(next_chances=np.zeros(outputs), next_values=np.zeros(outputs)),
            even=features.row(),
            odd=features.row(),
            values=np.zeros(outputs),
            target=self._target(),
        )
        if not features.linear:
            self._agent.store.step = self._agent.step  # type: ignore[attr-defined]  # Adam reads α
        self._replayer = Replayer(agent=self._agent, row=features.row())
        if features.columns != self.states_.dimension:
            self._agent.even.columns = self._agent.odd.columns = 1  # grows with the fullest sparse state
        self._replayer.row.masked = True

    def _resume(self, planning: bool = False) -> None:
        """Bring the agent in line with the parameters. While `planning`, the run's length may be still to come."""
        agent = self._agent
        planned = self.planned_ if self.planned_ is not None or not planning else 1
        self._forget()
        vars(self).pop("_single", None)
        if self.discount is not None:
            self.discount_ = checks.number("discount", self.discount, 0, 1)
        agent.discount = self.discount_
        if not self.features_.linear:
            agent.store.sign = self.sign  # type: ignore[attr-defined]  # negated weights would not negate the values
        agent.guard.horizon = 1 / (1 - self.discount_) if self.discount_ < 1 else math.inf
        agent.step.trace_decay = self._checked_decay()
        if (step_size := self.step_size) is None:
            step_size = self._default_step_size() if self.features_.linear else nonlinear_defaults.step_size(self)
        agent.step_size.adaptive = isinstance(step_size, Adaptive)
        agent.step_size.rate.follow("step_size", getattr(step_size, "rate", step_size), agent.steps, planned)
        exploration = self._default_exploration() if self.exploration is None else self.exploration
        agent.explorer.epsilon.follow("exploration", exploration, agent.steps, planned, highest=1)

    def _reset(self) -> None:
        self.__dict__ = vars(type(self)(**self.get_params()))

    def set_params(self, **parameters: Any) -> Self:
        """Change the constructor's arguments. Rates take effect at once; features and trace at the next `fit`."""
        vars(self).pop("_single", None)
        return super().set_params(**parameters)

    # Reading and saving.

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

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state | {"machine": self._replayer.snapshot()} if hasattr(self, "_agent") else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({name: value for name, value in state.items() if name != "machine"})
        if "machine" not in state:
            return
        self._build()
        self._forget()
        agent, saved = self._agent, state["machine"]["agent"]
        agent.rule.reserve(saved["even"]["columns"], like=saved["rule"])
        self._replayer.restore(state["machine"])
        features, step = self.features_, agent.step
        rows_sound = all(
            row.sound(features.size_, features.row()) for row in (agent.even, agent.odd, self._replayer.row)
        )
        actions_sound = 0 <= step.action < features.actions_ and step.next_action < features.actions_
        if not (rows_sound and actions_sound and agent.store.sound() and agent.rule.sound(features.actions_)):
            raise InputError("the learner's state in it is not consistent.")


_NOT_BINARY = "Replacing traces need features that are all 0 or 1, such as Tiles or OneHot. Use accumulating."
