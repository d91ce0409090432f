"""Value iteration on the risk of losing at Tetris, with a network."""

import functools
import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from valuefit.approximators.weighted import SolvedModel
from valuefit.core import checks
from valuefit.core.arrays import Floats, Ints
from valuefit.core.errors import InputError
from valuefit.core.executors import on_cores
from valuefit.core.jit.parts import Part
from valuefit.core.random import Random, derive
from valuefit.learning.learner import Callback, Learner
from valuefit.problems.lookup import ProblemLike, as_problem
from valuefit.problems.tetris import Tetris
from valuefit.problems.tetris.board import ACTIONS, HEIGHT, PIECE, PIECES, STRIDE
from valuefit.problems.tetris.game import TetrisDynamics
from valuefit.problems.tetris.risk import INPUTS, TABLE_SHAPE, Network, TetrisRisk, mirrored

DEFAULT_STEPS = 100_000_000
_STREAMS, _FEWEST_BOARDS, _MOST_BOARDS = 4, 128, 2048
_ENOUGH_ROUNDS = 300
"""Each round looks one piece further ahead, so a small budget is better spent on smaller rounds."""
_STEPS_A_BOARD = PIECES + 1
_FIRST_STEP_SIZE = 0.004
_TEMPERATURE, _BLUNDERS = 0.05, 0.02


class _Scout(Part):
    """Plays, and notes each board's inputs and its target: the log of γ times the mean over pieces of the least risk.

    Pieces are dealt in proportion to that risk. So play follows the ways in which games are lost, which is where
    the values have to be right, and which fair play would meet only once in thousands of moves.
    """

    game: TetrisDynamics
    network: Network
    random: Random
    state: Floats
    probabilities: Floats
    inputs: Any
    targets: Floats
    discount: float

    def run(self) -> None:
        network, state, random = self.network, self.state, self.random
        self.game.reset(state, random)
        for i in range(len(self.targets)):
            action = self._choose(network.survey(state))
            if action < 0:
                self.game.reset(state, random)
                action = self._choose(network.survey(state))
            for k in range(INPUTS):
                self.inputs[i * INPUTS + k] = network.planes[k * STRIDE + action]
            self.game.step(state, action, random)
            risk = 0.0
            for piece in range(PIECES):
                state[PIECE] = piece
                safest = network.rate(network.survey(state))
                risk += 1.0 if safest < 0 else math.exp(min(network.risks[safest], 0.0))
                self.probabilities[piece] = risk
            self.targets[i], drawn = math.log(self.discount * risk / PIECES), random.random() * risk
            state[PIECE] = 0
            for piece in range(PIECES - 1):
                state[PIECE] += drawn >= self.probabilities[piece]

    def _choose(self, fitting: int) -> int:
        """Mostly one of the safest placements, and now and then any, so that all are valued."""
        self.network.rate(fitting)
        temperature = 100.0 if self.random.random() < _BLUNDERS else _TEMPERATURE
        chosen, least = -1, math.inf
        for action in range(ACTIONS):
            if fitting >> action & 1:
                risk = self.network.risks[action] + temperature * math.log(-math.log(1.0 - self.random.random()))
                if risk < least:
                    chosen, least = action, risk
        return chosen


class _Fitter(Part):
    network: Network
    inputs: Any
    targets: Floats

    def run(self, order: Ints, step_size: float) -> float:
        """The mean squared error of these rows, each taken before the step on it."""
        squares = 0.0
        for i in order:
            squares += self.network.descend(self.inputs, i * INPUTS, self.targets[i], step_size) ** 2
        return squares / len(order)


@dataclass(eq=False, repr=False)
class TetrisValueIteration(Learner, SolvedModel):
    """Fitted value iteration for Tetris, with a network that values the board a placement leaves.

    A placement's value is minus its risk: the discounted probability of losing. The best player for that is also the
    best for lines, since all but a few cells that fall are cleared. Risks span orders of magnitude, so the network
    gives their logarithm. Targets average over the seven pieces; the learned player looks at no piece but its own.
    """

    controls = True

    _: KW_ONLY
    discount: float = 0.97
    seed: int | None = None

    def learn(self, problem: ProblemLike, steps: float | None = None, *, callback: Callback = None) -> Self:
        """Learn from `steps` pieces, by default 1e8. A second call goes on from the first.

        `callback(self)` runs after each round, and stops learning by returning true. `errors_` has each round's root
        mean square error in log risk.
        """
        problem, seed = as_problem(problem), derive(self.seed)
        if not isinstance(problem, Tetris):
            raise InputError(f"TetrisValueIteration learns in problems.Tetris(), not in {problem}.")
        checks.positive("discount", checks.number("discount", self.discount, 0, 1))
        steps = DEFAULT_STEPS if steps is None else checks.whole("steps", steps, low=_STREAMS * _STEPS_A_BOARD)
        boards = steps // (_STREAMS * _STEPS_A_BOARD)
        boards = min(max(boards // _ENOUGH_ROUNDS, _FEWEST_BOARDS), _MOST_BOARDS, boards)
        with self._attempt():
            self._commit()
            self._iterate(problem, steps, boards, seed, callback)
        return self

    def _iterate(self, problem: Tetris, steps: int, boards: int, seed: int, callback: Callback) -> None:
        if not self._learned:
            self.errors_: list[float] = []
            self._adopt(problem, np.random.default_rng(derive(seed, 0)).normal(0, 0.02, TABLE_SHAPE))
        elif problem.height != self.features_.height:
            self.features_.refuse_height(problem.height)
        rounds = steps // (each := _STREAMS * boards * _STEPS_A_BOARD)
        self.planned_ = self.steps_ + rounds * each
        for left in range(rounds, 0, -1):
            seeds = [derive(seed, 1, self.steps_, stream) for stream in range(_STREAMS + 1)]
            gathered = zip(*on_cores(functools.partial(self._gather, problem, boards), seeds[1:]), strict=True)
            inputs, targets = map(np.concatenate, gathered)
            both = np.concatenate([inputs, mirrored(inputs)]).ravel()
            fitter = _Fitter(network=self.features_.encoder(), inputs=both, targets=np.tile(targets, 2))
            order = np.random.default_rng(seeds[0]).permutation(2 * len(targets))
            squares = fitter.call("run", order, _FIRST_STEP_SIZE * left / rounds)
            self._adopt(problem, fitter.network.table)
            self.steps_ += each
            self.errors_.append(math.sqrt(squares))
            if callback is not None and callback(self):
                break

    def _adopt(self, problem: Tetris, table: Any) -> None:
        self.states_, self.actions_, self.costs_ = problem.states, problem.actions, False
        risk = TetrisRisk(table.astype(np.float32).reshape(TABLE_SHAPE), problem.height)
        self.features_: TetrisRisk = risk.fitted(problem.states, None, ACTIONS)
        self._set_solution(np.array([[-1.0]]))

    def _gather(self, problem: Tetris, boards: int, seed: int) -> tuple[Any, Floats]:
        scout = _Scout(
            game=problem.dynamics(),
            network=self.features_.encoder(),
            random=Random(counter=seed),
            state=np.zeros(HEIGHT + 1),
            probabilities=np.zeros(PIECES),
            inputs=np.zeros(boards * INPUTS, dtype=np.int16),
            targets=np.zeros(boards),
            discount=self.discount,
        )
        scout.call("run")
        return scout.inputs.reshape(-1, INPUTS), scout.targets
