"""Each state's best actions, kept at hand so that neither acting nor ``max`` searches for them.

With few actions it is quickest to rank them all after every change, with no branch that could be
mispredicted. With many, it is quickest to rank them only when the lead may have changed.
"""

from typing import NamedTuple, Protocol

import numpy as np

from tabrl._core.arrays import AnyArray, Flags, Floats, frozen
from tabrl._jit.decorators import compiled, inline
from tabrl._jit.primitives import FEW, U, top_of_few
from tabrl.learning.protocols import ActionScores
from tabrl.learning.rng import Random
from tabrl.learning.state import Record, record
from tabrl.model.pairs import Pairs

# A set of up to FEW actions is a number with a bit for each. These tables have a row for each set.
_BITS = np.arange(2**FEW)[:, None] >> np.arange(FEW) & 1
SIZE_OF = frozen(_BITS.sum(axis=1).astype(np.uint8))
MEMBERS_OF = frozen(np.argsort(1 - _BITS, kind="stable").astype(np.uint8))  # then all the others

# In both records `ties` is 0 until a state is first ranked, and all its actions then have `top`.
FEW_RANKS = record(
    top="f8",  # the largest value of the state's actions
    best="u4",  # the first pair that has it
    leaders="u2",  # the set of actions that have it
    ties="u2",  # the size of that set
)
MANY_RANKS = record(
    top="f8",
    second="f8",  # at least as large as the value of every action but `best`
    best="u4",
    ties="u4",  # how many have the top value
)


class RankedTable(ActionScores, Protocol):
    """The table that some ranks belong to, and whose changes they make."""

    @property
    def values(self) -> Floats: ...


@compiled
class FewRanks(NamedTuple):
    """Ranks where no state has more than ``FEW`` actions."""

    rows: AnyArray  # (states,) FEW_RANKS

    def pick(self, q: RankedTable, state: int, rng: Random) -> int:
        """Draw one of a ranked state's best pairs."""
        row = self.rows[state]
        first, _ = q.span(state)
        return first + MEMBERS_OF[row.leaders, rng.below(U(row.ties))]

    def change(self, q: RankedTable, state: int, pair: int, value: float) -> None:
        """Set one value in the table, and keep its state's ranks true."""
        if value == q.values[pair]:
            return
        row = self.rows[state]
        if row.ties > 1 and value < row.top:  # some leader stays ahead, so nothing is searched
            first, _ = q.span(state)
            _set_leaders(row, first, U(row.leaders) & ~(U(1) << (pair - first)))
            q.values[pair] = value
        else:
            self.rank_with(q, state, pair, value)

    def rank(self, q: RankedTable, state: int) -> None:
        """Rank a state's actions afresh."""
        first, _ = q.span(state)
        self.rank_with(q, state, first, q.values[first])

    def rank_with(self, q: RankedTable, state: int, pair: int, value: float) -> None:
        first, end = q.span(state)
        row = self.rows[state]
        top, leaders = top_of_few(q.values, first, end - first, pair - first, value)
        row.top = top
        _set_leaders(row, first, leaders)
        q.values[pair] = value

    def complete(self, rows: AnyArray, is_top: Flags, pairs: Pairs) -> None:
        """From Python: fill in rows that have their ``top``, ``best`` and ``ties``."""
        position_in_state = np.arange(len(pairs)) - pairs.first[pairs.state]
        rows["leaders"] = pairs.reduce(np.add, is_top << position_in_state)


@compiled
class ManyRanks(NamedTuple):
    """Ranks for any number of actions, with the methods of `FewRanks`."""

    rows: AnyArray  # (states,) MANY_RANKS

    def pick(self, q: RankedTable, state: int, rng: Random) -> int:
        row = self.rows[state]
        return any_tied(q, state, U(row.best), row.top, U(row.ties), rng)

    def change(self, q: RankedTable, state: int, pair: int, value: float) -> None:
        row = self.rows[state]
        old = q.values[pair]
        q.values[pair] = value
        if pair == row.best and value > row.second and row.ties:  # the leader stays ahead
            row.top = value
            row.ties = 1
        elif value < row.top and old < row.top:  # another action stays behind
            row.second = value if value > row.second else row.second
        elif value != old:
            self.rank(q, state)

    def rank(self, q: RankedTable, state: int) -> None:
        row = self.rows[state]
        row.top, row.second, row.best, row.ties = top_two(q, state)

    def complete(self, rows: AnyArray, is_top: Flags, pairs: Pairs) -> None:
        rows["second"] = rows["top"]


type Ranks = FewRanks | ManyRanks


@inline
def _set_leaders(row: Record, first: int, leaders: int) -> None:
    best = first + MEMBERS_OF[leaders, 0]
    ties = SIZE_OF[leaders]
    row.best = best
    row.leaders = leaders
    row.ties = ties


@inline
def top_two(q: ActionScores, state: int) -> tuple[float, float, int, int]:
    """Return a state's two largest values, the first pair with the largest, and how many tie."""
    first, end = q.span(state)
    top = -np.inf
    second = -np.inf
    best = first
    ties = U(0)
    # Selections and arithmetic on flags, since a branch here would often be mispredicted.
    for pair in range(first, end):
        value = q.get(pair)
        beaten = top if value > top else value
        second = beaten if beaten > second else second
        best = pair if value > top else best
        ties = ties * U(value <= top) + U(value >= top)
        top = value if value > top else top
    return top, second, best, ties


@inline
def any_tied(q: ActionScores, state: int, best: int, top: float, ties: int, rng: Random) -> int:
    """Draw one of the ``ties`` pairs that have the value ``top``. The first of them is ``best``."""
    first, end = q.span(state)
    skips = rng.below(ties)
    if ties == end - first:
        return first + skips
    while skips:
        best += U(1)
        skips -= U(q.get(best) == top)
    return best
