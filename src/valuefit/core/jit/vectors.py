"""Arithmetic on stretches of flat vectors, for kernels."""

from valuefit.core.arrays import Floats
from valuefit.core.jit.compiling import kernel

_NEGLIGIBLE = 1e-150
"""Smaller trace entries become 0, before they reach the subnormal numbers that slow arithmetic down."""


@kernel(reassociate=True, inline=False)
def dot(first: Floats, first_start: int, second: Floats, second_start: int, length: int) -> float:
    """The inner product of a stretch of each vector."""
    total = 0.0
    for i in range(length):
        total += first[first_start + i] * second[second_start + i]
    return total


@kernel(inline=False)
def copy_into(target: Floats, target_start: int, source: Floats, source_start: int, length: int) -> None:
    for i in range(length):
        target[target_start + i] = source[source_start + i]


@kernel(inline=False)
def add_scaled(
    target: Floats, target_start: int, amount: float, source: Floats, source_start: int, length: int
) -> None:
    """Add a multiple of a stretch of `source` to a stretch of `target`."""
    for i in range(length):
        target[target_start + i] += amount * source[source_start + i]


@kernel(inline=False)
def rescale(vector: Floats, factor: float) -> None:
    for i in range(len(vector)):
        entry = vector[i] * factor
        vector[i] = entry if abs(entry) > _NEGLIGIBLE else 0.0
