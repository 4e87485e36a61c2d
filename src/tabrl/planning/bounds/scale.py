"""A state's scale, to which ``tol`` is relative: its expected discounted sum of |rewards|."""

import numpy as np

from tabrl._core.arrays import Floats
from tabrl.planning.bellman.kernels import PolicySmoothing
from tabrl.planning.bellman.operator import Plan, chain_under
from tabrl.planning.linear.solve import ChainSolver
from tabrl.planning.rounding import UNDERFLOW, Tolerance
from tabrl.planning.sparse import NONE, MarkovRewardProcess, SparseMDP

# Of its terms' size; a computed reward with a larger error has more than rounding in it.
COMPUTED = 1e-13
# Of the largest reward or value; what twice the working precision can tell from a tie.
RIVAL_FLOOR = 1e-26


def absolute_chain(
    system: SparseMDP, smoothing: PolicySmoothing, plan: Plan
) -> MarkovRewardProcess:
    """Return a policy's chain with each reward made positive. A choice adds τ and its entropy."""
    size = system.reward_size if len(system.reward_size) else np.abs(system.reward)
    if smoothing.temperature:
        size = size + smoothing.temperature * np.repeat(system.counts > 1, system.counts)
    return chain_under(system.with_rewards(size), plan, smoothing.temperature)


def has_one_sign(numbers: Floats) -> bool:
    return bool(numbers.min(initial=0) == 0 or numbers.max(initial=0) == 0)


def scales(
    system: SparseMDP, smoothing: PolicySmoothing, plan: Plan, solver: ChainSolver, relative: float
) -> Floats:
    """Return (states,) the scales under a plan's policy, given its values.

    They are found from below to a relative residual, so a rough answer only tightens the tolerance.
    """
    sizes = np.abs(plan.values)
    if not smoothing.temperature and not len(system.reward_size):
        if has_one_sign(system.reward):
            return sizes
        if plan.weights is None and has_one_sign(system.reward[plan.chosen[plan.chosen != NONE]]):
            return sizes
    found = sizes.copy()
    if solver.solve(absolute_chain(system, smoothing, plan), found, Tolerance(relative, 0.0)):
        return found
    return sizes


def concave(scale: Floats) -> Floats:
    """Return ``S (c + log(max S / S))``, shrunk to be at most ``S``, for each scale ``S``.

    A step that pays nothing leaves the expected scale as it was, so bounds at a fixed share of it
    have no room for a residual. A rising, concave function falls in expectation at every step that
    is random (Jensen's inequality) or discounted, whichever of some tied actions takes it. The
    constant ``c`` keeps a third of the slope, which is the room at a step that pays.
    """
    height = np.maximum(scale, UNDERFLOW)
    np.log(height, out=height)
    np.subtract(height.max(), height, out=height)
    height *= scale > 0
    deepest = height.max()
    constant = 2 + deepest / 2
    height += constant
    height /= constant + deepest
    return np.multiply(height, scale, out=height)


def rival_floor(system: SparseMDP, values: Floats) -> float:
    """Return the bound that a state may keep when an action of far greater scale ties with its."""
    floor = RIVAL_FLOOR * float(max(np.abs(values).max(), np.abs(system.reward).max(initial=0)))
    if len(system.reward_size):  # rewards that were computed keep the rounding of their sums
        floor += 4 * float(np.minimum(system.reward_error, COMPUTED * system.reward_size).max())
    return floor
