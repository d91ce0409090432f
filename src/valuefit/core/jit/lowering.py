"""Teaches Numba to read a part: a pointer to 8-byte slots that hold numbers, arrays and other parts.

See `parts` for the Python side.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, errors, imputils
from numba.core.typing import templates
from numba.np import arrayobj

from valuefit.core.errors import unknown
from valuefit.core.jit.refusals import short_errors

_WORD = ir.IntType(64)


class Field(NamedTuple):
    slot: int
    type: Any
    constant: int | None = None


class PartType(types.Type):
    """The name is a digest of class, fields and source, so equal names mean equal machine code."""

    def __init__(self, name: str, owner: type, fields: dict[str, Field], cacheable: bool) -> None:
        self.owner, self.fields, self.cacheable = owner, fields, cacheable
        super().__init__(name)


class Vector(types.Array):
    """A part's one-dimensional array. It takes no negative index, which lets loops over it vectorise."""

    def __init__(self, dtype: Any) -> None:
        super().__init__(dtype, 1, "C", name=f"vector({dtype})")

    @property
    def key(self) -> Any:
        return "vector", self.dtype

    @property
    def mangling_args(self) -> Any:
        return "Vector", [self.dtype]


extending.register_model(PartType)(extending.models.OpaqueModel)
extending.register_model(Vector)(extending.models.ArrayModel)


def options(*, allocates: bool = False, reassociate: bool = False, inline: bool = True) -> dict[str, Any]:
    """Numba's options for a kernel. Full `fastmath` would remove the checks for NaN."""
    fastmath = {"reassoc", "contract"} if reassociate else False
    return {"_nrt": allocates, "fastmath": fastmath, "forceinline": inline, "error_model": "numpy"}


USERS_OPTIONS = options(allocates=True) | {"boundscheck": True}


@functools.cache
def jitted(method: Callable[..., Any]) -> Any:
    """A part's method as a Numba function that only compiled code can call."""
    chosen = getattr(method, "options", None) or options()
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **chosen)(method)


def _tagged(builder: Any, access: Any, kind: str) -> Any:
    """Tell LLVM that memory of different kinds never overlaps, as a C compiler would."""
    add, zero = builder.module.add_metadata, _WORD(0)
    node = add([kind, add(["valuefit"]), zero])
    access.set_metadata("tbaa", add([node, node, zero]))
    return access


def _slot(builder: Any, part: Any, slot: int, holds: Any) -> Any:
    words = builder.bitcast(part, _WORD.as_pointer())
    return builder.bitcast(builder.gep(words, [_WORD(slot)], inbounds=True), holds.as_pointer())


def _layout(builder: Any, part: Any, slot: int, holds: Any) -> Any:
    return _tagged(builder, builder.load(_slot(builder, part, slot, holds)), "layout")


@templates.infer_getattr
class _Attributes(templates.AttributeTemplate):
    key = PartType

    def generic_resolve(self, part: PartType, name: str) -> Any:
        if name in part.fields:
            return part.fields[name].type
        method: Any = getattr(part.owner, name, None)
        if type(method) in (bool, int, float):
            return numba.typeof(method)
        if name.startswith("__"):
            return None
        if not callable(method):
            known = [*part.fields, *(each for each in vars(part.owner) if each[0] != "_" and each not in part.fields)]
            raise errors.TypingError(str(unknown(f"field or method of {part.owner.__name__}:", name, known)))

        class Method(templates.AbstractTemplate):
            key = (PartType, name)

            def generic(self, args: Any, keywords: Any) -> Any:
                plain = (part, *map(types.unliteral, args))
                function = types.Dispatcher(jitted(method))
                with short_errors(method):
                    return function.get_call_type(self.context, plain, keywords).as_method()

        return types.BoundFunction(Method, part)


@functools.cache
def register_method(name: str) -> None:
    """Let compiled code call the method of this name on any part that has one."""

    @extending.lower_builtin((PartType, name), PartType, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        method = jitted(getattr(signature.args[0].owner, name))
        function = context.get_function(types.Dispatcher(method), signature)
        context.add_linking_libs(getattr(function, "libs", ()))
        return function(builder, args)


@imputils.lower_getattr_generic(PartType)
def _get(context: Any, builder: Any, kind: PartType, part: Any, name: str) -> Any:
    if name not in kind.fields:
        return context.get_constant(numba.typeof(getattr(kind.owner, name)), getattr(kind.owner, name))
    slot, held, constant = kind.fields[name]
    if constant is not None:
        return _WORD(constant)
    if isinstance(held, PartType):
        return _layout(builder, part, slot, cgutils.voidptr_t)
    if not isinstance(held, types.Array):
        value = builder.load(_slot(builder, part, slot, context.get_data_type(held)))
        return context.data_model_manager[held].from_data(builder, _tagged(builder, value, f".{name}"))
    element = context.get_data_type(held.dtype)
    shape = [_layout(builder, part, slot + 1 + axis, _WORD) for axis in range(held.ndim)]
    strides = [_WORD(context.get_abi_sizeof(element))]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    array = arrayobj.make_array(held)(context, builder)
    data = _layout(builder, part, slot, element.as_pointer())
    arrayobj.populate_array(array, data, shape, strides, itemsize=strides[-1], meminfo=None)
    return array._getvalue()


@imputils.lower_setattr_generic(PartType)
def _set(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    slot, held, constant = signature.args[0].fields.get(name, (0, None, True))
    if constant is not None or isinstance(held, PartType | types.Array):
        raise errors.TypingError(f"A kernel can set only a field that is annotated as a number, and {name} is not one.")
    value = context.cast(builder, args[1], signature.args[1], held)
    data = context.data_model_manager[held].as_data(builder, value)
    _tagged(builder, builder.store(data, _slot(builder, args[0], slot, data.type)), f".{name}")


def _element(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    vector = arrayobj.make_array(signature.args[0])(context, builder, args[0])
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, index, vector.nitems)
    return builder.gep(vector.data, [index], inbounds=True)


@extending.lower_builtin(operator.getitem, Vector, types.Integer)
def _get_element(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    dtype = signature.args[0].dtype
    data = _tagged(builder, builder.load(_element(context, builder, signature, args)), str(dtype))
    return context.data_model_manager[dtype].from_data(builder, data)


@extending.lower_builtin(operator.setitem, Vector, types.Integer, types.Any)
def _set_element(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    dtype = signature.args[0].dtype
    value = context.cast(builder, args[2], signature.args[2], dtype)
    data = context.data_model_manager[dtype].as_data(builder, value)
    _tagged(builder, builder.store(data, _element(context, builder, signature, args)), str(dtype))
    return context.get_dummy_value()


@extending.intrinsic
def part_at(typing: Any, address: Any, kind: Any) -> Any:
    """The part of type `kind` that lies at `address`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], cgutils.voidptr_t)

    return kind.instance_type(types.int64, kind), generate


@extending.intrinsic
def call_pointer(typing: Any, function: Any, target: Any, argument: Any) -> Any:
    """Call the C function `int64 function(int64 target, int64 argument)`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = builder.inttoptr(args[0], ir.FunctionType(_WORD, [_WORD, _WORD]).as_pointer())
        return builder.call(pointer, [args[1], builder.ptrtoint(args[2], _WORD)])

    return types.int64(types.int64, types.int64, argument), generate
