"""What is known of the policy that made a log: its probabilities, and what it never did."""

import functools
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from tabrl._core.arrays import Flags, Floats
from tabrl.errors import InputError
from tabrl.model.log import Log
from tabrl.model.policy import Policy
from tabrl.offline.empirical_model import ratio
from tabrl.offline.policies import Target

type BehaviorSource = Literal["log", "policy", "counts"]

ROUNDED = 0.02  # how far typed probabilities may be off, as 0.33 is from a third, twice over
SAME_PROBABILITY = 1e-4  # the relative difference that printing five digits can make
REFUTING = 6.0  # standard errors, which chance does not reach among millions of pairs
RULE_OF_THREE = 3.0  # what n rows never show has a chance below 3/n, with 95% confidence
FALSE_SHORTFALL = 0.01  # the chance of taking some action for excluded in rows where it was not


@dataclass(frozen=True)
class Behavior:
    log: Log
    source: BehaviorSource
    probability: Floats  # (rows,) of the action taken
    policy: Policy | None = None  # if it is known beyond the rows
    complete: Flags | None = None  # (states,) what `excludes_the_rest` says, if that is known
    refuted: str | None = None  # why counts stand in for the probabilities that were given

    @classmethod
    def counted(cls, log: Log) -> Self:
        return cls(log, "counts", log.frequencies[log.pair])

    @classmethod
    def logged(cls, log: Log) -> Self:
        if log.behavior_prob is None:
            return cls.counted(log)
        return cls(log, "log", log.behavior_prob)

    @classmethod
    def given(cls, log: Log, policy: Policy) -> Self:
        weights = Target.of(policy, log, "behavior").weights
        if not weights.all():
            state, action = log.pairs.label(int(weights.argmin()))
            raise InputError(
                f"The log shows {action!r} in state {state!r}, which behavior never takes, so it "
                "did not make this log.",
            )
        return cls(log, "policy", weights[log.pair], policy)

    def checked(self) -> Self:
        """Return these probabilities or, if the actions in the log refute them, the counts.

        An action cannot be more frequent than its probabilities allow. It can be less so where the
        policy changed, since it may have been excluded for a time.
        """
        pairs = self.log.pairs
        surplus = self._implied_rows - self._state_rows
        misfit = np.where(self.changes[pairs.state], surplus, abs(surplus))
        tolerance = REFUTING * np.sqrt(self._implied_variance) + ROUNDED * self._state_rows
        excess = misfit - tolerance - RULE_OF_THREE
        if excess.max() <= 0:
            return self
        if self.source == "counts":  # they were pooled over steps that differ
            return self.counted(self.log)
        state, action = pairs.label(int(excess.argmax()))
        share = self.log.frequencies[excess.argmax()]
        reason = f"{action!r} makes up {share:.1%} of the actions in state {state!r}"
        return replace(self.counted(self.log), refuted=reason)

    @functools.cached_property
    def least(self) -> Floats:
        """(pairs,) the least probability among each pair's rows."""
        least = np.ones(len(self.log.pairs))
        np.minimum.at(least, self.log.pair, self.probability)
        return least

    @functools.cached_property
    def changes(self) -> Flags:
        """(states,) whether no one set of probabilities fits all rows of a state."""
        log = self.log
        if self.source != "log":
            return np.zeros(len(log.states), np.bool_)
        mean = np.bincount(log.pair, self.probability) / log.visits
        varies = log.pairs.total(mean > self.least * (1 + SAME_PROBABILITY)) > 0
        return varies | (log.pairs.total(mean) > 1 + ROUNDED * log.pairs.counts / 2)

    def as_shown(self, rows: Flags) -> Floats:
        """Return (pairs,) the policy as far as some rows show it, and else as all rows do.

        A policy that changed becomes a blend. One that was given keeps its other actions.
        """
        if self.source == "policy":
            return self.least
        log = self.log
        pairs = log.pairs
        visits = np.bincount(log.pair[rows], minlength=len(pairs))
        visits = np.where(pairs.total(visits)[pairs.state] > 0, visits, log.visits)
        by_counts = self.changes[pairs.state] | (self.source == "counts")
        weights = np.where(by_counts, visits, self.least * (visits > 0))
        return np.asarray(weights / pairs.total(weights)[pairs.state])

    @functools.cached_property
    def withheld(self) -> Floats:
        """(pairs,) the share of its state's rows in which a logged action was excluded."""
        log = self.log
        pairs = log.pairs
        if not self.changes.any():
            return np.zeros(len(pairs))
        # Exclusions show as a shortfall, in one pair or over all pairs of an action.
        changing = self.changes[pairs.state]
        shortfall = ((1 - ROUNDED) * self._state_rows - self._implied_rows) * changing
        variance = self._implied_variance * changing
        by_action = _exceeds_chance(
            np.bincount(pairs.action, shortfall),
            np.bincount(pairs.action, variance),
        )
        is_short = _exceeds_chance(shortfall, variance) | (by_action[pairs.action] & changing)
        estimated = (self._state_rows - self._implied_rows) * is_short
        return np.asarray(np.maximum(self.forced_out, estimated / self._state_rows))

    @functools.cached_property
    def forced_out(self) -> Floats:
        """(pairs,) the share of its state's rows in which another action was certain."""
        pairs = self.log.pairs
        certain = np.bincount(self.log.pair, self.probability == 1)
        return np.asarray((pairs.total(certain)[pairs.state] - certain) / self._state_rows)

    @functools.cached_property
    def room(self) -> Floats:
        """(states,) the most probability that is left for the actions that the log lacks."""
        return np.maximum(1 - self.log.pairs.total(self.least), 0)

    def excludes_the_rest(self) -> Flags:
        """Return (states,) whether the actions that the log lacks were excluded, or merely rare.

        They count as excluded if they would have to be rarer than any action that it shows.
        """
        log = self.log
        if self.complete is not None:
            return self.complete
        if self.source == "policy":
            return log.pairs.live
        if self.source == "log" and not self.changes.any():
            return self.room < self.least.min() / 2
        at_most = ratio(np.full(len(log.states), RULE_OF_THREE), log.pairs.total(log.visits))
        by_counts = at_most < min(log.frequencies.min(), 0.5)
        if self.source == "counts":
            return by_counts
        return by_counts | (log.pairs.reduce(np.minimum, self.least) == 1)

    @functools.cached_property
    def _state_rows(self) -> Floats:
        """(pairs,) the number of rows in each pair's state."""
        pairs = self.log.pairs
        return pairs.total(self.log.visits)[pairs.state]

    @functools.cached_property
    def _implied_rows(self) -> Floats:
        """(pairs,) Σ 1/b, which estimates the rows in which the action could have been taken."""
        return np.bincount(self.log.pair, 1 / self.probability).astype(np.float64)

    @functools.cached_property
    def _implied_variance(self) -> Floats:
        implied = self._implied_rows
        if_always_possible = self._state_rows * (implied / self.log.visits - 1)
        as_logged = np.bincount(self.log.pair, self.probability**-2) - implied
        return np.asarray(np.maximum(as_logged, if_always_possible).clip(min=0))


def _exceeds_chance(shortfall: NDArray[np.number], variance: NDArray[np.number]) -> Flags:
    z = -special.ndtri(FALSE_SHORTFALL / 2 / len(shortfall))
    return np.asarray(shortfall > z * np.sqrt(variance))
