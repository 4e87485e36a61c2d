"""Common random numbers: what a step draws depends only on the seed, the episode and the time.

So policies that draw more or fewer numbers in one step are together again in the next, and any
thread can play any episode.
"""

import ctypes

import numpy as np
from numpy.typing import NDArray

from tabrl._core.arrays import frozen
from tabrl._jit.decorators import inline
from tabrl._jit.kernel import kernel
from tabrl._jit.primitives import U, folded_product
from tabrl.learning.rng import WYRAND_MASK, WYRAND_STEP, stream_starts

type Words = NDArray[np.uint64]

STATE_WORDS = 5  # of NumPy's SFC64: three that it mixes, a counter, and a spare half of a draw


def episode_keys(seed: int, episodes: int) -> Words:
    """Return the number from which each episode's draws follow."""
    return frozen(stream_starts(seed, range(1, episodes + 1)))  # 0 is the driver's own stream


class Stream:
    """A NumPy generator whose ``state`` compiled code can write. It starts at an episode's key."""

    def __init__(self, key: int) -> None:
        bits = np.random.SFC64(0)
        self.generator = np.random.Generator(bits)
        memory = (ctypes.c_uint64 * STATE_WORDS).from_address(bits.ctypes.state_address)
        self.state: Words = np.frombuffer(memory, np.uint64)
        assert (self.state[:4] == bits.state["state"]["state"]).all(), "NumPy's layout has changed"
        _begin(self.state, key)


@inline
def move_to(state: Words, key: int, time: int) -> None:
    """Put a generator at the numbers of one step. Those of step 0 serve the reset first.

    Two new words are enough: one decides the first draw, the other the second, and both the rest.
    """
    state[0] = _word(key, time, 0)
    state[1] = key
    state[2] = _word(key, time, 1)
    state[3] = key
    state[4] = 0


@inline
def driver_bits(key: int, time: int) -> int:
    """Return the state, for one step, of the stream from which a policy and an ``MDP`` draw."""
    return _word(key, time, 2)


@inline
def _word(key: int, time: int, part: int) -> int:
    """Return one of a step's three numbers, from the wyrand stream that starts at a key."""
    point = key + (U(3) * U(time) + U(part)) * WYRAND_STEP
    return folded_product(point, point ^ WYRAND_MASK)


@kernel
def _begin(state: Words, key: int) -> None:
    move_to(state, key, 0)
