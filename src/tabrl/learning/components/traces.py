"""Weights with eligibility traces, at a constant cost per step.

The backward view does ``z ← decay · z`` and ``w ← w + δ z`` for every entry on every step. Both
are linear, so two shared numbers can stand for them all (after Wiering and Schmidhuber, "Fast
online Q(λ)", 1998)::

    z(i) = trace(i) · scale          scale ← decay · scale
    w(i) = base(i) + trace(i) · sum  sum ← sum + δ · scale

Once ``scale`` is small enough to cost precision, the live entries are brought up to date and both
start afresh. A trace carries its step size: adding ``α`` to it makes ``w ← w + α δ z``.
"""

from typing import NamedTuple, cast

import numpy as np

from tabrl._core.arrays import AnyArray, Flags, Floats, Indices
from tabrl._jit.decorators import compiled, inline
from tabrl._jit.primitives import U, span
from tabrl.learning.components.argmax import any_tied, top_two
from tabrl.learning.protocols import Allocator, Rate, TracedValueFunction, Weighted
from tabrl.learning.rng import Random
from tabrl.learning.state import Record, record

ENTRY = record(base="f8", trace="f8")
COMMON = record(sum="f8", scale="f8", live="u8")  # `live` counts the entries that have a trace
# A weight can lose about ten bits to cancellation. A larger scale would mean more catching up.
SMALLEST_SCALE = 2.0**-10
SMALLEST_TRACE = 2.0**-60  # a trace below this can no longer change a weight


@inline
def leave_trace(values: TracedValueFunction, entry: int, alpha: float, kept: float) -> None:
    """``z(entry) ← kept · z(entry) + 1``, in units of the step size."""
    values.add_trace(entry, alpha - (1 - kept) * values.eligibility(entry))


@compiled
class Traces(NamedTuple):
    """A `TracedValueFunction` with one weight for each entry."""

    entries: AnyArray  # (entries,) ENTRY
    listed: Flags  # (entries,) whether each is in `live`
    live: Indices  # (entries + 1,) the first `common.live` of these have a trace
    common: Record
    decay: float  # γλ

    def get(self, entry: int) -> float:
        own = self.entries[entry]
        return own.base + own.trace * self.common.sum

    def eligibility(self, entry: int) -> float:
        return self.entries[entry].trace * self.common.scale

    def add_trace(self, entry: int, amount: float) -> None:
        own = self.entries[entry]
        common = self.common
        # To spare a branch, the entry is always written past the list, which grows if it is new.
        self.live[common.live] = entry
        common.live += U(not self.listed[entry])
        self.listed[entry] = True
        own.trace += amount / common.scale
        own.base -= amount / common.scale * common.sum  # so that the weight stays as it was

    def trace_visit(self, entry: int, alpha: Rate, kept: float) -> None:
        leave_trace(self, entry, alpha.visit(entry), kept)

    def rate_at(self, entry: int, rate: Rate) -> float:
        return rate.visit(entry)

    def add_gradient(self, entry: int, size: float, delta: float) -> None:
        self.add_trace(entry, size)

    def shift(self, entry: int, amount: float) -> None:
        self.entries[entry].base += amount

    def apply_td_error(self, delta: float, clear: bool) -> None:
        common = self.common
        common.sum += delta * common.scale
        common.scale = 0.0 if clear else common.scale * self.decay
        if common.scale < SMALLEST_SCALE:
            self.catch_up()

    def catch_up(self) -> None:
        """Fold ``sum`` and ``scale`` into the live entries, and drop the traces that have faded."""
        common = self.common
        kept = U(0)
        for i in range(common.live):
            entry = U(self.live[i])
            weight = self.get(entry)
            trace = self.eligibility(entry)
            matters = abs(trace) > SMALLEST_TRACE  # used as a number, to spare a branch
            own = self.entries[entry]
            own.base = weight
            own.trace = trace * matters
            self.listed[entry] = matters
            self.live[kept] = entry
            kept += U(matters)
        common.sum = 0.0
        common.scale = 1.0
        common.live = kept

    def export(self) -> Floats:
        return self.entries["base"] + self.entries["trace"] * self.common["sum"][:, None]


def new_traces(allocator: Allocator, entries: int, decay: float, start: float | Floats) -> Traces:
    """Return so many weights, at their ``start``, with no traces yet."""
    return Traces(
        entries=allocator.per_run(entries, ENTRY, base=start),
        listed=allocator.per_run(entries, np.bool_),
        live=allocator.per_run(entries + 1, np.uint32),
        common=allocator.per_run((), COMMON, scale=1.0),
        decay=float(decay),
    )


@compiled
class TracedActionValues(NamedTuple):
    """``Q`` with traces. Any value can change on any step, so actions are ranked when compared."""

    traces: TracedValueFunction
    first: Indices  # (states + 1,) each state's first pair

    def get(self, entry: int) -> float:
        return self.traces.get(entry)

    def span(self, state: int) -> tuple[int, int]:
        return span(self.first, state)

    def max(self, state: int) -> float:
        top, _, _, _ = top_two(self, state)
        return top

    def greedy(self, state: int, rng: Random) -> int:
        top, _, best, ties = top_two(self, state)
        if ties == U(1):
            return best
        return any_tied(self, state, best, top, ties, rng)

    def export(self) -> Floats:
        return self.traces.export()

    def export_weights(self) -> Floats:
        return cast(Weighted, self.traces).export_weights()
