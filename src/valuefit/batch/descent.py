"""Fitting given targets by steepest descent."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, optimize

from valuefit.approximators.weighted import SolvedModel, new_store
from valuefit.batch.linear import as_episodes
from valuefit.batch.objectives import Nonlinear, Point, Quadratic
from valuefit.batch.optimality import conditions
from valuefit.core import checks
from valuefit.core.arrays import Floats, States
from valuefit.core.errors import DivergenceError, InputError, unknown
from valuefit.core.random import derive
from valuefit.core.transitions import Transitions
from valuefit.features.defaults import FeaturesLike
from valuefit.learning.learner import Learner
from valuefit.learning.task import Task
from valuefit.logs.sources import Source

_DIRECTIONS = ("gradient", "normalized")
_LINEAR_ITERATIONS, _NONLINEAR_ITERATIONS = 20_000, 500
_MOST_KEPT = 100
"""Iterates are kept for up to this many weights."""
_GROWTH = 1e6


@dataclass(eq=False, repr=False)
class Descent(Learner, SolvedModel):
    """Minimise J = ½ mean (target − v)² by steps along −∇J, or with `direction="normalized"` along its unit vector.

    `step_size` is a fixed α. Left out, a line search finds each step, and the two directions give the same path.
    `status_` is "converged" once no slope of J exceeds `tolerance`, for targets and features scaled to unit size;
    "stalled" if no step lowers J; or "capped". `optimality_` has the first- and second-order conditions there.
    `losses_` has J from the start on, and so has `iterates_` the weights, if there are at most 100.
    """

    features: FeaturesLike | None = None
    _: KW_ONLY
    direction: str = "gradient"
    step_size: float | None = None
    tolerance: float = 1e-7
    max_iterations: int | None = None
    initial_weights: ArrayLike | None = None
    seed: int | None = None

    @property
    def converged_(self) -> bool:
        return self.status_ == "converged"

    @property
    def iterations_(self) -> int:
        return len(self.losses_) - 1

    def fit(self, states: States, targets: ArrayLike | None = None) -> Self:
        """Start afresh, on states with a target each. They may be the states of some `Transitions`."""
        with self._attempt(afresh=True):
            return self.partial_fit(states, targets)

    def partial_fit(self, states: States, targets: ArrayLike | None = None) -> Self:
        """Descend J of these rows, from the present weights."""
        if self.direction not in _DIRECTIONS:
            raise unknown("direction", self.direction, _DIRECTIONS)
        if self.step_size is not None:
            checks.positive("step_size", self.step_size)
        if targets is None or np.ndim(checks.floats("targets", targets)) != 1:
            raise InputError("Descent takes states and one target for each, as in fit(states, targets).")
        with self._attempt(), np.errstate(over="ignore", invalid="ignore"):
            data = as_episodes(self, states, targets, costs=False)
            if not self._learned:
                self._settle(Task.of(Source.of(data)))
            self.features_.check(data.coded.state)
            self._descend(data)
            if self.status_ == "diverged":
                self._commit()
                raise self._divergence()
        return self

    def _checked_discount(self, task: Task) -> None:
        """Targets are given, so there is none."""

    def _settle(self, task: Task) -> None:
        super()._settle(task)
        weights = new_store(self.features_, derive(self.seed, 6)).read()
        if self.initial_weights is not None:
            weights = np.array(self._checked_weights("initial_weights", self.initial_weights, weights.shape))
        self._set_solution(weights)

    def _descend(self, data: Transitions) -> None:
        default = _LINEAR_ITERATIONS if self.features_.linear else _NONLINEAR_ITERATIONS
        most = default if self.max_iterations is None else checks.whole("max_iterations", self.max_iterations, low=0)
        tolerance = checks.number("tolerance", self.tolerance, 0)
        objective = Quadratic(data, self.features_) if self.features_.linear else Nonlinear(data, self.features_)
        first = point = objective.at(self._solution[0])
        size = float(np.mean(data.reward**2)) or 2 * first.loss
        if not np.isfinite([first.loss, size, first.gradient.sum(), first.squares.sum()]).all():
            raise InputError("The squared errors overflowed. Scale the features, targets and initial weights down.")

        losses, path, status = [first.loss], [first.weights], ""
        length = 2 * first.loss / max(linalg.norm(first.gradient), 1e-300)
        while not status:
            if (abs(point.gradient) <= tolerance * np.sqrt(size * np.maximum(first.squares, point.squares))).all():
                status = "converged"
            elif len(losses) > most:
                status = "capped"
            elif not (length := self._length(objective, point, length)):
                status = "stalled"
            elif self._bounded(after := objective.at(point.weights + length * _downhill(point)), first, size):
                point = after
                losses.append(point.loss)
                path += [point.weights] * (len(point.weights) <= _MOST_KEPT)
            else:
                status = "diverged"
        self.status_, self.losses_ = status, np.array(losses)
        self.iterates_ = np.array(path) if len(point.weights) <= _MOST_KEPT else None
        self.optimality_ = conditions(objective, point, status == "converged")
        self._set_solution(point.weights[None])

    def _length(self, objective: Quadratic | Nonlinear, point: Point, last: float) -> float:
        """Of the next step, or 0 if none lowers J."""
        if self.step_size is not None:
            return self.step_size * (1.0 if self.direction == "normalized" else linalg.norm(point.gradient))
        change = objective.along(point, last * _downhill(point))
        found = optimize.minimize_scalar(change, (0.0, 1.0), options={"xtol": 1e-2})
        return last * found.x if found.fun < 0 else 0.0

    def _bounded(self, point: Point, first: Point, size: float) -> bool:
        """Steps of one length cannot grow, however far they overshoot."""
        limit = math.inf if self.direction == "normalized" else _GROWTH * max(first.loss, size)
        return bool(point.loss < limit and np.isfinite(point.gradient).all())

    def _divergence(self) -> DivergenceError:
        step, most = len(self.losses_), self.optimality_.curvature[1]
        bound = (
            f" Past {2 / most:.3g}, which is 2 over the largest curvature, steps overshoot."
            if most and most > 0
            else ""
        )
        return DivergenceError(
            f"Descent diverged at step {step:,}: the step size is too large.{bound}\n"
            "Lower step_size, or leave it out for a line search.\nThe last sound weights are kept.",
            step=step,
        )


def _downhill(point: Point) -> Floats:
    return -point.gradient / linalg.norm(point.gradient)
