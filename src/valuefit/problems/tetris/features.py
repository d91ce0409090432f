"""Tetris's sets of features. Each is joint, and describes the board that a placement leaves."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from valuefit.core.arrays import Flags, Floats
from valuefit.core.errors import InputError, unknown
from valuefit.core.jit import lanes
from valuefit.core.jit.lanes import absolute, first_highest, load, load_some, maximum, nonzero, popcount, store
from valuefit.core.jit.parts import Size
from valuefit.features.base import Features
from valuefit.features.row import Encoder, Row
from valuefit.problems.tetris import measures
from valuefit.problems.tetris.board import (
    ACTIONS,
    HEIGHT,
    NARROW,
    STRIDE,
    WIDTH,
    Board,
    check_states,
    filled,
    playable,
    well_formed,
)

_REWARD = "rows cleared"
_PADDED = 40
"""The actions, rounded up to whole vectors of floats."""


class Describer(Encoder):
    """Feature k of placement a is `planes[k * STRIDE + a]` times `units[k]`. A subclass gives `describe`.

    The plane after a set's own holds the rows cleared, and `size` says whether that counts as a feature.
    """

    names: ClassVar[tuple[str, ...]]
    narrow: Board
    wide: Board
    planes: Any
    units: Floats
    size: Size
    reward_plane: Size

    @classmethod
    def of(cls, planes: int, size: int, **fields: Any) -> Self:
        return cls(
            narrow=Board.of(np.int16),
            wide=Board.of(np.int32),
            planes=lanes.aligned(np.zeros(planes * STRIDE), np.int16),
            units=np.array([0.5 if name == "landing height" else 1.0 for name in (*cls.names, _REWARD)]),
            size=size,
            reward_plane=len(cls.names),
            **fields,
        )

    def describe(self, board: Board, first: int, top: Any, eroded: Any) -> None:
        """Fill the planes for the placements that `board` has just dropped."""
        raise NotImplementedError

    def put(self, feature: int, first: int, values: Any) -> None:
        store(self.planes, feature * STRIDE + first, values)

    def _survey_on(self, board: Board, state: Floats) -> int:
        board.take(state)
        fitting = 0
        for first in range(0, board.counts[board.piece], board.lanes):
            top = board.landing(first)
            fitting |= board.fitting(top, first)
            lines, eaten = board.drop(first, top)
            self.put(self.reward_plane, first, lines)
            self.describe(board, first, top, lines * eaten)
        return fitting

    def survey(self, state: Floats) -> int:
        """Describe every placement, and give a bit for each that fits."""
        return self._survey_on(self.narrow, state) if state[HEIGHT] <= NARROW else self._survey_on(self.wide, state)

    def encode(self, row: Row) -> bool:
        if not (playable(row.state) and well_formed(row.state)):
            return False
        fitting = self.survey(row.state)
        for action in range(ACTIONS):
            row.allowed[action] &= fitting >> action & 1 != 0
            for k in range(self.size if row.allowed[action] else 0):
                row.value[action * self.size + k] = self.planes[k * STRIDE + action] * self.units[k]
        return True

    def best(self, state: Floats, allowed: Flags, weights: Floats) -> int:
        """The first allowed action whose features score highest, or −1, with no row of features written out."""
        if not playable(state):
            return -1
        among = self.survey(state) & nonzero(load_some(allowed, 0, ACTIONS))
        scores = load_some(self.planes, 0, _PADDED) * (weights[0] * self.units[0])
        for k in range(1, self.size):
            scores += load_some(self.planes, k * STRIDE, _PADDED) * (weights[k] * self.units[k])
        return first_highest(scores, among)


class _Basic(Describer):
    names = ("greatest height", "height differences", "holes", "wells")

    def describe(self, board: Board, first: int, top: Any, eroded: Any) -> None:
        wall = measures.solid(board)
        greatest = differences = holes = filled(top, 0)
        previous = measures.column_height(board, measures.column(board, 0))
        for j in range(WIDTH):
            cells = measures.column(board, j)
            height = measures.column_height(board, cells)
            greatest, differences = maximum(greatest, height), differences + absolute(height - previous)
            holes += popcount(measures.holes(cells, wall))
            previous = height
        self.put(0, first, greatest)
        self.put(1, first, differences)
        self.put(2, first, holes)
        self.put(3, first, measures.wells(board))


class _Bertsekas(Describer):
    names = (
        "constant",
        *(f"height {j}" for j in range(WIDTH)),
        *(f"difference {j}" for j in range(WIDTH - 1)),
        "greatest height",
        "holes",
    )

    def describe(self, board: Board, first: int, top: Any, eroded: Any) -> None:
        wall = measures.solid(board)
        greatest = holes = previous = filled(top, 0)
        self.put(0, first, filled(top, 1))
        for j in range(WIDTH):
            cells = measures.column(board, j)
            height = measures.column_height(board, cells)
            self.put(1 + j, first, height)
            if j:
                self.put(WIDTH + j, first, absolute(height - previous))
            greatest, holes, previous = maximum(greatest, height), holes + popcount(measures.holes(cells, wall)), height
        self.put(2 * WIDTH, first, greatest)
        self.put(2 * WIDTH + 1, first, holes)


class DellacherieThiery(Describer):
    names = (
        "landing height", "eroded cells", "row transitions", "column transitions", "holes", "wells", "hole depth",
        "rows with holes", "diversity",
    )  # fmt: skip

    def describe(self, board: Board, first: int, top: Any, eroded: Any) -> None:
        left = wall = measures.solid(board)
        across = down = holes = depth = holed = patterns = previous = filled(top, 0)
        for j in range(WIDTH):
            cells = measures.column(board, j)
            height, gaps = measures.column_height(board, cells), measures.holes(cells, wall)
            across += popcount(cells ^ left)
            down += popcount((cells ^ cells << 1) & wall)
            holes += popcount(gaps)
            depth += measures.buried(board, cells, wall)
            holed |= gaps
            if j:
                patterns |= measures.step_pattern(height - previous)
            left, previous = cells, height
        tall = load(board.tall, board.piece * STRIDE + first)
        self.put(0, first, 2 * (board.height - top) - tall - 1)  # in half rows
        self.put(1, first, eroded)
        self.put(2, first, across + popcount(left ^ wall))
        self.put(3, first, down)
        self.put(4, first, holes)
        self.put(5, first, measures.wells(board))
        self.put(6, first, depth)
        self.put(7, first, popcount(holed))
        self.put(8, first, popcount(patterns & 0b0111110))


SETS: dict[str, type[Describer]] = {"basic": _Basic, "bertsekas": _Bertsekas, "dellacherie-thiery": DellacherieThiery}


@dataclass(eq=False, repr=False)
class TetrisFeatures(Features):
    """One of the sets in `SETS`. They read the board's height from the state, so a model plays on any board."""

    joint = masks = True

    name: str = "dellacherie-thiery"
    reward: bool = False

    def with_reward(self) -> "TetrisFeatures":
        """These features and then the rows that the move clears, which the board that it leaves does not show."""
        return TetrisFeatures(self.name, reward=True)

    @property
    def _kind(self) -> type[Describer]:
        if self.name not in SETS:
            raise unknown("set of Tetris features", self.name, SETS)
        return SETS[self.name]

    @property
    def names(self) -> tuple[str, ...]:
        """What each weight is for."""
        return (*self._kind.names, _REWARD) if self.reward else self._kind.names

    def dimension(self) -> int:
        return HEIGHT + 1

    def _measure(self) -> None:
        if self.actions_ != ACTIONS:
            raise InputError(
                f"Tetris features describe its {ACTIONS} actions, not {self.actions_}. They need a learner of action "
                f"values, and data with actions={ACTIONS}."
            )
        self.size_ = self.width_ = len(self.names)

    def check(self, rows: Any, unused: Flags | None = None) -> None:
        check_states(self.rows(rows), unused)

    def transform(self, states: Any, actions: int | None = ACTIONS, allowed: Any = None) -> Any:
        """(n, 34, size), with zeros for placements that do not fit."""
        return super().transform(states, actions, allowed)

    def encoder(self) -> Describer:
        return self._kind.of(len(self._kind.names) + 1, len(self.names))
