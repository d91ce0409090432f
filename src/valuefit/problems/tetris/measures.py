"""Measures of the boards that placements leave, a board in each lane. `board.after` holds their columns."""

from typing import Any

from valuefit.core.jit.compiling import kernel
from valuefit.core.jit.lanes import leading_zeros, load, maximum, minimum, nonzero, popcount, store
from valuefit.problems.tetris.board import STRIDE, WIDTH, Board, filled


@kernel()
def column(board: Board, j: int) -> Any:
    return load(board.after, j * STRIDE)


@kernel()
def solid(board: Board) -> Any:
    """A wall, down to and with the floor."""
    return filled(column(board, 0), (2 << board.height) - 1)


@kernel()
def column_height(board: Board, cells: Any) -> Any:
    return board.height - popcount(~cells & (cells - 1))


@kernel()
def holes(cells: Any, wall: Any) -> Any:
    """The empty cells below a filled one."""
    return (0 - cells) & ~cells & wall


@kernel()
def buried(board: Board, cells: Any, wall: Any) -> Any:
    """How many filled cells have an empty one anywhere below."""
    lowest_gap = 8 * board.after.itemsize - leading_zeros(~cells & wall)
    return popcount(cells & ((1 << lowest_gap) - 1))


@kernel()
def step_pattern(step: Any) -> Any:
    """Bits 1 to 5 stand for a difference in height of −2 to 2, and bits 0 and 6 for any beyond."""
    return 1 << minimum(maximum(step + 3, 0), 6)


@kernel()
def wells(board: Board) -> Any:
    """An empty cell between two filled ones opens a run down the empty cells below it. n cells add n(n + 1)/2."""
    runs, wall = board.spare, solid(board)
    left, cells, total = wall, column(board, 0), filled(wall, 0)
    for j in range(WIDTH):
        right = column(board, j + 1) if j + 1 < WIDTH else wall
        empty = ~cells & wall
        mouths = empty & left & right
        run = empty & (mouths | ~(empty + mouths))  # the carry from a mouth stops at the first filled cell
        total += popcount(run)
        store(runs, j * STRIDE, run)
        left, cells = cells, right
    while True:  # take a cell off each run, and count what is left
        remaining = filled(wall, 0)
        for j in range(WIDTH):
            run = load(runs, j * STRIDE)
            run &= run << 1
            total += popcount(run)
            store(runs, j * STRIDE, run)
            remaining |= run
        if not nonzero(remaining & remaining << 1):
            return total
