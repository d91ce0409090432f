"""A diagnosis: its figures, and the sentences that they add up to."""

import dataclasses
import math
from typing import Any

import numpy as np

from valuefit.core.arrays import Ints

RARE = 5
"""A feature that is active in fewer rows than this is rare."""
_FRAGILE = 5
"""How many times the on-policy sensitivity counts as near a pole."""
_ILL_CONDITIONED = 1e6
_EXTREME_RATIO = 50
_FEW_EFFECTIVE = 0.05


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Diagnosis:
    """What `diagnose` found. It prints as prose. Features are numbered as the weights are, flattened."""

    stable: bool
    """Whether expected TD converges at a small enough step size, for this model or this very data."""
    conclusive: bool
    """Whether the sample is large enough to say the same of more data. A model always is."""
    eigenvalue: float
    """The largest real part among the eigenvalues that matter. Positive means unstable."""
    standard_error: float | None
    eigenvalues: Any
    """Of the expected update −A, largest real part first. Each redundant or inactive feature adds a harmless 0."""
    step_size_limit: float
    """From this α, even the expected update diverges."""
    safe_step_size: float | None
    """Half that, or less if single steps would overshoot. None if no α is stable."""
    size: int
    rank: int
    condition: float
    """Of the independent features' Gram matrix, with each at unit root mean square."""
    never_active: Ints
    rarely_active: Ints
    bootstrapped_only: Ints
    """The features that are never active in a state, yet are in a next state."""
    sensitivity: float
    """How many times over the fixed point repeats a Bellman error, at worst."""
    on_policy_sensitivity: float
    """The most that on-policy sampling would allow."""
    of: str = "states"
    rows: int | None = None
    on_policy: bool = False
    largest_ratio: float | None = None
    effective_rows: float | None = None
    """How many equally weighted rows the ratios are worth."""
    value_error: float | None = None
    best_value_error: float | None = None
    """For a model, the root-mean-square errors of the fixed point and of the best fit."""

    @property
    def sensitive(self) -> bool:
        """Whether the fixed point is near a pole."""
        return bool(self.sensitivity > _FRAGILE * self.on_policy_sensitivity)

    @property
    def verdict(self) -> str:
        return "cannot tell" if not self.conclusive else "stable" if self.stable else "unstable"

    def summary(self) -> str:
        """Whether TD is stable, and why."""
        where = "in this model" if self.rows is None else "on this data"
        value = f"{self.eigenvalue:+.3g}" + (f" ± {self.standard_error:.1g}" if self.standard_error else "")
        if not self.conclusive:
            return (
                f"The sample is too small to tell whether TD is stable. On these {self.rows:,} rows alone the expected "
                f"update {'shrinks' if self.stable else 'does not shrink'} errors, with eigenvalue {value}, but more "
                "data could change the sign."
            )
        if self.stable:
            return (
                f"TD is stable {where}: the expected update shrinks every error, the slowest with eigenvalue {value}."
            )
        if self.eigenvalue == 0:
            return (
                f"TD does not converge {where}: the expected update has eigenvalue 0, so nothing pulls an error back "
                "in one direction. That happens at discount 1 if episodes do not end, and at the edge of divergence."
            )
        return (
            f"TD is unstable {where}, at any step size: the expected update has eigenvalue {value}, because "
            f"{'states' if self.of == 'states' else 'states and actions'} are not sampled as the target policy "
            "visits them."
        )

    def advice(self) -> str:
        """What to use."""
        methods = "GradientTD and LSTD" if self.of == "states" else "GradientQ, GradientTD and LSTDQ"
        if self.sensitive:
            return (
                f"{methods} would find the same fragile answer. Use MonteCarlo or LSMC, a larger trace_decay, or "
                "EmphaticTD on whole trajectories; or sample nearer to the target policy."
            )
        if not self.stable:
            return f"{methods} converge here."
        assert self.safe_step_size is not None
        steps = 1 / (self.safe_step_size * -self.eigenvalue)
        return (
            f"A safe step size is {self.safe_step_size:.3g}; from {self.step_size_limit:.3g} even the expected update "
            f"diverges. At the safe one, the slowest error shrinks e-fold in about {steps:.3g} steps."
            + (f" {methods} converge whichever the sign is." if not self.conclusive else "")
        )

    @property
    def warnings(self) -> list[str]:
        """What makes the answer doubtful, even if TD is stable."""
        found = []
        if self.sensitive:
            found.append(
                f"The fixed point is sensitive, near a pole: it repeats a Bellman error {self.sensitivity:.3g} times "
                f"over, where on-policy sampling allows {self.on_policy_sensitivity:.3g}. A small change in the "
                "sampling moves it far, so a method can converge and still be wrong."
            )
        if len(self.bootstrapped_only):
            found.append(
                f"Active in next states only, so relied on but never learned: {_named(self.bootstrapped_only)}. "
                "The answer depends on the initial weights there."
            )
        if len(self.rarely_active):
            found.append(f"Rarely active, in under {RARE} rows: {_named(self.rarely_active)}.")
        if self.condition > _ILL_CONDITIONED:
            found.append(
                f"The features are nearly redundant (condition number {self.condition:.2g}), so incremental methods "
                "will be slow. Use fewer or less alike ones, or least squares."
            )
        few = self.effective_rows is not None and self.effective_rows < _FEW_EFFECTIVE * (self.rows or 0)
        if few or (self.largest_ratio or 0) > _EXTREME_RATIO:
            worth = f", and the rows are worth {self.effective_rows:,.0f} equally weighted ones" if self.rows else ""
            found.append(
                f"Importance ratios are extreme: the largest is {self.largest_ratio:.3g}{worth}. "
                "Learning Q with of='actions' needs no ratios."
            )
        return found

    def _features(self) -> str:
        idle = len(self.never_active)
        text = f"The features have rank {self.rank:,} of {self.size:,}, and condition number {self.condition:.3g}."
        text += f" Redundant, which is harmless: {spare:,}." if (spare := self.size - idle - self.rank) else ""
        return text + (f" Never active: {_named(self.never_active)}." if idle else "")

    def _fixed_point(self) -> list[str]:
        lines = []
        if not self.sensitive and math.isfinite(self.sensitivity):
            lines.append(f"The fixed point repeats a Bellman error at most {self.sensitivity:.3g} times over.")
        if self.value_error is not None and math.isfinite(self.sensitivity):
            lines.append(
                f"The fixed point's root-mean-square error is {self.value_error:.3g}, and the best fit's is "
                f"{self.best_value_error:.3g}."
            )
        return lines

    def __str__(self) -> str:
        warnings = [f"Warning: {each}" for each in self.warnings]
        return "\n".join([self.summary(), *warnings, self.advice(), self._features(), *self._fixed_point()])

    __repr__ = __str__

    def as_dict(self) -> dict[str, Any]:
        """Plain values for JSON. `eigenvalues` has the real parts, and `imaginary_parts` the rest."""
        fields = {name: each.tolist() if isinstance(each, np.ndarray) else each for name, each in vars(self).items()}
        parts = {"eigenvalues": self.eigenvalues.real.tolist(), "imaginary_parts": self.eigenvalues.imag.tolist()}
        words = {"verdict": self.verdict, "sensitive": self.sensitive, "warnings": self.warnings, "text": str(self)}
        return fields | parts | words


def _named(features: Ints) -> str:
    listed = ", ".join(map(str, features[:8])) + (f" and {len(features) - 8:,} more" if len(features) > 8 else "")
    return f"feature{'s' * (len(features) > 1)} {listed}"
