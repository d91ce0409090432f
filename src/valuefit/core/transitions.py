"""Recorded experience: the one form in which every learner takes data."""

import copy
import dataclasses
from typing import Any

import numpy as np

from valuefit.core import checks, labels
from valuefit.core.actions import ActionSpace
from valuefit.core.arrays import Flags, Floats, Ints
from valuefit.core.errors import InputError
from valuefit.core.states import StateSpace, is_sparse


@dataclasses.dataclass(frozen=True)
class Coded:
    """States as rows of floats (or a CSR array), and actions as numbers: what kernels take."""

    state: Any
    next_state: Any
    action: Ints | None
    next_action: Ints | None


class Transitions:
    """Rows of state, action → reward, next state, checked once.

    `terminated` stops the bootstrap. `truncated` keeps it and cuts the trace, as does a change of `episode`
    or a row whose state is not the previous next state. Give `cost` in place of `reward` to minimise;
    `.reward` is then its negative. Either may have a column for each of several signals.

    Off-policy data carries `behavior_probability`, of the action taken, or the importance `ratio` itself.
    `allowed` and `next_allowed` have a flag for each action. `states` and `actions` describe the spaces,
    and are inferred if left out. Indexing with a slice, a mask or row numbers gives a subset.
    """

    _COLUMNS = (
        "reward", "terminated", "truncated", "episode", "behavior_probability", "ratio", "allowed", "next_allowed",
    )  # fmt: skip

    def __init__(
        self,
        *,
        state: Any,
        next_state: Any,
        action: Any = None,
        reward: Any = None,
        cost: Any = None,
        terminated: Any = False,
        truncated: Any = False,
        next_action: Any = None,
        episode: Any = None,
        behavior_probability: Any = None,
        ratio: Any = None,
        allowed: Any = None,
        next_allowed: Any = None,
        states: StateSpace | None = None,
        actions: Any = None,
    ) -> None:
        if (reward is None) == (cost is None):
            raise InputError("Transitions need either reward= or cost=, and not both.")
        if is_sparse(state) != is_sparse(next_state):
            raise InputError("state and next_state must be both sparse or both dense.")
        if not hasattr(state, "__len__") or not (rows := state.shape[0] if is_sparse(state) else len(state)):
            raise InputError("There are no transitions: state must hold a row for each, and is empty.")
        self._rows = rows
        self.costs = cost is not None
        self.reward = self._signals("cost", cost) if self.costs else self._signals("reward", reward)
        self.terminated = self._column("terminated", checks.flags("terminated", terminated))
        self.truncated = self._column("truncated", checks.flags("truncated", truncated))
        self.episode = None if episode is None else self._column("episode", labels.as_array("episode", episode))
        self.behavior_probability = self._weights("behavior_probability", behavior_probability)
        self.ratio = self._weights("ratio", ratio)
        self.states = StateSpace.of(state, next_state) if states is None else states
        self.actions = self._action_space(actions, action, next_action, next_allowed if allowed is None else allowed)
        here = self._states("state", state)
        self.coded = Coded(
            here,
            self._states("next_state", self._without_terminal_gaps(next_state, here)),
            self._actions("action", action),
            self._actions("next_action", self._going_on(next_action, action)),
        )
        self.allowed = self._masks("allowed", allowed)
        self.next_allowed = self._masks("next_allowed", next_allowed)
        self._check_masks()

    def __len__(self) -> int:
        return self._rows

    def __repr__(self) -> str:
        return f"Transitions({len(self):,} rows, {int(self.terminated.sum()):,} terminated)"

    def __getitem__(self, rows: Any) -> "Transitions":
        rows = rows if isinstance(rows, slice) else np.atleast_1d(rows)

        def pick(column: Any) -> Any:
            return (
                column if column is None else column[rows] if is_sparse(column) else np.ascontiguousarray(column[rows])
            )

        subset = copy.copy(self)
        vars(subset).update({name: pick(getattr(self, name)) for name in self._COLUMNS})
        subset.coded = Coded(*map(pick, vars(self.coded).values()))
        subset._rows = len(subset.reward)
        return subset

    @property
    def state(self) -> Any:
        return self.states.decode(self.coded.state)

    @property
    def next_state(self) -> Any:
        return self.states.decode(self.coded.next_state)

    @property
    def action(self) -> Any:
        return self._labels(self.coded.action)

    @property
    def next_action(self) -> Any:
        return self._labels(self.coded.next_action)

    @property
    def cost(self) -> Floats | None:
        return -self.reward if self.costs else None

    def ends(self) -> Flags:
        """For each row, whether the next one fails to continue it. True for the last row."""
        ends = self.terminated | self.truncated
        differs = self.coded.next_state[:-1] != self.coded.state[1:]
        ends[:-1] |= np.diff(differs.indptr) > 0 if is_sparse(differs) else differs.any(axis=1)
        if self.episode is not None:
            ends[:-1] |= self.episode[:-1] != self.episode[1:]
        ends[-1:] = True
        return ends

    def recoded(self, states: StateSpace, actions: ActionSpace | None) -> "Transitions":
        """The same rows, coded as a model with these spaces codes them."""
        twin, taken = copy.copy(self), (self.coded.action, self.coded.next_action)
        if actions is not None and self.actions is not None and actions != self.actions:
            try:
                numbers = actions.encode(self.actions.values)
            except InputError:
                raise InputError(
                    f"The data's actions are {self.actions.values.tolist()}, but the model's are "
                    f"{actions.values.tolist()}. Give the learner all of them with actions=."
                ) from None
            taken = tuple(None if each is None else numbers[each] for each in taken)  # type: ignore[assignment]
            for name in ("allowed", "next_allowed"):
                if (mask := getattr(self, name)) is not None:
                    setattr(twin, name, widened := np.zeros((len(self), len(actions)), dtype=bool))
                    widened[:, numbers] = mask
            twin.actions = actions
        ends = (states.recode(rows, self.states) for rows in (self.coded.state, self.coded.next_state))
        twin.states, twin.coded = states, Coded(*ends, *taken)  # type: ignore[call-arg]
        return twin

    def _labels(self, numbers: Ints | None) -> Any:
        return None if numbers is None or self.actions is None else self.actions.values[numbers]

    def _column(self, name: str, values: Any, axes: int = 1) -> Any:
        if values.ndim == 0:
            return np.full(self._rows, values)
        if values.ndim == 2 and values.shape[1] == 1 and name not in ("state", "next_state"):
            values = values[:, 0]
        if values.shape[0] != self._rows or values.ndim > axes:
            raise InputError(f"{name} has shape {values.shape}, but state has {self._rows} rows.")
        return values

    def _signals(self, name: str, values: Any) -> Floats:
        column = self._column(name, checks.finite(name, values), axes=2)
        return -column if self.costs else column

    def _weights(self, name: str, values: Any) -> Floats | None:
        if values is None:
            return None
        column = self._column(name, checks.finite(name, values))
        wrong = column < 0 if name == "ratio" else (column <= 0) | (column > 1 + 1e-9)
        if wrong.any():
            rule = "0 or more" if name == "ratio" else "above 0, as the action was taken, and at most 1"
            raise InputError(f"{name} is {column[wrong][0]:g} in row {wrong.argmax()}; it must be {rule}.")
        return column

    def _states(self, name: str, values: Any) -> Any:
        return self._column(name, self.states.encode(values, name)[0], axes=2)

    def _without_terminal_gaps(self, next_state: Any, state: Any) -> Any:
        """A terminated row's next state is never used, so it may be missing."""
        if is_sparse(next_state) or self.states.layout is not None or not self.terminated.any():
            return next_state
        array = labels.as_array("next_state", next_state)
        if array.dtype.kind not in "fO" or array.size != state.size or len(array) != self._rows:
            return next_state
        missing = (array != array) | (np.equal(array, None) if array.dtype == object else False)  # type: ignore[call-overload]
        gaps = self.terminated & missing.reshape(self._rows, -1).any(axis=1)
        if not gaps.any():
            return next_state
        array = array.copy()
        array[gaps] = self.states.decode(state[gaps]).reshape(array[gaps].shape)
        return array

    def _going_on(self, next_action: Any, action: Any) -> Any:
        """`next_action`, with whatever stands in terminated rows replaced by a real action."""
        if next_action is None:
            return None
        if action is None:
            raise InputError("next_action was given without action.")
        following, taken = labels.as_array("next_action", next_action), labels.as_array("action", action)
        if following.shape != taken.shape or taken.shape[:1] != (self._rows,):
            raise InputError(f"action and next_action have shapes {taken.shape} and {following.shape}.")
        return np.where(self.terminated.reshape(-1, *[1] * (taken.ndim - 1)), taken, following)

    def _action_space(self, actions: Any, action: Any, next_action: Any, mask: Any) -> ActionSpace | None:
        if actions is not None:
            return actions if isinstance(actions, ActionSpace) else ActionSpace(actions)
        if action is None:
            return None
        if labels.as_array("action", action).ndim == 0:
            raise InputError(f"action must hold a value for each of the {self._rows} rows.")
        seen = ActionSpace.of(action, *([] if next_action is None else [self._going_on(next_action, action)]))
        if mask is None or np.shape(mask)[-1:] in ((), (len(seen),)):
            return seen
        return ActionSpace(np.shape(mask)[-1])

    def _actions(self, name: str, values: Any) -> Ints | None:
        if values is None or self.actions is None:
            return None
        return self._column(name, self.actions.encode(values, name))

    def _masks(self, name: str, values: Any) -> Flags | None:
        if values is not None and self.actions is None:
            raise InputError(f"{name} was given without action.")
        return None if values is None else checks.masks(name, values, self._rows, len(self.actions or ()))

    def _check_masks(self) -> None:
        rows = np.arange(self._rows) if self.allowed is not None or self.next_allowed is not None else None
        for name, mask, taken, exempt in (
            ("action", self.allowed, self.coded.action, False),
            ("next_action", self.next_allowed, self.coded.next_action, self.terminated),
        ):
            if mask is not None and taken is not None and not (valid := mask[rows, taken] | exempt).all():
                raise InputError(f"The {name} in row {valid.argmin()} is one that its mask forbids.")
        if self.next_allowed is not None and not (valid := self.next_allowed.any(axis=1) | self.terminated).all():
            raise InputError(f"next_allowed permits no action in row {valid.argmin()}, which is not terminated.")
