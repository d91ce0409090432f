"""What the learners that improve a policy round by round in a simulator share."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any, Self

from valuefit.approximators.linear_policy import LinearPolicy
from valuefit.approximators.weighted import SolvedModel
from valuefit.core import checks
from valuefit.core.arrays import Floats
from valuefit.core.errors import InputError
from valuefit.core.executors import on_cores, one_blas_thread
from valuefit.core.jit.links import Link
from valuefit.core.jit.parts import Part
from valuefit.core.random import Random, derive
from valuefit.experience.collecting import UNLIMITED, Rollout
from valuefit.experience.history import History
from valuefit.experience.policies import Policy
from valuefit.features.base import Features
from valuefit.features.defaults import RIDGE, as_features, for_least_squares
from valuefit.linalg import matrices
from valuefit.linalg.solver import Solver
from valuefit.problems.lookup import as_problem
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
    chance: float

    def run(self, scene: Scene) -> bool:
        return self.uniform.run(scene) if self.random.random() < self.chance else self.greedy.run(scene)


class Candidate(LinearPolicy):
    """A policy under trial. In a simulator it takes a uniform action with probability `exploration`."""

    def __init__(self, problem: Problem, features: Features, solution: Floats, exploration: float, seed: int) -> None:
        super().__init__(problem, (-solution if problem.costs else solution).ravel(), features)
        self._problem, self._exploration, self._seed = problem, exploration, seed

    def compiled_policy(self) -> Any:
        greedy, scene = super().compiled_policy(), self._problem.scene(0)
        if not self._exploration:
            return greedy
        return _Exploring(
            greedy=Link(greedy, scene),
            uniform=Policy(None, self._problem.states, self._problem.actions).link(scene, derive(self._seed, 0)),
            random=Random(counter=derive(self._seed, 1)),
            chance=self._exploration,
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


class PlayingLearner(SolvedModel):
    """A subclass checks its settings in `_check`, and gives `_rounds`, which yields after each piece of work."""

    features: Any
    discount: Any
    exploration: Any
    initial_weights: Any
    seed: Any

    discount_: float
    steps_: int
    """How many steps of the simulator have been taken, for any purpose."""
    planned_: int | None
    history_: History
    """The episodes played by the policies that were tried."""
    rounds_: list[dict[str, Any]]
    """For each round: its `stage`, the `steps` taken by its end, and the `score` and `episodes` of its play."""

    def _check(self, problem: Problem) -> None:
        raise NotImplementedError

    def _rounds(self, problem: Problem) -> Iterator[None]:
        raise NotImplementedError

    def learn(self, problem: Any, steps: float | None = None, *, callback: Callable[[Any], Any] | None = None) -> Self:
        """Improve the policy, within `steps` of the simulator if given. A second call goes on from the first.

        `callback(self)` runs after each round, and stops learning by returning true. At any moment, and so after
        Ctrl-C, the model is the best policy found so far.
        """
        problem, budget = as_problem(problem), None if steps is None else checks.whole("steps", steps)
        for name in ("discount", "exploration"):
            if getattr(self, name) is not None:
                checks.number(name, getattr(self, name), 0, 1)
        self._check(problem)
        self._seed, self._best = derive(self.seed), -math.inf
        start = getattr(self, "steps_", 0)
        if not hasattr(self, "solution_"):
            self._begin(problem, budget)
        elif (self.states_.dimension, self.actions_, self.costs_) != (
            problem.states.dimension, problem.actions, problem.costs,
        ):  # fmt: skip
            raise InputError(f"The model was trained on a problem with other states, actions or costs than {problem}.")
        self.discount_ = next(float(each) for each in (self.discount, problem.discount, 1.0) if each is not None)
        self.planned_ = None if budget is None else start + budget
        with one_blas_thread():
            for _ in self._rounds(problem):
                if callback is not None and callback(self):
                    break
        return self

    def _begin(self, problem: Problem, budget: int | None) -> None:
        features = problem.features() if self.features is None else as_features(self.features)
        sample, surveyed = None, 0
        if features is None or features.needs_sample(problem.states) or any(each.probed for each in features.members()):
            surveyed = min(_SURVEY_STEPS, (budget or UNLIMITED) // 20 + 1)
            sample = Rollout(problem, None, derive(self._seed, 0)).record(surveyed).coded.state
        features = features or for_least_squares(problem.states, sample, _SURVEY_STEPS, len(problem.actions))[0]
        features = features.fitted(problem.states, sample, len(problem.actions))
        matrices.weight_count(features)
        first = self._first_policy(problem, features)
        self.states_, self.actions_, self.costs_ = problem.states, problem.actions, problem.costs
        self.features_, self.steps_, self.history_, self.rounds_ = first.features_, surveyed, History(), []
        self._set_solution(first.solution_)

    def _first_policy(self, problem: Problem, features: Features) -> LinearPolicy:
        return LinearPolicy(problem, 0.0 if self.initial_weights is None else self.initial_weights, features)

    def _solver(self, gram: Any) -> Solver:
        """The ridge is slight beside a round's data, and steadies the weights of features that were hardly seen."""
        return Solver(gram, gram.diagonal(), 0.0 if self.features_.joint else RIDGE)

    @property
    def _left(self) -> int:
        return UNLIMITED if self.planned_ is None else self.planned_ - self.steps_

    def _stream(self, *stream: int) -> int:
        """A seed that no earlier round has used."""
        return derive(self._seed, 1, self.steps_, *stream)

    def _candidate(self, problem: Problem, solution: Floats, explore_from: int | None = None) -> Candidate:
        """The greedy policy, or given a seed, the one that gathers experience.

        Joint features share their weights among actions, so by default they need no exploration.
        """
        chance = (0.0 if self.features_.joint else _EXPLORATION) if self.exploration is None else self.exploration
        chance = 0.0 if explore_from is None else chance if solution.any() else 1.0
        return Candidate(problem, self.features_, solution, chance, explore_from or 0)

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
            self._set_solution(solution.reshape(self.solution_.shape))
        self._best = max(self._best, trial.score)
