"""Walker's alias tables, which draw from any distribution in constant time.

A distribution over ``n`` outcomes becomes ``n`` equally likely slots. Each slot has two sides: its
own outcome, and an alias that takes whatever part of the slot the first does not need.
"""

import numpy as np

from tabrl._core.arrays import AnyArray, Floats, Indices, Integers, frozen
from tabrl._jit.decorators import inline
from tabrl._jit.kernel import kernel
from tabrl._jit.primitives import U
from tabrl.learning.rng import Random, scaled
from tabrl.learning.state import record

SIDE = record(
    threshold="u4",  # 32 random bits below this pick the slot's own outcome
    code="u4",  # the caller's name for the outcome
    reward="f8",
)


def alias_table(
    offsets: Indices, probability: Floats, code: AnyArray, reward: Floats
) -> tuple[AnyArray, Indices]:
    """Build the tables of the distributions that lie between ``offsets``.

    Returns:
        (2 × outcomes,) the sides, and the position of the outcome on each.
    """
    sides = np.empty(2 * len(probability), SIDE)
    outcome = np.empty(2 * len(probability), np.uint32)
    widest = int(np.diff(offsets).max())
    _fill(
        offsets=frozen(offsets),
        probability=frozen(probability),
        code=frozen(code.astype(np.uint32, copy=False)),
        reward=frozen(reward),
        sides=sides,
        outcome=outcome,
        mass=np.empty(widest),
        stacks=np.empty(widest, np.int64),
    )
    return frozen(sides), outcome


@kernel(_nrt=False)
def _fill(
    offsets: Indices,
    probability: Floats,
    code: Indices,
    reward: Floats,
    sides: AnyArray,
    outcome: Indices,
    mass: Floats,
    stacks: Integers,
) -> None:
    """Vose's method (1991). A light outcome has less mass than a slot holds, which is 1."""
    for distribution in range(len(offsets) - 1):
        first = np.int64(offsets[distribution])
        n = offsets[distribution + 1] - first

        # Stack the light outcomes as `stacks[:light]`, and the heavy ones as `stacks[heavy:n]`.
        light = 0
        heavy = n
        for i in range(n):
            mass[i] = probability[first + i] * n
            outcome[2 * (first + i)] = first + i
            outcome[2 * (first + i) + 1] = first + i
            if mass[i] < 1:
                stacks[light] = i
                light += 1
            else:
                heavy -= 1
                stacks[heavy] = i

        # A heavy outcome fills up a light one's slot, and may become light by doing so.
        while light > 0 and heavy < n:
            taker = stacks[light - 1]
            giver = stacks[heavy]
            outcome[2 * (first + taker) + 1] = first + giver
            mass[giver] -= 1 - mass[taker]
            if mass[giver] < 1:
                stacks[light - 1] = giver
                heavy += 1
            else:
                light -= 1

        # A full slot has the same outcome on both sides, so its threshold does not matter.
        for side in range(2 * first, 2 * (first + n)):
            share = mass[side // 2 - first]
            sides[side].threshold = share * 2.0**32 if share < 1 else 0.0
            sides[side].code = code[outcome[side]]
            sides[side].reward = reward[outcome[side]]


@inline
def draw_side(sides: AnyArray, first: int, count: int, rng: Random) -> tuple[int, int]:
    """Draw from the ``count`` slots that begin at ``first``, and return the side and its code."""
    bits = rng.bits()  # the high half picks a slot, and the low half one of its sides
    own = U(2) * (first + scaled(bits >> U(32), count))
    is_alias = U(np.uint32(bits) >= sides[own].threshold)
    # Reading both codes and shifting spares a branch, and a second wait for memory.
    both_codes = U(sides[own].code) | U(sides[own + U(1)].code) << U(32)
    code = U(np.uint32(both_codes >> (is_alias << U(5))))
    return own + is_alias, code
