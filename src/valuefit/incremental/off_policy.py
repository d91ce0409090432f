"""Learners that converge however the data was sampled."""

from dataclasses import dataclass

from valuefit.core import checks
from valuefit.core.errors import unknown
from valuefit.incremental.control import Controller
from valuefit.incremental.gradients import GTD2, TDC, TDRC, Emphatic, Pace, Residual
from valuefit.incremental.learner import IncrementalLearner
from valuefit.incremental.prediction import Predictor
from valuefit.incremental.rules import Rule
from valuefit.incremental.schedules import Rate, Schedule
from valuefit.incremental.targets import Greedy, Target

_VARIANTS = {"tdc": TDC, "gtd2": GTD2, "tdrc": TDRC}


@dataclass(eq=False, repr=False, kw_only=True)
class _GradientMethod(IncrementalLearner):
    """What the gradient methods share: their three arguments, and how β is chosen."""

    variant: str | None = None
    helper_step_size: float | None = None
    regularization: float = 1.0

    traces = ("accumulating",)
    keeps_helper = True

    def _rule(self) -> Rule:
        variant, regularization = self._variant(), checks.number("regularization", self.regularization, 0)
        fields: dict[str, object] = {"regularization": regularization} if variant == "tdrc" else {}
        if self.helper_step_size is None:
            fields["helper_ratio"] = 1.0 if variant == "tdrc" or self._helper_adapts() else 10.0
        else:
            fields["helper_step_size"] = checks.number("helper_step_size", self.helper_step_size, 0)
        paced = variant == "tdc" and self._helper_adapts()
        return _VARIANTS[variant](of_states=not self.of_actions, paced=paced, pace=self._pace(), **fields)

    def _pace(self) -> Pace:
        return Pace(ratio=1.0)

    def _helper_adapts(self) -> bool:
        return self._adapts and self.helper_step_size is None and self.features_.linear

    def _variant(self) -> str:
        usual = "gtd2" if self._helper_adapts() and not self.controls else "tdc"
        if (variant := usual if self.variant is None else str(self.variant).lower()) not in _VARIANTS:
            raise unknown("variant", self.variant, _VARIANTS)
        return variant

    def _follows_td(self) -> bool:
        return self._variant() == "tdrc"

    def _likely_cause(self) -> str:
        if self._variant() == "tdrc":
            return "TDRC can be unstable where TD is: variant='gtd2' is not. Or steps overshoot."
        if self._variant() == "tdc" and not self._helper_adapts():
            return "TDC needs a helper_step_size well above its step_size: variant='gtd2' does not. Or steps overshoot."
        return super()._likely_cause()


class _Squared(Predictor):
    """A method that descends a squared Bellman error, whose slowest part fades with the square of the horizon."""

    def _default_rate(self) -> Rate:
        return Schedule(0.3, steps=10 * self._cells() * self._horizon(30) ** 2, power=0.9)


@dataclass(eq=False, repr=False)
class GradientTD(_GradientMethod, _Squared):
    """Finds TD's fixed point by descending the projected Bellman error.

    `variant` is `"tdc"`, `"gtd2"` or `"tdrc"`. The default is GTD2, which is stable however states are sampled;
    with a fixed step size or a network it is TDC. `helper_step_size` is β, by default 10 times a fixed α (α itself
    for TDRC), and `regularization` is TDRC's κ.
    """


@dataclass(eq=False, repr=False)
class GradientQ(_GradientMethod, Controller):
    """Greedy-GQ: Q-learning that descends the projected Bellman error. A non-greedy action cuts the trace.

    The arguments are those of `GradientTD`. By default β starts small, which learns about as fast as Q-learning,
    and rises as far as stability needs once a value is past what the rewards allow.
    """

    def _target(self) -> Target:
        return Greedy()

    def _pace(self) -> Pace:
        return Pace(ratio=0.02, allowance=1.5 / max(1 - self.discount_, 1e-3))


class EmphaticTD(Predictor):
    """TD(λ) that stresses the states that the target policy would go on to. It needs whole trajectories."""

    traces = ("accumulating",)

    def _rule(self) -> Rule:
        return Emphatic(of_states=not self.of_actions)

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
    only_decay = 0.0, "GradientTD"

    def _rule(self) -> Rule:
        return Residual()
