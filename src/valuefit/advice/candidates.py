"""The ways of learning a policy that `recommend` chooses among. The first of a list is its default."""

import dataclasses
from typing import Any

from valuefit.approximators.regression import regressors
from valuefit.core.errors import unknown
from valuefit.features.polynomial import Polynomial

TABLE, LINEAR, NETWORK = "table", "linear", "network"
APPROXIMATORS = (TABLE, LINEAR, NETWORK, *regressors.NAMES)
NEVER = 2**62
"""A support that no action has, which leaves the usual one alone."""
_MOST_SQUARED, _MOST_CUBED = 12, 4
"""The most columns that get a polynomial of degree 2, and of degree 3."""


@dataclasses.dataclass(frozen=True)
class Candidate:
    """An action is open in a cell where it was logged `support` times. `coarseness` multiplies the cells' size.

    `prior` and `caution` regularise a table, and `ridge` linear `features`.
    """

    approximator: str = TABLE
    support: int = 3
    coarseness: float = 1.0
    prior: float = 0.0
    caution: float = 0.0
    features: Any = None
    ridge: float = 0.01

    def __str__(self) -> str:
        if self.support == NEVER:
            return "the usual logged action"
        if self.approximator == TABLE:
            method = f"policy iteration on a table (prior {self.prior:g}, caution {self.caution:g})"
        elif self.approximator == LINEAR:
            method = f"LSPI on {self.features or 'default features'} (ridge {self.ridge:g})"
        else:
            method = "Q-learning with a network" if self.approximator == NETWORK else f"fitted Q on {self.approximator}"
        cells = f"cells {self.coarseness:g} times as large, " * (self.coarseness != 1)
        return f"{method}, {cells}support {self.support}"


def candidates(approximator: str | None, features: Any, quantities: int, labels: int) -> list[Candidate]:
    """For states with so many columns of each kind. Labels have no distances, so by default they get tables."""
    if approximator is not None:
        approximator = regressors.spelt(approximator)
        if approximator not in APPROXIMATORS:
            raise unknown("approximator", approximator, APPROXIMATORS)
    elif features is not None:
        approximator = LINEAR
    coarseness, support = (4.0, 3) if quantities else (1.0, 10)
    smooth = Candidate(support=support, coarseness=coarseness, features=features)
    degrees = [degree for degree, most in ((2, _MOST_SQUARED), (1, 1000), (3, _MOST_CUBED)) if quantities <= most]
    families = [features] if features is not None or labels else [*map(Polynomial, degrees), None]
    linear = [dataclasses.replace(smooth, approximator=LINEAR, features=each) for each in families]
    linear.append(dataclasses.replace(linear[-1], ridge=1.0))
    if approximator is None:
        regressions = [dataclasses.replace(smooth, approximator=name) for name in regressors.NAMES]
        return _tables(quantities) + (linear + regressions if quantities else [])
    if approximator == TABLE:
        return _tables(quantities)
    asked = linear if approximator == LINEAR else [dataclasses.replace(smooth, approximator=approximator)]
    return [*asked, dataclasses.replace(asked[0], support=3 * support)]


def _tables(quantities: int) -> list[Candidate]:
    if quantities:
        settings = [(1, 1.0, 0.0, 0.5), (5, 1.0, 5.0, 1.0), (3, 4.0, 0.0, 0.5), (3, 16.0, 0.0, 0.5)]
    else:
        settings = [(5, 1.0, 10.0, 0.5), (5, 1.0, 0.0, 0.0), (10, 1.0, 40.0, 1.0), (20, 1.0, 10.0, 2.0)]
    return [*(Candidate(TABLE, *each) for each in settings), Candidate(support=NEVER)]
