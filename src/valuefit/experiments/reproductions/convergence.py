"""Which methods converge with which approximator: each cell is run, and judged from its values alone."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from valuefit.batch.least_squares import LSMC, LSTD
from valuefit.batch.lspi import LSPI
from valuefit.core.arrays import Floats
from valuefit.core.errors import DivergenceError
from valuefit.core.random import derive
from valuefit.experience.collecting import collect
from valuefit.experiments.figures import new_figure
from valuefit.experiments.reproductions import Reproduction, _trials
from valuefit.experiments.reproductions._trials import Trial
from valuefit.incremental.control import MonteCarloControl, QLearning, Sarsa
from valuefit.incremental.off_policy import GradientQ, GradientTD
from valuefit.incremental.prediction import TD, MonteCarlo

CONVERGES, UNSETTLED, CHATTERS, DIVERGES = VERDICTS = "✓", "?", "~", "✗"
"""From best to worst."""
APPROXIMATORS = ("table", "linear", "non-linear")
_NEAR = 0.05
_LEAST_SWITCHES = 3
_EXPLORATION = 0.1
_STAGES, _ITERATIONS = 300, 24
_DATA_SETS = 30


class Method(NamedTuple):
    """`theory` has a mark for each approximator. It is printed beside the result, and has no part in it."""

    name: str
    kind: Any
    off_policy: bool
    theory: str

    @property
    def controls(self) -> bool:
        return self.kind in (MonteCarloControl, Sarsa, QLearning, GradientQ, LSPI)

    @property
    def solves(self) -> bool:
        return self.kind in (LSMC, LSTD, LSPI)


METHODS = [
    Method("Monte Carlo, on-policy", MonteCarlo, False, "✓✓✓"),
    Method("Monte Carlo, off-policy", MonteCarlo, True, "✓✓✓"),
    Method("TD, on-policy", TD, False, "✓✓✗"),
    Method("TD, off-policy", TD, True, "✓✗✗"),
    Method("Gradient TD, on-policy", GradientTD, False, "✓✓✓"),
    Method("Gradient TD, off-policy", GradientTD, True, "✓✓✓"),
    Method("LSMC, on-policy", LSMC, False, "✓✓–"),
    Method("LSMC, off-policy", LSMC, True, "✓✓–"),
    Method("LSTD, on-policy", LSTD, False, "✓✓–"),
    Method("LSTD, off-policy", LSTD, True, "✓✓–"),
    Method("Monte Carlo control", MonteCarloControl, False, "✓~✗"),
    Method("SARSA", Sarsa, False, "✓~✗"),
    Method("Q-learning", QLearning, True, "✓✗✗"),
    Method("Gradient Q-learning", GradientQ, True, "✓✓✗"),
    Method("LSPI", LSPI, True, "✓~–"),
]


@dataclasses.dataclass
class Observation:
    verdict: str
    evidence: str
    path: list[tuple[Floats, Floats]]
    """The tangents and the values after each stage."""
    share: float = 0.0
    """Of the first distance to the method's own fixed point, what is left."""


def trials(method: Method, approximator: str, quick: bool) -> Iterator[Trial]:
    """An ordinary problem, and each hard one that is defined for this sort of method."""
    if approximator == "non-linear":
        if not method.solves:
            yield from [] if quick else [_trials.random_model(approximator)]
            yield _trials.spiral(1 if method.controls else 2)
        return
    yield _trials.random_model(approximator)
    if approximator == "linear" and not method.controls:
        yield _trials.two_states()
    elif approximator == "linear":
        yield _trials.lookalikes()
        yield _trials.two_actions() if method.off_policy else _trials.gordon()
        yield from [_trials.chain_walk()] * _DATA_SETS if method.solves else []


def _learner(method: Method, trial: Trial, seed: int) -> Any:
    settings: dict[str, Any] = {"discount": trial.mdp.discount, "seed": seed}
    if not method.solves:
        settings |= {"initial_weights": trial.start, "step_size": 0.0}
    if method.off_policy and not method.controls:
        settings["target_policy"] = trial.mdp.policy_table(trial.policy)
    if method.controls and not method.off_policy:
        settings["exploration"] = _EXPLORATION
    own: dict[Any, Any] = {MonteCarlo: {"importance": "ordinary"}, LSPI: {"recover": False, "max_iterations": 1}}
    return method.kind(trial.features, **settings, **own.get(method.kind, {}))


def _stages(method: Method, trial: Trial, seed: int) -> Iterator[Any]:
    """The learner at its start, unless it solves, and after each stage of learning."""
    learner, length = _learner(method, trial, seed), trial.steps // _STAGES
    acts = method.controls and not method.off_policy and len(trial.mdp.actions) > 1
    behavior = trial.behavior if method.off_policy else trial.policy
    data: Any = None if acts else collect(trial.mdp, trial.steps, policy=behavior, seed=seed)
    if method.solves:
        for _ in range(_ITERATIONS if method.controls else 1):
            yield learner.fit(data)
            if method.controls:
                learner.set_params(initial_weights=learner.weights_)
        return
    for stage in range(_STAGES):
        yield learner.learn(trial.mdp, length) if acts else learner.partial_fit(data[stage * length :][:length])
        size = (trial.tangents(learner) ** 2).sum(axis=-1).max()
        learner.set_params(step_size=trial.rate / size / (1 + stage * trial.decay))


def _distance(method: Method, trial: Trial, tangents: Floats, values: Floats) -> float:
    """How far the values are from where the method's expected update vanishes, as a root mean square.

    Control is held to the policy that its values call for. If values are not linear in the weights, this is the
    distance within their tangent plane, which is 0 at a stationary point.
    """
    policy, actions = trial.policy, values.shape[1]
    if method.controls:
        exploration = 0.0 if method.off_policy else _EXPLORATION
        policy = (1 - exploration) * np.eye(actions)[values.argmax(axis=1)] + exploration / actions
    if tangents.ndim == 2:
        tangents = np.einsum("sk,ab->sabk", tangents, np.eye(actions)).reshape(*values.shape, -1)
    # The values are one more feature, whose weight is held at 1.
    table = np.concatenate([tangents, values[..., None]], axis=2)
    analysis = trial.mdp.analyze(
        table if method.controls else table[:, 0],
        policy,
        behavior=trial.mdp.policy_table(trial.behavior) if method.off_policy else None,
        of="actions" if method.controls else "states",
    )
    a, b = analysis.system("monte-carlo" if method.kind in (MonteCarlo, MonteCarloControl, LSMC) else "td")
    move = np.linalg.lstsq(a[:-1, :-1], b[:-1] - a[:-1, -1])[0]
    return float(np.sqrt(move @ analysis.c[:-1, :-1] @ move))


def observe(method: Method, trial: Trial, seed: int) -> Observation:
    """Run one method on one problem. The verdict comes from the same tests, whatever the method."""
    states, path = np.flatnonzero(~trial.mdp.terminal), []
    try:
        for learner in _stages(method, trial, seed):
            values = np.zeros((len(trial.mdp.start), len(trial.mdp.actions) if method.controls else 1))
            read = learner.action_values if method.controls else learner.state_values
            values[states] = read(states).reshape(len(states), -1)
            path.append((trial.tangents(learner), values))
    except DivergenceError as error:
        return Observation(DIVERGES, f"diverges on {trial.name}, by step {error.step:,}", path)
    late = np.array([values.argmax(axis=1) for _, values in path[len(path) // 2 :]])
    switches = int((late[1:] != late[:-1]).any(axis=1).sum())
    # A switch changes nothing for a learner that follows a fixed behaviour one step at a time.
    if switches >= _LEAST_SWITCHES and (method.solves or not method.off_policy):
        evidence = f"on {trial.name}, the greedy policy changes at {switches} of the last {len(late) - 1} readings"
        return Observation(CHATTERS, evidence, path)
    tangents, values = path[0]
    start = np.full_like(values, trial.start or 0.0) if method.solves else values
    share = _distance(method, trial, *path[-1]) / _distance(method, trial, tangents, start)
    evidence = f"on {trial.name}, {share:.1%} of the way to its fixed point is left"
    return Observation(CONVERGES if share <= _NEAR else UNSETTLED, evidence, path, share)


def cell(method: Method, approximator: str, seed: int, quick: bool) -> Observation | None:
    """The worst that a method does on its trials. None if it does not apply."""
    seen = [observe(method, trial, derive(seed, i)) for i, trial in enumerate(trials(method, approximator, quick))]
    return max(seen, key=lambda each: (VERDICTS.index(each.verdict), each.share), default=None)


def _drawn(cells: dict[tuple[str, str], Observation]) -> Any:
    """A panel for each cell that takes more than one solve."""
    staged = {place: seen for place, seen in cells.items() if len(seen.path) > 1}
    names = list(dict.fromkeys(name for name, _ in staged))
    figure, panels = new_figure(len(names), len(APPROXIMATORS), panel=(3.8, 1.5))
    for (name, approximator), axes in zip(itertools.product(names, APPROXIMATORS), panels.flat, strict=True):
        if (seen := staged.get((name, approximator))) is None:
            axes.set_axis_off()
            continue
        lines = np.array([values.ravel() for _, values in seen.path])
        axes.plot(lines[:, lines.any(axis=0)], linewidth=0.9)
        axes.set_title(f"{name}, {approximator}: {seen.verdict}", fontsize=9)
        axes.tick_params(labelsize=7)
    figure.suptitle("The values in each cell's worst trial")
    figure.supxlabel("stage of learning", fontsize=9)
    return figure


def run(seed: int, quick: bool) -> Reproduction:
    rows, cells = [], {}
    for method in METHODS:
        for approximator, theory in zip(APPROXIMATORS, method.theory, strict=True):
            observed, evidence = "–", "does not apply"
            if (seen := cell(method, approximator, seed, quick)) is not None:
                cells[method.name, approximator], observed, evidence = seen, seen.verdict, seen.evidence
            if theory == DIVERGES != observed:
                observed = "no guarantee; not observed"
            place = {"method": method.name, "approximator": approximator}
            rows.append(place | {"theory": theory, "observed": observed, "worst trial": evidence})
    notes = [
        f"{CONVERGES} ends within {_NEAR:.0%} of the first distance to its own fixed point; {CHATTERS} stays bounded "
        f"and keeps switching; {DIVERGES} diverges; {UNSETTLED} does none of these in the time given."
    ]
    return Reproduction("What converges", rows, {"convergence": _drawn(cells)}, notes)
