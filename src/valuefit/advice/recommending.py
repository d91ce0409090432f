"""From a log to a policy, with an estimate of its worth from episodes that played no part in making it."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from valuefit.advice import choosing, describing
from valuefit.advice.candidates import Candidate, candidates
from valuefit.advice.choosing import Trial
from valuefit.advice.forecasting import forecast
from valuefit.advice.learning import Learner, choices
from valuefit.advice.policy import SupportedPolicy
from valuefit.core import checks
from valuefit.core.errors import InputError
from valuefit.core.estimate import Estimate
from valuefit.core.files import PathLike
from valuefit.core.random import derive
from valuefit.core.transitions import Transitions
from valuefit.evaluation.logged import Comparison, compare
from valuefit.evaluation.sample import Sample
from valuefit.evaluation.scores import Score
from valuefit.features.defaults import as_features

_HELD_OUT = 0.4
_SHARE_CHOOSING = 0.7
_SHOWN_RULES = 20
_MOST_NUMBERS = 3_000_000
"""Rows times columns, in a regression over quantities."""
_AMPLE_ROWS, _AMPLE_A_CELL = 250_000, 200
"""A policy that was fitted to so many rows, and so many for each cell, would gain little from a refit."""


@dataclasses.dataclass(frozen=True)
class Advice:
    """A `policy`, its `value` beside `current` practice, the `gain` and a `verdict`. Printing it tells all that.

    The figures are those of `tested`, which was fitted without the held-out episodes. `policy` is the same method
    fitted to the whole log, if `refit` is true. `trials` are the candidates that `chosen` was picked from.
    """

    policy: SupportedPolicy
    tested: SupportedPolicy
    comparison: Comparison
    chosen: Candidate
    trials: list[Trial]
    split: dict[str, Any]
    counts: Any

    @property
    def value(self) -> Estimate:
        return self.comparison.value

    @property
    def current(self) -> Estimate:
        return self.comparison.current

    @property
    def gain(self) -> Estimate:
        return self.comparison.gain

    @property
    def verdict(self) -> str:
        return self.comparison.verdict

    @property
    def refit(self) -> bool:
        return self.policy is not self.tested

    @property
    def method(self) -> str:
        return f"Method: {self.chosen}; one of {len(self.trials)} candidates."

    def report(self, path: PathLike) -> None:
        """Write one self-contained HTML page."""
        from valuefit.advice.report import write_advice

        write_advice(self, path)

    def as_dict(self) -> dict[str, Any]:
        return self.comparison.as_dict() | {
            "discount": self.policy.discount_,
            "refit": self.refit,
            "split": self.split,
            "counts": self.counts and self.counts.as_dict(),
            "method": str(self.chosen),
            "candidates": [each.as_dict() for each in self.trials],
            "coverage": describing.coverage(self.policy),
            "policy": [each.as_dict() for each in describing.rules(self.policy, describing.MOST_RULES)[0]],
        }

    def __str__(self) -> str:
        read = [str(self.counts)] if self.counts else []
        return "\n\n".join([*read, describing.text(self.policy, _SHOWN_RULES), self.method, str(self.comparison)])


def recommend(
    data: Transitions,
    *,
    discount: Any,
    approximator: str | None = None,
    features: Any = None,
    refit: bool = True,
    seed: int | None = 0,
    callback: Callable[[float, str], Any] | None = None,
) -> Any:
    """Choose, fit and check a policy from a log, as `Advice`. With no actions, a `Forecast` of its signals.

    40% of the episodes are held out for the final figures. Method, features, regularisation and support are
    chosen by cross-validation within the rest. `approximator` limits the choice to table, linear, network, tree,
    extra-trees, boosting or neighbors, and `features` are your own. Without `refit`, the policy is the very one
    that was tested. `callback(share, doing)` follows the progress.
    """
    if isinstance(data, Transitions) and data.coded.action is None:
        if approximator not in (None, "linear") or features is not None:
            raise InputError("With no action column, signals are forecast by least squares on features of their own.")
        return forecast(data, discount, refit)
    sample = Sample.of(data, discount)
    if len(sample.units) < 2:
        raise InputError("One row is too few: some rows must be fitted to, and others held out.")
    seed = derive(None if seed is None else checks.whole("seed", seed, low=0)) % 2**32
    step, labels = callback or (lambda share, doing: None), int(sample.labelled.sum())
    own = None if features is None else as_features(features)
    listed = candidates(approximator, own, len(sample.labelled) - labels, labels)

    units = np.random.default_rng(seed).permutation(sample.units)
    if sample.blocked:  # the first state may never come again, so its block must be among those that give the value
        units = np.append(0, units[units != 0])
    count = max(round(_HELD_OUT * len(units)), 1)
    most = (
        len(units) if sample.labelled.all() else len(units) * _MOST_NUMBERS // len(sample) // (len(sample.labelled) + 1)
    )
    fitted, count = units[count:][: max(most, 1)], min(count, max(most, 1))
    learning, held = sample.only(fitted), sample.only(units[:count])
    trials = choosing.tried(listed, learning, data, seed, lambda share, doing: step(_SHARE_CHOOSING * share, doing))
    chosen = choosing.best(trials)

    step(_SHARE_CHOOSING, f"fitting {chosen}")
    policy = tested = Learner(learning, data, seed).fit(chosen)
    shift, unit = 0.0, sample.unit_name
    ample = not sample.labelled.all() and len(learning) >= max(_AMPLE_ROWS, _AMPLE_A_CELL * len(tested.cells_))
    del learning
    note = (
        f"The figures come from {count:,} of the {len(units):,} {unit}, which were used neither to fit nor to choose."
    )
    if refit and not ample and most >= len(units):
        policy, shift = _refitted(tested, chosen, Learner(sample, data, seed))
    if count + len(fitted) < len(units):
        note += f" To bound memory, {len(fitted):,} others were fitted to, and the rest left out."
    if policy is not tested:
        note += f" The policy is a refit to all {unit}; the intervals are stretched to allow for what that changed."
    policy.fitted_on_ = tested.fitted_on_ = sample.digest

    step(0.9, f"valuing it on held-out {unit}")
    comparison = compare(held, choices(tested, held), data.costs, shift=shift)
    comparison = dataclasses.replace(comparison, notes=(note, *comparison.notes))
    split = {"unit": unit, "fitted": len(fitted), "held_out": count}
    return Advice(policy, tested, comparison, chosen, trials, split, getattr(data, "counts", None))


def _refitted(tested: SupportedPolicy, chosen: Candidate, learner: Learner) -> tuple[SupportedPolicy, float]:
    """The method fitted to the whole log, and how much better that looks there. If it is plainly worse, `tested`."""
    sample, policy = learner.sample, learner.fit(chosen)
    new, old = (Score.of(sample, learner.evaluator.solve(choices(each, sample))) for each in (policy, tested))
    change = new.value - old.value
    return (tested, 0.0) if change < -2 * math.sqrt(old.variance()) else (policy, change)
