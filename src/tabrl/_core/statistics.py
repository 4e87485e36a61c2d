"""Statistics over runs, which lie along the last axis.

NaN is a missing number, and infinities count in full.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy  # which imports `special`, slowly, only on its first use

from tabrl._core.arrays import Floats, Integers

RISK = 0.05  # that an interval misses
STATISTICS = ("mean", "median", "iqm")
# The least and the greatest of n runs miss the median with probability 2^(1 − n): 3% for six.
FEWEST_RUNS_FOR_MEDIAN = 6
TIE = 1e-12  # scores this close, relative to their size, differ by rounding alone

type Statistic = Any  # a float for one row of runs, and an array for several


class Interval(NamedTuple):
    """A statistic, and the ends of its confidence interval."""

    value: Statistic
    low: Statistic
    high: Statistic


def mean(x: Floats, risk: float = RISK) -> Interval:
    """Student's interval. One infinite run makes the true mean infinite, and so both ends."""
    known = ~np.isnan(x)
    n = known.sum(-1)
    with np.errstate(all="ignore"):
        centre = np.sum(np.where(known, x, 0), -1) / n
        squares = np.sum(np.where(known, x - centre[..., None], 0) ** 2, -1)
        return _student(centre, squares, n, risk)


def mean_difference(first: Floats, second: Floats, risk: float = RISK) -> Interval:
    """The mean of paired differences, with an interval that holds if few of them are not 0.

    Student's interval fails there, since a sample may hold too few of the rare large ones. So, as
    Wilson's does for a share, this adds to the sum of squares: ``t²`` times the largest of them
    or, if the differences are all alike, times the square of the range of the scores.
    """
    differences = first - second
    count = len(differences)
    centre = differences.mean()
    deviations = differences - centre
    scores = np.array([first, second])
    largest = np.abs(deviations).max()
    if largest <= TIE * np.abs(scores).max():
        largest = np.ptp(scores, axis=1).max()
    quantile = scipy.special.stdtrit(count - 1, 1 - risk / 2)
    squares = np.sum(deviations**2) + (quantile * largest) ** 2
    return Interval._make(map(float, _student(centre, squares, count, risk)))


def share(x: Floats) -> Interval:
    """The mean of zeros and ones with Wilson's interval, which has a width when all runs agree."""
    n = x.shape[-1]
    p = x.mean(-1)
    z = scipy.special.ndtri(1 - RISK / 2)
    centre = (n * p + z * z / 2) / (n + z * z)
    half_width = z * np.sqrt(n * p * (1 - p) + z * z / 4) / (n + z * z)
    low = np.clip(centre - half_width, 0, p)
    high = np.clip(centre + half_width, p, 1)
    return Interval(p, low, high)


def median(ordered: Floats) -> Interval:
    """The median of sorted runs, between two order statistics. That assumes no distribution."""
    n = (~np.isnan(ordered)).sum(-1)
    with np.errstate(all="ignore"):
        centre = (_at(ordered, (n - 1) // 2) + _at(ordered, n // 2)) / 2
    # The number of runs below the true median is binomial.
    rank = np.nan_to_num(scipy.special.bdtrik(RISK / 2, n, 0.5)).astype(np.int64)
    has_interval = n >= FEWEST_RUNS_FOR_MEDIAN
    low = np.where(has_interval, _at(ordered, rank), np.nan)
    high = np.where(has_interval, _at(ordered, n - 1 - rank), np.nan)
    return Interval(centre, low, high)


def interquartile_mean(ordered: Floats) -> Interval:
    """The mean of the middle half of sorted runs, with Yuen's interval."""
    n = (~np.isnan(ordered)).sum(-1)
    trimmed = n // 4  # from each end
    kept = n - 2 * trimmed
    position = np.arange(ordered.shape[-1])
    is_kept = (position >= trimmed[..., None]) & (position < (n - trimmed)[..., None])
    least = _at(ordered, trimmed)
    greatest = _at(ordered, n - 1 - trimmed)
    winsorised = np.clip(ordered, least[..., None], greatest[..., None])
    with np.errstate(all="ignore"):
        centre = np.sum(np.where(is_kept, ordered, 0), -1) / kept
        winsorised_mean = np.nansum(winsorised, -1) / n
        squares = np.nansum((winsorised - winsorised_mean[..., None]) ** 2, -1)
        return _student(centre, squares, kept, RISK)


def describe(x: Floats, *, is_share: bool = False) -> Floats:
    """Return (3, 3, …): each of ``STATISTICS``, as its value and the ends of its 95% interval."""
    average = share(x) if is_share else mean(x)
    ordered = np.sort(x, -1)
    return np.array([average, median(ordered), interquartile_mean(ordered)])


class Paired(NamedTuple):
    """How one method's runs differ from another's runs of the same numbers."""

    mean: Interval
    median: float
    above: int  # runs in which the first scored more
    below: int
    sign: int  # of the difference, or 0 if chance could explain it


def paired(first: Floats, second: Floats, risk: float = RISK) -> Paired:
    """Judge by the interval of the mean difference or, where there is none, by the sign test."""
    with np.errstate(invalid="ignore"):
        is_tie = np.isclose(first, second, rtol=TIE, atol=0)
        differences = np.where(is_tie, 0.0, first - second)
    interval = mean(differences, risk)
    above = int(np.sum(differences > 0))
    below = int(np.sum(differences < 0))
    if np.isfinite(interval.value) and interval.low != interval.high:
        sign = int(interval.low > 0) - int(interval.high < 0)
    else:
        p_value = 2 * scipy.special.bdtr(min(above, below), above + below, 0.5)
        sign = int(np.sign(above - below)) if p_value < risk else 0
    return Paired(
        mean=Interval._make(map(float, interval)),
        median=float(median(np.sort(differences)).value),
        above=above,
        below=below,
        sign=sign,
    )


def merit(scores: Floats) -> tuple[int, float]:
    """Return a key to maximise: how many runs are neither missing nor −∞, and then their mean."""
    sound = scores[scores > -np.inf]
    if len(sound) == 0:
        return 0, 0.0
    return len(sound), float(sound.mean())


def _student(centre: Statistic, squares: Statistic, n: Statistic, risk: float) -> Interval:
    """Return Student's interval from the sum of squared deviations of ``n`` runs."""
    quantile = scipy.special.stdtrit(n - 1, 1 - risk / 2)
    standard_error = np.sqrt(squares / (n * (n - 1)))
    half_width = np.where(np.isinf(centre), 0.0, quantile * standard_error)
    return Interval(centre, centre - half_width, centre + half_width)


def _at(ordered: Floats, position: Integers) -> Floats:
    """Return the run at one position in each row."""
    return np.take_along_axis(ordered, np.asarray(position)[..., None], -1)[..., 0]
