"""The chain that a policy makes of a model, and other copies of some of a model's rows."""

import numpy as np
from numpy.typing import NDArray

from tabrl._core.arrays import Flags, Floats, Indices, frozen, offsets_of
from tabrl._jit.primitives import U, within
from tabrl.planning.row_kernels import add_outcome, prefetch_choice
from tabrl.planning.sparse import (
    EMPTY,
    NONE,
    MarkovRewardProcess,
    SparseMDP,
    Transitions,
    blank_chain,
    loop,
    sparse_mdp,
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
