"""Learning curves in bounded memory: past a limit, each point is the mean of several episodes.

A run's clock says where its curves are: at ``point``, which has ``filled`` of its ``width``
episodes.
"""

from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import AnyArray, Floats
from tabrl._jit.decorators import compiled
from tabrl._jit.primitives import U
from tabrl.learning.state import Record

# These trade detail for memory. A point takes 16 bytes, so all runs together get 256 MiB.
POINTS_IN_ALL = 2**24
MOST_POINTS = 2**20  # per run
FEWEST_POINTS = 2_000  # per run, however many runs there are


def points_per_run(runs: int, budget: int) -> int:
    """Return an even number of points, enough for one per episode where memory allows."""
    share = max(FEWEST_POINTS, POINTS_IN_ALL // runs)
    points = min(budget, MOST_POINTS, share)
    return points + points % 2


@compiled
class Curves(NamedTuple):
    """What a run records as it goes, in rewards to be maximised."""

    returns: Floats  # (points,) sums over the episodes of each point
    lengths: Floats  # (points,)
    totals: Floats  # (checkpoints, 3) steps, episodes and reward so far

    def add_episode(self, clock: Record) -> None:
        """Record the episode that has just finished, and stop the run if that fills the curves."""
        self.returns[U(clock.point)] += clock.earned
        self.lengths[U(clock.point)] += clock.time
        clock.filled += 1
        if clock.filled == clock.width:
            clock.point += 1
            clock.filled = 0
            if self.is_full(clock):
                clock.stop_steps = 0

    def is_full(self, clock: Record) -> bool:
        return clock.point == len(self.returns)

    def add_checkpoint(self, clock: Record) -> None:
        totals = self.totals[clock.checkpoint]
        totals[0] = clock.steps
        totals[1] = clock.episodes
        totals[2] = clock.reward + clock.earned
        clock.checkpoint += 1


def coarsen(curves: Curves, clock: AnyArray, run: int) -> None:
    """Make room in a run's full curves, by merging their points two by two."""
    half = clock["point"][run] // 2
    clock["point"][run] = half
    clock["width"][run] *= 2
    for sums in (curves.returns[run], curves.lengths[run]):
        sums[:half] = sums[::2] + sums[1::2]
        sums[half:] = 0


def means(sums: Floats, clocks: AnyArray, factor: float = 1.0) -> Floats:
    """Turn (runs, points) sums into means, times a factor, at the width of the coarsest run."""
    episodes = clocks["episodes"]
    widths = clocks["width"]
    width = int(widths.max())
    points = -(-int(episodes.max()) // width)
    scale = factor / width
    result = sums[:, :points] * scale

    # A finer run has its points merged.
    for run in np.flatnonzero(widths < width):
        starts = np.arange(0, sums.shape[1], width // widths[run])
        merged = np.add.reduceat(sums[run], starts)[:points]
        result[run, : len(merged)] = merged * scale

    # A run's last point may hold fewer episodes than the others.
    full_points, left_over = np.divmod(episodes, width)
    short = np.flatnonzero(left_over)
    result[short, full_points[short]] *= width / left_over[short]

    # Past its last episode a run has NaN.
    shared_points = -(-int(episodes.min()) // width)
    first_episode = np.arange(shared_points, points) * width
    np.putmask(result[:, shared_points:], first_episode >= episodes[:, None], np.nan)
    return result
