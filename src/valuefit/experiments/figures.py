"""Making and saving figures, with no window and no global state."""

from pathlib import Path
from typing import Any

import numpy as np

from valuefit.core import files
from valuefit.core.errors import unknown

_FORMATS = ("png", "svg", "pdf", "jpg")
_POINTS = 200


def new_figure(
    rows: int = 1, columns: int = 1, panel: tuple[float, float] = (5.0, 3.8), **options: Any
) -> tuple[Any, Any]:
    """A figure and its axes, as `pyplot.subplots` gives them. `panel` is the size of each in inches."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(panel[0] * columns, panel[1] * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, **options)


def check_figure_path(path: files.PathLike) -> str:
    """The picture format that `path` asks for, if it can be written."""
    files.check_writable(path)
    if (ending := Path(path).suffix.lstrip(".").lower()) not in _FORMATS:
        raise unknown(f"picture format for {path}:", ending, _FORMATS)
    return ending


def save_figure(figure: Any, path: files.PathLike) -> None:
    ending = check_figure_path(path)
    with files.replacing(path) as file:
        figure.savefig(file, format=ending, dpi=110)


def learning_curve(history: Any, title: str, costs: bool) -> Any:
    """The returns of a run's episodes against steps: their mean, and a band from the 10th to the 90th percentile."""
    figure, axes = new_figure(panel=(7.0, 4.2))
    if len(history):
        starts = np.unique(
            np.searchsorted(history.ended_at, np.linspace(0, history.ended_at[-1], _POINTS, endpoint=False))
        )
        steps = [each.mean() for each in np.split(history.ended_at, starts[1:])]
        groups = np.split(history.returns, starts[1:])
        low, high = np.transpose([np.percentile(each, [10, 90]) for each in groups])
        axes.fill_between(steps, low, high, alpha=0.2, linewidth=0, label="10th to 90th percentile")
        axes.plot(steps, [each.mean() for each in groups], label="mean")
        axes.legend()
    axes.set(xlabel="steps", ylabel=f"{'cost' if costs else 'return'} of an episode, while exploring")
    axes.set_title(title, parse_math=False)
    return figure
