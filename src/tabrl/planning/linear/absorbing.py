"""The equations of a block of states, apart from the rest of their chain."""

import math
from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import Floats, Indices
from tabrl._jit.decorators import inline
from tabrl._jit.primitives import U, within
from tabrl.planning.graph.scc import Components
from tabrl.planning.rounding import Tolerance
from tabrl.planning.row_kernels import prefetch_rows
from tabrl.planning.sparse import MarkovRewardProcess, loop
from tabrl.planning.tactics import is_promising


class AbsorbingChain(NamedTuple):
    """The equations ``(leak + Σ p) V(s) = reward + Σ p V(s')``.

    The probabilities are discounted, and lead to other states of the block. ``leak`` is the chance
    of leaving the block or of being discounted away, and whatever remains is the chance of staying
    put. ``reward`` includes the value of the states outside.
    """

    first_outcome: Indices  # (states + 1,)
    next_state: Indices  # (at least outcomes,)
    probability: Floats  # (at least outcomes,)
    leak: Floats  # (states,)
    reward: Floats  # (states,)

    @property
    def size(self) -> int:
        return len(self.leak)

    @property
    def outcomes(self) -> int:
        return int(self.first_outcome[-1])


def blank_absorbing_chain(states: int, outcomes: int) -> AbsorbingChain:
    return AbsorbingChain(
        first_outcome=np.zeros(states + 1, np.uint32),
        next_state=np.empty(outcomes, np.uint32),
        probability=np.empty(outcomes),
        leak=np.empty(states),
        reward=np.empty(states),
    )


def block_of(
    chain: MarkovRewardProcess, components: Components, low: int, high: int, values: Floats
) -> AbsorbingChain:
    """Return the equations of the states at some places, given the values at earlier places."""
    block = blank_absorbing_chain(high - low, chain.outcomes)
    _extract(chain, components, low, values, block)
    return block


def dense_matrix(block: AbsorbingChain, sides: Floats) -> Floats:
    """Return a block with some (states, sides) right-hand sides, as ``gth`` takes them."""
    matrix = np.zeros((block.size, block.size + 1 + sides.shape[1]))
    _scatter(block, matrix)
    matrix[:, block.size + 1 :] = sides
    return matrix


@inline
def outflow_of(block: AbsorbingChain, s: int) -> float:
    outflow = block.leak[s]
    for j in within(block.first_outcome, s):
        outflow += block.probability[j]
    return outflow


@inline(fastmath={"contract"})
def relaxed(block: AbsorbingChain, s: int, values: Floats) -> tuple[float, float]:
    """Return the value that satisfies one state's equation, and its magnitude."""
    total = block.reward[s]
    magnitude = abs(total)
    outflow = block.leak[s]
    for j in within(block.first_outcome, s):
        term = block.probability[j] * values[block.next_state[j]]
        total += term
        magnitude += abs(term)
        outflow += block.probability[j]
    visits = 1 / outflow
    return total * visits, magnitude * visits


@loop
def gauss_seidel(
    block: AbsorbingChain, tolerance: Tolerance, most_sweeps: int, values: Floats
) -> bool:
    """Sweep in place while that promises to be quick. Return whether it met the tolerance."""
    largest = total = last_total = math.inf
    sweeps = 0
    while largest > 1:
        if not is_promising(largest, total / last_total, sweeps, most_sweeps):
            return False
        last_total = total
        largest = total = 0.0
        for s in range(U(len(values))):
            value, magnitude = relaxed(block, s, values)
            excess = abs(value - values[s]) / tolerance.at(magnitude)
            largest = max(largest, excess)
            total += excess
            values[s] = value
        sweeps += 1
    return True


@loop
def measure(
    block: AbsorbingChain, tolerance: Tolerance, values: Floats, residual: Floats, target: Floats
) -> float:
    """Set each state's residual and its target. Return the largest that misses its target."""
    largest = 0.0
    for s in range(U(len(values))):
        # Summing differences keeps a level part of the values out of the residual's rounding.
        residual[s] = block.reward[s] - block.leak[s] * values[s]
        for j in within(block.first_outcome, s):
            residual[s] += block.probability[j] * (values[block.next_state[j]] - values[s])
        target[s] = tolerance.at(abs(values[s]))
        if not abs(residual[s]) <= target[s]:
            target[s] = tolerance.at(relaxed(block, s, values)[1])
        if not abs(residual[s]) < math.inf:
            return math.inf
        if abs(residual[s]) > target[s]:
            largest = max(largest, abs(residual[s]))
    return largest


@loop
def _extract(
    chain: MarkovRewardProcess,
    components: Components,
    low: int,
    values: Floats,
    block: AbsorbingChain,
) -> None:
    end = U(0)
    for row in range(U(len(block.leak))):
        prefetch_rows(chain, components.order, U(low) + row)
        s = components.order[U(low) + row]
        reward = chain.reward[s]
        leak = 1 - chain.discount if len(within(chain.first_outcome, s)) else 1.0
        for j in within(chain.first_outcome, s):
            to = chain.next_state[j]
            p = chain.discount * chain.probability[j]
            if components.place[to] < low:
                leak += p
                reward += p * values[to]
            elif to != s:
                block.next_state[end] = components.place[to] - low
                block.probability[end] = p
                end += U(1)
        block.first_outcome[row + U(1)] = end
        block.leak[row] = leak
        block.reward[row] = reward


@loop
def _scatter(block: AbsorbingChain, matrix: Floats) -> None:
    for s in range(U(len(matrix))):
        for j in within(block.first_outcome, s):
            matrix[s, block.next_state[j]] += block.probability[j]
        matrix[s, len(matrix)] = block.leak[s]
