"""The store that lets an unchanged one-step rule train a network on a mini-batch, by matrix products."""

from typing import Any

import numpy as np

from valuefit.approximators.networks.perceptron import NetworkRow, NetworkStore
from valuefit.approximators.stores.nonlinear import blend
from valuefit.approximators.stores.store import Store
from valuefit.core import checks
from valuefit.core.arrays import Floats
from valuefit.core.jit.parts import Memory


class MiniBatch(Store):
    """A loop `place`s `size` transitions, calls `evaluate`, puts each through the rule, then calls `descend`.

    Meanwhile a row's `line` says which state it is: below `size` a state, and from there on a next state. Next
    states are valued by the target network, which takes on the weights every `period` batches.
    A rule may only read values and add the gradient of a state.
    """

    network: NetworkStore
    target_weights: Floats
    size: int
    period: int
    batches: int
    units: Floats
    next_units: Floats
    slopes: Floats
    norm: float
    """The squared size of one state's gradient, which stands for all in the adaptive step size."""

    @classmethod
    def over(cls, network: NetworkStore, size: int) -> "MiniBatch":
        checks.fits_in_memory("A mini-batch's units", size * len(network.slopes), "Lower batch_size.")
        ones = np.ones(size * len(network.slopes), network.weights.dtype)
        room = {"units": ones, "next_units": ones.copy(), "slopes": 0 * ones}
        return cls(network=network, target_weights=network.weights.copy(), size=size, period=1, norm=1.0, **room)

    def place(self, row: NetworkRow, line: int) -> None:
        units, start = (self.units, line) if line < self.size else (self.next_units, line - self.size)
        for k in range(row.count):
            units[start * (row.count + 1) + k] = row.value[k]
        if line == 0 and self.network.measures:
            self.network.value(row, 0)
            self.norm = row.norm

    def evaluate(self) -> None:
        network, perceptron = self.network, self.network.perceptron
        if self.batches % self.period == 0:
            blend(self.target_weights, 0.0, 1.0, network.weights)
        perceptron.forward(network.weights, self.units, self.size)
        perceptron.forward(self.target_weights, self.next_units, self.size)
        for i in range(self.size * perceptron.unit_starts[perceptron.depth], len(self.slopes)):
            self.slopes[i] = 0.0

    def _output(self, row: NetworkRow, action: int) -> int:
        perceptron, line = self.network.perceptron, row.line if row.line < self.size else row.line - self.size
        return self.size * perceptron.unit_starts[perceptron.depth] + line * (row.actions + 1) + action

    def value(self, row: Any, action: int) -> float:
        return self.network.signed((self.units if row.line < self.size else self.next_units)[self._output(row, action)])

    def add(self, row: Any, action: int, amount: float) -> None:
        self.slopes[self._output(row, action)] += self.network.sign * amount

    def commit(self) -> None:
        self.network.note_reward()

    def descend(self) -> None:
        network = self.network
        network.perceptron.backward(network.weights, self.units, self.slopes, self.size, network.change)
        network.apply(self.size)
        self.batches += 1

    def memory(self) -> Memory:
        return self.network.memory()

    def recall(self, memory: Memory) -> None:
        self.network.recall(memory)
