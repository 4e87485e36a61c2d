"""The exact start value of many policies at once."""

from typing import NamedTuple

import numpy as np

from tabrl.arrays import Flags, Floats, Indices, frozen
from tabrl.errors import InputError
from tabrl.model.mdp import MDP
from tabrl.planning.components import Components, blank_components, eliminate, find_components
from tabrl.planning.episodes import start_score
from tabrl.planning.system import Chain, System, blank_chain, loop, mix, system_of
from tabrl.primitives import U

DENSE = 256  # states in the largest component that the compiled batch solves
WORK = 2e7  # outcomes in the policies of one compiled call, so that Ctrl-C is heard


class Scores(NamedTuple):
    values: Floats  # (policies,) in the user's units
    endless: Flags  # (policies,) whether an episode from the start may never end


def score_policies(mdp: MDP, weights: Floats, *, average: bool = False) -> Scores:
    """Return the start value, or with ``average`` the start gain, of each row of (policies, pairs) probabilities.

    At discount 1 a policy that may loop for ever is worth infinity with the sign of the loop's reward per step, or its
    finite total if the loop pays nothing. Where the total has no limit it gets the worst infinity.
    """
    weights = np.ascontiguousarray(weights, np.float64)
    if weights.ndim != 2 or weights.shape[1] != len(mdp.pairs):
        raise InputError(f"weights must have shape (policies, {len(mdp.pairs)}), not {weights.shape}.")
    system = system_of(mdp, 1.0 if average else mdp.discount)
    n, count = system.size, len(weights)
    start, size = system.padded(mdp.start), min(n, DENSE)
    room = blank_chain(system, n, len(system.next_state)), *blank_components(n), np.empty(n, np.uint32)
    arrays = start > 0, start, np.empty(n), np.empty((size, size + 3))
    scores, row = Scores(np.empty(count), np.empty(count, np.bool_)), 0
    batch = int(WORK / (len(system.next_state) + n * size)) + 1
    while row < count:
        end = min(row + batch, count)
        row = _score(system, frozen(weights), row, end, bool(average), *room, *arrays, *scores)
        if row < end:
            scores.values[row], scores.endless[row] = start_score(room[0], start, average)
            row += 1
    return Scores(mdp.sign * np.where(np.isnan(scores.values), -np.inf, scores.values) + 0.0, scores.endless)


@loop
def _score(
    system: System,
    weights: Floats,
    begin: int,
    end: int,
    average: bool,
    chain: Chain,
    found: Components,
    scratch: Indices,
    slot: Indices,
    roots: Flags,
    start: Floats,
    values: Floats,
    matrix: Floats,
    scores: Floats,
    endless: Flags,
) -> int:
    """Score some rows. Stop at one with a component too large for the matrix, and leave its chain in place."""
    for row in range(begin, end):
        mix(system, weights[row], chain, slot)
        count = find_components(chain, roots, found, scratch)
        done, endless[row] = eliminate(chain, found, count - count, count, average, values, matrix)
        if done < count:
            return row
        total = 0.0
        for s in range(U(len(start))):
            if roots[s]:
                total += start[s] * values[s]
        scores[row] = total
    return end
