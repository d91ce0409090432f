"""Roll-out policy iteration with a critic, after CBMPI (Scherrer, Ghavamzadeh, Gabillon, Lesner & Geist 2015)."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from valuefit.core import checks
from valuefit.core.arrays import Floats
from valuefit.core.errors import InputError
from valuefit.core.executors import on_cores
from valuefit.features.defaults import FeaturesLike
from valuefit.linalg import matrices
from valuefit.planning.policy_iteration import PolicyIteration
from valuefit.planning.policy_search import POPULATION, Search, whitening
from valuefit.planning.regret import Choices
from valuefit.planning.rollouts import Branches, Places, Runner
from valuefit.planning.splitting import Splitting, Tally
from valuefit.problems.problem import Problem

DEFAULT_STEPS = 300_000_000
_MOST_STARTS, _STARTS_A_TASK = 20_000, 500
_MOST_ENTRIES = 2**23
"""About how many feature values a round holds, unless it is told how many starts to use."""
_STRIDE, _RESTART, _WALKS, _FIRST_WALKS = 4, 0.03, 2, 10
_LEVELS, _KNOTS, _CRITIC_HORIZON = 20, 8, 18
_TRIAL_EPISODES, _MOST_PILOT_STEPS = 64, 2_000_000
_FEWEST_EPISODES, _MOST_EPISODES, _FEWEST_GENERATIONS, _MOST_SEARCHED = 8, 48, 8, 64


@dataclass(eq=False, repr=False)
class RolloutPolicyIteration(PolicyIteration):
    """Learns a policy in a compiled simulator by trying every action from saved states.

    Each of the `iterations` rolls every action out for `depth` steps from `starts` states, closes the roll-outs with
    a least-squares critic, and fits the weights that regret least. Then up to `generations` of CMA-ES refine those
    weights on mean return, which corrects for the critic's errors; if the problem rates `danger`, that is measured by
    splitting. The search is left out if the problem has its own discount, if there are over 64 weights, or if
    episodes are too long for the budget: by default 3e8 steps. Once a model has searched, `learn` only searches on.

    The weights only rank actions: `action_values` are scores, not returns. `discount` is the problem's, or else 1.
    """

    features: FeaturesLike | None = None
    _: KW_ONLY
    discount: float | None = None
    depth: int = 6
    starts: int | None = None
    iterations: int = 10
    generations: int = 150
    exploration: float | None = None
    initial_weights: ArrayLike | None = None
    seed: int | None = None

    def _check(self, problem: Problem) -> None:
        for name in ("depth", "iterations", *["starts"] * (self.starts is not None)):
            checks.whole(name, getattr(self, name))
        checks.whole("generations", self.generations, low=0)
        if not problem.compiled:
            raise InputError(
                "Roll-outs need a simulator that can be set to a state, and a Gymnasium environment cannot. Use a "
                "built-in problem or vf.Simulator, or LambdaPolicyIteration, which only plays."
            )

    def _rounds(self, problem: Problem) -> Iterator[None]:
        if self.planned_ is None:
            self.planned_ = self.steps_ + DEFAULT_STEPS
        weights, (starts, trial_steps) = self._solution.ravel(), self._sizes(problem)
        places = Places.blank(problem, starts)
        searched = any(each["stage"] == "search" for each in self.rounds_)
        if weights.any() and not searched:
            self._test(problem, weights, trial_steps)
        for _ in range(1 if searched else int(self.iterations)):
            if self._left < starts * self._steps_a_start(problem):
                return
            for _ in range(_WALKS if places.age[0] >= 0 else _FIRST_WALKS):
                places = self._move_on(problem, weights, places)
            choices, values = self._roll_out(problem, weights, places)
            if not searched:  # roll-outs would undo the search's finer work
                weights = choices.least_regret(values, weights)
                self._test(problem, weights, trial_steps)
                yield
        if self.generations and problem.discount is None and len(weights) <= _MOST_SEARCHED:
            yield from self._refine(problem, choices)

    def _steps_a_start(self, problem: Problem) -> int:
        return len(problem.actions) * int(self.depth) + _STRIDE * _FIRST_WALKS

    def _sizes(self, problem: Problem) -> tuple[int, int]:
        """How many starts a round has, and how many steps it has to test its policy."""
        each, entries = self._steps_a_start(problem), len(problem.actions) * self.features_.width_
        share = self._left // (int(self.iterations) + 1)
        if self.starts is not None:
            starts = int(self.starts)
            checks.fits_in_memory("The number of feature values in a round", starts * entries, "Use fewer starts.")
        else:
            starts = max(min(_MOST_STARTS, _MOST_ENTRIES // entries, 3 * share // (4 * each)), 1)
        if self._left < starts * each:
            raise InputError(f"One round of roll-outs takes up to {starts * each:,} steps. Give at least that many.")
        return starts, max(starts * each // 3, 1)

    def _test(self, problem: Problem, weights: Floats, steps: int) -> None:
        trial = self._try(problem, weights, _TRIAL_EPISODES, min(steps, self._left))
        self._note("roll-outs", trial)
        self._offer(problem, weights, trial)

    def _from_each(self, places: Places, task: Callable[[Places, int], tuple[Any, int]]) -> list[Any]:
        """Run `task(places, seed)`, which also counts its steps, on all cores."""
        firsts = range(0, len(places), _STARTS_A_TASK)
        done = list(on_cores(lambda first: task(places[first : first + _STARTS_A_TASK], self._stream(first)), firsts))
        self.steps_ += sum(steps for _, steps in done)
        return [result for result, _ in done]

    def _move_on(self, problem: Problem, weights: Floats, places: Places) -> Places:
        """As many new places, from walks that go on from these.

        A good policy is seldom in trouble, yet its choices there decide its return. So where scores describe
        outcomes, places are drawn evenly from all levels of the best score.
        """

        def walk(part: Places, seed: int) -> tuple[tuple[Places, Floats], int]:
            policy = self._candidate(problem, weights, explore_from=seed)
            runner = Runner(problem, policy, part, seed + 1)
            visited = runner.walk(_STRIDE, _RESTART)
            return (visited, policy.coded_values(visited.observation, visited.allowed).max(axis=1)), runner.steps

        walks, scores = zip(*self._from_each(places, walk), strict=True)
        level = _levels(np.concatenate(scores), _LEVELS * self.features_.joint).astype(np.int64)
        waits = np.random.default_rng(self._stream()).exponential(np.bincount(level)[level])
        return Places.joined(list(walks))[np.argsort(waits)[: len(places)]]

    def _roll_out(self, problem: Problem, weights: Floats, places: Places) -> tuple[Choices, Floats]:
        """Every allowed action's features, and an estimate of its value under the policy."""

        def branch(part: Places, seed: int) -> tuple[tuple[Any, ...], int]:
            policy = self._candidate(problem, weights)
            runner = Runner(problem, policy, part, seed)
            made = runner.branch(int(self.depth), self.discount_)
            own = made.action == policy.coded_actions(part.observation, part.allowed)[made.start]
            return (*self._features_of(part, made), own, made.gain, made.onward), runner.steps

        first, last, own, gain, onward = map(_stacked, zip(*self._from_each(places, branch), strict=True))
        here, there = first[own], last
        if self.features_.joint:
            here, there = _with_bends(weights, here, there)
        # Fitted value iteration on the policy's own roll-outs: each sweep looks `depth` steps further.
        solve, there_own = self._solver(matrices.outer_sum(here, here)), there[own]
        critic = np.zeros(here.shape[1])
        for _ in range(math.ceil(_CRITIC_HORIZON / self.depth)):
            critic = solve(here.T @ (gain[own] + onward[own] * (there_own @ critic)))
        return Choices(first, np.nonzero(places.allowed)[0]), gain + onward * (there @ critic)

    def _features_of(self, places: Places, branches: Branches) -> tuple[Any, Any]:
        """φ(x, u) where each roll-out begins, and where it ends with the policy's action."""
        features = self.features_
        if features.joint:
            first = features.matrix(places.observation, places.allowed)[0][branches.start, branches.action]
        else:
            first = matrices.taken(features, places.observation[branches.start], branches.action)
        # After termination any valid row will do, since it is discounted to nothing.
        going = branches.end_action >= 0
        ends = np.where(going[:, None], branches.end, places.observation[branches.start])
        actions = np.where(going, branches.end_action, branches.action)
        length = matrices.chunk_rows(features)
        parts = [slice(start, start + length) for start in range(0, len(ends), length)]
        return first, _stacked([matrices.taken(features, ends[part], actions[part]) for part in parts])

    def _refine(self, problem: Problem, choices: Choices) -> Iterator[None]:
        weights = self._solution.ravel()
        basis = whitening(choices.covariance(choices.probabilities(weights)))
        if basis.shape[1] < 3 or not weights.any() or self._left < _FEWEST_GENERATIONS * POPULATION * _FEWEST_EPISODES:
            return
        pilot = min(self._left // 40, _MOST_PILOT_STEPS)
        splitting = Splitting(problem, self._candidate(problem, weights), pilot, self._stream())
        self.steps_ += splitting.steps
        plays = POPULATION + 1  # the last is fair play by the model, for its history
        generations = min(int(self.generations), int(self._left / (plays * _FEWEST_EPISODES * splitting.cost)))
        if generations < min(_FEWEST_GENERATIONS, self.generations):
            return
        steps = int(min(self._left / (generations * plays), _MOST_EPISODES * splitting.cost))
        self.planned_ = self.steps_ + generations * plays * steps
        search = Search(weights, basis, generations, self._stream())
        for _ in range(generations):
            play = functools.partial(self._play, problem, splitting, steps)
            tallies = list(on_cores(play, list(enumerate(search.ask()))))
            search.tell([self.sign * splitting.mean(tally) for tally in tallies])
            self.steps_ += POPULATION * steps
            pooled = splitting.mean(Tally.of(tallies)) if splitting.levels.any() else None
            self._note("search", self._try(problem, search.best, 1, steps), pooled)
            self._set_solution(search.best.reshape(self._solution.shape))
            yield

    def _play(self, problem: Problem, splitting: Splitting, steps: int, numbered: tuple[int, Floats]) -> Tally:
        return splitting.play(self._candidate(problem, numbered[1]), steps, self._stream(numbered[0]))


def _stacked(pieces: Any) -> Any:
    return sparse.vstack(pieces, format="csr") if sparse.issparse(pieces[0]) else np.concatenate(pieces)


def _levels(scores: Floats, count: int, like: Floats | None = None) -> Floats:
    """Scores mapped to the range 0 to `count`, which spans all but the rarest of `like`, or of themselves."""
    low, high = np.quantile(scores if like is None else like, [0.001, 0.999])
    return np.clip((scores - low) * (count / (high - low) if high > low else 0.0), 0, count)


def _with_bends(weights: Floats, *sets: Floats) -> list[Floats]:
    """Add a piecewise linear function of the policy's score, so that a critic can follow a value that levels off."""
    levels = (_levels(each @ weights, _KNOTS - 1, like=sets[0] @ weights) for each in sets)
    hats = (np.maximum(1 - np.abs(level[:, None] - np.arange(_KNOTS)), 0) for level in levels)
    return [np.hstack(pair) for pair in zip(sets, hats, strict=True)]
