"""Weights with eligibility traces, at a constant cost per step.

The backward view does ``z ← decay · z`` and ``w ← w + δ z`` for every entry on every step. Both are linear, so two
shared numbers can stand for them all (after Wiering and Schmidhuber, "Fast online Q(λ)", 1998)::

    z(i) = trace(i) · scale          scale ← decay · scale
    w(i) = base(i) + trace(i) · sum  sum ← sum + δ · scale

Once ``scale`` is small enough to cost precision, the live entries are brought up to date and both start afresh.
A trace carries its step size: marking with ``α`` makes ``w ← w + α δ z``.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tabrl._core.arrays import Floats, Indices
from tabrl._jit.decorators import compiled
from tabrl._jit.primitives import U, span
from tabrl.learning.components.argmax import any_tied, survey
from tabrl.learning.rng import Random
from tabrl.learning.state import Record, record

if TYPE_CHECKING:
    from tabrl.learning.builder import AgentBuilder

ENTRY = record(base="f8", trace="f8")
COMMON = record(sum="f8", scale="f8", live="u8")
SMALLEST_SCALE = 2.0**-10
NEGLIGIBLE = 2.0**-60  # a trace below this can no longer change a weight


@compiled
class Traces(NamedTuple):
    entries: NDArray[Any]
    listed: NDArray[np.bool_]  # (entries,) whether each is in `live`
    live: Indices
    common: Record
    decay: float

    def get(self, entry: int) -> float:
        own = self.entries[entry]
        return own.base + own.trace * self.common.sum

    def eligibility(self, entry: int) -> float:
        return self.entries[entry].trace * self.common.scale

    def add_trace(self, entry: int, amount: float) -> None:
        """``z(entry) ← z(entry) + amount``."""
        own, common = self.entries[entry], self.common
        self.live[common.live] = entry
        common.live += U(not self.listed[entry])
        self.listed[entry] = True
        own.trace += amount / common.scale
        own.base -= amount / common.scale * common.sum

    def add_gradient(self, entry: int, gradient: float, delta: float) -> None:
        self.add_trace(entry, gradient)

    def apply_td_error(self, delta: float, clear: bool) -> None:
        """``w ← w + δ z`` for every entry; then the traces decay, or are cleared."""
        common = self.common
        common.sum += delta * common.scale
        common.scale = 0.0 if clear else common.scale * self.decay
        if common.scale < SMALLEST_SCALE:
            kept = U(0)
            for i in range(common.live):
                entry = U(self.live[i])
                own = self.entries[entry]
                own.base, trace = self.get(entry), self.eligibility(entry)
                matters = abs(trace) > NEGLIGIBLE
                own.trace, self.listed[entry], self.live[kept] = trace * matters, matters, entry
                kept += U(matters)
            common.sum, common.scale, common.live = 0.0, 1.0, kept

    def export(self) -> Floats:
        return self.entries["base"] + self.entries["trace"] * self.common["sum"][:, None]


def traces(
    builder: "AgentBuilder", entries: int, decay: float, start: float | Floats = 0.0
) -> Traces:
    own, listed = builder.per_run(entries, ENTRY, base=start), builder.per_run(entries, np.bool_)
    return Traces(
        own,
        listed,
        builder.per_run(entries + 1, np.uint32),
        builder.per_run((), COMMON, scale=1.0),
        float(decay),
    )


@compiled
class TracedWeights(NamedTuple):
    """Weights without traces, behind the same two calls: each ``push`` takes effect at once."""

    values: Floats

    def get(self, entry: int) -> float:
        return self.values[entry]

    def add_gradient(self, entry: int, gradient: float, delta: float) -> None:
        self.values[entry] += gradient * delta

    def apply_td_error(self, delta: float, clear: bool) -> None:
        pass

    def export(self) -> Floats:
        return self.values


@compiled
class TracedValues(NamedTuple):
    """Action values held in traces. Any of them can change on any step, so they are ranked when they are compared."""

    traces: Traces
    first: Indices

    def get(self, entry: int) -> float:
        return self.traces.get(entry)

    def span(self, state: int) -> tuple[int, int]:
        return span(self.first, state)

    def max(self, state: int) -> float:
        return survey(self, state)[0]

    def greedy(self, state: int, rng: Random) -> int:
        top, _, best, ties = survey(self, state)
        return best if ties == U(1) else any_tied(self, state, best, top, ties, rng)

    def export(self) -> Floats:
        return self.traces.export()
