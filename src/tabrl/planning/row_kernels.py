"""What compiled code does to one sparse row: fetch it early, sum it, or add an outcome to it."""

import math

from tabrl._core.arrays import Floats, Indices
from tabrl._jit.decorators import inline
from tabrl._jit.primitives import U, prefetch, span, within
from tabrl.planning.sparse import (
    MarkovRewardProcess,
    RewardedRows,
    SparseMDP,
    SparseRows,
)

AHEAD = 8  # states whose rows are fetched early; about one memory latency of work
LINE = 8  # floats in a cache line


@inline
def outcomes_of(system: SparseMDP, s: int) -> range:
    """Return the outcomes of all the pairs of a state."""
    begin, end = span(system.first, s)
    return range(U(system.first_outcome[begin]), U(system.first_outcome[end]))


@inline
def prefetch_outcomes(rows: SparseRows, outcome: int) -> None:
    prefetch(rows.next_state, outcome)
    prefetch(rows.probability, outcome)
    prefetch(rows.probability, U(outcome) + U(LINE))


@inline
def prefetch_choice(system: SparseMDP, choice: Indices, s: int) -> None:
    """Fetch the row chosen a few states on. Those are too scattered for the processor to guess."""
    later = min(U(s) + U(AHEAD), U(len(choice) - 1))
    pair = min(choice[later], U(len(system.reward)))
    prefetch_outcomes(system, system.first_outcome[pair])


@inline
def later_in(order: Indices, place: int, distance: int) -> int:
    return order[min(U(place) + U(distance), U(len(order) - 1))]


@inline
def prefetch_rows(chain: MarkovRewardProcess, order: Indices, place: int) -> None:
    """Fetch the row a few places on in a scattered order, and where a later one begins."""
    prefetch(chain.first_outcome, later_in(order, place, 2 * AHEAD))
    prefetch(chain.reward, later_in(order, place, 2 * AHEAD))
    prefetch_outcomes(chain, chain.first_outcome[later_in(order, place, AHEAD)])


@inline
def prefetch_pairs(system: SparseMDP, order: Indices, place: int) -> None:
    """As ``prefetch_rows``, for the pairs of a model, which lie one more look-up away."""
    prefetch(system.first, later_in(order, place, 3 * AHEAD))
    pair = system.first[later_in(order, place, 2 * AHEAD)]
    prefetch(system.first_outcome, pair)
    prefetch(system.reward, pair)
    prefetch_outcomes(system, system.first_outcome[system.first[later_in(order, place, AHEAD)]])


@inline(fastmath={"contract"})
def balanced(rows: RewardedRows, row: int, s: int, values: Floats) -> tuple[float, float]:
    """Return the value of repeating a row for as long as it stays in ``s``, and its magnitude.

    That is ``(r + γ Σ p V(s')) / (1 − γ p(s))``, summed over the other states. The magnitude is the
    same with every term made positive, and rounding errs in proportion to it. With ``s = NONE`` the
    value is the plain look-ahead.
    """
    value, magnitude, _, _ = balanced_with_range(rows, row, s, values)
    return value, magnitude


@inline(fastmath={"contract"})
def balanced_with_range(
    rows: RewardedRows, row: int, s: int, values: Floats
) -> tuple[float, float, float, float]:
    """As ``balanced``, followed by the least and the greatest value of those other states."""
    onward = magnitude = leaving = 0.0
    least = math.inf
    greatest = -math.inf
    stays = False
    for j in within(rows.first_outcome, row):
        if rows.next_state[j] == s:
            stays = True
        else:
            ahead = values[rows.next_state[j]]
            term = rows.probability[j] * ahead
            onward += term
            magnitude += abs(term)
            leaving += rows.probability[j]
            least = min(least, ahead)
            greatest = max(greatest, ahead)
    value = rows.reward[row] + rows.discount * onward
    magnitude = abs(rows.reward[row]) + rows.discount * magnitude
    if stays:
        outflow = 1 - rows.discount + rows.discount * leaving  # summed, so that nothing cancels
        return value / outflow, magnitude / outflow, least, greatest
    return value, magnitude, least, greatest


@inline
def add_outcome(
    rows: SparseRows, slot: Indices, begin: int, end: int, to: int, probability: float
) -> int:
    """Add to the row being written at ``begin:end``, one entry to a next state. Return its end.

    ``slot`` remembers where each state was last written, and needs no clearing.
    """
    if begin <= slot[to] < end and rows.next_state[slot[to]] == to:
        rows.probability[slot[to]] += probability
        return U(end)
    slot[to] = end
    rows.next_state[end] = to
    rows.probability[end] = probability
    return U(end) + U(1)
