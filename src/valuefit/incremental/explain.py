"""Saying why a learner diverged, and finding growth that is too slow for the guard."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from valuefit.core.errors import DivergenceError, InputError
from valuefit.core.random import derive
from valuefit.core.transitions import Transitions
from valuefit.experience.collecting import Rollout
from valuefit.incremental import agent as codes
from valuefit.incremental.guard import GROWTH

_SUSPECT = 5.0
"""Values this many times past what can be explained call for a diagnosis."""
_MOST_ROWS = 300_000
_MOST_ACTIVE = 2000
_REHEARSED_STEPS = 10_000
"""These three keep an explanation to a few seconds."""


def divergence(learner: Any, data: Transitions | None) -> DivergenceError:
    """The error for a learner whose guard has tripped, on `data` if that is at hand."""
    return _error(learner, GROWTH, _diagnosis(learner, data))


def check_growth(learner: Any, experience: Callable[[], Transitions | None]) -> None:
    """Raise if values are well past what the rewards allow, and the data shows that they will go on growing.

    A stable set-up with a poor fixed point passes. The data is looked at once for each doubling of the values.
    """
    guard = learner._agent.guard
    if guard.record <= max(_SUSPECT * guard.explained, 2 * guard.examined) or not learner._follows_td():
        return
    if (data := experience()) is None or len(data) < 2:
        return
    examined, guard.examined = guard.examined, guard.record
    values = learner.coded_values(data.coded.state[-_MOST_ROWS:])
    if (growth := abs(values[np.isfinite(values)]).max() / guard.explained) <= _SUSPECT:
        guard.examined = guard.record / 1.5
        return
    if (found := _diagnosis(learner, data)) is not None and found.conclusive and found.eigenvalue > 0:
        guard.examined = examined
        raise _error(learner, growth, found)


def rehearsal(learner: Any, problem: Any) -> Transitions | None:
    """Fresh experience of a controller's present ε-greedy policy. An environment of the user's is left alone."""
    if not (problem.compiled and learner.features_.linear) or problem.masked:
        return None
    epsilon = learner._agent.explorer.epsilon.current

    def policy(state: Any) -> Any:
        chances = np.full(len(problem.actions), epsilon / len(problem.actions))
        chances[problem.actions.number(learner.act(state))] += 1 - epsilon
        return chances

    return Rollout(problem, policy, derive(learner.seed, 8)).record(_REHEARSED_STEPS)


def _diagnosis(learner: Any, data: Transitions | None) -> Any:
    """Of TD with the learner's features and policy. None where there is too little data, or too many features."""
    if data is None or len(data) < 2 or not learner.features_.linear or learner._agent.rule.pending():
        return None
    from valuefit.analysis import diagnosis

    settings, target = diagnosis.settings_of(learner), learner._agent.target
    if target == codes.SAMPLED:
        settings["policy"] = None
    # Rows spread over all the data would break its traces, so take whole stretches.
    kept = np.arange(len(data)) % max(len(data) // 30, 1) < _MOST_ROWS // 30
    try:
        evidence = diagnosis.evidence_in(data if kept.all() else data[kept], **settings)
        if target == codes.GREEDY and evidence.ratio is not None:
            evidence = dataclasses.replace(evidence, ratio=np.sign(evidence.ratio))
        return diagnosis.of_data(evidence, _MOST_ACTIVE)
    except InputError:
        return None


def _error(learner: Any, growth: float, found: Any) -> DivergenceError:
    step = learner._agent.steps + (growth == GROWTH)
    return DivergenceError(
        f"{type(learner).__name__} diverged at step {step:,}: its values grew to {growth:,.0f} times what the "
        f"rewards and the initial weights can explain.\n{_cause(learner, found)}\nThe last sound weights are kept.",
        step=step,
        diagnosis=found,
    )


def _cause(learner: Any, found: Any) -> str:
    agent, follows_td = learner._agent, learner._follows_td()
    step, adaptive = agent.step, agent.step_size.adaptive
    share = step.step_size * max(agent.even.norm, agent.odd.norm) if learner.features_.linear else 0.0
    if follows_td and found is not None and not found.stable and (found.conclusive or share <= 2):
        return f"{found.summary()}\n{found.advice()}"
    remedy = "Lower step_size" + ("." if adaptive else ", or leave it out so that it adapts.")
    if follows_td and found is not None and found.stable:
        remedy += f" TD is stable on this data at a step size of {found.safe_step_size:.3g}."
    if share > 2:
        return (
            f"The step size is too large: an update corrects {share:.3g} times its error, and past 2 that overshoots. "
            + remedy
        )
    if found is not None and follows_td and found.sensitive:
        return f"{found.warnings[0]}\n{found.advice()}"
    if found is not None and follows_td:
        return f"The expected update is stable, so the step size is too large for the traces or the ratios. {remedy}"
    return learner._likely_cause() + " " + remedy
