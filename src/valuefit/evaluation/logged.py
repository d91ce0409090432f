"""A policy's value, from a log alone."""

import dataclasses
from typing import Any

import numpy as np
from scipy import sparse

from valuefit.approximators.model import chunks
from valuefit.core.estimate import Estimate
from valuefit.core.transitions import Transitions
from valuefit.evaluation.fitted import Evaluator
from valuefit.evaluation.importance import importance_estimates
from valuefit.evaluation.sample import Sample
from valuefit.evaluation.scores import Score, beyond
from valuefit.experience.policies import Policy

BETTER, WORSE, CANNOT_TELL = "better", "worse", "cannot tell"
ASSUMPTION = (
    "The log must hold all that the decision-maker saw. If something unrecorded drove both the actions and the "
    "outcomes, these figures can be wrong, and nothing in the log would show it."
)
METHODS = {
    "fitted_q": "Fitted Q evaluation",
    "importance_sampling": "Weighted importance sampling",
    "doubly_robust": "Doubly robust",
}
_COARSER = 3.0


def verdict_of(gain: Estimate) -> str:
    if gain.low is None or gain.high is None:
        return CANNOT_TELL
    return BETTER if gain.low > 0 else WORSE if gain.high < 0 else CANNOT_TELL


@dataclasses.dataclass(frozen=True, kw_only=True)
class Comparison(Estimate):
    """A policy's value, beside that of `current` practice. A positive `gain` is better, with costs too.

    `methods` has the estimate of each method that the log allows.
    """

    current: Estimate
    gain: Estimate
    methods: dict[str, Estimate]
    costs: bool
    notes: tuple[str, ...] = ()

    @property
    def value(self) -> Estimate:
        return Estimate(self.estimate, self.low, self.high, self.note)

    @property
    def verdict(self) -> str:
        return verdict_of(self.gain)

    @property
    def reason(self) -> str:
        """Why the verdict is what it is."""
        side = {BETTER: "lies above", WORSE: "lies below", CANNOT_TELL: "includes"}[self.verdict]
        return self.gain.note or f"The gain's 95% interval {side} zero."

    def figures(self) -> dict[str, Estimate]:
        """The three main estimates, under the names that people read."""
        kind = "cost" if self.costs else "value"
        saving = "Saving" if self.costs else "Gain"
        return {f"Policy's {kind}": self.value, f"Current practice's {kind}": self.current, saving: self.gain}

    def checks(self) -> dict[str, Estimate]:
        """The policy's value by the methods that use the logged probabilities."""
        return {METHODS[name]: each for name, each in self.methods.items() if name != "fitted_q"}

    def as_dict(self) -> dict[str, Any]:
        estimates = {"value": self.value, "current": self.current, "gain": self.gain}
        return {name: each.as_dict() for name, each in estimates.items()} | {
            "verdict": self.verdict,
            "reason": self.reason,
            "methods": {name: each.as_dict() for name, each in self.methods.items()},
            "costs": self.costs,
            "notes": [*self.notes, ASSUMPTION],
        }

    def __str__(self) -> str:
        lines = [f"  {name:<26}{dataclasses.replace(each, note='')}" for name, each in self.figures().items()]
        lines += [
            f"  Check, {name.lower()}: {each}" for name, each in self.checks().items() if np.isfinite(each.estimate)
        ]
        head = "Discounted, from the log's first states:"
        return "\n".join([head, *lines, "", f"Verdict: {self.verdict}. {self.reason}", "", *self.notes, ASSUMPTION])


def estimate(policy: Any, data: Transitions, *, discount: float) -> Comparison:
    """The discounted value of any policy from the log's first states, with a 95% interval, beside current practice.

    The policy is a model, a function or a table, and must not have been fitted or chosen on this log. The result
    is an `Estimate` that also has `current`, `gain` and `verdict`. With too little support it has no interval, and
    its `note` says why.
    """
    sample = Sample.of(data, discount)
    assert data.actions is not None
    chances = chances_at(Policy(policy, data.states, data.actions), sample)
    seen = getattr(policy, "fitted_on_", None) == sample.digest
    doubt = "The policy was fitted to this very log, which flatters it. Use the held-out value from fitting."
    return compare(sample, chances, data.costs, doubt=doubt * seen)


def chances_at(policy: Policy, sample: Sample) -> Any:
    """The policy's probabilities at each of the sample's points, as a sparse array."""
    pieces = (
        policy.probabilities(sample.points[part], None if sample.masks is None else sample.masks[part])
        for part in chunks(len(sample.points), sample.actions)
    )
    return sparse.vstack([sparse.csr_array(piece) for piece in pieces], format="csr")


def compare(sample: Sample, chances: Any, costs: bool, doubt: str = "", shift: float = 0.0) -> Comparison:
    """Value a policy and the logged practice. The policy's intervals are stretched to cover a `shift` as well."""
    evaluator = Evaluator(sample)
    found = evaluator.solve(chances)
    value, current = Score.of(sample, found), Score.of(sample, evaluator.practice)
    value = dataclasses.replace(value, doubt=doubt or value.doubt)
    if value.doubt:
        stopped = evaluator.solve(chances, stops=beyond(sample)).values[sample.starts].mean()
        value = dataclasses.replace(value, value=min(value.value, stopped))
    scores, shifts = [value, current, value - current], [shift]
    if not sample.labelled.all():
        # Cells of another size show how much the answer owes to the cells.
        other = Evaluator(sample, evaluator.relevance, _COARSER)
        policy, practice = (each.values[sample.starts].mean() for each in (other.solve(chances), other.practice))
        scores = [
            dataclasses.replace(each, slack=each.slack + abs(each.value - coarse) / 2)
            for each, coarse in zip(scores, (policy, practice, policy - practice), strict=True)
        ]
        # Smaller cells still would move it further the same way.
        shifts.append(shift + float(value.value - policy) / 2)
    low, high = sample.limits
    worth, now = scores[0].estimate(sample.limits), scores[1].estimate(sample.limits)
    gain = dataclasses.replace(scores[2], value=worth.estimate - now.estimate).estimate((low - high, high - low))
    methods, notes = {"fitted_q": worth}, []
    if sample.probability is not None:
        methods |= importance_estimates(sample, chances[sample.here, sample.action] / sample.probability, found)
        if _disjoint(worth, check := methods["doubly_robust"]):
            shifts += [(check.low or 0.0) - worth.estimate, (check.high or 0.0) - worth.estimate]
            notes.append("The doubly robust estimate disagrees with fitted Q evaluation, so the intervals cover both.")
    if _ends_by_the_clock(sample):
        notes.append(
            "All episodes end after the same number of steps. If that is a deadline, put the step in the state."
        )
    if sample.blocked:
        notes.append("The log has few episodes, so its intervals rest on blocks of time.")
    worth, gain = _stretched(worth, shifts, low, high), _stretched(gain, shifts, low - high, high - low)
    return Comparison(
        **vars(_signed(worth, costs)),
        current=_signed(now, costs),
        gain=gain,
        methods={name: _signed(each, costs) for name, each in methods.items()},
        costs=costs,
        notes=tuple(notes),
    )


def _ends_by_the_clock(sample: Sample) -> bool:
    """Whether every episode ends at one length, and no column of the state tells when."""
    lengths = np.bincount(sample.run)[sample.run[~sample.going]]
    if len(lengths) < max(len(sample.starts), 10) or lengths.min() < max(lengths.max(), 2):
        return False
    last, others = sample.points[sample.here[~sample.going]], sample.points[sample.here[sample.going]]
    return not ((last.min(axis=0) > others.max(axis=0)) | (last.max(axis=0) < others.min(axis=0))).any()


def _disjoint(first: Any, second: Any) -> bool:
    return None not in (first.low, second.low) and (first.low > second.high or second.low > first.high)


def _stretched(found: Estimate, shifts: list[float], least: float, most: float) -> Estimate:
    if found.low is None or found.high is None:
        return found
    low, high = found.low + min(0.0, *shifts), found.high + max(0.0, *shifts)
    return dataclasses.replace(found, low=max(low, least), high=min(high, most))


def _signed(found: Estimate, costs: bool) -> Estimate:
    if not costs:
        return found
    low, high = (None if each is None else 0.0 - each for each in (found.high, found.low))
    return Estimate(0.0 - found.estimate, low, high, found.note)
