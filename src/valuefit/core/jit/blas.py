"""SciPy's BLAS, called from kernels on stretches of flat vectors."""

import functools
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from valuefit.core.jit.compiling import kernel
from valuefit.core.jit.parts import Part

_PLAIN, _TURNED = ord("N"), ord("T")


@extending.intrinsic
def _call_fortran(typing: Any, address: Any, arguments: Any) -> Any:
    """Pass each argument by reference: an integer in 32 bits, and (vector, start) as a pointer into the vector."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointers = []
        for kind, value in zip(arguments, cgutils.unpack_tuple(builder, args[1]), strict=True):
            if isinstance(kind, types.BaseTuple):
                vector, start = cgutils.unpack_tuple(builder, value)
                pointer = builder.gep(context.make_array(kind[0])(context, builder, vector).data, [start])
            else:
                plain = context.cast(builder, value, kind, types.int32) if isinstance(kind, types.Integer) else value
                pointer = cgutils.alloca_once_value(builder, plain)
            pointers.append(builder.bitcast(pointer, cgutils.voidptr_t))
        function = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        builder.call(builder.inttoptr(args[0], function.as_pointer()), pointers)
        return context.get_dummy_value()

    return types.void(types.int64, arguments), generate


@functools.cache
def _address(name: str) -> int:
    return extending.get_cython_function_address("scipy.linalg.cython_blas", name)


class Blas(Part):
    """A matrix is (vector, start, stride): its rows begin `stride` apart, from `start`. Nothing is bounds checked."""

    gemm: int
    gemv: int

    @classmethod
    def of(cls, dtype: Any) -> "Blas":
        letter = "s" if dtype == np.float32 else "d"
        return cls(gemm=_address(f"{letter}gemm"), gemv=_address(f"{letter}gemv"))

    @kernel(inline=False)
    def multiply(
        self, left: Any, turn_left: bool, right: Any, turn_right: bool, out: Any, shape: Any, kept: float
    ) -> None:
        """out = `kept` · out + left · right, each transposed if turned. `shape` is (rows, inner length, columns).

        Fortran reads every matrix transposed, so it is asked for rightᵀ · leftᵀ.
        """
        (rows, inner, columns), real = shape, out[0].dtype.type
        a, b, c, one, beta = (right[0], right[1]), (left[0], left[1]), (out[0], out[1]), real(1), real(kept)
        first, second = _TURNED if turn_right else _PLAIN, _TURNED if turn_left else _PLAIN
        if rows == 1 and not turn_left:
            height, width = (inner, columns) if turn_right else (columns, inner)
            _call_fortran(self.gemv, (first, height, width, one, a, right[2], b, 1, beta, c, 1))
        elif inner == 1 and turn_left and not turn_right and kept == 0.0:  # a loop beats BLAS at an outer product
            for i in range(rows):
                factor, start = left[0][left[1] + i], out[1] + i * out[2]
                for j in range(columns):
                    out[0][start + j] = factor * right[0][right[1] + j]
        else:
            _call_fortran(
                self.gemm, (first, second, columns, rows, inner, one, a, right[2], b, left[2], beta, c, out[2])
            )
