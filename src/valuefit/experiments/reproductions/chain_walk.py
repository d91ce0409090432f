"""LSPI on the 50-state chain walk (Lagoudakis & Parr 2003): each iterate, and how often the answer is optimal."""

from typing import Any

import numpy as np

from valuefit.analysis.finite_mdp import FiniteMDP
from valuefit.batch.lspi import LSPI
from valuefit.core.random import derive
from valuefit.experience.collecting import collect
from valuefit.experiments.figures import new_figure
from valuefit.experiments.reproductions import Reproduction
from valuefit.features.radial import Radial
from valuefit.problems.chain_walk import ChainWalk

PAPER = Radial(10, width=4)
CYCLING = Radial(centers=np.linspace(1, 50, 10), width=4, constant=False)
_STATES = np.arange(1, 51)
_STEPS, _SHORT, _TIE = 10_000, 20, 1e-3
_MODEL = FiniteMDP(*ChainWalk().tables(), ChainWalk.discount, costs=True)


def scores(model: Any) -> tuple[int, float]:
    """In how many states the model's action is optimal, and its policy's share of the optimal value."""
    policy, best = model.act(_STATES), _MODEL.action_values(_MODEL.optimal_policy())
    optimal = best[_STATES - 1, policy] < best.min(axis=1) + _TIE
    return int(optimal.sum()), float(_MODEL.state_values(policy).mean() / best.min(axis=1).mean())


def run(seed: int, quick: bool) -> Reproduction:
    runs, rows, shown = 8 if quick else 100, [], []
    for walks, horizon, named, features, recover, reference in (
        ("one long", None, "the paper's", PAPER, True, "median 50"),
        ("500 short", _SHORT, "the paper's", PAPER, True, "worst 48 or more"),
        ("500 short", _SHORT, "cycling", CYCLING, True, "90% or more"),
        ("500 short", _SHORT, "cycling, recover=False", CYCLING, False, ""),
    ):
        logs = (collect(ChainWalk(horizon=horizon), _STEPS, seed=derive(seed, number)) for number in range(runs))
        models = (LSPI(features, discount=ChainWalk.discount, recover=recover).fit(data) for data in logs)
        shown.append(first := next(models))
        optimal, value, iterations, converged = np.transpose(
            [(*scores(model), model.iterations_, model.converged_) for model in (first, *models)]
        )
        rows.append(
            {
                "walks": walks,
                "features": named,
                "optimal states, median": float(np.median(optimal)),
                "worst": int(optimal.min()),
                "share of optimal value, worst": float(value.min()),
                "iterations, median": float(np.median(iterations)),
                "cycled or capped": int(runs - converged.sum()),
                "reference": reference,
            }
        )
    notes = [
        "The paper's features are a constant and ten Gaussians; the cycling ones reach the ends, with no constant.",
        "The picture is the first run. True Q, dotted, is that of the policy which each iteration evaluated.",
    ]
    title = f"LSPI on the chain walk: {_STEPS:,} random steps, {runs} runs"
    return Reproduction(title, rows, {"chain-walk": _iterations(shown[0])}, notes)


def _iterations(model: LSPI) -> Any:
    columns = min(model.iterations_, 3)
    lines = -(-model.iterations_ // columns)
    figure, axes = new_figure(2 * lines, columns, (4.4, 1.8), height_ratios=[4, 1] * lines, squeeze=False)
    panels = list(zip(axes[::2].flat, axes[1::2].flat, strict=True))
    evaluated = np.zeros(len(_STATES), dtype=int)  # weights of 0 tie, so the first policy always goes left
    for number, (values, strip) in enumerate(panels[: model.iterations_]):
        iterate, true = model.iterate(number), _MODEL.action_values(evaluated)
        evaluated = iterate.act(_STATES)
        for action, name in enumerate(("left", "right")):
            values.plot(_STATES, iterate.action_values(_STATES)[:, action], f"C{action}", label=name)
            values.plot(_STATES, true[:, action], f"C{action}:", label=f"{name}, true")
        values.set(title=f"iteration {number + 1}", ylabel="Q, a cost", xlim=(0.5, 50.5), xticks=[])
        for height, policy in enumerate((_MODEL.optimal_policy(), evaluated)):
            strip.bar(_STATES, 0.9, 1.0, height - 0.45, color=[f"C{action}" for action in policy])
        strip.set(xlabel="state", xlim=(0.5, 50.5), yticks=[0, 1], yticklabels=["optimal", "greedy"])
    for unused in np.ravel(panels[model.iterations_ :]):
        unused.set_visible(False)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure
