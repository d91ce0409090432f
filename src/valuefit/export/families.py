"""Each family of features as a graph, from a state and its weights to values.

The numbers come from the family's own encoder, so that a boundary falls exactly where it does in Python.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from valuefit import features as families
from valuefit.core.arrays import Floats
from valuefit.core.errors import InputError
from valuefit.export.graph import FLOAT, INT, Node, clip, constant, narrowed, take, where
from valuefit.features.base import Features
from valuefit.features.radial import _FARTHEST
from valuefit.features.ranges import _ALMOST_ONE


class Reading:
    """A finite, coded state, and the conditions under which the model has an answer for it."""

    def __init__(self, state: Node, conditions: list[Node]) -> None:
        self.state, self.conditions = state, conditions

    def position(self, encoder: Any) -> Node:
        return (self.state - encoder.low) * encoder.scale

    def number(self, first: Floats, counts: Any) -> Node:
        """The state's place in a table. One that has no place fails, and reads the first."""
        offset = self.state - first
        whole = clip(offset, 0.0, np.subtract(counts, 1)).cast(INT)
        self.conditions.append(whole.cast(FLOAT).equals(offset).all())
        return (whole * _strides(counts)).sum()


def linear_values(features: Features, weights: Floats, reading: Reading) -> Node:
    """`weights` has a row for each output, or just one if the features are joint."""
    total, start = None, 0
    for member in features.members():
        family = _family(member)
        spread = features.joint and not member.joint
        size = member.size_ * (features.actions_ if spread else 1)
        block = weights[:, start : start + size].reshape(-1, member.size_)
        values = family(member, member.encoder(), block.T, reading)
        total, start = values if total is None else total + values, start + size
    assert total is not None
    return total


def _family(features: Features) -> Callable[..., Node]:
    kind = type(features)
    if kind.__module__.startswith("valuefit.") and kind.__name__ in _FAMILIES:
        return _FAMILIES[kind.__name__]
    if isinstance(features, families.Function) or not kind.__module__.startswith("valuefit."):
        reason = "its features are your own code, which only Python can run"
    elif features.joint:
        reason = f"{kind.__name__} play out each move, which takes the simulator itself"
    else:
        reason = f"{kind.__name__} runs code of its own"
    raise InputError(f"Cannot export this model: {reason}. Built-in features and networks can be exported.")


def _strides(counts: Any) -> list[int]:
    return [math.prod(map(int, counts[j + 1 :])) for j in range(len(counts))]


def _grid(counts: Any) -> np.ndarray:
    """Every combination of one count for each column, the last column changing fastest."""
    return np.arange(math.prod(counts))[:, None] // np.array(_strides(counts)) % np.array(counts)


def _product(factors: Node, places: np.ndarray) -> Node:
    """For each row of `places`, the product of those factors."""
    return functools.reduce(operator.mul, (take(factors, column) for column in places.T))


def _rows(weights: Floats, index: Node) -> Node:
    """Most rows of a large table are often never visited, and then share one row of zeros."""
    used = weights.any(axis=1)
    slots = np.cumsum(used) * used
    if narrowed(slots).nbytes + weights[used].nbytes > 0.75 * weights.nbytes:
        return take(weights, index)
    return take(np.vstack([np.zeros(weights.shape[1]), weights[used]]), take(slots, index))


def _gaussian(squared: Node) -> Node:
    return where(squared < _FARTHEST, (squared * -0.5).apply("exp"), 0.0)


def squared_distances(state: Node, points: Floats, scale: Any) -> Node:
    gaps = (state - points) * scale
    return (gaps * gaps).sum()


def _one_hot(features: Any, encoder: Any, weights: Floats, reading: Reading) -> Node:
    return _rows(weights, reading.number(encoder.first, features.counts_))


def _lookup(features: Any, encoder: Any, weights: Floats, reading: Reading) -> Node:
    table = (features.table @ weights).reshape(len(features.table), -1)
    return take(table, reading.number(features.numbering_.first_, [len(table)]))


def _tiles(features: Any, encoder: Any, weights: Floats, reading: Reading) -> Node:
    """Each active tile has a row of terms, filled out with strides of 0 to the length of the longest."""
    tilings, first = encoder.tilings, encoder.first_active.astype(np.int64)
    place = np.arange(encoder.terms) - np.searchsorted(first, first)
    shape, cells = (len(encoder.start), place.max() + 1), (first[:, None] + np.arange(tilings), place[:, None])
    term, offset, stride = np.zeros(shape, INT), np.zeros(shape), np.zeros(shape, INT)
    term[cells] = np.arange(encoder.terms)[:, None]
    offset[cells], stride[cells] = encoder.offset.reshape(-1, tilings), encoder.stride.reshape(-1, tilings)

    inside = clip(reading.position(encoder), 0.0, _ALMOST_ONE)
    position = (take(inside, encoder.column) * encoder.tiles).apply("round")
    steps = (take(position, term) + offset).cast(INT) * stride
    if not encoder.hashed:
        return _rows(weights, steps.sum() + encoder.start).sum(0)
    return _rows(weights, ((steps % 2**32).sum() + encoder.start) % 2**32 * encoder.hashed // 2**32).sum(0)


def _wavelet(features: Any, encoder: Any, weights: Floats, reading: Reading) -> Node:
    """In each column, entry 0 is the constant, and entry l the wavelet that halves the range for the l-th time."""
    levels, columns = encoder.levels, features.states_.dimension
    column, level = np.divmod(np.arange(columns * (levels + 1)), levels + 1)
    cell = (clip(reading.position(encoder), 0.0, _ALMOST_ONE) * 2.0**levels).cast(INT)
    half = take(cell, column) // 2 ** (levels - level)
    number, sign = half // 2 + 2**level // 2, (half % 2).cast(FLOAT) * -2.0 + 1.0
    places = _grid([levels + 1] * columns) + np.arange(columns) * (levels + 1)
    index = (take(number, places) * _strides([2**levels] * columns)).sum()
    return (_rows(weights, index) * _product(sign, places).expand(1)).sum(0)


def _fourier(features: Any, encoder: Any, weights: Floats, reading: Reading) -> Node:
    frequencies = _grid([encoder.order + 1] * features.states_.dimension).T.astype(float)
    turns = clip(reading.position(encoder), 0.0, 1.0) @ frequencies
    return ((turns + 0.5) * math.pi).apply("sin") @ weights  # older runtimes have no cosine of doubles


def _polynomial(features: Any, encoder: Any, weights: Floats, reading: Reading) -> Node:
    """Factor 0 is the number 1, which fills out the monomials of lower degree."""
    columns = features.states_.dimension
    if not encoder.degree:
        return constant(weights[0])
    scaled = take(reading.position(encoder) * 2.0 - 1.0, np.maximum(np.arange(columns + 1) - 1, 0))
    factors = where(np.arange(columns + 1) > 0, scaled, 1.0)
    monomials = np.array(list(itertools.combinations_with_replacement(range(columns + 1), encoder.degree)))
    return _product(factors, monomials[:, ::-1]) @ weights


def _radial(features: Any, encoder: Any, weights: Floats, reading: Reading) -> Node:
    if features.centers is not None:
        heights = _gaussian(squared_distances(reading.state, features.centers_, encoder.scale))
    else:
        column = np.repeat(np.arange(len(encoder.counts)), encoder.counts)
        gaps = (take(reading.state, column) - encoder.centers) * encoder.scale[column]
        starts = np.cumsum(encoder.counts) - encoder.counts
        heights = _product(_gaussian(gaps * gaps), _grid(encoder.counts.tolist()) + starts)
    return heights @ weights[1:] + weights[0] if encoder.constant else heights @ weights


def _landmarks(features: Any, encoder: Any, weights: Floats, reading: Reading) -> Node:
    return squared_distances(reading.state, features.points_, encoder.scale).apply("sqrt") @ weights


def _identity(features: Any, encoder: Any, weights: Floats, reading: Reading) -> Node:
    return reading.state @ weights


def _constant(features: Any, encoder: Any, weights: Floats, reading: Reading) -> Node:
    return constant(weights[0])


def _hats(features: Any, encoder: Any, weights: Floats, reading: Reading) -> Node:
    distances = (reading.state * 0.25 - np.arange(features.size_)[::-1]).apply("abs")
    return clip(distances * -1.0 + 1.0, 0.0, 1.0) @ weights


_FAMILIES: dict[str, Callable[..., Node]] = {
    "OneHot": _one_hot,
    "Lookup": _lookup,
    "Tiles": _tiles,
    "Wavelet": _wavelet,
    "Fourier": _fourier,
    "Polynomial": _polynomial,
    "Radial": _radial,
    "Landmarks": _landmarks,
    "Identity": _identity,
    "Constant": _constant,
    "BoyanFeatures": _hats,
}


def network_values(features: Any, weights: Floats, reading: Reading) -> Node:
    """With the costs' sign. The input's scaling stays out of the first layer, where it would lose digits."""
    if type(features).__module__ != "valuefit.approximators.networks.network":
        _family(features)
    encoder, columns = features.encoder(), features.states_.dimension
    first, *others = features._matrices(weights)
    scaled = reading.position(encoder) * 2.0 - 1.0
    reading.conditions.append((scaled.apply("abs") < 1e15).all())
    sums = scaled @ first[:columns] + first[-1]
    if encoder.indicators.any():
        column = np.repeat(np.arange(columns), encoder.indicators)
        stands_for = encoder.first[column] + np.concatenate([np.arange(count) for count in encoder.indicators])
        sums = sums + take(reading.state, column).equals(stands_for).cast(FLOAT) @ first[columns:-1]
    for matrix in others:
        units = sums.apply("tanh") if features.activation == "tanh" else where(sums > 0.0, sums, 0.0)
        sums = units @ matrix[:-1] + matrix[-1]
    return sums
