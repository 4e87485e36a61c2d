"""What a policy does that the log cannot speak for, and how far that could move its value.

An action that the log lacks in a state is of one of three kinds:

- *missing by chance*: the logging policy could have taken it, and the ratios π/b make up for it on
  average;
- *unknown*: it may be merely rare, so it is allowed any value that the logged rewards can make;
- *excluded*: the logging policy never took it, perhaps for a good reason. Nothing in the log bounds
  its value.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from tabrl._core.arrays import Floats
from tabrl.model.log import Log
from tabrl.offline.behavior import Behavior
from tabrl.offline.doubly_robust import Fit
from tabrl.offline.empirical_model import ratio
from tabrl.offline.folds import Folds
from tabrl.offline.interval import Interval
from tabrl.offline.policies import Target

# Standard errors by which absent pairs must outweigh what chance explains. On ICU-Sepsis, chance
# alone passes it in under 1% of logs.
TOO_MANY_MISSING = 3.0
# Visits in an episode, past which one missing pair is too much for an average to make up for. Those
# of ICU-Sepsis and blackjack stay below.
DECISIVE_VISITS = 0.1
NEGLIGIBLE_SHARE = 1e-9  # of episodes, which the rounding of a solve could account for


@dataclass(frozen=True)
class Unsupported:
    """The parts of a target's probabilities that the log does not support."""

    unknown: Floats  # (untried,)
    excluded: Floats  # (untried,)
    withheld: Floats  # (pairs,) logged, but excluded in some of the rows of their state

    @classmethod
    def of(cls, target: Target, behavior: Behavior, visits: Floats, rho: Floats) -> Self:
        untried = target.untried
        withheld = target.weights * behavior.withheld
        doubtful = untried.probability
        if not len(doubtful):
            return cls(doubtful, doubtful, withheld)
        if behavior.policy is not None:
            doubtful = doubtful * ~target.untried_taken_by(behavior.policy, behavior.log)

        excluded = doubtful * behavior.excludes_the_rest()[untried.state]
        if _too_many_missing(target, behavior, visits, doubtful - excluded):
            excluded = doubtful
        unknown = doubtful - excluded
        if behavior.source == "log":
            # The room that logged probabilities leave explains as much as the largest ratio allows.
            explained = behavior.room * max(float(rho.max()), 1.0) * (1 + 1e-9)
            unknown *= 1 - np.minimum(ratio(explained, target.unseen), 1)[untried.state]
        by_chance = untried.probability - excluded - unknown
        is_decisive = visits[untried.state] * by_chance > DECISIVE_VISITS
        return cls(unknown + by_chance * is_decisive, excluded, withheld)


def _too_many_missing(target: Target, behavior: Behavior, visits: Floats, mass: Floats) -> bool:
    """Chance hides about as much as lies on the pairs that were seen once (Good and Turing)."""
    log = behavior.log
    missing = visits[target.untried.state] * mass
    per_row = ratio(visits, log.pairs.total(log.visits))[log.pairs.state]
    seen_once = (per_row * target.weights * (1 / behavior.least - 1))[log.visits == 1]
    standard_error = math.sqrt(missing @ missing + seen_once @ seen_once)
    return bool(missing.sum() - seen_once.sum() > TOO_MANY_MISSING * standard_error)


@dataclass(frozen=True)
class Exposure:
    """The part of a policy's value that lies beyond its first step of some unsupported kind."""

    share: float = 0.0  # the discounted chance that an episode takes such a step
    standard_error: float = 0.0  # of that share
    typical: float = 0.0  # the value that the estimate assumes from there on

    def at_most(self, quantile: float) -> float:
        return min(self.share + quantile * self.standard_error, 1.0)

    def bounds(self, value_range: Interval, quantile: float) -> tuple[float, float]:
        """Return the most that it could take from the estimate, and the most that it could add."""
        if not self.share:
            return 0.0, 0.0
        low, high = value_range
        share = self.at_most(quantile)
        return share * max(self.typical - low, 0.0), share * max(high - self.typical, 0.0)


def exposures(
    folds: Folds,
    fit: Fit,
    target: Target,
    unsupported: Unsupported,
    weight: Floats,
) -> tuple[Exposure, Exposure]:
    """Return a policy's exposure to excluded actions, and to unknown actions and states."""
    pairs = folds.log.pairs
    moving = ~fit.model.stuck
    excluded = target.per_state(unsupported.excluded) * moving
    unknown = target.per_state(unsupported.unknown) * moving
    withheld = pairs.total(unsupported.withheld) * moving
    if fit.visits @ (excluded + unknown + withheld + fit.lost) < NEGLIGIBLE_SHARE:
        return Exposure(), Exposure()

    supported = fit.model.chain(
        target.weights - unsupported.withheld,
        target.unseen - excluded - unknown,
    )
    visits = supported.visits(folds.start)
    q, pool = fit.model.backup(fit.values)
    # Uneven weights leave fewer effective episodes to count the share by.
    effective_units = folds.units / max(float(weight @ weight / (weight.sum() or 1.0)), 1.0)

    def exposure(mass: Floats, value_times_mass: Floats) -> Exposure:
        expected = float(visits @ mass)
        if expected < NEGLIGIBLE_SHARE:
            return Exposure()
        share = min(expected, 1.0)
        standard_error = math.sqrt(share * (1 - share) / effective_units)
        return Exposure(share, standard_error, float(visits @ value_times_mass) / expected)

    withheld_value = pairs.total(unsupported.withheld * q) * moving
    return (
        exposure(excluded + withheld, excluded * pool + withheld_value),
        exposure(unknown + fit.lost, unknown * pool + fit.lost * fit.values),
    )


def possible_values(log: Log, discount: float) -> Interval:
    """Return the worst and best return that the logged rewards can make, widened to include 0.

    A log without any reward says nothing of their size.
    """
    if not log.reward.any():
        return -math.inf, math.inf
    steps = _most_steps(log, discount)
    span = steps if discount == 1 else (1 - discount**steps) / (1 - discount)

    def best(reward: Floats) -> float:
        last = float(reward.max(where=log.terminated, initial=0.0))
        other = float(reward.max(where=~log.terminated, initial=0.0))
        return max(last, other * span + discount**steps * last)

    return 0.0 - best(-log.reward), best(log.reward)


def _most_steps(log: Log, discount: float) -> float:
    if log.horizon is not None:
        return log.horizon
    if discount < 1 and (log.first_row is None or log.truncated.any()):
        return math.inf
    if log.first_row is None:  # the longest of geometric lengths
        return math.log(len(log) + 1) * len(log) / max(int(log.terminated.sum()), 1)
    return float(np.diff(log.first_row).max())
