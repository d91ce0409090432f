"""What a learner is told before its first step."""

from dataclasses import dataclass

from valuefit.core.actions import ActionSpace
from valuefit.core.arrays import Matrix
from valuefit.core.errors import InputError
from valuefit.core.states import StateSpace
from valuefit.logs.sources import Source
from valuefit.problems.problem import Problem

DISCOUNT = 0.99
"""For control, where neither the learner nor the problem has one. Recorded data has no default."""


@dataclass(frozen=True)
class Task:
    states: StateSpace
    actions: ActionSpace | None
    costs: bool
    sample: Matrix | None
    """Coded states to fit features to."""
    rows: int = 0
    """How many transitions there are to learn from, if that is known."""
    problem: Problem | None = None
    stepwise: bool = False
    """Whether transitions come one at a time, so that `sample` is a single state."""

    @classmethod
    def of(cls, source: Source, problem: Problem | None = None, stepwise: bool = False) -> "Task":
        return cls(source.states, source.actions, source.costs, source.sample, source.rows, problem, stepwise)

    def discount(self, learner: str, controls: bool) -> float:
        """For a learner that was given none."""
        if self.problem is not None and self.problem.discount is not None:
            return self.problem.discount
        if controls and (self.stepwise or self.problem is not None):
            return DISCOUNT
        raise InputError(f"{learner} needs discount= here: it is part of the question.")
