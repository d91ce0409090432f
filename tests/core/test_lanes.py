"""Lanes against NumPy."""

from typing import Any

import numpy as np
from hypothesis import given
from hypothesis.extra.numpy import arrays

from valuefit.core.jit import lanes
from valuefit.core.jit.parts import Part


class Workbench(Part):
    first: Any
    second: Any
    out: Any

    def run(self, among: int) -> tuple[int, int, int]:
        a, b = lanes.load(self.first, 0), lanes.load(self.second, 0)
        lanes.store(self.out, 0, (a + b) * 3 - (a ^ ~b))
        lanes.store(self.out, 32, a >> (b & 15) | a << 3)
        lanes.store(self.out, 64, lanes.maximum(a, b) - lanes.minimum(a, 0))
        lanes.store(self.out, 96, lanes.popcount(a) + lanes.leading_zeros(b))
        return lanes.nonzero(a), lanes.negative(a), lanes.first_highest(a * 0.5, among)


BENCH = Workbench(first=np.zeros(32, np.int16), second=np.zeros(32, np.int16), out=np.zeros(128, np.int16))


@given(arrays(np.int16, 32), arrays(np.int16, 32), arrays(bool, 32))
def test_lanes_wrap_and_shift_as_16_bit_numbers_do(a, b, among):
    BENCH.first[:], BENCH.second[:], bits = a, b, 2 ** np.arange(32)
    found = BENCH.call("run", int(among @ bits))
    assert found == ((a != 0) @ bits, (a < 0) @ bits, np.where(among, a, -np.inf).argmax() if among.any() else -1)
    assert BENCH.out.reshape(4, 32).tolist() == [
        ((a + b) * 3 - (a ^ ~b)).tolist(),
        ((a.view(np.uint16) >> (b & 15).view(np.uint16)).view(np.int16) | a << 3).tolist(),
        (np.maximum(a, b) - np.minimum(a, 0)).tolist(),
        [
            (x & 0xFFFF).bit_count() + 16 - (y & 0xFFFF).bit_length()
            for x, y in zip(a.tolist(), b.tolist(), strict=True)
        ],
    ]
