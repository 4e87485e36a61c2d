"""A bound for each state: guess an interval round the values, and prove it by backups.

Any ``U`` with ``TU ≤ U`` is above the optimum, and any ``L`` with ``T_π L ≥ L`` is below the values
of π. At discount 1 both need every endless policy to lose, and the second then also shows that π
ends. This is the check of optimistic value iteration (Hartmanns and Kaminski, 2020), with rounding
counted. Where a guess fails the check in a few states, it is widened there.
"""

import numpy as np

from tabrl._core.arrays import Floats
from tabrl._jit.decorators import inline
from tabrl._jit.primitives import U, within
from tabrl.planning.bounds.backups import Interval, OutwardBackup
from tabrl.planning.graph.scc import Components
from tabrl.planning.rounding import UNDERFLOW
from tabrl.planning.sparse import SparseMDP, loop, prefetch_pairs

NEAR_UNDERFLOW = 1e-200  # bounds this small may have come from products that underflowed
FORGIVEN = 1e20 * UNDERFLOW  # the most that such products can add up to along an episode


def proven_widths(
    system: SparseMDP,
    rule: OutwardBackup,
    components: Components,
    values: Floats,
    guess: Floats,
    limit: Floats,
    margin: float,
    sweeps: int,
) -> Floats | None:
    """Return (states,) the width of a proven interval that holds the values, or None.

    Args:
        guess: How far from each value to try each end.
        limit: Give up on a cycle once any state's interval is wider than this.
        margin: Widen by this much more than is needed, as a share of the backup's magnitude.
        sweeps: Give up on a cycle that still needs widening after so many sweeps.
    """
    bounds = Interval(np.empty(system.size), np.empty(system.size))
    if not _prove(system, rule, components, values, guess, limit, margin, sweeps, bounds):
        return None
    widths = np.empty(system.size)
    if _measure(bounds, values, widths):
        widths += FORGIVEN * system.live
    return widths


@inline
def _widen(system: SparseMDP, rule: OutwardBackup, s: int, margin: float, bounds: Interval) -> bool:
    """Move each end of a state's interval out past its backup, unless it is there. Return whether one moved."""
    is_too_low = (
        not rule.upper_backup(system, s, s, bounds.upper, 0.0)[0] <= bounds.upper[s] + UNDERFLOW
    )
    is_too_high = (
        not rule.lower_backup(system, s, s, bounds.lower, 0.0)[0] >= bounds.lower[s] - UNDERFLOW
    )
    if is_too_low:
        bounds.upper[s], _ = rule.upper_backup(system, s, s, bounds.upper, margin)
    if is_too_high:
        bounds.lower[s], _ = rule.lower_backup(system, s, s, bounds.lower, margin)
    return is_too_low or is_too_high


@loop
def _prove(
    system: SparseMDP,
    rule: OutwardBackup,
    components: Components,
    values: Floats,
    guess: Floats,
    limit: Floats,
    margin: float,
    sweeps: int,
    bounds: Interval,
) -> bool:
    for k in range(len(components.first) - 1):
        places = within(components.first, k)
        s = U(components.order[places.start])
        prefetch_pairs(system, components.order, places.start)
        if len(within(system.first, s)) == 0 and len(places) == 1:
            bounds.lower[s] = bounds.upper[s] = 0.0
        elif len(places) == 1 and rule.closes_loops():
            bounds.upper[s], _ = rule.upper_backup(system, s, s, bounds.upper, 0.0)
            bounds.lower[s], _ = rule.lower_backup(system, s, s, bounds.lower, 0.0)
        else:
            for place in places:
                s = U(components.order[place])
                bounds.lower[s] = values[s] - guess[s]
                bounds.upper[s] = values[s] + guess[s]
            for sweep in range(sweeps + 1):
                if sweep == sweeps:
                    return False
                any_moved = False
                for place in places:
                    s = U(components.order[place])
                    prefetch_pairs(system, components.order, place)
                    if len(within(system.first, s)) and _widen(system, rule, s, margin, bounds):
                        any_moved = True
                        if not bounds.upper[s] - bounds.lower[s] <= limit[s] + FORGIVEN:
                            return False
                if not any_moved:
                    break
    return True


@loop
def _measure(bounds: Interval, values: Floats, widths: Floats) -> bool:
    """Move each value into its interval, and set its width. Return whether any is near underflow."""
    is_near_underflow = False
    for s in range(U(len(values))):
        values[s] = min(max(values[s], bounds.lower[s]), bounds.upper[s])
        widths[s] = (bounds.upper[s] - bounds.lower[s]) * (1 + 2.0**-51)
        is_near_underflow |= 0 < abs(bounds.upper[s]) + abs(bounds.lower[s]) < NEAR_UNDERFLOW
    return is_near_underflow
