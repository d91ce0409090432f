"""From a solution to a number with an interval, or to the reason why the log cannot give one."""

import dataclasses
import math

import numpy as np
from scipy.special import stdtrit

from valuefit.core.arrays import Flags, Floats
from valuefit.core.estimate import Estimate
from valuefit.evaluation.fitted import Solution
from valuefit.evaluation.partition import outside
from valuefit.evaluation.sample import Sample

_MOST_TIME_GUESSED, _MOST_STARTS_GUESSED, _MOST_LABELS_GUESSED = 0.05, 0.1, 0.5
_FEWEST_UNITS = 3.5
_ROUNDING = 1e-8


@dataclasses.dataclass(frozen=True)
class Score:
    """A `value`, and what each of a sample's `rows` and `starts` adds to its error. Scores subtract row by row.

    `hidden` is variance that residuals cannot show, `slack` allows for bias, and `units` is how many episodes the
    value in effect rests on. If it cannot be trusted at all, `doubt` says why.
    """

    sample: Sample
    value: float
    rows: Floats
    starts: Floats
    hidden: float
    slack: float
    units: float
    doubt: str

    @classmethod
    def of(cls, sample: Sample, found: Solution) -> "Score":
        first = found.values[sample.starts]
        # A cell's own fit takes up part of each residual, and all of it where the row is alone.
        alone, targets = found.leverage > 0.99, sample.targets(found.values)
        residuals = np.where(alone, 0.0, found.residuals / np.sqrt(np.maximum(1 - found.leverage, 0.01)))
        noise = targets.var() if alone.all() else found.noise
        hidden = float(noise) * float((found.weights[alone] ** 2).sum() + (found.weights**2).max())
        loads = np.bincount(sample.unit, np.abs(found.weights))
        units = float(loads.sum() ** 2 / max((loads**2).sum(), 1e-300))
        guesses = max(float(found.visits @ found.guessed), 0.0)
        slack = guesses * found.stakes + _ROUNDING * float(np.abs(targets).max())
        rows, starts = found.weights * residuals, (first - first.mean()) / len(first)
        return cls(sample, float(first.mean()), rows, starts, hidden, slack, units, _doubt(sample, found, units))

    def __sub__(self, other: "Score") -> "Score":
        return Score(
            self.sample,
            self.value - other.value,
            self.rows - other.rows,
            self.starts - other.starts,
            self.hidden + other.hidden,
            self.slack + other.slack,
            min(self.units, other.units),
            self.doubt or other.doubt,
        )

    def _by_unit(self) -> Floats:
        sample = self.sample
        return np.bincount(np.append(sample.unit, sample.start_unit), np.append(self.rows, self.starts)).astype(float)

    def variance(self) -> float:
        """Between episodes; or between rows if that is more, as when few episodes fill a cell."""
        count = len(self.sample.units)
        spread = max((self._by_unit() ** 2).sum(), (self.rows**2).sum() + (self.starts**2).sum())
        return float(spread * count / max(count - 1, 1) + self.hidden)

    def estimate(self, limits: tuple[float, float]) -> Estimate:
        """With Student's interval, whose degrees of freedom fall when a few episodes hold most of the variance."""
        value = float(np.clip(self.value, *limits))
        if self.doubt:
            return Estimate(value, note=self.doubt)
        squares = self._by_unit() ** 2
        squares /= max(squares.max(), 1e-300)
        freedom = max(min(self.units - 1, 3 * squares.sum() ** 2 / max((squares**2).sum(), 1e-300)), 2.0)
        margin = float(stdtrit(freedom, 0.975)) * math.sqrt(self.variance()) + float(self.slack)
        return Estimate(value, max(value - margin, limits[0]), min(value + margin, limits[1]))


def beyond(sample: Sample) -> Flags:
    """The points past the edge of the data."""
    return outside(sample.points, *sample.edges)


def _doubt(sample: Sample, found: Solution, units: float) -> str:
    total = max(found.visits.sum(), 1.0)
    guesses, past = found.visits @ found.guessed, found.visits @ beyond(sample)
    if (share := found.guessed[sample.starts].mean()) > _MOST_STARTS_GUESSED:
        return f"Too little support: in {share:.0%} of first states, these rows never show the action that is taken."
    if guesses > _MOST_TIME_GUESSED * total or (sample.labelled.all() and guesses > _MOST_LABELS_GUESSED):
        return f"Too little support: these rows do not show what follows {min(guesses / total, 1):.1%} of the steps."
    if past > _MOST_TIME_GUESSED * total:
        return f"Too little support: {min(past / total, 1):.0%} of the time is spent past the edge of these rows."
    if units < _FEWEST_UNITS:
        return f"Too little support: in effect the value rests on {units:.1f} {sample.unit_name}."
    return ""
