"""A small neural network, to give a learner in place of features."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from valuefit.approximators.networks.perceptron import Curvature, NetworkRow, NetworkStore, Perceptron
from valuefit.approximators.stores.nonlinear import NonlinearFeatures
from valuefit.approximators.stores.store import Store
from valuefit.core import checks
from valuefit.core.arrays import Floats, Ints, Matrix
from valuefit.core.errors import InputError, unknown
from valuefit.core.random import derive
from valuefit.core.states import StateSpace, is_sparse
from valuefit.features.ranges import BoxEncoder, Ranged

_CHOICES = {"activation": ("relu", "tanh"), "optimizer": (None, "adam", "sgd"), "precision": ("single", "double")}
_MOST_INDICATORS = 1024
_MOST_LAYERS = 64
_DEVIATIONS = 1.5
"""So many standard deviations from a column's mean become ±1."""
_LEAST_SPREAD = 0.02
"""The deviation counts as at least this share of the range, for a column that the sample barely explores."""
_SAMPLE = 100, 100_000
"""The fewest states that can tell a spread, and about the most that are read."""


class _InputEncoder(BoxEncoder):
    """The scaled columns, then `indicators[j]` inputs for column j, of which the one for its value is 1."""

    indicators: Ints
    first: Floats

    def encode(self, row: NetworkRow) -> bool:  # type: ignore[override]
        row.version, start = 0, row.columns
        for j in range(row.columns):
            row.value[j] = 2.0 * self.position(row, j) - 1.0
            if not abs(row.value[j]) < 1e15:  # past this, single precision overflows
                return False
            for k in range(self.indicators[j]):
                row.value[start + k] = row.state[j] == self.first[j] + k
            start += self.indicators[j]
        return True


class Layer(NamedTuple):
    """activation(x @ weights + biases), where the activation is relu, tanh or identity."""

    weights: Floats
    biases: Floats
    activation: str


@dataclass(eq=False, repr=False)
class Network(Ranged, NonlinearFeatures):
    """A multilayer perceptron with `hidden` units in each layer, and an output for each action.

    Each column of the state is scaled by its mean and spread in the data, or so that `low` and `high` become ±1.
    A column of labels, or a state that is one integer, also gets an input for each value. `optimizer` is adam or
    sgd; left out, it is Adam, except for the gradient methods, whose two time scales need plain steps.
    Values start at 0.
    """

    hidden: int | Sequence[int] = (64, 64)
    activation: str = "relu"
    optimizer: str | None = None
    low: ArrayLike | None = None
    high: ArrayLike | None = None
    precision: str = "single"

    def needs_sample(self, states: StateSpace) -> bool:
        """Before fitting, one is asked for even where the space has bounds, as states may fill little of them."""
        wanted = self.low is None and self.high is None and not states.discrete.all()
        return super().needs_sample(states) or (wanted and not hasattr(self, "states_"))

    def _fit(self, sample: Matrix | None) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise unknown(name, getattr(self, name), filter(None, choices))
        self._fit_ranges(sample)
        if self.low is None and self.high is None and not (sample is None or is_sparse(sample)):
            self._standardise(sample)
        self._measure()

    def _measure(self) -> None:
        self.size_ = self.width_ = self._sizes()[0]

    def _standardise(self, sample: Floats) -> None:
        low, extent = self.low_, self.high_ - self.low_
        places = (sample[:: len(sample) // _SAMPLE[1] + 1] - low) / extent
        measured = ~self.states_.discrete & (np.ptp(places, axis=0) > 0) & (len(sample) >= _SAMPLE[0])
        middle, half = places.mean(axis=0), _DEVIATIONS * np.maximum(places.std(axis=0), _LEAST_SPREAD)
        ends = low + extent * (middle - half), low + extent * (middle + half)
        measured &= ends[0] < ends[1]
        self.low_, self.high_ = np.where(measured, ends, (self.low_, self.high_))

    @property
    def indicators(self) -> Ints:
        """For each column, how many inputs stand for its values, counted from the space's `low`."""
        space = self.states_
        labelled = np.array([bool(each) for each in space.labels or [None] * space.dimension])
        counts = np.where(space.discrete & (labelled | (space.dimension == 1)), space.high - space.low + 1, 0)
        return np.where(counts <= _MOST_INDICATORS, counts, 0).astype(np.int64)

    def _sizes(self) -> list[int]:
        hidden = np.ravel(np.array(self.hidden, dtype=object)).tolist()
        if len(hidden) > _MOST_LAYERS:
            raise InputError(f"hidden lists {len(hidden):,} layers, past the limit of {_MOST_LAYERS}.")
        inputs = self.states_.dimension + int(self.indicators.sum())
        sizes = [inputs, *(checks.whole("Each of hidden", each) for each in hidden), self.actions_]
        count = sum((below + 1) * above for below, above in itertools.pairwise(sizes))
        checks.fits_in_memory("The number of weights", count, "Ask for smaller layers.")
        return sizes

    def _units(self) -> Floats:
        """Ones, so that each layer ends in its constant."""
        return np.ones(
            sum(size + 1 for size in self._sizes()), np.float32 if self.precision == "single" else np.float64
        )

    def encoder(self) -> _InputEncoder:
        return _InputEncoder(**self._box(), indicators=self.indicators, first=self.states_.low)

    def row(self) -> NetworkRow:
        return NetworkRow(**super().row().fields(), units=self._units())

    def uses_adam(self, helper: bool) -> bool:
        return self.optimizer == "adam" or (self.optimizer is None and not helper)

    def store(self, seed: int | None = 0, helper: bool = False) -> NetworkStore:
        """Random hidden layers, scaled to keep the size of their inputs (He et al. 2015), and a last layer of 0."""
        units, random = self._units(), np.random.default_rng(derive(seed))
        perceptron = Perceptron.sized(self._sizes(), self.activation == "tanh", units.dtype)
        weights = np.zeros(perceptron.weight_starts[-1], units.dtype)
        for matrix in self._matrices(weights)[:-1]:
            matrix[:] = random.uniform(-1, 1, matrix.shape) * np.sqrt((3 if perceptron.smooth else 6) / len(matrix))
        return NetworkStore.around(
            weights,
            self.uses_adam(helper),
            helper,
            in_units=perceptron.weight_starts[-2],
            perceptron=perceptron,
            slopes=0 * units,
            curvature=Curvature(moved=0 * units, turned=0 * units),
        )

    def _matrices(self, weights: Floats) -> list[Floats]:
        """Views of each layer's weights, with the biases as a last row."""
        shapes = [(below + 1, above) for below, above in itertools.pairwise(self._sizes())]
        pieces = np.split(weights, np.cumsum([rows * columns for rows, columns in shapes])[:-1])
        return [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]

    def first_value(self, store: Store) -> float:
        """About the most that the store's weights give for states within the range."""
        return float(np.prod([np.linalg.norm(matrix) for matrix in self._matrices(store.read()[0])]))

    def layers(self, weights: Floats) -> list[Layer]:
        """A learner's `weights_` as layers, from a state's columns followed by their indicators, to its values."""
        matrices, columns = self._matrices(np.array(weights, dtype=float)), self.states_.dimension
        matrices[0][:columns] *= (2 / (self.high_ - self.low_))[:, None]
        matrices[0][-1] -= (self.low_ / 2 + self.high_ / 2) @ matrices[0][:columns]
        activations = [self.activation] * (len(matrices) - 1) + ["identity"]
        return [Layer(matrix[:-1], matrix[-1], each) for matrix, each in zip(matrices, activations, strict=True)]
