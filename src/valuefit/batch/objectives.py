"""J = ½ mean (target − v)² as a function of the weights, with its slope and curvature."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from valuefit.approximators.weighted import new_store
from valuefit.core.arrays import Floats
from valuefit.core.jit.links import Link
from valuefit.core.jit.parts import Part
from valuefit.core.transitions import Transitions
from valuefit.features.base import Features
from valuefit.linalg.sums import sums_of


class Point(NamedTuple):
    """Weights, with J and ∇J there, and for each weight the mean square of v's slope in it."""

    weights: Floats
    loss: float
    gradient: Floats
    squares: Floats


class Quadratic:
    """For linear features the rows are summed once, so a step's cost does not depend on their number."""

    rounding = 1e-12
    """The share of the largest curvature that may be rounding error."""

    def __init__(self, data: Transitions, features: Features) -> None:
        sums = sums_of(data, features, 0.0)
        self.hessian, self._pull = sums.c / len(data), sums.b[0][:, 0] / len(data)
        self._squares, self._at_zero = self.hessian.diagonal(), np.mean(data.reward**2) / 2

    def at(self, weights: Floats) -> Point:
        gradient = self.hessian @ weights - self._pull
        return Point(weights, max(self._at_zero + weights @ (gradient - self._pull) / 2, 0.0), gradient, self._squares)

    def along(self, point: Point, direction: Floats) -> Callable[[float], float]:
        """The change in J for a step of each length. It keeps digits that a difference of two losses would lose."""
        slope, curvature = float(point.gradient @ direction), float(direction @ self.curved(point, direction))
        return lambda length: length * (slope + length * curvature / 2)

    def curved(self, point: Point, direction: Floats) -> Floats:
        """∇²J · direction"""
        return self.hessian @ direction


_LOSS, _GRADIENT, _CURVATURE = range(3)


class _Pass(Part):
    encoder: Link
    store: Any
    row: Any
    states: Floats
    targets: Floats
    direction: Floats
    total: Floats
    squares: Floats

    def run(self, order: int) -> float:
        """Give Σ error². Past `_LOSS`, add to `total` the gradient of half that, or its Hessian times `direction`."""
        store, row, loss = self.store, self.row, 0.0
        for i in range(len(self.states)):
            row.load(self.states, i)
            if not self.encoder.run(row):
                return math.nan
            error = store.value(row, 0) - self.targets[i]
            loss += error * error
            if order == _LOSS:
                continue
            store.differentiate(row, 0)
            if order == _CURVATURE:
                moved = 0.0
                for k in range(len(self.total)):
                    moved += store.gradient[k] * self.direction[k]
                self._gather(moved)
                store.curve(row, 0, self.direction)
            self._gather(error)
        return loss

    def _gather(self, amount: float) -> None:
        for k in range(len(self.total)):
            self.total[k] += amount * self.store.gradient[k]
            self.squares[k] += self.store.gradient[k] * self.store.gradient[k]


class Nonlinear:
    """For a network or a `Differentiable`, where each evaluation is a pass over the rows."""

    def __init__(self, data: Transitions, features: Features) -> None:
        store: Any = new_store(features)
        store.measures, self._rows, self._features = False, len(data), features
        self.rounding = math.sqrt(np.finfo(store.weights.dtype).eps)
        self._pass = _Pass(
            encoder=features.link(),
            store=store,
            row=features.row(),
            states=np.array(features.rows(data.coded.state)),
            targets=data.reward.copy(),
            direction=np.zeros_like(store.weights),
            **{name: np.zeros(len(store.weights)) for name in ("total", "squares")},
        )
        self._run = self._pass.bind("run", _LOSS)

    def _loss(self, weights: Floats, order: int) -> float:
        self._pass.store.write(weights)
        self._pass.total[:] = self._pass.squares[:] = 0.0
        loss = self._run(order) / self._rows / 2
        if math.isnan(loss) and not self._pass.encoder.call("run", self._pass.row):
            self._features.refuse(self._pass.row.state)
        return loss if math.isfinite(loss) else math.inf

    def at(self, weights: Floats) -> Point:
        loss = self._loss(weights, _GRADIENT)
        return Point(weights, loss, self._pass.total / self._rows, self._pass.squares / self._rows)

    def along(self, point: Point, direction: Floats) -> Callable[[float], float]:
        """The change in J for a step of each length."""
        return lambda length: self._loss(point.weights + length * direction, _LOSS) - point.loss

    def curved(self, point: Point, direction: Floats) -> Floats:
        """∇²J · direction"""
        self._pass.direction[:] = direction
        self._loss(point.weights, _CURVATURE)
        return self._pass.total / self._rows
