"""The textbook's ways to evaluate a policy, for the methods that name them."""

import numpy as np

from tabrl._core.arrays import Floats
from tabrl._core.waiting import call_aside
from tabrl._jit.primitives import U
from tabrl.planning.linear.matrices import matrix_of
from tabrl.planning.rounding import UNIT_ROUNDOFF
from tabrl.planning.row_kernels import balanced
from tabrl.planning.sparse import MarkovRewardProcess, loop

MOST_WORK = 2e8  # outcomes that one compiled call may read, so that Ctrl-C is heard in a second


def solve_directly(chain: MarkovRewardProcess, values: Floats) -> bool:
    """Set the values by sparse LU factorisation. Return False if that is singular to rounding."""
    from scipy.sparse import eye_array
    from scipy.sparse.linalg import splu

    onward = chain.discount * matrix_of(chain, chain.size)
    try:
        factors = call_aside(lambda: splu((eye_array(chain.size) - onward).tocsc()))
    except RuntimeError:
        return False
    values[:] = 0.0
    for _ in range(2):  # the second pass removes most of the first one's rounding
        values += factors.solve(chain.reward + onward @ values - values)
    return bool(np.isfinite(values).all())


def relax(
    chain: MarkovRewardProcess, values: Floats, target: float, most: int, *, in_place: bool
) -> bool:
    """Sweep by Jacobi's rule or Gauss and Seidel's, until no change is above the target.

    Return whether that took no more than ``most`` sweeps.
    """
    out = values if in_place else values.copy()
    at_once = min(int(MOST_WORK / (chain.outcomes + chain.size)) + 1, most)
    return any(_relax(chain, values, out, target, at_once) for _ in range(0, most, at_once))


@loop
def _relax(
    chain: MarkovRewardProcess, values: Floats, out: Floats, target: float, sweeps: int
) -> bool:
    for _ in range(sweeps):
        change = size = 0.0
        for s in range(U(len(values))):
            value, magnitude = balanced(chain, s, s, values)
            change = max(change, abs(value - values[s]))
            size = max(size, magnitude)
            out[s] = value
        for s in range(U(len(values))):
            values[s] = out[s]
        if change <= max(target, 8 * UNIT_ROUNDOFF * size):
            return True
    return False
