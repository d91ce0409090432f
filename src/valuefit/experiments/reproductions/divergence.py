"""Two states and one weight: whether TD converges depends on how the states are sampled."""

from typing import Any

import numpy as np
from scipy import optimize

from valuefit.analysis.counterexamples import two_states
from valuefit.analysis.diagnosis import diagnose
from valuefit.core.random import derive
from valuefit.experiments.figures import new_figure
from valuefit.experiments.reproductions import Reproduction
from valuefit.experiments.reproductions._tracking import outcome, track
from valuefit.features.lookup import Lookup
from valuefit.incremental.off_policy import GradientTD
from valuefit.incremental.prediction import TD

_STEP_SIZE = 0.01


def run(seed: int, quick: bool) -> Reproduction:
    mdp, features, start, *_ = two_states()
    settings = {"discount": mdp.discount, "step_size": _STEP_SIZE, "initial_weights": start}
    figure, (*panels, last) = new_figure(1, 3, panel=(4.4, 3.8))

    def drift(share: float) -> float:
        return -mdp.analyze(features, distribution=[share, 1 - share]).a.item()

    rows: list[dict[str, Any]] = []
    cases: Any = ("on-policy", mdp.stationary_distribution(), -4 / 9), ("sampled (2/3, 1/3)", [2 / 3, 1 / 3], 2 / 9)
    for axes, (name, distribution, published) in zip(panels, cases, strict=True):
        data = mdp.sample(40_000, distribution, seed=derive(seed, len(rows)))
        rows.append({"quantity": f"expected drift, {name}", "ours": drift(distribution[0]), "reference": published})
        for kind in (TD, GradientTD):
            steps, weights, failure = track(kind(Lookup(features), **settings), data)  # type: ignore[arg-type]
            axes.semilogy(steps, abs(weights), label=kind.__name__ + (", stopped" if failure else ""))
            rows.append(
                {
                    "quantity": f"|w| of {kind.__name__} after {len(data):,} steps, {name}",
                    "ours": outcome(failure, abs(weights[-1, 0])),
                    "reference": "diverges" if kind is TD and published > 0 else 0.0,
                }
            )
        expected = mdp.analyze(features, distribution=distribution).path(start, _STEP_SIZE, 4000)
        axes.semilogy(expected, "k:", label="expected TD")
        axes.set(title=name, xlabel="steps", ylabel="|w|", ylim=(1e-6, 1e4))
        axes.locator_params(axis="x", nbins=4)
        axes.legend()

    threshold = optimize.brentq(drift, 0.01, 0.99)
    rows.append({"quantity": "share of state 1 from which TD diverges", "ours": threshold, "reference": 0.5})
    shares = np.linspace(0, 1, 21)
    last.plot(shares, [drift(share) for share in shares])
    last.axhline(0, color="grey", linewidth=0.8)
    last.axvspan(threshold, 1, color="red", alpha=0.1, label="TD diverges")
    last.set(
        title="expected update", xlabel="share of state 1 in the sample", ylabel="drift of w, over αw", xlim=(0, 1)
    )
    last.legend()
    notes = str(diagnose(mdp, features, distribution=[2, 1])).splitlines()[:2]
    return Reproduction(f"Two states, α = {_STEP_SIZE}", rows, {"divergence": figure}, notes)
