"""Baird's counterexample: TD and Q-learning diverge off-policy, and their gradient forms do not."""

from typing import Any

import numpy as np

from valuefit.analysis.counterexamples import baird
from valuefit.analysis.diagnosis import diagnose
from valuefit.experience.collecting import collect
from valuefit.experiments.figures import new_figure
from valuefit.experiments.reproductions import Reproduction
from valuefit.experiments.reproductions._tracking import outcome, track
from valuefit.features.lookup import Lookup
from valuefit.incremental.control import QLearning
from valuefit.incremental.off_policy import GradientQ, GradientTD
from valuefit.incremental.prediction import TD


def run(seed: int, quick: bool) -> Reproduction:
    mdp, features, start, policy, behavior, _ = baird()
    exact = mdp.analyze(features, policy, behavior=behavior)
    plain, corrected = exact.path(start, 0.01, 1000), exact.path(start, 0.005, 1000, "tdc", 0.05)
    value_error, projected = np.sqrt(exact.value_error(corrected)), np.sqrt(exact.projected_bellman_error(corrected))
    table: list[tuple[str, Any, Any]] = [
        ("√VE at the start", value_error[0], 5.318),
        ("√PBE at the start", projected[0], 8.221),
        ("w₈ after 1,000 expected TD sweeps, α = 0.01", plain[-1, 7], 335.0),
        ("√PBE after 1,000 expected TDC sweeps, α = 0.005, β = 0.05", projected[-1], 0.0074),
        ("√VE after the same", value_error[-1], 1.935),
    ]
    figure, (first, second, third) = new_figure(1, 3, panel=(4.4, 3.8))
    for column, name in ((7, "w₈"), (0, "w₁ to w₆"), (6, "w₇")):
        first.plot(plain[:, column], label=name)
    first.set(title="expected TD", xlabel="sweeps", ylabel="weight")
    second.plot(value_error, label="√VE")
    second.plot(projected, label="√PBE")
    second.set(title="expected TDC", xlabel="sweeps", ylabel="error")

    data, joint = collect(mdp, 5000 if quick else 20_000, policy=behavior, seed=seed), baird("actions")
    predicting = {"discount": mdp.discount, "initial_weights": start, "target_policy": policy}
    acting = {"discount": mdp.discount, "initial_weights": joint.weights, "trace_decay": 0}
    for kind, table_of_features, settings, expected in (
        (TD, features, predicting, "diverges"),
        (GradientTD, features, predicting, "bounded"),
        (QLearning, joint.features, acting, "diverges"),
        (GradientQ, joint.features, acting, "bounded"),
    ):
        steps, weights, failure = track(kind(Lookup(table_of_features), **settings), data, len(data) // 100)  # type: ignore[arg-type]
        largest = abs(weights @ table_of_features.reshape(-1, weights.shape[1]).T).max(axis=1)
        third.semilogy(
            steps,
            largest,
            "-" if settings is predicting else "--",
            label=kind.__name__ + (", stopped" if failure else ""),
        )
        name = f"largest value of {kind.__name__} after {len(data):,} sampled steps, default step size"
        table.append((name, outcome(failure, largest[-1]), expected))
    third.set(title="sampled, default step sizes", xlabel="steps", ylabel="largest value (the truth is 0)")
    third.locator_params(axis="x", nbins=4)
    for axes in (first, second, third):
        axes.legend()
    rows = [{"quantity": name, "ours": ours, "reference": reference} for name, ours, reference in table]
    notes = [diagnose(mdp, features, target_policy=policy, behavior=behavior).summary()]
    return Reproduction("Baird's counterexample", rows, {"baird": figure}, notes)
