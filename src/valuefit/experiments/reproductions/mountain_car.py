"""Mountain Car as in Sutton & Barto: SARSA with tile coding, no time limit, no discount and no exploration."""

from typing import Any

import numpy as np
import polars as pl

from valuefit.experiments.figures import new_figure
from valuefit.experiments.reproductions import Reproduction
from valuefit.experiments.sweeping import sweep
from valuefit.experiments.sweeps import plots
from valuefit.experiments.sweeps.results import Results, means
from valuefit.features import Tiles
from valuefit.incremental.control import Sarsa
from valuefit.problems.mountain_car import MountainCar

TILINGS = 8
TEXTBOOK: dict[str, Any] = {"features": Tiles(TILINGS, 8), "discount": 1.0, "exploration": 0.0}
RATES = (0.4, 0.6, 0.8, 1.0, 1.15, 1.3, 1.5, 1.7)
"""Step sizes times the number of tilings."""
TRACE_DECAYS = (0.0, 0.68, 0.84, 0.92, 0.96, 0.98, 0.99)
_PUBLISHED_LENGTHS = {100: 143, 500: 117}
_PUBLISHED_MINIMA = {0.0: (229, 1.5), 0.92: (180, 1.15)}
_SMOOTHED = 10
_TICKS = (100, 200, 400, 1000)
_SURFACES_AT = (1, 100, 9000)


def trace_study(seed: int, runs: int) -> Results:
    """The first 50 episodes with replacing traces, for each step size and λ."""
    grid = {"trace_decay": TRACE_DECAYS, "step_size": [rate / TILINGS for rate in RATES]}
    return sweep(
        MountainCar(horizon=None), Sarsa, grid, trace="replacing", episodes=50, seeds=runs, seed=seed, **TEXTBOOK
    )


def run(seed: int, quick: bool) -> Reproduction:
    runs = 10 if quick else 100
    grid = {"step_size": [rate / TILINGS for rate in (0.1, 0.2, 0.5)]}
    curves = sweep(MountainCar(horizon=None), Sarsa, grid, episodes=500, seeds=runs, seed=seed, **TEXTBOOK).curves
    curves = curves.with_columns(rate=pl.col("step_size") * TILINGS, steps=-pl.col("value"))
    rows = []
    for episode, published in _PUBLISHED_LENGTHS.items():
        lately = curves.filter(pl.col("episode").is_between(episode - _SMOOTHED + 1, episode), rate=0.5)
        ours = means(lately.group_by("rate", "seed").agg(pl.col("steps").mean()), ["rate"], "steps")
        rows.append(_row(f"SARSA(0), steps at episode {episode}", published, 0.5, ours.row(0, named=True)))

    study = trace_study(seed, runs).runs.with_columns(rate=pl.col("step_size") * TILINGS, steps=-pl.col("score"))
    stable = study.filter(~pl.col("diverged").any().over("trace_decay", "rate"))
    summary = means(stable, ["trace_decay", "rate"], "steps")
    for decay, (published, rate) in _PUBLISHED_MINIMA.items():
        best = summary.filter(trace_decay=decay).sort("mean").row(0, named=True)
        rows.append(_row(f"λ = {decay:g}, least mean steps over 50 episodes", published, rate, best))

    learning = plots.curves(
        means(curves, ["rate", "episode"], "steps").rename({"rate": "α × 8"}), ["α × 8"], "episode", "steps an episode"
    )
    learning.axes[0].set(yscale="log", ylim=(100, 1000), title=f"SARSA(0): mean of {runs} runs, with 95% bands")
    learning.axes[0].set_yticks(_TICKS, map(str, _TICKS))
    learning.axes[0].minorticks_off()
    named = summary.filter(pl.col("high") < 400).rename({"rate": "α × 8", "trace_decay": "λ"})
    sensitivity = plots.sensitivity(named, "α × 8", "λ", None, "mean steps an episode, over the first 50")
    sensitivity.axes[0].set(ylim=(160, 320), title=f"SARSA(λ) with replacing traces: mean of {runs} runs")
    figures = {"learning": learning, "step-size-and-trace": sensitivity, "cost-to-go": _surfaces(seed)}
    return Reproduction(
        f"Mountain Car (Sutton & Barto, sections 10.1 and 12.7), {runs} runs",
        rows,
        {f"mountain-car-{name}": figure for name, figure in figures.items()},
        [
            "The published figures were read off plots, to about 5%. Low and high bound a 95% interval.",
            f"Ours at an episode is the mean of the {_SMOOTHED} episodes up to it.",
            f"{study['diverged'].sum()} of {len(study):,} runs diverged. Unstable settings are not drawn.",
        ],
    )


def _row(figure: str, published: float, rate: float, ours: dict[str, float]) -> dict[str, Any]:
    measured = {"ours": ours["mean"], "low": ours["low"], "high": ours["high"]}
    return {"figure": figure, "published": published, **measured, "published α × 8": rate, "our α × 8": ours["rate"]}


def _surfaces(seed: int) -> Any:
    """−max Q over position and velocity, as one run goes on."""
    problem = MountainCar(horizon=None)
    agent = Sarsa(step_size=0.3 / TILINGS, seed=seed, **TEXTBOOK)
    position, velocity = np.meshgrid(*np.linspace(problem.states.low, problem.states.high, 60).T)
    figure, panels = new_figure(1, len(_SURFACES_AT), (4.6, 4.2), subplot_kw={"projection": "3d"})
    for axes, episodes, more in zip(panels, _SURFACES_AT, np.diff(_SURFACES_AT, prepend=0), strict=True):
        cost = -agent.learn(problem, episodes=int(more)).state_values(
            np.column_stack([position.ravel(), velocity.ravel()])
        )
        axes.plot_surface(position, velocity, cost.reshape(position.shape), cmap="viridis", rcount=60, ccount=60)
        axes.set(xlabel="position", ylabel="velocity", xticks=[-1.2, -0.3, 0.6], yticks=[-0.07, 0.07])
        axes.set_title(f"Cost-to-go after episode {episodes:,}")
        axes.set_box_aspect(None, zoom=0.88)
        axes.view_init(elev=40)
    return figure
