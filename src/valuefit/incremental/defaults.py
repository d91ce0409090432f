"""The rules that set a learner's rates and budget. They see sizes only, never a problem's name."""

from valuefit.features.base import Features
from valuefit.incremental.schedules import Schedule

CONTROL_RATE, REPLAYED_RATE, GRADIENT_RATE = 0.5, 0.05, 0.1
"""Adaptive step sizes: for linear control, for linear features under replay, and for a network without Adam."""
ADAM_RATE, REPLAYED_ADAM_RATE = 1e-3, 2e-3
_RENEWALS = 600


def falling(start: float, planned: int | None, steps: int = 20_000, power: float = 0.7) -> Schedule:
    """Down to 0 over a run of known length, and otherwise slowly enough to keep learning."""
    return Schedule(start) if planned else Schedule(start, steps=steps, power=power)


def trace_decay(features: Features) -> float:
    """A table has no error of approximation for long traces to bridge."""
    return 0.4 if features.tabular else 0.8


def exploration(features: Features, planned: int | None) -> Schedule:
    """A table learns only of what it has tried, so it explores more."""
    if not features.linear:
        return falling(0.2, planned)
    return falling(0.2 if features.tabular else 0.1, planned, steps=50_000, power=1.0)


def target_every(planned: int | None, steps_a_batch: int) -> int:
    """A slow target network is steadier, but a reward travels back only one step at each renewal."""
    return 100 if planned is None else min(max(planned // steps_a_batch // _RENEWALS, 10), 200)


def budget(features: Features, compiled: bool) -> int:
    """Steps that take up to about ten seconds. They are counted, not timed, so that a seed fixes the result."""
    if not (compiled and features.linear):
        return 1_000_000
    work = features.width_ * (2 + features.actions_) * (1 if features.sparse else 0.3) + 300
    return max(int(4e9 / work / 1e5), 1) * 100_000


def survey_steps(steps: int | None) -> int:
    """How many random steps are taken to find the ranges of a state."""
    return 10_000 if steps is None else min(max(steps // 20, 200), 10_000)
