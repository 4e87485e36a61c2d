"""The bare arrays on which the solvers work: a ``System`` of choices, and the ``Chain`` that a policy makes of it."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tabrl.arrays import Flags, Floats, Indices, frozen, offsets_of
from tabrl.compiled import kernel
from tabrl.inlined import inline
from tabrl.primitives import U, prefetch, within

if TYPE_CHECKING:
    from tabrl.model.mdp import MDP

NONE = 2**32 - 1  # the choice of a terminal state, and any other missing index
ROUNDING = 2.0**-53  # the largest relative error of one arithmetic operation
AHEAD = 8  # states
loop = kernel(_nrt=False, fastmath={"contract"})  # a kernel that allocates nothing


class System(NamedTuple):
    """A model without labels, in which an episode ends only by entering a state that has no pairs.

    Its arrays are read-only, so that each kernel has one signature. ``noise`` bounds the rounding error that the
    rewards already carry, and ``terms`` counts the roundings that each probability has been through.
    """

    first: Indices  # (states + 1,)
    first_outcome: Indices  # (pairs + 1,)
    next_state: Indices  # (outcomes,)
    probability: Floats  # (outcomes,)
    reward: Floats  # (pairs,)
    discount: float
    noise: float = 0.0
    terms: int = 0

    @property
    def size(self) -> int:
        return len(self.first) - 1

    @property
    def live(self) -> Flags:
        return self.first[1:] > self.first[:-1]

    @property
    def owner(self) -> Indices:
        """(pairs,) the state of each pair."""
        return np.repeat(np.arange(self.size, dtype=np.uint32), self.first[1:] - self.first[:-1])

    def padded(self, table: Floats) -> Floats:
        """Extend a table over a model's states with 0 for the extra state, if there is one."""
        return np.append(table, np.zeros(self.size - len(table)))

    def paying(self, reward: Floats, **changes: Any) -> "System":
        return self._replace(reward=frozen(reward), **changes)


class Chain(NamedTuple):
    """A Markov chain with rewards. A state with an empty row earns its reward and ends."""

    first_outcome: Indices  # (states + 1,)
    next_state: Indices  # (at least outcomes,)
    probability: Floats  # (at least outcomes,)
    reward: Floats  # (states,)
    discount: float

    @property
    def live(self) -> Flags:
        return self.first_outcome[1:] > self.first_outcome[:-1]

    def paying(self, reward: Floats) -> "Chain":
        return self._replace(reward=reward)


def assembled(arrays: tuple[Any, ...], discount: float, noise: float = 0.0, terms: int = 0) -> System:
    return System._make((*map(frozen, arrays), discount, noise, terms))


def system_of(mdp: "MDP", discount: float) -> System:
    """Return a model's system. Outcomes that end the episode in a live state go to one extra, last state."""
    first, next_state = mdp.pairs.first, mdp.next_state
    if mdp.ends is not None:
        next_state = np.where(mdp.ends & mdp.pairs.live[next_state], np.uint32(len(first) - 1), next_state)
        first = np.append(first, first[-1])
    return assembled((first, mdp.first_outcome, next_state, mdp.probability, mdp.reward), discount)


def blank_chain(system: System, rows: int, outcomes: int) -> Chain:
    """Make room for a chain. Pages that are never written cost no memory."""
    outcome_arrays = np.empty(outcomes, np.uint32), np.empty(outcomes)
    return Chain(np.zeros(rows + 1, np.uint32), *outcome_arrays, np.empty(rows), system.discount)


def followed(system: System, choice: Indices) -> Chain:
    """Return the chain whose rows are the pairs in ``choice``."""
    chain = blank_chain(system, len(choice), len(system.next_state))
    follow(system, choice, chain, 0, len(choice))
    return chain


def mixed(system: System, weights: Floats) -> Chain:
    """Return the chain of a policy that has these (pairs,) probabilities."""
    chain = blank_chain(system, system.size, len(system.next_state))
    mix(system, frozen(weights), chain, np.empty(system.size, np.uint32))
    return chain


def selected(system: System, pairs: Indices, counts: Any) -> System:
    """Return the system of some pairs, of which state ``s`` owns the next ``counts[s]``."""
    first_outcome, next_state, probability, reward, _ = followed(system, pairs)
    arrays = offsets_of(counts), first_outcome, next_state[: first_outcome[-1]], probability[: first_outcome[-1]]
    return assembled((*arrays, reward), *system[5:])


def without_choice(chain: Chain, noise: float = 0.0, terms: int = 0) -> System:
    """Return a chain as a system in which each live state has one pair."""
    live, end = chain.live, chain.first_outcome[-1]
    first_outcome = np.append(chain.first_outcome[:-1][live], end)
    arrays = offsets_of(live), first_outcome, chain.next_state[:end], chain.probability[:end], chain.reward[live]
    return assembled(arrays, chain.discount, noise, terms)


@inline
def prefetch_choice(system: System, choice: Indices, s: int) -> None:
    """Fetch the start of the row chosen a few states on. Chosen rows are too scattered for the processor to guess."""
    pair = min(choice[min(U(s) + U(AHEAD), U(len(choice) - 1))], U(len(system.reward)))
    j = U(system.first_outcome[pair])
    prefetch(system.next_state, j)
    prefetch(system.probability, j)
    prefetch(system.probability, j + U(8))


@inline
def prefetch_rows(chain: Chain, order: Indices, i: int) -> None:
    """Fetch the row that comes a few places on in a scattered order, and where a later one begins."""
    last = U(len(order) - 1)
    later, j = order[min(U(i) + U(2 * AHEAD), last)], chain.first_outcome[order[min(U(i) + U(AHEAD), last)]]
    prefetch(chain.first_outcome, later)
    prefetch(chain.reward, later)
    prefetch(chain.next_state, j)
    prefetch(chain.probability, j)
    prefetch(chain.probability, j + U(8))


@inline(fastmath={"contract"})
def expected(rows: Any, i: int, values: Floats) -> float:
    """Return Σ p V(s') over one row of a system or chain, four terms at a time so that additions overlap."""
    p, to = rows.probability, rows.next_state
    one, two, three = U(1), U(2), U(3)
    j, end, total = U(rows.first_outcome[i]), U(rows.first_outcome[U(i) + one]), 0.0
    while j + three < end:
        left = p[j] * values[to[j]] + p[j + one] * values[to[j + one]]
        total += left + (p[j + two] * values[to[j + two]] + p[j + three] * values[to[j + three]])
        j += U(4)
    while j < end:
        total += p[j] * values[to[j]]
        j += one
    return total


@loop
def count_followed(system: System, choice: Indices, begin: int, end: int) -> int:
    """Return the number of outcomes of the pairs chosen in some states."""
    count = 0
    for s in range(U(begin), U(end)):
        if choice[s] != NONE:
            count += len(within(system.first_outcome, choice[s]))
    return count


@loop
def follow(system: System, choice: Indices, chain: Chain, begin: int, end: int) -> None:
    """Copy the chosen pairs into some rows of a chain, from the offset that the first of them already has."""
    k = U(chain.first_outcome[begin])
    for s in range(U(begin), U(end)):
        chain.reward[s] = 0.0
        prefetch_choice(system, choice, s)
        if choice[s] != NONE:
            chain.reward[s] = system.reward[choice[s]]
            for j in within(system.first_outcome, choice[s]):
                chain.next_state[k], chain.probability[k] = system.next_state[j], system.probability[j]
                k += U(1)
        chain.first_outcome[s + U(1)] = k


@loop
def mix(system: System, weights: Floats, chain: Chain, slot: Indices) -> None:
    """Average each state's pairs into a row of a chain, with one entry for each next state."""
    k = U(0)
    for s in range(U(len(slot))):
        begin, reward = k, 0.0
        for i in within(system.first, s):
            if weights[i] > 0:
                reward += weights[i] * system.reward[i]
                for j in within(system.first_outcome, i):
                    to = system.next_state[j]
                    if not (begin <= slot[to] < k and chain.next_state[slot[to]] == to):
                        slot[to], chain.next_state[k], chain.probability[k] = k, to, 0.0
                        k += U(1)
                    chain.probability[slot[to]] += weights[i] * system.probability[j]
        chain.reward[s], chain.first_outcome[s + U(1)] = reward, k
