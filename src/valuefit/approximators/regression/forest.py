"""Fitted trees as plain arrays, so that they open under any version of scikit-learn."""

from typing import Any

import numpy as np

from valuefit.core.archive import Saved
from valuefit.core.arrays import Floats, Ints
from valuefit.core.errors import InputError
from valuefit.core.jit.parts import Part

LEAF = -1


class _Walker(Part):
    roots: Ints
    column: Ints
    threshold: Floats
    left: Ints
    right: Ints
    value: Floats

    def add_leaves(self, rows: Floats, out: Floats) -> None:
        for tree in range(len(self.roots)):
            for i in range(len(rows)):
                node = self.roots[tree]
                while self.column[node] != LEAF:
                    goes_left = rows[i, self.column[node]] <= self.threshold[node]
                    node = self.left[node] if goes_left else self.right[node]
                out[i] += self.value[node]


class Forest(Saved):
    """`baseline` plus a leaf's `value` from each tree. A row goes `left` if its `column` is at most `threshold`.

    Each tree is given as its arrays of column, threshold, left, right and value, with `LEAF` for a leaf's column.
    With `single`, rows are first rounded to single precision, as they were when the trees were grown.
    """

    def __init__(self, trees: list[tuple[Any, ...]], baseline: float, width: int, single: bool) -> None:
        sizes = [len(tree[0]) for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]], dtype=np.int64)
        column, threshold, left, right, value = map(np.concatenate, zip(*trees, strict=True))
        self.nodes = {
            "roots": roots,
            "column": column.astype(np.int64),
            "threshold": threshold.astype(np.float64),
            "left": left.astype(np.int64) + np.repeat(roots, sizes),
            "right": right.astype(np.int64) + np.repeat(roots, sizes),
            "value": value.astype(np.float64),
        }
        self.baseline, self.width, self.single = baseline, width, single

    def __repr__(self) -> str:
        return f"Forest({len(self.nodes['roots'])} trees, {len(self.nodes['value']):,} nodes)"

    @classmethod
    def of(cls, regressor: Any) -> "Forest":
        """From a fitted tree, forest or boosted ensemble of scikit-learn."""
        width = regressor.n_features_in_
        if hasattr(regressor, "_predictors"):
            trees = [
                (
                    np.where(nodes["is_leaf"], LEAF, nodes["feature_idx"].astype(np.int64)),
                    *(nodes[name] for name in ("num_threshold", "left", "right", "value")),
                )
                for nodes in (stage[0].nodes for stage in regressor._predictors)
            ]
            return cls(trees, regressor._baseline_prediction.item(), width, single=False)
        members = np.ravel(regressor.estimators_) if hasattr(regressor, "init_") else None
        baseline = 0.0 if members is None or regressor.init_ == "zero" else regressor.init_.constant_.item()
        share = regressor.learning_rate if members is not None else None
        grown = [
            each.tree_ for each in (getattr(regressor, "estimators_", [regressor]) if members is None else members)
        ]
        trees = [
            (
                np.where(tree.children_left < 0, LEAF, tree.feature),
                tree.threshold,
                tree.children_left,
                tree.children_right,
                tree.value.ravel() * (1 / len(grown) if share is None else share),
            )
            for tree in grown
        ]
        return cls(trees, baseline, width, single=True)

    def predict(self, rows: Floats) -> Floats:
        if rows.shape[1] != self.width:
            raise InputError(f"These trees read {self.width} columns, not {rows.shape[1]}.")
        if self.single:
            most = np.finfo(np.float32).max
            rows = np.maximum(np.minimum(rows, most), -most).astype(np.float32)
        rows, out = np.array(rows, dtype=np.float64, order="C"), np.full(len(rows), self.baseline)
        if "_walk" not in vars(self):
            self._walk = _Walker(**self.nodes).bind("add_leaves", rows, out, nogil=True)
        self._walk(rows, out)
        return out

    def _opened(self, supplied: dict[str, Any]) -> None:
        """Every walk must end, and stay inside the arrays."""
        nodes, count = self.nodes, len(self.nodes["value"])
        roots, column = nodes["roots"], nodes["column"]
        inner = np.flatnonzero(column != LEAF)
        valid = ((roots >= 0) & (roots < count)).all() and ((column >= LEAF) & (column < self.width)).all()
        if not (valid and all(((nodes[side][inner] > inner) & (nodes[side][inner] < count)).all() for side in _SIDES)):
            raise InputError("the trees in it are not consistent.")


_SIDES = ("left", "right")
