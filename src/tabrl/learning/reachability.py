"""Which states lead to which, by SciPy's searches over a list of edges."""

from typing import TYPE_CHECKING

import numpy as np

from tabrl._core.arrays import Flags, Indices, Integers
from tabrl.model.mdp import MDP

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

MOST_LISTED = 10_000_000  # outcomes of a compact model, which take about a second to search


def reachable_states(mdp: MDP) -> Flags:
    """Return (states,) those in which some policy may have to act, from the model's start."""
    from scipy.sparse.csgraph import breadth_first_order

    rows = mdp.stored_rows
    if mdp.is_compact:
        if mdp.outcome_count > MOST_LISTED:  # the search that built it reached all its states
            return mdp.pairs.live
        rows = mdp.outcomes_of(np.arange(len(mdp.pairs)))
    origin = len(mdp.states)  # one more state, which leads to every start
    starts = np.flatnonzero(mdp.start)
    state = np.repeat(mdp.pairs.state, rows.sizes)
    next_state = rows.next_state
    if rows.ends is not None:
        next_state = np.where(rows.ends, state, next_state)  # an ending leads nowhere new
    sources = np.append(state, np.full(len(starts), origin))
    graph = _graph(origin + 1, sources, np.append(next_state, starts))
    reached = np.zeros(origin + 1, np.bool_)
    reached[breadth_first_order(graph, origin, return_predecessors=False)] = True
    return reached[:origin] & mdp.pairs.live


def closed_classes(states: int, source: Indices, target: Indices) -> tuple[Integers, Flags]:
    """Return each state's strongly connected class, and for each class whether no edge leaves."""
    from scipy.sparse.csgraph import connected_components

    count, label = connected_components(_graph(states, source, target), connection="strong")
    leaves = label[source] != label[target]
    is_closed = np.ones(count, np.bool_)
    is_closed[label[source[leaves]]] = False
    return label, is_closed


def _graph(states: int, source: Indices, target: Indices) -> "csr_matrix":
    from scipy.sparse import csr_matrix

    return csr_matrix((np.ones(len(source)), (source, target)), shape=(states, states))
