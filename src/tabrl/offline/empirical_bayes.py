"""What to believe of each action's value, given its rows and how the log's other actions fared.

The mean ``y`` of R + γ V(S') over a pair's ``n`` rows measures its value ``Q`` with noise:

    y ~ Normal(Q, σ² / n),    Q ~ Normal(μ + β · c · b, τ² · c²)

``μ`` is free in each state, ``c`` is the spread of the state's outcomes, and ``b`` is the logged
probability. ``β`` says how far the logging policy's preferences are right, and may be negative.
``τ`` says how much actions differ beyond that. Both are fitted to the whole log.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tabrl._core.arrays import Floats, Integers
from tabrl.model.log import Log
from tabrl.model.pairs import Pairs
from tabrl.offline.empirical_model import TransitionCounts, ratio
from tabrl.offline.interval import SURPRISES

# Rows' worth of the whole log's variance in each state's, and of the state's in each pair's. With
# good clinicians on ICU-Sepsis, 10 gained less, and 100 no more.
PRIOR_ROWS = 30.0
SLOPE_VARIANCE = 4.0  # of β before any data: wide, and only there for logs in which b never varies
FITTING_ROUNDS = 5  # of fitting β and τ in turn
FIRST_SPREAD = 0.1  # the τ² from which they start
LEAST_VARIANCE = 1e-12  # relative to the outcomes' spread, so that no precision is infinite


@dataclass(frozen=True)
class Sample:
    """Weighted rows, summed over those that share a pair, a next state and an ending."""

    counts: TransitionCounts  # in effective rows
    pair: Integers  # (outcomes,), as are the next four
    next_state: Integers
    goes_on: Floats  # 1, or 0 at an ending
    rows: Floats
    reward: Floats  # the mean
    reward_squares: Floats  # (pairs,) the rows' squared distances from those means, summed
    largest_square: float  # of those distances

    @classmethod
    def of(cls, log: Log, weight: Floats) -> Self:
        """Sum the rows of positive weight. A pair's weights are scaled to (Σ w)² / Σ w² rows."""
        size = len(log.pairs)
        scale = ratio(np.bincount(log.pair, weight, size), np.bincount(log.pair, weight**2, size))
        used = np.flatnonzero(weight)
        weight = weight[used] * scale[log.pair[used]]
        pair, next_state, terminated, outcome = log.outcomes
        outcome = outcome[used]
        rows = np.bincount(outcome, weight, len(pair)).astype(np.float64)
        reward = ratio(np.bincount(outcome, weight * log.reward[used], len(pair)), rows)
        squares = (log.reward[used] - reward[outcome]) ** 2
        seen = rows > 0
        return cls(
            TransitionCounts.of(log, used, weight),
            pair[seen],
            next_state[seen],
            np.where(terminated[seen], 0.0, 1.0),
            rows[seen],
            reward[seen],
            reward_squares=np.bincount(log.pair[used], weight * squares, size).astype(np.float64),
            largest_square=float(squares.max(initial=0.0)),
        )

    def measure(self, discounted_values: Floats) -> Measurements:
        """Back up some (states,) values through each pair's rows."""
        pairs = self.counts.pairs
        n = self.counts.visits
        outcome = self.reward + self.goes_on * discounted_values[self.next_state]
        mean = ratio(np.bincount(self.pair, self.rows * outcome, len(n)), n)
        squares = (outcome - mean[self.pair]) ** 2
        within = self.reward_squares + np.bincount(self.pair, self.rows * squares, len(n))
        freedom = np.maximum(n - 1, 0)

        state_rows = pairs.total(n)
        between = n * (mean - ratio(pairs.total(n * mean), state_rows)[pairs.state]) ** 2
        spread = _pooled(pairs.total(within + between), np.maximum(state_rows - 1, 0))
        spread += LEAST_VARIANCE * (np.mean(mean**2) or 1.0)

        # A rare, large outcome may be missing from any pair, as in `interval.Noise`.
        surprise = SURPRISES * max(self.largest_square, squares.max(initial=0.0)) / max(n.sum(), 1)
        noise = _pooled(pairs.total(within), pairs.total(freedom)) + surprise
        if not freedom.any():  # no pair is repeated, so all of the spread may be noise
            noise = spread
        noise = (noise + LEAST_VARIANCE * spread)[pairs.state]
        own_noise = (within + PRIOR_ROWS * noise) / (freedom + PRIOR_ROWS)
        return Measurements(
            pairs,
            n,
            mean,
            noise,
            excess_noise=np.maximum(own_noise / noise, 1),
            unbiased_error=ratio(within, n * freedom),
            spread=np.sqrt(spread)[pairs.state],
        )


def _pooled(squares: Floats, freedom: Floats) -> Floats:
    """Return each state's variance, shrunk towards that of all states."""
    overall = squares.sum() / max(freedom.sum(), 1)
    return np.asarray((squares + PRIOR_ROWS * overall) / (freedom + PRIOR_ROWS))


@dataclass(frozen=True)
class Measurements:
    """(pairs,) arrays. Noise is the state's, since a pair's own goes with its luck."""

    pairs: Pairs
    rows: Floats  # n
    mean: Floats  # y
    noise: Floats  # σ²
    excess_noise: Floats  # the factor by which the pair's own variance is larger, if it is
    unbiased_error: Floats  # the pair's own estimate of the variance of y; 0 with a single row
    spread: Floats  # c

    def centred(self, table: Floats, weight: Floats) -> Floats:
        """Subtract from a (pairs,) table its weighted mean in each state."""
        mean = ratio(self.pairs.total(weight * table), self.pairs.total(weight))
        return np.asarray(table - mean[self.pairs.state])

    def fit_spread(self, residual: Floats, precision: Floats, doubt: float) -> float:
        """Return τ²: the residuals' variance beyond their noise, less ``doubt`` standard errors."""
        weight = (precision * self.spread) ** 2 * (self.rows > 1)
        freedom = weight * (1 - ratio(weight, self.pairs.total(weight)[self.pairs.state]))
        if not freedom.any():
            return 0.0
        excess = weight @ self.centred(residual, weight) ** 2 - freedom @ self.unbiased_error
        by_noise = ratio(freedom * self.noise, self.rows)
        by_noise *= ratio(weight * self.noise, self.rows - 1)
        excess -= doubt * np.sqrt(2 * by_noise.sum())
        return max(float(excess / (freedom @ self.spread**2)), 0.0)


@dataclass(frozen=True)
class Posterior:
    """Each pair's value is ``mean``, plus independent errors in its own part, in μ and in β."""

    pairs: Pairs
    mean: Floats  # (pairs,)
    shrinkage: Floats  # (pairs,) the weight of the prior in `mean`
    share_of_state: Floats  # (pairs,) the weight of each y in its state's μ
    trend: Floats  # (pairs,) the part of `mean` that comes from β
    own_error: Floats  # (pairs,) standard deviations, as are the next two
    state_error: Floats  # (states,) of μ
    slope_error: Floats  # (pairs,) how far one standard deviation of β moves `mean`

    @classmethod
    def of(cls, seen: Measurements, logged: Floats, doubt: float) -> Self:
        pairs = seen.pairs
        tau_squared = FIRST_SPREAD
        for _ in range(FITTING_ROUNDS + 1):
            prior_variance = tau_squared * seen.spread**2
            precision = seen.rows / (seen.noise + seen.rows * prior_variance)
            x = seen.centred(logged * seen.spread, precision)
            y = seen.centred(seen.mean, precision)
            slope_precision = precision @ x**2 + 1 / SLOPE_VARIANCE
            slope = (precision * x) @ y / slope_precision
            residual = y - slope * x
            tau_squared = seen.fit_spread(residual, precision, doubt)

        shrinkage = seen.noise / (seen.noise + seen.rows * prior_variance)
        own_variance = shrinkage * prior_variance
        own_variance *= shrinkage + (1 - shrinkage) * seen.excess_noise
        state_precision = pairs.total(precision)
        return cls(
            pairs,
            mean=seen.mean - shrinkage * residual,
            shrinkage=shrinkage,
            share_of_state=ratio(precision, state_precision[pairs.state]),
            trend=shrinkage * slope * x,
            own_error=np.sqrt(own_variance),
            state_error=np.sqrt(ratio(np.ones(len(state_precision)), state_precision)),
            slope_error=shrinkage * x / np.sqrt(slope_precision),
        )

    def advantage(self, mix: Floats) -> tuple[Floats, Floats]:
        """Return the mean and standard deviation of each action's lead over a mix of actions."""
        pairs = self.pairs

        def lead(table: Floats) -> Floats:
            return np.asarray(table - pairs.total(mix * table)[pairs.state])

        own = self.own_error**2
        variance = own * (1 - 2 * mix) + pairs.total(mix**2 * own)[pairs.state]
        variance += (lead(self.shrinkage) * self.state_error[pairs.state]) ** 2
        variance += lead(self.slope_error) ** 2
        return lead(self.mean), np.sqrt(variance.clip(min=0))

    def errors_of(self, amounts: Floats) -> Floats:
        """Return how far each independent error moves ``amounts @ mean``."""
        of_states = self.pairs.total(amounts * self.shrinkage) * self.state_error
        return np.concatenate([amounts * self.own_error, of_states, [amounts @ self.slope_error]])
