"""Tables of values, with the step size that moves them.

A *visit* is anything with a ``state`` and a ``pair``: the current step, or one remembered from earlier.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tabrl.arrays import Floats, Indices
from tabrl.inlined import compiled, inline
from tabrl.learning.clock import Random, U, record
from tabrl.learning.schedules import Rate

Visit = Any
RANKING = record(
    top="f8",  # the largest value of the state's actions
    second="f8",  # at least as large as that of every action but `best`
    best="u4",  # a pair that has the top value
    ties="u4",  # how many have it; 0 while all do, before the state's first ranking
)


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
    """``Q``. It keeps each state's best action at hand, so that neither acting nor ``max`` looks through the rest."""

    values: Floats  # (pairs,)
    alpha: Rate
    first: Indices  # (states + 1,)
    rankings: NDArray[Any]  # (states,)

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
        return U(self.first[state]), U(self.first[state + U(1)])

    def max(self, state: int) -> float:
        return self.rankings[state].top

    def mean(self, state: int) -> float:
        first, end = self.span(state)
        total = 0.0
        for pair in range(first, end):
            total += self.values[pair]
        return total / np.int64(end - first)

    def greedy(self, state: int, rng: Random) -> int:
        """Return a pair with the largest value, breaking ties uniformly."""
        ranking = self.rankings[state]
        if ranking.ties == 1:
            return U(ranking.best)
        first, end = self.span(state)
        if ranking.ties == 0 or ranking.ties == end - first:
            return first + rng.below(end - first)
        pair, skips = U(ranking.best), rng.below(U(ranking.ties))
        while skips:
            pair += U(1)
            skips -= U(self.values[pair] == ranking.top)
        return pair

    def greedy_share(self, state: int, pair: int) -> float:
        """Return the probability that ``greedy`` picks a pair."""
        ranking, (first, end) = self.rankings[state], self.span(state)
        return (self.values[pair] == ranking.top) / np.int64(U(ranking.ties) if ranking.ties else end - first)

    def put(self, visit: Visit, value: float) -> None:
        state, pair = U(visit.state), U(visit.pair)
        ranking, old = self.rankings[state], self.values[pair]
        self.values[pair] = value
        if pair == ranking.best and value > ranking.second:
            ranking.top, ranking.ties = value, 1
        elif value < ranking.top and old < ranking.top:
            ranking.second = value if value > ranking.second else ranking.second
        elif value != old:
            self.rank(state)

    def rank(self, state: int) -> None:
        """Look through a state's actions. ``best`` becomes the first that has the top value."""
        first, end = self.span(state)
        top, second, best, ties = -np.inf, -np.inf, first, 0
        for pair in range(first, end):
            value = self.values[pair]
            beaten = top if value > top else value
            second = beaten if beaten > second else second
            best = pair if value > top else best
            top = value if value > top else top
        if second == top:
            for pair in range(first, end):
                ties += self.values[pair] == top
        ranking = self.rankings[state]
        ranking.top, ranking.second, ranking.best, ranking.ties = top, second, best, ties if ties else 1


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
