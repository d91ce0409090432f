"""Fitted iteration (Ernst, Geurts & Wehenkel 2005): regress on r + γ v', from the round before."""

import contextlib
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from valuefit.analysis import targets
from valuefit.approximators.model import Model, chunks
from valuefit.approximators.regression import regressors
from valuefit.approximators.regression.refitters import dense
from valuefit.approximators.regression.regressors import regressor_named
from valuefit.approximators.weighted import SolvedModel
from valuefit.batch import stopping
from valuefit.batch.backups import Regressions
from valuefit.core import checks
from valuefit.core.actions import ActionSpace
from valuefit.core.archive import Saved
from valuefit.core.arrays import Flags, Floats, Ints
from valuefit.core.errors import DivergenceError, InputError
from valuefit.core.pacing import paced
from valuefit.core.transitions import Transitions
from valuefit.experience.collecting import collect
from valuefit.features.base import Features
from valuefit.features.defaults import as_features
from valuefit.problems.lookup import as_problem

_DEFAULT_STEPS = 10_000
_DEFAULT_DISCOUNT = 0.95


class FittedWeights(SolvedModel):
    """What fitted iteration leaves when it regresses on linear features."""


class _Fitted(Model):
    of_actions: ClassVar[bool]

    regressor: Any
    features: Any
    discount: Any
    iterations: Any
    tolerance: Any
    actions: Any = None
    initial_weights: Any
    seed: Any

    discount_: float
    features_: Features | None
    usable_: Flags
    """The actions that have data. The others are never preferred."""
    regressors_: list[Any]
    """One for each usable action, or one for all with joint features. Empty for least squares."""
    linear_: FittedWeights | None
    changes_: Floats
    """The largest change of a value in each round."""
    iterations_: int
    stopped_: str
    """Why it stopped: converged, settled, limit, interrupted or diverged."""
    steps_: int

    @property
    def converged_(self) -> bool:
        return self.stopped_ == stopping.CONVERGED

    @property
    def weights_(self) -> Floats:
        """The weights of linear features."""
        if getattr(self, "linear_", None) is None:
            raise AttributeError(f"{type(self).__name__} has weights_ only once it has fitted linear features.")
        return self.linear_.weights_  # type: ignore[union-attr]

    def _row_weights(self, data: Transitions) -> Floats | None:
        return None

    def fit(self, data: Transitions, *, callback: Callable[[Self], Any] | None = None) -> Self:
        """Start afresh. `callback(self)` is called between rounds, and stops the run if it returns true."""
        return self._fit(data, self.discount, None, callback)

    def learn(
        self,
        problem: Any,
        steps: int | None = None,
        *,
        episodes: int | None = None,
        policy: Any = None,
        callback: Callable[[Self], Any] | None = None,
    ) -> Self:
        """Record `policy`, or uniform actions, in a simulator, and fit that. The default is 10,000 steps."""
        problem = as_problem(problem)
        default = _DEFAULT_DISCOUNT if self.of_actions else None
        discount = next((each for each in (self.discount, problem.discount) if each is not None), default)
        self._settings(discount, problem.features())
        steps = _DEFAULT_STEPS if steps is None and episodes is None else steps
        data = collect(problem, steps, episodes=episodes, policy=policy, seed=self.seed)
        return self._fit(data, discount, problem.features(), callback)

    def _settings(self, discount: Any, own: Features | None) -> tuple[Any, Features | None, float, int | None]:
        """The regressor (None for least squares), the features, the discount and the most rounds, checked."""
        name, regressor, features = type(self).__name__, self.regressor, self.features
        if discount is None:
            raise InputError(f"{name} needs discount= here: it is part of the question.")
        if isinstance(regressor, str) or (regressor is None and features is None):
            regressor = regressor_named(regressor or "extra-trees")
        elif features is None and not hasattr(regressor, "predict"):
            regressor, features = None, regressor
        complete = all(hasattr(regressor, method) for method in ("fit", "predict", "get_params"))
        if regressor is not None and (isinstance(regressor, type) or not complete):
            raise InputError(
                f"{name} takes a scikit-learn regressor, such as ExtraTreesRegressor(), not {regressor!r}."
            )
        features = own if features is None else as_features(features)
        if features is not None and not features.linear:
            raise InputError(f"{name} takes a regressor or linear features. For a network, use vf.Replay.")
        if features is not None and features.joint and not self.of_actions:
            raise InputError("Joint features describe actions, so they cannot give V. Use FittedQ.")
        if regressor is not None and self.initial_weights is not None:
            raise InputError("initial_weights are for linear features; a regressor starts from values of 0.")
        if regressor is not None:
            regressors.described(regressor)
        checks.number("tolerance", self.tolerance, 0, 1)
        most = None if self.iterations is None else checks.whole("iterations", self.iterations)
        return regressor, features, checks.number("discount", discount, 0, 1), most

    def _fit(self, data: Transitions, discount: Any, own: Features | None, callback: Any) -> Self:
        name = type(self).__name__
        if not isinstance(data, Transitions):
            raise InputError(f"Expected vf.Transitions, not a {type(data).__name__}.")
        if not len(data) or data.reward.ndim > 1:
            raise InputError(f"{name} needs at least one transition, with one reward each.")
        if self.of_actions and data.coded.action is None:
            raise InputError(f"{name} learns the values of actions, but the data has no action.")
        regressor, features, discount, most = self._settings(discount, own)
        if self.actions is not None:
            data = data.recoded(data.states, ActionSpace(self.actions))
        before = dict(vars(self))
        try:
            self._begin(data, features, discount, linear=regressor is None)
            self._iterate(Regressions(self, regressor, data), most, callback)
        except BaseException:
            if not hasattr(self, "regressors_") or self.regressors_ is before.get("regressors_"):
                self.__dict__ = before
            raise
        return self

    def _begin(self, data: Transitions, features: Features | None, discount: float, linear: bool) -> None:
        self.states_, self.costs_, self.discount_, self.steps_ = data.states, data.costs, discount, len(data)
        self.actions_ = data.actions if self.of_actions else None
        count = len(self.actions_ or [0])
        self.features_ = None if features is None else features.fitted(data.states, data.coded.state, count)
        self.usable_, self.linear_ = np.ones(count, dtype=bool), None
        if self.of_actions and not (features is not None and features.joint):
            self.usable_ = np.bincount(data.coded.action, minlength=count) > 0  # type: ignore[arg-type]
        if linear:
            self.linear_ = FittedWeights()
            for name in ("states_", "actions_", "costs_", "features_", "usable_"):
                setattr(self.linear_, name, getattr(self, name))

    def _iterate(self, sweep: Regressions, most: int | None, callback: Any) -> None:
        values = older = np.zeros(sweep.shape)
        if self.linear_ is not None:
            shape = (1 if sweep.joint else len(self.usable_), sweep.queries.shape[1])
            given = 0.0 if self.initial_weights is None else self.initial_weights
            weights = np.array(self.linear_._checked_weights("initial_weights", given, shape))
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
            if self.linear_ is not None:
                weights[blocks] = results
                self.linear_._set_solution(weights)
            self.regressors_ = results if self.linear_ is None else []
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

    def _inputs(self, rows: Any, allowed: Flags | None) -> tuple[Any, Flags | None]:
        return (rows, allowed) if self.features_ is None else self.features_.matrix(rows, allowed)

    def coded_values(self, rows: Any, allowed: Flags | None = None) -> Floats:
        if self.linear_ is not None:
            return self.linear_.coded_values(rows, allowed)
        features, count = self.features_, len(self.usable_)
        values = np.full((rows.shape[0], count), -np.inf)
        for part in chunks(len(values), count * (rows.shape[1] if features is None else features.size_)):
            inputs, mask = self._inputs(rows[part], None if allowed is None else allowed[part])
            inputs = dense(inputs)
            if inputs.ndim == 3:
                values[part] = self.regressors_[0].predict(inputs.reshape(-1, inputs.shape[2])).reshape(-1, count)
            else:
                for action, regressor in zip(np.flatnonzero(self.usable_), self.regressors_, strict=True):
                    values[part, action] = regressor.predict(inputs)
            if mask is not None:
                values[part][~mask] = -np.inf
        return values

    def coded_actions(self, rows: Any, allowed: Flags | None = None) -> Ints:
        if self.linear_ is not None:
            return self.linear_.coded_actions(rows, allowed)
        best = super().coded_actions(rows, allowed)
        return best if allowed is None else np.where((best < 0) & allowed.any(axis=1), allowed.argmax(axis=1), best)

    def compiled_policy(self) -> Any:
        return None if self.linear_ is None else self.linear_.compiled_policy()

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if hasattr(self.regressor, "predict") and not isinstance(self.regressor, Saved):
            state |= {"regressor": None, "recipe": regressors.described(self.regressor)}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({name: value for name, value in state.items() if name != "recipe"})
        if "recipe" in state:
            self.regressor = regressors.rebuilt(state["recipe"])


class FittedQ(_Fitted):
    """Fitted Q iteration: regress on r + γ max Q(s', ·), with one regressor for each action.

    `regressor` is any of scikit-learn's, one of the names tree, extra-trees (the default), boosting and neighbors,
    or linear features. Given `features` as well, the regressor reads those in place of the state.
    It stops when the values are within `tolerance` of their limit, or after `iterations` rounds: see `stopped_`.
    """

    of_actions = True

    def __init__(
        self,
        regressor: Any = None,
        *,
        features: Any = None,
        discount: float | None = None,
        iterations: int | None = None,
        tolerance: float = 1e-7,
        actions: Any = None,
        initial_weights: Any = None,
        seed: int | None = None,
    ) -> None:
        self.regressor = regressor
        self.features = features
        self.discount = discount
        self.iterations = iterations
        self.tolerance = tolerance
        self.actions = actions
        self.initial_weights = initial_weights
        self.seed = seed


class FittedValue(_Fitted):
    """Fitted value iteration for one policy: regress on r + γ V(s'). The arguments are those of `FittedQ`.

    The policy is the one that made the data, unless there is a `target_policy` or the data carries `ratio`.
    """

    of_actions = False

    def __init__(
        self,
        regressor: Any = None,
        *,
        features: Any = None,
        discount: float | None = None,
        iterations: int | None = None,
        tolerance: float = 1e-7,
        target_policy: Any = None,
        initial_weights: Any = None,
        seed: int | None = None,
    ) -> None:
        self.regressor = regressor
        self.features = features
        self.discount = discount
        self.iterations = iterations
        self.tolerance = tolerance
        self.target_policy = target_policy
        self.initial_weights = initial_weights
        self.seed = seed

    def _row_weights(self, data: Transitions) -> Floats | None:
        ratio = data.ratio
        if ratio is None and self.target_policy is not None:
            ratio = targets.ratios(targets.bound_policy(self.target_policy, data), data, required=True)
        if ratio is not None and not ratio.any():
            raise InputError("Every ratio is 0: the data holds no action that the target policy would take.")
        return None if ratio is None or (ratio == 1).all() else ratio

    def _opened(self, supplied: dict[str, Any]) -> None:
        self.target_policy = supplied.get("target_policy", self.target_policy)
