"""A whole model as a graph: checking the state, finding values, and choosing among the allowed actions."""

import dataclasses
import functools
import math
import operator
from typing import Any

import numpy as np

from valuefit.advice.forecaster import Forecaster
from valuefit.advice.policy import OpenStates
from valuefit.approximators.model import Model
from valuefit.core.actions import ActionSpace
from valuefit.core.errors import InputError
from valuefit.core.states import StateSpace
from valuefit.export import models
from valuefit.export.families import Reading
from valuefit.export.graph import BOOL, FLOAT, INT, Node, clip, constant, given, ordered, take, where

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
    if isinstance(model, Forecaster):
        raise InputError("Cannot export a forecaster: it reads the recent history of a stream, not one state.")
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
    values, valid, outputs = answer.values, functools.reduce(operator.and_, reading.conditions), {}
    if allowed is not None:
        merits = values = where(allowed, values, -math.inf)
        if answer.last_resort is not None:
            merits = where((values > -math.inf).any(), values, where(allowed, answer.last_resort, -math.inf))
        outputs["action"] = where(valid & allowed.any(), merits.argmax(), -1)
    if answer.support is not None:
        outputs["support"] = where(valid, answer.support, -1)
    outputs["values"] = where(valid, values * model.sign if model.costs_ else values, math.nan)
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


def _search(known: Any, sought: Node) -> tuple[Node, Node]:
    """The place of a number in a list, and whether it is there. If it is not, the place is some other one."""
    known = np.array(known, dtype=float)
    if (known == known[0] + np.arange(len(known))).all():
        place = clip(sought - known[0], 0.0, len(known) - 1).cast(INT)
        return place, (place.cast(FLOAT) + known[0]).equals(sought)
    order, steps = np.argsort(known), (len(known) - 1).bit_length()
    table = constant(np.append(known[order], np.full(2**steps - len(known), np.inf)))
    place = constant(0)
    for step in 2 ** np.arange(steps)[::-1]:
        place = where(sought < take(table, place + step), place, place + step)
    return take(order, place), take(table, place).equals(sought)


def _read(space: StateSpace, texts: dict[int, list[str]]) -> Reading:
    """The state as the model codes it. One that it would refuse is replaced, so that it is safe to go on."""
    raw = given("state", space.dimension, FLOAT)
    finite = raw.apply("abs") < math.inf
    state = numbers = where(finite, raw, 0.0)
    conditions = [finite.all()]
    for j, known in enumerate(space.labels or ()):
        if known is None:
            continue
        code, found = _search(np.arange(len(known)) if j in texts else known, take(numbers, j))
        if isinstance(space, OpenStates):
            code = where(found, code, len(known))
        else:
            conditions.append(found)
        state = where(np.arange(space.dimension) == j, code.cast(FLOAT), state)
    return Reading(state, conditions)
