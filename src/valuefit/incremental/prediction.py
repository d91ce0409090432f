"""Learning what a given policy is worth."""

from dataclasses import KW_ONLY, dataclass

from numpy.typing import ArrayLike

from valuefit.core.actions import ActionsLike
from valuefit.core.errors import unknown
from valuefit.core.transitions import Transitions
from valuefit.experience.collecting import Rollout
from valuefit.experience.policies import PolicyLike
from valuefit.experience.target_policy import next_probabilities, ratios
from valuefit.features.defaults import FeaturesLike
from valuefit.incremental.feeds import Columns
from valuefit.incremental.forward import WholeReturn
from valuefit.incremental.learner import IncrementalLearner
from valuefit.incremental.rules import Rule
from valuefit.incremental.schedules import Adaptive, Rate, Schedule
from valuefit.incremental.targets import ExpectedUnderPolicy, NextState, SampledWithRatio, Target


@dataclass(eq=False, repr=False)
class Predictor(IncrementalLearner):
    """`of="states"` learns V, and `of="actions"` learns Q.

    The policy is the one that made the data, unless there is a `target_policy` or the data carries `ratio`.
    """

    features: FeaturesLike | None = None
    _: KW_ONLY
    discount: float | None = None
    step_size: Rate | Adaptive | None = None
    trace_decay: float | None = None
    trace: str | None = None
    of: str = "states"
    target_policy: PolicyLike = None
    actions: ActionsLike | None = None
    initial_weights: ArrayLike | None = None
    seed: int | None = None

    safe_method = "GradientTD"
    default_steps = 1_000_000
    steps_at_once = 50_000

    @property
    def of_actions(self) -> bool:
        if self._learned:
            return self.actions_ is not None
        if self.of not in ("states", "actions"):
            raise unknown("value for of", self.of, ("states", "actions"))
        return self.of == "actions"

    def _target(self) -> Target:
        if not self.of_actions:
            return NextState()
        return SampledWithRatio() if self.target_policy is None else ExpectedUnderPolicy()

    def _default_rate(self) -> Rate:
        """The rate falls once each weight has had time to feel the horizon, slowly enough to reach the fixed point."""
        return Schedule(0.5, steps=10 * self._cells() * self._horizon(100), power=0.9)

    def _cells(self) -> float:
        """About how many separate things there are to learn."""
        features = self.features_
        cells = features.size_ / features.width_ if features.sparse else features.size_
        return min(cells * (1 if features.joint else features.actions_), 10_000)

    def _horizon(self, longest: float) -> float:
        """How many updates in a row it takes to pass a reward back. With no discount, a moderate guess."""
        discount, decay = self.discount_, self.trace_decay_
        horizon = (1 - discount * decay) / (1 - discount) if discount < 1 else 1 + 30 * (1 - decay)
        return min(max(horizon, 3), longest)

    def _needs_ratios(self) -> bool:
        """Whether the method is wrong without the behaviour's probabilities."""
        return not self.of_actions

    def _plain_columns(self) -> set[str] | None:
        return None if self.target_policy is not None else {"cost", "next_action" if self.of_actions else "ratio"}

    def _columns(self, data: Transitions) -> Columns:
        if self.target_policy is None:
            return {"ratio": data.ratio, "next_action": data.coded.next_action if data.ratio is None else None}
        following = next_probabilities(self.target_policy, data) if self.of_actions else None
        return {"ratio": ratios(self.target_policy, data, self._needs_ratios()), "next_probabilities": following}

    def _take_collected(self, data: Transitions, rollout: Rollout, first: int, start: int, end: int | None) -> None:
        self.planned_ = end
        super()._take_collected(data, rollout, first, start, end)
        self.history_.extend(rollout.history, first, start)


class TD(Predictor):
    """TD(λ): move each value towards the next reward plus the next value. TD(0) unless `trace_decay` is given."""


@dataclass(eq=False, repr=False, kw_only=True)
class MonteCarlo(Predictor):
    """Move each value towards the return that followed it. A cut episode is closed with its last state's value.

    Off-policy, with W the product of the ratios to come, `importance` is `"ordinary"` (the target is W G),
    `"weighted"` (the step is W times as large) or `"per-decision"` (each reward takes only the ratios before it).
    The default is per-decision, which long episodes need; a given step size gets the textbook's weighted form.
    """

    importance: str | None = None

    traces = ("forward",)
    only_decay = 1.0, "TD with trace='forward'"

    def _form(self) -> str:
        if self.importance is None:
            return "per-decision" if self._adapts else "weighted"
        if self.importance not in (forms := ("ordinary", "weighted", "per-decision")):
            raise unknown("importance", self.importance, forms)
        return self.importance

    def _rule(self) -> Rule:
        if self._form() == "per-decision":
            return super()._rule()
        adaptive = isinstance(self.step_size, Adaptive) or (self.step_size is None and not self._uses_adam)
        return WholeReturn.over(
            self.features_, weighted=self._form() == "weighted", of_states=not self.of_actions, adaptive=adaptive
        )

    def _needs_ratios(self) -> bool:
        return not self.of_actions or self._form() != "per-decision"
