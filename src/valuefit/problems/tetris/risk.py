"""A network for the risk of losing from a board, as a feature of the placement that leaves that board."""

import math
from typing import Any, NoReturn

import numpy as np

from valuefit.core.arrays import Flags, Floats
from valuefit.core.errors import InputError
from valuefit.core.jit import lanes
from valuefit.core.jit.lanes import load_some, maximum, minimum, nonzero, store, total, trailing_zeros, where_positive
from valuefit.features.row import Row
from valuefit.problems.tetris import measures
from valuefit.problems.tetris.board import ACTIONS, HEIGHT, STRIDE, WIDTH, Board, filled, playable, well_formed
from valuefit.problems.tetris.features import DellacherieThiery, Describer, TetrisFeatures

HIDDEN = 64
_FIRST, _PATTERNS, INPUTS = 2, 11, 29
"""Planes from `_FIRST` are amounts, and from `_PATTERNS` row numbers. The two before describe the move."""
_KINDS = 128
"""The most values that a pattern takes."""
_UNIT, _STEP = 1 / 8, 4
_USUAL = -8.0
"""The log risk that a table of zeros gives. From a low start, risks settle as fast as losses are seen."""
TABLE_SHAPE = (INPUTS * _KINDS, HIDDEN)


def mirrored(inputs: Any) -> Any:
    """The rows of `INPUTS` numbers for the same boards seen from behind, whose risks are the same."""
    amounts, columns, steps = np.split(inputs, [_PATTERNS, _PATTERNS + WIDTH], axis=1)
    first, second = np.divmod(steps[:, ::-1], 2 * _STEP + 1)
    return np.hstack([amounts, columns[:, ::-1], (2 * _STEP + 1) * (2 * _STEP - second) + 2 * _STEP - first])


class Network(DellacherieThiery):
    """log risk = a constant + `signs` · ReLU(the sum of some rows of `table`).

    Each amount adds a multiple of its row: seven of the nine features, and the greatest and the total height. Each
    pattern adds the row that it names: a column's height and buried cells, or the steps between three columns.
    """

    height: int
    table: Any
    signs: Any
    risks: Floats
    """The log risk of each placement that `rate` was asked for."""

    nine = DellacherieThiery.describe
    survey_all = Describer.survey

    def describe(self, board: Board, first: int, top: Any, eroded: Any) -> None:
        self.nine(board, first, top, eroded)
        wall = measures.solid(board)
        greatest = heights = previous = last_step = filled(top, 0)
        for j in range(WIDTH):
            cells = measures.column(board, j)
            height = measures.column_height(board, cells)
            step = minimum(maximum(height - previous, -_STEP), _STEP) + _STEP
            self.put(_PATTERNS + j, first, 4 * height + minimum(measures.buried(board, cells, wall), 3))
            if j > 1:
                self.put(_PATTERNS + WIDTH + j - 2, first, (2 * _STEP + 1) * last_step + step)
            greatest, heights, previous, last_step = maximum(greatest, height), heights + height, height, step
        self.put(9, first, greatest)
        self.put(10, first, heights >> 2)

    def survey(self, state: Floats) -> int:
        fitting = self.survey_all(state)
        for action in range(STRIDE):  # transitions count from an empty board's, which keeps the inputs small
            self.planes[2 * STRIDE + action] -= 2 * int(state[HEIGHT])
            self.planes[3 * STRIDE + action] -= WIDTH
        return fitting

    def _hidden(self, inputs: Any, start: int, stride: int) -> Any:
        table = self.table
        hidden = load_some(table, 0, HIDDEN)
        for k in range(_FIRST, _PATTERNS):
            hidden += load_some(table, k * _KINDS * HIDDEN, HIDDEN) * (inputs[start + k * stride] * _UNIT)
        for k in range(_PATTERNS, INPUTS):
            hidden += load_some(table, (k * _KINDS + inputs[start + k * stride]) * HIDDEN, HIDDEN)
        return hidden

    def _output(self, hidden: Any) -> float:
        return _USUAL + total(where_positive(hidden, hidden) * load_some(self.signs, 0, HIDDEN))

    def rate(self, among: int) -> int:
        """Fill `risks` for the surveyed placements whose bits are set. Gives the safest, or −1."""
        safest, least = -1, math.inf
        while among:
            action, among = trailing_zeros(among), among & (among - 1)
            self.risks[action] = risk = self._output(self._hidden(self.planes, action, STRIDE))
            if risk < least:
                safest, least = action, risk
        return safest

    def descend(self, inputs: Any, start: int, target: float, step_size: float) -> float:
        """One gradient step on the squared error in log risk, for the `INPUTS` numbers from `start`."""
        table, hidden = self.table, self._hidden(inputs, start, 1)
        error = target - self._output(hidden)
        change = where_positive(hidden, load_some(self.signs, 0, HIDDEN)) * (step_size * min(max(error, -1.0), 1.0))
        store(table, 0, load_some(table, 0, HIDDEN) + change)
        for k in range(_FIRST, INPUTS):
            amount, kind = (inputs[start + k] * _UNIT, 0) if k < _PATTERNS else (1.0, inputs[start + k])
            place = (k * _KINDS + kind) * HIDDEN
            store(table, place, load_some(table, place, HIDDEN) + change * amount)
        return error

    def _knows(self, state: Floats) -> bool:
        return playable(state) and state[HEIGHT] == self.height

    def encode(self, row: Row) -> bool:
        if not (self._knows(row.state) and well_formed(row.state)):
            return False
        among = self.survey(row.state) & nonzero(load_some(row.allowed, 0, ACTIONS))
        self.rate(among)
        for action in range(ACTIONS):
            row.allowed[action] = among >> action & 1
            row.value[action] = math.exp(self.risks[action])
        return True

    def best(self, state: Floats, allowed: Flags, weights: Floats) -> int:
        return self.rate(self.survey(state) & nonzero(load_some(allowed, 0, ACTIONS))) if self._knows(state) else -1


class TetrisRisk(TetrisFeatures):
    """One feature: the risk that a network with this table sees in a placement, on boards of this height."""

    names = ("risk",)

    def __init__(self, table: Any, height: int) -> None:
        self.table, self.height = table, height

    def check(self, rows: Any, unused: Flags | None = None) -> None:
        super().check(rows, unused)
        heights = self.rows(rows)[:, HEIGHT]
        if len(others := heights[(heights != self.height) & (True if unused is None else ~unused)]):
            self.refuse_height(others[0])

    def refuse_height(self, height: float) -> NoReturn:
        raise InputError(f"This network values boards of {self.height} rows, not {height:g}. Learn one for those.")

    def with_reward(self) -> TetrisFeatures:
        raise InputError("A risk network is learned by TetrisValueIteration, and takes no other feature.")

    def __repr__(self) -> str:
        return f"TetrisRisk(height={self.height})"

    def encoder(self) -> Describer:
        signs = lanes.aligned(np.resize([1.0, -1.0], HIDDEN) * 2 / math.sqrt(HIDDEN), np.float32)
        table = lanes.aligned(self.table, np.float32)
        return Network.of(INPUTS, 1, height=self.height, table=table, signs=signs, risks=np.zeros(ACTIONS))

    def _measure(self) -> None:
        super()._measure()
        if np.shape(self.table) != TABLE_SHAPE:
            raise InputError("A risk network needs a table of its own shape.")
