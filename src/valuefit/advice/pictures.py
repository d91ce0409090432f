"""The pictures of a report, each as PNG bytes. Users' names and labels are drawn as they are, never as mathematics."""

import io
import warnings
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from valuefit.advice.policy import SUPPORT, SupportedPolicy
from valuefit.core.arrays import Floats
from valuefit.core.estimate import Estimate

_COLORS = [*colormaps["tab20"].colors[::2], *colormaps["tab20"].colors[1::2]]  # type: ignore[attr-defined]
_PIXELS, _MOST_ROWS, _LONGEST_NAME = 240, 2000, 40


def _words(name: Any) -> str:
    return str(name)[:_LONGEST_NAME].replace("$", r"\$")


def _figure(height: float, rows: int = 1, **options: Any) -> tuple[Figure, Any]:
    figure = Figure(figsize=(8.0, height), layout="constrained")
    axes = figure.subplots(rows, sharex=True, **options)
    for each in figure.axes:
        each.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _png(figure: Figure) -> bytes:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the page's tables show every script
        figure.savefig(buffer := io.BytesIO(), format="png", dpi=150, metadata={"Software": None})
    return buffer.getvalue()


def intervals(estimates: dict[str, Estimate]) -> bytes:
    """Each estimate as a dot on its interval."""
    figure, axes = _figure(0.5 + 0.4 * len(estimates))
    for place, each in enumerate(estimates.values()):
        axes.plot(each.estimate, place, "o", color=_COLORS[0], fillstyle="none" if each.low is None else "full")
        if each.low is not None:
            axes.plot([each.low, each.high], [place, place], color=_COLORS[0], linewidth=2)
    axes.set_yticks(range(len(estimates)), list(estimates))
    axes.set_ylim(len(estimates) - 0.5, -0.5)
    return _png(figure)


def policy_picture(policy: SupportedPolicy) -> bytes | None:
    """For one or two quantities, and few enough actions to tell their colours apart."""
    cells = policy.cells_
    flat = (cells.low.min(axis=0) == cells.high.max(axis=0)).any()
    if flat or cells.labelled.any() or len(cells.labelled) > 2 or len(policy.actions_) > len(_COLORS):
        return None
    figure = _along_a_line(policy) if len(cells.labelled) == 1 else _on_a_plane(policy)
    labels = [_words(label) for label in policy.actions_.values.tolist()]
    patches = [Patch(color=color) for color in _COLORS[: len(labels)]]
    figure.legend(patches, labels, title=_words(policy.action_name_), loc="outside right upper", frameon=False)
    return _png(figure)


def _map(axes: Any, actions: Any, extent: tuple[float, ...], alpha: Any = None) -> None:
    colors = {"cmap": ListedColormap(_COLORS), "vmin": -0.5, "vmax": len(_COLORS) - 0.5}
    axes.imshow(actions, **colors, alpha=alpha, extent=extent, origin="lower", aspect="auto", interpolation="nearest")


def _along_a_line(policy: SupportedPolicy) -> Figure:
    figure, (top, below) = _figure(3.8, 2, height_ratios=[1, 5])
    low, high = policy.cells_.low[:, 0], policy.cells_.high[:, 0]
    _map(top, policy.coded_actions(np.linspace(low[0], high[-1], 4 * _PIXELS)[:, None])[None], (low[0], high[-1], 0, 1))
    top.set_yticks([0.5], ["Policy"])
    for counts, color in zip(policy.counts_[:-1].T, _COLORS, strict=False):
        below.plot((low + high)[counts > 0] / 2, counts[counts > 0], "o", color=color, markersize=3, clip_on=False)
    below.set(yscale="log", xlabel=_words(policy.states_.column_name(0)), ylabel="Logged rows in each cell")
    return figure


def _on_a_plane(policy: SupportedPolicy) -> Figure:
    figure, axes = _figure(5.0)
    low, high = policy.cells_.low.min(axis=0), policy.cells_.high.max(axis=0)
    grid = np.stack(np.meshgrid(*np.linspace(low, high, _PIXELS).T), axis=-1).reshape(-1, 2)
    alpha = np.where(policy.coded_support(grid) == SUPPORT.index("supported"), 1.0, 0.3).reshape(_PIXELS, -1)
    _map(axes, policy.coded_actions(grid).reshape(_PIXELS, -1), (low[0], high[0], low[1], high[1]), alpha)
    axes.plot(*(policy.cells_.low + policy.cells_.high).T / 2, ".", color="black", markersize=2)
    axes.set(xlabel=_words(policy.states_.column_name(0)), ylabel=_words(policy.states_.column_name(1)))
    axes.set_title("Each dot is a cell of logged rows. Pale areas are outside the data.", fontsize=10, loc="left")
    return figure


def forecasts(later: Floats, signal: str) -> bytes:
    """The columns of `later` are what followed, the forecast, and the signal at the time."""
    figure, axes = _figure(3.4)
    rows = np.arange(0, len(later), len(later) // _MOST_ROWS + 1)
    for column, label, color in ((2, "Same as now", "0.8"), (1, "Forecast", _COLORS[1]), (0, "What followed", "black")):
        axes.plot(rows, later[rows, column], color=color, linewidth=0.8, label=label)
    axes.set(xlabel="Later rows", ylabel=_words(signal))
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return _png(figure)
