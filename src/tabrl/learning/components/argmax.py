"""Keeping each state's best actions at hand, so that neither acting nor ``max`` has to look through the rest.

With few actions it is quickest to rank them all after every change, with no branch that could be mispredicted. With
many, it is quickest to rank them only when the lead may have changed.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tabrl._core.arrays import Flags, Floats, frozen
from tabrl._jit.decorators import compiled, inline
from tabrl._jit.primitives import FEW, U, top_of_few
from tabrl.learning.rng import Random
from tabrl.learning.state import record

if TYPE_CHECKING:
    from tabrl.model.pairs import Pairs

_BITS = np.arange(2**FEW)[:, None] >> np.arange(FEW) & 1
SIZE_OF = frozen(_BITS.sum(axis=1).astype(np.uint8))  # each set of actions, given as bits
MEMBERS_OF = frozen(np.argsort(1 - _BITS, kind="stable").astype(np.uint8))  # its actions come first

LEADERS = record(
    top="f8",  # the largest value of the state's actions
    best="u4",  # the first pair that has it
    leaders="u2",  # a bit for each action that has it; 0 while all do, before the state's first ranking
    ties="u2",  # how many bits that is
)
LEAD = record(
    top="f8",
    second="f8",  # at least as large as the value of every action but `best`
    best="u4",
    ties="u4",  # how many have the top value; 0 while all do, before the state's first ranking
)


@compiled
class FewRanks(NamedTuple):
    rows: NDArray[Any]  # (states,) LEADERS

    def pick(self, q: Any, state: int, rng: Random) -> int:
        row = self.rows[state]
        return q.span(state)[0] + MEMBERS_OF[row.leaders, rng.below(U(row.ties))]

    def change(self, q: Any, state: int, pair: int, value: float) -> None:
        if value != q.values[pair]:
            self.rank_with(q, state, pair, value)

    def rank(self, q: Any, state: int) -> None:
        first = q.span(state)[0]
        self.rank_with(q, state, first, q.values[first])

    def rank_with(self, q: Any, state: int, pair: int, value: float) -> None:
        (first, end), row = q.span(state), self.rows[state]
        top, leaders = top_of_few(q.values, first, end - first, pair - first, value)
        row.top, row.best, row.leaders, row.ties = (
            top,
            first + MEMBERS_OF[leaders, 0],
            leaders,
            SIZE_OF[leaders],
        )
        q.values[pair] = value

    def complete(self, rows: NDArray[Any], is_top: Flags, pairs: "Pairs") -> None:
        """From Python: fill in rows that have their ``top``, ``best`` and ``ties``."""
        rows["leaders"] = pairs.reduce(
            np.add, is_top << (np.arange(len(pairs)) - pairs.first[pairs.state])
        )


@compiled
class ManyRanks(NamedTuple):
    rows: NDArray[Any]  # (states,) LEAD

    def pick(self, q: Any, state: int, rng: Random) -> int:
        row = self.rows[state]
        return any_tied(q, state, U(row.best), row.top, U(row.ties), rng)

    def change(self, q: Any, state: int, pair: int, value: float) -> None:
        row, old = self.rows[state], q.values[pair]
        q.values[pair] = value
        if pair == row.best and value > row.second and row.ties:
            row.top, row.ties = value, 1
        elif value < row.top and old < row.top:
            row.second = value if value > row.second else row.second
        elif value != old:
            self.rank(q, state)

    def rank(self, q: Any, state: int) -> None:
        row = self.rows[state]
        row.top, row.second, row.best, row.ties = survey(q, state)

    def complete(self, rows: NDArray[Any], is_top: Flags, pairs: "Pairs") -> None:
        rows["second"] = rows["top"]


Ranks = FewRanks | ManyRanks


@inline
def survey(q: Any, state: int) -> tuple[float, float, int, int]:
    """Return a state's two largest values, the first pair that has the largest, and how many have it."""
    first, end = q.span(state)
    top, second, best, ties = -np.inf, -np.inf, first, U(0)
    for pair in range(first, end):
        value = q.get(pair)
        beaten = top if value > top else value
        second = beaten if beaten > second else second
        best, ties = pair if value > top else best, ties * U(value <= top) + U(value >= top)
        top = value if value > top else top
    return top, second, best, ties


@inline
def any_tied(q: Any, state: int, best: int, top: float, ties: int, rng: Random) -> int:
    """Pick uniformly among the ``ties`` pairs that have the value ``top``, of which ``best`` is the first."""
    (first, end), skips = q.span(state), rng.below(ties)
    if ties == end - first:
        return first + skips
    while skips:
        best += U(1)
        skips -= U(q.get(best) == top)
    return best


def level(table: Any, runs: Any, value: float) -> None:
    """Give every action of some runs one value, from Python."""
    table.values[runs], table.ranks.rows[runs] = value, 0
    table.ranks.rows["top"][runs] = value


def overwrite(table: Any, runs: Any, values: Floats, pairs: "Pairs") -> None:
    """Set the action values of some runs from Python, and rank them."""
    rows = np.zeros(len(pairs.states), table.ranks.rows.dtype)
    rows["top"] = pairs.reduce(np.maximum, values)
    is_top = values == rows["top"][pairs.state]
    rows["best"] = pairs.first_best(values)
    rows["ties"] = pairs.reduce(np.add, is_top.astype(np.uint32))
    table.ranks.complete(rows, is_top, pairs)
    table.values[runs, : len(values)], table.ranks.rows[runs, : len(rows)] = values, rows
