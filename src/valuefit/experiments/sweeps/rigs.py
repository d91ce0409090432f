"""Rigs: an incremental learner that is built once, and restarted for each run of a sweep."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from valuefit.core.arrays import Floats, Ints
from valuefit.core.errors import DivergenceError
from valuefit.core.random import derive
from valuefit.core.transitions import Transitions
from valuefit.experience.collecting import UNLIMITED, Rollout
from valuefit.experience.history import History
from valuefit.experiments.sweeps.probes import Course, Probe
from valuefit.experiments.sweeps.study import RATES, Plan, Setting
from valuefit.incremental.drivers import Feed
from valuefit.incremental.feeds import make_feed
from valuefit.learning.task import Task
from valuefit.problems.problem import Problem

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
    """For control, where each run is a call of `learn`."""

    def __init__(self, plan: Plan, problem: Problem, setting: Setting, seed: int, total_steps: int) -> None:
        self.plan, self.problem, self.setting, self.seed = plan, problem, setting, seed
        self.learner = setting.learner(seed)
        self.learner._steps_to_come = max(total_steps, 1)
        self.surveyed: bool = self.learner._needs_survey(problem)
        """Whether the features are fitted to what this seed happens to see."""

    def can_turn_to(self, setting: Setting, seed: int) -> bool:
        return setting.build == self.setting.build and (seed == self.seed or not self.surveyed)

    def turn_to(self, setting: Setting, seed: int) -> None:
        """Become the rig that would be built for that setting and seed."""
        if setting is not self.setting:
            self.retune(setting)
        self.seed = seed
        self.learner._restart(seed)

    def retune(self, setting: Setting) -> None:
        self.setting = setting
        self.learner.set_params(**{name: setting.parameters[name] for name in RATES if name in setting.parameters})

    def run(self, stop: Callable[[Any], object]) -> Run | None:
        """Make the run, unless `stop` ends it early. None if it is too long for a rig."""
        learner, plan = self.learner, self.plan
        try:
            learner.learn(self.problem, plan.steps, episodes=plan.episodes, callback=stop)
            run = Run(learner, learner.steps_, unfinished=learner.open_return_)
        except DivergenceError as error:
            run = Run(learner, error.step or 0, diverged=True)
        history = learner.history_
        run.places, run.values = history.ended_at if plan.steps else np.arange(1, len(history) + 1), history.returns
        return run


class PredictionRig(Rig):
    """What is seen does not depend on what is learned, so each seed's transitions are recorded once.

    The error is measured in compiled code, between the rows.
    """

    def __init__(self, plan: Plan, problem: Problem, setting: Setting, seed: int, probe: Callable[..., Probe]) -> None:
        super().__init__(plan, problem, setting, seed, 1)
        learner, (data, history) = self.learner, self._record(seed)
        sample = data.coded.state[: learner.steps_at_once]
        learner._settle(Task(problem.states, problem.actions, problem.costs, sample, problem=problem))
        self._probe, self._first, self._kept = probe(learner), data, 0
        learner.features_.check(self._probe.states)
        self._feeds = {seed: self._feed_of(data, history)}
        self._course: Course | None = None

    def _record(self, seed: int) -> tuple[Transitions, History]:
        plan, problem = self.plan, self.problem
        cap = None if plan.steps or problem.horizon else problem.longest_episode
        rollout = Rollout(problem, None, derive(seed, 3, 0), cap)
        steps = min(plan.steps or UNLIMITED, _MOST_RECORDED // problem.states.dimension)
        return rollout.record(steps, plan.episodes or UNLIMITED), rollout.history

    def _feed_of(self, data: Transitions, history: History) -> tuple[Feed, Ints, History] | None:
        plan, learner = self.plan, self.learner
        if len(data) != plan.steps and len(history) != plan.episodes:
            return None
        data = learner._coder()(data)
        self._kept += data.coded.state.size
        stops = plan.marks if plan.steps else history.ended_at[plan.marks - 1]
        return (
            make_feed(data, learner._columns(data), slice(None), learner.features_, learner.of_actions, 0),
            stops,
            history,
        )

    def run(self, stop: Callable[[Any], object]) -> Run | None:
        learner, marks, fresh = self.learner, self.plan.marks, self.seed not in self._feeds
        if (fed := self._feed_of(*self._record(self.seed)) if fresh else self._feeds[self.seed]) is None:
            return None
        if self._kept <= _MOST_RECORDED:
            self._feeds[self.seed] = fed
        (feed, stops, learner.history_), learner.planned_, features = fed, self.plan.steps, learner.features_
        learner._prepare_for(self._first)
        if (course := self._course) is None or course.feeder is not learner._feeder():
            self._course = course = Course.of(learner._feeder(), learner._greedy(), self._probe, len(marks))
            self._follow = course.bind("follow", feed, stops, 0, nogil=True)
        rows = max(_NUMBERS_A_SLICE // ((features.width_ if features.linear else 10**4) * features.actions_), 64)
        feed.position = course.point = 0
        try:
            while course.point < len(marks) and (feed.position == 0 or not stop(learner)):
                learner._actor.reserve(feed.state.shape[1])
                if not self._follow(feed.address, stops, feed.position + rows):
                    learner._fail()
        except DivergenceError as error:
            return Run(learner, error.step or 0, True, marks[: course.point], course.errors[: course.point].copy())
        return Run(learner, learner.steps_, False, marks, course.errors.copy())
