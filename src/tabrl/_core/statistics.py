"""Statistics over runs, which lie along the last axis. NaN is a missing number, and infinities count in full."""

from typing import Any, NamedTuple

import numpy as np
import scipy  # which imports `special`, slowly, only on its first use

from tabrl._core.arrays import Floats

RISK = 0.05  # that an interval misses
STATISTICS = ("mean", "median", "iqm")


class Interval(NamedTuple):
    value: Any
    low: Any
    high: Any


def mean(x: Floats, risk: float = RISK) -> Interval:
    """Student's interval. One infinite run makes the true mean infinite, and so both ends."""
    known = ~np.isnan(x)
    n = known.sum(-1)
    with np.errstate(all="ignore"):
        centre = np.sum(np.where(known, x, 0), -1) / n
        squares = np.sum(np.where(known, x - centre[..., None], 0) ** 2, -1)
        return _around(
            centre, scipy.special.stdtrit(n - 1, 1 - risk / 2) * np.sqrt(squares / (n * (n - 1)))
        )


def share(x: Floats) -> Interval:
    """The mean of zeros and ones with Wilson's interval, which keeps a width when all runs agree."""
    n, p, z = x.shape[-1], x.mean(-1), scipy.special.ndtri(1 - RISK / 2)
    centre, half = (
        (n * p + z * z / 2) / (n + z * z),
        z * np.sqrt(n * p * (1 - p) + z * z / 4) / (n + z * z),
    )
    return Interval(p, np.clip(centre - half, 0, p), np.clip(centre + half, p, 1))


def median(ordered: Floats) -> Interval:
    """The median of sorted runs, between two order statistics. That assumes no distribution, and needs six runs."""
    n = (~np.isnan(ordered)).sum(-1)
    rank = np.nan_to_num(scipy.special.bdtrik(RISK / 2, n, 0.5)).astype(np.int64)
    with np.errstate(all="ignore"):
        centre = (_at(ordered, (n - 1) // 2) + _at(ordered, n // 2)) / 2
    return Interval(
        centre, *(np.where(n >= 6, _at(ordered, end), np.nan) for end in (rank, n - 1 - rank))
    )


def interquartile_mean(ordered: Floats) -> Interval:
    """The mean of the middle half of sorted runs, with Yuen's interval from the winsorised variance."""
    n = (~np.isnan(ordered)).sum(-1)
    cut, position = n // 4, np.arange(ordered.shape[-1])
    kept, middle = n - 2 * cut, (position >= cut[..., None]) & (position < (n - cut)[..., None])
    winsorised = np.clip(
        ordered, _at(ordered, cut)[..., None], _at(ordered, n - 1 - cut)[..., None]
    )
    with np.errstate(all="ignore"):
        squares = np.nansum((winsorised - (np.nansum(winsorised, -1) / n)[..., None]) ** 2, -1)
        half = scipy.special.stdtrit(kept - 1, 1 - RISK / 2) * np.sqrt(
            squares / (kept * (kept - 1))
        )
        return _around(np.sum(np.where(middle, ordered, 0), -1) / kept, half)


def describe(x: Floats, *, is_share: bool = False) -> Floats:
    """Return (3, 3, …): each of ``STATISTICS``, as its value and the low and high ends of its 95% interval."""
    ordered = np.sort(x, -1)
    return np.array(
        [share(x) if is_share else mean(x), median(ordered), interquartile_mean(ordered)]
    )


class Paired(NamedTuple):
    """How one method's runs differ from another's runs of the same numbers."""

    mean: Interval
    median: float
    above: int  # runs in which the first scored more
    below: int
    sign: int  # of the difference, or 0 if chance could explain it


def paired(first: Floats, second: Floats, risk: float = RISK) -> Paired:
    """Judge by the interval of the mean difference or, where that is not finite, by the sign test."""
    with np.errstate(invalid="ignore"):
        gaps = np.where(np.isclose(first, second, rtol=1e-12, atol=0), 0.0, first - second)
    interval, above, below = mean(gaps, risk), int(np.sum(gaps > 0)), int(np.sum(gaps < 0))
    if np.isfinite(interval.value) and interval.low != interval.high:
        sign = int(interval.low > 0) - int(interval.high < 0)
    else:
        sign = int(np.sign(above - below)) * bool(
            2 * scipy.special.bdtr(min(above, below), above + below, 0.5) < risk
        )
    return Paired(
        Interval(*map(float, interval)), float(median(np.sort(gaps)).value), above, below, sign
    )


def merit(scores: Floats) -> tuple[int, float]:
    """Return a key to maximise: the fewest runs that are missing or infinitely bad, then the mean of the others."""
    sound = scores[scores > -np.inf]
    return len(sound), float(sound.mean()) if len(sound) else 0.0


def _around(centre: Any, half: Any) -> Interval:
    half = np.where(np.isinf(centre), 0.0, half)
    return Interval(centre, centre - half, centre + half)


def _at(ordered: Floats, position: Any) -> Any:
    return np.take_along_axis(ordered, np.asarray(position)[..., None], -1)[..., 0]
