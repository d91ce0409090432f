"""Least-squares sums as entries of a model file, so that a saved model can go on learning."""

import dataclasses
from typing import Any

from scipy import sparse

from valuefit.core.archive import Entries
from valuefit.core.arrays import Floats, Matrix
from valuefit.core.errors import InputError
from valuefit.linalg.recursive import Recursion
from valuefit.linalg.return_sums import Returns
from valuefit.linalg.sums import Edges, Seam, Sums

_NAMES = {Sums: "sums", Returns: "returns", Recursion: "recursion"}


def pack(total: Sums | Returns | Recursion) -> Entries:
    def plain(value: Any) -> Any:
        if sparse.issparse(value):
            value = value.tocsr()
            return {"csr": (value.data, value.indices, value.indptr), "shape": value.shape}
        if dataclasses.is_dataclass(value):
            return {name: plain(each) for name, each in vars(value).items() if name != "weights"}
        return list(map(plain, value)) if isinstance(value, list) else value

    return {_NAMES[type(total)]: plain(total)}


def unpack(entries: Entries, weights: Floats) -> Sums | Returns | Recursion:
    """`weights`, of shape (discounts, signals, size), give the size that each entry must have."""
    discounts, signals, size = weights.shape

    def matrix(value: Any, *shape: int) -> Matrix:
        if isinstance(value, dict):
            value = sparse.csr_array(value["csr"], shape=value["shape"])
            value.check_format()  # SciPy's kernels trust the indices
        if value.shape != shape:
            raise InputError("its sums do not match its weights.")
        return value

    def ties(found: Entries) -> Entries:
        seams = [each | {name: matrix(each[name], 1, size) for name in ("change", "trace")} for each in found["seams"]]
        return {"edges": Edges(**found["edges"]), "seams": [Seam(**each) for each in seams]}

    def sums(found: Entries) -> Sums:
        a, b = [matrix(each, size, size) for each in found["a"]], [matrix(each, size, signals) for each in found["b"]]
        return Sums(a, b, matrix(found["c"], size, size), found["rows"], **ties(found))

    if found := entries["recursion"]:
        return Recursion(
            matrix(found["inverse"], discounts, size, size), weights, found["trace"], Edges(**found["edges"])
        )
    if found := entries["returns"]:
        return Returns(**found | ties(found) | {name: sums(found[name]) for name in ("finished", "unfinished")})
    return sums(entries["sums"])
