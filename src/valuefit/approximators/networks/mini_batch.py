"""The store that lets an unchanged one-step rule train a network on a mini-batch, by matrix products."""

from typing import Any

import numpy as np

from valuefit.approximators.networks.perceptron import NetworkRow, NetworkStore
from valuefit.approximators.stores.nonlinear import blend
from valuefit.approximators.stores.store import Store
from valuefit.core import checks
from valuefit.core.arrays import Floats


class MiniBatch(Store):
    """A loop `place`s `size` transitions, calls `evaluate`, puts each through the rule, then calls `descend`.

    Meanwhile a row's `line` says which state it is: below `size` a state, and from there on a next state. Next
    states are valued by `frozen`, the target network, which takes on the weights every `period` updates.
    A rule may only read values and add the gradient of a state.
    """

    network: NetworkStore
    frozen: Floats
    size: int
    period: int
    updates: int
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
        return cls(network=network, frozen=network.weights.copy(), size=size, period=1, norm=1.0, **room)

    def place(self, row: NetworkRow, line: int) -> None:
        units, start = (self.units, line) if line < self.size else (self.next_units, line - self.size)
        for k in range(row.count):
            units[start * (row.count + 1) + k] = row.value[k]
        if line == 0 and self.network.measures:
            self.network.value(row, 0)
            self.norm = row.norm

    def evaluate(self) -> None:
        network, perceptron = self.network, self.network.perceptron
        if self.updates % self.period == 0:
            blend(self.frozen, 0.0, 1.0, network.weights)
        perceptron.forward(network.weights, self.units, self.size)
        perceptron.forward(self.frozen, self.next_units, self.size)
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
        self.updates += 1

    def decay_trace(self, factor: float) -> None:
        """Transitions drawn apart have no trace."""

    def add_trace(self, row: Any, action: int, amount: float) -> None:
        """See `decay_trace`."""

    def replace_trace(self, row: Any, action: int, amount: float) -> bool:
        return False

    def follow_trace(self, amount: float) -> None:
        """See `decay_trace`."""

    def read(self) -> Floats:
        return self.network.read()

    def snapshot(self) -> dict[str, Any]:
        return {"network": self.network.snapshot(), "frozen": self.frozen, "updates": self.updates}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.network.restore(snapshot["network"])
        self.frozen[:], self.updates = snapshot["frozen"], snapshot["updates"]

    def sound(self) -> bool:
        return self.network.sound()
