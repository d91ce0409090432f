"""The 19-state random walk of Sutton & Barto: early error against step size, for each λ and kind of trace."""

import numpy as np
import polars as pl

from valuefit.experiments.reproductions import Reproduction
from valuefit.experiments.sweeping import sweep
from valuefit.experiments.sweeps import plots
from valuefit.experiments.sweeps.results import means
from valuefit.incremental.prediction import TD
from valuefit.problems.random_walk import RandomWalk

_GRID = {
    "trace": ("accumulating", "true-online", "forward"),
    "trace_decay": (0.0, 0.4, 0.8, 0.9, 0.95, 0.975, 0.99, 1.0),
    "step_size": [0.0, 0.01, 0.025, *(np.arange(1, 21) / 20).tolist()],
}
_PUBLISHED = {("accumulating", 0.0, 0.8): 0.347, ("accumulating", 0.8, 0.3): 0.265, ("true-online", 0.8, 0.4): 0.259}


def run(seed: int, quick: bool) -> Reproduction:
    runs = 20 if quick else 100
    results = sweep(RandomWalk(19), TD, _GRID, episodes=10, seeds=runs, seed=seed, score="mean-error")
    summary, rows, shown = results.summary(), [], []
    for (trace, decay, step_size), published in _PUBLISHED.items():
        setting = {"trace": trace, "trace_decay": decay, "step_size": step_size}
        ours = summary.filter(**setting).select("low", "high", ours="mean").row(0, named=True)
        rows.append({"trace": trace, "λ": decay, "α": step_size, "published": published, "ours": ours["ours"]} | ours)
        shown.append(results.curves.filter(**setting))

    short = {"trace_decay": "λ", "step_size": "α"}
    stable = summary.filter(pl.col("diverged") == 0, pl.col("high") < 1).rename(short)
    sensitivity = plots.sensitivity(stable, "α", "λ", "trace", "RMS error, mean of the first 10 episodes")
    sensitivity.axes[0].set_ylim(0.24, 0.56)
    bands = means(pl.concat(shown), [*_GRID, "episode"], "value").rename(short)
    learning = plots.curves(bands, ["trace", "λ", "α"], "episode", "RMS error")
    return Reproduction(
        f"The 19-state random walk (Sutton & Barto, chapter 12): RMS error over the first 10 episodes, {runs} runs",
        rows,
        {"random-walk-step-size-and-trace": sensitivity, "random-walk-learning": learning},
        [
            "The published figures were read off plots, to about 5%. Low and high bound a 95% interval.",
            f"{results.runs['diverged'].sum():,} of {len(results):,} runs diverged; their settings are not drawn.",
        ],
    )
