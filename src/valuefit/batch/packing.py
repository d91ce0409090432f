"""Sums as plain lists and arrays, so that a saved model can go on learning."""

import dataclasses
from typing import Any

from scipy import sparse

from valuefit.linalg.recursive import Recursion
from valuefit.linalg.return_sums import Returns
from valuefit.linalg.sums import Edges, Seam, Sums

_KINDS = {kind.__name__: kind for kind in (Edges, Recursion, Returns, Seam, Sums)}


def pack(value: Any) -> Any:
    if sparse.issparse(value):
        value = value.tocsr()
        return {"csr": (value.data, value.indices, value.indptr), "shape": value.shape}
    if dataclasses.is_dataclass(value):
        return {"kind": type(value).__name__, "fields": pack(list(vars(value).values()))}
    return [pack(each) for each in value] if isinstance(value, list) else value


def unpack(value: Any) -> Any:
    match value:
        case {"csr": arrays, "shape": shape}:
            matrix = sparse.csr_array(arrays, shape=shape)
            matrix.check_format()  # SciPy's kernels trust the indices
            return matrix
        case {"kind": kind, "fields": fields}:
            return _KINDS[kind](*unpack(fields))
        case list():
            return [unpack(each) for each in value]
    return value
