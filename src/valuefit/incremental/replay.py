"""Experience replay (Lin 1992) around any incremental learner."""

import contextlib
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from valuefit.approximators.networks.network import Network
from valuefit.approximators.stores.store import Store
from valuefit.approximators.weighted import WeightedModel
from valuefit.core import checks
from valuefit.core.archive import Entries, Saved
from valuefit.core.arrays import Flags, Floats, Ints, Matrix, States
from valuefit.core.errors import DivergenceError, InputError
from valuefit.core.executors import one_blas_thread
from valuefit.core.pacing import paced
from valuefit.core.transitions import Transitions
from valuefit.incremental.learner import IncrementalLearner
from valuefit.incremental.replay_buffer import ACTION, STARTS
from valuefit.incremental.replayers import Replayer, ReplaySettings
from valuefit.incremental.targets import Greedy
from valuefit.learning.learner import Callback, Learner
from valuefit.problems.lookup import ProblemLike

_STEPS = 500_000
_DRAWS, _PASSES = 2_000_000, (20, 10_000)
"""By default a stored set gives so many draws, unless that takes fewer or more passes than these."""


@dataclass(eq=False, repr=False)
class Replay(Learner, WeightedModel):
    """Learns as `learner` does, from transitions drawn again at random. The learner itself is left as it is.

    `learn`, `update` and `partial_fit` keep the last `capacity` transitions. Once `warmup` have come, they draw
    `batch_size` every `every` steps. `fit` keeps a whole set, and goes through it `passes` times, shuffled.
    A method with traces or returns is given whole episodes.

    A network takes one step for each batch, and values next states by a copy of itself that is renewed every
    `target_every` batches. So `Replay(QLearning(Network()))` is DQN (Mnih et al. 2015).
    """

    learner: IncrementalLearner
    capacity: int | None = None
    batch_size: int = 32
    _: KW_ONLY
    every: int | None = None
    warmup: int | None = None
    target_every: int | None = None
    passes: int | None = None
    seed: int | None = None

    fixed = ("capacity", "batch_size")

    def __getattr__(self, name: str) -> Any:
        """What was learned, such as `history_`. It is held by `learner_`, a copy of the learner that replay drives."""
        if name.endswith("_") and not name.startswith("_") and "learner_" in vars(self):
            return getattr(self.learner_, name)
        raise AttributeError(f"This Replay has no {name}.")

    usable_ = property(lambda self: self.learner_.usable_)  # type: ignore[assignment]
    steps_ = property(lambda self: self.learner_.steps_ if self._learned else 0)  # type: ignore[assignment]
    controls = property(lambda self: self.learner.controls)  # type: ignore[assignment]
    of_actions = property(lambda self: self.learner.of_actions)
    _learned = property(lambda self: hasattr(self, "states_"))

    @property
    def replayed_(self) -> int:
        """How many transitions have been drawn. `steps_` counts those that came in."""
        return self.learner_._agent.steps

    def fit(self, data: Transitions) -> Self:
        """Start afresh, and replay a stored set."""
        rows = max(len(data), 1) if isinstance(data, Transitions) else 1
        passes = min(max(_DRAWS // rows, _PASSES[0]), _PASSES[1]) if self.passes is None else self.passes
        with self._attempt(afresh=True), self._one_thread():
            self.learner_ = self._new_learner()
            settings: Any = self.learner_._replay
            settings.capacity, settings.draws = max(settings.capacity, rows), rows * checks.whole("passes", passes)
            try:
                self.learner_.partial_fit(data)
                self._go_through(data, settings.draws)
            except (DivergenceError, KeyboardInterrupt):
                self._commit()
                raise
            finally:
                settings.draws = self.learner_.planned_ = None
        return self

    def _go_through(self, data: Transitions, draws: int) -> None:
        learner: Any = self.learner_
        replayer: Replayer = learner._actor
        agent, buffer = replayer.agent, replayer.buffer
        learner._feeder().close()
        if isinstance(agent.target, Greedy) and not learner.features_.joint:
            # The values of actions with no data were never learned, so neither a target nor a choice may prefer them.
            usable = np.isin(range(agent.even.actions), buffer.numbers[: buffer.count, ACTION])
            masks = buffer.next_allowed[: buffer.count]
            masks[(masks & usable).any(axis=1)] &= usable
            learner.usable_ = None if usable.all() else usable
        agent.explorer.epsilon.advance(0)
        replayer.order = np.flatnonzero(buffer.numbers[: buffer.count, STARTS] + (not replayer.in_order))
        replay, end = replayer.bind("go_through", 0, nogil=True), draws + -draws % replayer.batch_size

        def advance(count: int) -> bool:
            replayer.reserve(replayer.even.columns)
            if not replay(min(count, (end - agent.steps) // replayer.batch_size)):
                learner._fail(lambda: data)
            return agent.steps < end

        try:
            paced(advance)
        finally:
            replayer.order = np.zeros(0, dtype=np.int64)
            learner._forget()
        learner._check_growth(lambda: data)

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
        self, problem: ProblemLike, steps: float | None = None, *, callback: Callback = None, **options: Any
    ) -> Self:
        """Go on learning in a simulator, as the learner's `learn` does. The default is 500,000 steps."""
        with self._alone(), self._one_thread():
            learner = self._going()
            unfinished = learner.controls and (learner.planned_ or 0) > learner.steps_
            if steps is None and options.get("episodes") is None and not unfinished:
                steps = _STEPS
            learner.learn(problem, steps, callback=callback and (lambda _: callback(self)), **options)
        return self

    def act(self, state: States, **options: Any) -> Any:
        """As the learner's `act`, with `allowed` and `explore`."""
        return (self.learner_ if self._learned else self._going()).act(state, **options)

    def coded_values(self, rows: Matrix, allowed: Flags | None = None) -> Floats:
        return self.learner_.coded_values(rows, allowed)

    def coded_actions(self, rows: Matrix, allowed: Flags | None = None) -> Ints:
        return self.learner_.coded_actions(rows, allowed)

    def _store(self) -> Store:
        return self.learner_._store()

    def _new_learner(self, **changes: Any) -> IncrementalLearner:
        if not isinstance(self.learner, IncrementalLearner):
            raise InputError(f"Replay takes an incremental learner, such as vf.QLearning(), not {self.learner!r}.")
        learner = self.learner._blank().set_params(**changes | ({} if self.seed is None else {"seed": self.seed}))
        learner._replay = ReplaySettings.checked(self.get_params())
        return learner

    def _going(self) -> IncrementalLearner:
        """The run under way, or a new one that starts from whatever the learner has learned."""
        if not self._learned:
            given = self.learner
            start = (
                {"features": given.features_, "initial_weights": given.weights_} if hasattr(given, "states_") else {}
            )
            self.learner_ = self._new_learner(**start)
        self._check_can_go_on()
        return self.learner_

    def _one_thread(self) -> contextlib.AbstractContextManager[object]:
        """A mini-batch's products are too small to repay BLAS's threads."""
        if not isinstance(getattr(self.learner, "features", None), Network):
            return contextlib.nullcontext()
        import scipy.linalg  # noqa: F401  (loads the library that is to be limited)

        return one_blas_thread()

    def set_params(self, **parameters: Any) -> Self:
        """Change these arguments, or the learner's. Rates take effect at once. Other sizes need a new `fit`."""
        own = self.get_params()
        theirs = {name.removeprefix("learner__"): value for name, value in parameters.items() if name not in own}
        mine = {name: value for name, value in parameters.items() if name in own}
        super().set_params(**mine, **{f"learner__{name}": value for name, value in theirs.items()})
        if self._learned and (settings := self.learner_._replay) is not None:
            rates = ReplaySettings.checked(self.get_params())
            settings.every, settings.warmup, settings.target_every = rates.every, rates.warmup, rates.target_every
            self.learner_.set_params(**(self.learner.get_params() if "learner" in mine else theirs))
        return self

    def __getstate__(self) -> Entries:
        return {name: value for name, value in super().__getstate__().items() if self._learned or name != "learner_"}

    _entries, _restore = Saved._entries, Saved._restore
