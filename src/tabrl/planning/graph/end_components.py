"""End components: the sets of states in which an episode can stay for ever, visiting them all."""

from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import Flags, Indices, frozen
from tabrl._jit.primitives import U, within
from tabrl.planning.graph.reachability import avoid
from tabrl.planning.graph.scc import Components, Digraph, closed_states, components_of, digraph_of
from tabrl.planning.sparse import SparseMDP, loop, owners_of


class EndComponents(NamedTuple):
    label: Indices  # (states,) equal within each end component, and different between them
    inside: Flags  # (pairs,) the pairs that stay in theirs


def staying_pairs(system: SparseMDP, components: Components) -> Flags:
    """Return which pairs cannot leave their state's component."""
    stays = np.empty(len(system.reward), np.bool_)
    _mark_staying(system, components.label, stays)
    return stays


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
        components = components_of(_edges_of(system, inside))
        stays = staying_pairs(system, components)
        if not (inside & ~stays).any():
            return EndComponents(components.label, inside)
        inside &= stays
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


@loop
def _mark_staying(system: SparseMDP, label: Indices, stays: Flags) -> None:
    for s in range(U(len(label))):
        for pair in within(system.first, s):
            stays[pair] = True
            for j in within(system.first_outcome, pair):
                if label[system.next_state[j]] != label[s]:
                    stays[pair] = False
                    break
