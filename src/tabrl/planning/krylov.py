"""BiCGSTAB on one component of a chain, preconditioned by a diagonal incomplete LU factorisation.

The component's equations are (Δ − L − U) x = b, with Δ the diagonal. The preconditioner (D − L) D⁻¹ (D − U) takes the
D that gives it the same diagonal, so it is exact on a line of states. Eisenstat's trick makes one preconditioned
product cost one pass over the matrix.
"""

import math
from typing import NamedTuple

import numpy as np

from tabrl.arrays import Floats, Indices
from tabrl.inlined import inline
from tabrl.planning.system import Chain, loop, prefetch_rows
from tabrl.primitives import U, within

SHORT = 6  # entries in the longest row that is searched for the way back


class Triangle(NamedTuple):
    first: Indices
    column: Indices
    entry: Floats


class Block(NamedTuple):
    """The equations of one component for a correction to the values, each divided by its entry of D."""

    lower: Triangle
    upper: Triangle
    diagonal: Floats
    residual: Floats


def blank_block(states: int, outcomes: int) -> Block:
    lower, upper = (
        Triangle(np.empty(states + 1, np.uint32), np.empty(outcomes, np.uint32), np.empty(outcomes)) for _ in "LU"
    )
    return Block(lower, upper, np.empty(states), np.empty(states))


@loop
def factor(chain: Chain, members: Indices, place: Indices, low: int, values: Floats, block: Block) -> float:
    """Fill in the block of some states, whose places run from ``low``. Return the largest residual of the values."""
    lower, upper, diagonal, residual = block
    below = above = U(0)
    lower.first[0] = upper.first[0] = 0
    worst = 0.0
    for row in range(U(len(members))):
        prefetch_rows(chain, members, row)
        s = members[row]
        own, gap, fill = 1.0, chain.reward[s] - values[s], 0.0
        for j in within(chain.first_outcome, s):
            to, p = chain.next_state[j], chain.discount * chain.probability[j]
            gap += p * values[to]
            if place[to] >= low:
                column = U(place[to] - low)
                if column < row:
                    lower.column[below], lower.entry[below], below = column, p, below + U(1)
                    if len(within(upper.first, column)) <= SHORT:
                        for k in within(upper.first, column):
                            fill += p * upper.entry[k] * (upper.column[k] == row)
                elif column > row:
                    upper.column[above], upper.entry[above], above = column, p, above + U(1)
                else:
                    own -= p
        scale = 1 / (own - fill)
        lower.first[row + U(1)], upper.first[row + U(1)] = below, above
        for j in within(lower.first, row):
            lower.entry[j] *= scale
        for j in within(upper.first, row):
            upper.entry[j] *= scale
        diagonal[row], residual[row] = own * scale, gap * scale
        worst = max(worst, abs(gap))
    return worst


@inline(fastmath={"contract"})
def substitute(triangle: Triangle, row: int, value: float, solved: Floats) -> float:
    for j in within(triangle.first, row):
        value += triangle.entry[j] * solved[triangle.column[j]]
    solved[row] = value
    return value


@loop
def bicgstab(block: Block, work: Floats, target: float, most: int) -> float:
    """Leave in ``work[0]`` the correction. Return the preconditioned residual."""
    x, r, shadow, p, v, t, back, forth = work[0], work[1], work[2], work[3], work[4], work[5], work[6], work[7]
    n, rho, worst = U(len(x)), 0.0, 0.0
    last = n - U(1)
    for i in range(n):
        x[i] = p[i] = v[i] = 0.0
        shadow[i] = substitute(block.lower, i, block.residual[i], r)
        rho += r[i] * r[i]
    beta = omega = 0.0
    for _ in range(most):
        for k in range(n):
            i = last - k
            p[i] = r[i] + beta * (p[i] - omega * v[i])
            substitute(block.upper, i, p[i], back)
        along = 0.0
        for i in range(n):
            v[i] = back[i] + substitute(block.lower, i, p[i] + (block.diagonal[i] - 2) * back[i], forth)
            along += shadow[i] * v[i]
        alpha = rho / along
        if not abs(alpha) < math.inf:
            break
        for k in range(n):
            i = last - k
            x[i] += alpha * back[i]
            r[i] -= alpha * v[i]
            substitute(block.upper, i, r[i], back)
        tr = tt = 0.0
        for i in range(n):
            t[i] = back[i] + substitute(block.lower, i, r[i] + (block.diagonal[i] - 2) * back[i], forth)
            tr, tt = tr + t[i] * r[i], tt + t[i] * t[i]
        omega = tr / tt if tt > 0 else 0.0
        before, rho, worst = rho, 0.0, 0.0
        for i in range(n):
            x[i] += omega * back[i]
            r[i] -= omega * t[i]
            rho, worst = rho + shadow[i] * r[i], max(worst, abs(r[i]))
        beta = (rho / before) * (alpha / omega)
        if worst <= target or not abs(beta) < math.inf:
            break
    return worst
