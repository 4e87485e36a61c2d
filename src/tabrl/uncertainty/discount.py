"""The range of discounts in which a policy stays best.

Around a discount ``c``, the values are the series ``V(c + t) = Σ tⁱ (NP)ⁱ V(c)``, which converges
for ``|t| < 1 − c``. So on a stretch of half that radius each slack is a polynomial, to rounding.
A polynomial is no less than its least Bernstein coefficient, and halving the stretch until those
are positive finds its first root without stepping over any.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial import polynomial
from scipy.special import comb

from tabrl._core.arrays import Floats, Indices, Integers
from tabrl.planning.analysis.long_run import solved
from tabrl.planning.bellman.operator import swept
from tabrl.planning.chains import followed
from tabrl.planning.sparse import SparseMDP, chosen_pairs
from tabrl.uncertainty.basis import NEGLIGIBLE, TIE
from tabrl.uncertainty.ranges import NO_RIVAL

DEGREE = 48  # each term is at most half the last, so the rest of the series is near rounding
STRIDE = 3  # the ratio between 1 − γ at the two ends of a stretch, which that radius allows
HALVINGS = 44  # of a stretch, which place a root more finely than TIE does
NEAREST = 1e-6  # to 1, of the discounts tried; TIE is there 0.001% of a step's reward


class Break(NamedTuple):
    """An end of the range."""

    discount: float
    rival: int  # the pair that ties there, or NO_RIVAL


def discount_range(system: SparseMDP, choice: Indices) -> tuple[Break, Break]:
    """Return the nearest discounts on either side at which a best policy is beaten, or 0 and 1."""
    if not system.has_choice:
        return Break(0.0, NO_RIVAL), Break(1.0, NO_RIVAL)
    return _lowest(system, choice), _highest(system, choice)


def _lowest(system: SparseMDP, choice: Indices) -> Break:
    begin = 1 - NEAREST if system.discount == 1 else system.discount
    while begin > 0:
        end = max(1 - STRIDE * (1 - begin), 0.0)
        found = _first_break(system, choice, begin, end)
        if found is not None:
            is_at_once = system.discount == 1 and found.discount == 1 - NEAREST
            return Break(1.0, found.rival) if is_at_once else found
        begin = end
    return Break(0.0, NO_RIVAL)


def _highest(system: SparseMDP, choice: Indices) -> Break:
    begin = system.discount
    nearest = min(NEAREST, (1 - begin) / STRIDE)
    while 1 - begin > nearest:
        end = 1 - (1 - begin) / STRIDE
        found = _first_break(system, choice, begin, end)
        if found is not None:
            return found
        begin = end
    return Break(1.0, NO_RIVAL)


def _first_break(system: SparseMDP, choice: Indices, begin: float, end: float) -> Break | None:
    """Return where a slack first turns negative, on the way from one discount to another."""
    rivals = np.flatnonzero(~chosen_pairs(system, choice))
    centred = system.with_discount((begin + end) / 2)
    slack = _slack_series(centred, choice, (end - begin) / 2, rivals)
    found = _first_root(slack @ _to_bernstein(), rivals, HALVINGS)
    if found is None:
        return None
    share, rival = found
    return Break(begin + share * (end - begin), rival)


def _slack_series(system: SparseMDP, choice: Indices, radius: float, rivals: Integers) -> Floats:
    """Return (rivals, DEGREE + 1) each slack plus its error, in powers of ``t / radius``."""
    chain = followed(system, choice)
    moves = chain._replace(reward=np.zeros(chain.size), discount=1.0)
    all_moves = system.with_rewards(np.zeros(len(system.reward))).with_discount(1.0)
    owner = system.owner[rivals]

    slack = np.empty((DEGREE + 1, len(rivals)))
    term = solved(chain)
    paid = system.reward[rivals]
    for power in range(DEGREE + 1):
        ahead = all_moves.action_values(term)[rivals]
        slack[power] = term[owner] - paid - system.discount * ahead
        paid = radius * ahead
        term = solved(chain.with_rewards(radius * swept(moves, term)))

    sizes = solved(chain.with_rewards(np.abs(chain.reward)))
    size = np.abs(system.reward) + all_moves.action_values(sizes)
    left_out = 4 * np.abs(term).max()  # the rest of a halving series, on both sides of the slack
    slack[0] += TIE * (sizes[owner] + size[rivals]) + NEGLIGIBLE * sizes.max() + left_out
    return slack.T


def _first_root(bernstein: Floats, rivals: Integers, halvings: int) -> tuple[float, int] | None:
    """Return the share of a stretch at which a polynomial first turns negative, and whose it is."""
    may_cross = bernstein.min(axis=1) < 0
    bernstein = bernstein[may_cross]
    rivals = rivals[may_cross]
    if not len(rivals):
        return None
    if bernstein[:, 0].min() < 0:
        return 0.0, int(rivals[bernstein[:, 0].argmin()])
    if not halvings:
        return 0.5, int(rivals[bernstein[:, -1].argmin()])
    first_half = _to_first_half()
    for offset, half in (0.0, first_half), (0.5, first_half[::-1, ::-1]):
        found = _first_root(bernstein @ half, rivals, halvings - 1)
        if found is not None:
            share, rival = found
            return offset + share / 2, rival
    return None


@functools.cache
def _to_bernstein() -> Floats:
    """Return the matrix that takes coefficients of powers to Bernstein's, on −1 to 1."""
    rows = [
        polynomial.polymul(polynomial.polypow([1, 1], j), polynomial.polypow([1, -1], DEGREE - j))
        for j in range(DEGREE + 1)
    ]
    return np.transpose(rows / np.array([math.comb(DEGREE, i) for i in range(DEGREE + 1)]))


@functools.cache
def _to_first_half() -> Floats:
    """Return de Casteljau's matrix, which gives the coefficients on the first half of a stretch."""
    index = np.arange(DEGREE + 1)
    return np.asarray(comb(index, index[:, None]) / 2.0**index)
