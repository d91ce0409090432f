"""Drawing a board, with the piece to place above it."""

from typing import Any

import numpy as np

from valuefit.core.arrays import Flags, Ints
from valuefit.problems.tetris.board import SHAPES, WIDTH

_CELL, _GAP = 18, 2
_OUTSIDE, _EMPTY, _FILLED, _FIRST_PIECE = range(4)
_COLOURS = np.array(
    [
        (18, 20, 28), (38, 42, 56), (176, 190, 214),
        (240, 200, 60), (70, 200, 225), (105, 200, 95), (230, 85, 85), (175, 110, 220), (240, 150, 60), (85, 125, 235),
    ],
    dtype=np.uint8,
)  # fmt: skip


def _layout(cells: Flags, piece: int) -> Ints:
    above, shape = np.full((3, WIDTH), _OUTSIDE), SHAPES[piece][0]
    left = (WIDTH - shape.shape[1]) // 2
    above[2 - len(shape) : 2, left : left + shape.shape[1]][shape] = _FIRST_PIECE + piece
    return np.vstack([above, np.where(cells, _FILLED, _EMPTY)])


def text(cells: Flags, piece: int) -> str:
    marks = np.array(list(" .#@"))[_layout(cells, piece).clip(max=_FIRST_PIECE)]
    return "".join("".join(row).rstrip() + "\n" for row in marks)


def picture(cells: Flags, piece: int) -> Any:
    tile = np.pad(np.ones((_CELL - _GAP, _CELL - _GAP), dtype=np.int64), _GAP // 2)
    return _COLOURS[np.pad(np.kron(_layout(cells, piece), tile), _CELL // 2)]
