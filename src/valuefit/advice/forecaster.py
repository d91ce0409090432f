"""The model that forecasts signals from a stream's present and past."""

from typing import Any

import numpy as np

from valuefit.advice.policy import OpenStates
from valuefit.core import archive, checks
from valuefit.core.arrays import Flags, Floats
from valuefit.core.errors import InputError
from valuefit.core.files import PathLike
from valuefit.evaluation.partition import outside

GROUPS = ("changes", "calendar", "inputs", "trends", "curves")
"""The families of features, in the order in which they are tried."""
_MEMORIES = (0.5, 0.8, 0.95, 0.99)
_INPUT_MEMORY = 0.9
_HOURS, _HARMONICS = (24, 168), (3, 1)


def smoothed(values: Floats, first: Flags, memory: float) -> Floats:
    """Exponential moving averages of columns, which start afresh, at the row's own value, wherever `first`."""
    from scipy.signal import lfilter

    running = lfilter([1 - memory], [1, -memory], values, axis=0)
    begin = np.flatnonzero(first)[np.cumsum(first) - 1]
    return running + (memory ** (np.arange(len(values)) - begin))[:, None] * (values - running)[begin]


class Forecaster(archive.Saved):
    """For each signal and discount γ, forecasts (1 − γ)(x₁ + γx₂ + γ²x₃ + …), where x₁ is the next row's signal.

    That is a mean, in the signal's own units. With γ = 1 it is the plain sum until the episode ends. A forecast is
    "same as now" plus a linear correction from the `groups_` of features. `knots_` bend the state's quantities,
    `levels_` are the codes of its commonest labels, and `low_` and `high_` its range in the log.
    """

    states_: OpenStates
    signal_names_: list[str]
    time_name_: str | None
    episode_names_: list[str]
    discounts_: list[float]
    groups_: list[str]
    knots_: list[Floats]
    levels_: list[Floats]
    low_: Floats
    high_: Floats
    center_: Floats
    weights_: Floats
    """Of shape (features, signals, discounts), with `offset_` for the constant."""
    offset_: Floats

    def __repr__(self) -> str:
        return f"Forecaster({self.signal_names_}, discounts {self.discounts_})"

    def predict(self, states: Any, signals: Any, *, time: Any = None, episode: Any = None) -> Floats:
        """Forecasts of shape (rows, signals, discounts), for rows in order of episode and time.

        Each uses its own row and those before it in its episode. `time` is needed if it was dates when fitting.
        """
        rows, signals = self.states_.encode(states)[0], checks.finite("signals", signals)
        if signals.size != len(rows) * len(self.signal_names_) or not len(rows):
            raise InputError(f"signals must hold {self.signal_names_} for each of the {len(rows)} states.")
        for name, column in (("time", time), ("episode", episode)):
            if column is not None and np.shape(column) != (len(rows),):
                raise InputError(f"{name} must hold a value for each of the {len(rows)} states.")
        episode = np.zeros(len(rows)) if episode is None else np.asarray(episode)
        first = np.append(True, episode[1:] != episode[:-1])
        return self.coded_forecasts(rows, signals.reshape(len(rows), -1), time, first)

    def coded_forecasts(self, rows: Floats, signals: Floats, time: Any, first: Flags) -> Floats:
        if "calendar" in self.groups_ and (time is None or np.asarray(time).dtype.kind != "M"):
            raise InputError(f"These forecasts use the time of day, so they need the dates in {self.time_name_}.")
        pieces = (self.features(group, rows, signals, time, first) for group in self.groups_)
        features = np.hstack([np.empty((len(rows), 0)), *pieces])
        return signals[:, :, None] + self.offset_ + np.tensordot(features - self.center_, self.weights_, 1)

    def coded_outside(self, rows: Floats) -> Flags:
        """Which states lie outside the range that was fitted to."""
        return outside(rows, self.low_, self.high_)

    def features(self, group: str, rows: Floats, signals: Floats, time: Any, first: Flags) -> Floats:
        """One group's columns, or none where it does not apply. None of them looks at a later row."""
        quantities = [j for j, levels in enumerate(self.levels_) if not len(levels)]
        columns = [np.empty((len(rows), 0))]
        if group == "changes":
            columns += [smoothed(signals, first, memory) - signals for memory in _MEMORIES]
        elif group == "calendar" and time is not None and np.asarray(time).dtype.kind == "M":
            hours = np.asarray(time).astype("datetime64[s]").astype(np.int64) / 3600
            for period, count in zip(_HOURS, _HARMONICS, strict=True):
                angles = 2 * np.pi * (hours % period / period)[:, None] * np.arange(1, count + 1)
                columns += [np.sin(angles), np.cos(angles)]
        elif group == "inputs":
            columns += [signals, rows[:, quantities]]
            columns += [rows[:, [j]] == levels for j, levels in enumerate(self.levels_)]
        elif group == "trends" and quantities:
            columns.append(smoothed(rows[:, quantities], first, _INPUT_MEMORY) - rows[:, quantities])
        elif group == "curves":
            inside = np.clip(rows, self.low_, self.high_)
            columns += [np.maximum(inside[:, [j]] - self.knots_[j], 0.0) for j in quantities]
        return np.hstack(columns)

    def save(self, path: PathLike) -> None:
        """Write the model to one file, which `vf.load` opens."""
        archive.save(self, path)

    def _opened(self, supplied: dict[str, Any]) -> None:
        rows, signals = np.zeros((1, self.states_.dimension)), np.zeros((1, len(self.signal_names_)))
        found = self.coded_forecasts(rows, signals, np.zeros(1, "datetime64[s]"), np.ones(1, dtype=bool))
        if found.shape != (*signals.shape, len(self.discounts_)):
            raise InputError("its weights do not match its signals.")
