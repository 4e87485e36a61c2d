"""Whether the times of an episode's rows are evenly spaced, and where they skip a step."""

import numpy as np

from tabrl._core.arrays import Flags, Floats

SKIP = 1.5  # times the usual spacing; months differ by less, and a missing one makes it 2
ALIKE = 1.15  # times the shortest spacing, which lets 31 days pass for 28
# Times count as steps of one length if this share of the spacings are the shortest. Visits or
# clicks at any moment have far fewer.
REGULAR_SHARE = 0.2
FEWEST_REGULAR = 5  # spacings; fewer may agree by chance, unless the steps are plainly counted
CODED = 1000  # numbers from here on may be years, or codes such as 202412 that 202501 follows


def is_shared(time: Floats) -> bool:
    """Whether times come up in several episodes each, as the periods of a calendar do."""
    return 2 * len(np.unique(time)) <= len(time)


def uneven(time: Floats, last: Flags) -> bool:
    spacing = np.diff(time)
    inside = ~last[:-1]
    shortest = spacing.min(where=inside, initial=np.inf)
    return bool(spacing.max(where=inside, initial=0.0) > SKIP * shortest)


def skips_after(time: Floats, last: Flags, is_date: bool) -> Flags:
    """Return (rows,) whether a step is missing before the episode's next row. Times must rise."""
    inside = ~last[:-1]
    skips = np.zeros(len(time), np.bool_)
    if not uneven(time, last):
        return skips
    is_calendar = is_date or time.min() >= CODED
    if is_calendar and is_shared(time):  # a time that no episode has, such as a Sunday, is no step
        time = np.unique(time, return_inverse=True)[1].astype(np.float64)
    spacing = np.diff(time)[inside]
    is_long = spacing > SKIP * spacing.min()
    regular = np.count_nonzero(spacing < ALIKE * spacing.min())
    is_counted = not is_calendar and spacing.min() == 1
    if regular >= REGULAR_SHARE * len(spacing) and (is_counted or regular >= FEWEST_REGULAR):
        skips[:-1][inside] = is_long
    return skips
