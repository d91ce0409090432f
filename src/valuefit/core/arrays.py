"""Names for the kinds of array that pass between modules."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Indices = NDArray[np.uint32]
Flags = NDArray[np.bool_]

Matrix: TypeAlias = Any
"""`Floats` with two axes, or a SciPy CSR array. SciPy ships no types to say so."""
States: TypeAlias = Any
"""One state or a batch, in the user's terms: an array, a list, a dict, a data frame or a sparse matrix."""
