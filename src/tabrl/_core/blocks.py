"""Working through a large array a block of rows at a time, on all cores."""

from collections.abc import Callable

from tabrl._core.arrays import AnyArray
from tabrl._core.resources import in_threads

LARGE = 2**27  # bytes; a pass over fewer is too short to be worth starting threads for
BLOCK = 2**23  # bytes; smaller blocks stay in the cache, and spend longer holding the GIL


def in_blocks[T](function: Callable[[slice], T], array: AnyArray) -> list[T]:
    """Call a function with slices that cover an array's rows, and return its results in order."""
    if array.nbytes <= LARGE:
        return [function(slice(None))]
    rows = max(1, BLOCK // array[0].nbytes)
    blocks = [slice(first, first + rows) for first in range(0, len(array), rows)]
    return in_threads(function, blocks)
