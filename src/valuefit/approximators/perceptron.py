"""A multilayer perceptron's arithmetic in compiled code: values, gradients and Hessian-vector products."""

from typing import Any

import numpy as np

from valuefit.approximators.nonlinear import NonlinearStore, blend
from valuefit.core.arrays import Floats, Ints
from valuefit.core.compiling import kernel
from valuefit.core.parts import Part
from valuefit.features.row import Row

_view = kernel(allocates=True)
"""Numba returns a view of an array only from a function that may allocate. These never do."""


class Perceptron(Part):
    """Layer l has `sizes[l]` units, from the inputs to the outputs. The methods work on `count` states at once.

    The weights from layer l are a matrix with a row for each unit and a last row of biases. To match, each state's
    units end in a constant 1. A vector of units holds layer after layer, and within a layer state after state.
    """

    sizes: Ints
    weight_starts: Ints
    unit_starts: Ints
    depth: int
    """The number of weight matrices."""
    smooth: bool
    """tanh in place of max(·, 0)."""

    @classmethod
    def sized(cls, widths: list[int], smooth: bool) -> "Perceptron":
        sizes = np.array(widths, dtype=np.int64)
        weight_starts, unit_starts = np.cumsum([0, *(sizes[:-1] + 1) * sizes[1:]]), np.cumsum([0, *sizes + 1])
        return cls(sizes=sizes, weight_starts=weight_starts, unit_starts=unit_starts, depth=len(sizes) - 1, smooth=smooth)

    def snapshot(self) -> dict[str, Any]:
        return {}

    def restore(self, snapshot: dict[str, Any]) -> None:
        """Sizes follow from the settings, and are never taken from a file."""

    @_view
    def matrix(self, weights: Floats, layer: int) -> Floats:
        flat = weights[self.weight_starts[layer] : self.weight_starts[layer + 1]]
        return flat.reshape(self.sizes[layer] + 1, self.sizes[layer + 1])

    @_view
    def units(self, vector: Floats, layer: int, count: int) -> Floats:
        flat = vector[count * self.unit_starts[layer] : count * self.unit_starts[layer + 1]]
        return flat.reshape(count, self.sizes[layer] + 1)

    @_view
    def sums(self, vector: Floats, layer: int, count: int) -> Floats:
        """Like `units`, without the constant: room for a layer's weighted sums, or for slopes with respect to them."""
        start = count * self.unit_starts[layer]
        return vector[start : start + count * self.sizes[layer]].reshape(count, self.sizes[layer])

    @kernel(inline=False)
    def forward(self, weights: Floats, units: Floats, sums: Floats, count: int) -> None:
        """From the first layer's `units`, fill the others. The outputs are the last layer's `sums`."""
        zero = weights.dtype.type(0)
        for layer in range(1, self.depth + 1):
            totals, active = self.sums(sums, layer, count), self.units(units, layer, count)
            multiply(self.units(units, layer - 1, count), self.matrix(weights, layer - 1), totals)
            for i in range(count if layer < self.depth else 0):
                if self.smooth:
                    for j in range(totals.shape[1]):
                        active[i, j] = np.tanh(totals[i, j])
                else:
                    for j in range(totals.shape[1]):
                        active[i, j] = zero if totals[i, j] < zero else totals[i, j]

    @kernel(inline=False)
    def backward(self, weights: Floats, units: Floats, slopes: Floats, count: int, gradient: Floats) -> None:
        """From the last layer's `slopes`, fill the others, and the gradient summed over the states."""
        for layer in range(self.depth - 1, -1, -1):
            active, above = self.units(units, layer, count), self.sums(slopes, layer + 1, count)
            multiply_outer(active, above, self.matrix(gradient, layer))
            if layer:
                below = self.sums(slopes, layer, count)
                multiply_back(above, self.matrix(weights, layer)[:-1], below)
                self._through(active, below)

    def _through(self, active: Floats, slopes: Floats) -> None:
        """Multiply by the activation's derivative."""
        zero, one = active.dtype.type(0), active.dtype.type(1)
        for i in range(len(slopes)):
            if self.smooth:
                for j in range(slopes.shape[1]):
                    slopes[i, j] *= one - active[i, j] * active[i, j]
            else:
                for j in range(slopes.shape[1]):
                    slopes[i, j] *= one if active[i, j] > zero else zero

    @kernel(inline=False)
    def curve(
        self, weights: Floats, direction: Floats, units: Floats, slopes: Floats, room: Floats, product: Floats
    ) -> None:
        """After `backward` on one state: how its gradient moves as the weights go along `direction` (Pearlmutter 1994).

        `room` has three rows like `units`: for how the units move, for how the slopes do, and a spare.
        """
        room[:] = 0.0
        moved, turned, spare = room[0], room[1], room[2]
        for layer in range(1, self.depth):
            total, other = self.sums(moved, layer, 1), self.sums(spare, layer, 1)
            multiply(self.units(moved, layer - 1, 1), self.matrix(weights, layer - 1), total)
            multiply(self.units(units, layer - 1, 1), self.matrix(direction, layer - 1), other)
            blend(total[0], 1.0, 1.0, other[0])
            self._through(self.units(units, layer, 1), total)
        for layer in range(self.depth - 1, -1, -1):
            active, shift = self.units(units, layer, 1), self.units(moved, layer, 1)
            above, turn = self.sums(slopes, layer + 1, 1), self.sums(turned, layer + 1, 1)
            out = self.matrix(product, layer)
            for i in range(len(out)):
                for j in range(out.shape[1]):
                    out[i, j] = shift[0, i] * above[0, j] + active[0, i] * turn[0, j]
            if layer:
                total, other = self.sums(turned, layer, 1), self.sums(spare, layer, 1)
                multiply_back(turn, self.matrix(weights, layer)[:-1], total)
                multiply_back(above, self.matrix(direction, layer)[:-1], other)
                blend(total[0], 1.0, 1.0, other[0])
                self._through(active, total)
                if self.smooth:
                    multiply_back(above, self.matrix(weights, layer)[:-1], other)
                    for j in range(total.shape[1]):
                        total[0, j] -= 2 * active[0, j] * shift[0, j] * other[0, j]


@kernel(inline=False, allocates=True)
def multiply(rows: Floats, matrix: Floats, out: Floats) -> None:
    """out = rows · matrix, by BLAS"""
    if len(rows) == 1:
        np.dot(rows[0], matrix, out[0])
    else:
        np.dot(rows, matrix, out)


@kernel(inline=False, allocates=True)
def multiply_back(rows: Floats, matrix: Floats, out: Floats) -> None:
    """out = rows · matrixᵀ, by BLAS"""
    if len(rows) == 1:
        np.dot(matrix, rows[0], out[0])
    else:
        np.dot(rows, matrix.T, out)


@kernel(inline=False, allocates=True)
def multiply_outer(left: Floats, right: Floats, out: Floats) -> None:
    """out = leftᵀ · right. For one row, a loop beats BLAS."""
    if len(left) > 1:
        np.dot(left.T, right, out)
        return
    for i in range(len(out)):
        factor = left[0, i]
        for j in range(out.shape[1]):
            out[i, j] = factor * right[0, j]


class NetworkRow(Row):
    """`value` holds the scaled inputs. The rest is one forward pass."""

    units: Floats
    sums: Floats
    version: int
    line: int
    """Its place in a mini-batch."""

    def output(self, action: int) -> float:
        return self.sums[len(self.sums) - 1 - self.actions + action]


class NetworkStore(NonlinearStore):
    perceptron: Perceptron
    slopes: Floats
    room: Floats

    def evaluate(self, row: NetworkRow) -> None:
        for k in range(row.count):
            row.units[k] = row.value[k]
        self.perceptron.forward(self.weights, row.units, row.sums, 1)

    def differentiate(self, row: NetworkRow, action: int) -> None:
        last = self.perceptron.unit_starts[self.perceptron.depth]
        for each in range(row.actions):
            self.slopes[last + each] = each == action
        self.perceptron.backward(self.weights, row.units, self.slopes, 1, self.gradient)

    def curve(self, row: NetworkRow, action: int, direction: Floats) -> None:
        self.differentiate(row, action)
        self.perceptron.curve(self.weights, direction, row.units, self.slopes, self.room, self.gradient)
