"""What the learners that improve a policy round by round in a simulator share."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any, Self

from numpy.typing import ArrayLike

from valuefit.approximators.linear_policy import LinearPolicy
from valuefit.approximators.weighted import SolvedModel
from valuefit.core import checks
from valuefit.core.arrays import Floats, Matrix
from valuefit.core.executors import on_cores, one_blas_thread
from valuefit.core.jit.links import Link
from valuefit.core.jit.parts import Part
from valuefit.core.random import Random, derive
from valuefit.experience.collecting import UNLIMITED, Rollout
from valuefit.experience.history import History
from valuefit.experience.policies import Policy
from valuefit.features.base import Features
from valuefit.features.defaults import RIDGE
from valuefit.learning.learner import Callback, Learner
from valuefit.learning.task import Task
from valuefit.linalg import matrices
from valuefit.linalg.solver import Solver
from valuefit.problems.lookup import ProblemLike, as_problem
from valuefit.problems.problem import Problem
from valuefit.problems.world import Scene

STREAMS = 8
"""Play is split among this many random streams, so that results do not depend on the cores."""
_SURVEY_STEPS = 10_000
_EXPLORATION = 0.1


class _Exploring(Part):
    greedy: Link
    uniform: Link
    random: Random
    epsilon: float

    def run(self, scene: Scene) -> bool:
        return self.uniform.run(scene) if self.random.random() < self.epsilon else self.greedy.run(scene)


class TrialPolicy(LinearPolicy):
    """A policy under trial. In a simulator it takes a uniform action with probability `exploration`."""

    def __init__(self, problem: Problem, features: Features, solution: Floats, exploration: float, seed: int) -> None:
        super().__init__(problem, (-solution if problem.costs else solution).ravel(), features)
        self._problem, self._exploration, self._seed = problem, exploration, seed

    def compiled_policy(self) -> Any:
        greedy, scene = super().compiled_policy(), self._problem.scene(0)
        if greedy is None or not self._exploration:
            return greedy
        return _Exploring(
            greedy=Link(greedy, scene),
            uniform=Policy(None, self._problem.states, self._problem.actions).link(scene, derive(self._seed, 0)),
            random=Random(counter=derive(self._seed, 1)),
            epsilon=self._exploration,
        )


@dataclasses.dataclass(frozen=True)
class Trial:
    """Some play by one policy. `unfinished` is the return so far of episodes that were left open."""

    history: History
    steps: int
    unfinished: float
    sign: float

    @classmethod
    def of(cls, *rollouts: Rollout) -> "Trial":
        history, steps = History(), 0
        for rollout in rollouts:
            history.extend(rollout.history, 0, steps)
            steps += rollout.world.steps
        unfinished = sum(each.world.total for each in rollouts if each.world.running)
        return cls(history, steps, unfinished, rollouts[0].world.sign)

    @property
    def score(self) -> float:
        """Reward gained for each episode ended. Open episodes count too, or the longest would be left out."""
        return self.sign * float(self.history.returns.sum() + self.unfinished) / max(len(self.history), 0.5)

    @property
    def error(self) -> float:
        count = len(self.history)
        return float(self.history.returns.std(ddof=1)) / math.sqrt(count) if count > 1 else abs(self.score) / 100


class PolicyIteration(Learner, SolvedModel):
    """A subclass checks its settings in `_check`, and gives `_rounds`, which yields after each piece of work.

    `steps_` counts the simulator's steps, taken for any purpose.
    """

    controls = True
    exploration: float | None
    initial_weights: ArrayLike | None

    planned_: int | None
    history_: History
    """The episodes played by the policies that were tried."""
    rounds_: list[dict[str, Any]]
    """For each round: its `stage`, the `steps` taken by its end, and the `score` and `episodes` of its play."""

    def _check(self, problem: Problem) -> None:
        raise NotImplementedError

    def _rounds(self, problem: Problem) -> Iterator[None]:
        raise NotImplementedError

    def learn(self, problem: ProblemLike, steps: float | None = None, *, callback: Callback = None) -> Self:
        """Improve the policy, within `steps` of the simulator if given. A second call goes on from the first.

        `callback(self)` runs after each round, and stops learning by returning true. At any moment, and so after
        Ctrl-C, the model is the best policy found so far.
        """
        problem, budget = as_problem(problem), None if steps is None else checks.whole("steps", steps)
        if self.exploration is not None:
            checks.number("exploration", self.exploration, 0, 1)
        self._check(problem)
        with self._attempt(), one_blas_thread():
            self._seed, self._best = derive(self.seed), -math.inf
            self.planned_ = None if budget is None else self.steps_ + budget
            if not self._learned:
                self._settle(self._survey(problem, min(_SURVEY_STEPS, (budget or UNLIMITED) // 20 + 1)))
            self._check_problem(problem)
            self.discount_ = self._checked_discount(Task(problem.states, None, False, None, problem=problem))
            self._commit()
            for _ in self._rounds(problem):
                if callback is not None and callback(self):
                    break
        return self

    def _checked_discount(self, task: Task) -> float:
        """Play measures whole returns, so the default is no discount."""
        given = self.discount is not None or (task.problem is not None and task.problem.discount is not None)
        return super()._checked_discount(task) if given else 1.0

    def _settle(self, task: Task) -> None:
        super()._settle(dataclasses.replace(task, rows=_SURVEY_STEPS))
        assert task.problem is not None
        matrices.weight_count(self.features_)
        first = self._first_policy(task.problem, self.features_)
        self.features_, self.steps_, self.history_, self.rounds_ = first.features_, task.rows, History(), []
        self._set_solution(first._solution)

    def _first_policy(self, problem: Problem, features: Features) -> LinearPolicy:
        return LinearPolicy(problem, 0.0 if self.initial_weights is None else self.initial_weights, features)

    def _solver(self, gram: Matrix) -> Solver:
        """The ridge is slight beside a round's data, and steadies the weights of features that were hardly seen."""
        return Solver(gram, gram.diagonal(), 0.0 if self.features_.joint else RIDGE)

    @property
    def _left(self) -> int:
        return UNLIMITED if self.planned_ is None else self.planned_ - self.steps_

    def _stream(self, *stream: int) -> int:
        """A seed that no earlier round has used."""
        return derive(self._seed, 1, self.steps_, *stream)

    def _candidate(self, problem: Problem, solution: Floats, explore_from: int | None = None) -> TrialPolicy:
        """The greedy policy, or given a seed, the one that gathers experience.

        Joint features share their weights among actions, so by default they need no exploration.
        """
        epsilon = (0.0 if self.features_.joint else _EXPLORATION) if self.exploration is None else self.exploration
        epsilon = 0.0 if explore_from is None else epsilon if solution.any() else 1.0
        return TrialPolicy(problem, self.features_, solution, epsilon, explore_from or 0)

    def _shares(self, problem: Problem, episodes: int, steps: int) -> list[tuple[int, int, int]]:
        """A number of episodes and of steps as streams: each one's number, episodes and steps."""
        streams = max(min(STREAMS if problem.compiled else 1, episodes, steps), 1)
        return [(k, len(range(k, episodes, streams)), max(steps // streams, 1)) for k in range(streams)]

    def _try(self, problem: Problem, solution: Floats, episodes: int, steps: int) -> Trial:
        """Play greedily until either count is reached."""

        def play(share: tuple[int, int, int]) -> Rollout:
            rollout = Rollout(problem, self._candidate(problem, solution), self._stream(2, share[0]))
            rollout.play(share[2], share[1])
            return rollout

        return Trial.of(*on_cores(play, self._shares(problem, episodes, steps)))

    def _note(self, stage: str, trial: Trial, score: float | None = None) -> None:
        self.history_.extend(trial.history, 0, self.steps_)
        self.steps_ += trial.steps
        score = self.sign * trial.score if score is None else score
        self.rounds_.append({"stage": stage, "steps": self.steps_, "score": score, "episodes": len(trial.history)})

    def _offer(self, problem: Problem, solution: Floats, trial: Trial) -> None:
        """Make this the model's policy, unless it played clearly worse than an earlier one.

        Play measures undiscounted return, so it is no judge where the discount is part of the problem.
        """
        if problem.discount is not None or trial.score + trial.error >= self._best:
            self._set_solution(solution.reshape(self._solution.shape))
        self._best = max(self._best, trial.score)
