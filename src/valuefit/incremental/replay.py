"""Experience replay (Lin 1992) around any incremental learner."""

import contextlib
import copy
from collections.abc import Callable, Iterator
from typing import Any, Self

from valuefit.approximators.networks.network import Network
from valuefit.approximators.weighted import WeightedModel
from valuefit.core import checks
from valuefit.core.errors import DivergenceError, InputError
from valuefit.core.transitions import Transitions
from valuefit.incremental.learner import Learner
from valuefit.incremental.replaying import Settings, replaying

_CAPACITY = 100_000
_STEPS = 500_000
_MOST_BATCH = 2**16
_DRAWS, _PASSES = 2_000_000, (20, 10_000)
"""By default a stored set gives so many draws, unless that takes fewer or more passes than these."""


class Replay(WeightedModel):
    """Learns as `learner` does, from transitions drawn again at random. The learner itself is left as it is.

    `learn`, `update` and `partial_fit` keep the last `capacity` transitions. Once `warmup` have come, they draw
    `batch_size` every `every` steps. `fit` keeps a whole set, and goes through it `passes` times, shuffled.
    A method with traces or returns is given whole episodes.

    A network takes one step for each batch, and values next states by a copy of itself that is renewed every
    `target_every` batches. So `Replay(QLearning(Network()))` is DQN (Mnih et al. 2015).
    """

    def __init__(
        self,
        learner: Any,
        capacity: int | None = None,
        batch_size: int = 32,
        *,
        every: int | None = None,
        warmup: int | None = None,
        target_every: int | None = None,
        passes: int | None = None,
        seed: int | None = None,
    ) -> None:
        self.learner = learner
        self.capacity = capacity
        self.batch_size = batch_size
        self.every = every
        self.warmup = warmup
        self.target_every = target_every
        self.passes = passes
        self.seed = seed

    def __getattr__(self, name: str) -> Any:
        """What was learned, such as `history_` and `steps_`."""
        if name.endswith("_") and not name.startswith("_") and "_run" in vars(self):
            return getattr(self._run, name)
        raise AttributeError(f"This Replay has no {name}.")

    usable_ = property(lambda self: self._run.usable_)  # type: ignore[assignment]

    @property
    def replayed_(self) -> int:
        """How many transitions have been drawn. `steps_` counts those that came in."""
        return self._run._memory.agent.steps

    def fit(self, data: Transitions) -> Self:
        """Start afresh, and replay a stored set."""
        if not isinstance(data, Transitions):
            raise InputError(f"Expected vf.Transitions, not a {type(data).__name__}.")
        rows = max(len(data), 1)
        passes = min(max(_DRAWS // rows, _PASSES[0]), _PASSES[1]) if self.passes is None else self.passes
        run, draws = self._new_run(rows), rows * checks.whole("passes", passes)
        try:
            with self._one_thread():
                run.fit_stored(data, draws)
        except (DivergenceError, KeyboardInterrupt):
            if hasattr(run, "_agent"):
                self._run = run
            raise
        self._run = run
        return self

    def partial_fit(self, data: Transitions) -> Self:
        """Go on with more data, replaying as it comes in."""
        with self._one_thread():
            self._going().partial_fit(data)
        return self

    def update(self, *transition: Any, **columns: Any) -> Self:
        """Go on with one transition, given as to the learner's `update`."""
        self._going().update(*transition, **columns)
        return self

    def learn(
        self, problem: Any, steps: int | None = None, *, callback: Callable[[Self], Any] | None = None, **options: Any
    ) -> Self:
        """Go on learning in a simulator, as the learner's `learn` does. The default is 500,000 steps."""
        run = self._going()
        unfinished = hasattr(run, "_agent") and (run.planned_ or 0) > run.steps_ and hasattr(run, "_explore")
        if steps is None and options.get("episodes") is None and not unfinished:
            steps = _STEPS
        with self._one_thread():
            run.learn(problem, steps, callback=callback and (lambda _: callback(self)), **options)
        return self

    def act(self, state: Any, **options: Any) -> Any:
        """As the learner's `act`, with `allowed` and `explore`."""
        return self._going().act(state, **options)

    def coded_values(self, rows: Any, allowed: Any = None) -> Any:
        return self._run.coded_values(rows, allowed)

    def coded_actions(self, rows: Any, allowed: Any = None) -> Any:
        return self._run.coded_actions(rows, allowed)

    def _coded_state_values(self, rows: Any, allowed: Any) -> Any:
        return self._run._coded_state_values(rows, allowed)

    def _store(self) -> Any:
        return self._run._store()

    def _checked(self, least: int = 1) -> Settings:
        if not isinstance(self.learner, Learner):
            raise InputError(f"Replay takes an incremental learner, such as vf.QLearning(), not {self.learner!r}.")
        if checks.whole("batch_size", self.batch_size) > _MOST_BATCH:
            raise InputError(f"batch_size must be at most {_MOST_BATCH:,}, not {self.batch_size!r}.")
        given = {
            name: None
            if getattr(self, name) is None
            else checks.whole(name, getattr(self, name), int(name != "warmup"))
            for name in ("capacity", "every", "warmup", "target_every")
        }
        return Settings(max(given.pop("capacity") or _CAPACITY, least), int(self.batch_size), **given)

    def _new_run(self, least: int = 1, **changes: Any) -> Any:
        settings = self._checked(least)
        seed = {} if self.seed is None else {"seed": self.seed}
        run = replaying(self.learner.__class__)(**self.learner.get_params() | seed | changes)
        run._settings = settings
        return run

    def _going(self) -> Any:
        """The run under way, or a new one that starts from whatever the learner has learned."""
        if not hasattr(vars(self).get("_run"), "_agent"):
            learned = hasattr(self.learner, "_agent")
            start = {"features": self.learner.features_, "initial_weights": self.learner.weights_} if learned else {}
            self._run = self._new_run(1, **start)
        return self._run

    @contextlib.contextmanager
    def _one_thread(self) -> Iterator[None]:
        """A mini-batch's products are too small to repay BLAS's threads."""
        if not isinstance(getattr(self.learner, "features", None), Network):
            yield
            return
        import scipy.linalg  # noqa: F401  (loads the library that is to be limited)
        from threadpoolctl import threadpool_limits

        with threadpool_limits(1, "blas"):
            yield

    def set_params(self, **parameters: Any) -> Self:
        """Change these arguments, or the learner's. Rates take effect at once; sizes at the next `fit`."""
        own = self.get_params()
        theirs = {name.removeprefix("learner__"): value for name, value in parameters.items() if name not in own}
        super().set_params(**{name: value for name, value in parameters.items() if name in own})
        if theirs:
            self.learner = copy.deepcopy(self.learner).set_params(**theirs)
        if "_run" in vars(self):
            settings = self._checked()
            self._run._settings.every, self._run._settings.warmup = settings.every, settings.warmup
            self._run._settings.target_every = settings.target_every
            self._run.set_params(**theirs)
        return self

    def __getstate__(self) -> dict[str, Any]:
        run = vars(self).get("_run")
        if run is None or not hasattr(run, "_agent"):
            return super().__getstate__()
        like = run._kind(**run.get_params())
        return super().__getstate__() | {"run": (like, dict(vars(run._settings)), run.__getstate__())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({name: value for name, value in state.items() if name != "run"})
        if "run" in state:
            like, settings, learned = state["run"]
            self._run = object.__new__(replaying(like.__class__))
            self._run._settings = Replay(like, **settings)._checked()
            self._run.__setstate__(learned)

    def _opened(self, supplied: dict[str, Any]) -> None:
        if "_run" in vars(self):
            self._run._opened(supplied)
