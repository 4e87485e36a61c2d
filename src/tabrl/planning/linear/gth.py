"""Dense Gaussian elimination in which nothing cancels (Grassmann, Taksar and Heyman, 1985).

Row ``i`` of the matrix holds the discounted probabilities of moving from state ``i`` to each of
``m`` states, then the probability of leaving them all, then one or more right-hand sides. A pivot,
``1 − p(i, i)``, is never found by subtracting, but summed from the rest of its row. So the solution
keeps its relative accuracy however rare the way out is.
"""

import math

import numpy as np

from tabrl._core.arrays import Floats
from tabrl._jit.decorators import inline
from tabrl._jit.primitives import U, within
from tabrl.planning.graph.scc import Components
from tabrl.planning.row_kernels import balanced, prefetch_rows
from tabrl.planning.sparse import MarkovRewardProcess, loop

EXTRA_COLUMNS = 3  # the probability of leaving, the reward, and the time
CANCELLED = 1e-12  # a gain this small beside its rewards is 0, to the rounding of an elimination


def blank_matrix(states: int) -> Floats:
    return np.empty((states, states + EXTRA_COLUMNS))


@inline(fastmath={"contract"})
def triangulate(matrix: Floats, m: int, columns: int) -> None:
    """Remove each state in turn from the rows below it, and leave its pivot on the diagonal."""
    for row in range(U(m)):
        pivot = 0.0
        for column in range(row + U(1), U(m) + U(1)):
            pivot += matrix[row, column]
        matrix[row, row] = pivot
        for below in range(row + U(1), U(m)):
            if matrix[below, row] != 0:
                share = matrix[below, row] / pivot
                for column in range(row + U(1), U(columns)):
                    matrix[below, column] += share * matrix[row, column]


@inline
def back_substitute(matrix: Floats, m: int, side: int) -> None:
    """Replace one right-hand side of a triangular matrix by its solution."""
    for back in range(U(m)):
        row = U(m) - U(1) - back
        value = matrix[row, side]
        for column in range(row + U(1), U(m)):
            if matrix[row, column] != 0:  # an infinite value must not meet a zero
                value += matrix[row, column] * matrix[column, side]
        matrix[row, side] = value / matrix[row, row]


@loop
def solve_dense(matrix: Floats) -> None:
    """Replace every right-hand side by its solution."""
    m, columns = matrix.shape
    triangulate(matrix, m, columns)
    for side in range(U(m + 1), U(columns)):
        back_substitute(matrix, m, side)


@inline
def _assemble(
    chain: MarkovRewardProcess, components: Components, k: int, values: Floats, matrix: Floats
) -> bool:
    """Write a component's equations, without its own rewards. Return whether it is closed."""
    low = U(components.first[k])
    m = U(len(within(components.first, k)))
    is_closed = True
    for row in range(m):
        s = components.order[low + row]
        for column in range(m):
            matrix[row, column] = 0.0
        leaving = 1 - chain.discount
        onward = 0.0
        if len(within(chain.first_outcome, s)) == 0:
            leaving = 1.0
            is_closed = False
        for j in within(chain.first_outcome, s):
            to = chain.next_state[j]
            p = chain.discount * chain.probability[j]
            if components.place[to] >= low:
                matrix[row, U(components.place[to]) - low] += p
            else:
                leaving += p
                onward += p * values[to]
                is_closed = False
        matrix[row, m] = leaving
        matrix[row, m + U(1)] = onward
        matrix[row, m + U(2)] = 1.0
    return is_closed


@inline
def _eliminate(
    chain: MarkovRewardProcess,
    components: Components,
    k: int,
    average: bool,
    values: Floats,
    matrix: Floats,
) -> bool:
    """Solve one component. Return whether it is closed."""
    low = U(components.first[k])
    m = U(len(within(components.first, k)))
    total = m + U(1)
    time = m + U(2)
    is_closed = _assemble(chain, components, k, values, matrix)
    largest = 0.0
    if is_closed or not average:
        for row in range(m):
            reward = chain.reward[components.order[low + row]]
            matrix[row, total] += reward
            largest = max(largest, abs(reward))
    triangulate(matrix, m, time + U(1))
    if is_closed and chain.discount == 1:
        # The last row now holds the reward and the time between two visits to its state.
        value = matrix[m - U(1), total] / matrix[m - U(1), time]
        if not average and largest > 0:
            value = math.nan if abs(value) <= CANCELLED * largest else value * math.inf
        for row in range(m):
            matrix[row, total] = value
    else:
        back_substitute(matrix, m, total)
    for row in range(m):
        values[components.order[low + row]] = matrix[row, total]
    return is_closed


@inline
def _only_loops(chain: MarkovRewardProcess, s: int) -> bool:
    for j in within(chain.first_outcome, s):
        if chain.next_state[j] != s:
            return False
    return len(within(chain.first_outcome, s)) > 0


@inline
def solve_component(
    chain: MarkovRewardProcess,
    components: Components,
    k: int,
    average: bool,
    values: Floats,
    matrix: Floats,
) -> bool:
    """Solve a component that fits in the matrix. Return whether it is a closed class.

    At discount 1 such a class is worth 0 if it pays nothing, NaN if its rewards cancel, and
    otherwise infinity with the sign of its gain. With ``average``, the values are the gains.
    """
    place = components.first[k]
    s = components.order[place]
    prefetch_rows(chain, components.order, place)
    if len(within(components.first, k)) == 1 and not average and not _only_loops(chain, s):
        values[s], _ = balanced(chain, s, s, values)
        return False
    return _eliminate(chain, components, k, average, values, matrix)
