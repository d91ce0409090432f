"""Lanes: a short vector that a kernel treats as one number, and that the processor works on all at once.

Numba widens every integer to 64 bits, which keeps LLVM from vectorising loops of bit arithmetic well. Lanes are
LLVM's own vectors, so they keep their type, and compile for any processor. Operators take lanes or a number on
either side. Integers wrap, `>>` brings in zeros, and a shift must be by less than the width of a lane.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

BYTES = 64
"""The size of the lanes that `load` gives unless told a count."""
_INDEX, _WORD = ir.IntType(32), ir.IntType(64)


class Lanes(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        self.real = isinstance(dtype, types.Float)
        bits = getattr(dtype, "bitwidth", 8)
        self.element = {32: ir.FloatType(), 64: ir.DoubleType()}[bits] if self.real else ir.IntType(bits)
        self.vector = ir.VectorType(self.element, width)
        super().__init__(f"lanes({dtype}, {width})")


@extending.register_model(Lanes)
class _Model(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, kind.vector)


def aligned(values: Any, dtype: Any) -> Any:
    """A flat copy that starts on a cache line, where lanes load fastest."""
    size = np.size(values) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 2 * BYTES, dtype=np.uint8)
    copy = raw[-raw.ctypes.data % BYTES :][:size].view(dtype)
    copy[:] = np.ravel(values)
    return copy


def _as(context: Any, builder: Any, value: Any, given: Any, kind: Lanes) -> Any:
    """A number in every lane, or other lanes converted."""
    if not isinstance(given, Lanes):
        one = builder.insert_element(kind.vector(None), context.cast(builder, value, given, kind.dtype), _INDEX(0))
        return builder.shuffle_vector(one, one, ir.VectorType(_INDEX, kind.width)(None))
    if given.vector == kind.vector:
        return value
    if kind.real:
        return builder.sitofp(value, kind.vector)
    return (builder.trunc if given.element.width > kind.element.width else builder.sext)(value, kind.vector)


def _llvm(builder: Any, name: str, result: Any, *values: Any) -> Any:
    vector = values[0].type
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def _place(context: Any, builder: Any, signature: Any, args: Any, kind: Lanes) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    start = context.cast(builder, args[1], signature.args[1], types.intp)
    if context.enable_boundscheck:
        for end in (start, builder.add(start, start.type(kind.width - 1))):
            cgutils.do_boundscheck(context, builder, end, array.nitems)
    return builder.bitcast(builder.gep(array.data, [start], inbounds=True), kind.vector.as_pointer())


def _loaded(kind: Lanes, *given: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_place(context, builder, signature, args, kind), align=1, typ=kind.vector)

    return kind(*given), generate


@extending.intrinsic
def load(typing: Any, array: Any, start: Any) -> Any:
    """The 64 bytes of an array from index `start`."""
    return _loaded(Lanes(array.dtype, 8 * BYTES // array.dtype.bitwidth), array, start)


@extending.intrinsic(prefer_literal=True)
def load_some(typing: Any, array: Any, start: Any, count: Any) -> Any:
    """A constant number of elements from index `start`."""
    return _loaded(Lanes(array.dtype, count.literal_value), array, start, count)


@extending.intrinsic
def store(typing: Any, array: Any, start: Any, lanes: Any) -> Any:
    """Write lanes from index `start`, as the array's type."""
    kind = Lanes(array.dtype, lanes.width)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = _as(context, builder, args[2], lanes, kind)
        builder.store(value, _place(context, builder, signature, args, kind), align=1)
        return context.get_dummy_value()

    return types.none(array, start, lanes), generate


def _unary(emit: Callable[..., Any], result: Any = None) -> Any:
    def function(typing: Any, lanes: Any) -> Any:
        return (result or lanes)(lanes), lambda context, builder, signature, args: emit(builder, args[0])

    return extending.intrinsic(function)


def _common(first: Any, second: Any) -> Lanes:
    """The type of an operation's result: that of its lanes, or floats if integer lanes meet a float."""
    kind = first if isinstance(first, Lanes) else second
    real = any(isinstance(getattr(each, "dtype", each), types.Float) for each in (first, second))
    return Lanes(types.float64, kind.width) if real and not kind.real else kind


def _both(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    return [_as(context, builder, *each, signature.return_type) for each in zip(args, signature.args, strict=True)]


def _binary(name: str) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _llvm(builder, name, signature.return_type.vector, *_both(context, builder, signature, args))

    return extending.intrinsic(lambda typing, first, second: (_common(first, second)(first, second), generate))


def _bits(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), _WORD)


popcount = _unary(lambda builder, x: _llvm(builder, "ctpop", x.type, x))
leading_zeros = _unary(lambda builder, x: _llvm(builder, "ctlz", x.type, x, cgutils.false_bit))
absolute = _unary(lambda builder, x: _llvm(builder, "abs", x.type, x, cgutils.false_bit))
minimum = _binary("smin")
maximum = _binary("smax")
nonzero = _unary(lambda builder, x: _bits(builder, builder.icmp_signed("!=", x, x.type(None))), types.int64)
"""An integer with bit i set if lane i is not zero."""
negative = _unary(lambda builder, x: _bits(builder, builder.icmp_signed("<", x, x.type(None))), types.int64)
"""An integer with bit i set if lane i is below zero."""


@extending.intrinsic
def truncated(typing: Any, lanes: Any) -> Any:
    """Floats as 32-bit integers, rounded towards zero."""
    kind = Lanes(types.int32, lanes.width)
    return kind(lanes), lambda context, builder, signature, args: builder.fptosi(args[0], kind.vector)


@extending.intrinsic
def lane(typing: Any, lanes: Any, place: Any) -> Any:
    """One of the lanes."""
    return lanes.dtype(lanes, types.int64), lambda context, builder, signature, args: builder.extract_element(*args)


@extending.intrinsic
def where_positive(typing: Any, test: Any, lanes: Any) -> Any:
    """Floats where the test's are above zero, and zero elsewhere."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", args[0], test.vector(None)), args[1], lanes.vector(None))

    return lanes(test, lanes), generate


@extending.intrinsic
def total(typing: Any, lanes: Any) -> Any:
    """The sum of a power of two of floats, added in halves."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = args[0]
        while half := value.type.count // 2:
            picks = (ir.VectorType(_INDEX, half)(list(range(start, start + half))) for start in (0, half))
            value = builder.fadd(*(builder.shuffle_vector(value, value, each) for each in picks))
        return builder.extract_element(value, _INDEX(0))

    return lanes.dtype(lanes), generate


@extending.intrinsic
def first_highest(typing: Any, lanes: Any, among: Any) -> Any:
    """The first lane of highest value among those whose bit is set, or −1. Lanes that hold NaN are passed over."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        flags = builder.trunc(args[1], ir.IntType(lanes.width))
        flags = builder.bitcast(flags, ir.VectorType(ir.IntType(1), lanes.width))
        flags = builder.and_(flags, builder.fcmp_ordered("ord", args[0], args[0]))
        values = builder.select(flags, args[0], lanes.vector([-np.inf] * lanes.width))
        highest = _llvm(builder, "vector.reduce.fmax", lanes.element, values)
        highest.fastmath.add("nnan")
        equal = builder.fcmp_ordered("==", values, _as(context, builder, highest, lanes.dtype, lanes))
        found = _bits(builder, builder.and_(equal, flags))
        first = builder.cttz(found, cgutils.false_bit)
        return builder.select(builder.icmp_signed("==", found, _WORD(0)), _WORD(-1), first)

    return types.int64(lanes, types.int64), generate


@extending.intrinsic
def trailing_zeros(typing: Any, number: Any) -> Any:
    """For one integer, the place of its lowest set bit."""
    return types.int64(types.int64), lambda context, builder, signature, args: builder.cttz(args[0], cgutils.false_bit)


@extending.intrinsic
def ones(typing: Any, number: Any) -> Any:
    """For one integer, how many of its bits are set."""
    return types.int64(types.int64), lambda context, builder, signature, args: builder.ctpop(args[0])


def _define(name: str, whole: str, real: str = "") -> None:
    def typer(first: Any, second: Any) -> Any:
        return _common(first, second) if isinstance(first, Lanes) or isinstance(second, Lanes) else None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        emit = getattr(builder, real if signature.return_type.real else whole)
        return emit(*_both(context, builder, signature, args))

    for each in (getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")):
        extending.type_callable(each)(lambda context: typer)
        for sides in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
            extending.lower_builtin(each, *sides)(generate)


_define("add", "add", "fadd")
_define("sub", "sub", "fsub")
_define("mul", "mul", "fmul")
_define("and", "and_")
_define("or", "or_")
_define("xor", "xor")
_define("lshift", "shl")
_define("rshift", "lshr")
extending.type_callable(operator.invert)(lambda context: lambda lanes: lanes if isinstance(lanes, Lanes) else None)
extending.lower_builtin(operator.invert, Lanes)(lambda context, builder, signature, args: builder.not_(args[0]))
