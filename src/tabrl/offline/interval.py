"""How wide an interval is, and why. ``tests/offline/test_interval.py`` needs each term."""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from tabrl._core.arrays import Floats
from tabrl.model.log import Log

type Interval = tuple[float, float]
type Verdict = Literal["better", "worse", "cannot tell"]

# Rows' worth of its state's variance in each pair's, and of the log's in each state's. With three,
# the jackpot in the tests is covered in only 77% of logs.
POOLED_ROWS = 10.0
HEAVY = 2.0  # times the mean weight, from which a row counts as heavy
SURPRISES = 3  # an event that a log shows once may well be due this many times more
MOSTLY_FREE = 0.9  # of the rows; the rest allows for states whose free action is missing by chance
SOLVER_ERROR = 1e-7  # of the largest score; each linear solve is a thousand times as exact


@dataclass(frozen=True)
class ErrorBudget:
    """Why an interval is as wide as it is. Variances are those of the estimate."""

    quantile: float  # Student's, at the confidence asked for
    sampling_variance: float  # of the mean of the cross-fitted scores
    shrinkage_variance: float  # what the scores of the unshrunk model add to that
    shared_fit_variance: float  # the folds share their fits, so their errors agree in part
    rare_outcome_variance: float  # outcomes that the heaviest rows may all have missed
    solver_error: float
    unsupported_below: float = 0.0  # the most that steps without evidence could take off
    unsupported_above: float = 0.0  # and the most that they could add

    @property
    def half_width(self) -> float:
        """The error that sampling and rounding could make, either way."""
        variance = self.sampling_variance + self.shrinkage_variance
        variance += self.shared_fit_variance + self.rare_outcome_variance
        return self.quantile * math.sqrt(variance) + self.solver_error

    def around(self, estimate: float) -> Interval:
        """Return the interval of an estimate that has this budget."""
        low = estimate - self.half_width - self.unsupported_below
        high = estimate + self.half_width + self.unsupported_above
        return low, high

    def allowing(self, below: float, above: float) -> Self:
        """Return this budget with more allowed for steps without evidence."""
        return replace(
            self,
            unsupported_below=self.unsupported_below + below,
            unsupported_above=self.unsupported_above + above,
        )

    def negated(self) -> Self:
        """Return the budget of the estimate with its sign changed, as for costs."""
        return replace(
            self,
            unsupported_below=self.unsupported_above,
            unsupported_above=self.unsupported_below,
        )


def verdict_of(gain: Interval) -> Verdict:
    """Judge by the interval of a difference in which more is better."""
    if gain[0] > 0:
        return "better"
    if gain[1] < 0:
        return "worse"
    return "cannot tell"


def variance_of_mean(scores: Floats) -> float:
    if len(scores) < 2:
        return math.inf
    return float(scores.var(ddof=1)) / len(scores)


@dataclass(frozen=True)
class Noise:
    """The size of the residuals of a log."""

    log: Log
    squared: Floats  # (rows,)
    expected: Floats  # (pairs,) their mean, shrunk towards the state's and the whole log's
    surprise: float  # the square of the largest outcome that may be missing from any pair

    @classmethod
    def of(cls, log: Log, residual: Floats, unseen_outcome: float) -> Self:
        pairs = log.pairs
        squared = residual**2
        of_pair = np.bincount(log.pair, squared, len(pairs))
        of_state = pairs.total(of_pair) + POOLED_ROWS * squared.mean()
        of_state /= pairs.total(log.visits) + POOLED_ROWS
        expected = (of_pair + POOLED_ROWS * of_state[pairs.state]) / (log.visits + POOLED_ROWS)
        surprise = max(float(squared.max()), unseen_outcome**2)
        return cls(log, squared, expected, surprise)

    def kept_out(self, weight: Floats) -> float:
        """Return the variance, summed over rows, that luck may have kept out of the scores.

        A few heavy rows can all miss a rare outcome. They then look both better and steadier than
        they are. So each is charged at least the variance that is expected of its pair, scaled
        down as far as many such rows prove steadier than that. The largest residual counts a few
        more times as well, which matters only where it is rare.
        """
        squared_weight = weight**2
        if not squared_weight.any():
            return 0.0
        if math.isinf(self.surprise):
            return math.inf
        expected = self.expected[self.log.pair]
        due = self._steadiness(abs(weight), expected) * (squared_weight @ expected)
        shortfall = max(float(due - squared_weight @ self.squared), 0.0)
        return shortfall + SURPRISES * float(squared_weight.mean()) * self.surprise

    def _steadiness(self, weight: Floats, expected: Floats) -> float:
        """Return the share of their expected variance that the heavy rows show, at most 1."""
        heavy = np.flatnonzero(weight > HEAVY * weight.mean())
        if not (len(heavy) and self.surprise):
            return 1.0
        weight = weight[heavy]
        unseen = SURPRISES * self.surprise * (weight @ weight) / weight.sum()
        shown = weight @ self.squared[heavy] + unseen
        return min(float(shown / (weight @ expected[heavy] + unseen)), 1.0)


def shows_only_fees(log: Log) -> bool:
    """Whether a log shows what actions cost, and nothing that they might be worth it for.

    That is so if no reward is positive or left to chance, and one action is free wherever there is
    a choice. Doing nothing then looks best whatever the truth, since the purchase or breakdown that
    the other actions are about is too rare to have come up.
    """
    if log.reward.max() != 0 or not log.reward.any():
        return False
    pairs = log.pairs
    fee = np.zeros(len(pairs))
    fee[log.pair] = log.reward
    if (fee[log.pair] != log.reward).any():
        return False
    has_choice = pairs.counts > 1
    is_free = np.bincount(pairs.action, fee != 0) == 0
    has_free_action = pairs.total(is_free[pairs.action]) > 0
    rows = pairs.total(log.visits)
    return bool(has_choice.any() and rows[has_free_action].sum() > MOSTLY_FREE * len(log))
