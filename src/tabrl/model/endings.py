"""Telling episodes that ended by themselves from those that a limit, or the end of the record, stopped."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabrl.arrays import Flags, Integers, ranges_of

LUCK = 1e-4  # endings that are less likely than this to fall together did not do so by chance


def steps_of(last: Flags) -> Integers:
    """Return (rows,) each row's place in its episode, from 0, given which rows are their episodes' last."""
    return ranges_of(np.diff(np.flatnonzero(last), prepend=-1))


def horizon_of(pair: NDArray[Any], last: Flags, ended: Flags) -> int | None:
    """Return the number of steps after which nearly all episodes end, if their states and actions do not explain it."""
    step = steps_of(last)
    endings, goes_on = np.bincount(step, ended), np.bincount(step, ~last)
    final = int(np.argmax(endings * (goes_on <= 0.1 * endings)))
    return final + 1 if goes_on[final] <= 0.1 * endings[final] and _too_many(pair, step == final, ended) else None


def at_the_last_time(pair: NDArray[Any], time: NDArray[Any], last: Flags) -> Flags:
    """Return the last rows that come after every row that goes on, if there are too many for all to be endings."""
    late = time > time.max(where=~last, initial=time.min() - 1)
    return late & _too_many(pair, late, last)


def _too_many(pair: NDArray[Any], rows: Flags, ended: Flags) -> bool:
    """Whether some rows end clearly more often than their pairs do elsewhere, by Hoeffding's bound."""
    trials, endings = np.count_nonzero(rows) - 1, np.count_nonzero(rows & ended) - 1  # one episode is always the last
    if endings < 1:
        return False
    chance = (np.bincount(pair, ended & ~rows) + 0.5) / (np.bincount(pair, ~rows) + 0.5)
    seen, expected = endings / trials, float(chance[pair[rows]].mean())
    if seen <= 1.1 * expected:
        return False
    divergence = sum(p * math.log(p / q) for p, q in ((seen, expected), (1 - seen, 1 - expected)) if p)
    return math.exp(-trials * divergence) < LUCK


def matching_endings(pair: NDArray[Any], last: Flags, ended: Flags, unknown: Flags) -> Flags:
    """Draw the endings to leave out along with the ``unknown`` rows, which went on to a state that is not recorded.

    An ending needs no next state, so to keep them all would make endings look too common. Each is left out as often
    as the rows that went on from the same step and pair or, if there are none, from the same step.
    """
    step, share = steps_of(last), np.zeros(np.count_nonzero(ended))
    for cell in step, np.unique(step * (int(pair.max()) + 1) + pair, return_inverse=True)[1]:
        lost, went_on = (np.bincount(cell, rows)[cell[ended]] for rows in (unknown, ~ended))
        np.divide(lost, went_on, out=share, where=went_on > 0)
    if horizon := 1 if last.all() else horizon_of(pair, last, ended):  # there, the unknown rows would have ended too
        share[step[ended] == horizon - 1] = 0
    dropped = ended.copy()
    dropped[ended] = np.random.default_rng(0).random(len(share)) < share
    return dropped
