"""What a run can be scored on, and learning curves."""

from typing import Any

import numpy as np

from valuefit.core.arrays import Floats, Ints
from valuefit.core.errors import InputError, unknown
from valuefit.incremental.control import Controller
from valuefit.incremental.prediction import Predictor

_TITLES = {
    "return": "mean {} of an episode while learning",
    "final-return": "mean {} of the last tenth of the episodes",
    "greedy": "mean {} of the greedy policy",
    "estimate": "discounted {} of the policy, estimated from held-out rows",
    "error": "RMS error of the values at the end",
    "mean-error": "RMS error of the values, averaged over the run",
}
RETURNS = ("return", "final-return")
ERRORS = ("error", "mean-error")


def predicts(kind: type) -> bool:
    return getattr(kind, "controls", True) is False


def checked(score: Any, kinds: list[type], logged: bool) -> Any:
    """The score, if it suits these learners; or if it is None, the first that does."""
    if callable(score):
        return score
    predicting = [predicts(kind) for kind in kinds]
    suitable = {
        "return": not logged and all(issubclass(kind, Controller) for kind in kinds),
        "greedy": not logged and not any(predicting),
        "estimate": logged and not any(predicting),
        "error": all(predicting),
        "mean-error": not logged and all(issubclass(kind, Predictor) for kind in kinds),
    }
    suitable["final-return"] = suitable["return"]
    possible = [name for name, suits in suitable.items() if suits]
    if score is not None and str(score) not in _TITLES:
        raise unknown("score", score, _TITLES)
    if not possible:
        raise InputError("Methods that predict and methods that control have no score in common. Give a function.")
    if score not in (None, *possible):
        raise InputError(f"The score {score} does not suit this study. These do: {', '.join(possible)}.")
    return score or possible[0]


def is_loss(score: Any, costs: bool) -> bool:
    return not callable(score) and (score in ERRORS or bool(costs))


def title(score: Any, costs: bool) -> str:
    if callable(score):
        return getattr(score, "__name__", "score")
    return _TITLES[score].format("cost" if costs else "return")


def of_returns(score: str, returns: Floats, unfinished: float) -> float:
    """A run that finishes no episode is scored on the one that it is in."""
    if not len(returns):
        return unfinished
    counted = returns if score == "return" else returns[-max(len(returns) // 10, 1) :]
    return float(np.add.reduce(counted)) / len(counted)


def curves(marks: Ints, places: list[Ints], values: list[Floats]) -> Floats:
    """For each run, the mean of the values placed since the last mark; or if there are none, the point before."""
    shape = len(values), len(marks)
    run = np.repeat(np.arange(shape[0]), [len(each) for each in values])
    cell = run * shape[1] + np.minimum(np.searchsorted(marks, np.concatenate(places)), shape[1] - 1)
    totals, counts = (
        np.bincount(cell, each, shape[0] * shape[1]).reshape(shape) for each in (np.concatenate(values), None)
    )
    latest = np.maximum.accumulate(np.where(counts > 0, np.arange(shape[1]), 0), axis=1)
    return np.take_along_axis(totals / np.where(counts > 0, counts, np.nan), latest, axis=1)
