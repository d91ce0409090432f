"""LSPI on the inverted pendulum (Lagoudakis & Parr 2003): steps balanced, against random episodes seen."""

from typing import Any

import numpy as np

from valuefit.batch.lspi import LSPI
from valuefit.core.estimate import Estimate
from valuefit.core.random import derive
from valuefit.experience.collecting import Rollout, collect
from valuefit.experiments.figures import new_figure
from valuefit.experiments.reproductions import Reproduction
from valuefit.problems.pendulum import InvertedPendulum

_REFERENCE = {("paper", 1000): "2,850 published", ("default", 400): "2,950 or more"}
_TRIALS = 10
_MOST_PANELS = 8


def run(seed: int, quick: bool) -> Reproduction:
    problem, runs = InvertedPendulum(), 3 if quick else 100
    sizes = (100, 400, 1000) if quick else (50, 100, 200, 400, 700, 1000)

    def fitted(name: str, episodes: int, number: int) -> LSPI:
        data = collect(problem, episodes=episodes, seed=derive(seed, episodes, number))
        return LSPI(problem.named_features(name), discount=problem.discount).fit(data)

    def outcome(name: str, episodes: int, number: int) -> tuple[float, float]:
        model = fitted(name, episodes, number)
        rollout = Rollout(problem, model, derive(seed, episodes, number, 1))
        rollout.play(episodes=_TRIALS)
        return rollout.history.lengths.mean(), model.impossible_share_

    rows = []
    figure, axes = new_figure(panel=(7.0, 4.2))
    for name in ("paper", "default"):
        for episodes in sizes:
            steps, impossible = np.transpose([outcome(name, episodes, number) for number in range(runs)])
            mean = Estimate.of_mean(steps)
            rows.append(
                {"features": name, "episodes": episodes, "steps balanced": mean.estimate, "low": mean.low}
                | {
                    "high": min(mean.high or 0.0, 3000.0),
                    "worst run": steps.min(),
                    "impossible values": impossible.mean(),
                }
                | {"reference": _REFERENCE.get((name, episodes))}
            )
        means, low, high = ([row[key] for row in rows[-len(sizes) :]] for key in ("steps balanced", "low", "high"))
        axes.plot(sizes, means, "o-", label=f"{name} features")
        axes.fill_between(sizes, low, high, alpha=0.2, linewidth=0)
    axes.plot(1000, 2850, "k*", markersize=10, label="published")
    axes.set(xlabel="random episodes learned from", ylabel="steps balanced, of 3,000", ylim=(0, 3100))
    axes.legend(loc="lower right")
    notes = [
        f"Each run's policy is tried {_TRIALS} times. Low and high bound a 95% interval over runs.",
        "Impossible values are the share of Q outside [−1, 0], which no policy can earn. Good policies have many.",
    ]
    figures = {"pendulum": figure, "pendulum-iterations": _iterations(fitted("paper", 1000, 0))}
    return Reproduction(f"LSPI on the inverted pendulum: steps balanced of 3,000, {runs} runs", rows, figures, notes)


def _iterations(model: LSPI) -> Any:
    """The greedy value and action after each iteration, or after a spread of them."""
    from matplotlib.colors import ListedColormap

    numbers = np.unique(np.linspace(0, model.iterations_ - 1, _MOST_PANELS).round().astype(int)).tolist()
    figure, axes = new_figure(2, len(numbers), (2.6, 2.6), sharex=True, sharey=True, squeeze=False)
    angle, spin = np.meshgrid(np.linspace(-np.pi / 2, np.pi / 2, 90), np.linspace(-4, 4, 90))
    states = np.column_stack([angle.ravel(), spin.ravel()])
    for number, (upper, lower) in zip(numbers, axes.T, strict=True):
        values = model.iterate(number).action_values(states).reshape(*angle.shape, -1)
        best = upper.pcolormesh(angle, spin, values.max(axis=2), cmap="PuOr_r", vmin=-2, vmax=2)
        colors = ListedColormap(["C0", "lightgrey", "C1"])
        chosen = lower.pcolormesh(angle, spin, values.argmax(axis=2), cmap=colors, vmin=-0.5, vmax=2.5)
        upper.set_title(f"iteration {number + 1}")
        lower.set_xlabel("angle")
    for each in axes[:, 0]:
        each.set_ylabel("spin")
    figure.colorbar(best, ax=axes[0], label="greatest Q; above 0 is impossible", extend="both")
    figure.colorbar(chosen, ax=axes[1], label="force, N").set_ticks([0, 1, 2], labels=["−50", "0", "50"])
    return figure
