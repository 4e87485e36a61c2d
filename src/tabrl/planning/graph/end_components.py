"""End components: the sets of states in which an episode can stay for ever, visiting them all."""

from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import Flags, Indices, frozen
from tabrl._jit.decorators import inline
from tabrl._jit.primitives import U, within
from tabrl.planning.graph.reachability import avoid, can_move
from tabrl.planning.graph.scc import Components, Digraph, closed_states, components_of, digraph_of
from tabrl.planning.row_kernels import prefetch_pairs
from tabrl.planning.sparse import NONE, SparseMDP, loop, owners_of

WORTHWHILE = 0.1  # of the states left; a sweep that drops fewer is slower than following the edges


class EndComponents(NamedTuple):
    label: Indices  # (states,) equal within each end component, and different between them
    inside: Flags  # (pairs,) the pairs that stay in theirs


def possible_loops(system: SparseMDP, components: Components) -> Flags:
    """Return (pairs,) a quick first cut at those that lie in an end component. It misses none."""
    possible = np.empty(len(system.reward), np.bool_)
    _mark_self_loops(system, possible)
    if len(components.first) <= system.size:
        # A state is marked with its component for as long as it may lie on a loop.
        _prune_cycles(system, components, np.full(system.size, NONE, np.uint32), possible)
    return possible


def maximal_end_components(system: SparseMDP, allowed: Flags) -> EndComponents:
    """Return the largest end components of some pairs (de Alfaro, 1997).

    Drop the pairs that may enter a state that cannot move on, then those that leave their strongly
    connected component, and repeat until none does.
    """
    inside = allowed.copy()
    nowhere = np.zeros(system.size, np.bool_)
    while inside.any():
        avoid(system, nowhere, nowhere, inside)
        if not inside.any():
            break
        label = components_of(_edges_of(system, inside)).label
        if not _drop_leaving(system, label, inside):
            return EndComponents(label, inside)
    return EndComponents(np.arange(system.size, dtype=np.uint32), inside)


def closed_classes(system: SparseMDP, components: Components, allowed: Flags) -> EndComponents:
    """Return the end components in which every pair stays and is allowed.

    These are the only ones for a policy that gives every action some chance.
    """
    label = components.label
    closed = closed_states(digraph_of(system), components)
    is_spoilt = np.zeros(len(components.first), np.bool_)
    is_spoilt[label[owners_of(system, ~allowed)]] = True
    return EndComponents(label, np.repeat(closed & ~is_spoilt[label], system.counts))


def _edges_of(system: SparseMDP, pairs: Flags) -> Digraph:
    graph = Digraph(
        np.zeros(system.size + 1, np.uint32), np.empty(len(system.next_state), np.uint32)
    )
    _copy_edges(system, pairs, graph)
    return Digraph(frozen(graph.first), frozen(graph.target))


@loop
def _copy_edges(system: SparseMDP, pairs: Flags, graph: Digraph) -> None:
    edge = U(0)
    for s in range(U(len(system.first) - 1)):
        for pair in within(system.first, s):
            if pairs[pair]:
                for j in within(system.first_outcome, pair):
                    graph.target[edge] = system.next_state[j]
                    edge += U(1)
        graph.first[s + U(1)] = edge


@inline
def _stays(system: SparseMDP, pair: int, label: Indices, own: int) -> bool:
    for j in within(system.first_outcome, pair):
        if label[system.next_state[j]] != own:
            return False
    return True


@loop
def _drop_leaving(system: SparseMDP, label: Indices, inside: Flags) -> bool:
    """Drop the pairs that may lead to a state with another label. Return whether there were any."""
    any_dropped = False
    for s in range(U(len(label))):
        for pair in within(system.first, s):
            if inside[pair] and not _stays(system, pair, label, label[s]):
                inside[pair] = False
                any_dropped = True
    return any_dropped


@loop
def _mark_self_loops(system: SparseMDP, possible: Flags) -> None:
    for s in range(U(len(system.first) - 1)):
        for pair in within(system.first, s):
            possible[pair] = not can_move(system, pair, s)


@loop
def _prune_cycles(
    system: SparseMDP, components: Components, label: Indices, possible: Flags
) -> None:
    """Mark the pairs that stay among the states of their component which have such a pair too."""
    for k in range(len(components.first) - 1):
        places = within(components.first, k)
        left = len(places)
        if left == 1:
            continue
        for place in places:
            label[components.order[place]] = k
        dropped = left
        while dropped > WORTHWHILE * left > 0:
            dropped = 0
            for place in places:
                s = U(components.order[place])
                if label[s] == NONE:
                    continue
                prefetch_pairs(system, components.order, place)
                if not _keeps_moving(system, s, label, possible):
                    label[s] = NONE
                    dropped += 1
            left -= dropped


@inline
def _keeps_moving(system: SparseMDP, s: int, label: Indices, possible: Flags) -> bool:
    """Mark the pairs of a state that stay within its label. Return whether one of them moves."""
    keeps_moving = False
    for pair in within(system.first, s):
        possible[pair] = _stays(system, pair, label, label[s])
        keeps_moving |= possible[pair] and can_move(system, pair, s)
    return keeps_moving
