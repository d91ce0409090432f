"""Fitted iteration (Ernst, Geurts & Wehenkel 2005): regress on r + γ v', from the round before."""

import contextlib
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from valuefit.approximators.greedy import best_actions
from valuefit.approximators.model import chunks
from valuefit.approximators.regression import regressors
from valuefit.approximators.regression.refitters import dense
from valuefit.approximators.regression.regressors import regressor_named
from valuefit.approximators.weighted import SolvedModel
from valuefit.batch import stopping
from valuefit.batch.backups import Backup, regressor_inputs
from valuefit.core import checks
from valuefit.core.actions import ActionsLike
from valuefit.core.archive import Entries, Saved
from valuefit.core.arrays import Flags, Floats, Ints, Matrix, States
from valuefit.core.errors import DivergenceError, InputError
from valuefit.core.jit.parts import Part
from valuefit.core.pacing import paced
from valuefit.core.random import derive
from valuefit.core.transitions import Transitions
from valuefit.experience.collecting import collect
from valuefit.experience.policies import PolicyLike
from valuefit.experience.target_policy import ratios
from valuefit.features.base import Features
from valuefit.features.defaults import FeaturesLike, as_features
from valuefit.learning.from_data import DataLearner
from valuefit.learning.learner import Callback
from valuefit.learning.task import Task
from valuefit.logs.sources import Source
from valuefit.problems.lookup import ProblemLike, as_problem
from valuefit.problems.problem import Problem

_DEFAULT_STEPS = 10_000


class FittedIteration(DataLearner, SolvedModel):
    """On linear features it has weights, and otherwise `regressors_`."""

    regressor: Any
    iterations: int | None
    tolerance: float
    initial_weights: ArrayLike | None

    usable_: Flags
    regressors_: list[Any]
    """One for each usable action, or one for all with joint features. Empty for least squares."""
    changes_: Floats
    """The largest change of a value in each round."""
    iterations_: int
    stopped_: str
    """Why it stopped: converged, settled, limit, interrupted or diverged."""

    @property
    def converged_(self) -> bool:
        return self.stopped_ == stopping.CONVERGED

    @property
    def weights_(self) -> Floats:
        """The weights of linear features."""
        if getattr(self, "regressors_", True):
            raise AttributeError(f"{type(self).__name__} has weights_ only once it has fitted linear features.")
        return super().weights_

    def _row_weights(self, data: Transitions) -> Floats | None:
        return None

    def fit(self, data: Transitions, *, callback: Callback = None) -> Self:
        """Start afresh. `callback(self)` is called between rounds, and stops the run if it returns true."""
        return self._fit(data, None, callback)

    def learn(
        self,
        problem: ProblemLike,
        steps: float | None = None,
        *,
        episodes: int | None = None,
        policy: PolicyLike = None,
        callback: Callback = None,
    ) -> Self:
        """Record `policy`, or uniform actions, in a simulator, and fit that. The default is 10,000 steps."""
        problem, steps = as_problem(problem), _DEFAULT_STEPS if steps is None and episodes is None else steps
        self._check_parameters()
        return self._fit(collect(problem, steps, episodes=episodes, policy=policy, seed=self.seed), problem, callback)

    def _fit(self, data: Transitions, problem: Problem | None, callback: Callback) -> Self:
        with self._attempt(afresh=True):
            self._callback = callback
            self._go_on(data, problem)
        return self

    def _regressor(self) -> Any:
        """scikit-learn's, or None for least squares on the features."""
        if isinstance(self.regressor, str) or (self.regressor is None and self.features is None):
            return regressor_named(self.regressor or "extra-trees")
        return None if self.features is None and not hasattr(self.regressor, "predict") else self.regressor

    def _given_features(self, problem: Problem | None) -> Features | None:
        first = self.features is None and self._regressor() is None
        features = as_features(self.regressor) if first else super()._given_features(problem)
        if features is not None and not features.linear:
            raise InputError(
                f"{type(self).__name__} takes a regressor or linear features. For a network, use vf.Replay."
            )
        return features

    def _default_features(self, task: Task) -> Any:
        """None: a regressor reads the state itself."""

    def _check_parameters(self) -> None:
        checks.number("tolerance", self.tolerance, 0, 1)
        if self.iterations is not None:
            checks.whole("iterations", self.iterations)
        if (regressor := self._regressor()) is None:
            return
        if isinstance(regressor, type) or not all(
            hasattr(regressor, name) for name in ("fit", "predict", "get_params")
        ):
            raise InputError(
                f"{type(self).__name__} takes a scikit-learn regressor, such as ExtraTreesRegressor(), "
                f"not {regressor!r}."
            )
        if self.initial_weights is not None:
            raise InputError("initial_weights are for linear features; a regressor starts from values of 0.")
        regressors.described(regressor)

    def _take(self, source: Source) -> None:
        assert source.held is not None
        data, count = source.held.recoded(self.states_, self.actions_), len(self.actions_ or [0])
        self.steps_, self.usable_ = len(data), np.ones(count, dtype=bool)
        if self.of_actions and not (self.features_ is not None and self.features_.joint):
            self.usable_ = np.bincount(data.coded.action, minlength=count) > 0  # type: ignore[arg-type]
        regressor, usable = self._regressor(), self.usable_ if self.of_actions else None
        sweep = Backup(
            data, self.features_, usable, self.discount_, regressor, self._row_weights(data), derive(self.seed)
        )
        self._iterate(sweep, regressor is None, vars(self).pop("_callback"))

    def _iterate(self, sweep: Backup, linear: bool, callback: Callback) -> None:
        values = older = np.zeros(sweep.shape)
        most = None if self.iterations is None else int(self.iterations)
        if linear:
            shape = (1 if sweep.joint else len(self.usable_), sweep.queries.shape[1])
            given = 0.0 if self.initial_weights is None else self.initial_weights
            weights = np.array(self._checked_weights("initial_weights", given, shape))
            blocks = np.ones(1, dtype=bool) if sweep.joint else self.usable_
            values = older = (sweep.queries @ weights[blocks].T).reshape(sweep.shape)
        watch = stopping.Rounds(self.discount_, self.tolerance, most, np.abs(sweep.reward).max(), np.abs(values).max())
        self.iterations_, stopped = 0, None

        def advance(count: int) -> bool:
            nonlocal values, older, stopped
            for _ in range(count):
                new = sweep.after(values)
                if (stopped := watch.judge(values, new, sweep.noisy)) == stopping.DIVERGED:
                    sweep.after(older)
                    return False
                older, values, self.iterations_ = values, new, len(watch.changes)
                if stopped:
                    return False
            return not (callback is not None and callback(self))

        interrupted = True
        with contextlib.suppress(KeyboardInterrupt):
            paced(advance)
            interrupted = False
        if self.iterations_ or not interrupted:
            results = [each.result() for each in sweep.refitters]
            if linear:
                weights[blocks] = results
                self._set_solution(weights)
            self._commit()
            self.regressors_ = [] if linear else results
            self.changes_, self.stopped_ = np.array(watch.changes), stopped or stopping.INTERRUPTED
        if interrupted:
            raise KeyboardInterrupt
        if stopped == stopping.DIVERGED:
            raise DivergenceError(
                f"{type(self).__name__} diverged in round {self.iterations_ + 1:,}: its values keep growing, far past "
                "what the rewards can explain.\nThis regression extrapolates, so each round can enlarge the errors of "
                "the last. Trees and neighbours only average their targets, and cannot diverge.\n"
                "The last sound round is kept.",
                step=self.iterations_ + 1,
            )

    def coded_values(self, rows: Matrix, allowed: Flags | None = None) -> Floats:
        return self._regressed(rows, allowed)[0] if self.regressors_ else super().coded_values(rows, allowed)

    def coded_actions(self, rows: Matrix, allowed: Flags | None = None) -> Ints:
        if not self.regressors_:
            return super().coded_actions(rows, allowed)
        return best_actions(*self._regressed(rows, allowed), self.usable_)

    def _regressed(self, rows: Matrix, allowed: Flags | None) -> tuple[Floats, Flags]:
        """The regressors' values, and the masks as the features leave them."""
        features, count = self.features_, len(self.usable_)
        values, masks = np.full((rows.shape[0], count), -np.inf), np.ones((rows.shape[0], count), dtype=bool)
        for part in chunks(len(values), count * (rows.shape[1] if features is None else features.size_)):
            inputs, mask = regressor_inputs(features, rows[part], None if allowed is None else allowed[part])
            inputs, masks[part] = dense(inputs), True if mask is None else mask
            if inputs.ndim == 3:
                values[part] = self.regressors_[0].predict(inputs.reshape(-1, inputs.shape[2])).reshape(-1, count)
            else:
                for action, regressor in zip(np.flatnonzero(self.usable_), self.regressors_, strict=True):
                    values[part, action] = regressor.predict(inputs)
        return np.where(masks, values, -np.inf), masks

    def _act_on_one(self, state: States) -> object:
        return None if getattr(self, "regressors_", True) else super()._act_on_one(state)

    def compiled_policy(self) -> Part | None:
        return None if self.regressors_ else super().compiled_policy()

    def __getstate__(self) -> Entries:
        foreign = hasattr(self.regressor, "predict") and not isinstance(self.regressor, Saved)
        return super().__getstate__() | ({"regressor": regressors.described(self.regressor)} if foreign else {})

    def __setstate__(self, state: Entries) -> None:
        super().__setstate__(state | {"regressor": regressors.rebuilt(state["regressor"])})

    def _entries(self) -> Entries:
        return {"weights": None if self.regressors_ else self._solution}

    def _restore(self, entries: Entries) -> None:
        super()._restore({"weights": None} | entries)

    def _opened(self, supplied: dict[str, object]) -> None:
        self.regressor = regressors.rebuilt(self.regressor)
        if self._learned and not self.regressors_:
            self._store()


@dataclass(eq=False, repr=False)
class FittedQ(FittedIteration):
    """Fitted Q iteration: regress on r + γ max Q(s', ·), with one regressor for each action.

    `regressor` is any of scikit-learn's, one of the names tree, extra-trees (the default), boosting and neighbors,
    or linear features. Given `features` as well, the regressor reads those in place of the state.
    It stops when the values are within `tolerance` of their limit, or after `iterations` rounds: see `stopped_`.
    """

    controls = True

    regressor: Any = None
    _: KW_ONLY
    features: FeaturesLike | None = None
    discount: float | None = None
    iterations: int | None = None
    tolerance: float = 1e-7
    actions: ActionsLike | None = None
    initial_weights: ArrayLike | None = None
    seed: int | None = None


@dataclass(eq=False, repr=False)
class FittedValue(FittedIteration):
    """Fitted value iteration for one policy: regress on r + γ V(s'). The arguments are those of `FittedQ`.

    The policy is the one that made the data, unless there is a `target_policy` or the data carries `ratio`.
    """

    regressor: Any = None
    _: KW_ONLY
    features: FeaturesLike | None = None
    discount: float | None = None
    iterations: int | None = None
    tolerance: float = 1e-7
    target_policy: PolicyLike = None
    initial_weights: ArrayLike | None = None
    seed: int | None = None

    def _row_weights(self, data: Transitions) -> Floats | None:
        ratio = ratios(self.target_policy, data, required=True)
        if ratio is not None and not ratio.any():
            raise InputError("Every ratio is 0: the data holds no action that the target policy would take.")
        return None if ratio is None or (ratio == 1).all() else ratio
