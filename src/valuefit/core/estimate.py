"""A number with its uncertainty."""

import dataclasses
import math
from typing import Any

import numpy as np


@dataclasses.dataclass(frozen=True)
class Estimate:
    """An estimate and its 95% interval. Where the data cannot give one, `note` says why."""

    estimate: float
    low: float | None = None
    high: float | None = None
    note: str = ""

    @classmethod
    def of_mean(cls, samples: Any, note: str = "") -> "Estimate":
        """The mean of independent samples, with Student's interval."""
        from scipy.special import stdtrit

        count, mean = len(samples), float(np.mean(samples))
        if count < 2:
            return cls(mean, note=f"{note} One sample gives no interval.".strip())
        margin = float(stdtrit(count - 1, 0.975) * np.std(samples, ddof=1) / math.sqrt(count))
        return cls(mean, mean - margin, mean + margin, note)

    def as_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def __float__(self) -> float:
        return self.estimate

    def __str__(self) -> str:
        interval = "" if self.low is None else f" (95% interval {self.low:.5g} to {self.high:.5g})"
        return f"{self.estimate:.5g}{interval}" + (f". {self.note}" if self.note else "")
