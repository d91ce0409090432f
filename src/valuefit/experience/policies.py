"""A policy is a model, a function or a table. This gives each the same two forms: compiled, and in batches."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from valuefit.approximators.model import Model
from valuefit.core import checks
from valuefit.core.actions import ActionSpace
from valuefit.core.arrays import Flags, Floats
from valuefit.core.errors import InputError
from valuefit.core.jit.links import Link, raise_callback_error
from valuefit.core.jit.parts import Part
from valuefit.core.random import Random
from valuefit.core.states import StateSpace
from valuefit.problems.world import Scene

PolicyLike: TypeAlias = Model | Callable[[Any], Any] | Mapping[Any, Any] | ArrayLike | None
"""What `Policy` takes."""


class _Sampler(Part):
    """Draws an allowed action. `table` has a row for each state from `first`, or one row for all of them."""

    table: Floats
    first: float
    random: Random

    def run(self, scene: Scene) -> bool:
        row = int(scene.observation[0] - self.first) if len(self.table) > 1 else 0
        if not 0 <= row < len(self.table):
            return False
        total = 0.0
        for action in range(scene.actions):
            total += self.table[row, action] * scene.allowed[action]
        left = self.random.random() * total
        for action in range(scene.actions):
            weight = self.table[row, action] * scene.allowed[action]
            if weight > 0.0 and left >= 0.0:
                scene.action, scene.probability = action, weight / total
            left -= weight
        return total > 0.0


class _Refilled(Part):
    """Asks Python to fill a sampler's one row, then draws from it."""

    fill: Link
    sampler: _Sampler

    def run(self, scene: Scene) -> bool:
        return self.fill.run(scene) and self.sampler.run(scene)


class Policy:
    """How likely each action is in each state.

    `source` is None, for uniform actions; a model, or anything with `act`; a function from a state to an
    action or to probabilities; a table with an action or a row of probabilities for each discrete state; one
    row of probabilities for all states; or a dict from states to either. Masked actions lose their share.
    """

    def __init__(self, source: Any, states: StateSpace, actions: ActionSpace) -> None:
        self.source, self.states, self.actions = source, states, actions
        self.table: Floats | None = None
        if source is None:
            self.table = np.full((1, len(actions)), 1 / len(actions))
        elif isinstance(source, Model):
            source._action_space()
            if source.states_.dimension != states.dimension:
                raise InputError(
                    f"The model is for states of {source.states_.dimension} columns, but these have {states.dimension}."
                )
        elif not (callable(source) or isinstance(source, Mapping) or hasattr(source, "act")):
            self.table = self._checked_table(source)

    def probabilities(self, rows: Any, allowed: Flags | None = None) -> Floats:
        """(n, actions) for coded states."""
        count = rows.shape[0]
        if isinstance(self.source, Model):
            probabilities = np.zeros((count, len(self.actions)))
            probabilities[np.arange(count), self._model_actions(self.source, rows, allowed)] = 1.0
        elif self.table is not None:
            probabilities = self.table[self._table_rows(rows)]
        elif self.states.discrete.all() and count > 1:
            distinct, inverse = np.unique(rows, axis=0, return_inverse=True)
            probabilities = np.array([self._ask(state) for state in self.states.each(distinct)])[inverse.ravel()]
        else:
            probabilities = np.array([self._ask(state) for state in self.states.each(rows)]).reshape(count, -1)
        if allowed is None:
            return probabilities
        probabilities = probabilities * allowed
        totals = probabilities.sum(axis=1, keepdims=True)
        if (stuck := (totals[:, 0] == 0) & allowed.any(axis=1)).any():
            state = self.states.decode(rows[[stuck.argmax()]])[0]
            raise InputError(f"The policy takes only forbidden actions in the state {state}.")
        return probabilities / np.where(totals > 0, totals, 1.0)

    def link(self, scene: Scene, seed: int) -> Link:
        """For a compiled loop: `run(scene)` sets the action and its probability."""
        source, random = self.source, Random(counter=seed)
        if self.table is not None:
            return Link(_Sampler(table=self.table, first=self.states.low[0], random=random), scene)
        if isinstance(source, Model) and self._same_coding(source) and (part := source.compiled_policy()):
            return Link(part, scene)
        sampler = _Sampler(table=np.zeros((1, len(self.actions))), random=random)
        return Link(_Refilled(fill=Link(self._filler(scene, sampler.table), scene), sampler=sampler), scene)

    def refuse(self, scene: Scene) -> None:
        """Explain why the link failed."""
        raise_callback_error()
        self.probabilities(scene.observation[None], scene.allowed[None])
        raise InputError(f"The policy has no action for the state {scene.observation}.")

    def _filler(self, scene: Scene, table: Floats) -> Callable[[int], bool]:
        rows, allowed, row = scene.observation[None], scene.allowed[None], table[0]

        def fill(_: int) -> bool:
            if isinstance(self.source, Model):
                row[:] = self.probabilities(rows, allowed)[0]
            else:
                row[:] = self._ask(next(self.states.each(rows)))
            return True

        return fill

    def _same_coding(self, model: Model) -> bool:
        named_alike = not (model.states_.names and self.states.names) or model.states_.names == self.states.names
        return model.actions_ == self.actions and model.states_.labels == self.states.labels and named_alike

    def _model_actions(self, model: Model, rows: Any, allowed: Flags | None) -> Any:
        ours = self.actions.encode(model._action_space().values, "The model's action")
        mask = None if allowed is None else np.ascontiguousarray(allowed[:, ours])
        return ours[model.coded_actions(model.states_.recode(rows, self.states), mask)]

    def _table_rows(self, rows: Floats) -> Any:
        assert self.table is not None
        if len(self.table) == 1:
            return np.zeros(rows.shape[0], dtype=np.int64)
        index = rows[:, 0] - (self.states.low[0] if self.states.discrete[0] else 0)
        if (wrong := (index < 0) | (index >= len(self.table)) | (index != np.floor(index))).any():
            raise InputError(
                f"The policy's table has {len(self.table)} rows, and none for the state {rows[wrong][0, 0]:g}."
            )
        return index.astype(np.int64)

    def _checked_table(self, source: Any) -> Floats:
        table, count = np.asarray(source), len(self.actions)
        if table.ndim not in (1, 2) or not table.size:
            raise InputError(f"A policy is a model, a function or a table, not {source!r}.")
        if self._is_probabilities(table):
            return self._checked_probabilities(table)[None]
        if self.states.dimension != 1:
            raise InputError("A table can be a policy only for states of one discrete column. Give a function.")
        if table.ndim == 2 and table.shape[1] == count:
            return self._checked_probabilities(table)
        return np.eye(count)[self.actions.encode(source, "The policy's action")]

    def _is_probabilities(self, answer: np.ndarray) -> bool:
        """Whether a flat array is a probability for each action, where it might be actions."""
        shaped = answer.shape == (len(self.actions),) and answer.dtype.kind == "f"
        return shaped and not (
            np.isin(answer, self.actions.values).all() and self.states.high[0] - self.states.low[0] + 1 == len(answer)
        )

    def _checked_probabilities(self, probabilities: Any) -> Floats:
        probabilities = checks.finite("The policy's probability", probabilities)
        if (
            wrong := np.atleast_1d((probabilities < 0).any(axis=-1) | (abs(probabilities.sum(axis=-1) - 1) > 1e-6))
        ).any():
            row = np.atleast_2d(probabilities)[wrong.argmax()]
            raise InputError(
                f"The policy's probabilities in row {wrong.argmax()} are {row}; they must be 0 or more and sum to 1."
            )
        return probabilities

    def _ask(self, state: Any) -> Floats:
        """The probabilities that a function or a dict gives for one state."""
        if isinstance(self.source, Mapping):
            key = tuple(state.tolist()) if isinstance(state, np.ndarray) else state
            if key not in self.source:
                raise InputError(f"The policy has no entry for the state {key!r}.")
            answer = self.source[key]
        else:
            answer = getattr(self.source, "act", self.source)(state)
        count = len(self.actions)
        if not isinstance(answer, int | str) and np.shape(answer) == (count,) != self.actions.values.shape[1:]:
            return self._checked_probabilities(answer)
        probabilities = np.zeros(count)
        probabilities[self.actions.number(answer, "The policy's action")] = 1.0
        return probabilities
