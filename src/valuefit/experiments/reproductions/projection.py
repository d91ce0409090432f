"""Three states and two features: at TD's fixed point the Bellman error is not zero, but orthogonal to the features."""

from typing import Any

import numpy as np

from valuefit.analysis.exact import LinearAnalysis
from valuefit.analysis.finite_mdp import FiniteMDP
from valuefit.experiments.figures import new_figure
from valuefit.experiments.reproductions import Reproduction

_MOVES = [[0.2, 0.8, 0.0], [0.0, 0.3, 0.7], [0.6, 0.0, 0.4]]
_REWARDS = [2.0, -2.0, 1.0]
_FEATURES = [[1.0, 0.0], [1.0, 1.0], [0.0, 1.0]]


def run(seed: int, quick: bool) -> Reproduction:
    """Nothing here is random."""
    exact = FiniteMDP(_MOVES, _REWARDS, 0.9).analyze(_FEATURES)
    fixed, best = exact.fixed_point(), exact.best_fit()
    residual = exact.bellman_residual(fixed)
    products = (exact.distribution * residual) @ exact.phi
    ratio = np.sqrt(exact.value_error(fixed) / exact.value_error(best))
    table = [
        ("√ Bellman error at the fixed point", np.sqrt(exact.bellman_error(fixed)), "above 0"),
        *((f"its product with feature {k + 1}, under D", product, 0.0) for k, product in enumerate(products)),
        ("√ projected Bellman error there", np.sqrt(exact.projected_bellman_error(fixed)), 0.0),
        ("√ value error there, over the best fit's", ratio, f"1 to {1 / np.sqrt(1 - exact.discount**2):.3f}"),
    ]
    rows = [{"quantity": name, "ours": float(ours), "reference": reference} for name, ours, reference in table]
    figure, (side, plane) = new_figure(1, 2, panel=(5.4, 4.4))
    _draw_from_the_side(side, exact, fixed, best)
    _draw_weights(plane, exact, fixed, best)
    notes = [f"The Bellman error of each state is {np.round(residual, 3).tolist()}."]
    return Reproduction(
        "The projected Bellman equation, three states and two features", rows, {"projection": figure}, notes
    )


def _draw_from_the_side(axes: Any, exact: LinearAnalysis, fixed: Any, best: Any) -> None:
    """Values, in coordinates that are orthonormal under D, so that right angles show as such."""
    estimate, residual = exact.values(fixed), exact.bellman_residual(fixed)
    directions = [exact.values(best) - estimate, residual]
    frame = np.array([each * exact.distribution / np.sqrt(each**2 @ exact.distribution) for each in directions])
    points = {
        "fixed point Φw": estimate,
        "r + γPΦw": estimate + residual,
        "best fit Πv": exact.values(best),
        "true values v": exact.true_values,
    }
    own, backed, nearest, true = places = [frame @ (each - estimate) for each in points.values()]
    axes.axhline(0, color="grey", linewidth=5, alpha=0.4, label="all that the features can give, edge on")
    axes.plot(*np.transpose([own, backed]), color="C3", label="Bellman error")
    axes.plot(*np.transpose([nearest, true]), "--", color="C0", label="least value error")
    for name, place, side in zip(points, places, ("left", "left", "right", "right"), strict=True):
        axes.plot(*place, "ko")
        axes.annotate(name, place, xytext=(7 if side == "left" else -7, 7), textcoords="offset points", ha=side)
    axes.margins(0.45)
    axes.set(title="the space of values", xlabel="within the span", ylabel="orthogonal to the span")
    axes.set_aspect("equal", adjustable="datalim")
    axes.legend(loc="lower center", fontsize="small")


def _draw_weights(axes: Any, exact: LinearAnalysis, fixed: Any, best: Any) -> None:
    grid = np.stack(np.meshgrid(*(np.linspace(each - 2.5, each + 2.5, 80) for each in fixed)), axis=-1)
    lines = axes.contour(grid[..., 0], grid[..., 1], np.sqrt(exact.projected_bellman_error(grid)), colors="silver")
    axes.clabel(lines, fontsize="small")
    axes.plot(*exact.path(fixed + np.array([-2.2, 1.5]), 0.1, 2000).T, color="C3", label="expected TD")
    for name, weights, marker in (
        ("fixed point", fixed, "ko"),
        ("best fit", best, "C0s"),
        ("residual gradient's answer", exact.fixed_point("residual"), "C2^"),
    ):
        axes.plot(*weights, marker, label=name)
    axes.set(title="√ projected Bellman error", xlabel="w₁", ylabel="w₂")
    axes.legend(fontsize="small")
