"""Each kind of model as a graph, from a coded state to its values."""

import dataclasses
import math
from typing import Any, NoReturn

import numpy as np

from valuefit.advice.policy import SUPPORT, SupportedPolicy
from valuefit.approximators.regression.forest import LEAF, Forest
from valuefit.approximators.weighted import WeightedModel
from valuefit.batch.fitted_iteration import FittedQ, FittedValue
from valuefit.core.arrays import Floats
from valuefit.core.errors import InputError
from valuefit.export import families
from valuefit.export.families import Reading
from valuefit.export.graph import Node, clip, constant, leaves, take, where
from valuefit.incremental.replay import Replay

_ACTING = ("act", "coded_values", "coded_actions")


@dataclasses.dataclass
class Answer:
    """`values` are those of rewards, and −inf for an action that the model closes."""

    values: Node
    last_resort: Node | None = None
    """What ranks the allowed actions if all of them are closed. None if the model closes none."""
    support: Node | None = None
    """The state's place in `SUPPORT`."""


def answer(model: Any, reading: Reading) -> Answer:
    if any(getattr(type(model), name).__module__.partition(".")[0] != "valuefit" for name in _ACTING):
        _refuse(model, "it acts by code of its own, which needs Python")
    match model:
        case Replay():
            return answer(model.learner_, reading)
        case SupportedPolicy():
            return _supported(model, reading)
        case FittedQ() | FittedValue() if model.regressors_:
            return _trees(model, reading)
        case WeightedModel():
            return _weighted(model, reading)
    _refuse(model, "its answer is not a function of one state")


def _refuse(model: Any, reason: str) -> NoReturn:
    raise InputError(f"Cannot export this {type(model).__name__}: {reason}.")


def _weighted(model: Any, reading: Reading) -> Answer:
    features = model.features_
    if features.linear:
        values = families.linear_values(features, model.sign * model.weights_.reshape(-1, features.size_), reading)
    else:
        values = families.network_values(features, model.weights_, reading) * model.sign
    reading.conditions.append((values.apply("abs") < math.inf).all())
    if model.usable_ is None or model.usable_.all():
        return Answer(values)
    return Answer(where(model.usable_, values, -math.inf), values)


def _trees(model: Any, reading: Reading) -> Answer:
    if model.features_ is not None or not all(isinstance(each, Forest) for each in model.regressors_):
        _refuse(
            model,
            "of regressors, only trees on the state itself can be exported. "
            "Fit again with those, linear features or a network (--approximator extra-trees, linear or network)",
        )
    values = constant(np.full(len(model.usable_), -math.inf))
    for action, forest in zip(np.flatnonzero(model.usable_), model.regressors_, strict=True):
        value = take(forest.nodes["value"], _leaves(forest, reading.state)).sum() + forest.baseline
        values = where(np.arange(len(model.usable_)) == action, value, values)
    return Answer(values, None if model.usable_.all() else constant(np.zeros(len(model.usable_))))


def _leaves(forest: Forest, state: Node) -> Node:
    nodes: dict[str, Any] = forest.nodes
    leaf, own = nodes["column"] == LEAF, np.arange(len(nodes["column"]))
    threshold = _before_rounding(nodes["threshold"]) if forest.single else nodes["threshold"]
    sides = (np.where(leaf, own, nodes[side]) for side in ("left", "right"))
    return leaves(state, nodes["roots"], np.where(leaf, 0, nodes["column"]), np.where(leaf, 0.0, threshold), *sides)


def _before_rounding(threshold: Floats) -> Floats:
    """The greatest numbers that are at most these once rounded to single precision."""
    below = threshold.astype(np.float32)
    below = np.where(below > threshold, np.nextafter(below, -np.inf), below)
    halfway = below.astype(float) / 2 + np.nextafter(below, np.inf).astype(float) / 2
    return np.where(halfway.astype(np.float32) == below, halfway, np.nextafter(halfway, -np.inf))


def _supported(policy: SupportedPolicy, reading: Reading) -> Answer:
    cells, state = policy.cells_, reading.state
    cell = take(cells.tree.nodes["value"].astype(np.int64), _leaves(cells.tree, state)).sum()
    low, high = take(cells.low, cell), take(cells.high, cell)
    seen = (state.equals(low) | ~cells.labelled).all()
    row = where(seen, cell, len(cells))
    values = take(policy.values_, row)
    is_open = values > -math.inf
    if policy.model_ is not None:
        inner = answer(policy.model_, Reading(clip(state, low, high), reading.conditions)).values
        values = values + where(seen, inner * policy.scale_, 0.0)
    habit = take(policy.counts_, row).cast(values.dtype) + policy.tie_breaks()

    least, most = (take(bound, cell) for bound in policy.reach())
    inside = take(np.where(policy.thin_, SUPPORT.index("thin"), SUPPORT.index("supported")), cell)
    support = where(((state < least) | (state > most)).any(), SUPPORT.index("outside"), inside)
    return Answer(
        where(is_open, clip(values, *policy.limits_), -math.inf), habit, where(seen, support, SUPPORT.index("unseen"))
    )
