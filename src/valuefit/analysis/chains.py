"""Markov chains as sparse matrices, whose rows sum to less than 1 where an episode can end."""

from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph
from scipy.sparse import linalg as sparse_linalg

from valuefit.core.arrays import Flags, Floats, Ints
from valuefit.core.errors import InputError

_DENSE_FROM = 0.02
"""With this share of entries filled, the factors are full anyway."""


def accumulate(moves: Any, amounts: Floats) -> Floats:
    """Σ moves^k · amounts, which is (I − moves)⁻¹ amounts."""
    size = moves.shape[0]
    if not moves.count_nonzero():
        return np.array(amounts, dtype=np.float64)
    system = sparse.eye_array(size) - moves
    if moves.nnz > _DENSE_FROM * size * size:
        return linalg.lu_solve(linalg.lu_factor(system.toarray()), amounts)
    return sparse_linalg.splu(system.tocsc()).solve(np.asarray(amounts))


def routes(moves: Any, goals: Flags) -> Ints:
    """For each state, the next on a shortest way to a goal: the number of states at a goal, negative if none."""
    size = len(goals)
    backwards = sparse.vstack([moves.T > 0, sparse.csr_array(goals[None])], format="csr")
    backwards.resize(size + 1, size + 1)
    return csgraph.breadth_first_order(backwards, size)[1][:size]


def refuse_loops(stuck: Flags, who: str) -> None:
    if stuck.any():
        states = np.flatnonzero(stuck)
        named = ", ".join(map(str, states[:12])) + (f" and {len(states) - 12:,} more" if len(states) > 12 else "")
        raise InputError(
            f"With discount 1, {who} never ends from state{'s' * (len(states) > 1)} {named}: it loops for ever, "
            "so there is no value. Use a discount below 1, or name the states that end with terminal=."
        )


def long_run(moves: Any, ending: Floats, start: Floats) -> Floats:
    """The share of time in each state, from `start`, and starting again whenever an episode ends."""
    size = len(start)
    # One more state stands for the restart, which keeps the matrix sparse.
    chain = sparse.block_array([[moves, sparse.csr_array(ending[:, None])], [sparse.csr_array(start[None]), None]])
    chain = chain.tocsr()
    chain.eliminate_zeros()
    classes = csgraph.connected_components(chain, connection="strong")[1]
    source, target = chain.nonzero()
    passing = np.isin(classes, classes[source[classes[source] != classes[target]]])
    arrivals = np.append(np.zeros(size), 1.0)
    if passing[size]:
        arrivals = accumulate((sparse.diags_array(passing * 1.0) @ chain).T, arrivals)
    # Within a closed class, shares are the visits between two returns to one of its states.
    anchors = np.zeros(size + 1)
    anchors[np.unique(classes, return_index=True)[1]] = 1.0
    visits = accumulate((chain @ sparse.diags_array(1.0 - anchors)).T.multiply(~passing[:, None]), anchors * ~passing)
    visits = np.maximum(visits, 0.0) * ~passing
    totals = np.bincount(classes, visits)
    shares = (visits * (np.bincount(classes, arrivals) / np.where(totals > 0, totals, 1.0))[classes])[:size]
    return shares / shares.sum()
