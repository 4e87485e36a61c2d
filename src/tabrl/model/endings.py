"""Telling episodes that ended by themselves from those that a limit, or the end of the record, stopped."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabrl.arrays import Flags, Integers

LUCK = 1e-4  # endings that are less likely than this to fall together did not do so by chance


def steps_of(last: Flags) -> Integers:
    """Return (rows,) each row's place in its episode, from 0, given which rows are their episodes' last."""
    stops = np.flatnonzero(last) + 1
    lengths = np.diff(stops, prepend=0)
    return np.arange(len(last)) - np.repeat(stops - lengths, lengths)


def at_a_limit(pair: NDArray[Any], time: NDArray[Any], ended: Flags) -> Flags:
    """Return the endings that come after every row that goes on, if their pairs end too rarely elsewhere for that."""
    late = time > time.max(where=~ended, initial=time.min() - 1)
    if np.count_nonzero(late) < 2 or ended.all():
        return np.zeros(len(late), np.bool_)
    size = int(pair.max()) + 1
    chance = (np.bincount(pair, ended & ~late, size) + 0.5) / (np.bincount(pair, ~late, size) + 0.5)
    surprise = np.log(chance[pair[late]])
    return late & (surprise.sum() - surprise.min() < np.log(LUCK))  # one episode is always the last to end


def matching_endings(pair: NDArray[Any], last: Flags, ended: Flags, unknown: Flags) -> Flags:
    """Draw the endings to leave out along with the ``unknown`` rows, which went on to a state that is not recorded.

    An ending needs no next state, so to keep them all would make endings look too common. Each is left out as often
    as the rows that went on from the same step and pair or, if there are none, from the same step.
    """
    step, share = steps_of(last), np.zeros(np.count_nonzero(ended))
    for cell in step, np.unique(step * (int(pair.max()) + 1) + pair, return_inverse=True)[1]:
        lost, went_on = (np.bincount(cell, rows)[cell[ended]] for rows in (unknown, ~ended))
        np.divide(lost, went_on, out=share, where=went_on > 0)
    dropped = ended.copy()
    dropped[ended] = np.random.default_rng(0).random(len(share)) < share
    return dropped
