"""Models that are features and a store of weights."""

from typing import Any, Self

import numpy as np

from valuefit.approximators.greedy import Greedy, Query, fused
from valuefit.approximators.model import Model, chunks, numbers_a_row
from valuefit.approximators.stores.dense import DenseStore
from valuefit.approximators.stores.sparse import SparseStore
from valuefit.approximators.stores.store import Store
from valuefit.core import checks
from valuefit.core.arrays import Flags, Floats, Ints
from valuefit.core.errors import InputError
from valuefit.features.base import Features


def new_store(features: Features) -> Store:
    """Zero weights for fitted linear features. Features that are not linear bring their own `store()`."""
    if not features.linear:
        return features.store()  # type: ignore[attr-defined]
    blocks = 1 if features.joint else features.actions_
    checks.fits_in_memory("The number of weights", features.size_ * blocks, "Use fewer features or actions.")
    return (SparseStore if features.sparse else DenseStore).sized(features.size_, blocks)


class WeightedModel(Model):
    """A subclass sets `features_` too, gives `_store`, and calls `_forget` whenever that is replaced."""

    features_: Features
    usable_: Flags | None = None
    """If set, the actions that have data. The others are never preferred."""

    def _store(self) -> Store:
        """The store to read from."""
        raise NotImplementedError

    def _forget(self) -> None:
        self._quick: dict[Any, Any] = {}

    @property
    def _weight_sign(self) -> float:
        """Turning the sign of a network's weights would not turn that of its values."""
        return self.sign if self.features_.linear else 1.0

    @property
    def weights_(self) -> Floats:
        """A copy of the weights: (actions, features) for Q, and (features,) for V or joint features."""
        if not hasattr(self, "features_"):
            raise AttributeError(f"This {type(self).__name__} has no weights_ until it has learned.")
        weights = self._weight_sign * self._store().read() + 0.0
        return weights[0] if self.actions_ is None or self.features_.joint or not self.features_.linear else weights

    def _checked_weights(self, name: str, given: Any, shape: tuple[int, int]) -> Floats:
        """A user's weights in the store's shape and sign: a number, a block for all actions, or everything."""
        weights = checks.finite(name, given)
        if weights.shape == (shape[0] * shape[1],):
            weights = weights.reshape(shape)
        if weights.shape not in ((), shape, shape[1:]):
            raise InputError(f"{name} must be a number or have shape {shape} or {shape[1:]}, not {weights.shape}.")
        return self._weight_sign * np.broadcast_to(weights, shape)

    def compiled_policy(self) -> Any:
        if policy := fused(self.features_, self._store(), self.usable_):
            return policy
        return self._greedy() if self.features_.columns == self.states_.dimension else None

    def _greedy(self) -> Greedy:
        row, count = self.features_.row(), self.features_.actions_
        row.masked = True
        usable = np.ones(count, dtype=bool) if self.usable_ is None else self.usable_
        return Greedy(
            encoder=self.features_.link(), store=self._store(), row=row, values=np.zeros(count), usable=usable
        )

    def act(self, state: Any, *, allowed: Any = None) -> Any:
        """The best allowed action, or an array of them for a batch of states. Ties go to the first."""
        try:
            quick, label = self._quick[state.dtype, state.shape]
            if allowed is None and (number := quick(state)) >= 0:
                return label(number)
        except (AttributeError, KeyError, TypeError):
            pass
        if allowed is None and (action := self._act_on_one(state)) is not None:
            return action
        return super().act(state, allowed=allowed)

    def _act_on_one(self, state: Any) -> Any:
        """Act on one plain state through a kernel kept for its type. None if that cannot be done."""
        actions, space = self._action_space(), self.states_
        if space.labels or self.features_.columns != space.dimension:
            return None
        if space.dimension == 1 and isinstance(state, int | float | np.number):
            state = np.array([state], dtype=np.float64)
        elif not isinstance(state, np.ndarray) or not state.shape == space.shape == (space.dimension,):
            return None
        if state.dtype not in (np.float32, np.float64):
            state = state.astype(np.float64) if state.dtype.kind in "biu" else None
        if state is None or not (state.flags.c_contiguous and state.flags.writeable):
            return None
        cache = vars(self).setdefault("_quick", {})
        # A scalar space must not take a batch of one for a single state, so its key matches no array.
        key = state.dtype, state.shape if state.shape == space.shape else None
        if key not in cache:
            cache[key] = self._greedy().bind("act", state), actions.label
        number = cache[key][0](state)
        return actions.label(number) if number >= 0 else None

    def coded_values(self, rows: Any, allowed: Flags | None = None) -> Floats:
        return self._answer(rows, allowed, with_values=True)[0]

    def coded_actions(self, rows: Any, allowed: Flags | None = None) -> Ints:
        return self._answer(rows, allowed, with_values=False)[1]

    def _answer(self, rows: Any, allowed: Flags | None, with_values: bool) -> tuple[Floats, Ints]:
        count, features = rows.shape[0], self.features_
        features.check(rows)
        values, actions = np.empty((count * with_values, features.actions_)), np.empty(count, dtype=np.int64)
        masks = np.empty((0, features.actions_), dtype=bool) if allowed is None else allowed
        # A reader is taken out while in use, so threads never share one.
        spare = vars(self).setdefault("_quick", {}).setdefault("readers", [])
        try:
            greedy, answer = spare.pop()
        except IndexError:
            greedy, answer = self._greedy(), None
        for part in chunks(count, numbers_a_row(rows, features.sparse)):
            states = features.rows(rows[part])
            greedy.row.columns = states.shape[1]
            query = Query(states=states, allowed=masks[part], values=values[part], actions=actions[part])
            answer = answer or greedy.bind("answer", query, nogil=True)
            if answer(query.address) < len(states):
                features.refuse(greedy.row.state)
        spare.append((greedy, answer))
        return values, actions


class SolvedModel(WeightedModel):
    """A model whose weights are computed outside a store, and then set whole."""

    solution_: Floats
    """The weights for rewards, with a row for each block."""

    def _blank(self) -> Self:
        return type(self)(**self.get_params())

    def _twin(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def _become(self, other: Self) -> Self:
        """Work is done on a twin, so that a failure leaves this model as it was."""
        self.__dict__ = vars(other)
        return self

    def _set_solution(self, weights: Floats) -> None:
        self.solution_ = weights
        self._forget()

    def _store(self) -> Store:
        cache = vars(self).setdefault("_quick", {})
        if "store" not in cache:
            store = new_store(self.features_)
            store.write(self.solution_)
            cache["store"] = store
        return cache["store"]

    def _opened(self, supplied: dict[str, Any]) -> None:
        if hasattr(self, "solution_"):
            self._store()
