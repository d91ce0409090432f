"""Parts: small objects whose fields and methods compiled code can use.

A subclass of `Part` declares fields as annotations, and its methods are kernels. In compiled code a part is
one pointer, so calls are cheap, and unlike a `jitclass` it is found in the disk cache.

    class Counter(Part):
        total: float
        def add(self, amount: float) -> float:
            self.total += amount
            return self.total

    Counter().call("add", 2.0)
"""

import copy
import functools
import inspect
import itertools
import weakref
from typing import Annotated, Any, ClassVar, Self

import numba
import numpy as np
from numba import types

from valuefit.core.errors import InputError, unknown
from valuefit.core.jit import compiling, lowering

Size = Annotated[int, "size"]
"""An integer that becomes a constant in specialised code."""

_NUMBERS = {int: types.int64, Size: types.int64, float: types.float64, bool: types.boolean}
_FORMATS = {int: "q", Size: "q", float: "d", bool: "?"}
_WRITTEN = {"int": int, "Size": Size, "float": float, "bool": bool}
"""Annotations as `from __future__ import annotations` leaves them."""
_MOST_AXES = 3
Memory = dict[str, Any]
"""Numbers and arrays under the names that the model file's schema gives them."""
_LIVING: "weakref.WeakValueDictionary[int, Part]" = weakref.WeakValueDictionary()
_SERIAL = itertools.count()


def _number(slot: int, code: str) -> property:
    position = slot * 8 if code == "?" else slot
    convert = {"q": int, "d": float, "?": bool}[code]

    def write(part: "Part", value: Any) -> None:
        part._views[code][position] = convert(value)

    return property(lambda part: part._views[code][position], write)


def _reference(slot: int, name: str) -> property:
    def write(part: "Part", value: Any) -> None:
        words = part._views["q"]
        if isinstance(value, Part):
            words[slot] = value.address
        elif isinstance(value, np.ndarray) and value.flags.c_contiguous and 1 <= value.ndim <= _MOST_AXES:
            for offset, word in enumerate((value.ctypes.data, *value.shape)):
                words[slot + offset] = word
        else:
            raise TypeError(f"{name} must be a part or a contiguous array of 1 to {_MOST_AXES} axes")
        part._held[name] = value

    return property(lambda part: part._held[name], write)


class Part:
    """Fields are `int`, `Size`, `float`, `bool` (zero unless given, or given a default), arrays, and other parts.

    A kernel may set numbers and write into arrays. Only Python may replace an array or a part, and only with
    one of the same type once a method is bound. One-dimensional arrays take no negative index in a kernel.
    A number that belongs to the class is a constant there.
    """

    _declared: ClassVar[dict[str, tuple[int, Any]]] = {}
    _defaults: ClassVar[dict[str, Any]] = {}
    _own: ClassVar[tuple[str, ...]] = ()
    """The fields that a user's class declares."""
    _slots: ClassVar[int] = 0
    _origin: ClassVar[str] = ""
    remembered: ClassVar[tuple[str, ...]] = ()
    """The fields that learning carries from one step to the next. The others are settings, or room to work in."""
    cacheable: ClassVar[bool] = True
    """False for a class that holds a user's code."""

    def __init_subclass__(cls) -> None:
        ours = cls.__module__.startswith("valuefit.")
        cls._declared, cls._defaults = dict(cls._declared), dict(cls._defaults)
        for name, annotation in inspect.get_annotations(cls).items():
            if "ClassVar" not in str(annotation) and name not in cls._declared:
                cls._declared[name] = cls._slots, _WRITTEN.get(annotation, annotation)
                cls._slots += 1 if cls._declared[name][1] in _FORMATS else 1 + _MOST_AXES
                cls._own += () if ours else (name,)
        for name, (slot, annotation) in cls._declared.items():
            if name in vars(cls):
                cls._defaults[name] = vars(cls)[name]
            if name in vars(cls) or not isinstance(getattr(cls, name, None), property):
                code = _FORMATS.get(annotation)
                setattr(cls, name, _number(slot, code) if code else _reference(slot, name))
        for name, member in vars(cls).items():
            if inspect.isfunction(member):
                lowering.register_method(name)
                if not (ours or hasattr(member, "options")):
                    member.options = lowering.USERS_OPTIONS  # type: ignore[attr-defined]
        cls.cacheable = cls.cacheable and ours
        cls._origin = "" if cls.cacheable else str(next(_SERIAL))

    def __init__(self, **fields: Any) -> None:
        self._memory = np.zeros(self._slots + 1, dtype=np.int64)
        raw = self._memory.data.cast("B")
        self._views: dict[str, Any] = {"q": raw.cast("q"), "d": raw.cast("d"), "?": raw.cast("?")}
        self._held: dict[str, Any] = {}
        self.address: int = self._memory.ctypes.data
        _LIVING[self.address] = self
        for name, value in ((copy.deepcopy(self._defaults) if self._defaults else {}) | fields).items():
            if name not in self._declared:
                raise unknown(f"field of {type(self).__name__}:", name, self._declared)
            setattr(self, name, value)
        self._first = {name: getattr(self, name) for name in self._own if self._declared[name][1] in _FORMATS}

    @staticmethod
    def at(address: int) -> Any:
        """The part that compiled code passed to a Python callback."""
        return _LIVING[address]

    def fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._declared}

    def cell(self, name: str) -> Any:
        """A number field as a one-element view, for Python loops that cannot afford attribute access."""
        slot, annotation = self._declared[name]
        return self._memory.data[slot : slot + 1].cast("B").cast(_FORMATS[annotation])  # type: ignore[call-overload]

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = object.__new__(type(self))
        Part.__init__(twin, **copy.deepcopy(self.fields(), memo))
        return twin

    def memory(self) -> Memory:
        """What learning has left here, as copies. Of a user's fields, all but the numbers that never changed."""

        def kept(value: Any) -> Any:
            return value.memory() if isinstance(value, Part) else copy.copy(value)

        own = {name: getattr(self, name) for name in self._own}
        own = {
            name: kept(value) for name, value in own.items() if name not in self._first or value != self._first[name]
        }
        return {name: kept(getattr(self, name)) for name in self.remembered} | ({"own": own} if own else {})

    def recall(self, memory: Memory) -> None:
        """Take on the memory of a part that was built for the same sizes. A field that it lacks stays as it is."""
        for names, values in ((self.remembered, memory), (self._own, memory.get("own") or {})):
            for name in names:
                if (theirs := values.get(name)) is None:
                    continue
                if name not in self._held:
                    setattr(self, name, theirs)
                elif isinstance(mine := self._held[name], Part):
                    mine.recall(theirs)
                else:
                    fill(mine, theirs, name)

    def numba_type(self, specialise: bool = False) -> Any:
        """The type that compiled code sees. To specialise makes each `Size` a constant, and inlines links."""
        fields = []
        for name, (slot, annotation) in self._declared.items():
            if annotation in _NUMBERS:
                constant = getattr(self, name) if specialise and annotation is Size else None
                fields.append((name, slot, _NUMBERS[annotation], constant))
            elif (value := self._held.get(name)) is None:
                raise InputError(f"{type(self).__name__} was made without its {name}, which has no default.")
            elif isinstance(value, Part):
                fields.append((name, slot, value.numba_type(specialise), None))
            else:
                fields.append((name, slot, _array_type(value.dtype, value.ndim), None))
        return part_type(type(self), tuple(fields))  # type: ignore[arg-type]

    def bind(self, method: str, *examples: Any, specialise: bool = False, nogil: bool = False) -> Any:
        """The compiled method, for arguments like `examples`: numbers, arrays, or parts given by address.

        `nogil` suits long calls, and lets threads run side by side.
        """
        kinds = tuple(each.numba_type() if isinstance(each, Part) else numba.typeof(each) for each in examples)
        function = compiling.entry_point(self.numba_type(specialise), method, kinds, nogil)
        bound = functools.partial(function, self.address)
        bound.owner = self  # type: ignore[attr-defined]  # the address must outlive the function
        return bound

    def call(self, method: str, *arguments: Any) -> Any:
        """Run the compiled method once, with the interpreter's lock released."""
        plain = (each.address if isinstance(each, Part) else each for each in arguments)
        return self.bind(method, *arguments, nogil=True)(*plain)


def fill(target: np.ndarray, values: np.ndarray, name: str) -> None:
    """Copy remembered values into an array of the same shape."""
    if np.shape(values) != target.shape:
        raise InputError(f"its {name} has shape {np.shape(values)}, where its settings give {target.shape}.")
    target[...] = values


@functools.cache
def _array_type(dtype: np.dtype[Any], axes: int) -> Any:
    element = numba.from_dtype(dtype)
    return lowering.Vector(element) if axes == 1 else types.Array(element, axes, "C")


@functools.cache
def part_type(owner: type[Part], fields: tuple[tuple[str, int, Any, int | None], ...]) -> Any:
    ours = [base.__module__ for base in owner.__mro__ if base.__module__.startswith("valuefit.")]
    described = [(name, slot, kind.name, constant) for name, slot, kind, constant in fields]
    unique = compiling.digest(owner._origin, [compiling.source_digest(each) for each in ours], described)
    cacheable = owner.cacheable and all(getattr(field[2], "cacheable", True) for field in fields)
    by_name = {name: lowering.Field(*rest) for name, *rest in fields}  # type: ignore[arg-type]
    return lowering.PartType(f"{owner.__name__}_{unique}", owner, by_name, cacheable)
