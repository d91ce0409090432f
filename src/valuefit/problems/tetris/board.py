"""The rules of Tetris on a bitboard, for many placements of a piece at once: one in each lane.

A state is 12 whole numbers: the 10 columns, the piece to place, and the board's height. Bit y of a column is the
cell y rows below the top. Carries then run the way that pieces fall, which makes holes and wells cheap to find.
"""

import functools
from typing import Any, NamedTuple, Self

import numpy as np

from valuefit.core.arrays import Flags, Floats, Ints
from valuefit.core.errors import InputError
from valuefit.core.jit import lanes
from valuefit.core.jit.compiling import kernel
from valuefit.core.jit.lanes import load, minimum, negative, nonzero, popcount, store, trailing_zeros
from valuefit.core.jit.parts import Part

WIDTH, PIECE, HEIGHT = 10, 10, 11
"""The number of columns, and the places in a state of the piece and the height."""
LOWEST, HIGHEST = 4, 30
NARROW = 14
"""Up to this height a column fits in 16 bits, so twice as many placements fit in the lanes."""
ACTIONS = 34
STRIDE = 64
"""Room for a number for each placement, in whole lanes."""

NAMES = "OISZTLJ"
_PICTURES = (
    ("##/##",),
    ("####", "#/#/#/#"),
    (".##/##.", "#./##/.#"),
    ("##./.##", ".#/##/#."),
    (".#./###", "###/.#.", "#./##/#.", ".#/##/.#"),
    ("..#/###", "###/#..", "#./#./##", "##/.#/.#"),
    ("#../###", "###/..#", ".#/.#/##", "##/#./#."),
)
SHAPES = [[np.array([list(row) for row in each.split("/")]) == "#" for each in turns] for turns in _PICTURES]
PIECES = len(SHAPES)


class Placement(NamedTuple):
    rotation: int
    column: int
    """The leftmost that the piece covers."""


PLACEMENTS = [
    [Placement(turn, column) for turn, shape in enumerate(turns) for column in range(WIDTH + 1 - shape.shape[1])]
    for turns in SHAPES
]
"""What each action number means, for each piece."""


@functools.cache
def _tables(dtype: Any) -> dict[str, Any]:
    cells = np.zeros((PIECES, WIDTH, STRIDE), dtype=np.int64)
    for piece, placements in enumerate(PLACEMENTS):
        for action, (turn, column) in enumerate(placements):
            shape = SHAPES[piece][turn]
            cells[piece, column : column + shape.shape[1], action] = 2 ** np.arange(len(shape)) @ shape
    reach = np.where(cells > 0, np.frexp(cells)[1], -STRIDE)
    tall = reach.max(axis=1)
    reach[:, 0][tall < 0] = STRIDE  # a placement that the piece lacks never fits
    tables = {"cells": cells, "reach": reach, "tall": tall}
    return {name: lanes.aligned(table, dtype) for name, table in tables.items()}


class Board(Part):
    """Drops a piece in each of `lanes` placements, from number `first` on.

    The tables have an entry for each piece, column and placement: the piece's `cells` in that column, and how many
    rows they `reach` down from its top. In here a column has the floor as one more filled cell.
    """

    cells: Any
    reach: Any
    tall: Any
    counts: Ints
    lanes: int
    columns: Ints
    piece: int
    height: int
    after: Any
    """The columns that each placement leaves, and room for two walls."""
    spare: Any

    @classmethod
    def of(cls, dtype: Any) -> Self:
        return cls(
            **_tables(dtype),
            **{name: lanes.aligned(np.zeros((WIDTH + 2) * STRIDE), dtype) for name in ("after", "spare")},
            counts=np.array([len(each) for each in PLACEMENTS]),
            lanes=lanes.BYTES // np.dtype(dtype).itemsize,
            columns=np.zeros(WIDTH, dtype=np.int64),
        )

    def take(self, state: Floats) -> None:
        self.piece, self.height = int(state[PIECE]), int(state[HEIGHT])
        floor = 1 << self.height
        for j in range(WIDTH):
            self.columns[j] = int(state[j]) & (floor - 1) | floor

    def landing(self, first: int) -> Any:
        """The row where the top of the piece comes to rest. It is negative if the piece sticks out."""
        reach, columns, start = self.reach, self.columns, self.piece * WIDTH * STRIDE + first
        top = trailing_zeros(columns[0]) - load(reach, start)
        for j in range(1, WIDTH):
            top = minimum(top, trailing_zeros(columns[j]) - load(reach, start + j * STRIDE))
        return top

    def fitting(self, top: Any, first: int) -> int:
        """A bit for each of these placements that fits."""
        return (~negative(top) & ((1 << self.lanes) - 1)) << first

    def drop(self, first: int, top: Any) -> tuple[Any, Any]:
        """Fill `after`. Gives the rows cleared, and how many of the piece's cells were in them."""
        cells, columns, after, start = self.cells, self.columns, self.after, self.piece * WIDTH * STRIDE + first
        top = lanes.maximum(top, 0)
        full = filled(top, (1 << self.height) - 1)
        for j in range(WIDTH):
            column = load(cells, start + j * STRIDE) << top | columns[j]
            store(after, j * STRIDE, column)
            full &= column
        lines, eaten = popcount(full), filled(top, 0)
        for j in range(WIDTH):
            eaten += popcount(full & ~filled(top, columns[j]))
        while True:
            # The highest full row and all above it: they move down by one.
            moving = (full ^ (full - 1)) & (0 - minimum(full, 1))
            for j in range(WIDTH):
                column = load(after, j * STRIDE)
                store(after, j * STRIDE, column << 1 & moving | column & ~moving)
            full &= ~moving
            if not nonzero(full):
                return lines, eaten


@kernel()
def filled(like: Any, number: int) -> Any:
    """Lanes like the given ones, all holding one number."""
    return like & 0 | number


@kernel()
def playable(state: Floats) -> bool:
    """Whether a state is safe to index the tables with."""
    return 0 <= state[PIECE] < PIECES and LOWEST <= state[HEIGHT] <= HIGHEST


@kernel()
def well_formed(state: Floats) -> bool:
    """The rest of `check_states`, for a playable state that a user gave to compiled code."""
    valid = state[PIECE] == int(state[PIECE]) and state[HEIGHT] == int(state[HEIGHT])
    for j in range(WIDTH):
        valid &= state[j] == int(state[j]) & ((1 << int(state[HEIGHT])) - 1)
    return valid


def check_states(rows: Floats, unused: Flags | None = None) -> None:
    """Refuse rows that are not Tetris states."""
    height, columns = rows[:, HEIGHT], rows[:, :WIDTH]
    valid = (rows == np.floor(rows)).all(axis=1) & (rows.min(axis=1) >= 0) & (rows[:, PIECE] < PIECES)
    valid &= (height >= LOWEST) & (height <= HIGHEST) & (columns.max(axis=1) < np.exp2(height.clip(0, HIGHEST)))
    if not (valid := valid if unused is None else valid | unused).all():
        raise InputError(
            f"Row {valid.argmin()} is not a Tetris state: {rows[valid.argmin()].tolist()}. A state is {WIDTH} columns "
            f"as bit masks, a piece from 0 to {PIECES - 1}, and a height from {LOWEST} to {HIGHEST}. "
            "Tetris.state(cells, piece) makes one."
        )
