"""The first- and second-order conditions for a minimum, judged so that the units of a weight play no part."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg
from scipy.sparse import linalg as sparse_linalg

from valuefit.batch.objectives import Nonlinear, Point, Quadratic
from valuefit.core.archive import Saved
from valuefit.core.arrays import Floats
from valuefit.linalg.matrices import dense

_MOST_LINEAR, _MOST_NONLINEAR = 2000, 300
"""Up to this many weights the whole Hessian is formed. Beyond, only its extreme eigenvalues are sought."""
_RESTARTS = 20


@dataclass(eq=False, repr=False)
class Optimality(Saved):
    """The conditions at some weights. It prints as prose.

    `stationary` is ∇J = 0, to the tolerance. `hessian` is "positive definite", "positive semidefinite", "indefinite"
    or "unknown", and `curvature` has its least and greatest eigenvalue, or None for one that was not found.
    """

    loss: float
    gradient_norm: float
    stationary: bool
    hessian: str
    curvature: list[Any]
    convex: bool

    @property
    def verdict(self) -> str:
        if not self.stationary:
            return "not stationary"
        if self.hessian == "positive definite":
            return "strict global minimum" if self.convex else "strict local minimum"
        if self.convex:
            return "global minimum"
        return "not a minimum" if self.hessian == "indefinite" else "undecided"

    def as_dict(self) -> dict[str, Any]:
        return self.get_params() | {"verdict": self.verdict}

    def __repr__(self) -> str:
        least, most = ("unknown" if each is None else f"{each:.3g}" for each in self.curvature)
        return (
            f"First order: J = {self.loss:.6g} and ‖∇J‖ = {self.gradient_norm:.3g}, which is "
            f"{'within' if self.stationary else 'above'} the tolerance.\n"
            f"Second order: ∇²J is {self.hessian}, with eigenvalues from {least} to {most}.\n{_MEANINGS[self.verdict]}"
        )


_MEANINGS = {
    "not stationary": "This is not a minimum: J still falls along −∇J.",
    "strict global minimum": "The features are linear, so J is convex: this is the one global minimum.",
    "global minimum": "The features are linear, so J is convex: this is a global minimum, though others may equal it.",
    "strict local minimum": "This is a strict local minimum. There may be lower ones elsewhere.",
    "not a minimum": "This is a saddle or a maximum: J falls along a curve. Start from other weights.",
    "undecided": "These conditions cannot tell whether this is a minimum.",
}


def conditions(objective: Quadratic | Nonlinear, point: Point, stationary: bool) -> Optimality:
    size, convex = len(point.weights), isinstance(objective, Quadratic)
    if size <= (_MOST_LINEAR if convex else _MOST_NONLINEAR):
        whole = dense(objective.hessian) if convex else np.array([objective.curved(point, v) for v in np.eye(size)])  # type: ignore[union-attr]
        curvature, (least, most) = _extremes(whole), _extremes(_unit_free(whole, point.squares))
    else:
        curvature = least, most = [
            None if convex else _extreme(objective, point, "SA"),
            _extreme(objective, point, "LA"),
        ]
    if least is None or most is None:
        hessian = "positive semidefinite" if convex else "unknown"
    elif abs(least) <= objective.rounding * max(abs(most), abs(least)):
        hessian, curvature[0] = "positive semidefinite", 0.0
    else:
        hessian = "positive definite" if least > 0 else "indefinite"
    return Optimality(float(point.loss), float(linalg.norm(point.gradient)), stationary, hessian, curvature, convex)


def _unit_free(hessian: Floats, squares: Floats) -> Floats:
    """Scaling rows and columns alike keeps the signs of the eigenvalues (Sylvester's law of inertia)."""
    sizes = np.sqrt(np.maximum(squares, abs(hessian.diagonal())))
    sizes[sizes == 0] = 1.0
    return hessian / sizes / sizes[:, None]


def _extremes(matrix: Floats) -> list[Any]:
    return linalg.eigvalsh(matrix)[[0, -1]].tolist()


def _extreme(objective: Quadratic | Nonlinear, point: Point, which: str) -> float | None:
    size = len(point.weights)
    operator = sparse_linalg.LinearOperator((size, size), lambda v: objective.curved(point, v), dtype=float)
    start = np.random.default_rng(0).normal(size=size)
    try:
        return float(sparse_linalg.eigsh(operator, 1, which=which, v0=start, tol=1e-3, maxiter=_RESTARTS)[0][0])
    except sparse_linalg.ArpackError:
        return None
