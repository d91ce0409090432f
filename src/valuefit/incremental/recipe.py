"""How an incremental learner's parameters become a compiled agent, and how that is saved."""

import math
from typing import Any, ClassVar, Self

import numpy as np

from valuefit.approximators.stores.helper_weights import with_helper
from valuefit.approximators.stores.store import Store
from valuefit.approximators.weighted import WeightedModel, new_store
from valuefit.core import checks
from valuefit.core.actions import ActionSpace
from valuefit.core.errors import InputError, unknown
from valuefit.core.random import Random, derive
from valuefit.core.states import StateSpace
from valuefit.experience.history import History
from valuefit.features import defaults
from valuefit.features.base import Features
from valuefit.incremental import agent as codes
from valuefit.incremental import nonlinear_defaults
from valuefit.incremental.agent import Agent
from valuefit.incremental.drivers import Replayer
from valuefit.incremental.exploration import EpsilonGreedy
from valuefit.incremental.forward import Forward
from valuefit.incremental.guard import Guard
from valuefit.incremental.rules import Backward, Rule, Step, TrueOnline
from valuefit.incremental.schedules import Adaptive, Curve, StepSize

TRACES = ("accumulating", "replacing", "true-online", "forward")
NOT_BINARY = "Replacing traces need features that are all 0 or 1, such as Tiles or OneHot. Use accumulating."


class Recipe(WeightedModel):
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

    # What it has learned.

    @property
    def trace_decay_(self) -> float:
        """The λ in use."""
        return self._agent.step.trace_decay

    @property
    def steps_(self) -> int:
        """How many transitions have been learned from."""
        return self._agent.steps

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
            features = defaults.as_features(self.features)
        if getattr(self, "_stepwise", False) and (features is None or features.needs_sample(states)):
            if features is None and not defaults.already_features(states, sample):
                raise InputError(
                    "One step cannot tell what features suit. Give some, such as Tiles(low=..., high=...)."
                )
            sample = sample if features is None else None
        features = features or defaults.for_incremental(states, sample)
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
            raise InputError(NOT_BINARY)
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

    # Saving.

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
