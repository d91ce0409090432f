"""A multilayer perceptron's arithmetic in compiled code: values, gradients and Hessian-vector products."""

from typing import Any

import numpy as np

from valuefit.approximators.stores.nonlinear import NonlinearStore
from valuefit.core.arrays import Floats, Ints
from valuefit.core.jit.blas import Blas
from valuefit.core.jit.compiling import kernel
from valuefit.core.jit.parts import Part
from valuefit.features.row import Row


class Perceptron(Part):
    """Layer l has `sizes[l]` units, from the inputs to the outputs. The methods work on `count` states at once.

    The weights from layer l are a matrix with a row for each unit and a last row of biases. To match, each state's
    units end in a constant 1. A vector of units holds layer after layer, and within a layer state after state.
    Slopes, with respect to each unit's weighted sum, are laid out alike.
    """

    blas: Blas
    sizes: Ints
    weight_starts: Ints
    unit_starts: Ints
    depth: int
    """The number of weight matrices."""
    smooth: bool
    """tanh in place of max(·, 0)."""

    @classmethod
    def sized(cls, widths: list[int], smooth: bool, dtype: Any) -> "Perceptron":
        sizes = np.array(widths, dtype=np.int64)
        return cls(
            blas=Blas.of(dtype),
            sizes=sizes,
            weight_starts=np.cumsum([0, *(sizes[:-1] + 1) * sizes[1:]]),
            unit_starts=np.cumsum([0, *sizes + 1]),
            depth=len(sizes) - 1,
            smooth=smooth,
        )

    def _up(self, layer: int, count: int, units: Floats, weights: Floats, out: Floats, kept: float) -> None:
        """The weighted sums of a layer's units, in the next layer of `out`."""
        below, above, starts = self.sizes[layer] + 1, self.sizes[layer + 1], self.unit_starts
        left, right = (units, count * starts[layer], below), (weights, self.weight_starts[layer], above)
        result = out, count * starts[layer + 1], above + 1
        self.blas.multiply(left, False, right, False, result, (count, below, above), kept)

    def _down(self, layer: int, count: int, slopes: Floats, weights: Floats, out: Floats, kept: float) -> None:
        """The next layer's slopes, carried back through the weights to this layer of `out`."""
        below, above, starts = self.sizes[layer], self.sizes[layer + 1], self.unit_starts
        left, right = (slopes, count * starts[layer + 1], above + 1), (weights, self.weight_starts[layer], above)
        result = out, count * starts[layer], below + 1
        self.blas.multiply(left, False, right, True, result, (count, above, below), kept)

    def _across(self, layer: int, count: int, units: Floats, slopes: Floats, out: Floats, kept: float) -> None:
        """A layer's units times the next layer's slopes, summed over the states: the gradient of its weights."""
        below, above, starts = self.sizes[layer] + 1, self.sizes[layer + 1], self.unit_starts
        left, right = (units, count * starts[layer], below), (slopes, count * starts[layer + 1], above + 1)
        result = out, self.weight_starts[layer], above
        self.blas.multiply(left, True, right, False, result, (below, count, above), kept)

    def _through(self, layer: int, count: int, units: Floats, slopes: Floats) -> None:
        """Multiply by the activation's derivative."""
        zero, one = units.dtype.type(0), units.dtype.type(1)
        for i in range(count * self.unit_starts[layer], count * self.unit_starts[layer + 1]):
            slopes[i] *= one - units[i] * units[i] if self.smooth else one if units[i] > zero else zero

    @kernel(inline=False)
    def forward(self, weights: Floats, units: Floats, count: int) -> None:
        """From the first layer's units, fill the others."""
        zero = weights.dtype.type(0)
        for layer in range(1, self.depth + 1):
            self._up(layer - 1, count, units, weights, units, 0.0)
            start, end = count * self.unit_starts[layer], count * self.unit_starts[layer + 1]
            if layer < self.depth and self.smooth:
                for i in range(start, end):
                    units[i] = np.tanh(units[i])
                for state in range(count):
                    units[end - 1 - state * (self.sizes[layer] + 1)] = 1.0
            elif layer < self.depth:
                for i in range(start, end):
                    units[i] = zero if units[i] < zero else units[i]

    @kernel(inline=False)
    def backward(self, weights: Floats, units: Floats, slopes: Floats, count: int, gradient: Floats) -> None:
        """From the last layer's slopes, fill the others, and the gradient summed over the states."""
        for layer in range(self.depth - 1, -1, -1):
            self._across(layer, count, units, slopes, gradient, 0.0)
            if layer:
                self._down(layer, count, slopes, weights, slopes, 0.0)
                self._through(layer, count, units, slopes)


class Curvature(Part):
    """Hessian-vector products, as how a gradient moves when the weights go along a direction (Pearlmutter 1994)."""

    moved: Floats
    turned: Floats
    """How the units move, and how the slopes do. The inputs, the constants and the last slopes stay at 0."""

    @kernel(inline=False)
    def product(self, store: Any, units: Floats, direction: Floats) -> None:
        """Replace the gradient that the store has just worked out from these units."""
        net, weights, slopes, moved, turned = store.perceptron, store.weights, store.slopes, self.moved, self.turned
        for layer in range(1, net.depth):
            net._up(layer - 1, 1, moved, weights, moved, 0.0)
            net._up(layer - 1, 1, units, direction, moved, 1.0)
            net._through(layer, 1, units, moved)
        for layer in range(net.depth - 1, -1, -1):
            net._across(layer, 1, moved, slopes, store.gradient, 0.0)
            net._across(layer, 1, units, turned, store.gradient, 1.0)
            if layer:
                net._down(layer, 1, turned, weights, turned, 0.0)
                net._down(layer, 1, slopes, direction, turned, 1.0)
                net._through(layer, 1, units, turned)
                # tanh'' = −2 tanh · tanh', and the slope holds one tanh' already, as does the unit's move.
                for i in range(net.unit_starts[layer], net.unit_starts[layer + 1]):
                    if net.smooth and abs(units[i]) < 1.0:
                        turned[i] -= 2.0 * units[i] * moved[i] * slopes[i] / (1.0 - units[i] * units[i])


class NetworkRow(Row):
    """`value` holds the scaled inputs. The rest is one forward pass."""

    units: Floats
    version: int
    line: int
    """Its place in a mini-batch."""

    def output(self, action: int) -> float:
        return self.units[len(self.units) - 1 - self.actions + action]


class NetworkStore(NonlinearStore):
    perceptron: Perceptron
    slopes: Floats
    curvature: Curvature

    def evaluate(self, row: NetworkRow) -> None:
        for k in range(row.count):
            row.units[k] = row.value[k]
        self.perceptron.forward(self.weights, row.units, 1)

    def differentiate(self, row: NetworkRow, action: int) -> None:
        last = self.perceptron.unit_starts[self.perceptron.depth]
        for each in range(row.actions):
            self.slopes[last + each] = each == action
        self.perceptron.backward(self.weights, row.units, self.slopes, 1, self.gradient)

    def curve(self, row: NetworkRow, action: int, direction: Floats) -> None:
        self.differentiate(row, action)
        self.curvature.product(self, row.units, direction)
