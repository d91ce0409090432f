"""λ-policy iteration (Bertsekas & Ioffe 1996)."""

import functools
import operator
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from valuefit.approximators.linear_policy import LinearPolicy
from valuefit.core import checks
from valuefit.core.arrays import Floats
from valuefit.core.executors import on_cores
from valuefit.core.transitions import Transitions
from valuefit.experience.collecting import Rollout
from valuefit.features.base import Features
from valuefit.features.defaults import FeaturesLike
from valuefit.linalg import matrices
from valuefit.linalg.sums import Sums, over_chunks
from valuefit.linalg.traces import accumulated
from valuefit.planning.policy_iteration import STREAMS, PolicyIteration, Trial
from valuefit.problems.problem import Problem

_LEAST_STEPS_A_ROUND, _MOST_STEPS_A_ROUND, _EPISODES = 20_000, 1_000_000, 100


@dataclass(eq=False, repr=False)
class LambdaPolicyIteration(PolicyIteration):
    """Play `episodes` with the greedy policy, form λ-returns with the old weights, refit by least squares, repeat.

    The weights are a value function, Q(x, u). Features of a move's outcome may offer `with_reward()`, as Tetris's do:
    then Q is the move's known reward plus the value of its outcome, and `weights_` are that value's.

    `trace_decay` 0 is value iteration, and 1 is policy iteration. A return is cut short at an exploring action. By
    default a round has 100 episodes, or enough for about 20,000 steps. It also ends at a million steps, or at its
    share of the budget, so episodes need not end. Scores swing from round to round, so the model keeps the best
    policy, not the last. `discount` is the problem's, or else 1.
    """

    features: FeaturesLike | None = None
    _: KW_ONLY
    discount: float | None = None
    trace_decay: float = 0.5
    iterations: int = 40
    episodes: int | None = None
    exploration: float | None = None
    initial_weights: ArrayLike | None = None
    seed: int | None = None

    def _check(self, problem: Problem) -> None:
        checks.number("trace_decay", self.trace_decay, 0, 1)
        checks.whole("iterations", self.iterations)
        if self.episodes is not None:
            checks.whole("episodes", self.episodes)

    def _first_policy(self, problem: Problem, features: Features) -> LinearPolicy:
        first = super()._first_policy(problem, features)
        self.knows_reward_ = hasattr(features, "with_reward")
        if not self.knows_reward_:
            return first
        return LinearPolicy(problem, np.r_[first.weights_, 1.0], features.with_reward())  # type: ignore[attr-defined]

    @property
    def weights_(self) -> Floats:
        weights = super().weights_
        return weights[:-1] if self.knows_reward_ else weights

    def _rounds(self, problem: Problem) -> Iterator[None]:
        weights, episodes = self._solution.ravel(), int(self.episodes or _EPISODES)
        explores = self.exploration or (self.exploration is None and not self.features_.joint)
        for rounds_left in range(int(self.iterations), 0, -1):
            if self._left <= 0:
                return
            steps = min(max(self._left // rounds_left, 2 * STREAMS), self._left, _MOST_STEPS_A_ROUND)
            tested = steps // 4 if explores else 0
            gather = functools.partial(self._gather, problem, weights)
            shares = self._shares(problem, episodes, steps - tested)
            rollouts, sums = zip(*on_cores(gather, shares), strict=True)
            trial = Trial.of(*rollouts)
            if self.episodes is None:
                episodes = max(_EPISODES, _LEAST_STEPS_A_ROUND * len(trial.history) // trial.steps)
            if tested:
                self.steps_ += trial.steps
                trial = self._try(problem, weights, episodes, tested)
            self._note("values", trial)
            self._offer(problem, weights, trial)
            total = functools.reduce(operator.add, sums)
            free, weights = slice(len(weights) - self.knows_reward_), weights.copy()
            weights[free] += self._solver(total.c[free, free])(total.b[0][free])
            yield

    def _gather(self, problem: Problem, weights: Floats, share: tuple[int, int, int]) -> tuple[Rollout, Sums]:
        """Play, and give Σ x xᵀ and Σ x (G − Q): the normal equations for the change in the weights."""
        stream, episodes, steps = share
        policy = self._candidate(problem, weights, explore_from=self._stream(0, stream))
        rollout = Rollout(problem, policy, self._stream(1, stream))
        data = rollout.record(steps, episodes)
        errors = self._errors(policy, data)

        def sums(part: slice) -> Sums:
            taken = matrices.taken(self.features_, data.coded.state[part], data.coded.action[part])  # type: ignore[index]
            return Sums([], [taken.T @ errors[part]], matrices.outer_sum(taken, taken), taken.shape[0])

        return rollout, over_chunks(self.features_, len(data), sums)

    def _errors(self, policy: Any, data: Transitions) -> Floats:
        """G − Q for each row, where G is the λ-return: the TD errors from there on, weighted by powers of γλ."""
        values = policy.coded_values(data.coded.state, data.allowed)
        taken, best = values[np.arange(len(data)), data.coded.action], values.max(axis=1)
        ends = data.ends()
        following = np.where(ends, 0.0, np.roll(best, -1))
        if (cut := ends & ~data.terminated).any():
            masks = None if data.next_allowed is None else data.next_allowed[cut]
            following[cut] = policy.coded_values(data.coded.next_state[cut], masks).max(axis=1)
        errors = data.reward + self.discount_ * following - taken
        decay = self.discount_ * self.trace_decay * (~ends & np.roll(taken == best, -1))
        return accumulated(errors[::-1, None], decay[::-1])[::-1, 0]
