"""A finite horizon, by backward induction."""

from collections.abc import Callable

import numpy as np

from tabrl.arrays import Floats
from tabrl.planning.bellman import Bellman
from tabrl.planning.iterate import out_of_reach
from tabrl.planning.job import Plan
from tabrl.progress import progress


def induce(
    operator: Callable[[int], Bellman], horizon: int, final: Floats, tol: float, *, with_policy: bool
) -> tuple[Floats, list[Plan], float]:
    """Back up from the final values, with the operator of each step, where step 0 is the first decision.

    Return the (horizon + 1, states) values before each step, each step's plan if asked for, and the error bound.
    """
    values, plans, bound, size = np.empty((horizon + 1, len(final))), [], 0.0, 0.0
    values[horizon] = final
    with progress("Solving") as report:
        for step in reversed(range(horizon)):
            bellman = operator(step)
            bellman.apply(values[step + 1])
            values[step] = bellman.out
            bound = bellman.system.discount * bound + 3 * bellman.slack
            size = max(size, -bellman.bottom, bellman.top, bellman.floor)
            if with_policy:
                plans.append(Plan.of(values[step], bellman))
            report(1 - step / horizon)
    if bound > tol * max(size, np.abs(final).max()):
        raise out_of_reach(tol)
    return values, plans[::-1], bound
