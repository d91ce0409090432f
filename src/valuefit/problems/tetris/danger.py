"""A rough measure of how near a board is to being lost. It guides sampling, and never the choice of a move."""

from valuefit.core.arrays import Floats
from valuefit.core.jit.lanes import ones
from valuefit.problems.danger import Danger
from valuefit.problems.tetris import measures
from valuefit.problems.tetris.board import HEIGHT, WIDTH


class BoardDanger(Danger):
    def rating(self, observation: Floats) -> int:
        left = wall = (1 << int(observation[HEIGHT])) - 1
        filled = across = holed = 0
        for j in range(WIDTH):
            cells = int(observation[j])
            filled, across = filled + ones(cells), across + ones(cells ^ left)
            holed, left = holed | measures.holes(cells, wall), cells
        return filled + 2 * (across + ones(left ^ wall)) + 6 * ones(holed)
