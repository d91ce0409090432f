"""Add an update rule, and sweep it against TD: `python examples/new_rule.py [FOLDER]`.

Implicit TD (Tamar, Toulis, Mannor & Airoldi 2014) solves for the new weights, and so cannot overshoot.
"""

import sys
from pathlib import Path

import valuefit as vf
from valuefit import problems
from valuefit.incremental.rules import Rule


class Implicit(Rule):
    """w += α δ x / (1 + α ‖x‖²). Numba compiles this method into the same loop that runs TD."""

    def update(self, store, row, next_row, step):
        step_size = step.step_size * step.weight
        store.add(row, step.action, step_size * step.error / (1.0 + step_size * row.norm))
        return True


class ImplicitTD(vf.TD):
    def _rule(self):
        return Implicit()


if __name__ == "__main__":
    out = Path(sys.argv[1] if len(sys.argv) > 1 else "new-rule")
    grid = {"step_size": [0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4]}
    results = vf.sweep(
        problems.RandomWalk(), [vf.TD, ImplicitTD], grid, episodes=20, seeds=40, score="mean-error", out=out
    )
    for row in results.ranking.iter_rows(named=True):
        score = f"{row['diverged']} runs diverged" if row["diverged"] else f"error {row['score']:.3f}"
        print(f"{row['method']:<10} α = {row['step_size']}: {score}")
    results.plot_sensitivity().savefig(out / "sensitivity.png")
