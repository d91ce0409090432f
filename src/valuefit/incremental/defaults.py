"""The rule that sets a controller's rates and budget. It sees sizes only, never a problem's name."""

from valuefit.features.base import Features
from valuefit.incremental.schedules import Adaptive, Schedule

DISCOUNT = 0.99


def trace(features: Features, possible: tuple[str, ...]) -> tuple[str, float]:
    return "replacing" if features.binary and "replacing" in possible else possible[0], 0.9


def step_size(features: Features, planned: int | None) -> Adaptive:
    return Adaptive(Schedule(0.1, 0.0) if planned else Schedule(0.1, steps=200_000, power=0.7))


def exploration(planned: int | None) -> Schedule:
    return Schedule(0.2, 0.0) if planned else Schedule(0.2, steps=20_000, power=1.0)


def budget(features: Features, compiled: bool) -> int:
    return 2_000_000 if compiled else 1_000_000


def survey_steps(steps: int | None) -> int:
    """How many random steps are taken to find the ranges of a state."""
    return 10_000 if steps is None else min(max(steps // 20, 200), 10_000)
