"""The mean length of episodes that are too long to play out."""

from collections.abc import Callable
from typing import Any

import numpy as np

from valuefit.batch.branching import Places, Runner
from valuefit.core.arrays import Floats, Ints
from valuefit.core.errors import InputError
from valuefit.core.estimate import Estimate
from valuefit.core.executors import on_cores
from valuefit.core.random import derive
from valuefit.problems.problem import Problem

_RUNS, _ROUNDS, _STRIDE = 8, 500, 4
_SETTLING = 100
"""The rounds that walkers get to spread out from a reset, before endings are counted."""


def episode_length(policy: Any, problem: Problem, danger: Callable[[Floats], Ints], steps: int, seed: int) -> Estimate:
    """By a weighted ensemble (Huber & Kim 1996), in a compiled simulator that forgets its past in some 100 steps.

    `danger` sorts observations into levels from 0 up. Every few steps the walkers are drawn again, equally many from
    each level, with weights that undo the favour. So endings are common, and their weight is the chance of one. A
    poor `danger` only widens the interval, which comes from independent runs.
    """
    walkers = steps // (_RUNS * _ROUNDS * _STRIDE)

    def rate(run: int) -> float:
        random = np.random.default_rng(derive(seed, run))
        places, weights, ended = Places.blank(problem, walkers), np.full(walkers, 1 / walkers), np.zeros(_ROUNDS)
        for turn in range(_ROUNDS):
            visited = Runner(problem, policy, places, derive(seed, run, turn)).walk(_STRIDE, restart=0.0)
            ended[turn] = weights @ (visited.age == 0).reshape(walkers, _STRIDE).sum(axis=1)
            places = visited[_STRIDE - 1 :: _STRIDE]
            drawn, weights = _drawn_evenly(danger(places.observation), weights, random)
            places = places[drawn]
        return ended[_SETTLING:].mean() / _STRIDE

    rates = Estimate.of_mean(list(on_cores(rate, range(_RUNS))))
    if not (rates.low and rates.high and rates.low > 0):
        raise InputError(f"{steps:,} steps met too few endings to bound the length of an episode. Give more.")
    return Estimate(1 / rates.estimate, 1 / rates.high, 1 / rates.low)


def _drawn_evenly(levels: Ints, weights: Floats, random: np.random.Generator) -> tuple[Ints, Floats]:
    """As many walkers again, by systematic resampling within each level, and weights that keep each level's total."""
    level = np.unique(levels, return_inverse=True)[1]
    totals, order = np.bincount(level, weights), np.argsort(level, kind="stable")
    home = np.sort(np.arange(len(level)) % len(totals))
    counts = np.bincount(home)
    within = (np.arange(len(home)) - np.searchsorted(home, home) + random.random(len(totals))[home]) / counts[home]
    drawn = np.searchsorted(np.cumsum((weights / totals[level])[order]), home + within)
    return order[drawn.clip(max=len(order) - 1)], (totals / counts)[home]
