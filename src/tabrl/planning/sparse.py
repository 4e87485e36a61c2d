"""The bare arrays on which the solvers work: a model, and the chain that a policy makes of it."""

from typing import NamedTuple, Protocol, Self

import numpy as np

from tabrl._core.arrays import AnyArray, Flags, Floats, Indices, frozen, offsets_of
from tabrl._jit.decorators import inline
from tabrl._jit.kernel import kernel
from tabrl._jit.primitives import U

NONE = 2**32 - 1  # the choice of a terminal state, and any other missing index
EMPTY = frozen(np.empty(0))
loop = kernel(_nrt=False, fastmath={"contract"})  # a kernel that allocates nothing


class Transitions(Protocol):
    """A model without labels, whose outcomes are stored for each pair, shared or recomputed."""

    @property
    def first(self) -> Indices: ...
    @property
    def reward(self) -> Floats: ...
    @property
    def discount(self) -> float: ...
    @property
    def reward_error(self) -> Floats: ...
    @property
    def roundings(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def live(self) -> Flags: ...
    @property
    def counts(self) -> Indices: ...

    @property
    def outcomes(self) -> int:
        """How many there would be if each pair's were written out."""

    @property
    def backup_work(self) -> int:
        """What a backup costs, in stored outcomes."""

    @property
    def widest(self) -> int:
        """The most outcomes of any pair."""

    @property
    def is_stored(self) -> bool:
        """Whether each pair's outcomes are written out already."""

    @property
    def is_recomputed(self) -> bool:
        """Whether the user asked that they should not be kept at all."""

    def padded(self, table: Floats) -> Floats: ...
    def with_rewards(self, reward: Floats) -> Self: ...
    def with_discount(self, discount: float) -> Self: ...

    def action_values(self, values: Floats) -> Floats:
        """Return (pairs,) ``r + γ P V``."""

    def stored(self) -> SparseMDP:
        """Return the model written out, or raise if that cannot fit."""

    def supporting(self, weights: AnyArray) -> tuple[SparseMDP, AnyArray]:
        """Return a model with at least the pairs that have weight, and its pairs' weights."""


class SparseMDP(NamedTuple):
    """A model without labels, in which an episode ends only by entering a state with no pairs.

    Its arrays are read-only, so that each kernel has one signature. The last three fields are for
    a model that was computed from another, and say how far rounding may have moved it.
    """

    first: Indices  # (states + 1,)
    first_outcome: Indices  # (pairs + 1,)
    next_state: Indices  # (outcomes,)
    probability: Floats  # (outcomes,)
    reward: Floats  # (pairs,)
    discount: float
    # (pairs,) bounds the error of each reward; empty if they are exact.
    reward_error: Floats = EMPTY
    # (pairs,) the mean |reward| that each sums; empty if that is |reward|.
    reward_size: Floats = EMPTY
    roundings: int = 0  # that each probability has been through

    @property
    def size(self) -> int:
        return len(self.first) - 1

    @property
    def live(self) -> Flags:
        """(states,) whether a state has any pair."""
        return self.first[1:] > self.first[:-1]

    @property
    def counts(self) -> Indices:
        """(states,) the number of pairs."""
        return self.first[1:] - self.first[:-1]

    @property
    def owner(self) -> Indices:
        """(pairs,) the state of each pair."""
        return np.repeat(np.arange(self.size, dtype=np.uint32), self.counts)

    @property
    def has_choice(self) -> bool:
        return len(self.reward) > int(np.count_nonzero(self.live))

    @property
    def outcomes(self) -> int:
        return len(self.next_state)

    @property
    def backup_work(self) -> int:
        return self.outcomes

    @property
    def widest(self) -> int:
        return int(np.diff(self.first_outcome).max(initial=0))

    @property
    def is_stored(self) -> bool:
        return True

    @property
    def is_recomputed(self) -> bool:
        return False

    def stored(self) -> SparseMDP:
        return self

    def supporting(self, weights: AnyArray) -> tuple[SparseMDP, AnyArray]:
        return self, weights

    def with_discount(self, discount: float) -> SparseMDP:
        return self._replace(discount=discount)

    def action_values(self, values: Floats) -> Floats:
        q = np.empty(len(self.reward))
        _look_ahead(self, values, q)
        return q

    def padded(self, table: Floats) -> Floats:
        """Extend a table over a model's states with 0 for the states that were added to it."""
        return np.append(table, np.zeros(self.size - len(table)))

    def with_rewards(
        self, reward: Floats, error: Floats = EMPTY, size: Floats = EMPTY
    ) -> SparseMDP:
        return self._replace(
            reward=frozen(reward), reward_error=frozen(error), reward_size=frozen(size)
        )


class MarkovRewardProcess(NamedTuple):
    """A Markov chain with rewards. A state with an empty row earns its reward and ends."""

    first_outcome: Indices  # (states + 1,)
    next_state: Indices  # (at least outcomes,)
    probability: Floats  # (at least outcomes,)
    reward: Floats  # (states,)
    discount: float

    @property
    def size(self) -> int:
        return len(self.reward)

    @property
    def outcomes(self) -> int:
        return int(self.first_outcome[-1])

    @property
    def live(self) -> Flags:
        return self.first_outcome[1:] > self.first_outcome[:-1]

    def with_rewards(self, reward: Floats) -> MarkovRewardProcess:
        return self._replace(reward=reward)


class SparseRows(Protocol):
    """Rows of a sparse matrix: row ``i`` is at ``first_outcome[i]:first_outcome[i + 1]``."""

    @property
    def first_outcome(self) -> Indices: ...
    @property
    def next_state(self) -> Indices: ...
    @property
    def probability(self) -> Floats: ...


RewardedRows = SparseMDP | MarkovRewardProcess  # with a reward for each row, and a discount


def sparse_mdp(
    first: Indices,
    first_outcome: Indices,
    next_state: Indices,
    probability: Floats,
    reward: Floats,
    discount: float,
) -> SparseMDP:
    """Return the model of some arrays, whose outcomes may be followed by unused room."""
    end = first_outcome[-1]
    return SparseMDP(
        first=frozen(first),
        first_outcome=frozen(first_outcome),
        next_state=frozen(next_state[:end]),
        probability=frozen(probability[:end]),
        reward=frozen(reward),
        discount=discount,
    )


def blank_chain(rows: int, outcomes: int, discount: float) -> MarkovRewardProcess:
    """Make room for a chain. Pages that are never written cost no memory."""
    return MarkovRewardProcess(
        first_outcome=np.zeros(rows + 1, np.uint32),
        next_state=np.empty(outcomes, np.uint32),
        probability=np.empty(outcomes),
        reward=np.empty(rows),
        discount=discount,
    )


def chosen_pairs(system: Transitions, choice: Indices) -> Flags:
    """Return (pairs,) whether each pair is its state's choice."""
    pairs = np.zeros(len(system.reward), np.bool_)
    pairs[choice[choice != NONE]] = True
    return pairs


def owners_of(system: SparseMDP, pairs: Flags) -> Flags:
    """Return (states,) whether each state owns any of some pairs."""
    before = offsets_of(pairs)[system.first]
    return before[1:] > before[:-1]


@inline(fastmath={"contract"})
def expected(rows: SparseRows, row: int, values: Floats) -> float:
    """Return Σ p V(s') over one row, four terms at a time so that the additions overlap."""
    p = rows.probability
    to = rows.next_state
    j = U(rows.first_outcome[row])
    end = U(rows.first_outcome[U(row) + U(1)])
    total = 0.0
    while j + U(3) < end:
        left = p[j] * values[to[j]] + p[j + U(1)] * values[to[j + U(1)]]
        right = p[j + U(2)] * values[to[j + U(2)]] + p[j + U(3)] * values[to[j + U(3)]]
        total += left + right
        j += U(4)
    while j < end:
        total += p[j] * values[to[j]]
        j += U(1)
    return total


@inline
def action_value(system: SparseMDP, pair: int, values: Floats) -> float:
    return system.reward[pair] + system.discount * expected(system, pair, values)


@loop
def _look_ahead(system: SparseMDP, values: Floats, q: Floats) -> None:
    for pair in range(U(len(q))):
        q[pair] = action_value(system, pair, values)
