"""What every learned model offers its user: values, actions and saving."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from valuefit.core import archive, checks
from valuefit.core.actions import ActionSpace
from valuefit.core.arrays import Flags, Floats, Ints, Matrix, States
from valuefit.core.errors import InputError
from valuefit.core.files import PathLike
from valuefit.core.jit.parts import Part
from valuefit.core.states import StateSpace, is_sparse

_NUMBERS_A_CHUNK = 2**22


def chunks(rows: int, numbers_a_row: int) -> Iterator[slice]:
    """Slices of rows that each take about 32 MB."""
    length = max(1, _NUMBERS_A_CHUNK // max(numbers_a_row, 1))
    return (slice(start, min(start + length, rows)) for start in range(0, rows, length))


def numbers_a_row(states: Matrix, packed: bool) -> int:
    """The columns that coded states take once features have made them dense."""
    return 1 + 2 * int(np.diff(states.indptr).max(initial=0)) if packed and is_sparse(states) else states.shape[1]


class Model(archive.Saved):
    """A subclass sets the three attributes below when it learns, and gives `coded_values`.

    Inside, everything maximises reward. With costs, the sign is turned here, at the edge.
    """

    states_: StateSpace
    actions_: ActionSpace | None
    """None for a model of V."""
    costs_: bool

    def coded_values(self, rows: Matrix, allowed: Flags | None = None) -> Floats:
        """Rewards' values for coded states, (n, actions) or (n, 1), with −inf for actions that are closed."""
        raise NotImplementedError

    def coded_actions(self, rows: Matrix, allowed: Flags | None = None) -> Ints:
        """The number of the action taken in each coded state, or −1 if none is allowed."""
        values = self.coded_values(rows, allowed)
        return np.where(np.isneginf(values).all(axis=1), -1, values.argmax(axis=1))

    def compiled_policy(self) -> Part | None:
        """A new part whose `run(scene)` acts as this model does, if it can be compiled."""
        return None

    @property
    def sign(self) -> float:
        return -1.0 if self.costs_ else 1.0

    def act(self, state: States, *, allowed: ArrayLike | None = None) -> Any:
        """The best allowed action, or an array of them for a batch of states. Ties go to the first."""
        actions = self._action_space()
        rows, single, mask = self._coded(state, allowed)
        numbers = self.coded_actions(rows, mask)
        if (numbers < 0).any():
            raise InputError(f"No action is allowed in the state in row {numbers.argmin()}.")
        return actions.label(int(numbers[0])) if single else actions.values[numbers]

    def action_values(self, states: States, *, allowed: ArrayLike | None = None) -> Floats:
        """Q, of shape (n, actions), or (actions,) for one state. A closed action has the worst value: ∓inf."""
        self._action_space()
        rows, single, mask = self._coded(states, allowed)
        values = self.sign * self.coded_values(rows, mask) + 0.0
        return values[0] if single else values

    def state_values(self, states: States, *, allowed: ArrayLike | None = None) -> Any:
        """V, of shape (n,), or a number for one state. For a model of Q, the value of the best action."""
        rows, single, mask = self._coded(states, allowed)
        values = self.sign * self._coded_state_values(rows, mask) + 0.0
        return values[0] if single else values

    def save(self, path: PathLike) -> None:
        """Write the model to one file, which `vf.load` opens. A failure leaves any old file whole."""
        archive.save(self, path)

    def _coded_state_values(self, rows: Matrix, allowed: Flags | None) -> Floats:
        return self.coded_values(rows, allowed).max(axis=1)

    def _check_learned(self) -> None:
        if not hasattr(self, "states_"):
            raise InputError(f"This {type(self).__name__} has learned nothing yet. Call learn, fit or update first.")

    def _action_space(self) -> ActionSpace:
        self._check_learned()
        if self.actions_ is None:
            raise InputError(f"This {type(self).__name__} has learned values of states, not of actions.")
        return self.actions_

    def _coded(self, states: States, allowed: ArrayLike | None) -> tuple[Matrix, bool, Flags | None]:
        self._check_learned()
        rows, single = self.states_.encode(states)
        mask = None if allowed is None else checks.masks("allowed", allowed, rows.shape[0], len(self._action_space()))
        return rows, single, mask
