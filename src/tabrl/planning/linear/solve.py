"""Solve a chain one component at a time, each by what suits its size and shape."""

import numpy as np

from tabrl._core.arrays import Floats, Indices, falling_order
from tabrl.errors import ConvergenceError
from tabrl.planning.graph.scc import Components, components_of, digraph_of
from tabrl.planning.linear import gth
from tabrl.planning.linear.absorbing import AbsorbingChain, block_of, dense_matrix, gauss_seidel
from tabrl.planning.linear.censoring import Reduction
from tabrl.planning.linear.iterative import Refinement
from tabrl.planning.linear.ordered import blank_triangular, solve_cheap_components
from tabrl.planning.rounding import UNIT_ROUNDOFF, Tolerance
from tabrl.planning.sparse import MarkovRewardProcess
from tabrl.planning.tactics import Effort, Tactic, most_sweeps

SWEEPS = 40  # cost about as much as solving a component another way
# The relative residual that rounding the values leaves, with room to spare.
TIGHTEST = 16 * UNIT_ROUNDOFF
NEAR_ROUNDING = Tolerance(relative=1e-14, absolute=0.0)
DENSE_WORK = 500  # states³ for each outcome, up to which dense elimination beats iteration
CACHED = 30_000  # states whose rows stay near the processor in any order
WORTH_ORDERING = 1 / 4  # of a block's states; below this, the calls to sort them take too long
SAMPLE = 500  # states by which to judge an order


class ChainSolver:
    """Solves ``V = r + γ P V`` for the chains of successive policies."""

    def __init__(self, effort: Effort | None = None) -> None:
        self.effort = effort or Effort()
        self.refinement = Refinement(self.effort)
        self.matrix = gth.blank_matrix(max(self.effort.tuning.dense, 1))
        self.triangular = blank_triangular(0)

    def solve(self, chain: MarkovRewardProcess, values: Floats, tolerance: Tolerance) -> bool:
        """Improve the values in place. Return whether the chain ends or is discounted.

        If it does not, or its values overflow, they mean nothing.
        """
        tolerance = Tolerance(max(tolerance.relative, TIGHTEST), tolerance.absolute)
        components = components_of(digraph_of(chain))
        if len(self.triangular.slot) < chain.size and self.effort.allows(
            Tactic.ORDERED_ELIMINATION
        ):
            self.triangular = blank_triangular(chain.size)
        k = 0
        while True:
            k, any_closed, any_thin = solve_cheap_components(
                chain, components, k, values, self.triangular, self.matrix
            )
            if any_thin:
                self.effort.uses(Tactic.ORDERED_ELIMINATION)
            if any_closed and chain.discount == 1:
                return False
            if k == len(components.first) - 1:
                return bool(np.isfinite(values).all())
            if not self._solve_component(chain, components, k, values, tolerance):
                return False
            k += 1

    def _solve_component(
        self,
        chain: MarkovRewardProcess,
        components: Components,
        k: int,
        values: Floats,
        tolerance: Tolerance,
    ) -> bool:
        low = int(components.first[k])
        high = int(components.first[k + 1])
        members = components.order[low:high]
        is_large = len(members) > WORTH_ORDERING * self.effort.tuning.block
        if is_large and self.effort.uses(Tactic.VALUE_ORDER):
            members[:] = _best_first(chain, members, values)
            components.place[members] = np.arange(low, high, dtype=np.uint32)
        block = block_of(chain, components, low, high, values)
        if not block.leak.any() or not np.isfinite(block.reward).all():
            return False
        own = values[members]
        if not block.reward.any():
            own[:] = 0.0
        elif not self._sweep(block, own, tolerance):
            own = self._eliminate_or_iterate(block, own, tolerance, from_below=chain.discount == 1)
        values[members] = own
        return True

    def _sweep(self, block: AbsorbingChain, values: Floats, tolerance: Tolerance) -> bool:
        """Sweep in place while that promises to be quick. Return whether it met the tolerance."""
        sweeps = most_sweeps(SWEEPS, block.outcomes)
        return self.effort.uses(Tactic.CHAIN_SWEEPS) and gauss_seidel(
            block, tolerance, sweeps, values
        )

    def _eliminate_or_iterate(
        self, block: AbsorbingChain, values: Floats, tolerance: Tolerance, *, from_below: bool
    ) -> Floats:
        """Eliminate the cheap states and iterate on the rest. If that fails, eliminate them too."""
        reduction = Reduction(block, values)
        if self.effort.allows(Tactic.SPARSE_ELIMINATION):
            if not self._is_dense(block) and reduction.remove_corridors():
                self.effort.uses(Tactic.SPARSE_ELIMINATION)
            while not self._is_dense(reduction.block) and reduction.remove_cheap_states():
                self.effort.uses(Tactic.SPARSE_ELIMINATION)
        if not self._is_dense(reduction.block):
            if self.refinement.solve(
                reduction.block, reduction.values, tolerance, from_below=from_below
            ):
                return reduction.expanded()
            while not self._is_dense(reduction.block):
                if not reduction.remove_cheapest_states():
                    return reduction.expanded()  # the best that there is; a proof will judge it
        matrix = dense_matrix(reduction.block, reduction.block.reward[:, None])
        gth.solve_dense(matrix)
        reduction.values = matrix[:, -1].copy()
        return reduction.expanded()

    def _is_dense(self, block: AbsorbingChain) -> bool:
        dense = len(self.matrix)
        return block.size <= dense or (dense > 1 and block.size**3 <= DENSE_WORK * block.outcomes)


def values_of(
    chain: MarkovRewardProcess, tolerance: Tolerance = NEAR_ROUNDING, guess: Floats | None = None
) -> Floats:
    """Return the values of a chain that ends or is discounted.

    Raises:
        ConvergenceError: If it does neither, as far as rounding can tell.
    """
    values = np.zeros(chain.size) if guess is None else guess.copy()
    if not ChainSolver().solve(chain, values, tolerance):
        raise endless()
    return values


def endless() -> ConvergenceError:
    return ConvergenceError(
        "Episodes last so long that rounding cannot tell them from endless ones. "
        "Use a lower discount or a horizon."
    )


def _best_first(chain: MarkovRewardProcess, members: Indices, values: Floats) -> Indices:
    """Order states by falling value, which is the way that value flows. Near ties keep their order.

    Where one step changes the value about as much as any jump would, that order only scatters the
    reads. Many such states go by their numbers.
    """
    if len(members) > CACHED and _is_rough(chain, members[:: len(members) // SAMPLE], values):
        return np.sort(members)
    return members[falling_order(values[members])]


def _is_rough(chain: MarkovRewardProcess, sample: Indices, values: Floats) -> bool:
    begin = chain.first_outcome[sample]
    count = chain.first_outcome[sample + 1] - begin
    following = chain.next_state[begin + np.arange(len(sample)) % count]
    step = np.median(np.abs(values[following] - values[sample]))
    return bool(step > 0.03 * np.ptp(values[sample]))
