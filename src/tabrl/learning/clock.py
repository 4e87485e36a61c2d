"""What every part of a run shares: its clock, its random stream, and the step just taken.

Compiled parts are ``NamedTuple``s of arrays. A writable array has a leading axis of runs, which the driver strips
before a method sees it. A read-only array is shared by all runs.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tabrl.inlined import compiled, inline
from tabrl.learning.primitives import folded_product

U: Callable[[Any], int] = np.uint64  # type: ignore[assignment]  # unsigned indices spare the check for negative ones
GOLDEN = U(0x9E3779B97F4A7C15)
Record = Any  # one element of a structured array, which compiled code reads and writes by attribute


def record(**fields: Any) -> np.dtype[Any]:
    return np.dtype(list(fields.items()), align=True)


CLOCK = record(
    bits="u8",  # the state of the random stream
    steps="i8",
    episodes="i8",  # finished, whether ended or cut
    cut="i8",
    reward="f8",  # of the finished episodes
    stop_steps="i8",  # the driver leaves the run at this many steps, or episodes
    stop_episodes="i8",
    crowded="i8",  # whether a table must grow before the next step
    pause="i8",  # the step at which the method next plans
    checkpoint="i8",  # the next one to reach
    time="i8",  # steps into the current episode
    earned="f8",  # in the current episode
    state="u8",
    pair="u8",  # the one last chosen
    paid="f8",  # the outcome of that pair, kept while other runs take their turns
    arrival="u8",
    terminated="?",
    truncated="?",
    row="u8",  # of a replayed log
    point="i8",  # of the learning curve, which has `filled` of its `width` episodes
    filled="i8",
    width="i8",
)


@inline
def ask_for_room(clock: Record) -> None:
    """Make the driver return after this step, so that tables can grow."""
    clock.crowded, clock.stop_steps = 1, 0


def stream_starts(seed: int, runs: range) -> NDArray[np.uint64]:
    """Return where each run's random stream starts: SplitMix64's hash of the seed's key and the run's number."""
    z = (
        np.random.SeedSequence(seed).generate_state(1, np.uint64)
        + np.arange(runs.start, runs.stop, dtype="u8") * GOLDEN
    )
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


class Step(NamedTuple):
    """One transition ``S, A, R, S'``. States and pairs are positions in the run's tables.

    At a termination ``discount`` is 0 and ``next_state`` repeats ``state``, so ``reward + discount * value of
    next_state`` is right on every step and never reads a terminal state. At a cut the discount is the usual one.
    """

    state: int
    pair: int
    reward: float  # to be maximised, so a cost is negated
    discount: float
    next_state: int
    next_pair: int  # A', for a rule that draws it before its update; otherwise `pair` again
    arrival: int  # the true S', terminal or not
    terminated: bool
    last: bool  # of its episode: terminated, or cut
    time: int  # t, from 0 in each episode
    episode: int
    rng: Random
