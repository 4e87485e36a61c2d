"""The Markov chain that a policy follows in a fitted model. Everything stays sparse."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from tabrl._core.arrays import Flags, Floats
from tabrl.planning.linear.matrices import chain_of
from tabrl.planning.linear.solve import values_of
from tabrl.planning.rounding import Tolerance

TOLERANCE = 1e-10  # of each linear solve, relative to its largest reward


@dataclass(frozen=True)
class Chain:
    onward: sparse.csr_array  # (states, states) transition probabilities times the discount
    reward: Floats  # (states,)

    def values(self, guess: Floats | None = None) -> Floats:
        """Solve V = r + γ P V."""
        return _solve(self.onward, self.reward, guess)

    def visits(self, start: Floats) -> Floats:
        """Solve d = start + γ Pᵀ d for the discounted visits of each state in one episode."""
        return np.maximum(_solve(self.onward.T.tocsr(), start, None), 0)

    def reaches(self, start: Floats) -> Flags:
        """Return which states some path leads to from a possible start."""
        hops = csgraph.dijkstra(
            self.onward,
            indices=np.flatnonzero(start),
            unweighted=True,
            min_only=True,
        )
        return np.asarray(np.isfinite(hops))


def _solve(onward: sparse.csr_array, source: Floats, guess: Floats | None) -> Floats:
    """Solve x = source + onward · x, as the values of a chain that ends in one more state."""
    tolerance = Tolerance(relative=0.0, absolute=TOLERANCE * float(np.abs(source).max()))
    start = None if guess is None else np.append(guess, 0.0)
    return values_of(chain_of(onward, source, 1.0), tolerance, start)[:-1]
