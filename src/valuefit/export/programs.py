"""A whole model as a graph: checking the state, finding values, and choosing among the allowed actions."""

import dataclasses
import math
from typing import Any

import numpy as np

from valuefit.approximators.model import Model
from valuefit.approximators.weighted import WeightedModel
from valuefit.batch.replay import Replay
from valuefit.core.actions import ActionSpace
from valuefit.core.errors import InputError
from valuefit.core.states import StateSpace
from valuefit.export import families
from valuefit.export.families import Reading
from valuefit.export.graph import BOOL, FLOAT, Node, given, ordered, take, where

MOST_NUMBERS = 2**25
"""In all of an exported model's tables: 256 MiB of doubles."""


@dataclasses.dataclass
class Program:
    """Graphs from the inputs `state` and, if there are actions, `allowed`.

    The outputs are `values`; `action`, its number or −1; and for some policies `supported`. `texts[j]` lists the
    labels of a column that has text among them, and the state holds a label's place in that list.
    """

    title: str
    states: StateSpace
    actions: ActionSpace | None
    costs: bool
    texts: dict[int, list[str]]
    outputs: dict[str, Node]
    value_shape: tuple[int, ...]
    """Of one state's values, as Python gives them."""


def program_of(model: Any) -> Program:
    if not isinstance(model, Model):
        raise InputError(f"Only a learned valuefit model can be exported, not a {type(model).__name__}.")
    model._check_learned()
    space, actions = model.states_, model.actions_
    texts = {
        j: _as_text(known)
        for j, known in enumerate(space.labels or ())
        if any(isinstance(each, str) for each in known or ())
    }
    reading = _read(space, texts)
    allowed = None if actions is None else given("allowed", len(actions), BOOL)
    values, usable = _values(model, reading)
    sound = (values.apply("abs") < math.inf).all()
    for condition in reading.conditions:
        sound = sound & condition
    outputs = {}
    if allowed is not None:
        preferred = allowed & usable
        candidates = preferred | (allowed & ~preferred.any())
        outputs["action"] = where(sound & allowed.any(), where(candidates, values, -math.inf).argmax(), -1)
        values = where(preferred, values, -math.inf)
    outputs["values"] = where(sound, values * model.sign if model.costs_ else values, math.nan)
    size = sum(node.detail.size for node in ordered(outputs.values()) if node.operation == "constant")
    if size > MOST_NUMBERS:
        raise InputError(f"Cannot export this model: it needs {size:,} numbers, past the limit of {MOST_NUMBERS:,}.")
    shape = getattr(model, "_axes", ()) if actions is None else (len(actions),)
    return Program(type(model).__name__, space, actions, model.costs_, texts, outputs, shape)


def _as_text(labels: list[Any]) -> list[str]:
    texts = list(map(str, labels))
    if len(set(texts)) < len(texts):
        raise InputError(
            f"Cannot export this model: some of the labels {labels[:12]} are the same when written as text."
        )
    return texts


def action_labels(actions: ActionSpace) -> np.ndarray:
    """The labels as one array of integers, of floats or of text."""
    listed = actions.values.tolist()
    labels = np.array(listed)
    if labels.dtype.kind in "biuf":
        return labels.astype(FLOAT if labels.dtype.kind == "f" else np.int64)
    return np.array(_as_text(listed), dtype=object)


def _read(space: StateSpace, texts: dict[int, list[str]]) -> Reading:
    """The state as the model codes it. One that it would refuse is replaced, so that it is safe to go on."""
    raw = given("state", space.dimension, FLOAT)
    finite = raw.apply("abs") < math.inf
    state, conditions = where(finite, raw, 0.0), [finite.all()]
    for j, known in enumerate(space.labels or ()):
        if known is None:
            continue
        matches = take(raw, j).equals(np.arange(len(known)) if j in texts else np.array(known, dtype=float))
        conditions.append(matches.any())
        state = where(np.arange(space.dimension) == j, matches.cast(FLOAT).argmax().cast(FLOAT), state)
    return Reading(state, conditions)


def _values(model: Any, reading: Reading) -> tuple[Node, Any]:
    """The values of rewards, and which actions have data."""
    if isinstance(model, Replay):
        return _values(model._run, reading)
    if getattr(model, "linear_", None) is not None:
        return _values(model.linear_, reading)
    if hasattr(model, "regressors_"):
        raise InputError(
            "Cannot export this model: it is made of trees, neighbours or another scikit-learn regressor. "
            "Fit it with built-in features or a network."
        )
    if not isinstance(model, WeightedModel) or any(
        getattr(type(model), name).__module__.partition(".")[0] != "valuefit"
        for name in ("act", "coded_values", "coded_actions")
    ):
        raise InputError(f"Cannot export this {type(model).__name__}: it acts by code of its own, which needs Python.")
    features = model.features_
    if not features.linear:
        values = families.network_values(features, model.weights_, reading) * model.sign
    else:
        weights = model.sign * model.weights_.reshape(-1, features.size_)
        values = families.linear_values(features, weights, reading)
    return values, True if model.usable_ is None else model.usable_
