"""A model's numbers in the orders that matter: by margin, by effect, and by need of data."""

import functools
from dataclasses import dataclass

import numpy as np

from tabrl._core.arrays import Flags, Floats, Integers, sums_by
from tabrl.model.mdp import MDP
from tabrl.model.policy import Policy
from tabrl.planning.sparse import NONE
from tabrl.uncertainty.basis import Basis
from tabrl.uncertainty.discount import Break, discount_range
from tabrl.uncertainty.draws import Draws
from tabrl.uncertainty.ranges import NO_RIVAL, Numbers, numbers_of

type Interval = tuple[float, float]

TAILS = (0.025, 0.975)


@dataclass(frozen=True, eq=False)
class Rankings:
    """What a ``Sensitivity`` works out when it is first asked. None of it is stored."""

    mdp: MDP
    policy: Policy
    basis: Basis

    @functools.cached_property
    def numbers(self) -> Numbers:
        return numbers_of(self.basis)

    @functools.cached_property
    def discount_breaks(self) -> tuple[Break, Break]:
        system = self.basis.system
        choice = np.full(system.size, NONE, np.uint32)
        choice[system.live] = self.policy.taken
        return discount_range(system, choice)

    @functools.cached_property
    def margins(self) -> Floats:
        """The least change of each number that changes the advice, as a share of its scale."""
        numbers = self.numbers
        distance = np.full(len(numbers.value), np.inf)
        for end in numbers.low, numbers.high:
            to_end = np.where(end.rival == NO_RIVAL, np.inf, np.abs(end.limit - numbers.value))
            distance = np.minimum(distance, to_end)
        distance[np.isnan(numbers.low.limit)] = np.nan
        typical = np.abs(self.mdp.reward).mean() or 1.0  # stands in for a reward of 0
        return distance / np.where(numbers.scale == 0, typical, numbers.scale)

    @property
    def can_move(self) -> Flags:
        """Whether each number is anything but a probability of 1."""
        return np.append(np.ones(len(self.mdp.pairs), np.bool_), self.mdp.probability < 1)

    @functools.cached_property
    def by_margin(self) -> Integers:
        order = np.argsort(self.margins, kind="stable")
        return order[self.can_move[order]]

    @functools.cached_property
    def is_shown(self) -> Flags:
        """Whether each number is worth listing. In a row of two, the rarer stands for both."""
        mdp = self.mdp
        first = mdp.first_outcome[:-1][mdp.row_sizes == 2].astype(np.int64)
        likelier = first + (mdp.probability[first] <= mdp.probability[first + 1])
        is_shown = self.can_move
        is_shown[len(mdp.pairs) + likelier] = False
        return is_shown

    @functools.cached_property
    def by_swing(self) -> Integers:
        moving = np.flatnonzero(self.is_shown & (self.numbers.derivative != 0))
        return moving[np.argsort(-np.abs(self.numbers.swing[moving]), kind="stable")]

    @functools.cached_property
    def observations(self) -> Floats:
        assert self.mdp.counts is not None
        return sums_by(self.basis.pair_of, self.mdp.counts)

    def by_need(self, draws: Draws) -> Integers:
        """Rank pairs by the loss, and then the variance, that one more observation removes."""
        removed = 1 / (self.observations + 2)  # the share of a Dirichlet's variance
        order = np.lexsort((-removed * draws.variance, -removed * draws.loss))
        return order[(draws.loss + draws.variance)[order] > 0]

    def drawn(self, draws: Draws) -> Floats:
        if draws.baseline is None:
            return draws.advice
        return self.mdp.sign * (draws.advice - draws.baseline) + 0.0


def interval_of(drawn: Floats) -> Interval:
    """Return the middle 95% of some draws."""
    low, high = np.quantile(drawn, TAILS).tolist()
    return low, high
