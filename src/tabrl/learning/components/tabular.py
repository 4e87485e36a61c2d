"""Value functions as tables. ``protocols.py`` says what each of their methods must do."""

from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import Floats, Indices
from tabrl._jit.decorators import compiled, inline
from tabrl._jit.primitives import U, span
from tabrl.learning.components.argmax import Ranks
from tabrl.learning.protocols import Rate, ValueFunction, Visit
from tabrl.learning.rng import Random
from tabrl.model.pairs import Pairs


@compiled
class StateValues(NamedTuple):
    """A `StateValueFunction` with one number for each state."""

    values: Floats  # (states,)
    alpha: Rate

    def entry(self, visit: Visit) -> int:
        return U(visit.state)

    def get(self, entry: int) -> float:
        return self.values[entry]

    def put(self, visit: Visit, value: float) -> None:
        self.values[U(visit.state)] = value

    def move(self, visit: Visit, target: float) -> None:
        _move(self, visit, target, 1.0)

    def move_weighted(self, visit: Visit, target: float, weight: float) -> None:
        _move(self, visit, target, weight)

    def reset_step_sizes(self) -> None:
        for entry in range(U(len(self.values))):
            self.alpha.forget_visits(entry)

    def export(self) -> Floats:
        return self.values


@compiled
class ActionValues(NamedTuple):
    """An `ActionValueFunction` with one number for each pair."""

    values: Floats  # (pairs,)
    alpha: Rate
    first: Indices  # (states + 1,) each state's first pair
    ranks: Ranks

    def entry(self, visit: Visit) -> int:
        return U(visit.pair)

    def get(self, entry: int) -> float:
        return self.values[entry]

    def put(self, visit: Visit, value: float) -> None:
        self.ranks.change(self, U(visit.state), U(visit.pair), value)

    def move(self, visit: Visit, target: float) -> None:
        _move(self, visit, target, 1.0)

    def move_weighted(self, visit: Visit, target: float, weight: float) -> None:
        _move(self, visit, target, weight)

    def step_size(self, visit: Visit) -> float:
        return self.alpha.visit(U(visit.pair))

    def reset_step_sizes(self) -> None:
        for entry in range(U(len(self.values))):
            self.alpha.forget_visits(entry)

    def assign(self, other: ValueFunction) -> None:
        for state in range(U(len(self.ranks.rows))):
            first, end = self.span(state)
            for pair in range(first, end):
                self.values[pair] = other.get(pair)
            if end > first:
                self.ranks.rank(self, state)

    def span(self, state: int) -> tuple[int, int]:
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
        row = self.ranks.rows[state]
        if row.ties == 1:
            return U(row.best)
        first, end = self.span(state)
        if row.ties:
            return self.ranks.pick(self, state, rng)
        return first + rng.below(end - first)  # not yet ranked, so all tie

    def greedy_share(self, state: int, pair: int) -> float:
        row = self.ranks.rows[state]
        first, end = self.span(state)
        ties = U(row.ties) if row.ties else end - first
        return (self.values[pair] == row.top) / np.int64(ties)

    def export(self) -> Floats:
        return self.values


@inline
def _move(table: StateValues | ActionValues, visit: Visit, target: float, weight: float) -> None:
    """``X ← X + min(α · weight, 1) · (target − X)``.

    A product of importance ratios can be far above 1. A step past its target would make the values
    explode, and the cap changes no limit, because it stops binding once ``α`` has fallen.
    """
    entry = table.entry(visit)
    value = table.values[entry]
    size = table.alpha.visit(entry) * weight
    capped = size if size < 1 else 1.0
    table.put(visit, value + capped * (target - value))


def fill_values(q: ActionValues, runs: int | slice, value: float) -> None:
    """From Python: give every action of some runs one value."""
    q.values[runs] = value
    q.ranks.rows[runs] = 0
    q.ranks.rows["top"][runs] = value


def set_values(q: ActionValues, runs: int | slice, values: Floats, pairs: Pairs) -> None:
    """From Python: give some runs these (pairs,) values, and rank them."""
    rows = np.zeros(len(pairs.states), q.ranks.rows.dtype)
    rows["top"] = pairs.reduce(np.maximum, values)
    is_top = values == rows["top"][pairs.state]
    rows["best"] = pairs.first_best(values)
    rows["ties"] = pairs.reduce(np.add, is_top.astype(np.uint32))
    q.ranks.complete(rows, is_top, pairs)
    q.values[runs, : len(values)] = values
    q.ranks.rows[runs, : len(rows)] = rows
