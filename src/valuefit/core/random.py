"""Random numbers for kernels, with the generator's state in a part so that it can be saved."""

import functools
import math

import numpy as np

from valuefit.core import checks
from valuefit.core.jit.parts import Part

_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_FIRST = np.uint64(0xBF58476D1CE4E5B9)
_SECOND = np.uint64(0x94D049BB133111EB)


class Random(Part):
    """SplitMix64 (Steele, Lea & Flood 2014). Its methods are for compiled code."""

    remembered = ("counter",)
    counter: int

    def random(self) -> float:
        """Uniform on [0, 1)."""
        z = np.uint64(self.counter) + _GAMMA
        self.counter = np.int64(z)  # type: ignore[assignment]
        z = (z ^ (z >> np.uint64(30))) * _FIRST
        z = (z ^ (z >> np.uint64(27))) * _SECOND
        return np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53  # type: ignore[return-value]

    def uniform(self, low: float, high: float) -> float:
        return low + (high - low) * self.random()

    def integers(self, count: int) -> int:
        """Uniform on 0 to `count` − 1."""
        return int(self.random() * count)

    def normal(self) -> float:
        """A standard normal number, by the Box–Muller transform."""
        return math.sqrt(-2.0 * math.log(1.0 - self.random())) * math.cos(2.0 * math.pi * self.random())


def derive(seed: int | None, *stream: int) -> int:
    """A 63-bit seed for one of a seed's independent streams. `None` draws from the system."""
    if seed is None:
        return _derived.__wrapped__(None, stream)
    return _derived(seed if type(seed) is int and 0 <= seed < 2**63 else checks.whole("seed", seed, low=0), stream)


@functools.lru_cache(2**15)
def _derived(entropy: int | None, stream: tuple[int, ...]) -> int:
    return int(np.random.SeedSequence(entropy, spawn_key=stream).generate_state(1, np.uint64)[0]) >> 1
