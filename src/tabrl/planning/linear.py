"""Solvers of V = r + γ P V for one chain. Each improves ``values`` in place, until the residual is ``target``."""

import math
from typing import Any

import numpy as np

from tabrl.arrays import Floats, Indices
from tabrl.inlined import inline
from tabrl.planning import krylov
from tabrl.planning.components import Components, components_of, eliminate
from tabrl.planning.system import ROUNDING, Chain, loop, prefetch_rows
from tabrl.primitives import U, within

SWEEPS = 40  # the most that a component gets before it is solved another way
DENSE = 64  # states in the largest component that is solved by dense elimination
CACHED = 30_000  # states whose rows stay near the processor in any order
WORK = 2e8  # outcomes that one compiled call may read, so that Ctrl-C is heard


def solve_chain(chain: Chain, values: Floats, target: float, *, exact: bool = False) -> bool:
    """Solve component by component: by a few sweeps, or else by elimination if small and by BiCGSTAB if large.

    ``exact`` solves small components whatever the target, since a small residual can hide a rare way out.
    Return whether the chain ends or is discounted. If not, the values mean nothing.
    """
    found = components_of(chain)
    _put_best_first(chain, found, values)
    count, matrix, k = len(found.first) - 1, np.empty((DENSE, DENSE + 3)), 0
    while True:
        k = _solve_easy(chain, found, k, 0.0 if exact else target, False, values, matrix)
        if k < 0:
            return False
        if k == count:
            return True
        if not solve_component(chain, found, k, values, target):
            return False
        k += 1


def solve_component(chain: Chain, found: Components, k: int, values: Floats, target: float) -> bool:
    """Solve one component by BiCGSTAB, and by sparse LU should that stall. Return False if it never ends."""
    low, high = int(found.first[k]), int(found.first[k + 1])
    members = found.order[low:high]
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


def _put_best_first(chain: Chain, found: Components, values: Floats) -> None:
    """Order each component by falling value, the way that value flows. Ties keep the order of the search.

    Where one step changes the value about as much as any jump would, that order only scatters the reads. Many such
    states go by their numbers.
    """
    sizes = found.first[1:] - found.first[:-1]
    cyclic = np.flatnonzero(sizes > 3)
    if len(cyclic):
        sizes = sizes[cyclic].astype(np.int64)
        label = np.repeat(np.arange(len(cyclic)), sizes)
        places = (found.first[cyclic] - (np.cumsum(sizes) - sizes))[label] + np.arange(len(label))
        members = found.order[places]
        depth = values[members]
        if len(members) > CACHED and _is_rough(chain, members[:: len(members) // 500], values):
            depth = -members.astype(np.float64)
        depth = (depth.max() - depth) / (2 * np.ptp(depth) or 1)
        found.order[places] = members = members[np.argsort(label + depth + places * (1e-9 / len(values)))]
        found.place[members] = places


def _is_rough(chain: Chain, sample: Indices, values: Floats) -> bool:
    begin, end = chain.first_outcome[sample], chain.first_outcome[sample + 1]
    following = chain.next_state[begin + np.arange(len(sample)) % (end - begin)]
    return bool(np.median(abs(values[following] - values[sample])) > 0.1 * values[sample].std())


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
def _solve_easy(
    chain: Chain, found: Components, begin: int, target: float, average: bool, values: Floats, matrix: Floats
) -> int:
    """Solve successive components by sweeps in place while those promise to be quick, and otherwise by elimination.

    Return the first that is too large for that, or −1 at a closed class without a discount.
    """
    for k in range(begin, len(found.first) - 1):
        own, before, solved = within(found.first, k), math.inf, False
        for sweeps in range(SWEEPS):
            change = 0.0
            for i in own:
                prefetch_rows(chain, found.order, i)
                s = found.order[i]
                value = _balanced(chain, s, values)
                if abs(value) < math.inf:
                    change, values[s] = max(change, abs(value - values[s])), value
                else:
                    change = math.inf
            solved = change < math.inf if len(own) == 1 else change <= target
            is_slow = sweeps >= 3 and change * min(change / before, 1.0) ** (SWEEPS - sweeps) > target
            if solved or is_slow or change == math.inf:
                break
            before = change
        if not solved:
            done, closed = eliminate(chain, found, k, k + 1, average, values, matrix)
            if done == k or (closed and chain.discount == 1):
                return k if done == k else -1
    return len(found.first) - 1


@inline(fastmath={"contract"})
def _balanced(chain: Chain, s: int, values: Floats) -> float:
    """Return the value that satisfies one state's equation, given the values of the others."""
    onward, leaving = 0.0, 0.0 if len(within(chain.first_outcome, s)) else 1.0
    for j in within(chain.first_outcome, s):
        p = chain.probability[j] * (chain.next_state[j] != s)
        onward, leaving = onward + p * values[chain.next_state[j]], leaving + p
    return (chain.reward[s] + chain.discount * onward) / (1 - chain.discount + chain.discount * leaving)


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
        for s in range(U(len(values))):
            value = _balanced(chain, s, values)
            change, size, spare[s] = max(change, abs(value - values[s])), max(size, abs(value)), value
        for s in range(U(len(values))):
            values[s] = spare[s]
        if change <= max(target, 8 * ROUNDING * size):
            return 0.0
    return change
