"""Operations of a few instructions, in plain Python. ``intrinsics.py`` gives the unmarked ones their instructions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tabrl._core.arrays import Floats, Indices
from tabrl._jit.decorators import inline

U: Callable[[Any], int] = np.uint64  # type: ignore[assignment]  # unsigned indices spare the check for negative ones
FEW = 8  # actions that fit in one vector


@inline
def span(offsets: Indices, i: int) -> tuple[int, int]:
    """Return where run ``i`` of some offsets begins and ends."""
    return U(offsets[i]), U(offsets[U(i) + U(1)])


@inline
def within(offsets: Indices, i: int) -> range:
    return range(U(offsets[i]), U(offsets[U(i) + U(1)]))


def prefetch(array: Any, index: int) -> None:
    """Ask the processor to fetch an item that will soon be read. The index may be out of range."""


def folded_product(a: int, b: int) -> int:
    """Return the two halves of the 128-bit product of two 64-bit numbers, combined by exclusive or."""
    high, low = divmod(int(a) * int(b), 2**64)
    return high ^ low


def top_of_few(
    values: Floats, first: int, count: int, changed: int, value: float
) -> tuple[float, int]:
    """Return the largest of up to ``FEW`` values, with one of them ``changed``, and a bit for each that equals it."""
    own = [value if i == changed else values[first + i] for i in range(count)]
    return max(own), sum(int(each == max(own)) << i for i, each in enumerate(own))
