"""Drawing a sweep's means with their bands. Users' names are drawn as they are, never read as mathematics."""

from typing import Any

import numpy as np

from valuefit.experiments.figures import new_figure

_MOST_PANELS = 12


def _name(names: list[str], cells: tuple[Any, ...]) -> str:
    shown = (f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells)
    pairs = zip(names, cells, shown, strict=True)
    named = [text if name == "method" else f"{name} = {text}" for name, cell, text in pairs if cell is not None]
    return ", ".join(named) or "default"


def _groups(table: Any, names: list[str]) -> list[tuple[str, Any]]:
    if not names:
        return [("", table)]
    return [(_name(names, cells), rows) for cells, rows in table.group_by(names, maintain_order=True)]


def _band(axes: Any, x: Any, rows: Any, **style: Any) -> Any:
    mean, low, high = (rows[name].cast(float).to_numpy() for name in ("mean", "low", "high"))
    (line,) = axes.plot(x, mean, **style)
    axes.fill_between(x, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    return line


def _legend(owner: Any, lines: dict[str, Any], place: str) -> None:
    for text in owner.legend(list(lines.values()), list(lines), fontsize="small", loc=place).get_texts():
        text.set_parse_math(False)


def curves(bands: Any, names: list[str], axis: str, quantity: str) -> Any:
    figure, axes = new_figure(panel=(7.5, 4.6))
    groups = [(name, rows.sort(axis)) for name, rows in _groups(bands, names)]
    _legend(axes, {name: _band(axes, rows[axis].to_numpy(), rows) for name, rows in groups}, "best")
    axes.set(xlabel=axis, ylabel=quantity, title="Mean over the seeds, with its 95% band")
    return figure


def sensitivity(summary: Any, x: str, lines: str | None, panels: str | None, quantity: str) -> Any:
    shown = _groups(summary, [panels] if panels else [])[:_MOST_PANELS]
    columns = min(len(shown), 3)
    size = (7.0, 4.6) if len(shown) == 1 else (5.0, 4.2)
    figure, grid = new_figure(-(-len(shown) // columns), columns, size, sharey=True, squeeze=False)
    numeric = summary[x].dtype.is_numeric() and not summary[x].has_nulls()
    ticks = summary[x].unique(maintain_order=True).to_list()
    colours = {name: f"C{number}" for number, (name, _) in enumerate(_groups(summary, [lines] if lines else []))}
    drawn = {}
    for axes, (title, table) in zip(grid.flat, shown, strict=False):
        for name, rows in _groups(table, [lines] if lines else []):
            rows = rows.sort(x) if numeric else rows
            places = rows[x].to_numpy() if numeric else np.array([ticks.index(each) for each in rows[x]])
            drawn[name] = _band(axes, places, rows, marker="o", markersize=3, color=colours[name])
        if not numeric:
            axes.set_xticks(
                range(len(ticks)), ["default" if each is None else str(each) for each in ticks], parse_math=False
            )
        elif min(ticks) > 0 and max(ticks) >= 30 * min(ticks):
            axes.set_xscale("log")
        axes.set_xlabel(x)
        axes.set_title(title, parse_math=False)
    if lines:
        _legend(figure, drawn, "outside right upper")
    for axes in grid.flat[len(shown) :]:
        axes.remove()
    for axes in grid[:, 0]:
        axes.set_ylabel(quantity, parse_math=False)
    return figure
