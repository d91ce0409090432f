"""Transitions as two matrices of features, dense or CSR: a row x for where each starts, and x' for where it leads."""

from typing import Any

import numpy as np
from scipy import sparse

from valuefit.core.arrays import Flags, Floats, Ints
from valuefit.core.errors import InputError
from valuefit.features.base import Features
from valuefit.linalg.products import product

MOST_DENSE = 8192
"""The most weights for dense features. Each square matrix then takes 512 MiB."""
MOST_SPARSE = 2**24
MOST_ENTRIES = 2**27
"""The most entries that a sparse sum may hold: 1.5 GiB."""


def weight_count(features: Features) -> int:
    """The weights that fitted features need, unless least squares cannot take them."""
    if not features.linear:
        raise InputError("Least squares needs linear features. For a network, use FittedQ, FittedValue or Replay.")
    count = features.size_ * (1 if features.joint else features.actions_)
    if count > (most := MOST_SPARSE if features.sparse else MOST_DENSE):
        raise InputError(
            f"A least-squares system of {count:,} weights is too large for memory: the limit is {most:,} for "
            f"{'sparse' if features.sparse else 'dense'} features. Use fewer, or an incremental learner."
        )
    return count


def chunk_rows(features: Features) -> int:
    """Rows enough to outweigh adding up their sums, and few enough to take little memory."""
    if features.sparse:
        return max(2**20 // min(features.width_, 256), 1)
    return max(2**21 // (features.size_ * (features.actions_ if features.joint else 1)), 2048)


def dense(matrix: Any) -> Floats:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def finite(matrix: Any) -> bool:
    return bool(np.isfinite(matrix.data if sparse.issparse(matrix) else matrix).all())


def as_row(vector: Any, like: Any) -> Any:
    """A matrix of one row, sparse if `like` is."""
    return sparse.csr_array(vector[None]) if sparse.issparse(like) else vector[None]


def scaled(matrix: Any, factors: Any) -> Any:
    """Each row times its factor. None stands for ones."""
    if factors is None:
        return matrix
    if not sparse.issparse(matrix):
        return matrix * factors[:, None]
    data = matrix.data * np.repeat(factors, np.diff(matrix.indptr))
    return sparse.csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape)


def outer_sum(left: Any, right: Any) -> Any:
    """Σ leftᵢ rightᵢᵀ over rows."""
    return left.T.tocsr() @ right if sparse.issparse(left) else product(left, right)


def added(first: Any, second: Any) -> Any:
    """The sum of two square matrices, unless a sparse one has grown past the limit."""
    total = first + second
    if sparse.issparse(total) and total.nnz > MOST_ENTRIES:
        raise InputError(
            f"The least-squares system is too large for memory: it has over {MOST_ENTRIES:,} entries. "
            "Use fewer features, a lower trace_decay, or an incremental learner."
        )
    return total


def in_blocks(matrix: Any, action: Ints, actions: int) -> Any:
    """Each row moved to its action's block of columns."""
    rows, size = matrix.shape
    if sparse.issparse(matrix):
        indices = matrix.indices + np.repeat((action * size).astype(matrix.indices.dtype), np.diff(matrix.indptr))
        return sparse.csr_array((matrix.data, indices, matrix.indptr), shape=(rows, actions * size))
    blocks = np.zeros((rows, actions, size))
    blocks[np.arange(rows), action] = matrix
    return blocks.reshape(rows, actions * size)


def taken(features: Features, states: Any, action: Ints | None) -> Any:
    """φ(S), or with actions φ(S, A)."""
    if action is None:
        return features.matrix(states)[0]
    if not features.joint:
        return in_blocks(features.matrix(states)[0], action, features.actions_)
    rows = np.arange(len(action))
    matrix, allowed = features.matrix(states, action[:, None] == np.arange(features.actions_))
    assert allowed is not None
    if not (possible := allowed[rows, action]).all():
        row = possible.argmin()
        raise InputError(f"The data takes action number {action[row]} where the features rule it out: {states[row]}.")
    return matrix[rows, action]


def following(features: Features, states: Any, going: Flags, probabilities: Floats | None = None) -> Any:
    """φ(S'), or with probabilities Σ π(a|S') φ(S', a). Zero where the episode is not `going`, whatever its state."""
    if not going.all():
        inner = following(
            features, states[going], going[going], None if probabilities is None else probabilities[going]
        )
        if sparse.issparse(inner):
            starts = inner.indptr[np.concatenate([[0], np.cumsum(going)])]
            return sparse.csr_array((inner.data, inner.indices, starts), shape=(len(going), inner.shape[1]))
        spread = np.zeros((len(going), inner.shape[1]))
        spread[going] = inner
        return spread
    if probabilities is None:
        return features.matrix(states)[0]
    matrix, allowed = features.matrix(states, probabilities > 0)
    if features.joint:
        assert allowed is not None
        probabilities = probabilities * allowed
        totals = probabilities.sum(axis=1, keepdims=True)
        return np.einsum("ia,iak->ik", probabilities / np.where(totals > 0, totals, 1.0), matrix)
    if not sparse.issparse(matrix):
        return (probabilities[:, :, None] * matrix[:, None, :]).reshape(len(going), features.actions_ * features.size_)
    blocks = sparse.hstack([scaled(matrix, column) for column in probabilities.T], format="csr")
    blocks.eliminate_zeros()
    return blocks
