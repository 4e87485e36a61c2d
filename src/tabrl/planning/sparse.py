"""The bare arrays on which the solvers work: a model, and the chain that a policy makes of it."""

import math
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from tabrl._core.arrays import AnyArray, Flags, Floats, Indices, frozen, offsets_of
from tabrl._jit.decorators import inline
from tabrl._jit.kernel import kernel
from tabrl._jit.primitives import U, prefetch, span, within

NONE = 2**32 - 1  # the choice of a terminal state, and any other missing index
AHEAD = 8  # states whose rows are fetched early; about one memory latency of work
LINE = 8  # floats in a cache line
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


def followed(system: SparseMDP, choice: Indices) -> MarkovRewardProcess:
    """Return the chain whose rows are the pairs in ``choice``."""
    chain = blank_chain(len(choice), len(system.next_state), system.discount)
    follow(system, choice, chain, 0, len(choice))
    return chain


def mixed(transitions: Transitions, weights: Floats) -> MarkovRewardProcess:
    """Return the chain of a policy that has these (pairs,) probabilities."""
    system, weights = transitions.supporting(weights)
    chain = blank_chain(system.size, len(system.next_state), system.discount)
    mix(system, frozen(weights), chain, np.empty(system.size, np.uint32))
    return chain


def selected(system: SparseMDP, pairs: Indices, counts: NDArray[np.integer] | Flags) -> SparseMDP:
    """Return the model of some pairs, of which state ``s`` owns the next ``counts[s]``."""
    rows = followed(system, pairs)
    model = sparse_mdp(
        offsets_of(counts),
        rows.first_outcome,
        rows.next_state,
        rows.probability,
        rows.reward,
        system.discount,
    )
    error = system.reward_error[pairs] if len(system.reward_error) else EMPTY
    size = system.reward_size[pairs] if len(system.reward_size) else EMPTY
    return model.with_rewards(model.reward, error, size)._replace(roundings=system.roundings)


def without_choice(chain: MarkovRewardProcess) -> SparseMDP:
    """Return a chain as a model in which each live state has one pair."""
    live = chain.live
    first_outcome = np.append(chain.first_outcome[:-1][live], chain.first_outcome[-1])
    return sparse_mdp(
        offsets_of(live),
        first_outcome,
        chain.next_state,
        chain.probability,
        chain.reward[live],
        chain.discount,
    )


def stopped(chain: MarkovRewardProcess, states: Flags) -> MarkovRewardProcess:
    """Return a chain that ends after the reward of any of some states."""
    counts = np.diff(chain.first_outcome)
    kept = np.flatnonzero(np.repeat(~states, counts))
    return chain._replace(
        first_outcome=offsets_of(counts * ~states),
        next_state=chain.next_state[kept],
        probability=chain.probability[kept],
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


@inline
def outcomes_of(system: SparseMDP, s: int) -> range:
    """Return the outcomes of all the pairs of a state."""
    begin, end = span(system.first, s)
    return range(U(system.first_outcome[begin]), U(system.first_outcome[end]))


@inline
def prefetch_outcomes(rows: SparseRows, outcome: int) -> None:
    prefetch(rows.next_state, outcome)
    prefetch(rows.probability, outcome)
    prefetch(rows.probability, U(outcome) + U(LINE))


@inline
def prefetch_choice(system: SparseMDP, choice: Indices, s: int) -> None:
    """Fetch the row chosen a few states on. Those are too scattered for the processor to guess."""
    later = min(U(s) + U(AHEAD), U(len(choice) - 1))
    pair = min(choice[later], U(len(system.reward)))
    prefetch_outcomes(system, system.first_outcome[pair])


@inline
def later_in(order: Indices, place: int, distance: int) -> int:
    return order[min(U(place) + U(distance), U(len(order) - 1))]


@inline
def prefetch_rows(chain: MarkovRewardProcess, order: Indices, place: int) -> None:
    """Fetch the row a few places on in a scattered order, and where a later one begins."""
    prefetch(chain.first_outcome, later_in(order, place, 2 * AHEAD))
    prefetch(chain.reward, later_in(order, place, 2 * AHEAD))
    prefetch_outcomes(chain, chain.first_outcome[later_in(order, place, AHEAD)])


@inline
def prefetch_pairs(system: SparseMDP, order: Indices, place: int) -> None:
    """As ``prefetch_rows``, for the pairs of a model, which lie one more look-up away."""
    prefetch(system.first, later_in(order, place, 3 * AHEAD))
    pair = system.first[later_in(order, place, 2 * AHEAD)]
    prefetch(system.first_outcome, pair)
    prefetch(system.reward, pair)
    prefetch_outcomes(system, system.first_outcome[system.first[later_in(order, place, AHEAD)]])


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


@inline(fastmath={"contract"})
def balanced(rows: RewardedRows, row: int, s: int, values: Floats) -> tuple[float, float]:
    """Return the value of repeating a row for as long as it stays in ``s``, and its magnitude.

    That is ``(r + γ Σ p V(s')) / (1 − γ p(s))``, summed over the other states. The magnitude is the
    same with every term made positive, and rounding errs in proportion to it. With ``s = NONE`` the
    value is the plain look-ahead.
    """
    value, magnitude, _, _ = balanced_with_range(rows, row, s, values)
    return value, magnitude


@inline(fastmath={"contract"})
def balanced_with_range(
    rows: RewardedRows, row: int, s: int, values: Floats
) -> tuple[float, float, float, float]:
    """As ``balanced``, followed by the least and the greatest value of those other states."""
    onward = magnitude = leaving = 0.0
    least = math.inf
    greatest = -math.inf
    stays = False
    for j in within(rows.first_outcome, row):
        if rows.next_state[j] == s:
            stays = True
        else:
            ahead = values[rows.next_state[j]]
            term = rows.probability[j] * ahead
            onward += term
            magnitude += abs(term)
            leaving += rows.probability[j]
            least = min(least, ahead)
            greatest = max(greatest, ahead)
    value = rows.reward[row] + rows.discount * onward
    magnitude = abs(rows.reward[row]) + rows.discount * magnitude
    if stays:
        outflow = 1 - rows.discount + rows.discount * leaving  # summed, so that nothing cancels
        return value / outflow, magnitude / outflow, least, greatest
    return value, magnitude, least, greatest


@inline
def action_value(system: SparseMDP, pair: int, values: Floats) -> float:
    return system.reward[pair] + system.discount * expected(system, pair, values)


@loop
def _look_ahead(system: SparseMDP, values: Floats, q: Floats) -> None:
    for pair in range(U(len(q))):
        q[pair] = action_value(system, pair, values)


@loop
def count_followed(system: SparseMDP, choice: Indices, begin: int, end: int) -> int:
    """Return the number of outcomes of the pairs chosen in some states."""
    count = 0
    for s in range(U(begin), U(end)):
        if choice[s] != NONE:
            count += len(within(system.first_outcome, choice[s]))
    return count


@loop
def follow(
    system: SparseMDP, choice: Indices, chain: MarkovRewardProcess, begin: int, end: int
) -> None:
    """Copy the chosen pairs into some rows of a chain, from the offset that the first has."""
    k = U(chain.first_outcome[begin])
    for s in range(U(begin), U(end)):
        chain.reward[s] = 0.0
        prefetch_choice(system, choice, s)
        if choice[s] != NONE:
            chain.reward[s] = system.reward[choice[s]]
            for j in within(system.first_outcome, choice[s]):
                chain.next_state[k] = system.next_state[j]
                chain.probability[k] = system.probability[j]
                k += U(1)
        chain.first_outcome[s + U(1)] = k


@inline
def add_outcome(
    rows: SparseRows, slot: Indices, begin: int, end: int, to: int, probability: float
) -> int:
    """Add to the row being written at ``begin:end``, one entry to a next state. Return its end.

    ``slot`` remembers where each state was last written, and needs no clearing.
    """
    if begin <= slot[to] < end and rows.next_state[slot[to]] == to:
        rows.probability[slot[to]] += probability
        return U(end)
    slot[to] = end
    rows.next_state[end] = to
    rows.probability[end] = probability
    return U(end) + U(1)


@loop
def mix(system: SparseMDP, weights: Floats, chain: MarkovRewardProcess, slot: Indices) -> None:
    """Average each state's pairs into a row of a chain."""
    end = U(0)
    for s in range(U(len(slot))):
        begin = end
        reward = 0.0
        for pair in within(system.first, s):
            if weights[pair] > 0:
                reward += weights[pair] * system.reward[pair]
                for j in within(system.first_outcome, pair):
                    probability = weights[pair] * system.probability[j]
                    end = add_outcome(chain, slot, begin, end, system.next_state[j], probability)
        chain.reward[s] = reward
        chain.first_outcome[s + U(1)] = end
