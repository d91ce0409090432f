"""Tetris players, learned from nothing, beside those of Scherrer, Ghavamzadeh, Gabillon, Lesner & Geist (2015)."""

import copy
from typing import Any

import numpy as np

from valuefit.approximators.given import LinearPolicy
from valuefit.batch.lambda_iteration import LambdaPolicyIteration
from valuefit.batch.rollout_iteration import RolloutPolicyIteration
from valuefit.batch.survival import TetrisValueIteration
from valuefit.evaluation.simulated import evaluate
from valuefit.experiments.figures import new_figure
from valuefit.experiments.reproductions import Reproduction
from valuefit.problems.tetris import Tetris

DT_10 = (-2.18, 2.42, -2.17, -3.31, 0.95, -2.22, -0.81, -9.65, 1.27)
"""The best published weights for the small board. They are scored here, and never learned from."""
_VALUES, _RANKS = "value function", "only ranks moves"


def lambda_iteration(height: int, seed: int, iterations: int = 40) -> LambdaPolicyIteration:
    """As published: λ = 0.9, 100 games a round, and a start of −10 on the greatest height and −1 on holes."""
    game, start = Tetris(height), np.r_[np.zeros(20), -10.0, -1.0]
    features = game.named_features("bertsekas")
    return LambdaPolicyIteration(features, iterations=iterations, initial_weights=start, seed=seed).learn(game)


def run(seed: int, quick: bool) -> Reproduction:
    small, games, rows = Tetris(10), 30 if quick else 2000, []

    def report(player: str, kind: str, model: Any, published: str, samples: str = "", height: int = 10) -> None:
        score = evaluate(model, Tetris(height), games, seed=seed)
        ours = {"lines": round(score.estimate), "95% interval": f"{score.low:,.0f} to {score.high:,.0f}"}
        counts = {"samples": getattr(model, "steps_", None), "published samples": samples}
        rows.append({"player": player, "kind": kind, "board": f"10×{height}", **ours, "published": published, **counts})

    report("published weights (DT-10)", _RANKS, LinearPolicy(small, DT_10), "5,000")
    curves = {}
    for height, published in ((10, "350"), (20, "2,500 to 4,000"))[: 1 if quick else 2]:
        model = curves[f"λ-policy iteration, 10×{height}"] = lambda_iteration(height, seed, 12 if quick else 40)
        report("λ-policy iteration, Bertsekas's 22", _VALUES, model, published, height=height)

    first_stage: list[Any] = []

    def keep_first_stage(learner: RolloutPolicyIteration) -> None:
        if learner.rounds_[-1]["stage"] == "roll-outs":
            first_stage[:] = [copy.copy(learner)]

    rolled = RolloutPolicyIteration(seed=seed).learn(small, 4e6 if quick else None, callback=keep_first_stage)
    curves["roll-outs, then search, 10×10"] = rolled
    report("roll-outs with a critic, the nine", _RANKS, first_stage[0], "4,200 (CBMPI)", "8e7")
    if not quick:
        report("the same, then CMA-ES on games", _RANKS, rolled, "3,000 (cross-entropy)", "6.5e7")
    network = TetrisValueIteration(seed=seed).learn(small, 2e6 if quick else None)
    report("value iteration, network", _VALUES, network, "")

    figure, axes = new_figure(panel=(7.0, 4.2))
    for label, model in curves.items():
        axes.loglog(*zip(*((each["steps"], each["score"]) for each in model.rounds_), strict=True), ".-", label=label)
    axes.axhline(5000, color="grey", linestyle=":", label="best published player, 10×10")
    axes.set(xlabel="samples", ylabel="lines a game, of the policies tried in a round", title="Learning Tetris")
    axes.legend()
    notes = [
        f"Ours are single runs, scored on {games:,} fresh games. Published learners' scores are means over runs.",
        "A sample is one simulated placement. The network's targets take one for each of the seven next pieces.",
        *["A quick run learns from a small part of the usual samples."] * quick,
    ]
    return Reproduction("Tetris: lines a game", rows, {"tetris": figure}, notes)
