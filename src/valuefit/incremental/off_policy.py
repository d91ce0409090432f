"""Learners that converge however the data was sampled."""

from typing import Any

from valuefit.core import checks
from valuefit.core.errors import unknown
from valuefit.incremental import agent as codes
from valuefit.incremental.control import Controller
from valuefit.incremental.gradients import Emphatic, Gradient, Residual
from valuefit.incremental.learner import Learner
from valuefit.incremental.prediction import Predictor
from valuefit.incremental.rules import Rule
from valuefit.incremental.signatures import extends

_HELPER_RATIOS = {"tdc": 10.0, "gtd2": 10.0, "tdrc": 1.0}
"""β / α for each variant, unless β is given."""


class _Helped(Learner):
    """What the gradient methods share."""

    traces = ("accumulating",)
    helped = True

    variant: str
    helper_step_size: float | None
    regularization: float

    def _rule(self) -> Rule:
        return Gradient(of_states=self._target() == codes.STATES)

    def _resume(self, planning: bool = False) -> None:
        if (variant := str(self.variant).lower()) not in _HELPER_RATIOS:
            raise unknown("variant", self.variant, _HELPER_RATIOS)
        super()._resume(planning)
        rule: Any = self._agent.rule
        rule.corrected = variant != "gtd2"
        rule.regularization = checks.number("regularization", self.regularization, 0) * (variant == "tdrc")
        if self.helper_step_size is None:
            rule.helper_ratio = _HELPER_RATIOS[variant]
        else:
            rule.helper_ratio, rule.helper_step_size = 0.0, checks.number("helper_step_size", self.helper_step_size, 0)


class GradientTD(_Helped, Predictor):
    """Finds TD's fixed point by descending the projected Bellman error.

    `variant` is `"tdc"`, `"gtd2"` or `"tdrc"`. `helper_step_size` is β, and `regularization` is TDRC's κ.
    """

    @extends(Predictor)
    def __init__(
        self,
        features: Any = None,
        *,
        variant: str = "tdc",
        helper_step_size: float | None = None,
        regularization: float = 1.0,
        **settings: Any,
    ) -> None:
        super().__init__(features, **settings)
        self.variant, self.helper_step_size, self.regularization = variant, helper_step_size, regularization


class GradientQ(_Helped, Controller):
    """Greedy-GQ: Q-learning that descends the projected Bellman error. A non-greedy action cuts the trace."""

    @extends(Controller)
    def __init__(
        self,
        features: Any = None,
        *,
        variant: str = "tdc",
        helper_step_size: float | None = None,
        regularization: float = 1.0,
        **settings: Any,
    ) -> None:
        super().__init__(features, **settings)
        self.variant, self.helper_step_size, self.regularization = variant, helper_step_size, regularization

    def _target(self) -> int:
        return codes.GREEDY


class EmphaticTD(Predictor):
    """TD(λ) that stresses the states that the target policy would go on to. It needs whole trajectories."""

    traces = ("accumulating",)

    def _rule(self) -> Rule:
        return Emphatic(of_states=self.of == "states")

    def _needs_ratios(self) -> bool:
        return True


class ResidualGradient(Predictor):
    """Descends the squared TD error. Its answer differs from TD's if transitions are random."""

    traces = ("accumulating",)

    def _rule(self) -> Rule:
        return Residual()

    def _only_decay(self) -> tuple[float, str]:
        return 0.0, "GradientTD"
