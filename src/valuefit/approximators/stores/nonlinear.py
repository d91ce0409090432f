"""The store for any approximator whose gradient depends on its weights."""

import math
from typing import Any, Self

import numpy as np

from valuefit.approximators.stores.store import Store
from valuefit.core.arrays import Floats
from valuefit.core.jit.compiling import kernel
from valuefit.core.jit.parts import Memory, Part, fill
from valuefit.features.base import Features
from valuefit.features.row import Row

_MEMORY, _LONG_MEMORY, _EPSILON = 0.9, 0.999, 1e-8
"""Adam's β₁, β₂ and ε."""
_NEGLIGIBLE = 1e-18
"""Smaller entries become 0, before their squares reach the subnormal numbers that slow arithmetic down."""
_LEAST_UNIT, _MOST_FACTOR = 1e-12, 1e36
"""Adam's factors stay within what single precision can hold."""


@kernel(reassociate=True, inline=False)
def blend(target: Floats, kept: float, amount: float, source: Floats) -> None:
    """target = kept · target + amount · source, in the vectors' own precision."""
    real = target.dtype.type
    kept, amount = real(kept), real(amount)  # type: ignore[assignment]
    for i in range(len(target)):
        entry = kept * target[i] + amount * source[i]
        target[i] = real(0) if abs(entry) < real(_NEGLIGIBLE**2) else entry


@kernel(reassociate=True, inline=False)
def inner(first: Floats, second: Floats) -> float:
    total = first.dtype.type(0)
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@kernel(reassociate=True, inline=False)
def finite(vector: Floats) -> bool:
    total = zero = vector.dtype.type(0)
    for i in range(len(vector)):
        total += zero * vector[i]
    return total == zero


@kernel(reassociate=True, inline=False)
def adam(weights: Floats, change: Floats, mean: Floats, square: Floats, scale: float, rate: float) -> None:
    """One step of Adam (Kingma & Ba 2015) along `scale` · `change`. `rate` includes the correction for bias."""
    real = weights.dtype.type
    scale, rate, floor = real(scale), real(rate), real(_NEGLIGIBLE)  # type: ignore[assignment]
    for i in range(len(weights)):
        slope = scale * change[i]
        first = real(_MEMORY) * mean[i] + real(1 - _MEMORY) * slope
        second = real(_LONG_MEMORY) * square[i] + real(1 - _LONG_MEMORY) * (slope * slope + floor)
        mean[i], square[i] = real(0) if abs(first) < floor else first, second
        weights[i] += rate * first / (np.sqrt(second) + real(_EPSILON))


class _Idle(Part):
    """Stands for a learner's step in a store that is only read."""

    step_size: float
    reward: float


class NonlinearStore(Store):
    """Gathers what a rule adds to w and h, and applies it in `commit`, so that a step sees one set of gradients.

    A subclass gives `evaluate`, `differentiate` and `curve`. Its rows cache their outputs, valid while their
    `version` is the store's; reading writes to nothing else, so threads may share a store.
    """

    remembered = ("trace", "updates", "gathered", "reward_squares", "rewards")
    weights: Floats
    change: Floats
    gradient: Floats
    trace: Floats
    helper: Floats
    helper_change: Floats
    version: int
    sign: float
    """−1 if the approximator gives costs."""
    step: Any
    changed: bool
    batch: int
    gathered: int
    """The weights move once `batch` steps are gathered, by their mean."""
    measures: bool
    """Whether `value` sets the row's norm to the gradient's, for the adaptive step size."""
    mean: Floats
    square: Floats
    """Adam's moments. They are empty for plain gradient descent."""
    updates: int
    in_units: int
    """The weights from here on have the units of reward, so Adam steps them by α times its root mean square."""
    reward_squares: float
    rewards: int
    overflowed: bool
    """An update was dropped as not finite. The next `value` is NaN, which the learner takes for divergence."""

    @classmethod
    def around(cls, weights: Floats, with_adam: bool, helper: bool, **fields: Any) -> Self:
        used = {"change": True, "gradient": True, "trace": True, "mean": with_adam, "square": with_adam}
        used |= {"helper": helper, "helper_change": helper}
        vectors = {name: np.zeros(len(weights) * wanted, weights.dtype) for name, wanted in used.items()}
        settings = {"version": 1, "sign": 1.0, "step": _Idle(), "batch": 1, "measures": helper or not with_adam}
        return cls(weights=weights, **vectors, **settings, **fields)

    def evaluate(self, row: Any) -> None:
        """Fill the row's outputs."""
        raise NotImplementedError

    def differentiate(self, row: Any, action: int) -> None:
        """Set `gradient` to that of an evaluated row's output."""
        raise NotImplementedError

    def curve(self, row: Any, action: int, direction: Floats) -> None:
        """Set `gradient` to the product of that output's Hessian and `direction`."""
        raise NotImplementedError

    def _refresh(self, row: Any) -> None:
        if row.version != self.version:
            self.evaluate(row)
            row.version = self.version

    @kernel(allocates=True)  # only so that it may return an array
    def _gradient(self, row: Any, action: int) -> Floats:
        self._refresh(row)
        self.differentiate(row, action)
        return self.gradient

    def value(self, row: Any, action: int) -> float:
        self._refresh(row)
        if self.measures:
            gradient = self._gradient(row, action)
            row.norm = inner(gradient, gradient)
        return self.signed(row.output(action))

    def signed(self, output: float) -> float:
        if self.overflowed:
            self.overflowed = False
            return math.nan
        return self.sign * output

    def values(self, row: Any, out: Floats) -> None:
        self._refresh(row)
        for action in range(row.actions):
            out[action] = self.sign * row.output(action)

    def _gather(self, amount: float, vector: Floats) -> None:
        """`change` holds nothing until `changed` is set, which saves a pass to clear it."""
        blend(self.change, 1.0 if self.changed else 0.0, amount, vector)
        self.changed = True

    def add(self, row: Any, action: int, amount: float) -> None:
        self._gather(self.sign * amount, self._gradient(row, action))

    def decay_trace(self, factor: float) -> None:
        blend(self.trace, factor, 0.0, self.weights)

    def add_trace(self, row: Any, action: int, amount: float) -> None:
        blend(self.trace, 1.0, self.sign * amount, self._gradient(row, action))

    def entries(self, row: Row, action: int) -> int:
        self._gather(0.0, self._gradient(row, action))
        return len(self.gradient)

    def entry(self, row: Row, action: int, k: int) -> float:
        return self.sign * self.gradient[k]

    def position(self, row: Row, action: int, k: int) -> int:
        return k

    def add_entry(self, row: Row, action: int, k: int, amount: float) -> None:
        self.change[k] += amount

    def trace_dot(self, row: Any, action: int) -> float:
        return self.sign * inner(self.trace, self._gradient(row, action))

    def follow_trace(self, amount: float) -> None:
        self._gather(amount, self.trace)

    def helper_value(self, row: Any, action: int) -> float:
        return self.sign * inner(self.helper, self._gradient(row, action))

    def trace_helper(self) -> float:
        return inner(self.helper, self.trace)

    def add_helper(self, row: Any, action: int, amount: float) -> None:
        blend(self.helper_change, 1.0, self.sign * amount, self._gradient(row, action))

    def helper_follow_trace(self, amount: float) -> None:
        blend(self.helper_change, 1.0, amount, self.trace)

    def shrink_helper(self, factor: float) -> None:
        blend(self.helper_change, 1.0, factor - 1.0, self.helper)

    def add_curvature(self, row: Any, action: int, amount: float) -> None:
        self._refresh(row)
        self.curve(row, action, self.helper)
        self._gather(self.sign * amount, self.gradient)

    def note_reward(self) -> None:
        self.reward_squares += self.step.reward**2
        self.rewards += 1

    def commit(self) -> None:
        self.note_reward()
        for i in range(len(self.helper)):
            self.helper[i] += self.helper_change[i]
            self.helper_change[i] = 0.0
        self.gathered += self.changed
        if self.gathered >= self.batch:
            self.apply(self.gathered)

    @kernel(inline=False)
    def apply(self, count: int) -> None:
        """Move the weights by `change`, which is the sum of so many steps."""
        self.changed, self.gathered, self.version = False, 0, self.version + 1
        step_size, split = self.step.step_size, self.in_units
        unit = max(math.sqrt(self.reward_squares / self.rewards), _LEAST_UNIT) if self.reward_squares > 0.0 else 1.0
        if not finite(self.change) or (len(self.mean) > 0 and step_size * max(unit, 1.0) > _MOST_FACTOR):
            self.overflowed = True
        elif len(self.mean) == 0:
            blend(self.weights, 1.0, 1.0 / count, self.change)
        elif step_size > 0.0:
            self.updates += 1
            rate = step_size * math.sqrt(1 - _LONG_MEMORY ** float(self.updates)) / (1 - _MEMORY ** float(self.updates))
            weights, change, mean, square = self.weights, self.change, self.mean, self.square
            scale = 1.0 / (step_size * count * unit)
            inner_scale, outer_scale = min(scale / unit, _MOST_FACTOR), min(scale, _MOST_FACTOR)
            adam(weights[:split], change[:split], mean[:split], square[:split], inner_scale, rate)
            adam(weights[split:], change[split:], mean[split:], square[split:], outer_scale, rate * unit)

    @property
    def shape(self) -> tuple[int, int]:
        return 1, len(self.weights)

    def read(self) -> Floats:
        return self.weights[None].astype(np.float64)

    def write(self, weights: Floats | float) -> None:
        self.weights[None] = weights
        self.version += 1

    def _optional(self) -> dict[str, Floats]:
        return {name: vector for name in ("helper", "mean", "square") if len(vector := getattr(self, name))}

    def memory(self) -> Memory:
        vectors = self._optional() | ({"change": self.change} if self.changed else {})
        return super().memory() | {name: vector.copy() for name, vector in vectors.items()}

    def recall(self, memory: Memory) -> None:
        super().recall(memory)
        self.changed = memory.get("change") is not None
        for name, vector in (self._optional() | ({"change": self.change} if self.changed else {})).items():
            fill(vector, memory[name], name)


class NonlinearFeatures(Features):
    """An approximator that is given in place of features, and brings its own store."""

    linear = False

    def store(self, seed: int | None = 0, helper: bool = False) -> NonlinearStore:
        """With its first weights, and with `helper` weights for gradient TD."""
        raise NotImplementedError

    def uses_adam(self, helper: bool) -> bool:
        raise NotImplementedError

    def first_value(self, store: Store) -> float:
        """About the largest value that the store's weights give."""
        raise NotImplementedError
