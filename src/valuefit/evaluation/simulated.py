"""A policy's score in a simulator."""

import functools
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from valuefit.approximators.model import Model
from valuefit.core import checks
from valuefit.core.errors import InputError
from valuefit.core.estimate import Estimate
from valuefit.core.executors import cores, on_cores
from valuefit.core.random import derive
from valuefit.experience.collecting import Rollout
from valuefit.experience.history import History
from valuefit.problems.lookup import as_problem
from valuefit.problems.problem import Problem

_STREAMS = 32
"""Episodes are split among this many random streams, so that the score does not depend on the cores."""
_SEPARATE_FROM_TRAINING = 7
_SPLIT_STREAMS, _LEAST_SPLIT, _LEAST_EPISODES = 16, 100_000, 10


def evaluate(
    policy: Any,
    problem: Any,
    episodes: int = 100,
    *,
    seed: int | None = 0,
    max_steps: int | None = None,
    split: float | None = None,
) -> Estimate:
    """The mean undiscounted return, or total cost, with its 95% interval.

    An id runs in the real Gymnasium environment. A compiled problem runs on all cores. An episode is cut after
    `max_steps`; if neither that nor the problem sets a limit, after its `longest_episode`: usually 100,000 steps. The
    result's `note` says so.

    `split` is for episodes too long to play out, in a problem that rates `danger`, as Tetris does. It is a number of
    steps to spend on splitting, in place of `episodes`.
    """
    episodes, problem = checks.whole("episodes", episodes), as_problem(problem, twin=False)
    if split is not None:
        if max_steps is not None:
            raise InputError("Splitting scores whole episodes, so it takes no max_steps.")
        return _split(policy, problem, checks.whole("split", split, low=_LEAST_SPLIT), seed)
    cap = (problem.horizon or problem.longest_episode) if max_steps is None else checks.whole("max_steps", max_steps)
    histories = _play(policy, problem, episodes, seed, cap)
    capped = sum(int(((each.lengths == cap) & ~each.terminated).sum()) for each in histories)
    note = f"{capped} of {episodes} episodes were stopped at the cap of {cap:,} steps."
    returns = np.concatenate([history.returns for history in histories])
    return Estimate.of_mean(returns, note if capped and cap != problem.horizon else "")


def _split(policy: Any, problem: Problem, steps: int, seed: int | None) -> Estimate:
    """The interval is for the ratio of reward to endings, by the delta method over independent runs."""
    from valuefit.planning.splitting import Splitting, Tally

    if not hasattr(problem, "danger"):
        raise InputError(f"Splitting needs a compiled problem that rates danger, such as tetris. {problem} does not.")
    splitting = Splitting(problem, policy, steps // 10, derive(seed, _SEPARATE_FROM_TRAINING, _STREAMS))
    seeds = [derive(seed, _SEPARATE_FROM_TRAINING, stream) for stream in range(_SPLIT_STREAMS)]
    each = (steps - splitting.steps) // len(seeds)
    play = functools.partial(splitting.play, policy, each)
    tallies = list(on_cores(play, seeds) if isinstance(policy, Model) else map(play, seeds))
    if each < _LEAST_EPISODES * splitting.cost or not all(tally.endings for tally in tallies):
        raise InputError(f"{steps:,} steps of splitting met too few endings to score this policy. Give more.")
    total = Tally.of(tallies)
    mean, endings = total.reward / total.endings, total.endings / len(seeds)
    return Estimate.of_mean([mean + (tally.reward - mean * tally.endings) / endings for tally in tallies])


def _play(policy: Any, problem: Problem, episodes: int, seed: int | None, cap: int) -> list[History]:
    threaded = problem.compiled and isinstance(policy, Model)
    streams = min(_STREAMS, episodes) if threaded else 1
    stop = threading.Event()

    def play(stream: int) -> History:
        rollout = Rollout(problem, policy, derive(seed, _SEPARATE_FROM_TRAINING, stream), cap)
        rollout.play(episodes=len(range(stream, episodes, streams)), each_slice=stop.is_set)
        return rollout.history

    if not threaded:
        return [play(0)]
    with ThreadPoolExecutor(cores()) as pool:
        try:
            return list(pool.map(play, range(streams)))
        finally:
            stop.set()
