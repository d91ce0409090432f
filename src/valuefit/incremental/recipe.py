"""How an incremental learner's parameters become a compiled agent, and how that is saved."""

import math
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from valuefit.approximators.stores.nonlinear import NonlinearFeatures, NonlinearStore
from valuefit.approximators.stores.store import Store
from valuefit.approximators.weighted import WeightedModel, new_store
from valuefit.core import checks
from valuefit.core.archive import Entries
from valuefit.core.errors import InputError, unknown
from valuefit.core.jit.parts import Memory
from valuefit.core.random import Random, derive
from valuefit.experience.history import History
from valuefit.features.base import Features
from valuefit.features.defaults import for_incremental
from valuefit.incremental import defaults
from valuefit.incremental.agent import Actor, Agent
from valuefit.incremental.exploration import EpsilonGreedy
from valuefit.incremental.forward import Forward
from valuefit.incremental.guard import Guard
from valuefit.incremental.replayers import Replayer, ReplaySettings
from valuefit.incremental.rules import Accumulating, Replacing, Rule, TrueOnline
from valuefit.incremental.schedules import Adaptive, Curve, Rate, StepSize
from valuefit.incremental.step import Step
from valuefit.incremental.targets import Target
from valuefit.learning.learner import Learner
from valuefit.learning.task import Task

TRACES = ("accumulating", "replacing", "true-online", "forward")
NOT_BINARY = "Replacing traces need features that are all 0 or 1, such as Tiles or OneHot. Use accumulating."


class Recipe(Learner, WeightedModel):
    """A method is a recipe: a subclass gives its `_target` and its `_rule`."""

    fixed = ("features", "actions", "initial_weights", "trace", "of", "importance", "gradient")
    traces: ClassVar[tuple[str, ...]] = TRACES
    """The traces that this method can use."""
    only_decay: ClassVar[tuple[float, str] | None] = None
    """If the method is defined for one λ alone: that λ, and what to use for another."""
    keeps_helper: ClassVar[bool] = False
    """Whether the store keeps helper weights, for a gradient rule."""

    step_size: Rate | Adaptive | None
    trace_decay: float | None
    trace: str | None
    exploration: Rate | None = None
    initial_weights: ArrayLike | None

    trace_: str
    history_: History
    planned_: int | None = None
    """The step count at which the last `learn` was to end. Default schedules span it."""
    episode_: object = None
    """The episode of the last recorded row."""
    _agent: Agent
    _actor: Actor
    """What drivers bring experience to: the agent, or a replayer around it."""
    _replay: ReplaySettings | None = None
    _steps_to_come = 0
    """In a sweep, the steps of all the runs that will restart this learner. Their failures need no explaining."""
    _first_memory: Memory | None = None
    _outdated = False
    """Whether parameters have changed since the agent was last tuned to them."""

    # What a method supplies.

    def _target(self) -> Target:
        raise NotImplementedError

    def _rule(self) -> Rule:
        if self.trace_ == "forward":
            return Forward.over(self.features_)
        if self.trace_ == "true-online":
            return TrueOnline(old_values=np.zeros(self.features_.actions_))
        return Replacing() if self.trace_ == "replacing" else Accumulating()

    def _new_store(self) -> Store:
        """Zero weights for these features and actions, or a network's first ones."""
        return new_store(self.features_, 0 if self.features_.linear else derive(self.seed, 6), self.keeps_helper)

    def _default_trace(self) -> tuple[str, float]:
        return self.traces[0], 0.0

    def _default_rate(self) -> Rate:
        """Of the adaptive step size, for linear features."""
        raise NotImplementedError

    def _default_exploration(self) -> Rate:
        return 0.0

    def _default_features(self, task: Task) -> Features:
        return for_incremental(task.states, task.sample)

    @property
    def _adapts(self) -> bool:
        return self.step_size is None or isinstance(self.step_size, Adaptive)

    @property
    def _uses_adam(self) -> bool:
        return isinstance(self.features_, NonlinearFeatures) and self.features_.uses_adam(self.keeps_helper)

    @property
    def trace_decay_(self) -> float:
        """The λ in use."""
        return self._agent.step.trace_decay

    @property
    def steps_(self) -> int:  # type: ignore[override]
        return self._actor.steps if self._learned else 0

    # Building.

    def _settle(self, task: Task) -> None:
        super()._settle(task)
        self.trace_ = self._checked_trace()
        self._start()
        if self.trace not in (None, (rule := self._agent.rule).trace):
            raise InputError(f"{type(rule).__name__} is the rule of this learner, and has no {self.trace} traces.")

    def _start(self) -> None:
        self.history_ = History()
        self._build()
        store, guard = self._actor.store, self._agent.guard
        if self.initial_weights is not None:
            store.write(self._checked_weights("initial_weights", self.initial_weights, store.shape))
            guard.first_weight = np.abs(store.read()).max() if self.features_.linear else 0.0
        if isinstance(self.features_, NonlinearFeatures):
            guard.first_value = self.features_.first_value(store)
        self._actor.explorer.random.counter = derive(self.seed, 2)
        self._tune(self.planned_ or 1)  # the run's length may be still to come
        seeded = not self.features_.linear or type(self)._new_store is not Recipe._new_store or self._replay
        if self._steps_to_come and not seeded:
            self._first_memory = first = self._agent.memory()
            first["store"] |= {"weights": 0.0} if self.initial_weights is None else {}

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

    def _checked_decay(self, rule: Rule) -> float:
        """Replay takes single steps unless a trace is asked for."""
        if self.only_decay is not None:
            if self.trace_decay not in (None, self.only_decay[0]):
                raise InputError(f"This method is λ = {self.only_decay[0]:g}. For another, use {self.only_decay[1]}.")
            return self.only_decay[0]
        traced = rule.cacheable or rule.uses_decay()
        if self.trace_decay is None:
            return self._default_trace()[1] if traced and self._replay is None else 0.0
        if (decay := checks.number("trace_decay", self.trace_decay, 0, 1)) and not traced:
            raise InputError(f"trace_decay would change nothing: {type(rule).__name__} never reads step.decay.")
        return decay

    def _build(self, in_order: bool | None = None) -> None:
        features, outputs, rule = self.features_, self.features_.actions_, self._rule()
        shared = {
            "store": self._new_store(),
            "target": self._target(),
            "step_size": StepSize(rate=Curve()),
            "explorer": EpsilonGreedy(epsilon=Curve(), random=Random()),
        }

        def fields() -> dict[str, Any]:
            vectors = {name: np.zeros(outputs) for name in ("values", "next_values", "next_probabilities")}
            rows = {"even": features.row(), "odd": features.row()}
            return shared | rows | {"encoder": features.link(), "step": Step(next_ratio=1.0, **vectors)}

        self._actor = self._agent = agent = Agent(rule=rule, guard=Guard(linear=features.linear), **fields())
        if isinstance(agent.store, NonlinearStore):
            agent.store.step, agent.store.sign = agent.step, self.sign
        if self._replay is not None:
            in_order = self._checked_decay(rule) > 0 if in_order is None else in_order
            self._actor = self._replay.replayer(agent, fields(), in_order, derive(self.seed, 8))
        # Sparse states are packed, and the room for them grows with the fullest.
        self._actor.reserve(features.columns if features.columns == self.states_.dimension else 1)
        self._set_discount()
        self._unbind()

    def _set_discount(self) -> None:
        self._agent.discount = self._actor.discount = self.discount_
        self._agent.guard.horizon = 1 / (1 - self.discount_) if self.discount_ < 1 else math.inf

    def _unbind(self) -> None:
        """Drop whatever was compiled for the parts as they were."""
        self._forget()

    def _renew(self, keep: bool) -> None:
        """Make the target and the rule afresh from the parameters. With `keep`, they go on from the old ones."""
        for name, part in (("target", self._target()), ("rule", self._rule())):
            old = getattr(self._agent, name)
            if keep:
                part.recall(old.memory())
            setattr(self._agent, name, part)
            if part.numba_type() != old.numba_type():  # which also compiles any link in it
                self._unbind()
        self._actor.target = self._agent.target

    def _tune(self, planned: int | None) -> None:
        """Bring the agent in line with the parameters, for a run that is to end at step `planned`."""
        if self._outdated:
            self._renew(keep=True)
        agent, actor = self._agent, self._actor
        self._forget()
        if self.discount is not None:
            self.discount_ = checks.number("discount", self.discount, 0, 1)
        self._set_discount()
        agent.step.trace_decay = self._checked_decay(agent.rule)
        step_size = self._default_step_size() if self.step_size is None else self.step_size
        agent.step_size.adaptive = isinstance(step_size, Adaptive)
        rate = step_size.rate if isinstance(step_size, Adaptive) else step_size
        agent.step_size.rate.follow("step_size", rate, actor.steps, planned)
        exploration = self._default_exploration() if self.exploration is None else self.exploration
        agent.explorer.epsilon.follow("exploration", exploration, actor.steps, planned, highest=1)
        if self._replay is not None and isinstance(actor, Replayer):
            self._replay.tune(actor, self.planned_)
        actor.encode_recalled()
        self._outdated = False

    def _default_step_size(self) -> Rate | Adaptive:
        """Adam has its own scale. Any other step is scaled by the size of the features or the gradient."""
        planned = self.planned_
        if self.features_.linear:
            return Adaptive(defaults.falling(defaults.REPLAYED_RATE, planned) if self._replay else self._default_rate())
        if self._uses_adam:
            return defaults.falling(defaults.REPLAYED_ADAM_RATE if self._replay else defaults.ADAM_RATE, planned)
        return Adaptive(defaults.falling(defaults.GRADIENT_RATE, planned))

    def set_params(self, **parameters: Any) -> Self:
        """Change arguments. Rates take effect at once. Another of `features`, `trace` or `of` needs a new `fit`."""
        super().set_params(**parameters)
        self._outdated = True
        self._forget()
        return self

    def _restart(self, seed: int) -> None:
        """Become a new learner with this seed and the present features. In a sweep that seldom builds anything."""
        self.seed, self.planned_, self.episode_ = seed, None, None
        if self._first_memory is None:
            self._start()
            return
        self.history_ = History()
        self._agent.recall(self._first_memory | {"random": derive(seed, 2)})
        if self._outdated or not type(self).__module__.startswith("valuefit."):
            self._renew(keep=False)
        self._outdated = False

    # Saving.

    def _entries(self) -> Entries:
        agent: Memory = self._agent.memory()
        entries = {"weights": agent["store"].pop("weights"), "steps": self.steps_, "trace_decay": self.trace_decay_}
        if self._replay is not None:
            entries["replay"] = self._replay.sizes() | self._actor.memory()
        return entries | {"agent": agent}

    def _restore(self, entries: Entries) -> None:
        weights, decay, agent, replay, _ = (
            entries.pop(name, None) for name in ("weights", "trace_decay", "agent", "replay", "steps")
        )
        super()._restore(entries)
        self._replay = replay and ReplaySettings.checked(replay)
        self._build(replay and replay["in_order"])
        if replay:
            self._actor.recall(replay)
        self._agent.recall(agent | {"store": agent["store"] | {"weights": weights}})
        self._agent.step.trace_decay = decay
