"""The strongly connected components of a chain, and Gaussian elimination over them."""

import math
from typing import NamedTuple

import numpy as np

from tabrl.arrays import Flags, Floats, Indices
from tabrl.planning.system import NONE, Chain, loop
from tabrl.primitives import U, within


class Components(NamedTuple):
    """Component ``k`` is ``order[first[k]:first[k + 1]]``, and leads only to itself and to earlier ones."""

    order: Indices  # (states,)
    place: Indices  # (states,) position in `order`
    first: Indices  # (components + 1,)

    @property
    def label(self) -> Indices:
        """(states,) the component of each state."""
        return np.repeat(np.arange(len(self.first) - 1, dtype=np.uint32), self.first[1:] - self.first[:-1])[self.place]


def blank_components(states: int) -> tuple[Components, Indices]:
    """Make room for components, and for the search that finds them."""
    arrays = np.empty(states, np.uint32), np.empty(states, np.uint32), np.empty(states + 1, np.uint32)
    return Components(*arrays), np.empty((states, 4), np.uint32)


def components_of(chain: Chain, roots: Flags | None = None) -> Components:
    """Return the components that can be reached from the roots, or all of them."""
    found, scratch = blank_components(len(chain.reward))
    count = find_components(chain, np.ones(len(chain.reward), np.bool_) if roots is None else roots, found, scratch)
    return Components(found.order[: found.first[count]], found.place, found.first[: count + 1])


def closed_states(chain: Chain, found: Components) -> Flags:
    """Return which states lie in a component that the chain never leaves, terminal states apart."""
    label, counts = found.label, np.diff(chain.first_outcome)
    source = np.repeat(label, counts)
    is_open = np.zeros(len(found.first) - 1, np.bool_)
    is_open[source[source != label[chain.next_state[: len(source)]]]] = True
    return ~is_open[label] & (counts > 0)


@loop
def find_components(chain: Chain, roots: Flags, found: Components, scratch: Indices) -> int:
    """Run Tarjan's search without recursion. Return the number of components.

    While a state waits on the stack its ``place`` counts down from the top of the range, clear of the final places.
    """
    order, place, first = found
    n, count, placed, waiting, depth = len(place), 0, 0, 0, 0
    for s in range(n):
        place[s] = NONE
    first[0] = 0
    for root in range(U(n)):
        if place[root] != NONE or not roots[root]:
            continue
        s, j = root, U(chain.first_outcome[root])
        oldest = place[s] = NONE - 1
        scratch[0, 0], waiting = s, 1
        while True:
            if j < chain.first_outcome[s + U(1)]:
                to = U(chain.next_state[j])
                if place[to] != NONE:
                    oldest, j = max(oldest, place[to]), j + U(1)
                    continue
                scratch[depth, 1], scratch[depth, 2], scratch[depth, 3] = s, j, oldest
                s, j, depth = to, U(chain.first_outcome[to]), depth + 1
                oldest = place[s] = NONE - 1 - waiting
                scratch[waiting, 0], waiting = s, waiting + 1
                continue
            if oldest == place[s]:
                while waiting > NONE - 1 - oldest:
                    waiting -= 1
                    order[placed] = member = scratch[waiting, 0]
                    place[member], placed = placed, placed + 1
                count += 1
                first[count], oldest = placed, 0
            if depth == 0:
                break
            depth -= 1
            s, j = U(scratch[depth, 1]), U(scratch[depth, 2]) + U(1)
            oldest = max(oldest, scratch[depth, 3])
    return count


@loop
def eliminate(
    chain: Chain, found: Components, begin: int, end: int, average: bool, values: Floats, matrix: Floats
) -> tuple[int, bool]:
    """Solve V = r + γ P V exactly on successive components, as far as one that does not fit in ``matrix``.

    Return where it stopped, and whether it met a closed class. Each pivot is summed from the probability of leaving,
    so nothing cancels (Grassmann, Taksar and Heyman). At discount 1 a closed class is worth 0 if it pays nothing,
    and otherwise infinity with the sign of its gain. With ``average``, V is the gain.
    """
    order, place, first = found
    discount, any_closed = chain.discount, False
    for k in range(begin, end):
        low, m = U(first[U(k)]), U(len(within(first, k)))
        if m > len(matrix):
            return k, any_closed
        leak, total, time = m, m + U(1), m + U(2)  # the columns after those of the states
        closed, largest = True, 0.0
        for row in range(m):
            s = order[low + row]
            for column in range(m):
                matrix[row, column] = 0.0
            ends = len(within(chain.first_outcome, s)) == 0
            leaving, onward = 1.0 if ends else 1 - discount, 0.0
            for j in within(chain.first_outcome, s):
                to, p = chain.next_state[j], discount * chain.probability[j]
                if place[to] >= low:
                    matrix[row, U(place[to]) - low] += p
                else:
                    leaving, onward, closed = leaving + p, onward + p * values[to], False
            closed, largest = closed and not ends, max(largest, abs(chain.reward[s]))
            matrix[row, leak], matrix[row, total], matrix[row, time] = leaving, onward, 1.0
        any_closed |= closed
        if closed or not average:
            for row in range(m):
                matrix[row, total] += chain.reward[order[low + row]]
        for row in range(m):
            pivot = 0.0
            for column in range(row + U(1), total):
                pivot += matrix[row, column]
            matrix[row, row] = pivot
            for below in range(row + U(1), m):
                if matrix[below, row] != 0:
                    share = matrix[below, row] / pivot
                    for column in range(row + U(1), time + U(1)):
                        matrix[below, column] += share * matrix[row, column]
        last = m - U(1)
        for back in range(m):
            row = last - back
            if closed and discount == 1:
                value = matrix[last, total] / matrix[last, time]
                if not average and largest > 0:
                    value = math.nan if abs(value) <= 1e-12 * largest else value * math.inf
            else:
                value = matrix[row, total]
                for column in range(row + U(1), m):
                    if matrix[row, column] != 0:
                        value += matrix[row, column] * values[order[low + column]]
                value /= matrix[row, row]
            values[order[low + row]] = value
    return end, any_closed
