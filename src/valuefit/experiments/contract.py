"""What every learner promises, as checks that anyone can run on a new one."""

import contextlib
import copy
import itertools
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import valuefit as vf
from valuefit.core.errors import DivergenceError, InputError
from valuefit.core.parameters import parameters_of
from valuefit.core.transitions import Transitions
from valuefit.incremental.learner import IncrementalLearner
from valuefit.learning.learner import Learner

_ROWS, _CUTS, _STEPS = 120, (0, 7, 37, 38, 90, 120), 20_000


def check_learner(learner: type[Learner] | Learner) -> None:
    """Raise an `InputError` that names the first promise which a learner, or its class, breaks.

    The learner is tried on random transitions between points of the unit square, with 3 actions, or in a small
    simulator if it takes no data. Features, a discount and a seed are supplied where it has none. It is left as it is.
    """
    kind = learner if isinstance(learner, type) else type(learner)
    if not issubclass(kind, Learner):
        raise InputError(f"check_learner takes a subclass of one of valuefit's learners, not {kind.__name__}.")
    if not _keeps_its_arguments(kind):
        raise InputError(f"{kind.__name__} breaks this promise: {_keeps_its_arguments.__doc__}")
    trial = _Trial(_completed(learner))
    for check in _CHECKS:
        try:
            kept = check(trial)
        except (InputError, DivergenceError) as error:
            raise InputError(f"{kind.__name__} fails this check: {check.__doc__}\n{error}") from None
        if not kept:
            raise InputError(f"{kind.__name__} breaks this promise: {check.__doc__}")


def stream(seed: int, rows: int = _ROWS, scale: float = 1.0, signal: str = "reward") -> Transitions:
    """Episodes in the unit square that end, are cut, or jump."""
    random = np.random.default_rng(seed)
    points, actions = random.random((rows + 1, 2)), np.append(random.permutation(np.arange(rows) % 3), 0)
    return Transitions(
        state=np.where(random.random((rows, 1)) < 0.03, 0.5, points[:-1]),
        next_state=points[1:],
        action=actions[:-1],
        next_action=actions[1:],
        terminated=random.random(rows) < 0.05,
        truncated=random.random(rows) < 0.05,
        actions=3,
        **{signal: scale * random.normal(size=rows)},  # type: ignore[arg-type]
    )


def _completed(learner: Any) -> Any:
    """An unlearned copy, with the arguments that the checks need."""
    if learner is vf.Replay:
        learner = vf.Replay(vf.QLearning(), passes=2)
    learner = learner() if isinstance(learner, type) else copy.deepcopy(learner._blank())
    given, needed = learner.get_params(), dict[str, Any](seed=1)
    if isinstance(learner, vf.Replay):
        learner.set_params(learner=_completed(learner.learner))
    elif hasattr(learner, "fit"):
        tiled = isinstance(learner, IncrementalLearner)
        needed |= {"discount": 0.9 if tiled else 0.5, "actions": 3}
        if given.get("regressor") is None:
            needed["features"] = vf.features.Tiles(3, 2, 0, 1) if tiled else vf.features.Fourier(1, 0, 1)
    return learner.set_params(**{name: value for name, value in needed.items() if given.get(name, 0) is None})


class _Trial:
    def __init__(self, learner: Any) -> None:
        self.learner, self.data = learner, stream(0)
        self.problem = vf.problems.Tetris(5) if isinstance(learner, vf.TetrisValueIteration) else vf.problems.CartPole()
        self.takes_data = hasattr(learner, "fit")
        self.streams = hasattr(learner, "update") and not isinstance(learner, vf.LSPI)
        self.states = self.data.state[:20] if self.takes_data else vf.collect(self.problem, 20, seed=0).state

    def blank(self, **changes: Any) -> Any:
        return self.learner._blank().set_params(**changes)

    def taught(self, learner: Any, data: Transitions | None = None) -> Any:
        data = self.data if data is None else data
        if not self.takes_data:
            return learner.learn(self.problem, _STEPS)
        return learner.fit(data.state, data.reward) if isinstance(learner, vf.Descent) else learner.fit(data)

    def agree(self, *models: Any) -> bool:
        first, *others = (model.state_values(self.states) for model in models)
        return all(np.allclose(each, first, rtol=1e-9, atol=1e-9) for each in others)

    def reopened(self, model: Any) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            model.save(path := Path(folder) / "model.vf")
            return vf.load(path, **getattr(model, "learner", model).get_params())


def _keeps_its_arguments(kind: Any) -> bool:
    """The constructor keeps each argument, unchanged, in an attribute of the same name."""
    given = {name: 0.001 * (place + 1) for place, name in enumerate(parameters_of(kind))}
    made = kind(**given)
    return all(getattr(made, name, None) is value for name, value in given.items())


def _learns(trial: _Trial) -> bool:
    """It learns finite values that differ between states, and leaves its arguments as they were."""
    values = (model := trial.taught(trial.blank())).state_values(trial.states)
    return bool(np.isfinite(values).all() and np.ptp(values) > 0) and repr(model) == repr(trial.learner)


def _repeats(trial: _Trial) -> bool:
    """The same seed gives the same model, and fit starts afresh."""
    used = trial.taught(trial.blank(), stream(1)) if trial.takes_data else trial.blank()
    return trial.agree(trial.taught(trial.blank()), trial.taught(used))


def _is_saved(trial: _Trial) -> bool:
    """A saved or copied model has the same class, arguments and values."""
    twins = trial.reopened(model := trial.taught(trial.blank())), copy.deepcopy(model)
    return trial.agree(model, *twins) and all(type(twin) is type(model) and repr(twin) == repr(model) for twin in twins)


def _takes_costs(trial: _Trial) -> bool:
    """Costs are rewards with the sign turned."""
    if not trial.takes_data or isinstance(trial.learner, vf.Descent):
        return True
    rewards, costs = trial.taught(trial.blank()), trial.taught(trial.blank(), stream(0, scale=-1, signal="cost"))
    mirrored = getattr(rewards.features_, "linear", True) and getattr(rewards, "initial_weights", None) is None
    return not mirrored or np.allclose(rewards.state_values(trial.states), -costs.state_values(trial.states))


def _refuses(trial: _Trial) -> bool:
    """Bad input raises InputError, and leaves the model as it was."""
    twin = copy.deepcopy(model := trial.taught(trial.blank()))
    calls: list[Callable[[], object]] = [
        lambda: trial.blank().state_values(trial.states),
        lambda: model.state_values(np.full(np.shape(trial.states), np.nan)),
        lambda: model.state_values(np.zeros((1, 99))),
        lambda: model.fit(None) if trial.takes_data else model.learn(None),
    ]
    for call in calls:
        with contextlib.suppress(InputError):
            call()
            return False
    return trial.agree(model, twin)


def _streams(trial: _Trial) -> bool:
    """One batch, any split of it with saves between, and single updates all give the same model."""
    if not trial.streams:
        return True
    data, parts, singly = trial.data, trial.blank(), trial.blank()
    for start, stop in itertools.pairwise(_CUTS):
        parts = trial.reopened(parts.partial_fit(data[start:stop]))
    columns = data.state, data.action, data.reward, data.next_state, data.terminated, data.truncated, data.next_action
    for *transition, next_action in zip(*columns, strict=True):
        singly.update(*transition, next_action=next_action).state_values(trial.states)
    return trial.agree(trial.blank().partial_fit(data), parts, singly)


def _never_overflows(trial: _Trial) -> bool:
    """At any step size it gives finite values, or raises DivergenceError."""
    for step_size in (3.0, 1e300) if "step_size" in trial.learner.get_params() else ():
        with contextlib.suppress(DivergenceError):
            if not np.isfinite(trial.taught(trial.blank(step_size=step_size)).state_values(trial.states)).all():
                return False
    return True


_CHECKS: tuple[Callable[[Any], bool], ...] = (
    _learns,
    _repeats,
    _is_saved,
    _takes_costs,
    _refuses,
    _streams,
    _never_overflows,
)
