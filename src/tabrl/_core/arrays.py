"""The array types that tabrl passes around, and a few things that every part does with them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.uint32]  # unsigned, which spares compiled code its check for negative indices
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]
AnyArray = NDArray[Any]  # only where the dtype really varies, or is a record


def frozen(array: AnyArray) -> AnyArray:
    """Return a read-only view.

    Numba compiles a kernel anew for each mix of writable and read-only arguments.
    """
    if array.flags.writeable:
        array = array.view()
        array.setflags(write=False)
    return array


def offsets_of(counts: AnyArray | Sequence[int]) -> Indices:
    """Return where each of some runs of these lengths begins, and where the last ends."""
    offsets = np.zeros(len(counts) + 1, np.uint32)
    np.cumsum(counts, out=offsets[1:], dtype=np.uint32)
    return offsets


def sums_by(label: NDArray[np.integer], terms: Floats, labels: int = 0) -> Floats:
    """Return the sum of the terms with each label, for at least so many labels."""
    return np.asarray(np.bincount(label, terms, labels), np.float64)


def falling_order(values: Floats) -> Integers:
    """Return the places of some values, from the greatest down. Near ties keep their order."""
    # Sorting integers that hold a value's leading bits and its place is quicker than a stable sort.
    bits = (0.0 - values).view(np.int64)
    # Negative floats order backwards as integers, so all their bits but the sign are flipped.
    rank = bits ^ ((bits >> 63) & np.iinfo(np.int64).max)
    place_bits = (1 << len(values).bit_length()) - 1
    keys = (rank & ~place_bits) | np.arange(len(values))
    return np.sort(keys) & place_bits


def ranges_of(counts: AnyArray, starts: AnyArray | int = 0) -> Integers:
    """Return ``range(start, start + count)`` for each count, end to end."""
    offsets = np.cumsum(counts, dtype=np.int64) - counts
    total = counts.sum(dtype=np.int64)
    return np.asarray(np.repeat(starts - offsets, counts) + np.arange(total))
