"""Operations of a few instructions, in plain Python.

``intrinsics.py`` gives the unmarked ones their instructions.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tabrl._core.arrays import AnyArray, Floats, Indices
from tabrl._jit.decorators import inline

# An unsigned index spares compiled code its check for a negative one.
U: Callable[[Any], int] = np.uint64  # type: ignore[assignment]
FEW = 8  # actions that fit in one vector
TILE_BITS = 12  # positions within a tile; enough to shift 256 tilings evenly


@inline
def span(offsets: Indices, i: int) -> tuple[int, int]:
    """Return where segment ``i`` of some offsets begins and ends."""
    return U(offsets[i]), U(offsets[U(i) + U(1)])


@inline
def within(offsets: Indices, i: int) -> range:
    """Return the positions in segment ``i`` of some offsets."""
    return range(U(offsets[i]), U(offsets[U(i) + U(1)]))


def prefetch(array: AnyArray, index: int) -> None:
    """Ask the processor to fetch an item that will soon be read. The index may be out of range."""


def folded_product(a: int, b: int) -> int:
    """Return the exclusive or of the two halves of the 128-bit product of two 64-bit numbers."""
    high, low = divmod(int(a) * int(b), 2**64)
    return U(high ^ low)


def top_of_few(
    values: Floats, first: int, count: int, changed: int, value: float
) -> tuple[float, int]:
    """Return the largest of up to ``FEW`` values, and a bit for each that equals it.

    The one at position ``changed`` counts as ``value``.
    """
    top = -math.inf
    leaders = U(0)
    for i in range(U(FEW)):
        if i < count:
            own = value if i == changed else values[first + i]
            if own > top:
                top = own
                leaders = U(0)
            leaders |= U(own == top) << U(i)
    return top, leaders


def find_tiles(
    found: Indices,
    whole: AnyArray,
    offsets: Indices,
    multipliers: Indices,
    first: Indices,
    shift: int,
    axes: tuple[object, ...],
    lanes: tuple[object, ...],
) -> None:
    """Write (…, tilings) the active tiles of (…, variables) int32 positions, as ``tiles.py`` says.

    The lengths of ``axes`` and ``lanes`` count the variables and the tilings, for compiled code,
    which takes one state at a time.
    """
    coordinates = (whole[..., None] + offsets.view(np.int32)) >> TILE_BITS
    total = (coordinates.view(np.uint32) * multipliers).sum(axis=-2, dtype=np.uint32)
    found[:] = (total >> shift) + first[: len(lanes)]
