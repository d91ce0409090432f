"""A user's own approximator, given as its value and its gradient."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from valuefit.approximators.stores.nonlinear import NonlinearFeatures, NonlinearStore, blend, inner
from valuefit.approximators.stores.store import Store
from valuefit.core import checks
from valuefit.core.arrays import Floats, Matrix, States
from valuefit.core.errors import InputError, unknown
from valuefit.core.jit import users
from valuefit.core.jit.links import Link
from valuefit.core.jit.parts import Part
from valuefit.core.states import StateSpace
from valuefit.features.row import Encoder, Row

_DIRECTIONS = 16
"""With more weights than this, the gradient is checked along random directions, and not one weight at a time."""
_NUDGE = 1e-5


class _Call(Part):
    """One call of the user's two functions, with room for what they give."""

    weights: Floats
    state: Floats
    values: Floats
    gradients: Floats


class _Row(Row):
    function: Link
    latest: _Call
    version: int

    def output(self, action: int) -> float:
        return self.latest.values[action]

    def run_at(self, weights: Floats, nudge: float, direction: Floats) -> bool:
        """Values that cannot be had are NaN, which the learner takes for divergence."""
        call = self.latest
        for i in range(len(weights)):
            call.weights[i] = weights[i] + nudge * direction[i]
        for j in range(self.columns):
            call.state[j] = self.state[j]
        self.version = 0
        if self.function.run(call):
            return True
        call.values[:], call.gradients[:] = np.nan, np.nan
        return False


class _Screen(Encoder):
    """Tries a state at the first weights, to tell a state that the functions fail on from weights gone astray."""

    first: Floats

    def encode(self, row: _Row) -> bool:  # type: ignore[override]
        return row.run_at(self.first, 0.0, self.first)


class _Store(NonlinearStore):
    def evaluate(self, row: _Row) -> None:
        row.run_at(self.weights, 0.0, self.weights)

    def differentiate(self, row: _Row, action: int) -> None:
        for i in range(len(self.gradient)):
            self.gradient[i] = row.latest.gradients[action, i]

    def curve(self, row: _Row, action: int, direction: Floats) -> None:
        """By a central difference of the gradient."""
        nudge = _NUDGE / max(np.sqrt(inner(direction, direction)), 1e-100)
        row.run_at(self.weights, nudge, direction)
        self.differentiate(row, action)
        row.run_at(self.weights, -nudge, direction)
        blend(self.gradient, 0.5 / nudge, -0.5 / nudge, row.latest.gradients[action])


@dataclass(eq=False, repr=False)
class Differentiable(NonlinearFeatures):
    """`value(weights, state)` gives V, or Q for each action; `gradient(weights, state)` its slope in each weight.

    `weights` is where learning starts. The state is an array of floats, or an integer if it is one. The gradient
    is checked against finite differences before learning. Both functions are compiled if Numba can. `optimizer`
    is sgd or adam. A model file keeps their names and a few outputs, never their code.
    """

    probed = True

    value: Callable[..., Any]
    gradient: Callable[..., Any]
    weights: ArrayLike
    optimizer: str = "sgd"

    def verify(self, states: States, actions: int = 1) -> None:
        """Raise an `InputError` if, at a few of these states, a shape is wrong or the gradient is not the value's."""
        space = StateSpace.of(states)
        self._blank().fitted(space, space.encode(states)[0], actions)

    def _fit(self, sample: Matrix | None) -> None:
        if not (callable(self.value) and callable(self.gradient)):
            raise InputError("Differentiable takes two functions, value(weights, state) and gradient(weights, state).")
        if self.optimizer not in ("sgd", "adam"):
            raise unknown("optimizer", self.optimizer, ("sgd", "adam"))
        self.first_, space = np.array(checks.finite("weights", self.weights), ndmin=1), self.states_
        if self.first_.ndim > 1 or not len(self.first_):
            raise InputError(f"weights must be one vector, not of shape {self.first_.shape}.")
        self.probes_ = self.rows(users.probes(space, sample))
        self.counted_ = space.shape == () and bool(space.discrete.all())
        self.outputs_ = self._probe()
        for state in self.probes_:
            self._compare(state)
        self._measure()

    def _measure(self) -> None:
        self.size_ = self.width_ = self.states_.dimension

    def _probe(self) -> Floats:
        return np.array([np.column_stack(self._both(self.first_, state)) for state in self.probes_])

    def _both(self, weights: Floats, state: Floats) -> tuple[Floats, Floats]:
        """The values (actions,) and the gradients (actions, weights), checked."""
        given, found = int(state[0]) if self.counted_ else state.copy(), []
        for name, shape in (("value", (self.actions_,)), ("gradient", (self.actions_, len(weights)))):
            try:
                output = getattr(self, name)(weights.copy(), given)
            except Exception as error:
                raise InputError(f"The {name} function failed on the state {given}: {error!r}") from error
            array = checks.floats(f"The {name}", output)
            if array.squeeze().shape != tuple(length for length in shape if length > 1):
                wanted = shape[self.actions_ == 1 :]
                raise InputError(f"The {name} must have shape {wanted}, but has {array.shape} for the state {given}.")
            if not np.isfinite(array).all():
                raise InputError(f"The {name} is NaN or infinite for the state {given}.")
            found.append(array.reshape(shape))
        return found[0], found[1]

    def _compare(self, state: Floats) -> None:
        """Weights are moved a little first: at round numbers, many wrong gradients are right, and kinks lie."""
        random, count = np.random.default_rng(0), len(self.first_)
        scale = np.where(self.first_ == 0, 1.0, np.abs(self.first_))
        weights = self.first_ + 0.02 * scale * random.uniform(0.5, 1, count)
        values, gradients = self._both(weights, state)
        directions = np.eye(count) if count <= _DIRECTIONS else random.normal(size=(_DIRECTIONS, count))
        for number, direction in enumerate(directions * scale):
            for nudge in (_NUDGE, _NUDGE / 100, _NUDGE * 100):
                ahead, behind = (self._both(weights + each * direction, state)[0] for each in (nudge, -nudge))
                found, stated = (ahead - behind) / (2 * nudge), gradients @ direction
                if (np.abs(found - stated) <= 1e-3 * np.abs(found) + 1e-13 / nudge * np.abs(values).max() + 1e-9).all():
                    break
            else:
                where, unit = (f"weight {number}", scale[number]) if count <= _DIRECTIONS else ("a random direction", 1)
                raise InputError(
                    f"The gradient is not the value's: along {where}, in the state {state}, it is {stated / unit}, "
                    f"but finite differences give {found / unit}."
                )

    def _explain(self, state: Floats) -> None:
        self._both(self.first_, state)

    def _interpret(self, address: int) -> bool:
        call: _Call = Part.at(address)
        try:
            with np.errstate(all="ignore"):
                call.values[:], call.gradients[:] = self._both(call.weights, call.state)
        except InputError:
            return False
        return True

    def _room(self) -> _Call:
        return _Call(
            weights=self.first_.copy(),
            state=np.zeros(self.columns),
            values=np.zeros(self.actions_),
            gradients=np.zeros((self.actions_, len(self.first_))),
        )

    @property
    def compiled(self) -> bool:
        """Whether the fitted functions run as machine code: Numba can compile them, and they give the same."""
        if "_compiled" not in vars(self):
            self._compiled = users.verified(
                lambda: _caller_class(self.value, self.gradient, self.counted_), self._agrees
            )
        return self._compiled is not None

    def _agrees(self, kind: type[Part]) -> bool:
        link = Link(kind(), call := self._room())
        for call.state[:], expected in zip(self.probes_, self.outputs_, strict=True):
            if not (
                link.call("run", call) and users.same_outputs(np.column_stack([call.values, call.gradients]), expected)
            ):
                return False
        return True

    def encoder(self) -> _Screen:
        return _Screen(first=self.first_)

    def row(self) -> _Row:
        call = self._room()
        function = Link(self._compiled() if self.compiled else self._interpret, call)  # type: ignore[misc]
        return _Row(**super().row().fields(), function=function, latest=call)

    def uses_adam(self, helper: bool) -> bool:
        return self.optimizer == "adam"

    def store(self, seed: int | None = 0, helper: bool = False) -> NonlinearStore:
        return _Store.around(self.first_.copy(), self.uses_adam(helper), helper, in_units=len(self.first_))

    def first_value(self, store: Store) -> float:
        """The size of the values at the store's weights, and of their change when each weight moves by 1."""
        return max(float(np.abs(np.column_stack(self._both(store.read()[0], each))).max()) for each in self.probes_)

    def _opened(self, supplied: dict[str, object]) -> None:
        super()._opened(supplied)
        name, given = getattr(self.value, "name", "value"), supplied.get("features")
        if not isinstance(given, Differentiable):
            raise InputError(f"it uses the function {name}. Give vf.load(path, features=vf.Differentiable(...)).")
        self.value, self.gradient = given.value, given.gradient
        if hasattr(self, "outputs_") and not users.same_outputs(self._probe(), self.outputs_):
            raise InputError(f"the functions given do not produce what {name} did when the model was saved.")


def _caller_class(value: users.Function, gradient: users.Function, counted: bool) -> type[Part]:
    value, gradient, form = map(users.compiled, (value, gradient, users.FORMS["integer" if counted else "array"]))

    def attempt(self: Part, call: _Call) -> bool:
        call.values[:] = np.asarray(value(call.weights.copy(), form(call.state))).copy().reshape(call.values.shape)
        slopes = np.asarray(gradient(call.weights.copy(), form(call.state))).copy()
        call.gradients[:] = slopes.reshape(call.gradients.shape)
        return bool(np.isfinite(call.values.sum() + call.gradients.sum()))

    return users.part_class(Part, attempt=attempt)
