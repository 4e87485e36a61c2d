"""Each run's own random stream."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tabrl._jit.decorators import compiled, inline
from tabrl._jit.primitives import U, folded_product
from tabrl.learning.state import Record

GOLDEN = U(0x9E3779B97F4A7C15)


def stream_starts(seed: int, runs: range) -> NDArray[np.uint64]:
    """Return where each run's random stream starts: SplitMix64's hash of the seed's key and the run's number."""
    key = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    z = key + np.arange(runs.start, runs.stop, dtype="u8") * GOLDEN
    z = (z ^ (z >> U(30))) * U(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> U(27))) * U(0x94D049BB133111EB)
    return z ^ (z >> U(31))


@inline
def scaled(point: int, n: int) -> int:
    """Turn a random 32-bit number into one below ``n``."""
    return point * n >> U(32)


@compiled
class Random(NamedTuple):
    """A run's stream, from Wang Yi's generator wyrand."""

    clock: Record

    def bits(self) -> int:
        self.clock.bits += U(0x2D358DCCAA6C78A5)
        return folded_product(self.clock.bits, self.clock.bits ^ U(0x8BB84B93962EACC9))

    def below(self, n: int) -> int:
        return scaled(self.bits() >> U(32), U(n))

    def uniform(self) -> float:
        return np.int64(self.bits() >> U(11)) * 2.0**-53

    def normal(self) -> float:
        return math.sqrt(-2 * math.log(1 - self.uniform())) * math.cos(2 * math.pi * self.uniform())
