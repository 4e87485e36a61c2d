"""Fetching what a step will need, on a source too large for the cache. It changes no number."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from tabrl._core.arrays import AnyArray, Indices, Integers, frozen
from tabrl._jit.decorators import compiled, inline
from tabrl._jit.primitives import U, prefetch, span

# A step also reads the entries round its own. These two addresses, a line of the cache apart,
# cover three floats before it and five after.
BYTES_BEFORE = 24
BYTES_AFTER = 40


class Prefetchable(Protocol):
    """What the environment of a source must offer, if that declares a ``size``."""

    def prefetch(self, first: int, end: int, /) -> None:
        """Begin to fetch the outcomes of a range of pairs."""


@compiled
class Prefetcher(NamedTuple):
    """Finds an agent's tables by address, so that it needs to know nothing of the agent."""

    first: Indices
    origin: NDArray[np.uint8]  # from which the tables' offsets are measured
    by_state: Integers  # (tables, 3) each one's offset, and its bytes per run and per entry
    by_pair: Integers

    def of_pair(self, source: Prefetchable, run: int, pair: int) -> None:
        source.prefetch(pair, pair + U(1))
        _fetch(self.origin, self.by_pair, run, pair)

    def of_state(self, run: int, state: int) -> None:
        prefetch(self.first, state)
        _fetch(self.origin, self.by_state, run, state)

    def of_all_pairs(self, source: Prefetchable, run: int, state: int) -> None:
        """For a run with no others to wait with: fetch every action's outcomes as it chooses."""
        first, end = span(self.first, state)
        source.prefetch(first, end)
        _fetch(self.origin, self.by_pair, run, first)


def prefetcher(first: Indices, tables: list[AnyArray]) -> Prefetcher:
    """Find, among some (runs, …) tables, those with an entry for each state or for each pair."""
    origin = first.view(np.uint8)

    def layouts(entries: int) -> Integers:
        matching = [table for table in tables if table.shape[1:] == (entries,)]
        rows = [(table.ctypes.data - origin.ctypes.data, *table.strides) for table in matching]
        return frozen(np.array(rows, np.int64).reshape(-1, 3))

    states = len(first) - 1
    pairs = int(first[-1])
    return Prefetcher(first, origin, by_state=layouts(states), by_pair=layouts(pairs))


@inline
def _fetch(origin: NDArray[np.uint8], layouts: Integers, run: int, entry: int) -> None:
    for table in range(U(len(layouts))):
        offset = U(layouts[table, 0])
        run_bytes = U(layouts[table, 1])
        entry_bytes = U(layouts[table, 2])
        address = offset + run * run_bytes + entry * entry_bytes
        prefetch(origin, address - U(BYTES_BEFORE))
        prefetch(origin, address + U(BYTES_AFTER))
