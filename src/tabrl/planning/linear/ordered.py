"""Sparse Gaussian elimination of a chain's states, in the order in which a search left them.

Each row is rewritten in terms of later states only. In this order, those are the states on the
search's path, so the rows stay short wherever cycles are few or the chain is long and thin. The
work is counted as it is done, and an attempt is given up once iterating would be cheaper. As in
``gth``, only positive numbers are added.
"""

from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import Floats, Indices
from tabrl._jit.decorators import inline
from tabrl._jit.primitives import U, span, within
from tabrl.planning.graph.scc import Components
from tabrl.planning.linear import gth
from tabrl.planning.linear.absorbing import AbsorbingChain, blank_absorbing_chain, outflow_of
from tabrl.planning.row_kernels import add_outcome, prefetch_rows
from tabrl.planning.sparse import MarkovRewardProcess, loop

WIDEST = 48  # entries in a row; past this the chain is not thin, and the work grows as their square
WORK_PER_STATE = 150  # entries added; about what iterating on a component costs
HEAD_START = 200  # states' worth of work that is allowed before any has been earned
ROOM_PER_STATE = 12  # entries that the finished rows may hold
TINY = 6  # states, for which a dense matrix is quicker


class Triangular(NamedTuple):
    """Room for rows that each lead only to later ones."""

    rows: AbsorbingChain
    slot: Indices  # for `add_outcome`


def blank_triangular(states: int) -> Triangular:
    """Make room for a component of up to so many states."""
    entries = min(ROOM_PER_STATE * (states + HEAD_START), 2**31)
    return Triangular(blank_absorbing_chain(states, entries), np.empty(states, np.uint32))


@loop
def solve_cheap_components(
    chain: MarkovRewardProcess,
    components: Components,
    begin: int,
    values: Floats,
    room: Triangular,
    matrix: Floats,
) -> tuple[int, bool, bool]:
    """Solve successive components exactly, as far as one that is neither thin nor small.

    Return where it stopped, whether it met a closed class, and whether it eliminated in order.
    """
    any_closed = any_thin = False
    for k in range(begin, len(components.first) - 1):
        size = len(within(components.first, k))
        if TINY < size <= len(room.slot) and _triangulate(chain, components, k, values, room):
            _back_substitute(components, k, room.rows, values)
            any_thin = True
        elif size <= len(matrix):
            any_closed |= gth.solve_component(chain, components, k, False, values, matrix)
        else:
            return k, any_closed, any_thin
    return len(components.first) - 1, any_closed, any_thin


@inline(fastmath={"contract"})
def _triangulate(
    chain: MarkovRewardProcess, components: Components, k: int, values: Floats, room: Triangular
) -> bool:
    """Write the rows of a component. Return False if that costs too much, or if it is closed."""
    rows = room.rows
    low, high = span(components.first, k)
    credit = HEAD_START * WORK_PER_STATE
    end = U(0)
    for row in range(U(high - low)):
        prefetch_rows(chain, components.order, U(low) + row)
        is_wide = len(within(chain.first_outcome, components.order[U(low) + row])) > WIDEST
        if is_wide or end + U(2 * WIDEST) > len(rows.next_state):
            return False
        begin = end
        end = _copy_row(chain, components, low, row, values, room)
        credit += WORK_PER_STATE
        while end > begin:
            earliest = _earliest(rows, begin, end)
            via = rows.next_state[earliest]
            if via > row:
                break
            credit -= len(range(begin, end)) + len(within(rows.first_outcome, via))
            end = _substitute(room, row, earliest, end)
            if credit < 0 or end - begin > WIDEST:
                return False
        rows.first_outcome[row + U(1)] = end
        if not _normalise(rows, row):
            return False
    return True


@inline(fastmath={"contract"})
def _copy_row(
    chain: MarkovRewardProcess,
    components: Components,
    low: int,
    row: int,
    values: Floats,
    room: Triangular,
) -> int:
    """Write one state's equation, given the values of earlier components. Return its end."""
    rows = room.rows
    s = components.order[U(low) + row]
    begin = end = U(rows.first_outcome[row])
    rows.reward[row] = chain.reward[s]
    rows.leak[row] = 1 - chain.discount
    for j in within(chain.first_outcome, s):
        to = chain.next_state[j]
        p = chain.discount * chain.probability[j]
        if components.place[to] < low:
            rows.leak[row] += p
            rows.reward[row] += p * values[to]
        elif to != s:
            end = add_outcome(rows, room.slot, begin, end, U(components.place[to]) - U(low), p)
    return end


@inline
def _earliest(rows: AbsorbingChain, begin: int, end: int) -> int:
    earliest = begin
    for j in range(begin + U(1), end):
        if rows.next_state[j] < rows.next_state[earliest]:
            earliest = j
    return earliest


@inline(fastmath={"contract"})
def _substitute(room: Triangular, row: int, entry: int, end: int) -> int:
    """Replace one move of an unfinished row by the moves out of its target. Return the new end."""
    rows = room.rows
    via = rows.next_state[entry]
    share = rows.probability[entry]

    end -= U(1)
    rows.next_state[entry] = rows.next_state[end]
    rows.probability[entry] = rows.probability[end]
    room.slot[rows.next_state[entry]] = entry

    rows.leak[row] += share * rows.leak[via]
    rows.reward[row] += share * rows.reward[via]
    begin = U(rows.first_outcome[row])
    for j in within(rows.first_outcome, via):
        to = rows.next_state[j]
        if to != row:
            end = add_outcome(rows, room.slot, begin, end, to, share * rows.probability[j])
    return end


@inline
def _normalise(rows: AbsorbingChain, row: int) -> bool:
    """Scale a row to what follows once it leaves its state. Return whether it ever does."""
    outflow = outflow_of(rows, row)
    rows.leak[row] /= outflow
    rows.reward[row] /= outflow
    for j in within(rows.first_outcome, row):
        rows.probability[j] /= outflow
    return outflow > 0


@inline(fastmath={"contract"})
def _back_substitute(components: Components, k: int, rows: AbsorbingChain, values: Floats) -> None:
    low, high = span(components.first, k)
    size = U(high - low)
    for back in range(size):
        row = size - U(1) - back
        value = rows.reward[row]
        for j in within(rows.first_outcome, row):
            value += rows.probability[j] * rows.reward[rows.next_state[j]]
        rows.reward[row] = value
        values[components.order[U(low) + row]] = value
