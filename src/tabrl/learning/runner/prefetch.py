"""Fetching what a step will need, on a source too large for the processor's cache. It changes no number."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tabrl._core.arrays import Indices, Integers, frozen
from tabrl._jit.decorators import compiled, inline
from tabrl._jit.primitives import U, prefetch, span


@compiled
class Prefetcher(NamedTuple):
    first: Indices
    origin: NDArray[np.uint8]  # from which the tables' places are measured
    by_state: Integers  # (tables, 3) each one's place, and its bytes per run and per entry
    by_pair: Integers

    def of_pair(self, source: Any, run: int, pair: int) -> None:
        source.prefetch(pair, pair + U(1))
        _fetch(self.origin, self.by_pair, run, pair)

    def of_state(self, run: int, state: int) -> None:
        prefetch(self.first, state)
        _fetch(self.origin, self.by_state, run, state)

    def of_all_pairs(self, source: Any, run: int, state: int) -> None:
        """For a run that has no others to wait with: fetch every action's outcomes while it chooses among them."""
        first, end = span(self.first, state)
        source.prefetch(first, end)
        _fetch(self.origin, self.by_pair, run, first)


def prefetcher(first: Indices, tables: list[NDArray[Any]]) -> Prefetcher:
    """Find, among some (runs, …) tables, those that have an entry for each state or for each pair."""
    origin = first.view(np.uint8)

    def places(entries: int) -> Integers:
        own = [table for table in tables if table.shape[1:] == (entries,)]
        rows = [(table.ctypes.data - origin.ctypes.data, *table.strides) for table in own]
        return frozen(np.array(rows, np.int64).reshape(-1, 3))

    return Prefetcher(first, origin, places(len(first) - 1), places(int(first[-1])))


@inline
def _fetch(origin: NDArray[np.uint8], places: Integers, run: int, entry: int) -> None:
    for i in range(U(len(places))):
        place = U(places[i, 0]) + run * U(places[i, 1]) + entry * U(places[i, 2])
        # The entries around it are read too, and may lie on either of two lines.
        prefetch(origin, place - U(24))
        prefetch(origin, place + U(40))
