"""The exact start value of many policies at once."""

from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import Flags, Floats, Indices, frozen
from tabrl._jit.primitives import U, within
from tabrl.errors import InputError
from tabrl.model.extras import require_plain
from tabrl.model.mdp import MDP
from tabrl.planning.analysis.occupancy import start_score
from tabrl.planning.boundary import system_of
from tabrl.planning.chains import mix, mixed
from tabrl.planning.graph.scc import (
    Components,
    Digraph,
    blank_components,
    digraph_of,
    find_components,
    first_components,
)
from tabrl.planning.linear.gth import blank_matrix, solve_component
from tabrl.planning.sparse import MarkovRewardProcess, SparseMDP, blank_chain, loop

LARGEST_COMPONENT = 256  # states; a larger one is quicker through the sparse solvers, calls and all
MOST_WORK = 2e7  # outcomes in the policies of one compiled call, so that Ctrl-C is heard


class StartValues(NamedTuple):
    values: Floats  # (policies,) in the user's units
    endless: Flags  # (policies,) whether an episode from the start may never end


class Workspace(NamedTuple):
    """Room to evaluate one policy."""

    chain: MarkovRewardProcess
    graph: Digraph  # a view of the chain
    components: Components
    search: Indices
    slot: Indices
    values: Floats
    matrix: Floats


def score_policies(mdp: MDP, weights: Floats, *, average: bool = False) -> StartValues:
    """Return the start value, or the start gain, of each row of (policies, pairs) probabilities.

    At discount 1 a policy that may loop for ever is worth infinity with the sign of the loop's
    reward per step, or its finite total if the loop pays nothing. Where the total has no limit it
    gets the worst infinity.
    """
    require_plain(mdp, "Scoring learned policies")
    weights = np.ascontiguousarray(weights, np.float64)
    if weights.ndim != 2 or weights.shape[1] != len(mdp.pairs):
        raise InputError(
            f"weights must have shape (policies, {len(mdp.pairs)}), not {weights.shape}."
        )
    system = system_of(mdp, 1.0 if average else mdp.discount)
    start = system.padded(mdp.start)
    scores = StartValues(np.empty(len(weights)), np.empty(len(weights), np.bool_))
    if system.is_stored:
        _score_all(system.stored(), weights, start, average, scores)
    else:
        for row, policy in enumerate(weights):
            chain = mixed(system, policy)
            scores.values[row], scores.endless[row] = start_score(chain, start, average)
    values = np.where(np.isnan(scores.values), -np.inf, scores.values)
    return StartValues(mdp.sign * values + 0.0, scores.endless)


def _score_all(
    system: SparseMDP, weights: Floats, start: Floats, average: bool, scores: StartValues
) -> None:
    room = _workspace(system)
    count = len(weights)
    batch = int(MOST_WORK / (len(system.next_state) + system.size * len(room.matrix))) + 1
    row = 0
    while row < count:
        end = min(row + batch, count)
        row = _score(
            system, frozen(weights), row, end, bool(average), start, start > 0, room, scores
        )
        if row < end:
            scores.values[row], scores.endless[row] = start_score(room.chain, start, average)
            row += 1


def _workspace(system: SparseMDP) -> Workspace:
    chain = blank_chain(system.size, len(system.next_state), system.discount)
    components, search = blank_components(system.size)
    return Workspace(
        chain=chain,
        graph=digraph_of(chain),
        components=components,
        search=search,
        slot=np.empty(system.size, np.uint32),
        values=np.empty(system.size),
        matrix=blank_matrix(min(system.size, LARGEST_COMPONENT)),
    )


@loop
def _score(
    system: SparseMDP,
    weights: Floats,
    begin: int,
    end: int,
    average: bool,
    start: Floats,
    roots: Flags,
    room: Workspace,
    scores: StartValues,
) -> int:
    """Score some rows. Stop at one with too large a component, and leave its chain in place."""
    for row in range(begin, end):
        mix(system, weights[row], room.chain, room.slot)
        count = find_components(room.graph, roots, room.components, room.search)
        reached = first_components(room.components, count)
        scores.endless[row] = False
        for k in range(count):
            if len(within(reached.first, k)) > len(room.matrix):
                return row
            scores.endless[row] |= solve_component(
                room.chain, reached, k, average, room.values, room.matrix
            )
        total = 0.0
        for s in range(U(len(start))):
            if roots[s]:
                total += start[s] * room.values[s]
        scores.values[row] = total
    return end
