"""A finite model as one list of outcomes, read from matrices or from a Gymnasium environment."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from valuefit.core import checks
from valuefit.core.arrays import Flags, Floats, Ints
from valuefit.core.errors import InputError
from valuefit.core.states import is_sparse

_TOLERANCE = 1e-6
"""How far from 1 probabilities may sum: enough for single precision."""


class Outcomes(NamedTuple):
    """All that can follow each pair of a state and an action. `pair` = state · actions + action, in order."""

    state_count: int
    action_count: int
    pair: Ints
    successor: Ints
    probability: Floats
    reward: Floats
    ends: Flags

    def picked(self, rows: Any) -> "Outcomes":
        return Outcomes(self.state_count, self.action_count, *(column[rows] for column in self[2:]))

    def totals(self, values: Floats) -> Floats:
        """The sum of a value of each outcome, as (states, actions)."""
        sums: Any = np.bincount(self.pair, values, minlength=self.state_count * self.action_count)
        return sums.reshape(self.state_count, self.action_count)

    def place(self, pair: Any) -> str:
        state, action = divmod(int(pair), self.action_count)
        return f"state {state}, action {action}" if self.action_count > 1 else f"state {state} (row {state})"


def from_matrices(transitions: Any, rewards: Any) -> Outcomes:
    matrix = _stacked("transitions", transitions).tocoo()
    states, actions = matrix.shape[1], matrix.shape[0] // matrix.shape[1]
    pair, successor = (each.astype(np.int64) for each in matrix.coords)
    if _holds_sparse(rewards):
        rewards = _stacked("rewards", rewards)
    else:
        rewards = checks.floats("rewards", rewards)
        if rewards.shape == (states, actions, states):
            rewards = rewards.reshape(matrix.shape)
    if rewards.shape == matrix.shape:
        paid = rewards[pair, successor]
    elif rewards.shape in ((), (states,), (states, actions)):
        paid = np.broadcast_to(rewards[:, None] if rewards.ndim == 1 else rewards, (states, actions)).ravel()[pair]
    else:
        raise InputError(
            f"rewards has shape {rewards.shape}. Give a number, or shape ({states},), ({states}, {actions}) "
            "or that of the transitions."
        )
    return Outcomes(states, actions, pair, successor, matrix.data, paid, np.zeros(len(pair), dtype=bool))


def from_table(table: Any, states: int, actions: int) -> Outcomes:
    """From Gymnasium's `P[state][action]`: a list of (probability, next state, reward, terminated)."""
    try:
        rows = np.array(
            [(s * actions + a, *each) for s in range(states) for a in range(actions) for each in table[s][a]],
            dtype=np.float64,
        )
        pair, probability, successor, reward, ends = np.ascontiguousarray(rows.T)
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"The environment's table P cannot be read: {error!r}.") from None
    if not ((successor >= 0) & (successor < states)).all():
        raise InputError(f"The environment's table P leads outside its {states} states.")
    return Outcomes(states, actions, pair.astype(np.int64), successor.astype(np.int64), probability, reward, ends != 0)


def checked(outcomes: Outcomes, terminal: Flags, allowed: Flags) -> Outcomes:
    """The outcomes that can happen, with probabilities that sum to exactly 1.

    A terminal state or a forbidden action gets one outcome that ends at no reward, whatever its row held.
    """
    used = (allowed & ~terminal[:, None]).ravel()
    live = outcomes.picked(used[outcomes.pair] & (outcomes.probability != 0))
    if (wrong := ~(live.probability > 0)).any():
        raise InputError(
            f"A transition from {live.place(live.pair[wrong][0])} has probability {live.probability[wrong][0]}."
        )
    if (wrong := ~np.isfinite(live.reward)).any():
        raise InputError(f"The reward in {live.place(live.pair[wrong][0])} is {live.reward[wrong][0]}, not finite.")
    totals = live.totals(live.probability).ravel()
    if (wrong := used & (abs(totals - 1) > _TOLERANCE)).any():
        raise InputError(
            f"The transition probabilities from {live.place(wrong.argmax())} sum to {totals[wrong][0]:.7g}, not 1. "
            "Name states that end an episode with terminal=, and actions that are open with allowed=."
        )
    live = live._replace(probability=live.probability / totals[live.pair], ends=live.ends | terminal[live.successor])
    idle = np.flatnonzero(~used)
    fillers = idle, idle // live.action_count, np.ones(len(idle)), np.zeros(len(idle)), np.ones(len(idle), dtype=bool)
    columns: list[Any] = list(map(np.append, live[2:], fillers))
    joined = Outcomes(live.state_count, live.action_count, *columns)
    return joined.picked(np.argsort(joined.pair, kind="stable"))


def distribution(name: str, given: Any, shape: tuple[int, ...]) -> Floats:
    """Weights of this shape, scaled to sum to 1."""
    weights = checks.finite(name, given)
    if weights.shape != shape:
        raise InputError(f"{name} must have shape {shape}, a weight for each state, not {weights.shape}.")
    if (weights < 0).any():
        raise InputError(f"{name} is negative for state {np.argwhere(weights < 0)[0][0]}.")
    if not weights.any():
        raise InputError(f"{name} gives no weight to any state.")
    return weights / weights.sum()


def _holds_sparse(values: Any) -> bool:
    return is_sparse(values) or (isinstance(values, list | tuple) and any(map(is_sparse, values)))


def _stacked(name: str, values: Any) -> Any:
    """A CSR array with a row for each pair, and a column for each next state."""
    if isinstance(values, list | tuple) and _holds_sparse(values):
        if len(shapes := {np.shape(each) for each in values}) > 1 or len(set(shape := shapes.pop())) > 1:
            raise InputError(f"{name} must have a square matrix of one size for each action.")
        values = sparse.hstack([sparse.coo_array(each) for each in values]).reshape(-1, shape[0])
    elif not is_sparse(values):
        values = checks.floats(name, values)
    shape = values.shape
    fits = all(shape) and (shape[0] % shape[1] == 0 if len(shape) == 2 else len(shape) == 3 and shape[0] == shape[2])
    if not fits:
        raise InputError(
            f"{name} has shape {shape}. Give (states, states) for a chain, (states, actions, states), "
            "(states · actions, states), or a list with a sparse matrix for each action."
        )
    return sparse.csr_array(values.reshape(-1, shape[-1]), dtype=np.float64)
