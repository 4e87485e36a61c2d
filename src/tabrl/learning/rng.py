"""Each run's own random stream."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tabrl._jit.decorators import compiled, inline
from tabrl._jit.primitives import U, folded_product
from tabrl.learning.state import Record

GOLDEN = U(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, which spreads consecutive numbers
WYRAND_STEP = U(0x2D358DCCAA6C78A5)
WYRAND_MASK = U(0x8BB84B93962EACC9)


def stream_starts(seed: int, runs: range) -> NDArray[np.uint64]:
    """Return where each run's stream starts: SplitMix64's hash of the seed and the run's number."""
    key = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    z = key + np.arange(runs.start, runs.stop, dtype="u8") * GOLDEN
    z = (z ^ (z >> U(30))) * U(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> U(27))) * U(0x94D049BB133111EB)
    return z ^ (z >> U(31))


@inline
def scaled(point: int, n: int) -> int:
    """Turn a random 32-bit number into one below ``n``."""
    return (point * n) >> U(32)


@compiled
class Random(NamedTuple):
    """A run's stream, from Wang Yi's generator wyrand."""

    clock: Record

    def bits(self) -> int:
        """Return 64 random bits."""
        self.clock.bits += WYRAND_STEP
        return folded_product(self.clock.bits, self.clock.bits ^ WYRAND_MASK)

    def below(self, n: int) -> int:
        """Return a whole number from 0 to ``n − 1``."""
        return scaled(self.bits() >> U(32), U(n))

    def uniform(self) -> float:
        """Return a number from 0 to below 1, with 53 random bits."""
        return float(np.int64(self.bits() >> U(11))) * 2.0**-53

    def normal(self) -> float:
        """Return a standard normal number, by Box and Muller's transform."""
        radius = math.sqrt(-2 * math.log(1 - self.uniform()))
        angle = 2 * math.pi * self.uniform()
        return radius * math.cos(angle)
