"""Tetris players, learned from nothing, beside those of Scherrer, Ghavamzadeh, Gabillon, Lesner & Geist (2015)."""

import copy
from typing import Any

import numpy as np

from valuefit.approximators.linear_policy import LinearPolicy
from valuefit.evaluation.simulated import evaluate
from valuefit.experiments.figures import new_figure
from valuefit.experiments.reproductions import Reproduction
from valuefit.planning.lambda_iteration import LambdaPolicyIteration
from valuefit.planning.rollout_iteration import RolloutPolicyIteration
from valuefit.planning.tetris_iteration import TetrisValueIteration
from valuefit.problems.tetris import Tetris

DT_10 = (-2.18, 2.42, -2.17, -3.31, 0.95, -2.22, -0.81, -9.65, 1.27)
"""The best published weights for the small board. They are scored here, and never learned from."""
_VALUES, _RANKS = "value function", "only ranks moves"


def _lambda_iteration(height: int, seed: int, quick: bool) -> LambdaPolicyIteration:
    """From the published start: −10 on the greatest height and −1 on holes."""
    game, start = Tetris(height), np.r_[np.zeros(20), -10.0, -1.0]
    learner = LambdaPolicyIteration(game.named_features("bertsekas"), initial_weights=start, seed=seed)
    return learner.learn(game, 2e5 if quick else None)


def _roll_outs(seed: int, quick: bool) -> list[RolloutPolicyIteration]:
    """The default learner before its search, and after it."""
    before: list[RolloutPolicyIteration] = []

    def keep(learner: RolloutPolicyIteration) -> None:
        if learner.rounds_[-1]["stage"] == "roll-outs":
            before[:] = [copy.copy(learner)]

    after = RolloutPolicyIteration(seed=seed).learn(Tetris(10), 2e6 if quick else None, callback=keep)
    return [*before, after]


def run(seed: int, quick: bool) -> Reproduction:
    curves: dict[str, Any] = {}
    rows, split = [], 1e6 if quick else 2e7

    def report(player: str, kind: str, model: Any, published: str, samples: str = "", height: int = 10) -> None:
        score = evaluate(model, Tetris(height), seed=seed, split=split)
        ours = {"lines": f"{score.estimate:,.0f}", "95% interval": f"{score.low:,.0f} to {score.high:,.0f}"}
        counts = {"samples": f"{model.steps_:.1e}" if hasattr(model, "steps_") else "", "published samples": samples}
        rows.append({"player": player, "kind": kind, "board": f"10×{height}", **ours, "published": published, **counts})

    best, (rolled, searched) = LinearPolicy(Tetris(10), DT_10), _roll_outs(seed, quick)
    curves["roll-outs, then search, 10×10"] = searched
    curves["λ-policy iteration, 10×10"] = valued = _lambda_iteration(10, seed, quick)
    report("published weights (DT-10)", _RANKS, best, "5,000")
    report("λ-policy iteration", _VALUES, valued, "350")
    report("roll-outs", _RANKS, rolled, "4,200 (CBMPI)", "8e7")
    if not quick:
        report("roll-outs, then search", _RANKS, searched, "3,000 (cross-entropy)", "6.5e7")
    report("risk network", _VALUES, TetrisValueIteration(seed=seed).learn(Tetris(10), 1e6 if quick else None), "")
    if not quick:
        curves["λ-policy iteration, 10×20"] = valued = _lambda_iteration(20, seed, quick)
        report("published weights (DT-10)", _RANKS, best, "29,000,000", height=20)
        report("λ-policy iteration", _VALUES, valued, "2,500 to 4,000", height=20)
        report("roll-outs, then search, on 10×10", _RANKS, searched, "20,000,000 (CBMPI)", "2.6e8", height=20)

    figure, axes = new_figure(panel=(7.0, 4.2))
    for label, model in curves.items():
        steps, scores = np.array([(each["steps"], each["score"]) for each in model.rounds_]).T
        axes.loglog(steps, np.maximum(scores, 0.1), ".-", label=label)
    axes.axhline(5000, color="grey", linestyle=":", label="best published player, 10×10")
    axes.set(xlabel="samples", ylabel="lines a game, of the policies tried in a round", title="Learning Tetris")
    axes.legend()
    notes = [
        f"Ours are single runs, scored by {split:,.0f} fresh steps of splitting. Published scores are means over runs.",
        "λ-policy iteration has Bertsekas's 22 features, and the players that rank have Dellacherie and Thiery's nine.",
        "A sample is one simulated placement. The network's targets take one for each of the seven next pieces.",
        *["A quick run learns from a small part of the usual samples."] * quick,
    ]
    return Reproduction("Tetris: lines a game", rows, {"tetris": figure}, notes)
