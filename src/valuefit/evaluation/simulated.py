"""A policy's score in a simulator."""

import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from valuefit.approximators.model import Model
from valuefit.core import checks
from valuefit.core.estimate import Estimate
from valuefit.core.executors import cores
from valuefit.core.random import derive
from valuefit.experience.collecting import Rollout
from valuefit.experience.history import History
from valuefit.problems.lookup import as_problem
from valuefit.problems.problem import Problem

_STREAMS = 32
"""Episodes are split among this many random streams, so that the score does not depend on the cores."""
_SEPARATE_FROM_TRAINING = 7


def evaluate(
    policy: Any, problem: Any, episodes: int = 100, *, seed: int | None = 0, max_steps: int | None = None
) -> Estimate:
    """The mean undiscounted return, or total cost, with its 95% interval.

    An id runs in the real Gymnasium environment. A compiled problem runs on all cores. An episode is cut after
    `max_steps`; if neither that nor the problem sets a limit, after 100,000, or in Tetris ten million. The result's
    `note` says so.
    """
    episodes, problem = checks.whole("episodes", episodes), as_problem(problem, twin=False)
    cap = (problem.horizon or problem.longest_episode) if max_steps is None else checks.whole("max_steps", max_steps)
    histories = _play(policy, problem, episodes, seed, cap)
    capped = sum(int(((each.lengths == cap) & ~each.terminated).sum()) for each in histories)
    note = f"{capped} of {episodes} episodes were stopped at the cap of {cap:,} steps."
    returns = np.concatenate([history.returns for history in histories])
    return Estimate.of_mean(returns, note if capped and cap != problem.horizon else "")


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
