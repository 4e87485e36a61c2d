"""The range of each reward and probability in which the policy stays best, and its derivative.

Let ``N = (I − γP)⁻¹``. Raising by δ the reward of the pair that state ``s`` takes adds
``δ N[:, s]`` to the values, so each slack is linear in δ, and a ratio test finds the first to
reach 0. Moving one of that pair's probabilities by ε changes one row of ``P``. By Sherman and
Morrison's formula it acts as ``δ = ε d / (1 − ε c)``, where ``d`` and ``c`` are the contrasts
between that outcome and the rest of its row in ``r + γV`` and in ``γ N[:, s]``.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg

from tabrl._core.arrays import Flags, Floats, Integers, sums_by
from tabrl.planning.linear.matrices import matrix_of
from tabrl.uncertainty.basis import NEGLIGIBLE, TIE, Basis

NO_RIVAL = -1  # at an end where nothing changes
ENDLESS = -2  # at an end beyond which the policy's own loop has no finite total
SWING = 0.1  # the share of its scale by which the tornado moves each number
ROUNDING = 1e-14  # of a slope, as a share of its terms

# These trade completeness for time. Inverting takes 2n³ operations, and 72 MB at this size.
LARGEST_INVERSE = 3000
MOST_RATIOS = 2e8  # pairs times states, each of which takes about ten operations
MOST_SOLVED_OUTCOMES = 5e7  # outcomes times states, where each state takes a linear solve
FEWEST_STATES = 10
BLOCK = 2**19  # ratios worked on together, so that their arrays stay in the cache
DENSE = 0.05  # the share of a matrix's entries above which a dense product is quicker


class End(NamedTuple):
    """One end of many ranges."""

    limit: Floats  # NaN where it was not found
    rival: Integers  # the pair that ties there, or NO_RIVAL or ENDLESS


class Numbers(NamedTuple):
    """Each pair's expected reward and then each outcome's probability, in the user's units."""

    pair: Integers
    value: Floats
    scale: Floats  # its size, or for a probability the lesser of it and the rest of its row
    derivative: Floats  # of the start value
    swing: Floats  # of the start value, to first order, if it rises by SWING of its scale
    low: End
    high: End


def numbers_of(basis: Basis, states: Integers | None = None) -> Numbers:
    """Return all derivatives, and the ranges of all pairs but those that other states take.

    By default the states are all of them, or in a large model those that matter most.
    """
    mdp = basis.mdp
    pair_of = basis.pair_of
    sizes = np.abs(basis.outcome_reward) + basis.sizes[basis.system.next_state]
    worth = _contrasts(basis, basis.targets, TIE * sizes)
    worth[basis.doomed[pair_of]] = 0.0

    pair = np.concatenate([np.arange(len(mdp.pairs)), pair_of])
    value = np.concatenate([mdp.sign * mdp.reward + 0.0, mdp.probability])
    by_probability = mdp.sign * _product(basis.occupancy[pair_of], worth) + 0.0
    derivative = np.concatenate([basis.occupancy, by_probability])
    room = np.minimum(mdp.probability, 1 - mdp.probability)
    scale = np.concatenate([np.abs(mdp.reward), room])
    swing = _product(derivative, SWING * scale)
    if states is None:
        states = _states_that_matter(basis, pair, swing)

    down, up, feedback = _shifts(basis, states)
    contrast = _contrasts(basis, feedback, np.zeros(len(feedback)))
    least, most = (up, down) if mdp.in_costs else (down, up)
    ends = []
    for direction, shift in (-1, least), (1, most):
        reward = mdp.sign * (mdp.reward + shift.limit) + 0.0
        probability = _probability_end(basis, direction, worth, contrast, down, up)
        limit = np.concatenate([reward, probability.limit])
        ends.append(End(limit, np.concatenate([shift.rival, probability.rival])))
    return Numbers(pair, value, scale, derivative, swing, low=ends[0], high=ends[1])


def _product(left: Floats, right: Floats) -> Floats:
    """Multiply, taking infinity times 0 as 0."""
    return np.multiply(left, right, out=np.zeros(len(left)), where=right != 0)


def _contrasts(basis: Basis, table: Floats, noise: Floats) -> Floats:
    """Return (outcomes,) each entry less the mean of the others in its row, or 0 if it is alone."""
    pair = basis.pair_of
    probability = basis.mdp.probability
    # Measured from an outcome that is nearly sure, nothing cancels.
    origin = basis.mdp.first_outcome[:-1].astype(np.int64)
    likely = np.flatnonzero(probability > 0.5)
    origin[pair[likely]] = likely
    deviation = table - table[origin][pair]
    deviation[np.abs(deviation) <= noise + noise[origin][pair]] = 0.0
    deviation -= sums_by(pair, probability * deviation)[pair]
    return np.divide(deviation, 1 - probability, out=np.zeros(len(pair)), where=probability < 1)


def _states_that_matter(basis: Basis, pair: Integers, swing: Floats) -> Integers:
    """Return as many states as time allows, from that whose numbers swing the start value most."""
    system = basis.system
    importance = sums_by(system.owner[pair], np.abs(swing), system.size)
    order = np.argsort(-importance, kind="stable")
    states = order[(system.live & ~basis.dead & ~basis.idle)[order]]
    most = MOST_RATIOS / len(system.reward)
    if system.size > LARGEST_INVERSE:
        most = min(most, MOST_SOLVED_OUTCOMES / system.outcomes)
    return states[: max(int(most), FEWEST_STATES)]


def _columns(basis: Basis, states: Integers) -> Iterator[tuple[Integers, Floats]]:
    """Yield blocks of states, each with (states, block) the visits to them before a stop."""
    size = basis.system.size
    inverse = _inverse(basis) if size <= LARGEST_INVERSE and len(states) > 1 else None
    width = math.ceil(BLOCK / max(len(basis.system.reward), size))
    for begin in range(0, len(states), width):
        block = states[begin : begin + width]
        if inverse is None:
            bonuses = (np.arange(size) == s for s in block)
            yield block, np.column_stack([basis.total(one.astype(np.float64)) for one in bonuses])
        else:
            yield block, np.ascontiguousarray(inverse[:, block])


def _inverse(basis: Basis) -> Floats:
    """Return ``N``, with columns of 0 for the stops."""
    discount = basis.system.discount
    matrix = -discount * matrix_of(basis.until_stop, basis.system.size).toarray()
    np.fill_diagonal(matrix, 0.0)
    # Summing the ways out keeps a rare one from cancelling.
    np.fill_diagonal(matrix, np.where(basis.stops, 1.0, 1 - discount - matrix.sum(axis=1)))
    # The transpose is dominant by columns, so it needs no pivoting and its zeros stay exact.
    factors = linalg.lu_factor(matrix.T, overwrite_a=True)
    sides = np.diag((~basis.stops).astype(np.float64))
    return np.asarray(linalg.lu_solve(factors, sides, trans=1, overwrite_b=True))


def _shifts(basis: Basis, states: Integers) -> tuple[End, End, Floats]:
    """Return how far each pair's reward may fall and rise, and (outcomes,) ``γ N[s', s]``."""
    system = basis.system
    pairs = np.arange(len(system.reward))
    down = End(np.full(len(pairs), -np.inf), np.full(len(pairs), NO_RIVAL))
    up = End(basis.slack.copy(), np.where(basis.doomed, NO_RIVAL, pairs))
    idling = basis.choice[basis.idle]
    for end in down, up:
        end.limit[basis.taken | basis.dead[system.owner]] = np.nan
        end.rival[basis.taken] = NO_RIVAL
        end.limit[idling] = 0.0
        end.rival[idling] = ENDLESS

    test = _RatioTest(basis)
    feedback = np.zeros(system.outcomes)
    for block, visits in _columns(basis, states):
        own = basis.choice[block]
        # Under average reward, a bonus also raises the gain, which each step then gives back.
        given_back = np.outer(basis.steps, basis.shares[block])
        effects = visits - given_back
        for end, found in zip((down, up), test.ends(block, effects, visits + given_back)):
            end.limit[own] = found.limit
            end.rival[own] = found.rival
        for pair, effect in zip(own.tolist(), effects.T):
            row = slice(system.first_outcome[pair], system.first_outcome[pair + 1])
            feedback[row] = system.discount * effect[system.next_state[row]]
            test.mind_free_loops(pair, effect, down)
    return down, up, feedback


class _RatioTest:
    """Finds the first of the pairs not taken whose slack a change of reward uses up."""

    def __init__(self, basis: Basis) -> None:
        system = basis.system
        self.basis = basis
        self.owner = system.owner
        self.rivals = np.flatnonzero(~basis.taken & ~basis.doomed)
        self.slack = basis.slack[self.rivals, None]
        self.noise = np.where(self.slack == 0, TIE, ROUNDING)
        self.onward = system.discount * matrix_of(system, system.size)[self.rivals]
        if self.onward.nnz > DENSE * len(self.rivals) * system.size:
            self.onward = self.onward.toarray()
        self.free = basis.free_loops()

    def ends(self, block: Integers, effects: Floats, sizes: Floats) -> Iterator[End]:
        """Yield the least and greatest shifts, given (states, block) their effects on values."""
        if not len(self.rivals):
            for endless in -np.inf, np.inf:
                yield End(np.full(len(block), endless), np.full(len(block), NO_RIVAL))
            return
        owner = self.owner[self.rivals]
        shares = self.basis.shares[block]
        slope = (shares + effects)[owner] - self.onward @ effects
        # Where a slope is near 0 its two sides are alike, so one of them gives its size.
        is_real = np.abs(slope) > self.noise * (2 * (shares + sizes) + NEGLIGIBLE / TIE)[owner]
        with np.errstate(divide="ignore", invalid="ignore"):
            rate = np.where(is_real, slope / self.slack, 0.0)  # the share of the slack added
            for direction, first in (-1, rate.argmax(axis=0)), (1, rate.argmin(axis=0)):
                used = -direction * rate[first, np.arange(len(block))]
                limit = direction * np.where(used > 0, 1 / used, np.inf)
                yield End(limit, np.where(used > 0, self.rivals[first], NO_RIVAL))

    def mind_free_loops(self, pair: int, effect: Floats, down: End) -> None:
        """Cut a reward's fall where a value reaches 0, if staying in a free loop is then better."""
        if not self.free.any():
            return
        limit, rival = self._first_to_stay(self.free, effect)
        if limit > down.limit[pair] and self.free[pair]:  # which the change makes no longer free
            limit, rival = self._first_to_stay(self.basis.free_loops(without=pair), effect)
        if limit > down.limit[pair]:
            down.limit[pair] = limit
            down.rival[pair] = rival

    def _first_to_stay(self, free: Flags, effect: Floats) -> tuple[float, int]:
        rivals = np.flatnonzero(free & ~self.basis.taken & (effect[self.owner] > NEGLIGIBLE))
        if not len(rivals):
            return -np.inf, NO_RIVAL
        states = self.owner[rivals]
        limits = -np.maximum(self.basis.values[states], 0.0) / effect[states]
        return float(limits.max()), int(rivals[limits.argmax()])


def _probability_end(
    basis: Basis, direction: int, worth: Floats, contrast: Floats, down: End, up: End
) -> End:
    """Return how far each probability may move one way: ``ε = δ / (d + δ c)``, within 0 and 1."""
    pair = basis.pair_of
    raises = direction * worth > 0
    shift = np.where(raises, up.limit[pair], down.limit[pair])
    rival = np.where(raises, up.rival[pair], down.rival[pair])
    with np.errstate(divide="ignore", invalid="ignore"):
        denominator = worth + shift * contrast
        limit = basis.mdp.probability + shift / denominator
        is_reached = (denominator * worth > 0) & (limit >= 0) & (limit <= 1)
    limit = np.where(is_reached, limit, float(direction > 0))
    limit[np.isnan(shift)] = np.nan
    return End(limit, np.where(is_reached, rival, NO_RIVAL))
