"""The rule that sets a controller's rates and budget. It sees sizes only, never a problem's name."""

from valuefit.features.base import Features
from valuefit.incremental.schedules import Adaptive, Schedule

DISCOUNT = 0.99
_RATE = 0.5


def _is_table(features: Features) -> bool:
    """A table has no error of approximation for long traces to bridge, and learns only of what it has tried."""
    return features.binary and features.width_ == 1


def trace(features: Features, possible: tuple[str, ...]) -> tuple[str, float]:
    """True online traces stay stable at high rates, and unlike replacing ones they tell actions apart."""
    kind = "true-online" if features.linear and "true-online" in possible else possible[0]
    return kind, 0.4 if _is_table(features) else 0.8


def step_size(features: Features, planned: int | None) -> Adaptive:
    """Down to 0 over a run of known length, and otherwise slowly enough to keep learning."""
    return Adaptive(Schedule(_RATE) if planned else Schedule(_RATE, steps=100_000, power=0.7))


def exploration(features: Features, planned: int | None) -> Schedule:
    start = 0.2 if _is_table(features) else 0.1
    return Schedule(start) if planned else Schedule(start, steps=50_000, power=1.0)


def budget(features: Features, compiled: bool) -> int:
    """Steps that take up to about ten seconds. They are counted, not timed, so that a seed fixes the result."""
    if not (compiled and features.linear):
        return 1_000_000
    work = features.width_ * (2 + features.actions_) * (1 if features.sparse else 0.3) + 300
    return max(int(4e9 / work / 1e5), 1) * 100_000


def survey_steps(steps: int | None) -> int:
    """How many random steps are taken to find the ranges of a state."""
    return 10_000 if steps is None else min(max(steps // 20, 200), 10_000)
