"""Numbers that change as learning goes on: step sizes and exploration rates."""

import math
from dataclasses import dataclass

from valuefit.core import checks
from valuefit.core.archive import Saved
from valuefit.core.errors import InputError
from valuefit.core.jit.parts import Part

_REFRESH = 15
"""A power is slow to work out, so that is done when the step count has these bits clear."""
_MOST_UNEVEN = 10.0
"""Uneven features lower an adaptive α at most this many times, so that one outlier cannot stall learning."""


@dataclass(eq=False, repr=False)
class Schedule(Saved):
    """From `start` to `end` in a straight line over `steps` steps, then constant.

    With `steps` left out, the line spans the steps that `learn` was asked for. With `power`, the value is
    `end + (start − end) / (1 + t / steps) ** power`, worked out every 16 steps.
    """

    start: float
    end: float = 0.0
    steps: float | None = None
    power: float | None = None


Rate = float | Schedule


@dataclass(eq=False, repr=False)
class Adaptive(Saved):
    """A step size of `rate`, a number or a `Schedule`, over the mean size of the trace so far.

    So `rate` is about the share of an error that is corrected, whatever the features' number or units.
    """

    rate: Rate


class Curve(Part):
    """A schedule in compiled code."""

    start: float
    end: float
    pace: float
    """1 / steps, or 0 for a constant."""
    power: float
    current: float

    def advance(self, step: int) -> None:
        if self.pace == 0.0:
            return
        if self.power == 0.0:
            self.current = self.end + (self.start - self.end) * max(1.0 - step * self.pace, 0.0)
        elif step & _REFRESH == 0:
            self.current = self.end + (self.start - self.end) * (1.0 + step * self.pace) ** -self.power

    def follow(self, name: str, given: Rate, step: int, planned: int | None, highest: float = math.inf) -> None:
        """In Python: take on a number or a schedule at `step`, where `learn` plans to reach `planned`."""
        schedule = given if isinstance(given, Schedule) else Schedule(given, given, 1)
        start, end = (checks.number(name, each, 0, highest) for each in (schedule.start, schedule.end))
        span = planned if schedule.steps is None else checks.positive(f"The steps of {name}", schedule.steps)
        if span is None:
            raise InputError(f"The schedule for {name} needs steps=, as the length of this run is not known.")
        power = 0.0 if schedule.power is None else checks.positive(f"The power of {name}", schedule.power)
        self.start, self.end, self.power, self.current = start, end, power, start
        self.pace = 0.0 if start == end else 1 / span
        Curve.advance(self, step & ~_REFRESH if power else step)


class StepSize(Part):
    """α for each step: the curve's value as it is, or adapted to the features.

    `reach` follows z·x in size. α is scaled by its mean over all steps, never by the current one, which would
    reweight the states and move the fixed point. The cap at 1 / `reach` stops binding as the rate falls.
    Noise grows as reach², so the mean weighs each step by its own reach, which matters only if they are uneven.
    """

    remembered = ("reach", "total_reach", "total_square", "count")
    rate: Curve
    adaptive: bool
    reach: float
    total_reach: float
    total_square: float
    count: float

    def next(self, decay: float, norm: float) -> float:
        """For a trace that decays by `decay`, then gains features of squared size `norm`."""
        if not self.adaptive:
            return self.rate.current
        self.reach = decay * self.reach + norm
        self.total_reach += self.reach
        self.total_square += self.reach * self.reach
        self.count += 1.0
        if self.total_reach == 0.0:
            return 0.0
        mean = self.total_reach / self.count
        step_size = self.rate.current / min(max(self.total_square / self.total_reach, mean), _MOST_UNEVEN * mean)
        return step_size if step_size * self.reach <= 1.0 else 1.0 / self.reach
