"""The horizon of a log: the step at which every episode that is still going ends."""

import numpy as np
from scipy import special

from tabrl._core.arrays import Flags, Floats, Indices, Integers, ranges_of

# What is less likely than this is not put down to chance. It errs in one log of 10,000.
SIGNIFICANCE = 1e-4


def step_numbers(first_row: Integers) -> Integers:
    """Return (rows,) each row's place in its episode, from 0."""
    return ranges_of(np.diff(first_row))


def final_rows(first_row: Integers) -> Integers:
    """Return the last rows of the longest episodes."""
    lengths = np.diff(first_row)
    return first_row[1:][lengths == lengths.max()] - 1


def marked_horizon(pair: Indices, first_row: Integers, terminated: Flags) -> int | None:
    """Return the length of the longest episodes, if all of them ended because of it."""
    final = final_rows(first_row)
    if terminated[final].all() and endings_pile_up(pair, final, terminated):
        return int(np.diff(first_row).max())
    return None


def endings_pile_up(pair: Indices, final: Integers, terminated: Flags) -> bool:
    """Whether most of the ``final`` rows end, though their pairs go on at earlier steps."""
    # One episode is always the longest, so it is no evidence.
    trials = len(final) - 1
    endings = np.count_nonzero(terminated[final]) - 1
    if 2 * endings <= trials:
        return False
    earlier = np.ones(len(pair), np.bool_)
    earlier[final] = False
    ended = np.bincount(pair, terminated & earlier)
    visits = np.bincount(pair, earlier)
    ending_rate = (ended + 0.5) / (visits + 0.5)  # 1 for a pair that is seen only at the end
    p_value = special.bdtrc(endings - 1, trials, ending_rate[pair[final]].mean())
    return bool(p_value < SIGNIFICANCE)


def predicts(feature: Floats, outcome: Floats, pair: Indices) -> bool:
    """Whether a feature of the rows goes with their outcome, within one pair or over all."""
    visits = np.maximum(np.bincount(pair), 1)

    def centred(values: Floats) -> Floats:
        deviation = values - (np.bincount(pair, values) / visits)[pair]
        return deviation * (abs(deviation) > 1e-9 * abs(values))  # the rest is rounding

    x = centred(feature)
    y = centred(outcome)
    covariance = np.bincount(pair, x * y)
    if_shuffled = np.bincount(pair, x**2) * np.bincount(pair, y**2) / np.maximum(visits - 1, 1)
    # The products' own squares keep a few rare outcomes from passing for a pattern.
    variance = np.maximum(if_shuffled, np.bincount(pair, (x * y) ** 2))
    z = special.ndtri(SIGNIFICANCE / (len(visits) + 10) / 10)
    in_one_pair = (covariance**2 > z**2 * variance).any()
    return bool(in_one_pair or covariance.sum() ** 2 > z**2 * variance.sum())
