"""Rigs: an incremental learner and its world, built once and rewound for each run.

A rig calls the same compiled loops as `learn`, and gives the same weights for the same seed. This is the one file of
the sweeps that knows a learner's insides.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from valuefit.approximators.greedy import Query
from valuefit.approximators.stores.sparse import SparseStore
from valuefit.core.arrays import Floats, Ints
from valuefit.core.errors import DivergenceError
from valuefit.core.jit.parts import Part
from valuefit.core.random import derive
from valuefit.experience.collecting import UNLIMITED, Rollout, counts
from valuefit.experience.history import History
from valuefit.experiments.sweeps.probes import Course, Probe
from valuefit.experiments.sweeps.rewinding import Rewinder, same
from valuefit.experiments.sweeps.study import RATES, Plan, Setting
from valuefit.features import defaults
from valuefit.incremental import agent as codes
from valuefit.incremental import explain, prediction, training
from valuefit.incremental.drivers import Feed
from valuefit.incremental.feeds import make_feed
from valuefit.incremental.rules import Rule
from valuefit.problems.problem import Problem

_derived = functools.lru_cache(2**15)(derive)
_NUMBERS_A_SLICE = 2**24
"""About how many weights a compiled call may touch before it returns to hear of an interruption."""
_MOST_RECORDED = 2**22
"""How many numbers of state a prediction rig keeps, for one run and for all its seeds together."""
NO_PLACES, NO_VALUES = np.zeros(0, dtype=np.int64), np.zeros(0)


@dataclasses.dataclass(slots=True)
class Run:
    """`values` make the curve: returns or errors, each at a place counted in steps or episodes."""

    model: Any
    steps: int
    diverged: bool = False
    places: Ints = dataclasses.field(default_factory=lambda: NO_PLACES)
    values: Floats = dataclasses.field(default_factory=lambda: NO_VALUES)
    unfinished: float = math.nan
    """The return so far of the episode under way."""


class Rig:
    """A subclass builds `learner` and `root`, the part that holds all that a run changes."""

    learner: Any
    root: Part
    surveyed: bool
    """Whether the features were fitted to what this seed happened to see."""
    any_seed = False
    """Whether reseeding is known to be all that another seed needs."""

    def __init__(self, setting: Setting, seed: int) -> None:
        self.setting, self.seed, self.learner = setting, seed, setting.learner(seed)
        self._rewinder: Rewinder | None = None

    def run(self, heed: Callable[[], None]) -> Run | None:
        """Make the run, calling `heed` now and then. None if it is too long for a rig."""
        raise NotImplementedError

    def _reseed(self, seed: int) -> None:
        self.seed = self.learner.seed = seed
        self._random.counter = _derived(seed, 2)

    def _built(self, scratch: tuple[np.ndarray, ...] = ()) -> None:
        features, self._agent = self.learner.features_, self.learner._agent
        self._random, self._scratch = self._agent.explorer.random, scratch
        self._lazy = isinstance(self._agent.store, SparseStore)
        self._grows = type(self._agent.rule).reserve is not Rule.reserve
        self._slice = max(_NUMBERS_A_SLICE // ((features.width_ if features.linear else 10**4) * features.actions_), 64)
        self._make_room()

    def compare_with(self, twin: "Rig") -> None:
        """Settle `any_seed`, by a rig that was built for another seed."""
        seed = self.seed
        self._reseed(twin.seed)
        self.any_seed = same(self.root.snapshot(), twin.root.snapshot())
        self._reseed(seed)

    def remember(self) -> None:
        """Get ready for other runs, before the first."""
        store = self._agent.store
        self._rewinder = Rewinder(self.root, self._scratch + ((store.trace, store.live) if self._lazy else ()))

    def can_turn_to(self, setting: Setting, seed: int) -> bool:
        return setting.build == self.setting.build and (self.any_seed or seed == self.seed)

    def turn_to(self, setting: Setting, seed: int) -> None:
        """Become the rig that would be built for that setting and seed."""
        assert self._rewinder is not None
        if self._lazy:  # only a few entries of a large trace are ever live
            store = self._agent.store
            store.trace[store.live[: store.live_count]] = 0.0
        self._rewinder.rewind()
        if setting is not self.setting:
            self.retune(setting)
            self._rewinder.note_numbers()
        if self.any_seed:
            self._reseed(seed)

    def retune(self, setting: Setting) -> None:
        self.setting = setting
        vars(self.learner).update({name: setting.parameters[name] for name in RATES if name in setting.parameters})
        self.learner._resume()

    def _make_room(self) -> None:
        if self._grows:
            self._agent.rule.reserve(self._agent.even.columns)
            if self._rewinder is not None:
                self._rewinder.note_room(self._agent.rule)

    def _failed(self, places: Ints, values: Floats) -> Run:
        """Divergence is an outcome. Any other fault is raised."""
        if self._agent.fault != codes.DIVERGED:
            self.learner._fail()
        return Run(self.learner, self._agent.steps + 1, True, places, values)


class ControlRig(Rig):
    def __init__(self, plan: Plan, problem: Problem, setting: Setting, seed: int, total_steps: int) -> None:
        super().__init__(setting, seed)
        self._problem, self._by_episode, self._total_steps = problem, plan.steps is None, total_steps
        self._trainer, self._end, survey = training.prepare(self.learner, problem, *counts(plan.steps, plan.episodes))
        self.root, self.surveyed, self._world = self._trainer, survey > 0, self._trainer.world
        world = self._world
        self._notes = world.returns, world.lengths, world.ended_at, world.terminated
        self._world_random = world.scene.random
        self._built(self._notes)
        self._off_policy = self._agent.target == codes.GREEDY

    @functools.cached_property
    def _train(self) -> Any:
        return training.bound(self.learner, self._problem, self._trainer, self._total_steps)

    def _reseed(self, seed: int) -> None:
        super()._reseed(seed)
        self._world_random.counter = _derived(seed, 5, 0)

    def run(self, heed: Callable[[], None]) -> Run:
        agent, world, history = self._agent, self._world, None
        longest = self._slice if self._problem.compiled else 64
        while sound := self._train(min(longest, self._end - agent.steps)):
            if agent.steps >= self._end or not self._trainer.episodes_left:
                break
            history = History() if history is None else history
            history.take(world)
            self._make_room()
            heed()
        if history is None:  # the usual case in a short run, where a History would cost as much as the rest
            returns, ended_at = self._notes[0][: world.finished].copy(), self._notes[2][: world.finished].copy()
        else:
            history.take(world)
            returns, ended_at = history.returns, history.ended_at
        self._history = history
        places = np.arange(1, len(returns) + 1) if self._by_episode else ended_at
        if not sound:
            self._problem.check(world)
            return self._failed(places, returns)
        return Run(self.learner, agent.steps, self._off_policy and self._growing(), places, returns, world.total)

    def _growing(self) -> bool:
        """Whether values are diverging too slowly for the guard, as only learning off-policy can."""
        try:
            explain.check_growth(self.learner, lambda: explain.rehearsal(self.learner, self._problem))
        except DivergenceError:
            return True
        return False

    def settle(self) -> None:
        """Leave the learner as `learn` would, for a score that reads it."""
        self.learner.history_ = History() if self._history is None else self._history
        self.learner.history_.take(self._world)
        self.learner._forget()


class PredictionRig(Rig):
    """What is seen does not depend on what is learned, so each seed's transitions are recorded once."""

    def __init__(self, plan: Plan, problem: Problem, setting: Setting, seed: int, probe: Callable[..., Probe]) -> None:
        super().__init__(setting, seed)
        self._plan, self._problem, learner = plan, problem, self.learner
        self._feeds: dict[int, tuple[Feed, Ints, History] | None] = {}
        self._kept = 0
        data, history = self._record(seed)
        sample = data.coded.state[: prediction._STEPS_A_PIECE]
        learner._begin_safely(problem.states, problem.actions, problem.costs, sample, problem.discount)
        learner.planned_ = plan.steps
        learner.planned_ = learner._open_ended()
        learner._resume()
        if problem.masked:
            learner._agent.even.masked = learner._agent.odd.masked = True
        given, space = learner.features, problem.states
        self.surveyed = (
            not defaults.fits_a_table(space) if given is None else defaults.as_features(given).needs_sample(space)
        )
        self._feeds[seed] = self._feed_of(data, history)
        asked, outputs = probe(learner), learner.features_.actions_
        learner.features_.check(asked.states)
        query = Query(
            states=asked.states,
            allowed=np.zeros((0, outputs), dtype=bool),
            values=np.zeros((len(asked.states), outputs)),
            actions=np.zeros(len(asked.states), dtype=np.int64),
        )
        self._errors = np.zeros(len(plan.marks))
        self._course = Course(
            replayer=learner._replayer, greedy=learner._greedy(), query=query, probe=asked, errors=self._errors
        )
        self.root, self._follow = learner._replayer, None
        self._built()

    def _record(self, seed: int) -> tuple[Any, History]:
        plan, problem = self._plan, self._problem
        cap = None if plan.steps or problem.horizon else problem.longest_episode
        rollout = Rollout(problem, None, derive(seed, 3, 0), cap)
        steps = min(plan.steps or UNLIMITED, _MOST_RECORDED // problem.states.dimension)
        return rollout.record(steps, plan.episodes or UNLIMITED), rollout.history

    def _feed_of(self, data: Any, history: History) -> tuple[Feed, Ints, History] | None:
        plan, learner = self._plan, self.learner
        if len(data) != plan.steps and len(history) != plan.episodes:
            return None
        data = learner._accepted(data)
        self._kept += data.coded.state.size
        stops = plan.marks if plan.steps else history.ended_at[plan.marks - 1]
        return make_feed(learner, data, learner._columns(data), slice(None)), stops, history

    def run(self, heed: Callable[[], None]) -> Run | None:
        fresh = self.seed not in self._feeds
        fed = self._feed_of(*self._record(self.seed)) if fresh else self._feeds[self.seed]
        if fed is None:
            return None
        if fresh and self._kept <= _MOST_RECORDED:
            self._feeds[self.seed] = fed
        (feed, stops, self._history), course, marks = fed, self._course, self._plan.marks
        follow = self._follow = self._follow or course.bind("follow", feed, stops, 0, nogil=True)
        feed.position = course.point = 0
        while follow(feed.address, stops, feed.position + self._slice):
            if course.point == len(marks):
                return Run(self.learner, self._agent.steps, False, marks, self._errors.copy())
            self._make_room()
            heed()
        return self._failed(marks[: course.point], self._errors[: course.point].copy())

    def settle(self) -> None:
        self.learner.history_ = self._history
        self.learner._forget()
