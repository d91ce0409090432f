"""A controller's run in a simulator, from choosing features to keeping its place for the next run."""

from collections.abc import Callable
from typing import Any

import numpy as np

from valuefit.core.errors import InputError
from valuefit.core.pacing import paced
from valuefit.core.random import derive
from valuefit.experience.collecting import UNLIMITED, Rollout, counts
from valuefit.features.defaults import as_features, fits_a_table
from valuefit.incremental import agent as codes
from valuefit.incremental import defaults
from valuefit.incremental.drivers import Trainer
from valuefit.problems.lookup import as_problem
from valuefit.problems.problem import Problem

_WORTH_SPECIALISING = 50_000
"""From this many steps, the simulator and the features are inlined, and sizes become constants."""


def train(learner: Any, source: Any, steps: Any, episodes: Any, callback: Callable[[Any], Any] | None) -> None:
    problem = as_problem(source)
    trainer, end, _ = prepare(learner, problem, *counts(steps, episodes))
    _run(learner, problem, trainer, end, callback)


def prepare(learner: Any, problem: Problem, steps: int, episodes: int) -> tuple[Trainer, int, int]:
    """A trainer that is ready to run, the step count at which it is to end, and the length of any survey."""
    surveyed = 0 if hasattr(learner, "_agent") else _begin(learner, problem, steps)
    _check_match(learner, problem)
    agent = learner._agent
    if steps == episodes == UNLIMITED:
        unfinished = (learner.planned_ or 0) - agent.steps
        steps = unfinished if unfinished > 0 else defaults.budget(learner.features_, problem.compiled)
    # The survey counts against the budget, unless the run is too short to spare it.
    agent.steps += surveyed if steps >= 2 * surveyed else 0
    end = agent.steps + steps - (surveyed if steps >= 2 * surveyed else 0)
    learner.planned_ = None if steps == UNLIMITED else end
    try:
        learner._resume()
    except InputError:
        if surveyed:
            learner._reset()
        raise
    trainer = _trainer(learner, problem)
    trainer.episodes_left = episodes
    if steps == UNLIMITED and problem.horizon is None:
        trainer.world.horizon = problem.longest_episode
    return trainer, end, surveyed


def bound(learner: Any, problem: Problem, trainer: Trainer, steps: int) -> Callable[[int], bool]:
    """The trainer's compiled loop, in the form that suits so many steps."""
    specialise = learner.features_.sparse and problem.compiled and steps >= _WORTH_SPECIALISING
    return trainer.bind("train", 0, specialise=specialise, nogil=problem.compiled)


def _begin(learner: Any, problem: Problem, steps: int) -> int:
    """Settle the learner's features, after a walk at random if they need ranges. Give that walk's length."""
    features = problem.features() if learner.features is None else as_features(learner.features)
    needed = not fits_a_table(problem.states) if features is None else features.needs_sample(problem.states)
    sample, surveyed = None, 0
    if needed or (features is not None and any(each.probed for each in features.members())):
        surveyed = defaults.survey_steps(None if steps == UNLIMITED else steps) if needed else 8
        walk = Rollout(problem, None, derive(learner.seed, 4)).record(surveyed).coded
        sample = np.concatenate([walk.state, walk.next_state[-1:]])
    discount = defaults.DISCOUNT if problem.discount is None else problem.discount
    learner._begin_safely(problem.states, problem.actions, problem.costs, sample, discount, features)
    return surveyed if needed else 0


def _check_match(learner: Any, problem: Problem) -> None:
    for what, mine, theirs in (
        ("columns in a state", learner.states_.dimension, problem.states.dimension),
        ("actions", learner.actions_.values.tolist(), problem.actions.values.tolist()),
        ("costs in place of rewards", learner.costs_, problem.costs),
        ("labels for states", learner.states_.labels, problem.states.labels),
        ("columns for its features", learner.features_.columns, problem.states.dimension),
    ):
        if mine != theirs:
            if not learner.steps_:
                learner._reset()
            raise InputError(f"The model and the problem differ in their {what}: {mine} and {theirs}.")


def _trainer(learner: Any, problem: Problem) -> Trainer:
    """A compiled problem goes on from where the last run left it, if that was in the same problem."""
    agent, place = learner._agent, learner.world_
    world = problem.world(derive(learner.seed, 5, agent.steps))
    trainer = Trainer(agent=agent, world=world, action=codes.NONE)
    if (
        problem.compiled
        and place is not None
        and place["problem"] == repr(problem)
        and len(place["state"]) == problem.state_size
    ):
        world.scene.state[:], world.scene.random.counter = place["state"], place["random"]
        world.running, world.length, world.total = place["running"], place["length"], place["total"]
        trainer.action = min(place["action"], len(problem.actions) - 1)
    elif learner._replayer.holding and not learner._close(learner._replayer):
        learner._fail()
    world.steps, learner.episode_ = agent.steps, None
    if problem.masked:
        agent.even.masked = agent.odd.masked = True
    return trainer


def _run(learner: Any, problem: Problem, trainer: Trainer, end: int, callback: Callable[[Any], Any] | None) -> None:
    agent, world, scene = trainer.agent, trainer.world, trainer.world.scene
    run = bound(learner, problem, trainer, end - agent.steps)

    def advance(count: int) -> bool:
        agent.rule.reserve(agent.even.columns)
        sound = run(min(count, end - agent.steps))
        learner.history_.take(world)
        learner._forget()
        learner.world_ = None if not (sound and problem.compiled) else {
            "problem": repr(problem), "state": scene.state.copy(), "random": scene.random.counter,
            "running": world.running, "length": world.length, "total": world.total, "action": trainer.action,
        }  # fmt: skip
        if not sound:
            problem.check(world)
            learner._fail()
        stopped = callback is not None and callback(learner)
        return agent.steps < end and trainer.episodes_left > 0 and not stopped

    paced(advance, first=1024 if problem.compiled else 1)
