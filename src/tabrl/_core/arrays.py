"""The array types that tabrl passes around, and a few things that every part does with them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.uint32]  # unsigned, which spares compiled code its check for negative indices
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]
AnyArray = NDArray[Any]  # only where the dtype really varies, or is a record


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    """Return a read-only view. Numba compiles a kernel anew for each mix of writable and read-only arguments."""
    if array.flags.writeable:
        array = array.view()
        array.setflags(write=False)
    return array


def offsets_of(counts: Any) -> Indices:
    """Return where each of some runs of these lengths begins, and where the last ends."""
    offsets = np.zeros(len(counts) + 1, np.uint32)
    np.cumsum(counts, out=offsets[1:], dtype=np.uint32)
    return offsets


def sums_by(label: NDArray[np.integer], terms: Floats, labels: int = 0) -> Floats:
    """Return the sum of the terms with each label, for at least so many labels."""
    return np.asarray(np.bincount(label, terms, labels), np.float64)


def falling_order(values: Floats) -> Integers:
    """Return the places of some values, from the greatest down. Near ties keep their order."""
    # Sorting integers that hold the value's leading bits and the place is quicker than a stable sort.
    bits = (0.0 - values).view(np.int64)
    rank = bits ^ ((bits >> 63) & np.iinfo(np.int64).max)
    places = (1 << len(values).bit_length()) - 1
    return np.sort(rank & ~places | np.arange(len(values))) & places


def ranges_of(counts: NDArray[Any], starts: Any = 0) -> Integers:
    """Return ``range(start, start + count)`` for each count, end to end."""
    shift = starts - (np.cumsum(counts, dtype=np.int64) - counts)
    return np.asarray(np.repeat(shift, counts) + np.arange(counts.sum(dtype=np.int64)))
