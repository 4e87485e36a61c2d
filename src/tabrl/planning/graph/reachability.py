"""Which states can reach a goal, and by which pairs."""

import math
from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import Flags, Floats, Indices
from tabrl._jit.decorators import inline
from tabrl._jit.primitives import U, within
from tabrl.planning.chains import without_choice
from tabrl.planning.sparse import NONE, MarkovRewardProcess, SparseMDP, chosen_pairs, loop


class Predecessors(NamedTuple):
    """The pairs that can enter state ``s`` from another are ``pair[first[s]:first[s + 1]]``."""

    first: Indices
    pair: Indices
    owner: Indices  # (pairs,)


def all_pairs(system: SparseMDP) -> Flags:
    return np.ones(len(system.reward), np.bool_)


def predecessors_of(system: SparseMDP, allowed: Flags) -> Predecessors:
    """Turn round the edges of some pairs."""
    predecessors = Predecessors(
        first=np.zeros(system.size + 2, np.uint32),
        pair=np.empty(len(system.next_state), np.uint32),
        owner=np.empty(len(allowed), np.uint32),
    )
    _reverse(system, allowed, predecessors)
    return predecessors


def attractor(system: SparseMDP, goal: Flags, allowed: Flags, choice: Indices) -> Flags:
    """Return the goals and the states that may reach one by allowed pairs, and steer those."""
    distance = np.empty(system.size)
    queue = np.empty(system.size, np.uint32)
    _search_backwards(predecessors_of(system, allowed), goal, distance, queue)
    _head_for_goals(system, allowed, distance, choice)
    return distance < system.size


def almost_sure_attractor(system: SparseMDP, goal: Flags, allowed: Flags, choice: Indices) -> Flags:
    """As ``attractor``, for the states that can reach a goal with probability 1."""
    allowed = allowed & ~np.repeat(goal, system.counts)
    while True:
        trial = choice.copy()
        able = attractor(system, goal, allowed, trial)
        allowed &= np.repeat(able, system.counts)
        if not avoid(system, ~able, goal, allowed):
            choice[:] = trial
            return able


def make_proper(system: SparseMDP, choice: Indices, proper: Indices | None = None) -> bool:
    """Give the states that never end a proper policy's choice, or steer them to those that may.

    Return whether there were any.
    """
    ending = attractor(system, ~system.live, chosen_pairs(system, choice), choice)
    if ending.all():
        return False
    if proper is None:
        attractor(system, ending, all_pairs(system), choice)
    else:
        choice[~ending] = proper[~ending]
    return True


def reaches(chain: MarkovRewardProcess, states: Flags) -> Flags:
    """Return which states have any chance of reaching one of some states."""
    if not states.any():
        return states
    system = without_choice(chain)
    return attractor(system, states, all_pairs(system), np.empty(len(states), np.uint32))


def avoid(system: SparseMDP, shunned: Flags, safe: Flags, allowed: Flags) -> bool:
    """Disallow the pairs that may enter a shunned state. Return whether there were any.

    A state left with no allowed pair to another state is shunned in turn, unless it is safe.
    """
    moves = np.empty(system.size, np.uint32)
    queue = np.empty(system.size, np.uint32)
    return _avoid(system, predecessors_of(system, allowed), shunned, safe, allowed, moves, queue)


@loop
def _reverse(system: SparseMDP, allowed: Flags, predecessors: Predecessors) -> None:
    """Sort the edges by target, by counting. ``first`` moves down one place as it is filled."""
    first = predecessors.first
    for s in range(U(len(system.first) - 1)):
        for pair in within(system.first, s):
            predecessors.owner[pair] = s
            if allowed[pair]:
                for j in within(system.first_outcome, pair):
                    first[system.next_state[j] + U(2)] += system.next_state[j] != s
    for i in range(1, len(first)):
        first[i] += first[i - 1]
    for pair in range(U(len(allowed))):
        if allowed[pair]:
            for j in within(system.first_outcome, pair):
                to = U(system.next_state[j])
                if to != predecessors.owner[pair]:
                    predecessors.pair[first[to + U(1)]] = pair
                    first[to + U(1)] += 1


@loop
def _search_backwards(
    predecessors: Predecessors, goal: Flags, distance: Floats, queue: Indices
) -> None:
    """Set the fewest steps to a goal, or the number of states where there is no way."""
    unreached = len(goal)
    head = tail = 0
    for s in range(len(goal)):
        distance[s] = 0 if goal[s] else unreached
        queue[tail] = s
        tail += goal[s]
    while head < tail:
        for j in within(predecessors.first, queue[head]):
            s = predecessors.owner[predecessors.pair[j]]
            if distance[s] == unreached:
                distance[s] = distance[queue[head]] + 1
                queue[tail] = s
                tail += 1
        head += 1


@loop
def _head_for_goals(system: SparseMDP, allowed: Flags, distance: Floats, choice: Indices) -> None:
    """Of the allowed pairs that can come closer to a goal, take the closest on average."""
    for s in range(U(len(distance))):
        if not 0 < distance[s] < len(distance):
            continue
        best = math.inf
        for pair in within(system.first, s):
            if allowed[pair]:
                mean = 0.0
                least = math.inf
                for j in within(system.first_outcome, pair):
                    mean += system.probability[j] * distance[system.next_state[j]]
                    least = min(least, distance[system.next_state[j]])
                if least < distance[s] and mean < best:
                    best = mean
                    choice[s] = pair


@inline
def can_move(system: SparseMDP, pair: int, s: int) -> bool:
    """Return whether a pair may lead out of its state."""
    for j in within(system.first_outcome, pair):
        if system.next_state[j] != s:
            return True
    return False


@loop
def _avoid(
    system: SparseMDP,
    predecessors: Predecessors,
    shunned: Flags,
    safe: Flags,
    allowed: Flags,
    moves: Indices,
    queue: Indices,
) -> bool:
    head = tail = 0
    for s in range(U(len(shunned))):
        moves[s] = 0
        for pair in within(system.first, s):
            moves[s] += allowed[pair] and can_move(system, pair, s)
        if shunned[s] or (moves[s] == 0 and not safe[s]):
            moves[s] = NONE
            queue[tail] = s
            tail += 1
    dropped = False
    while head < tail:
        for j in within(predecessors.first, queue[head]):
            pair = predecessors.pair[j]
            s = predecessors.owner[pair]
            if allowed[pair]:
                allowed[pair] = False
                dropped = True
                moves[s] -= 1
                if moves[s] == 0:
                    queue[tail] = s
                    tail += 1
        head += 1
    return dropped
