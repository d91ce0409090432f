"""With no actions: forecasting a log's signals, and scoring that on later rows beside "same as now"."""

import copy
import dataclasses
import itertools
from typing import Any

import numpy as np

from valuefit.advice.describing import printable
from valuefit.advice.forecaster import GROUPS, Forecaster, smoothed
from valuefit.advice.policy import OpenStates
from valuefit.core import checks
from valuefit.core.arrays import Flags, Floats, Ints
from valuefit.core.errors import InputError
from valuefit.core.estimate import Estimate
from valuefit.core.files import PathLike
from valuefit.core.transitions import Transitions
from valuefit.evaluation.logged import verdict_of
from valuefit.evaluation.sample import in_order, labelled_columns

_FITTED = 0.7
_FOLDS = (0.4, 0.6, 0.8, 1.0)
"""Within the fitted rows, each stretch between two of these is forecast from the rows before it."""
_RIDGES = (1e-4, 1e-2, 0.1, 1.0)
_HORIZONS = (0.25, 1.0, 4.0)
_UNSEEN = 0.05
"""A row is used only if at most this share of its future lies past the end of the recording."""
_KNOTS, _MOST_LEVELS, _FEWEST_ROWS, _BLOCKS = 5, 200, 10, 20


@dataclasses.dataclass(frozen=True)
class Horizon:
    """One signal at one discount: the RMSE on later rows of the forecast and of "same as now".

    `gain` is the fall in RMSE, with an interval from blocks of time.
    """

    signal: str
    discount: float
    rmse: float
    same_as_now: float
    gain: Estimate
    rows: int

    @property
    def verdict(self) -> str:
        return verdict_of(self.gain)

    @property
    def steps(self) -> str:
        return f"{1 / (1 - self.discount):.4g}" if self.discount < 1 else "to the end"

    def as_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self) | {"verdict": self.verdict}


@dataclasses.dataclass(frozen=True)
class Forecast:
    """A `model` and its `scores`. The first is for the first signal at the discount that was asked for.

    `later` holds that one's true values, forecasts and signal, as columns, over the rows that were scored.
    """

    model: Forecaster
    scores: list[Horizon]
    later: Floats
    refit: bool
    counts: Any

    @property
    def notes(self) -> list[str]:
        used = ", ".join(self.model.groups_) or "none"
        return [
            "Each forecast is the discounted mean of the signal over the rows that follow, in its own units.",
            f"Fitted and chosen on the first {_FITTED:.0%} of the rows, and scored on the rest. Features: {used}."
            + " The saved model is a refit to all rows." * self.refit,
        ]

    def table(self) -> list[list[str]]:
        """The scores as text, under a row of headings."""
        rows = [
            [
                each.signal,
                f"{each.discount:.6g}",
                each.steps,
                f"{each.rmse:.4g}",
                f"{each.same_as_now:.4g}",
                each.verdict,
            ]
            for each in sorted(self.scores, key=lambda each: (each.signal, each.discount))
        ]
        return [["Signal", "Discount", "Steps", "RMSE", "Same as now", "Verdict"], *rows]

    def report(self, path: PathLike) -> None:
        """Write one self-contained HTML page."""
        from valuefit.advice.report import write_forecast

        write_forecast(self, path)

    def as_dict(self) -> dict[str, Any]:
        return self.scores[0].as_dict() | {
            "scores": [each.as_dict() for each in self.scores],
            "features": self.model.groups_,
            "refit": self.refit,
            "counts": self.counts and self.counts.as_dict(),
            "notes": self.notes,
        }

    def __str__(self) -> str:
        rows = [[printable(cell) for cell in row] for row in self.table()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = "\n".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
        return "\n\n".join([*([str(self.counts)] if self.counts else []), table, "\n".join(self.notes)])


class _Stream:
    """A log's rows, each with its place in time, and their discounted futures."""

    def __init__(self, data: Transitions) -> None:
        self.rows, self.time, self.ended = data.coded.state, getattr(data, "time", None), data.terminated
        self.signals = (-data.reward if data.costs else data.reward).reshape(len(data), -1)
        self.last = data.ends()
        self.first = np.append(True, self.last[:-1])
        self.moment = np.arange(len(data)) / len(data)
        # Episodes that overlap in time are split by time. Those that end are kept whole, in their order.
        if self.time is not None and not self.ended.any():
            self.moment = np.searchsorted(np.sort(self.time), self.time) / len(data)

    def future(self, discount: float, before: float) -> tuple[Floats, Flags]:
        """Each row's target as the rows `before` a moment show it, and whether they show enough of it."""
        inside = self.moment < before
        last = self.last | ~np.append(inside[1:], False)
        end = np.flatnonzero(last)[np.cumsum(last) - last]
        ended, left = self.ended[end] & inside[end], end - np.arange(len(last))
        if discount == 1:
            sums = np.cumsum(self.signals, axis=0)
            return sums[end] - sums, inside & ended
        # A cut episode's last signal stands for the little that is unseen. After a true end there is nothing.
        onward = np.roll(smoothed(self.signals[::-1], last[::-1], discount)[::-1], -1, axis=0)
        onward[last] = self.signals[last]
        unseen = discount**left
        return onward - (ended * unseen)[:, None] * self.signals[end], inside & (ended | (unseen <= _UNSEEN))

    def suits(self, discount: float) -> bool:
        later = self.future(discount, 1.0)[1] & (self.moment >= _FITTED)
        return min(later.sum(), self.future(discount, _FITTED)[1].sum()) >= _FEWEST_ROWS


class _Ridge:
    """Sums over some rows, from which any set of columns can be solved. Columns are scaled to unit variance."""

    def __init__(self, features: Floats, targets: Floats) -> None:
        self.center, self.mean = features.mean(axis=0), targets.mean(axis=0)
        centered = features - self.center
        self.gram, self.moments = centered.T @ centered / len(targets), centered.T @ targets / len(targets)

    def weights(self, columns: Ints, ridge: float) -> Floats:
        """Zero for the other columns, and for any that is constant but for rounding."""
        spread, found = np.sqrt(self.gram.diagonal()), np.zeros(self.moments.shape)
        columns = columns[spread[columns] > 1e-9 * np.maximum(np.abs(self.center[columns]), 1e-100)]
        scale = spread[columns, None]
        scaled = self.gram[np.ix_(columns, columns)] / scale / scale.T + ridge * np.eye(len(columns))
        found[columns] = np.linalg.solve(scaled, self.moments[columns] / scale) / scale
        return found


def forecast(data: Transitions, discount: Any, refit: bool) -> Forecast:
    """Least squares on the discounted futures. One discount brings a shorter and a longer horizon with it."""
    data = in_order(data)
    stream = _Stream(data)
    model = _blank(data, stream, _discounts(discount, stream))
    blocks = [model.features(group, stream.rows, stream.signals, stream.time, stream.first) for group in GROUPS]
    group = np.repeat(np.arange(len(GROUPS)), [block.shape[1] for block in blocks])
    features = np.hstack(blocks)
    del blocks
    groups, ridge = _chosen(stream, features, group, model.discounts_[0])
    model.groups_, features = [GROUPS[each] for each in groups], features[:, np.isin(group, groups)]

    tested, scores, later = _fitted(model, stream, features, ridge, _FITTED), [], []
    forecasts = tested.coded_forecasts(stream.rows, stream.signals, stream.time, stream.first)
    for k, each in enumerate(model.discounts_):
        truth, shown = stream.future(each, 1.0)
        rows = np.flatnonzero(shown & (stream.moment >= _FITTED))
        rows = rows[np.argsort(stream.moment[rows], kind="stable")]
        for j, name in enumerate(model.signal_names_):
            later.append(np.column_stack([truth[rows, j], forecasts[rows, j, k], stream.signals[rows, j]]))
            scores.append(_scored(name, each, later[-1]))
            del later[1:]
    saved = _fitted(model, stream, features, ridge, 1.0) if refit else tested
    return Forecast(saved, scores, later[0], refit, getattr(data, "counts", None))


def _discounts(discount: Any, stream: _Stream) -> list[float]:
    asked = [checks.number("discount", each, 0, 1) for each in np.ravel(discount).tolist() or [None]]
    for each in asked:
        if not stream.suits(each):
            need = "episodes that end" if each == 1 else f"rows that are followed by {3 / (1 - each):,.0f} more"
            raise InputError(f"To forecast at discount {each:g}, both the early and the late rows need more {need}.")
    if len(asked) > 1 or asked[0] == 1:
        return list(dict.fromkeys(asked))
    others = (round(max(1 - (1 - asked[0]) / times, 0.0), 12) for times in _HORIZONS if times != 1)
    return list(dict.fromkeys([*asked, *filter(stream.suits, others)]))


def _blank(data: Transitions, stream: _Stream, discounts: list[float]) -> Forecaster:
    model, early, count = Forecaster(), stream.rows[stream.moment < _FITTED], stream.signals.shape[1]
    model.states_, model.discounts_ = OpenStates.like(data.states), discounts
    model.signal_names_ = getattr(data, "signal_names", None) or [f"signal {j}" for j in range(count)]
    model.time_name_, model.levels_ = getattr(data, "time_name", None), []
    model.episode_names_ = getattr(data, "episode_names", [])
    for column, labelled in zip(early.T, labelled_columns(data), strict=True):
        levels, counts = np.unique(column[: len(column) * labelled], return_counts=True)
        model.levels_.append(np.sort(levels[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]]))
    model.knots_ = [np.unique(np.quantile(column, np.arange(1, _KNOTS + 1) / (_KNOTS + 1))) for column in early.T]
    model.low_, model.high_ = early.min(axis=0), early.max(axis=0)
    width = 5 * count + (2 + _KNOTS) * early.shape[1] + sum(map(len, model.levels_))
    checks.fits_in_memory("The table of features", len(data) * width // 2, "Use fewer rows or columns.")
    return model


def _chosen(stream: _Stream, features: Floats, group: Ints, discount: float) -> tuple[list[int], float]:
    """The groups of features and the ridge that forecast best from earlier rows to later ones."""
    present = np.unique(group).tolist()
    sets = [each for size in range(len(present) + 1) for each in itertools.combinations(present, size)]
    options = list(itertools.product(sets, _RIDGES))
    losses, (truth, shown) = np.zeros(len(options)), stream.future(discount, _FITTED)
    for begin, end in itertools.pairwise(np.multiply(_FOLDS, _FITTED)):
        known, enough = stream.future(discount, begin)
        rows = shown & (stream.moment >= begin) & (stream.moment < end)
        if min(enough.sum(), rows.sum()) < 2:
            continue
        fit = _Ridge(features[enough], (known - stream.signals)[enough])
        check = _Ridge(features[rows], changes := (truth - stream.signals)[rows])
        for place, (groups, ridge) in enumerate(options):
            weights = fit.weights(np.flatnonzero(np.isin(group, groups)), ridge)
            bias = (check.center - fit.center) @ weights + fit.mean - check.mean
            errors = bias**2 + changes.var(axis=0) + (weights * (check.gram @ weights - 2 * check.moments)).sum(axis=0)
            losses[place] += (errors / np.maximum(changes.var(axis=0) + check.mean**2, 1e-300)).sum()
    groups, ridge = options[int(losses.argmin())]
    return list(groups), ridge


def _fitted(blank: Forecaster, stream: _Stream, features: Floats, ridge: float, before: float) -> Forecaster:
    model, weights, offsets = copy.copy(blank), [], []
    model.center_ = features[stream.moment < before].mean(axis=0)
    for discount in model.discounts_:
        truth, rows = stream.future(discount, before)
        fit = _Ridge(features[rows], (truth - stream.signals)[rows])
        weights.append(fit.weights(np.arange(features.shape[1]), ridge))
        offsets.append(fit.mean + (model.center_ - fit.center) @ weights[-1])
    model.weights_, model.offset_ = np.stack(weights, axis=-1), np.stack(offsets, axis=-1)
    return model


def _scored(signal: str, discount: float, columns: Floats) -> Horizon:
    squares = (columns[:, 1:] - columns[:, :1]) ** 2
    rmse, same = np.sqrt(squares.mean(axis=0)).tolist()
    # Neighbouring rows share their future, so a block must span several horizons.
    count = min(_BLOCKS, int(len(squares) * (1 - discount if discount < 1 else 0.1) / 3))
    gain = Estimate(same - rmse, note="Too few later rows, for this horizon, to give an interval.")
    if count >= 4:
        falls = (squares[:, 1] - squares[:, 0]) / max(same + rmse, 1e-300)
        gain = Estimate.of_mean([block.mean() for block in np.array_split(falls, count)])
    return Horizon(signal, discount, rmse, same, gain, len(squares))
