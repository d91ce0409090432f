"""Three ways down one bowl: a fixed gradient step, a fixed normalised step, and a line search."""

from typing import Any

import numpy as np

from valuefit.batch.descent import Descent
from valuefit.batch.least_squares import LSMC
from valuefit.core.random import derive
from valuefit.experiments.figures import new_figure
from valuefit.experiments.reproductions import Reproduction
from valuefit.features.identity import Identity

_START = (-2.0, 0.5)
_WAYS: dict[str, dict[str, Any]] = {
    "gradient, α = 0.3": {"step_size": 0.3},
    "normalised, α = 0.3": {"step_size": 0.3, "direction": "normalized"},
    "line search": {},
}


def run(seed: int, quick: bool) -> Reproduction:
    random = np.random.default_rng(derive(seed))
    states = np.column_stack([np.ones(200), random.uniform(0, 2.5, 200)])
    targets = states @ [1.0, -1.0] + random.normal(0, 0.3, 200)
    best = LSMC(Identity()).fit(states, targets).weights_

    def excess(weights: Any) -> Any:
        return (((weights - best) @ states.T) ** 2).mean(axis=-1) / 2

    figure, (plane, curves) = new_figure(1, 2, panel=(5.4, 4.2))
    grid = np.stack(np.meshgrid(np.linspace(-2.3, 1.6, 80), np.linspace(-1.6, 1.4, 80)), axis=-1)
    plane.contour(grid[..., 0], grid[..., 1], np.sqrt(excess(grid)), 14, colors="silver", linewidths=0.7)
    rows = []
    for name, settings in _WAYS.items():
        model = Descent(Identity(), initial_weights=_START, max_iterations=400, **settings).fit(states, targets)
        found, path = model.optimality_, np.asarray(model.iterates_)
        plane.plot(*path.T, ".-", markersize=4, linewidth=1, label=name)
        curves.semilogy(excess(path), label=name)
        rows.append(
            {"steps": name, "iterations": model.iterations_, "status": model.status_, "‖∇J‖": found.gradient_norm}
            | {"least eigenvalue of ∇²J": found.curvature[0], "verdict": found.verdict}
            | {"distance from least squares": np.linalg.norm(model.weights_ - best)}
        )
    plane.plot(*best, "k*", markersize=10, label="least squares")
    plane.set(xlabel="w₁", ylabel="w₂", title="contours of J", aspect="equal")
    plane.legend(fontsize="small")
    curves.set(xlabel="iterations", ylabel="J above its minimum")
    notes = ["Steps of one length cannot settle, so the normalised run ends up hopping about the minimum."]
    return Reproduction("Steepest descent on a line fitted to 200 targets", rows, {"descent": figure}, notes)
