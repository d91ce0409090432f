"""Learners that converge however the data was sampled."""

from typing import Any

from valuefit.core import checks
from valuefit.core.errors import unknown
from valuefit.incremental import agent as codes
from valuefit.incremental.control import Controller
from valuefit.incremental.gradients import Emphatic, Gradient, Pace, Residual
from valuefit.incremental.learner import Learner
from valuefit.incremental.prediction import Predictor
from valuefit.incremental.rules import Rule
from valuefit.incremental.schedules import Adaptive, Schedule
from valuefit.incremental.signatures import extends

_VARIANTS = ("tdc", "gtd2", "tdrc")


class _Helped(Learner):
    """What the gradient methods share: their three arguments, and how β is chosen."""

    traces = ("accumulating",)
    helped = True

    variant: str | None
    helper_step_size: float | None
    regularization: float

    def _rule(self) -> Rule:
        return Gradient(of_states=self._target() == codes.STATES, pace=self._pace())

    def _pace(self) -> Pace:
        return Pace(ratio=1.0)

    def _adapts(self) -> bool:
        adaptive = self.step_size is None or isinstance(self.step_size, Adaptive)
        return adaptive and self.helper_step_size is None and self.features_.linear

    def _default_variant(self) -> str:
        return "tdc"

    def _variant(self) -> str:
        if (variant := self._default_variant() if self.variant is None else str(self.variant).lower()) not in _VARIANTS:
            raise unknown("variant", self.variant, _VARIANTS)
        return variant

    def _resume(self, planning: bool = False) -> None:
        super()._resume(planning)
        rule: Any = self._agent.rule
        variant = self._variant()
        rule.corrected, rule.paced = variant != "gtd2", variant == "tdc" and self._adapts()
        rule.regularization = checks.number("regularization", self.regularization, 0) * (variant == "tdrc")
        if self.helper_step_size is None:
            rule.helper_ratio = 1.0 if variant == "tdrc" or self._adapts() else 10.0
        else:
            rule.helper_ratio, rule.helper_step_size = 0.0, checks.number("helper_step_size", self.helper_step_size, 0)

    def _follows_td(self) -> bool:
        return self._variant() == "tdrc"

    def _likely_cause(self) -> str:
        if self._variant() == "tdrc":
            return "TDRC can be unstable where TD is: variant='gtd2' is not. Or steps overshoot."
        if self._variant() == "tdc" and not self._adapts():
            return "TDC needs a helper_step_size well above its step_size: variant='gtd2' does not. Or steps overshoot."
        return super()._likely_cause()


class _Squared(Predictor):
    """A method that descends a squared Bellman error, whose slowest part fades with the square of the horizon."""

    def _default_step_size(self) -> Adaptive:
        return Adaptive(Schedule(0.3, steps=10 * self._cells() * self._horizon(30) ** 2, power=0.9))


class GradientTD(_Helped, _Squared):
    """Finds TD's fixed point by descending the projected Bellman error.

    `variant` is `"tdc"`, `"gtd2"` or `"tdrc"`. The default is GTD2, which is stable however states are sampled;
    with a fixed step size or a network it is TDC. `helper_step_size` is β, by default 10 times a fixed α (α itself
    for TDRC), and `regularization` is TDRC's κ.
    """

    @extends(Predictor)
    def __init__(
        self,
        features: Any = None,
        *,
        variant: str | None = None,
        helper_step_size: float | None = None,
        regularization: float = 1.0,
        **settings: Any,
    ) -> None:
        super().__init__(features, **settings)
        self.variant, self.helper_step_size, self.regularization = variant, helper_step_size, regularization

    def _default_variant(self) -> str:
        return "gtd2" if self._adapts() else "tdc"


class GradientQ(_Helped, Controller):
    """Greedy-GQ: Q-learning that descends the projected Bellman error. A non-greedy action cuts the trace.

    The arguments are those of `GradientTD`. By default β starts small, which learns about as fast as Q-learning,
    and rises as far as stability needs once a value is past what the rewards allow.
    """

    @extends(Controller)
    def __init__(
        self,
        features: Any = None,
        *,
        variant: str | None = None,
        helper_step_size: float | None = None,
        regularization: float = 1.0,
        **settings: Any,
    ) -> None:
        super().__init__(features, **settings)
        self.variant, self.helper_step_size, self.regularization = variant, helper_step_size, regularization

    def _target(self) -> int:
        return codes.GREEDY

    def _pace(self) -> Pace:
        return Pace(ratio=0.02, allowance=1.5 / max(1 - self.discount_, 1e-3))


class EmphaticTD(Predictor):
    """TD(λ) that stresses the states that the target policy would go on to. It needs whole trajectories."""

    traces = ("accumulating",)

    def _rule(self) -> Rule:
        return Emphatic(of_states=self.of == "states")

    def _needs_ratios(self) -> bool:
        return True

    def _follows_td(self) -> bool:
        return False

    def _likely_cause(self) -> str:
        return (
            "Emphasis needs whole trajectories and moderate ratios, and GradientTD needs neither. Or steps overshoot."
        )


class ResidualGradient(_Squared):
    """Descends the squared TD error. Its answer differs from TD's if transitions are random."""

    traces = ("accumulating",)

    def _rule(self) -> Rule:
        return Residual()

    def _only_decay(self) -> tuple[float, str]:
        return 0.0, "GradientTD"
