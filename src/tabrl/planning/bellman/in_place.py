"""Backups in place, in which each state sees the new values of earlier ones (Gauss-Seidel)."""

import math

from tabrl._core.arrays import Floats, Indices
from tabrl._jit.decorators import inline
from tabrl._jit.primitives import U, within
from tabrl.planning.rounding import UNIT_ROUNDOFF, Tolerance
from tabrl.planning.row_kernels import balanced, prefetch_pairs
from tabrl.planning.sparse import NONE, SparseMDP, loop

# An action must win by more than this share of its magnitude to replace another.
TIE = 16 * UNIT_ROUNDOFF


@inline
def back_up(
    system: SparseMDP, s: int, tolerance: Tolerance, values: Floats, choice: Indices
) -> float:
    """Back up one state, with its self-loops summed. Return its change over its tolerance."""
    best = held = -math.inf
    best_magnitude = 0.0
    winner = U(NONE)
    for pair in within(system.first, s):
        q, magnitude = balanced(system, pair, s, values)
        if best < q < math.inf:  # a pair that never leaves is known to lose
            best = q
            best_magnitude = magnitude
            winner = pair
        if pair == choice[s] and q < math.inf:
            held = q
    if winner == NONE:
        return 0.0
    if best > held + TIE * best_magnitude:
        choice[s] = winner
    change = abs(best - values[s])
    values[s] = best
    return change / tolerance.at(best_magnitude)


@loop
def sweep_in_order(
    system: SparseMDP, order: Indices, tolerance: Tolerance, values: Floats, choice: Indices
) -> tuple[float, float]:
    """Back up some states. Return the greatest and the sum of their changes over tolerance."""
    largest = total = 0.0
    for place in range(U(len(order))):
        prefetch_pairs(system, order, place)
        excess = back_up(system, U(order[place]), tolerance, values, choice)
        largest = max(largest, excess)
        total += excess
    return largest, total
