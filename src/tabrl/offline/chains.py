"""The Markov chain that a policy follows in the model that some logged rows suggest. Everything stays sparse."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from tabrl.arrays import Flags, Floats, Integers
from tabrl.model.log import Log
from tabrl.model.pairs import Pairs
from tabrl.planning.linear.matrices import chain_of
from tabrl.planning.linear.solve import values_of
from tabrl.planning.rounding import Tolerance

TOLERANCE = 1e-10  # of each linear solve, relative to its largest reward


@dataclass(frozen=True)
class Tally:
    """What some rows of a log add up to."""

    pairs: Pairs
    visits: Floats  # (pairs,)
    reward: Floats  # (pairs,) summed
    moves: sparse.csr_array  # (pairs, states) the rows that go on to each state; the other visits ended

    @classmethod
    def of(cls, log: Log, rows: Integers | slice = slice(None)) -> Self:
        pair, goes_on, size = log.pair[rows].view(np.int32), ~log.terminated[rows], len(log.pairs)
        where = pair[goes_on], log.next_state[rows][goes_on].view(np.int32)
        moves = sparse.csr_array((np.ones(len(where[0])), where), shape=(size, len(log.states)))
        visits = np.bincount(pair, minlength=size).astype(np.float64)
        return cls(log.pairs, visits, np.bincount(pair, log.reward[rows], size).astype(np.float64), moves)

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.pairs, self.visits + other.visits, self.reward + other.reward, self.moves + other.moves)

    def __sub__(self, other: "Tally") -> "Tally":
        return Tally(self.pairs, self.visits - other.visits, self.reward - other.reward, self.moves - other.moves)

    def typical_value(self, discount: float) -> float:
        """Return the value of a state that pays and ends like the average row."""
        endless = self.visits.sum() - discount * self.moves.sum()
        return float(self.reward.sum() / endless) if endless > 0 else 0.0


@dataclass(frozen=True)
class Model:
    """A tally read as a model.

    Each pair is blended with ``shrinkage`` visits' worth of its state's pooled outcomes, so an action never seen
    acts like the pool. The pool holds ``leak`` visits' worth of stopping with the value ``fallback``, which is all
    that it holds in a state without rows or a ``stuck`` one.
    """

    tally: Tally
    discount: float
    fallback: Floats  # (states,)
    stuck: Flags  # (states,)
    shrinkage: float = 0.0
    leak: float = 0.0

    def chain(self, weights: Floats, unseen: Floats | float = 0.0) -> "Chain":
        """Follow a policy that puts (pairs,) ``weights`` on logged pairs, and (states,) ``unseen`` on others."""
        tally, pairs = self.tally, self.tally.pairs
        own = ratio(weights, tally.visits + self.shrinkage)
        pooled = pairs.reduce(np.add, weights * (1 - ratio(tally.visits, tally.visits + self.shrinkage))) + unseen
        per_pooled_row = ratio(pooled, pairs.reduce(np.add, tally.visits) + self.leak)
        per_row = (own + per_pooled_row[pairs.state]) * ~self.stuck[pairs.state]
        stops = pairs.reduce(np.add, weights) + unseen - pairs.reduce(np.add, per_row * tally.visits)
        reward = pairs.reduce(np.add, per_row * tally.reward) + np.where(self.stuck, 1.0, stops) * self.fallback
        where = np.arange(len(pairs), dtype=np.int32), pairs.first.astype(np.int32)
        taken = sparse.csr_array((self.discount * per_row, *where), shape=(len(pairs.states), len(pairs)))
        taken.eliminate_zeros()
        return Chain(taken @ tally.moves, reward)

    def loops(self, weights: Floats, unseen: Floats) -> "Loops":
        """Find the groups of states that a policy never leaves."""
        tally, pairs, chain = self.tally, self.tally.pairs, self.chain(weights, unseen)
        taken = (weights > 0) | (unseen[pairs.state] > 0)
        count, group = csgraph.connected_components(chain.onward, connection="strong")
        owner = group[pairs.state]
        pair = np.repeat(np.arange(len(pairs)), np.diff(tally.moves.indptr))
        stays = np.bincount(pair, tally.moves.data * (owner[pair] == group[tally.moves.indices]), len(pairs))
        rows, kept, other_rows, others_kept = (
            np.bincount(owner, counted * which, count) for which in (taken, ~taken) for counted in (tally.visits, stays)
        )
        luck = (other_rows > others_kept) * ((others_kept + 1) / (other_rows + 2)) ** rows
        return Loops(chain, taken, (rows == kept)[group], (rows * (rows == kept))[group], luck[group])

    def backup(self, values: Floats) -> tuple[Floats, Floats]:
        """Return the (pairs,) value of each action and the (states,) value of each pool, given the states' values."""
        tally, pairs = self.tally, self.tally.pairs
        total = tally.reward + self.discount * (tally.moves @ values)
        rows = pairs.reduce(np.add, tally.visits) + self.leak
        pool = self.fallback + ratio(pairs.reduce(np.add, total - tally.visits * self.fallback[pairs.state]), rows)
        return pool[pairs.state] + ratio(total - tally.visits * pool[pairs.state], tally.visits + self.shrinkage), pool


@dataclass(frozen=True)
class Chain:
    onward: sparse.csr_array  # (states, states) transition probabilities times the discount
    reward: Floats  # (states,)

    def values(self, guess: Floats | None = None) -> Floats:
        """Solve V = r + γ P V."""
        return _solve(self.onward, self.reward, guess)

    def visits(self, start: Floats) -> Floats:
        """Solve d = start + γ Pᵀ d for the discounted visits of each state in one episode."""
        return np.maximum(_solve(self.onward.T.tocsr(), start, None), 0)

    def reaches(self, start: Floats) -> Flags:
        """Return which states some path leads to from a possible start."""
        hops = csgraph.dijkstra(self.onward, indices=np.flatnonzero(start), unweighted=True, min_only=True)
        return np.asarray(np.isfinite(hops))


@dataclass(frozen=True)
class Loops:
    chain: Chain
    taken: Flags  # (pairs,) the policy follows this pair's rows
    inside: Flags  # (states,) in a group that those rows never leave
    rows: Floats  # (states,) how many such rows the group has; 0 outside
    luck: Floats  # (states,) the chance that all would stay, if they left as readily as the group's other rows


def ratio(above: Floats, below: Floats | Integers) -> Floats:
    """Divide, with 0 where there is nothing to divide by."""
    return np.divide(above, below, out=np.zeros(len(below)), where=below > 0)


def _solve(onward: sparse.csr_array, source: Floats, guess: Floats | None) -> Floats:
    """Solve x = source + onward · x, as the values of a chain whose rows sum to 1 by a step into one more state."""
    tolerance = Tolerance(relative=0.0, absolute=TOLERANCE * float(np.abs(source).max()))
    start = None if guess is None else np.append(guess, 0.0)
    return values_of(chain_of(onward, source, 1.0), tolerance, start)[:-1]
