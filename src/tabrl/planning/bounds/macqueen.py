"""One bound for all states of a discounted model, from one backup (MacQueen, 1966).

With ``low ≤ TV − V ≤ high``, the optimum and the greedy policy's values both lie from
``TV + γ low / (1 − γ)`` to ``TV + γ high / (1 − γ)``. It serves where values are of one size.
"""

import math
from typing import NamedTuple

from tabrl._core.arrays import Floats, Indices
from tabrl._jit.decorators import inline
from tabrl._jit.primitives import U
from tabrl.planning.rounding import UNIT_ROUNDOFF
from tabrl.planning.sparse import NONE, loop

AIM = 0.8  # of the tolerance, which leaves the rest for rounding
# Where one state's scale is less than this share of another's, a bound for each is quicker.
UNEVEN = 1e-6


class UniformBound(NamedTuple):
    shift: float  # centres TV between the bounds
    error: float  # the distance between them
    least_scale: float  # no live state's scale is less
    needed: float  # the span of TV − V to aim for


@loop
def macqueen(
    reward: Floats,
    discount: float,
    choice: Indices,
    backed_up: Floats,
    low: float,
    high: float,
    slack: float,
    tol: float,
) -> tuple[float, float, float, float]:
    """Return the fields of the ``UniformBound`` of a backup, given its values and its choice.

    If some state's scale is too small for it to serve, it aims at ``tol`` of the largest value.
    """
    horizon = 1 / (1 - discount)
    shift = discount * horizon * (low + high) / 2
    # The upper end errs by the slack at every step, and the greedy policy's end by twice that.
    in_backups = 3 * slack * horizon
    in_shift = 8 * UNIT_ROUNDOFF * abs(shift)  # five operations make it, and one adds it
    error = discount * horizon * (high - low) + in_backups + in_shift
    least, largest = _scales(reward, choice, backed_up, shift)
    scale = least if least >= UNEVEN * largest else largest
    return shift, error, least - error, AIM * tol * scale / horizon


@inline
def _scales(
    reward: Floats, choice: Indices, backed_up: Floats, shift: float
) -> tuple[float, float]:
    """A state's scale is at least the size of its value, and of its first reward."""
    least = math.inf
    largest = 0.0
    for s in range(U(len(choice))):
        if choice[s] != NONE:
            size = abs(backed_up[s] + shift)
            largest = max(largest, size)
            if size < least:
                least = min(least, max(size, abs(reward[choice[s]])))
    return min(least, largest), largest
