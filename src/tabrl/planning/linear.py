"""Solvers of V = r + γ P V for one chain. Each improves ``values`` in place, until the residual is ``target``."""

import math
from typing import Any

import numpy as np

from tabrl.arrays import Floats, Indices
from tabrl.planning import krylov
from tabrl.planning.components import Components, components_of, eliminate
from tabrl.planning.system import ROUNDING, Chain, loop, unsigned, within

DENSE = 64  # states in the largest component that is solved by dense elimination
WORK = 2e8  # outcomes that one compiled call may read, so that Ctrl-C is heard


def solve_chain(chain: Chain, values: Floats, target: float) -> bool:
    """Solve component by component: small ones exactly, large ones by BiCGSTAB, and by sparse LU should that stall.

    Return whether the chain ends or is discounted. If not, the values mean nothing.
    """
    found = components_of(chain)
    count, matrix, k = len(found.first) - 1, np.empty((DENSE, DENSE + 3)), 0
    while True:
        k, closed = eliminate(chain, found, k, count, False, values, matrix)
        if closed and chain.discount == 1:
            return False
        if k == count:
            return True
        if not solve_component(chain, found, k, values, target):
            return False
        k += 1


def solve_component(chain: Chain, found: Components, k: int, values: Floats, target: float) -> bool:
    """Solve one component, whose successors are solved. Return False if it is closed and undiscounted."""
    low, high = int(found.first[k]), int(found.first[k + 1])
    members = found.order[low:high]
    members[:] = members[_best_first(values[members])]  # value flows from the better states to the worse
    found.place[members] = np.arange(low, high, dtype=np.uint32)
    outcomes, leaving = _count_outcomes(chain, members, found.place, low)
    if chain.discount == 1 and not leaving:
        return False
    block, work = krylov.blank_block(len(members), outcomes), np.empty((8, len(members)))
    most, before, stalls = int(min(max(WORK / outcomes, 20), 200)), math.inf, 0
    while True:
        residual = krylov.factor(chain, members, found.place, low, values, block)
        if residual <= target:
            return True
        if not residual < before / 2:
            if residual <= 8 * (outcomes / len(members) + 2) * ROUNDING * np.abs(values[members]).max():
                return True
            stalls += 1
            if stalls == 3:
                return _eliminate_sparse(chain, members, values)
        before = min(before, residual)
        reached = krylov.bicgstab(block, work, max(target / 2, residual * 1e-13), most)
        if reached < 1e3 * residual and math.isfinite(work[0].sum()):
            values[members] += work[0]
            if reached <= target / 2 and target > 1e-6 * residual:  # too loose a target for rounding to have misled it
                return True


def solve_directly(chain: Chain, values: Floats) -> bool:
    return _eliminate_sparse(chain, np.arange(len(values), dtype=np.uint32), values)


def relax_until(chain: Chain, values: Floats, target: float, *, in_place: bool) -> None:
    """Sweep by Jacobi's rule, or in place by Gauss and Seidel's, until no value changes by more than ``target``."""
    spare, most = values if in_place else values.copy(), int(WORK / (chain.first_outcome[-1] + len(values))) + 1
    while _relax(chain, values, spare, target, most) > target:
        pass


def matrix_of(rows: Any, states: int) -> Any:
    """Return the probabilities of a chain or a system as a SciPy matrix."""
    from scipy.sparse import csr_array

    end, first = rows.first_outcome[-1], rows.first_outcome.view(np.int32)
    arrays = rows.probability[:end], rows.next_state[:end].view(np.int32), first
    return csr_array(arrays, shape=(len(first) - 1, states), copy=True)


def chain_of(matrix: Any, reward: Floats, discount: float) -> Chain:
    """Return the chain of a square SciPy matrix, whose rows are made to sum to 1 by a step into one more state."""
    from scipy import sparse

    rows = sparse.hstack([matrix.tocsr(), sparse.csr_array(1 - matrix.sum(axis=1)[:, None])], format="csr")
    offsets = np.append(rows.indptr, rows.nnz).astype(np.uint32)
    return Chain(offsets, rows.indices.astype(np.uint32), rows.data, np.append(reward, 0.0), discount)


def _best_first(values: Floats) -> Indices:
    """Return the order of falling values. Near ties keep their order, which is that of the search along the chain."""
    depth = values.max() - values
    rank = (depth / (depth.max() or 1) * (2**32 - 1)).astype(np.uint64)
    return np.sort(rank << 32 | np.arange(len(values), dtype=np.uint64)).astype(np.uint32)


def _eliminate_sparse(chain: Chain, members: Indices, values: Floats) -> bool:
    from scipy.sparse import eye_array
    from scipy.sparse.linalg import splu

    rows = chain.discount * matrix_of(chain, len(values))[members]
    try:
        factors = splu((eye_array(len(members)) - rows[:, members]).tocsc())
    except RuntimeError:  # singular to rounding
        return False
    values[members] = 0.0
    for _ in range(2):  # the second pass removes most of the first one's rounding
        values[members] += factors.solve(chain.reward[members] + rows @ values - values[members])
    return True


@loop
def _count_outcomes(chain: Chain, members: Indices, place: Indices, low: int) -> tuple[int, int]:
    outcomes = leaving = 0
    for s in members:
        outcomes += len(within(chain.first_outcome, s))
        if chain.discount == 1 and not leaving:
            for j in within(chain.first_outcome, s):
                leaving += place[chain.next_state[j]] < low
    return outcomes, leaving


@loop
def _relax(chain: Chain, values: Floats, spare: Floats, target: float, most: int) -> float:
    change = 0.0
    for _ in range(most):
        change = size = 0.0
        for s in range(unsigned(len(values))):
            total, own = chain.reward[s], 1.0
            for j in within(chain.first_outcome, s):
                to, p = chain.next_state[j], chain.discount * chain.probability[j]
                total, own = (total, own - p) if to == s else (total + p * values[to], own)
            change, size = max(change, abs(total / own - values[s])), max(size, abs(total / own))
            spare[s] = total / own
        for s in range(unsigned(len(values))):
            values[s] = spare[s]
        if change <= max(target, 8 * ROUNDING * size):
            return 0.0
    return change
