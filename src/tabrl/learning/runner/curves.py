"""Learning curves in bounded memory: past a limit, each point is the mean of several episodes.

A run's clock says where its curves are: at ``point``, which has ``filled`` of its ``width``
episodes.
"""

from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import AnyArray, Floats, Integers
from tabrl._core.blocks import LARGE, in_blocks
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

    def coarsen(self, clock: Record) -> None:
        """Make room in full curves, by merging their points two by two."""
        half = U(clock.point) >> U(1)
        for point in range(half):
            even = U(2) * point
            odd = even + U(1)
            # All four are read before any is written, so that they wait for memory together.
            returns = self.returns[even] + self.returns[odd]
            lengths = self.lengths[even] + self.lengths[odd]
            self.returns[point] = returns
            self.lengths[point] = lengths
        for point in range(half, U(clock.point)):
            self.returns[point] = 0.0
            self.lengths[point] = 0.0
        clock.point = half
        clock.width *= 2


def means(sums: Floats, clocks: AnyArray, factor: float = 1.0, *, spent: bool = False) -> Floats:
    """Turn (runs, points) sums into means, times a factor, at the width of the coarsest run.

    Past its last episode a run has NaN. Large sums that are ``spent`` are overwritten.
    """
    episodes = clocks["episodes"]
    widths = clocks["width"]
    width = int(widths.max())
    points = -(-int(episodes.max()) // width)
    in_place = spent and sums.nbytes > LARGE
    result = sums[:, :points] if in_place else np.empty((len(sums), points))

    def convert(runs: slice) -> None:
        _merge_points(sums[runs], width // widths[runs], factor / width, out=result[runs])
        _mend_ends(result[runs], episodes[runs], width)

    in_blocks(convert, sums)
    return result


def _merge_points(sums: Floats, counts: Integers, scale: float, out: Floats) -> None:
    """Add up so many of each run's points at a time, and scale them. ``out`` may be ``sums``."""
    points = out.shape[1]
    np.multiply(sums[:, :points], scale, out=out, where=(counts == 1)[:, None])
    for count in np.unique(counts[counts > 1]):
        finer = np.flatnonzero(counts == count)
        starts = np.arange(0, sums.shape[1], count)
        merged = np.add.reduceat(sums[finer], starts, axis=1)[:, :points]
        out[finer, : merged.shape[1]] = merged * scale  # any others are past the last episode


def _mend_ends(means: Floats, episodes: Integers, width: int) -> None:
    """Correct each run's last point for having fewer episodes, and put NaN in those after it."""
    full_points, left_over = np.divmod(episodes, width)
    short = np.flatnonzero(left_over)
    means[short, full_points[short]] *= width / left_over[short]

    used = full_points + (left_over > 0)
    shared = used.min()
    is_unused = np.arange(shared, means.shape[1]) >= used[:, None]
    np.copyto(means[:, shared:], np.nan, where=is_unused)
