"""Aggregation multigrid, for chains that mix slowly and fill in under elimination.

Sweeps smooth an error between neighbours, and leave one that is level across a cluster of states.
So each level lumps neighbours together, and solves for that error in the smaller chain. The lumps
come from matching pairs twice, and the cycle is accelerated by generalised conjugate residuals
(Notay, An aggregation-based algebraic multigrid method, 2010).
"""

from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import Floats, Indices, sums_by
from tabrl._jit.decorators import inline
from tabrl._jit.primitives import U, within
from tabrl.planning.linear.absorbing import (
    AbsorbingChain,
    blank_absorbing_chain,
    dense_matrix,
    outflow_of,
)
from tabrl.planning.linear.gth import solve_dense
from tabrl.planning.row_kernels import add_outcome
from tabrl.planning.sparse import NONE, expected, loop

STRONG = 0.25  # a link this share of a state's likeliest may be lumped; the customary threshold
# A pair that keeps all but this share of its flow is a cluster; `clusters` needs it.
NEARLY_CLOSED = 0.1
COARSEST = 100  # states; inverting this many costs about one cycle's calls from Python
DIRECTIONS = 12  # before a restart; grids and clusters gain six digits or more in as many
SHRINKS = 2.5  # a level this much smaller than the last is visited twice, so a cycle stays linear


class Level(NamedTuple):
    block: AbsorbingChain
    visits: Floats  # (states,) 1 / outflow
    lump: Indices  # (states,) the state of the next level
    coarse: AbsorbingChain


class Multigrid:
    def __init__(self, block: AbsorbingChain) -> None:
        self.levels: list[Level] = []
        while not self.levels or block.size > COARSEST:
            self.levels.append(_coarsened(block))
            block = self.levels[-1].coarse
        matrix = dense_matrix(block, np.eye(block.size))
        solve_dense(matrix)
        self.inverse = np.ascontiguousarray(matrix[:, block.size + 1 :])

    def correction(self, residual: Floats, target: Floats) -> Floats:
        """Return a change of the values that brings the residuals towards their targets."""
        return self._accelerated(0, residual, DIRECTIONS, target)

    def _accelerated(
        self, depth: int, side: Floats, cycles: int, target: Floats | None = None
    ) -> Floats:
        """Return the best combination of some cycles and a constant, the slowest error of all."""
        block = self.levels[depth].block
        solution = np.zeros(block.size)
        residual = side.copy()
        directions = np.empty((cycles + 1, block.size))
        images = np.empty((cycles + 1, block.size))
        for step in range(cycles + 1):
            directions[step] = self._cycle(depth, residual) if step else 1.0
            _minimise(block, directions, images, step, solution, residual)
            if target is not None and (np.abs(residual) <= target).all():
                break
        return solution

    def _cycle(self, depth: int, side: Floats) -> Floats:
        level = self.levels[depth]
        values = np.zeros(level.block.size)
        coarse_side = np.zeros(level.coarse.size)
        _descend(level, side, values, coarse_side)
        if level is self.levels[-1]:
            coarse_values = self.inverse @ coarse_side
        elif SHRINKS * level.coarse.outcomes < level.block.outcomes:
            coarse_values = self._accelerated(depth + 1, coarse_side, cycles=2)
        else:
            coarse_values = self._cycle(depth + 1, coarse_side)
        _ascend(level, side, coarse_values, values)
        return values


def _coarsened(block: AbsorbingChain) -> Level:
    outflow = np.empty(block.size)
    _sum_outflow(block, outflow)
    pair, paired = _lumped(block, least_outflow=np.zeros(block.size))
    lump, coarse = _lumped(paired, least_outflow=NEARLY_CLOSED * sums_by(pair, outflow))
    return Level(block, 1 / outflow, lump[pair], coarse)


def _lumped(block: AbsorbingChain, least_outflow: Floats) -> tuple[Indices, AbsorbingChain]:
    lump = np.full(block.size, NONE, np.uint32)
    head = np.empty(block.size, np.uint32)
    sibling = np.full(block.size, NONE, np.uint32)
    size = _match(block, least_outflow, lump, head, sibling)
    coarse = blank_absorbing_chain(size, block.outcomes)
    _sum_lumps(block, lump, head, sibling, coarse, np.empty(size, np.uint32))
    return lump, coarse


@loop
def _sum_outflow(block: AbsorbingChain, outflow: Floats) -> None:
    for s in range(U(len(outflow))):
        outflow[s] = outflow_of(block, s)


@inline
def _partner(block: AbsorbingChain, s: int, lump: Indices) -> int:
    """Return the likeliest successor with no lump yet, if likely enough, or else the likeliest."""
    likeliest = free = U(s)
    most = most_free = 0.0
    for j in within(block.first_outcome, s):
        to = U(block.next_state[j])
        if block.probability[j] > most:
            likeliest = to
            most = block.probability[j]
        if block.probability[j] > most_free and lump[to] == NONE:
            free = to
            most_free = block.probability[j]
    return free if most_free >= STRONG * most else likeliest


@loop
def _match(
    block: AbsorbingChain, least_outflow: Floats, lump: Indices, head: Indices, sibling: Indices
) -> int:
    """Lump each state with its partner, and link each lump's states. Return how many there are."""
    count = 0
    idle = U(NONE)  # the first state with no successor, which partners all others of the kind
    for s in range(U(len(lump))):
        if lump[s] != NONE:
            continue
        partner = s
        if outflow_of(block, s) >= least_outflow[s]:
            partner = _partner(block, s, lump)
            if partner == s:
                partner = idle = min(idle, s)
        if lump[partner] == NONE:
            lump[partner] = count
            head[count] = partner
            count += 1
        if partner != s:
            lump[s] = lump[partner]
            sibling[s] = head[lump[s]]
            head[lump[s]] = s
    return count


@loop
def _sum_lumps(
    block: AbsorbingChain,
    lump: Indices,
    head: Indices,
    sibling: Indices,
    coarse: AbsorbingChain,
    slot: Indices,
) -> None:
    """Sum the equations of each lump, as if its states had one value."""
    end = U(0)
    for k in range(U(len(slot))):
        begin = end
        coarse.leak[k] = coarse.reward[k] = 0.0
        s = head[k]
        while s != NONE:
            coarse.leak[k] += block.leak[s]
            for j in within(block.first_outcome, s):
                to = lump[block.next_state[j]]
                if to != k:
                    end = add_outcome(coarse, slot, begin, end, to, block.probability[j])
            s = sibling[s]
        coarse.first_outcome[k + U(1)] = end


@inline
def _relax(level: Level, side: Floats, s: int, values: Floats) -> None:
    values[s] = (side[s] + expected(level.block, s, values)) * level.visits[s]


@inline(fastmath={"contract"})
def _left_side(block: AbsorbingChain, s: int, values: Floats) -> float:
    total = block.leak[s] * values[s]
    for j in within(block.first_outcome, s):
        total += block.probability[j] * (values[s] - values[block.next_state[j]])
    return total


@loop
def _descend(level: Level, side: Floats, values: Floats, coarse_side: Floats) -> None:
    """Sweep forwards, and lump what residual is left."""
    for s in range(U(len(values))):
        _relax(level, side, s, values)
    for s in range(U(len(values))):
        coarse_side[level.lump[s]] += side[s] - _left_side(level.block, s, values)


@loop
def _ascend(level: Level, side: Floats, coarse_values: Floats, values: Floats) -> None:
    """Add each lump's correction to its states, and sweep backwards."""
    n = U(len(values))
    for s in range(n):
        values[s] += coarse_values[level.lump[s]]
    for back in range(n):
        _relax(level, side, n - U(1) - back, values)


@inline(fastmath={"contract", "reassoc"})
def _dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for s in range(U(len(left))):
        total += left[s] * right[s]
    return total


@loop
def _minimise(
    block: AbsorbingChain,
    directions: Floats,
    images: Floats,
    step: int,
    solution: Floats,
    residual: Floats,
) -> None:
    """Make a direction's image orthogonal to earlier ones, and move to the least residual."""
    n = U(len(solution))
    direction = directions[step]
    image = images[step]
    for s in range(n):
        image[s] = _left_side(block, s, direction)
    for earlier in range(step):
        overlap = _dot(image, images[earlier])
        for s in range(n):
            image[s] -= overlap * images[earlier, s]
            direction[s] -= overlap * directions[earlier, s]
    square = _dot(image, image)
    scale = square**-0.5 if square > 0 else 0.0
    distance = scale * _dot(image, residual)
    for s in range(n):
        image[s] *= scale
        direction[s] *= scale
        solution[s] += distance * direction[s]
        residual[s] -= distance * image[s]
