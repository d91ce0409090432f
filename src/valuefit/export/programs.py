"""A whole model as a graph: checking the state, finding values, and choosing among the allowed actions."""

import dataclasses
import functools
import math
import operator
from typing import Any

import numpy as np

from valuefit.advice.policy import OpenStates
from valuefit.approximators.model import Model
from valuefit.core.actions import ActionSpace
from valuefit.core.errors import InputError
from valuefit.core.states import StateSpace
from valuefit.export import models
from valuefit.export.families import Reading
from valuefit.export.graph import BOOL, FLOAT, Node, given, ordered, take, where

MOST_NUMBERS = 2**25
"""In all of an exported model's tables: 256 MiB of doubles."""


@dataclasses.dataclass
class Program:
    """Graphs from the inputs `state` and, if there are actions, `allowed`.

    The outputs are `values`; `action`, its number or −1; and for some policies `support`. `texts[j]` lists the
    labels of a column that has text among them, and the state holds a label's place in that list, or −1.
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
        j: _as_text(known or [])
        for j, known in enumerate(space.labels or ())
        if any(isinstance(each, str) for each in known or ())
    }
    reading = _read(space, texts)
    allowed = None if actions is None else given("allowed", len(actions), BOOL)
    answer = models.answer(model, reading)
    values, sound, outputs = answer.values, functools.reduce(operator.and_, reading.conditions), {}
    if allowed is not None:
        merits = values = where(allowed, values, -math.inf)
        if answer.last_resort is not None:
            merits = where((values > -math.inf).any(), values, where(allowed, answer.last_resort, -math.inf))
        outputs["action"] = where(sound & allowed.any(), merits.argmax(), -1)
    if answer.support is not None:
        outputs["support"] = where(sound, answer.support, -1)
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
        code = matches.cast(FLOAT).argmax()
        if isinstance(space, OpenStates):
            code = where(matches.any(), code, len(known))
        else:
            conditions.append(matches.any())
        state = where(np.arange(space.dimension) == j, code.cast(FLOAT), state)
    return Reading(state, conditions)
