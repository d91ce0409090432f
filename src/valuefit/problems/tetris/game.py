"""Tetris as a problem."""

from typing import Any

import numpy as np

from valuefit.core import checks
from valuefit.core.actions import ActionSpace
from valuefit.core.arrays import Flags, Floats
from valuefit.core.errors import InputError, unknown
from valuefit.core.jit.lanes import store
from valuefit.core.random import Random
from valuefit.core.states import StateSpace
from valuefit.problems.problem import Problem
from valuefit.problems.tetris import pictures
from valuefit.problems.tetris.board import (
    ACTIONS,
    HEIGHT,
    HIGHEST,
    LOWEST,
    NAMES,
    PIECE,
    PIECES,
    PLACEMENTS,
    STRIDE,
    WIDTH,
    Board,
    Placement,
    check_states,
)
from valuefit.problems.tetris.danger import BoardDanger
from valuefit.problems.tetris.features import SETS, TetrisFeatures
from valuefit.problems.world import Dynamics, Scene

_TOP_FOUR_ROWS = 0b1111


class TetrisDynamics(Dynamics):
    board: Board
    height: int
    fitting: int
    """A bit for each placement that fits, in the state that was last reached."""

    def reset(self, state: Floats, random: Random) -> None:
        for j in range(WIDTH):
            state[j] = 0.0
        state[HEIGHT] = self.height
        self._deal(state, random, 0)

    def step(self, state: Floats, action: int, random: Random) -> tuple[float, bool]:
        board = self.board
        board.take(state)
        top = board.landing(action)  # the first lane is the placement made
        if not board.fitting(top, 0) & 1:
            self.fitting = 0
            return 0.0, True
        store(board.spare, 0, board.drop(action, top)[0])
        occupied, rows = 0, (1 << board.height) - 1
        for j in range(WIDTH):
            column = board.after[j * STRIDE] & rows
            state[j], occupied = column, occupied | column
        self._deal(state, random, occupied)
        return float(board.spare[0]), self.fitting == 0

    def _deal(self, state: Floats, random: Random, occupied: int) -> None:
        board, piece = self.board, random.integers(PIECES)
        state[PIECE], self.fitting = piece, (1 << board.counts[piece]) - 1
        if occupied & _TOP_FOUR_ROWS:
            board.take(state)
            self.fitting = 0
            for first in range(0, ACTIONS, board.lanes):
                self.fitting |= board.fitting(board.landing(first), first)

    def observe(self, state: Floats, scene: Scene) -> None:
        for j in range(HEIGHT + 1):
            scene.observation[j] = state[j]
        fitting = self.fitting
        for action in range(ACTIONS):
            scene.allowed[action] = fitting >> action & 1


class Tetris(Problem):
    """Place each piece with a rotation and a column, on a board 10 wide. The reward is the rows cleared.

    Pieces are independent and uniform, with no preview. `placements(piece)` says what each action means. Only
    placements that fit are allowed; the game ends when there is none, or if another is taken. `state` and `cells`
    turn a picture of the board into a state and back.
    """

    actions = ActionSpace(ACTIONS)
    masked = True
    longest_episode = 10_000_000
    """A good game is longer than the usual limit."""

    def __init__(self, height: int = 10, horizon: int | None = None) -> None:
        self.height, self.horizon = checks.whole("height", height, low=LOWEST), horizon
        if self.height > HIGHEST:
            raise InputError(f"height must be from {LOWEST} to {HIGHEST}, not {height}.")

    @property
    def states(self) -> StateSpace:  # type: ignore[override]
        return StateSpace([0] * HEIGHT + [LOWEST], [2**self.height - 1] * WIDTH + [PIECES - 1, HIGHEST], discrete=True)

    def dynamics(self) -> Dynamics:
        return TetrisDynamics(board=Board.of(np.int32), height=self.height)

    def features(self) -> TetrisFeatures:
        """The nine of Dellacherie and Thiery."""
        return TetrisFeatures()

    def named_features(self, name: str) -> TetrisFeatures | None:
        """`basic`, `bertsekas` or `dellacherie-thiery`."""
        return TetrisFeatures(name) if name in SETS else None

    def danger(self) -> BoardDanger:
        """What lets splitting score a player that seldom loses."""
        return BoardDanger()

    def checked_state(self, state: Any) -> Floats:
        return _checked(state)

    @staticmethod
    def placements(piece: int | str) -> list[Placement]:
        """The rotation and the column of each of a piece's actions. A piece is a number, or a letter of OISZTLJ."""
        return list(PLACEMENTS[_piece_number(piece)])

    @staticmethod
    def state(cells: Any, piece: int | str) -> Floats:
        """The state for a piece and a board of flags, with the top row first."""
        cells = checks.flags("cells", cells)
        if cells.ndim != 2 or cells.shape[1] != WIDTH or not LOWEST <= len(cells) <= HIGHEST:
            raise InputError(f"cells must be {LOWEST} to {HIGHEST} rows of {WIDTH} flags, not of shape {cells.shape}.")
        return np.array([*2 ** np.arange(len(cells)) @ cells, _piece_number(piece), len(cells)], dtype=np.float64)

    @staticmethod
    def cells(state: Any) -> Flags:
        """A state's board as flags, with the top row first."""
        whole = _checked(state).astype(np.int64)
        return whole[:WIDTH] >> np.arange(whole[HEIGHT])[:, None] & 1 == 1

    def text(self, state: Any) -> str:
        """The piece to place, above the board."""
        return pictures.text(self.cells(state), int(state[PIECE]))

    def picture(self, state: Any) -> Any:
        """The same as RGB pixels."""
        return pictures.picture(self.cells(state), int(state[PIECE]))


def _checked(state: Any) -> Floats:
    row = checks.finite("state", state).ravel()
    if len(row) != HEIGHT + 1:
        raise InputError(f"state must have {HEIGHT + 1} numbers, not {len(row)}.")
    check_states(row[None])
    return row


def _piece_number(piece: int | str) -> int:
    if piece not in (*range(PIECES), *NAMES):
        raise unknown("piece", piece, [*NAMES, *range(PIECES)])
    return NAMES.index(piece) if isinstance(piece, str) else int(piece)
