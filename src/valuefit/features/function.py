"""A user's own function as features."""

import contextlib
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from valuefit.core import checks
from valuefit.core.arrays import Floats, Matrix
from valuefit.core.errors import InputError
from valuefit.core.jit import users
from valuefit.core.jit.links import Link
from valuefit.core.jit.parts import Part
from valuefit.features.base import Features
from valuefit.features.row import Encoder, Row


@dataclass(eq=False, repr=False)
class Function(Features):
    """`f(state)` gives a vector. If `joint`, `f(state, action)` does, with the action's number from 0.

    The state is an array of floats, or a plain number if it has one column and `f` wants that. `f` is compiled
    if Numba can, and called as Python if not: `compiled` tells which. As Numba freezes them, `f` should not
    depend on globals that change. A model file keeps its name and a few outputs, never its code.
    """

    may_be_binary = True
    probed = True

    f: Callable[..., Any]
    joint: bool = False

    def __post_init__(self) -> None:
        self._kinds: dict[object, object] = {}  # shared with fitted copies, so that a second fit compiles nothing

    def _fit(self, sample: Matrix | None) -> None:
        if not callable(self.f):
            raise InputError(f"Function takes a function, not {self.f!r}.")
        space = self.states_
        self.probes_ = self.rows(users.probes(space, sample))
        vars(self).pop("_encoder_class", None)
        # How the function wants a lone number is found by trying: as an array, an integer, or a float.
        forms = ["array", "integer" if space.discrete.all() else "float"][: 1 + (space.dimension == 1)]
        for self.form_ in forms:
            try:
                with warnings.catch_warnings(action="error", category=DeprecationWarning):
                    self.outputs_ = self._probe()
                break
            except InputError:
                if self.form_ == forms[-1]:
                    raise
        self._measure()

    def _measure(self) -> None:
        self.size_ = self.width_ = self.outputs_.shape[-1]

    def _probe(self) -> Floats:
        """The output for action 0, or the first that the function accepts, at each probe."""
        outputs: list[Floats] = []
        for state in self.probes_:
            for action in range(self.actions_ if self.joint else 1):
                try:
                    outputs.append(self._call(state, action, len(outputs[0]) if outputs else None))
                    break
                except InputError:
                    if not self.joint or action == self.actions_ - 1:
                        raise
        return np.array(outputs)

    def _call(self, state: Floats, action: int, size: int | None) -> Floats:
        given = users.FORMS[self.form_](state)
        name = getattr(self.f, "__name__", "The feature function")
        try:
            output = self.f(given, action) if self.joint else self.f(given)
        except Exception as error:
            raise InputError(f"{name} failed on the state {given}: {error!r}") from error
        vector = np.atleast_1d(checks.floats(f"The output of {name}", output))
        if vector.ndim != 1 or not len(vector) or size not in (None, len(vector)):
            expected = "a vector" if size is None else f"{size} numbers each time"
            raise InputError(f"{name} must give {expected}, but gave shape {vector.shape} for the state {given}.")
        if not np.isfinite(vector).all():
            raise InputError(f"{name} gave NaN or infinity for the state {given}.")
        return vector

    def _explain(self, state: Floats) -> None:
        for action in range(self.actions_ if self.joint else 1):
            self._call(state, action, self.size_)

    @property
    def compiled(self) -> bool:
        """Whether the fitted function runs as machine code."""
        return isinstance(self.encoder(), Part)

    def encoder(self) -> Any:
        if "_encoder_class" not in vars(self):
            self._encoder_class = self._compile()
        return self._interpret if self._encoder_class is None else self._encoder_class()

    def _interpret(self, address: int) -> bool:
        row: Row = Part.at(address)
        vectors = row.value.reshape(-1, self.size_)
        for action in np.flatnonzero(row.allowed).tolist() if self.joint else [0]:
            vectors[action] = self._call(row.state, action, self.size_)
        row.norm = np.square(vectors[row.allowed] if self.joint else vectors).sum(axis=1).max(initial=0.0)
        return True

    def _compile(self) -> type[Part] | None:
        """An encoder's class, or None if Numba cannot compile the function or changes what it gives."""
        kinds, key = vars(self).setdefault("_kinds", {}), (id(self.f), self.form_, self.joint)
        if key not in kinds or (kinds[key][1] is not None and not self._agrees(kinds[key][1])):
            kinds[key] = self.f, users.verified(lambda: _encoder_class(self.f, self.form_, self.joint), self._agrees)
        return kinds[key][1]

    def _agrees(self, kind: type[Part]) -> bool:
        """Whether the compiled function gives what Python's does at the probes."""
        link = Link(kind(), row := self.row())
        for state in self.probes_:
            row.state[:] = state
            self._interpret(row.address)
            expected, row.value[:] = row.value.copy(), np.nan
            if not (link.call("run", row) and users.same_outputs(row.value, expected)):
                return False
        return True

    def _opened(self, supplied: dict[str, object]) -> None:
        super()._opened(supplied)
        name, given = getattr(self.f, "name", "f"), supplied.get("features")
        if given is None:
            raise InputError(f"its features use the function {name}. Give that as vf.load(path, features=f).")
        offered = given.members() if isinstance(given, Features) else given if isinstance(given, list) else [given]
        functions = [each for each in (getattr(one, "f", one) for one in offered) if callable(each)]
        functions.sort(key=lambda each: getattr(each, "__qualname__", None) != name.rpartition(":")[2])
        for self.f in functions:
            with contextlib.suppress(InputError):
                if not hasattr(self, "size_") or users.same_outputs(self._probe(), self.outputs_):
                    return
        raise InputError(f"the features given do not produce what {name} did when the model was saved.")


def _encoder_class(f: users.Function, form: str, joint: bool) -> type[Part]:
    function, given = users.compiled(f), users.compiled(users.FORMS[form])
    call = function if joint else users.compiled(lambda state, _: function(state))

    def encode(self: Encoder, row: Row) -> bool:
        for action in range(row.actions if joint else 1):
            if not joint or row.allows(action):
                output = call(given(row.state), action)
                if len(output) != row.count:
                    return False
                for k in range(row.count):
                    row.value[action * row.count + k] = output[k]
        return True

    return users.part_class(Encoder, encode=encode, attempt=Encoder.run)
