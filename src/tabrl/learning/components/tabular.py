"""Tables of values, with the step size that moves them.

A *visit* is anything with a ``state`` and a ``pair``: the current step, or one remembered from earlier.
"""

from typing import Any, NamedTuple

import numpy as np

from tabrl._core.arrays import Floats, Indices
from tabrl._jit.decorators import compiled, inline
from tabrl._jit.primitives import U, span
from tabrl.learning.components.argmax import Ranks
from tabrl.learning.components.schedules import Rate
from tabrl.learning.rng import Random

Visit = Any


@compiled
class StateValues(NamedTuple):
    """``V``."""

    values: Floats  # (states,)
    alpha: Rate

    def entry(self, visit: Visit) -> int:
        return U(visit.state)

    def get(self, entry: int) -> float:
        return self.values[entry]

    def put(self, visit: Visit, value: float) -> None:
        self.values[U(visit.state)] = value

    def move(self, visit: Visit, target: float) -> None:
        move_weighted(self, visit, target, 1.0)

    def export(self) -> Floats:
        return self.values


@compiled
class ActionValues(NamedTuple):
    """``Q``."""

    values: Floats  # (pairs,)
    alpha: Rate
    first: Indices  # (states + 1,)
    ranks: Ranks

    def entry(self, visit: Visit) -> int:
        return U(visit.pair)

    def get(self, entry: int) -> float:
        return self.values[entry]

    def move(self, visit: Visit, target: float) -> None:
        """``Q ← Q + α (target − Q)``."""
        move_weighted(self, visit, target, 1.0)

    def export(self) -> Floats:
        return self.values

    def span(self, state: int) -> tuple[int, int]:
        """Return the first pair of a state and the one past its last."""
        return span(self.first, state)

    def max(self, state: int) -> float:
        return self.ranks.rows[state].top

    def mean(self, state: int) -> float:
        first, end = self.span(state)
        total = 0.0
        for pair in range(first, end):
            total += self.values[pair]
        return total / np.int64(end - first)

    def greedy(self, state: int, rng: Random) -> int:
        """Return a pair with the largest value, breaking ties uniformly."""
        row = self.ranks.rows[state]
        if row.ties == 1:
            return U(row.best)
        first, end = self.span(state)
        return self.ranks.pick(self, state, rng) if row.ties else first + rng.below(end - first)

    def greedy_share(self, state: int, pair: int) -> float:
        """Return the probability that ``greedy`` picks a pair."""
        row, (first, end) = self.ranks.rows[state], self.span(state)
        return (self.values[pair] == row.top) / np.int64(U(row.ties) if row.ties else end - first)

    def put(self, visit: Visit, value: float) -> None:
        self.ranks.change(self, U(visit.state), U(visit.pair), value)


Table = StateValues | ActionValues


@inline
def move_weighted(table: Table, visit: Visit, target: float, weight: float) -> None:
    """``X ← X + min(α · weight, 1) · (target − X)``.

    A product of importance ratios can be far above 1. A step past its target would make the values explode, and the
    cap changes no limit, because it stops binding once ``α`` has fallen.
    """
    entry = table.entry(visit)
    value, size = table.values[entry], table.alpha.visit(entry) * weight
    table.put(visit, value + (size if size < 1 else 1.0) * (target - value))
