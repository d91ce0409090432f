"""The Boyan chain (Boyan 2002): LSTD needs far fewer episodes than TD, and no step size."""

from typing import Any

import numpy as np

from valuefit.batch.least_squares import LSTD
from valuefit.core.random import derive
from valuefit.experience.collecting import collect
from valuefit.experiments.figures import new_figure
from valuefit.experiments.reproductions import Reproduction
from valuefit.incremental.prediction import TD
from valuefit.problems.boyan_chain import BoyanChain

_EXACT = (-24.0, -16.0, -8.0, 0.0)
_TRACE_DECAY = 0.4


def run(seed: int, quick: bool) -> Reproduction:
    problem, runs = BoyanChain(), 3 if quick else 30
    episodes = np.unique(np.geomspace(3, 1000 if quick else 10_000, 15).round().astype(int))
    settings: dict[str, Any] = {"features": problem.features(), "discount": 1.0, "trace_decay": _TRACE_DECAY}
    makers: dict[str, Any] = {
        "LSTD": lambda: LSTD(**settings),
        "TD, default step size": lambda: TD(**settings),
        "TD, α = 0.1": lambda: TD(**settings, step_size=0.1),
        "TD, α = 0.01": lambda: TD(**settings, step_size=0.01),
    }
    paths: dict[str, list[Any]] = {name: [] for name in makers}
    for number in range(runs):
        data = collect(problem, episodes=int(episodes[-1]), seed=derive(seed, number))
        ends = np.flatnonzero(data.terminated)[episodes - 1] + 1
        for name, make in makers.items():
            learner = make()
            paths[name].append([learner.partial_fit(data[part]).weights_ for part in map(slice, [0, *ends], ends)])

    states, rows = np.arange(problem.length), []
    phi, true = problem.features().transform(states), problem.true_values()
    figure, (curves, values) = new_figure(1, 2)
    for name, path in paths.items():
        weights = np.array(path)
        errors = np.sqrt(((weights @ phi.T - true) ** 2).mean(axis=2)).mean(axis=0)
        curves.loglog(episodes, errors, label=name)
        values.plot(states, phi @ weights[0, 2], label=name)
        last = {f"w{k + 1}": weight for k, weight in enumerate(weights[:, -1].mean(axis=0).round(3).tolist())}
        rows.append({"method": name} | {f"error at {episodes[k]:,}": errors[k] for k in (2, 7, -1)} | last)
    rows.append(dict.fromkeys(rows[0]) | {"method": "exact"} | dict(zip(last, _EXACT, strict=True)))
    values.plot(states, true, "k:", label="true")
    curves.set(xlabel="episodes", ylabel="root-mean-square error", title=f"mean of {runs} runs")
    values.set(xlabel="state", ylabel="value", title=f"one run, after {episodes[2]} episodes")
    values.legend(fontsize="small")
    title = f"The Boyan chain, λ = {_TRACE_DECAY}: RMS error by episodes, and the last weights, means of {runs} runs"
    return Reproduction(title, rows, {"boyan": figure})
