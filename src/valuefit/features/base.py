"""What all features share: fitting to a space, encoding batches, and joining."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from valuefit.core import checks
from valuefit.core.archive import Saved
from valuefit.core.arrays import Flags, Floats, Matrix, States
from valuefit.core.errors import InputError
from valuefit.core.jit.links import Link, raise_callback_error
from valuefit.core.jit.parts import Part, Size
from valuefit.core.states import StateSpace, is_sparse
from valuefit.features.row import Batch, Encoder, Row


class Features(Saved):
    """A family sets `size_` and `width_` in `_fit`, and gives its compiled side in `encoder`.

    A learner works with a fitted copy, so the object that the user made never changes.
    """

    sparse = False
    binary = False
    """Whether every active feature is 1."""
    may_be_binary = False
    """Whether features might be all 0 and 1, which only the data can tell."""
    probed = False
    """Whether fitting is better for a few real states, even where no range is needed."""
    joint = False
    """Whether these are φ(x, u), with one vector of weights, or φ(x), with a block for each action."""
    masks = False
    """Whether the encoder itself rules out actions, in the row's `allowed`."""
    linear = True

    size_: int
    """How many features there are."""
    width_: int
    """The most that are active at once."""
    states_: StateSpace
    actions_: int

    def _fit(self, sample: Matrix | None) -> None:
        """Settle ranges and sizes. `states_` and `actions_` are set, and `sample` has rows of states."""
        self._measure()

    def _measure(self) -> None:
        """Set `size_` and `width_` from what the encoder is made of. A model file's sizes are checked by this."""

    def _opened(self, supplied: dict[str, object]) -> None:
        if hasattr(self, "states_"):
            stated = self.size_, self.width_
            self._measure()
            if stated != (self.size_, self.width_) or self.dimension() not in (None, self.states_.dimension):
                raise InputError(f"its {type(self).__name__} features do not have the size that their settings give.")

    def __copy__(self) -> Self:
        """With any compiled code, which a deep copy leaves out."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def set_params(self, **parameters: object) -> Self:
        """Change arguments. Fitted features then have to be fitted again."""
        self.__dict__ = vars(super().set_params(**parameters)._blank())
        return self

    def encoder(self) -> Encoder | Callable[[int], bool]:
        """A new `Encoder`, or a Python function that fills the row at an address."""
        raise NotImplementedError

    def needs_sample(self, states: StateSpace) -> bool:
        """Whether fitting to this space takes a sample of states."""
        return False

    def dimension(self) -> int | None:
        """The columns in a state, if the arguments imply them."""
        return None

    def check(self, rows: Matrix, unused: Flags | None = None) -> None:
        """Refuse coded states that have no features, apart from the `unused` rows."""

    def fitted(self, states: StateSpace, sample: Matrix | None = None, actions: int = 1) -> Self:
        """A copy whose ranges and sizes are settled for this space. Fitted features keep theirs."""
        expected = self.states_.dimension if hasattr(self, "size_") else self.dimension()
        if expected not in (None, states.dimension):
            raise InputError(
                f"{type(self).__name__} is for states of {expected} columns, but these have {states.dimension}."
            )
        twin = copy.copy(self)
        twin.actions_ = actions
        if not hasattr(self, "size_") or (self.joint and self.actions_ != actions):
            twin.states_ = states
            twin._fit(sample)
        checks.fits_in_memory(f"The number of {type(self).__name__} features", twin.size_, "Ask for fewer.")
        return twin

    @property
    def tabular(self) -> bool:
        """Whether each state has a weight of its own."""
        return self.binary and self.width_ == 1

    @property
    def columns(self) -> int:
        """The most columns that `rows` gives."""
        return self.states_.dimension

    def rows(self, states: Matrix, least: int = 0) -> Floats:
        """Coded states, dense or sparse, as the encoder reads them, in at least `least` columns."""
        return np.ascontiguousarray(states.toarray() if is_sparse(states) else states)

    def row(self) -> Row:
        """An empty row for these features."""
        return Row(
            state=np.zeros(self.columns),
            columns=self.columns,
            allowed=np.ones(self.actions_, dtype=bool),
            actions=self.actions_,
            masked=self.masks or self.joint,
            index=np.arange(self.width_, dtype=np.uint32),
            value=np.ones(self.width_ * (self.actions_ if self.joint else 1)),
            count=self.width_,
            binary=self.binary,
            joint=self.joint,
        )

    def link(self) -> Link:
        """A new encoder, to call from a compiled loop. One thread at a time may use it."""
        return Link(self.encoder(), self.row())

    def refuse(self, state: Floats) -> NoReturn:
        """Explain why the encoder failed on a state."""
        raise_callback_error()
        self._explain(state)
        raise InputError(f"{type(self).__name__} features are NaN or too large for the state {state}.")

    def _explain(self, state: Floats) -> None:
        self.check(state[None])

    def matrix(self, states: Matrix, allowed: Flags | None = None) -> tuple[Matrix, Flags | None]:
        """The features of coded states, and the mask as the encoder leaves it.

        The result is (n, size), as a CSR array if sparse, in which an index may repeat within a row.
        Joint features give (n, actions, size), zero for actions that are not allowed.
        """
        self.check(states)
        rows, row = self.rows(states), self.row()
        count, row.columns = rows.shape
        width = min(self.width_, rows.shape[1]) if rows.shape[1] != self.states_.dimension else self.width_
        mask = np.ones((count if self.joint else 0, self.actions_), dtype=bool)
        if self.joint and allowed is not None:
            mask &= allowed
        batch = Batch(
            encoder=self.link(),
            row=row,
            states=rows,
            allowed=mask,
            index=np.empty(count * width * self.sparse, dtype=np.uint32),
            value=np.zeros(count * self.actions_ * width) if self.joint else np.empty(count * width),
            width=width * (self.actions_ if self.joint else 1),
            counts=np.zeros(count, dtype=np.int64),
        )
        if batch.call("fill") < count:
            self.refuse(row.state)
        if self.joint:
            return batch.value.reshape(count, self.actions_, width), mask
        return (_compressed(batch, self.size_) if self.sparse else batch.value.reshape(count, width)), allowed

    def transform(self, states: States, actions: int | None = None, allowed: ArrayLike | None = None) -> Matrix:
        """The features of each state: an array (n, size), which is a SciPy CSR array for sparse families.

        Joint features give (n, actions, size). Features that no learner has fitted take any ranges that they
        were not told from these states.
        """
        fitted = self
        if hasattr(self, "size_"):
            rows = self.states_.encode(states)[0]
        else:
            states = states if is_sparse(states) else np.atleast_1d(states)
            if states.ndim == 1 and (self.dimension() or 1) > 1:
                states = states[None]
            space = StateSpace.of(states)
            rows = space.encode(states)[0]
            fitted = self.fitted(space, rows, actions or 1)
        mask = None if allowed is None else checks.masks("allowed", allowed, rows.shape[0], fitted.actions_)
        matrix = fitted.matrix(rows, mask)[0]
        if is_sparse(matrix):
            matrix.sum_duplicates()
        return matrix

    def members(self) -> list["Features"]:
        """The families in a join, or this one alone."""
        return [self]

    def __add__(self, other: "Features") -> "Join":
        return Join([*self.members(), *other.members()]) if isinstance(other, Features) else NotImplemented


def _compressed(batch: Batch, size: int) -> Matrix:
    from scipy import sparse

    count, width = len(batch.counts), batch.width
    index, value = batch.index.view(np.int32), batch.value
    if (batch.counts < width).any():
        used = (np.arange(width) < batch.counts[:, None]).ravel()
        index, value = index[used], value[used]
    starts = np.zeros(count + 1, dtype=np.int32 if count * width < 2**31 else np.int64)
    np.cumsum(batch.counts, out=starts[1:])
    return sparse.csr_array((value, index, starts), shape=(count, size))


class _Member(Part):
    """One side of a join: encodes into a row of its own, then copies that into the joined row."""

    encoder: Link
    row: Row
    start: int
    size: int

    def append(self, row: Row, position: int) -> bool:
        own = self.row
        for j in range(row.columns):
            own.state[j] = row.state[j]
        for action in range(row.actions if row.joint else 0):
            own.allowed[action] = row.allowed[action]
        if not self.encoder.run(own):
            return False
        if not row.joint:
            for k in range(own.count):
                row.index[position + k], row.value[position + k] = self.start + own.index[k], own.value[k]
            return True
        for action in range(row.actions):
            row.allowed[action] = own.allowed[action]
            source = action * own.count if own.joint else 0
            block = action * row.count + self.start + (0 if own.joint else action * self.size)
            for k in range(own.count):
                row.value[block + own.index[k]] += own.value[source + k]
        return True


class _JoinEncoder(Encoder):
    first: _Member
    second: _Member
    cleared: Size

    def encode(self, row: Row) -> bool:
        for k in range(self.cleared):
            row.value[k] = 0.0
        return self.first.append(row, 0) and self.second.append(row, self.first.row.count)


@dataclass(eq=False, repr=False)
class Join(Features):
    """Several families side by side, as made by `a + b`.

    If any is joint, so is the join, and each of the others gets a block for each action within it.
    """

    parts: list[Features]

    sparse = property(lambda self: not self.joint and any(part.sparse for part in self.parts))  # type: ignore[assignment]
    binary = property(lambda self: not self.joint and all(part.binary for part in self.parts))  # type: ignore[assignment]
    joint = property(lambda self: any(part.joint for part in self.parts))  # type: ignore[assignment]
    masks = property(lambda self: any(part.masks for part in self.parts))  # type: ignore[assignment]

    def members(self) -> list[Features]:
        return list(self.parts)

    def needs_sample(self, states: StateSpace) -> bool:
        return any(part.needs_sample(states) for part in self.parts)

    def dimension(self) -> int | None:
        return next(filter(None, (part.dimension() for part in self.parts)), None)

    def check(self, rows: Matrix, unused: Flags | None = None) -> None:
        for part in self.parts:
            part.check(rows, unused)

    def _explain(self, state: Floats) -> None:
        for part in self.parts:
            part._explain(state)

    def _fit(self, sample: Floats | None) -> None:
        if len(self.parts) < 2 or not all(part.linear for part in self.parts):
            raise InputError("A join takes two or more families of linear features.")
        dense = sample[:1000].toarray() if is_sparse(sample) else sample  # type: ignore[index,union-attr]
        self.parts = [part.fitted(self.states_, dense, self.actions_) for part in self.parts]
        self._measure()

    def _measure(self) -> None:
        shapes = {(part.states_.dimension, part.actions_ * part.joint) for part in self.parts}
        if not all(part.linear for part in self.parts) or not shapes <= {
            (self.states_.dimension, each) for each in (0, self.actions_)
        }:
            raise InputError("The parts of a join must be for the same states and actions.")
        self.size_ = sum(map(self._share, self.parts))
        self.width_ = self.size_ if self.joint else sum(part.width_ for part in self.parts)

    def _share(self, part: Features) -> int:
        return part.size_ * (self.actions_ if self.joint and not part.joint else 1)

    def encoder(self) -> Encoder:
        *leading, second = self.parts
        first = leading[0] if len(leading) == 1 else Join(leading).fitted(self.states_, None, self.actions_)
        return _JoinEncoder(
            first=_Member(encoder=first.link(), row=first.row(), size=first.size_),
            second=_Member(encoder=second.link(), row=second.row(), size=second.size_, start=self._share(first)),
            cleared=self.size_ * self.actions_ if self.joint else 0,
        )
