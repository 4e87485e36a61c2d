"""A log, cut into the units that count as independent, and dealt into folds."""

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from tabrl._core.arrays import Floats, Integers, frozen, ranges_of
from tabrl._core.resources import in_threads
from tabrl.model.log import Log
from tabrl.offline.empirical_model import TransitionCounts

FOLDS = 4  # each model then sees three quarters of the log, for five solves in all
FEWEST_EPISODES = 8  # fewer, if cut, give no useful spread, so that the rows stand in for them
THREADED = 100_000  # rows from which threads save more than they cost


@dataclass(frozen=True)
class Folds:
    log: Log
    discount: float
    first_row: Integers  # (units + 1,) the episodes, or else single rows
    by_row: bool
    start: Floats  # (states,)
    start_is_sampled: bool  # each unit's first state is a draw from `start`
    members: list[Integers]  # the units of each fold, in rising order

    @classmethod
    def of(
        cls,
        log: Log,
        discount: float,
        start: Floats | None,
        count: int = FOLDS,
        seed: int | None = None,
    ) -> Self:
        """Deal the units in turn or, given a seed, at random."""
        first_row = log.first_row
        if first_row is None or (len(first_row) <= FEWEST_EPISODES and log.truncated.any()):
            first_row = np.arange(len(log) + 1)
        by_row = first_row is not log.first_row
        order = np.arange(len(first_row) - 1)
        if seed is not None:
            np.random.default_rng(seed).shuffle(order)
        return cls(
            log,
            discount,
            frozen(first_row),
            by_row,
            start=log.start if start is None else start,
            start_is_sampled=start is None and not by_row,
            members=[np.sort(order[k::count]) for k in range(count)],
        )

    @property
    def units(self) -> int:
        return len(self.first_row) - 1

    def rows(self, k: int) -> Integers:
        units = self.members[k]
        return ranges_of(self.first_row[units + 1] - self.first_row[units], self.first_row[units])

    def each[T](self, work: Callable[[int], T]) -> list[T]:
        """Do some work for each fold, side by side if the log is large."""
        return in_threads(work, range(len(self.members)), worth_it=len(self.log) > THREADED)

    @functools.cached_property
    def counts(self) -> list[TransitionCounts]:
        return self.each(lambda k: TransitionCounts.of(self.log, self.rows(k)))

    @functools.cached_property
    def total(self) -> TransitionCounts:
        return functools.reduce(operator.add, self.counts)

    @functools.cached_property
    def others(self) -> list[TransitionCounts]:
        """For each fold, the counts of all other folds."""
        total = self.total
        return self.each(lambda k: total - self.counts[k])

    def per_unit(self, per_row: Floats) -> Floats:
        return np.asarray(np.add.reduceat(per_row, self.first_row[:-1]))

    def returns(self, reward: Floats) -> Floats:
        """Return each episode's discounted sum of some (rows,) rewards."""
        if self.discount == 1:
            return self.per_unit(reward)
        powers = self.discount ** np.arange(self.log.step.max() + 1)
        return self.per_unit(reward * powers[self.log.step])
