"""Rates and budgets for approximators that are not linear. Like those in `defaults`, they see no problem's name."""

from typing import Any

from valuefit.incremental import agent as codes
from valuefit.incremental.schedules import Adaptive, Schedule

BUDGET = 1_000_000
RATE = 1e-3
REPLAYED_RATE = 2e-3
DECAY = 0.8


def falling(start: float, planned: int | None) -> Schedule:
    """To 0 with the end of a planned run, and otherwise slowly enough to go on learning."""
    return Schedule(start, 0.0) if planned else Schedule(start, steps=20_000, power=0.7)


def step_size(learner: Any) -> Schedule | Adaptive:
    """Adam has its own scale. Plain steps are scaled by the gradient's size."""
    if learner.features_.uses_adam(learner.helped):
        return falling(REPLAYED_RATE if getattr(learner, "replays", False) else RATE, learner.planned_)
    return Adaptive(falling(0.1, learner.planned_))


def trace_decay(learner: Any) -> float:
    """Control gains from traces. A given step size gets the textbook's one-step method."""
    controls = learner._target() in (codes.SAMPLED, codes.EXPECTED, codes.GREEDY)
    return DECAY if controls and learner.step_size is None else 0.0


def exploration(learner: Any) -> Schedule:
    return falling(0.2, learner.planned_)
