"""The model that some logged rows suggest."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph

from tabrl._core.arrays import Flags, Floats, Integers
from tabrl.model.log import Log
from tabrl.model.pairs import Pairs
from tabrl.offline.chains import Chain

# Visits' worth of stopping in each state. It gives a value to a loop whose way out is not in the
# rows, and is too small to move any other.
LEAK = 1e-6


@dataclass(frozen=True)
class TransitionCounts:
    """What some rows of a log add up to."""

    pairs: Pairs
    visits: Floats  # (pairs,)
    reward: Floats  # (pairs,) summed
    moves: sparse.csr_array  # (pairs, states) the rows that go on; the other visits ended

    @classmethod
    def of(cls, log: Log, rows: Integers, weight: Floats | None = None) -> Self:
        """Add up some rows, each counted once or by its ``weight``."""
        if weight is None:
            weight = np.ones(len(rows))
        size = len(log.pairs)
        pair = log.pair[rows].view(np.int32)
        goes_on = ~log.terminated[rows]
        next_state = log.next_state[rows].view(np.int32)
        entries = (weight[goes_on], (pair[goes_on], next_state[goes_on]))
        return cls(
            log.pairs,
            visits=np.bincount(pair, weight, size).astype(np.float64),
            reward=np.bincount(pair, weight * log.reward[rows], size).astype(np.float64),
            moves=sparse.csr_array(entries, shape=(size, len(log.states))),
        )

    def __add__(self, other: TransitionCounts) -> TransitionCounts:
        visits = self.visits + other.visits
        reward = self.reward + other.reward
        return TransitionCounts(self.pairs, visits, reward, self.moves + other.moves)

    def __sub__(self, other: TransitionCounts) -> TransitionCounts:
        visits = self.visits - other.visits
        reward = self.reward - other.reward
        return TransitionCounts(self.pairs, visits, reward, self.moves - other.moves)

    def typical_value(self, discount: float) -> float:
        """Return the value of a state that pays and ends like the average row."""
        stopping = self.visits.sum() - discount * self.moves.sum()
        if stopping <= 1e-12 * self.visits.sum():
            return 0.0
        return float(self.reward.sum() / stopping)


@dataclass(frozen=True)
class ShrunkModel:
    """Counts read as a model.

    Each pair is blended with ``shrinkage`` visits' worth of its state's pooled outcomes, so an
    action never seen acts like the pool. The pool holds ``leak`` visits' worth of stopping with the
    value ``fallback``, which is all that it holds in a state without rows or a ``stuck`` one.
    """

    counts: TransitionCounts
    discount: float
    fallback: Floats  # (states,)
    stuck: Flags  # (states,)
    shrinkage: float = 0.0
    leak: float = 0.0

    @classmethod
    def of(cls, counts: TransitionCounts, discount: float) -> Self:
        """Return the model of plain counts, in which a state without rows has a typical value."""
        fallback = np.full(len(counts.pairs.states), counts.typical_value(discount))
        return cls(counts, discount, fallback, stuck=~counts.pairs.live)

    def chain(self, weights: Floats, unseen: Floats | float = 0.0) -> Chain:
        """Follow a policy with (pairs,) ``weights``, and (states,) ``unseen`` on other actions."""
        counts = self.counts
        pairs = counts.pairs
        blended = counts.visits + self.shrinkage
        on_pool = pairs.total(weights * (1 - ratio(counts.visits, blended))) + unseen
        per_pooled_row = ratio(on_pool, pairs.total(counts.visits) + self.leak)
        per_row = ratio(weights, blended) + per_pooled_row[pairs.state]
        per_row *= ~self.stuck[pairs.state]

        stops = pairs.total(weights) + unseen - pairs.total(per_row * counts.visits)
        stops[self.stuck] = 1.0
        reward = pairs.total(per_row * counts.reward) + stops * self.fallback
        columns = np.arange(len(pairs), dtype=np.int32)
        entries = (self.discount * per_row, columns, pairs.first.astype(np.int32))
        taken = sparse.csr_array(entries, shape=(len(pairs.states), len(pairs)))
        taken.eliminate_zeros()
        return Chain(taken @ counts.moves, reward)

    def backup(self, values: Floats) -> tuple[Floats, Floats]:
        """Return the (pairs,) value of each action, and the (states,) value of each pool."""
        counts = self.counts
        pairs = counts.pairs
        total = counts.reward + self.discount * (counts.moves @ values)
        above_fallback = pairs.total(total - counts.visits * self.fallback[pairs.state])
        pool = self.fallback + ratio(above_fallback, pairs.total(counts.visits) + self.leak)
        above_pool = total - counts.visits * pool[pairs.state]
        return pool[pairs.state] + ratio(above_pool, counts.visits + self.shrinkage), pool

    def loops(self, weights: Floats, unseen: Floats) -> ClosedClasses:
        """Find the groups of states that a policy never leaves."""
        counts = self.counts
        pairs = counts.pairs
        chain = self.chain(weights, unseen)
        groups, group = csgraph.connected_components(chain.onward, connection="strong")
        owner = group[pairs.state]
        origin = np.repeat(np.arange(len(pairs)), np.diff(counts.moves.indptr))
        is_inward = owner[origin] == group[counts.moves.indices]
        stays = np.bincount(origin, counts.moves.data * is_inward, len(pairs))

        taken = (weights > 0) | (unseen[pairs.state] > 0)
        rows = np.bincount(owner, counts.visits * taken, groups)
        closed = np.bincount(owner, stays * taken, groups) >= rows * (1 - 1e-12)
        other_rows = np.bincount(owner, counts.visits * ~taken, groups)
        others_staying = np.bincount(owner, stays * ~taken, groups)
        stay_rate = (others_staying + 1) / (other_rows + 2)
        p_value = np.where(other_rows > others_staying, stay_rate**rows, 0.0)
        return ClosedClasses(chain, taken, closed[group], (rows * closed)[group], p_value[group])


@dataclass(frozen=True)
class ClosedClasses:
    """The groups of states that a policy's rows never leave."""

    chain: Chain
    taken: Flags  # (pairs,) the policy follows this pair's rows
    inside: Flags  # (states,) in a group that those rows never leave
    rows: Floats  # (states,) how many such rows the group has; 0 outside
    p_value: Floats  # (states,) that all would stay, if they left as readily as its other rows


def ratio(above: NDArray[np.number], below: NDArray[np.number]) -> Floats:
    """Divide, with 0 where there is nothing to divide by."""
    return np.divide(above, below, out=np.zeros(len(below)), where=below > 0)
