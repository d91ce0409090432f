"""LSTDQ, and least-squares policy iteration (Lagoudakis & Parr 2003)."""

import copy
import functools
import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.typing import ArrayLike

from valuefit.batch.least_squares import LeastSquares
from valuefit.batch.linear import LinearLearner
from valuefit.batch.lspi_system import System
from valuefit.core import checks
from valuefit.core.actions import ActionsLike
from valuefit.core.arrays import Floats
from valuefit.core.errors import InputError
from valuefit.core.transitions import Transitions
from valuefit.experience.policies import PolicyLike
from valuefit.experience.target_policy import next_probabilities, ratios
from valuefit.features.defaults import FeaturesLike
from valuefit.learning.coder import Coder
from valuefit.linalg.solver import Solver
from valuefit.linalg.sums import Sums, sums_of
from valuefit.logs.sources import Source

_ITERATIONS = 40
_SAME = 1e-10
"""Values that differ by this share of their size differ by rounding, as when two actions tie."""
_RETURNED = 0.01
"""An iterate closes a cycle if it is this much nearer to an earlier one than to the last."""
_FITTED_PASSES = 50
_BLOWN_UP = 100


def _action_sums(coder: Coder, policy: PolicyLike, discount: float, trace_decay: float, data: Transitions) -> Sums:
    data = coder(data)
    if policy is not None:
        following = next_probabilities(policy, data)
    elif data.coded.next_action is not None and data.ratio is None:
        following = (data.coded.next_action[:, None] == np.arange(coder.features.actions_)).astype(np.float64)
    else:
        raise InputError("LSTDQ needs a target_policy, or on-policy data with next_action.")
    ratio = ratios(policy, data, required=False) if trace_decay else None
    return sums_of(data, coder.features, discount, trace_decay, ratio, following)


@dataclass(eq=False, repr=False)
class LSTDQ(LeastSquares):
    """The action values of `target_policy`, from data that any policy made. It needs no ratios unless λ > 0.

    With no `target_policy`, it is the policy that chose the data's `next_action`.
    """

    of_actions = True
    takes_signals = False

    features: FeaturesLike | None = None
    _: KW_ONLY
    discount: float | None = None
    target_policy: PolicyLike = None
    trace_decay: float = 0.0
    ridge: float | None = None
    actions: ActionsLike | None = None
    seed: int | None = None

    def _summing(self) -> Callable[[Transitions], Sums]:
        return functools.partial(_action_sums, self._coder(), self.target_policy, self.discount_, self.trace_decay)


@dataclass(eq=False, repr=False)
class LSPI(LinearLearner):
    """Evaluate a policy with LSTDQ, make it greedy, and repeat on the same data.

    It starts from `initial_policy`, or greedy in `initial_weights`, which are zero unless given. `status_` says how
    that ended: "converged", "cycled" or "capped". If it did not converge it starts again from fitted Q iteration,
    unless `recover` is false or the `max_iterations` that you gave are spent; `recovered_` says that this converged.

    `iterations_` counts the solves, `iterates_` has the weights after each, and `changes_` the rows whose next action
    each changed. `impossible_share_` is the share of the data's values that its rewards rule out.
    """

    controls = True

    features: FeaturesLike | None = None
    _: KW_ONLY
    discount: float | None = None
    ridge: float | None = None
    max_iterations: int | None = None
    recover: bool = True
    initial_policy: PolicyLike = None
    initial_weights: ArrayLike | None = None
    actions: ActionsLike | None = None
    seed: int | None = None

    @property
    def converged_(self) -> bool:
        return self.status_ == "converged"

    @property
    def iterations_(self) -> int:
        return len(self.iterates_)

    @property
    def outcome_(self) -> str:
        """How the fit ended, in words."""
        ending = {"converged": "converged", "cycled": "cycled", "capped": "reached its cap"}[self.status_]
        if self.recovered_:
            ending += ", then converged from a restart"
        elif not self.converged_:
            ending += " and did not converge, so its policy may be poor"
        return (
            f"LSPI {ending}. It made {self.iterations_} solves, and the rewards rule out "
            f"{self.impossible_share_:.0%} of its values."
        )

    def iterate(self, number: int) -> "LSPI":
        """The model as it stood after one iteration, counted from 0."""
        twin = copy.copy(self)
        twin._set_solution(self.sign * self.iterates_[number].reshape(self._solution.shape))
        return twin

    def _check_parameters(self) -> None:
        if self.max_iterations is not None:
            checks.whole("max_iterations", self.max_iterations)
        if self.initial_policy is not None and self.initial_weights is not None:
            raise InputError("Give initial_policy or initial_weights, not both.")
        if vars(self).get("steps_") and not vars(self).get("_sources"):
            raise InputError("LSPI goes on only while it holds its data: not from a file or shards. Call fit.")

    def _solve(self, source: Source) -> None:
        sources = [*vars(self).get("_sources", []), source]
        system = System(sources, self._coder(), self.discount_, self.ridge_)
        run = _Run(system, math.inf if self.max_iterations is None else self.max_iterations)
        self.status_ = run.iterate(self._first_iterate(system, sources), self.max_iterations or _ITERATIONS)
        self.recovered_ = False
        weights = run.iterates[-1]
        if not self.converged_ and self.recover and run.left > 0:
            weights, self.recovered_ = run.recover()
        self._sources = sources if source.held is not None else []
        self.usable_, self.rank_, self.changes_ = system.census.usable, system.rank, run.changes
        self.impossible_share_ = system.impossible_share(weights)
        self._set_solution(weights)
        iterates = self.sign * np.array(run.iterates) + 0.0
        self.iterates_ = iterates[:, 0] if self.features_.joint else iterates

    def _first_iterate(self, system: System, sources: list[Source]) -> Floats:
        shape = 1 if self.features_.joint else self.features_.actions_, self.features_.size_
        policy = self.initial_policy
        if policy is None and self.initial_weights is None and self.discount_ == 1:
            # Always taking the first action may never end, and then it has no values. Uniform actions do end.
            policy = system.census.usable / system.census.usable.sum() + 1e-300
        if policy is None:
            given = 0.0 if self.initial_weights is None else self.initial_weights
            system.follow(np.array(self._checked_weights("initial_weights", given, shape)))
            return system.evaluate()
        summing = functools.partial(_action_sums, self._coder(), policy, self.discount_, 0.0)
        first, *rest = (source.total(summing) for source in sources)
        sums = sum(rest, first)
        solver = Solver(sums.a[0], sums.c.diagonal(), self.ridge_)
        return system.shaped(solver(sums.b[0]), sums.c.diagonal())


class _Run:
    """The iterates of one fit. `left` is how many more the user allows."""

    def __init__(self, system: System, left: float) -> None:
        self.system, self.left = system, left
        self.iterates: list[Floats] = []
        self.changes: list[int] = []

    def iterate(self, weights: Floats, most: int) -> str:
        """Go on from a first iterate, and say how that ended."""
        system = self.system
        own: list[Floats] = []
        while True:
            self.iterates.append(weights)
            self.left -= 1
            ending = self._repeated(weights, own) or ("capped" if len(own) + 1 >= most or self.left <= 0 else None)
            self.changes.append(system.changes(weights) if ending and own else system.follow(weights))
            if ending or not self.changes[-1]:
                return ending if ending and self.changes[-1] else "converged"
            own.append(weights)
            weights = system.evaluate()

    def _repeated(self, weights: Floats, earlier: list[Floats]) -> str | None:
        distances = [self.system.size(weights - each) for each in earlier]
        if distances and distances[-1] <= _SAME * self.system.size(weights):
            return "converged"
        return "cycled" if len(distances) > 1 and min(distances[:-1]) <= _RETURNED * distances[-1] else None

    def recover(self) -> tuple[Floats, bool]:
        """The weights to keep, and whether they are a fixed point."""
        fitted = self._fitted_q()
        if fitted is None:
            return self.iterates[-1], False
        self.system.follow(fitted)
        if self.iterate(self.system.evaluate(), _ITERATIONS // 2) == "converged":
            return self.iterates[-1], True
        return fitted, False

    def _fitted_q(self) -> Floats | None:
        """Fitted Q iteration from zero, which moves the policy in far smaller steps. None if it blows up."""
        system = self.system
        horizon = 1 / max(1 - system.discount, 1e-3)
        limit = _BLOWN_UP * max(map(system.size, self.iterates))
        weights = np.zeros_like(self.iterates[0])
        for number in range(_FITTED_PASSES):
            system.follow(weights)
            # The first passes take one step each. Later ones take more, so that all span five horizons.
            times = max(round(10 * horizon * number / _FITTED_PASSES**2), 1)
            weights = system.back_up(weights, times)
            if not system.size(weights) <= limit:
                return None
        return weights
