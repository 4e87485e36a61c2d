"""Where a chain spends its time in the long run."""

from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import Flags, Floats, Indices, sums_by
from tabrl.planning.bellman.operator import swept
from tabrl.planning.chains import stopped
from tabrl.planning.graph.scc import closed_states, components_of, digraph_of
from tabrl.planning.linear.matrices import chain_of, matrix_of
from tabrl.planning.linear.solve import values_of
from tabrl.planning.rounding import Tolerance
from tabrl.planning.sparse import MarkovRewardProcess

RESIDUAL = 1e-13  # of each linear solve, relative to each value and to the largest reward
SETTLING_STEPS = 1e6  # over which visits are counted to find a frequent state
SEARCHES = 3  # for a frequent state, each from the place that is slowest to reach the last


def solved(chain: MarkovRewardProcess) -> Floats:
    """Return a chain's values, to a residual near rounding."""
    return values_of(
        chain, Tolerance(RESIDUAL / 10, RESIDUAL**2 * float(np.abs(chain.reward).max()))
    )


def flow(chain: MarkovRewardProcess, start: Floats, stops: Flags) -> Floats:
    """Return the visits from a start until one of the stops: the values of the reversed chain."""
    backward = chain_of(matrix_of(stopped(chain, stops), chain.size).T, start, chain.discount)
    return np.maximum(
        values_of(backward, Tolerance(RESIDUAL, RESIDUAL * float(start.max())))[:-1], 0.0
    )


class RecurrentClasses(NamedTuple):
    """A chain's closed classes, each cut into cycles by the visits to one frequent state."""

    chain: MarkovRewardProcess
    closed: Flags  # (states,) whether each is in a class
    label: Indices  # (states,) equal within each class
    home: Flags  # (states,)
    period: Floats  # (states,) at a home, the expected steps between two visits

    def mean(self, reward: Floats) -> Floats:
        """Return (states,) the reward per step in each state's class, and 0 outside the classes."""
        per_step = (
            _per_cycle(self.chain, self.closed, self.home, reward)[self.home]
            / self.period[self.home]
        )
        return sums_by(self.label[self.home], per_step, self.chain.size)[self.label]

    def shares(self) -> Floats:
        """Return (states,) each class's stationary distribution."""
        if not self.closed.any():
            return np.zeros(self.chain.size)
        after_home = matrix_of(self.chain, self.chain.size).T @ self.home.astype(np.float64)
        visits = flow(self.chain, after_home, self.home | ~self.closed)
        totals = np.bincount(self.label, visits)[self.label]
        return np.divide(visits, totals, out=np.zeros(len(visits)), where=self.closed)


def recurrent_classes(chain: MarkovRewardProcess) -> RecurrentClasses:
    graph = digraph_of(chain)
    components = components_of(graph)
    closed = closed_states(graph, components)
    label = components.label
    home = closed & (components.sizes == 1)[label]
    period = home.astype(np.float64)
    start = closed
    for _ in range(SEARCHES * (home != closed).any()):
        visits = flow(
            chain._replace(discount=1 - 1 / SETTLING_STEPS), start.astype(np.float64), ~closed
        )
        home = closed & first_of_greatest(visits, label)
        steps = _until_home(chain, closed, home, np.ones(chain.size))
        period = 1 + swept(chain.with_rewards(np.zeros(chain.size)), steps)
        is_rare = np.isin(label, label[home & (period > SETTLING_STEPS * chain.size)])
        if not is_rare.any():
            break
        start = np.where(is_rare, first_of_greatest(steps, label), home)
    return RecurrentClasses(chain, closed, label, home, period)


def first_of_greatest(table: Floats, label: Indices) -> Flags:
    """Return which entries are the first of the greatest with their label."""
    ranked = np.lexsort((-table, label))
    is_first = np.zeros(len(table), np.bool_)
    is_first[ranked[np.append(True, np.diff(label[ranked]) != 0)]] = True
    return is_first


def _until_home(chain: MarkovRewardProcess, closed: Flags, home: Flags, reward: Floats) -> Floats:
    on_the_way = closed & ~home
    return solved(stopped(chain, ~on_the_way).with_rewards(reward * on_the_way))


def _per_cycle(chain: MarkovRewardProcess, closed: Flags, home: Flags, reward: Floats) -> Floats:
    return swept(chain.with_rewards(reward), _until_home(chain, closed, home, reward))
