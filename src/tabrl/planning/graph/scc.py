"""Strongly connected components, in an order in which they can be solved."""

from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import Flags, Indices, frozen
from tabrl._jit.decorators import inline
from tabrl._jit.primitives import U, within
from tabrl.planning.sparse import NONE, MarkovRewardProcess, SparseMDP, loop

# The columns of the search's table. One holds the waiting states, and the rest a frame of the path.
WAITING, STATE, EDGE, LOW_LINK = range(4)


class Digraph(NamedTuple):
    """State ``s`` leads to ``target[first[s]:first[s + 1]]``."""

    first: Indices
    target: Indices


class Components(NamedTuple):
    """Component ``k`` is ``order[first[k]:first[k + 1]]``, and leads to no later one.

    Within a component, a state comes after those that the search reached from it. A sweep in this
    order therefore sees old values only along the edges that close a cycle.
    """

    order: Indices  # (states,)
    place: Indices  # (states,) position in `order`
    first: Indices  # (components + 1,)

    @property
    def sizes(self) -> Indices:
        return self.first[1:] - self.first[:-1]

    @property
    def label(self) -> Indices:
        """(states,) the component of each state."""
        labels = np.arange(len(self.first) - 1, dtype=np.uint32)
        return np.repeat(labels, self.sizes)[self.place]

    def after_sink(self) -> Components:
        """Return these components after a new first one, of a state numbered after all others."""
        one = np.uint32(1)
        return Components(
            order=np.insert(self.order, 0, len(self.place)),
            place=np.append(self.place + one, np.uint32(0)),
            first=np.insert(self.first + one, 0, 0),
        )

    def end_of_block(self, begin: int, states: int) -> int:
        """Return where to end a run of components with at most so many states, or just one."""
        limit = np.uint32(min(int(self.first[begin]) + states, NONE))
        return max(int(np.searchsorted(self.first, limit, "right")) - 1, begin + 1)


def digraph_of(rows: SparseMDP | MarkovRewardProcess) -> Digraph:
    first = rows.first_outcome[rows.first] if isinstance(rows, SparseMDP) else rows.first_outcome
    return Digraph(frozen(first), frozen(rows.next_state))


def blank_components(states: int) -> tuple[Components, Indices]:
    """Make room for components, and for the search that finds them."""
    components = Components(
        order=np.empty(states, np.uint32),
        place=np.empty(states, np.uint32),
        first=np.empty(states + 1, np.uint32),
    )
    return components, np.empty((states, 4), np.uint32)


def one_component(states: int) -> Components:
    """Return all states as if they were one component, in their own order."""
    order = np.arange(states, dtype=np.uint32)
    return Components(order, order.copy(), np.array([0, states], np.uint32))


def components_of(graph: Digraph, roots: Flags | None = None) -> Components:
    """Return the components that can be reached from the roots, or all of them."""
    states = len(graph.first) - 1
    found, table = blank_components(states)
    if roots is None:
        roots = np.ones(states, np.bool_)
    count = find_components(graph, roots, found, table)
    return first_components(found, count)


@inline
def first_components(found: Components, count: int) -> Components:
    return Components(found.order[: found.first[count]], found.place, found.first[: count + 1])


def closed_states(graph: Digraph, components: Components) -> Flags:
    """Return which states lie in a component that no edge leaves, terminal states apart."""
    closed = np.zeros(len(components.place), np.bool_)
    _mark_closed(graph, components, closed)
    return closed


@loop
def _mark_closed(graph: Digraph, components: Components, closed: Flags) -> None:
    for k in range(len(components.first) - 1):
        if _is_closed(graph, components, k):
            for place in within(components.first, k):
                closed[components.order[place]] = True


@inline
def _is_closed(graph: Digraph, components: Components, k: int) -> bool:
    has_edges = False
    for place in within(components.first, k):
        for edge in within(graph.first, components.order[place]):
            if components.place[graph.target[edge]] < components.first[k]:
                return False
            has_edges = True
    return has_edges


@loop
def find_components(graph: Digraph, roots: Flags, found: Components, table: Indices) -> int:
    """Run Tarjan's search without recursion, in Pearce's form. Return the number of components.

    A state waits from when the search leaves it until its component is complete. Until then its
    ``place`` is a mark that counts down from the top of the range, clear of the final places, so
    that an older state has a greater mark and a finished one never wins a comparison.
    """
    order, place, first = found
    for s in range(len(place)):
        place[s] = NONE
    first[0] = 0
    count = placed = waiting = depth = 0
    for root in range(U(len(place))):
        if place[root] != NONE or not roots[root]:
            continue
        s = root
        edge = U(graph.first[s])
        oldest = place[s] = NONE - 1
        while True:
            if edge < graph.first[s + U(1)]:
                target = U(graph.target[edge])
                edge += U(1)
                if place[target] != NONE:
                    oldest = max(oldest, place[target])
                    continue
                # Descend.
                table[depth, STATE] = s
                table[depth, EDGE] = edge
                table[depth, LOW_LINK] = oldest
                depth += 1
                s = target
                edge = U(graph.first[s])
                oldest = place[s] = NONE - 1 - (waiting + depth)
                continue
            # Leave s. If it reaches nothing older, it heads a component of the states found since.
            if oldest == place[s]:
                before = NONE - 1 - oldest - depth
                for i in range(before, waiting):
                    order[placed] = table[i, WAITING]
                    place[table[i, WAITING]] = placed
                    placed += 1
                waiting = before
                order[placed] = s
                place[s] = placed
                placed += 1
                count += 1
                first[count] = placed
                oldest = 0
            else:
                table[waiting, WAITING] = s
                waiting += 1
            if depth == 0:
                break
            depth -= 1
            s = U(table[depth, STATE])
            edge = U(table[depth, EDGE])
            oldest = max(oldest, table[depth, LOW_LINK])
    return count
