"""Learning curves in bounded memory: past a limit, each point is the mean of several episodes."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tabrl._core.arrays import Floats
from tabrl._jit.decorators import compiled
from tabrl._jit.primitives import U
from tabrl.learning.state import Record

POINTS_IN_ALL, FEWEST_POINTS, MOST_POINTS = 2**24, 2_000, 2**20  # the last two are per run


def points_per_run(runs: int, budget: int) -> int:
    """Return an even number of points, enough for one per episode where memory allows."""
    return (min(budget, MOST_POINTS, max(FEWEST_POINTS, POINTS_IN_ALL // runs)) + 1) // 2 * 2


@compiled
class Curves(NamedTuple):
    returns: Floats  # (points,) sums over the episodes of each point
    lengths: Floats  # (points,)
    totals: Floats  # (checkpoints, 3) steps, episodes and reward so far

    def add_episode(self, clock: Record) -> None:
        self.returns[U(clock.point)] += clock.earned
        self.lengths[U(clock.point)] += clock.time
        clock.filled += 1
        if clock.filled == clock.width:
            clock.point, clock.filled = clock.point + 1, 0
            if self.is_full(clock):
                clock.stop_steps = 0

    def is_full(self, clock: Record) -> bool:
        return clock.point == len(self.returns)

    def add_checkpoint(self, clock: Record) -> None:
        totals = self.totals[clock.checkpoint]
        totals[0], totals[1], totals[2] = clock.steps, clock.episodes, clock.reward + clock.earned
        clock.checkpoint += 1


def coarsen(curves: Curves, clock: NDArray[Any], run: int) -> None:
    """Make room in a run's full curves, by merging their points two by two."""
    half = clock["point"][run] = clock["point"][run] // 2
    clock["width"][run] *= 2
    for sums in (curves.returns[run], curves.lengths[run]):
        sums[:half], sums[half:] = sums[::2] + sums[1::2], 0


def means(sums: Floats, clocks: NDArray[Any], factor: float = 1.0) -> Floats:
    """Turn (runs, points) sums into means at the coarsest run's width, with NaN past each run's last episode."""
    episodes, widths = clocks["episodes"], clocks["width"]
    width = int(widths.max())
    points = -(-int(episodes.max()) // width)
    result = sums[:, :points] * (factor / width)
    for run in np.flatnonzero(widths < width):
        merged = np.add.reduceat(sums[run], np.arange(0, sums.shape[1], width // widths[run]))[
            :points
        ]
        result[run, : len(merged)] = merged * (factor / width)
    if width > 1 and len(short := np.flatnonzero(episodes % width)):
        result[short, episodes[short] // width] *= width / (episodes[short] % width)
    if (fewest := -(-int(episodes.min()) // width)) < points:
        np.putmask(
            result[:, fewest:], np.arange(fewest, points) * width >= episodes[:, None], np.nan
        )
    return result
