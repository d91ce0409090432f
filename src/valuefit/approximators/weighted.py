"""Models that are features and a store of weights."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from valuefit.approximators.greedy import Greedy, Query, fused
from valuefit.approximators.model import Model, chunks, numbers_a_row
from valuefit.approximators.stores.dense import DenseStore
from valuefit.approximators.stores.helper_weights import with_helper
from valuefit.approximators.stores.nonlinear import NonlinearFeatures
from valuefit.approximators.stores.sparse import SparseStore
from valuefit.approximators.stores.store import Store
from valuefit.core import checks
from valuefit.core.archive import Entries
from valuefit.core.arrays import Flags, Floats, Ints, Matrix, States
from valuefit.core.errors import InputError
from valuefit.core.jit.parts import Part
from valuefit.features.base import Features


def new_store(features: Features, seed: int = 0, helper: bool = False) -> Store:
    """Zero weights for fitted linear features, or the first weights of others. `helper` adds those of gradient TD."""
    if isinstance(features, NonlinearFeatures):
        return features.store(seed, helper)
    blocks = 1 if features.joint else features.actions_
    checks.fits_in_memory("The number of weights", features.size_ * blocks, "Use fewer features or actions.")
    store = (SparseStore if features.sparse else DenseStore).sized(features.size_, blocks)
    return with_helper(store) if helper else store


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

    def _restore(self, entries: Entries) -> None:
        super()._restore(entries)
        actions, features = len(self.actions_ or [0]), self.features_
        sizes = (
            (self.states_.dimension, actions) if features is None else (features.states_.dimension, features.actions_)
        )
        if sizes != (self.states_.dimension, actions) or (self.usable_ is not None and len(self.usable_) != actions):
            raise InputError("its features are not for its states and actions.")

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

    def _checked_weights(self, name: str, given: ArrayLike, shape: tuple[int, int]) -> Floats:
        """A user's weights in the store's shape and sign: a number, a block for all actions, or everything."""
        weights = checks.finite(name, given)
        if weights.shape == (shape[0] * shape[1],):
            weights = weights.reshape(shape)
        if weights.shape not in ((), shape, shape[1:]):
            raise InputError(f"{name} must be a number or have shape {shape} or {shape[1:]}, not {weights.shape}.")
        return self._weight_sign * np.broadcast_to(weights, shape)

    def compiled_policy(self) -> Part | None:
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

    def act(self, state: States, *, allowed: ArrayLike | None = None) -> Any:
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

    def _act_on_one(self, state: States) -> Any:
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

    def coded_values(self, rows: Matrix, allowed: Flags | None = None) -> Floats:
        return self._answer(rows, allowed, with_values=True)[0]

    def coded_actions(self, rows: Matrix, allowed: Flags | None = None) -> Ints:
        return self._answer(rows, allowed, with_values=False)[1]

    def _answer(self, rows: Matrix, allowed: Flags | None, with_values: bool) -> tuple[Floats, Ints]:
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

    _solution: Floats
    """The weights for rewards, with a row for each block."""

    def _set_solution(self, weights: Floats) -> None:
        self._solution = weights
        self._forget()

    def _store(self) -> Store:
        cache = vars(self).setdefault("_quick", {})
        if "store" not in cache:
            store = new_store(self.features_)
            if store.shape != self._solution.shape:
                raise InputError(
                    f"its weights have shape {self._solution.shape}, where its features give {store.shape}."
                )
            store.write(self._solution)
            cache["store"] = store
        return cache["store"]

    def _entries(self) -> Entries:
        return {"weights": self._solution}

    def _restore(self, entries: Entries) -> None:
        weights = entries.pop("weights")
        super()._restore(entries)
        self._set_solution(weights)

    def _opened(self, supplied: dict[str, object]) -> None:
        if hasattr(self, "_solution"):
            self._store()
