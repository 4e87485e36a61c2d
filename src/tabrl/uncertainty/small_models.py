"""Solve many variants of a small model in one compiled call, by policy iteration.

Every step leaks a little, so that each policy has values. A loop that pays then shows as a huge
total, and a gain is the limit of ``(1 − γ) V``.
"""

from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import Flags, Floats
from tabrl._jit.decorators import inline
from tabrl._jit.primitives import U, within
from tabrl.planning.linear.gth import back_substitute, triangulate
from tabrl.planning.sparse import NONE, SparseMDP, loop

TIE = 1e-13  # the share of a value that rounding may move it by, in an elimination of this size
MOST_IMPROVEMENTS = 100  # far more than small models take; the general solver has the rest


class Variants(NamedTuple):
    """Models that differ from a system in these arrays alone."""

    probability: Floats  # (variants, outcomes)
    reward: Floats  # (variants, pairs)


class Scores(NamedTuple):
    """One policy in each variant."""

    values: Floats  # (variants, states)
    occupancy: Floats  # (variants, pairs)

    @classmethod
    def blank(cls, variants: int, system: SparseMDP) -> Scores:
        return cls(np.empty((variants, system.size)), np.empty((variants, len(system.reward))))


class Room(NamedTuple):
    """What all variants share, and space to work in."""

    system: SparseMDP
    leak: float  # 1 − γ, or a little more
    start: Floats
    weights: Floats  # (pairs,) of the policy at hand
    matrix: Floats  # (states, states + 2)
    visits: Floats  # (states,)
    q: Floats  # (pairs,)
    noise: Floats  # (pairs,) in q


def room_for(system: SparseMDP, leak: float, start: Floats) -> Room:
    pairs = len(system.reward)
    return Room(
        system=system,
        leak=leak,
        start=start,
        weights=np.empty(pairs),
        matrix=np.empty((system.size, system.size + 2)),
        visits=np.empty(system.size),
        q=np.empty(pairs),
        noise=np.empty(pairs),
    )


@loop
def score(
    room: Room,
    variants: Variants,
    weights: Floats,
    improvements: int,
    scores: Scores,
    is_greedy: Flags,
    is_stable: Flags,
) -> None:
    """Score the policy that at most so many improvements make of one, in each variant.

    ``is_greedy`` gets (variants, pairs) whether an action is its state's best under that policy's
    values, and ``is_stable`` gets (variants,) whether the policy takes no other.
    """
    for k in range(len(is_stable)):
        probability = variants.probability[k]
        reward = variants.reward[k]
        for pair in range(len(weights)):
            room.weights[pair] = weights[pair]
        for _ in range(improvements + 1):
            _evaluate(room, probability, reward, scores.values[k])
            _count_visits(room, scores.occupancy[k])
            _look_ahead(room, probability, reward, scores.values[k])
            is_stable[k] = _improve(room, is_greedy[k])
            if is_stable[k]:
                break


@inline
def _evaluate(room: Room, probability: Floats, reward: Floats, values: Floats) -> None:
    system = room.system
    matrix = room.matrix
    n = U(len(values))
    side = n + U(1)
    for s in range(n):
        for column in range(side + U(1)):
            matrix[s, column] = 0.0
        matrix[s, n] = room.leak if len(within(system.first, s)) else 1.0
        for pair in within(system.first, s):
            weight = room.weights[pair]
            if weight > 0:
                matrix[s, side] += weight * reward[pair]
                for j in within(system.first_outcome, pair):
                    matrix[s, system.next_state[j]] += weight * (1 - room.leak) * probability[j]
    triangulate(matrix, n, side + U(1))
    back_substitute(matrix, n, side)
    for s in range(n):
        values[s] = matrix[s, side]


@inline
def _count_visits(room: Room, occupancy: Floats) -> None:
    """Solve the transposed equations, with the factors that ``_evaluate`` left."""
    matrix = room.matrix
    visits = room.visits
    n = len(visits)
    for s in range(n):
        inflow = room.start[s]
        for above in range(s):
            inflow += visits[above] * matrix[above, s]
        visits[s] = inflow / matrix[s, s]
    for s in range(n - 1, -1, -1):
        for below in range(s + 1, n):
            visits[s] += visits[below] * matrix[below, s] / matrix[s, s]
        for pair in within(room.system.first, s):
            occupancy[pair] = visits[s] * room.weights[pair]


@inline
def _look_ahead(room: Room, probability: Floats, reward: Floats, values: Floats) -> None:
    system = room.system
    for pair in range(U(len(reward))):
        onward = size = 0.0
        for j in within(system.first_outcome, pair):
            term = probability[j] * values[system.next_state[j]]
            onward += term
            size += abs(term)
        room.q[pair] = reward[pair] + (1 - room.leak) * onward
        room.noise[pair] = TIE * (abs(reward[pair]) + size)


@inline
def _improve(room: Room, is_greedy: Flags) -> bool:
    """Give each state whose action is beaten the best one. Return whether there was none."""
    first = room.system.first
    is_stable = True
    for s in range(U(len(room.visits))):
        best = U(NONE)
        for pair in within(first, s):
            if best == NONE or room.q[pair] > room.q[best]:
                best = pair
        is_beaten = False
        for pair in within(first, s):
            is_greedy[pair] = room.q[best] - room.q[pair] <= room.noise[best] + room.noise[pair]
            is_beaten |= room.weights[pair] > 0 and not is_greedy[pair]
        if is_beaten:
            is_stable = False
            for pair in within(first, s):
                room.weights[pair] = 1.0 if pair == best else 0.0
    return is_stable
