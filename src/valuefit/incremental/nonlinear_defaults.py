"""Rates for approximators that are not linear. Like those in `defaults`, they see no problem's name."""

from typing import Any

from valuefit.incremental import agent as codes
from valuefit.incremental.schedules import Adaptive, Schedule

_RATE, _REPLAYED_RATE = 1e-3, 2e-3
_TRACE_DECAY = 0.8
_RENEWALS = 600


def falling(start: float, planned: int | None) -> Schedule:
    """To 0 with the end of a planned run, and otherwise slowly enough to go on learning."""
    return Schedule(start, 0.0) if planned else Schedule(start, steps=20_000, power=0.7)


def step_size(learner: Any) -> Schedule | Adaptive:
    """Adam has its own scale. Plain steps are scaled by the gradient's size."""
    if learner.features_.uses_adam(learner.helped):
        return falling(_REPLAYED_RATE if getattr(learner, "replays", False) else _RATE, learner.planned_)
    return Adaptive(falling(0.1, learner.planned_))


def target_every(planned: int | None, steps_an_update: int) -> int:
    """A slow target network is steadier, but a reward travels back only one step at each renewal."""
    return 100 if planned is None else min(max(planned // steps_an_update // _RENEWALS, 10), 200)


def trace_decay(learner: Any) -> float:
    """Control gains from traces. A given step size gets the textbook's one-step method."""
    controls = learner._target() in (codes.SAMPLED, codes.EXPECTED, codes.GREEDY)
    return _TRACE_DECAY if controls and learner.step_size is None else 0.0


def exploration(learner: Any) -> Schedule:
    return falling(0.2, learner.planned_)
