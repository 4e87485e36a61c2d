"""Walker's alias tables, which draw from any distribution in constant time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabrl._core.arrays import Floats, Indices, frozen
from tabrl._jit.decorators import inline
from tabrl._jit.kernel import kernel
from tabrl._jit.primitives import U
from tabrl.learning.rng import Random, scaled
from tabrl.learning.state import record

# Each slot has two sides, its own outcome and its alias. `code` is twice the next state, plus 1 if the episode ends.
SIDE = record(threshold="u4", code="u4", reward="f8")


def alias_table(
    offsets: Indices, probability: Floats, code: NDArray[Any], reward: Floats
) -> tuple[Any, Indices]:
    """Return the (2 × outcomes,) sides for the distributions between ``offsets``, and the outcome on each side."""
    sides, outcome = np.empty(2 * len(probability), SIDE), np.empty(2 * len(probability), np.uint32)
    most = int(np.diff(offsets).max())
    given = (
        frozen(offsets),
        frozen(probability),
        frozen(code.astype(np.uint32, copy=False)),
        frozen(reward),
    )
    _fill(*given, sides, outcome, np.empty(most), np.empty(most, np.int64))
    return frozen(sides), outcome


@kernel(_nrt=False)
def _fill(
    offsets: Indices,
    probability: Floats,
    code: Indices,
    reward: Floats,
    sides: Any,
    outcome: Indices,
    mass: Floats,
    stacks: Any,
) -> None:
    """Vose's method. The light slots stack up from one end of ``stacks``, and the heavy ones from the other."""
    for segment in range(len(offsets) - 1):
        first = np.int64(offsets[segment])
        n = offsets[segment + 1] - first
        light, heavy = 0, n
        for i in range(n):
            mass[i] = probability[first + i] * n
            outcome[2 * (first + i)] = outcome[2 * (first + i) + 1] = first + i
            if mass[i] < 1:
                stacks[light], light = i, light + 1
            else:
                stacks[heavy - 1], heavy = i, heavy - 1
        while light > 0 and heavy < n:
            taker, giver = stacks[light - 1], stacks[heavy]
            outcome[2 * (first + taker) + 1] = first + giver
            mass[giver] -= 1 - mass[taker]
            if mass[giver] < 1:
                stacks[light - 1], heavy = giver, heavy + 1
            else:
                light -= 1
        for i in range(2 * first, 2 * (first + n)):
            share = mass[i // 2 - first]
            sides[i].threshold = share * 2.0**32 if share < 1 else 0.0
            sides[i].code, sides[i].reward = code[outcome[i]], reward[outcome[i]]


@inline
def draw_side(sides: NDArray[Any], first: int, count: int, rng: Random) -> tuple[int, int]:
    """Draw from ``count`` slots from ``first``, and return the side and its code.

    Half of the bits pick a slot, and the other half its side. Both codes are read at once, which saves a wait.
    """
    bits = rng.bits()
    slot = U(2) * (first + scaled(bits >> U(32), count))
    side = U(np.uint32(bits) >= sides[slot].threshold)
    both = U(sides[slot].code) | U(sides[slot + U(1)].code) << U(32)
    return slot + side, U(np.uint32(both >> (side << U(5))))
