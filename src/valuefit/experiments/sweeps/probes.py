"""Measuring the error of predicted values: against the true ones where they are known, and else against returns."""

import math

import numpy as np

from valuefit.analysis.finite_mdp import FiniteMDP
from valuefit.approximators.greedy import Greedy, Query
from valuefit.approximators.model import Model
from valuefit.core.arrays import Floats, Ints
from valuefit.core.errors import InputError
from valuefit.core.jit.parts import Part
from valuefit.core.transitions import Transitions
from valuefit.experience.collecting import collect
from valuefit.incremental.drivers import Feed, Feeder
from valuefit.problems.problem import Problem

_STEPS_FOR_RETURNS = 100_000
_STATES_IN_A_PROBLEM = 500
_STATES_IN_A_LOG = 20_000
_SEPARATE_FROM_TRAINING = 2**62


class Probe(Part):
    """State i should be worth `target[i]` + `weight[i]` × the value of state `last[i]`, which closes a cut episode.

    States past those with targets are there only to close episodes. Values are those of rewards.
    """

    states: Floats
    action: Ints
    target: Floats
    weight: Floats
    last: Ints

    def error(self, values: Floats) -> float:
        """The root mean square error of values with a row for each state, and a column for each action or just one."""
        total, by_action = 0.0, values.shape[1] > 1
        for i in range(len(self.target)):
            j = self.last[i]
            closing = self.weight[i] * values[j, self.action[j] * by_action]
            total += (values[i, self.action[i] * by_action] - self.target[i] - closing) ** 2
        return math.sqrt(total / len(self.target))


def _exact(states: Ints, actions: Ints, values: Floats, problem: Problem) -> Probe:
    rows, target = problem.states.low + states[:, None], -values if problem.costs else values
    return Probe(states=rows, action=actions, target=target, weight=np.zeros(len(rows)), last=np.zeros_like(actions))


def probe_of_problem(problem: Problem, discount: float, of_actions: bool) -> Probe:
    """For the policy that takes uniform actions."""
    if isinstance(problem, FiniteMDP):
        values = problem.action_values(None, discount) if of_actions else problem.state_values(None, discount)[:, None]
        states, actions = map(np.ascontiguousarray, np.nonzero(np.isfinite(values) & ~problem.terminal[:, None]))
        return _exact(states, actions, values[states, actions], problem)
    if hasattr(problem, "true_values") and discount == problem.discount and len(problem.actions) == 1:
        values = np.array(problem.true_values(), dtype=float)
        return _exact(np.arange(len(values)), np.zeros(len(values), dtype=np.int64), values, problem)
    data = collect(problem, _STEPS_FOR_RETURNS if problem.compiled else 10_000, seed=_SEPARATE_FROM_TRAINING)
    return probe_of_returns(data, discount, _STATES_IN_A_PROBLEM)


def probe_of_returns(data: Transitions, discount: float, most: int = _STATES_IN_A_LOG) -> Probe:
    """Up to `most` evenly spaced rows, each with the discounted return that followed it."""
    from scipy.signal import lfilter

    ends = data.ends()
    cut = ends & ~data.terminated
    if not len(known := np.flatnonzero(~cut)):
        raise InputError("No episode is long enough to give a return to measure the error by. Give a score function.")
    rows = known[:: -(-len(known) // most)]
    last = np.flatnonzero(ends)[np.cumsum(ends)[rows] - ends[rows]]
    # Sums run on through the ends of episodes, so what lies beyond each end is taken off again.
    onward = np.append(lfilter([1.0], [1.0, -discount], data.reward[::-1])[::-1], 0.0)
    beyond = last + ~cut[last]
    reach = discount ** (beyond - rows).astype(float)
    closing, place = np.unique(last, return_inverse=True)
    asked = np.concatenate([rows, closing])
    states = data.coded.state[asked]
    return Probe(
        states=np.ascontiguousarray(states.toarray() if hasattr(states, "toarray") else states),
        action=np.zeros(len(asked), dtype=np.int64) if data.coded.action is None else data.coded.action[asked],
        target=onward[rows] - reach * onward[beyond],
        weight=reach * cut[last],
        last=len(rows) + place,
    )


def error_of(model: Model, probe: Probe) -> float:
    return probe.call("error", np.ascontiguousarray(model.coded_values(probe.states)))


class Course(Part):
    """Feeds rows to a learner, and measures its error once it has had `stops[k]` of them, for each k."""

    feeder: Feeder
    greedy: Greedy
    query: Query
    probe: Probe
    errors: Floats
    point: int

    @classmethod
    def of(cls, feeder: Feeder, greedy: Greedy, probe: Probe, points: int) -> "Course":
        count, outputs = len(probe.states), len(greedy.values)
        room = {"values": np.zeros((count, outputs)), "actions": np.zeros(count, dtype=np.int64)}
        query = Query(states=probe.states, allowed=np.zeros((0, outputs), dtype=bool), **room)
        return cls(feeder=feeder, greedy=greedy, query=query, probe=probe, errors=np.zeros(points))

    def follow(self, feed: Feed, stops: Ints, limit: int) -> bool:
        """Go on up to row `limit`, or until Python has to make room. False if the agent failed."""
        while self.point < len(stops):
            if not self.feeder.feed(feed, min(stops[self.point], limit), False):
                return False
            if feed.position < stops[self.point]:
                break
            self.greedy.answer(self.query)
            self.errors[self.point] = self.probe.error(self.query.values)
            self.point += 1
        return True
