"""Links: how a loop calls features, a simulator or a policy without being compiled again for each one."""

import ctypes
import threading
from collections.abc import Callable
from typing import Any, Self

from numba import types

from valuefit.core.jit import compiling
from valuefit.core.jit.lowering import call_pointer
from valuefit.core.jit.parts import Part, part_type

_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
_failure = threading.local()


class Link(Part):
    """Calls `target.run(argument)` through a pointer. `run` takes one part and says whether it succeeded.

    The target is a part, or a Python function of the argument's address. Specialised code inlines a part.
    """

    function: int
    target: int

    def __init__(self, target: Part | Callable[[int], bool], argument: Part) -> None:
        super().__init__()
        self._callee, self._argument = target, argument
        if isinstance(target, Part):
            self.target = target.address
        else:
            self._callback = _CALLBACK(_guarded(target))
            self.function = ctypes.cast(self._callback, ctypes.c_void_p).value or 0

    def run(self, argument: Any) -> bool:
        return call_pointer(self.function, self.target, argument) != 0

    def numba_type(self, specialise: bool = False) -> Any:
        callee = self._callee
        if isinstance(callee, Part):
            if specialise and (inlined := callee.numba_type(True)).cacheable:
                return part_type(_Inlined, (("target", self._declared["target"][0], inlined, None),))
            if not self.function:
                self.function = compiling.function_pointer(callee.numba_type(), "run", self._argument.numba_type())
        return part_type(Link, tuple((name, slot, types.int64, None) for name, (slot, _) in self._declared.items()))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


class _Inlined(Part):
    target: Any

    def run(self, argument: Any) -> bool:
        return self.target.run(argument)


def _guarded(function: Callable[[int], bool]) -> Callable[[int, int], bool]:
    def call(_: int, address: int) -> bool:
        try:
            return function(address)
        except BaseException as error:  # an exception cannot cross compiled code
            _failure.error = error
            return False

    return call


def raise_callback_error() -> None:
    """After a link has failed, raise what its Python target raised, if anything."""
    if (error := vars(_failure).pop("error", None)) is not None:
        raise error
