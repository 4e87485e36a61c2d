"""Where a policy is at each step of a horizon, and what each step brings."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import Floats
from tabrl.planning.analysis.occupancy import WeightsAt
from tabrl.planning.chains import mixed
from tabrl.planning.clocks import Clock
from tabrl.planning.linear.matrices import matrix_of


class Periods(NamedTuple):
    """Expectations from the start, without discounting."""

    shares: Floats  # (steps + 1, states) before each step; a terminal state keeps what enters it
    amounts: dict[str, Floats]  # (steps,) of each measure


def periods_of(clock: Clock, weights_at: WeightsAt, steps: int, names: Sequence[str]) -> Periods:
    """Follow a policy, given by the weights of the clock's system, for some steps."""
    system = clock.system
    owner = np.repeat(np.arange(system.size), system.counts)
    by_pair = {name: clock.amounts(name) for name in names}
    amounts = {name: np.empty(steps) for name in names}
    shares = np.empty((steps + 1, system.size))
    shares[0] = system.padded(clock.mdp.start)
    backward = None
    last = None
    for step in range(steps):
        weights = weights_at(step)
        if backward is None or weights is not last:
            backward = matrix_of(mixed(*system.supporting(weights)), system.size).T
            last = weights
        share = shares[step]
        used = share[owner] * weights
        for name in names:
            amounts[name][step] = used @ by_pair[name]
        shares[step + 1] = backward @ share + share * ~system.live
    return Periods(shares[:, : len(clock.mdp.states)], amounts)
