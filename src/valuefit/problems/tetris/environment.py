"""Tetris in Gymnasium, where its id is `valuefit/Tetris-v0`."""

from valuefit.problems.as_gymnasium import ProblemEnv
from valuefit.problems.tetris.game import Tetris


class TetrisEnv(ProblemEnv):
    metadata = {"render_modes": ["ansi", "rgb_array"]}  # noqa: RUF012  # `gymnasium.make` reads it from the class

    def __init__(self, height: int = 10, horizon: int | None = None, render_mode: str | None = None) -> None:
        super().__init__(Tetris(height, horizon), render_mode)
