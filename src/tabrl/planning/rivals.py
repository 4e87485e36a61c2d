"""Prove each state's bound in a model too large to write out, from only the pairs that matter.

Some pairs are written out, and solved as a model of their own. If no other pair's action value can
exceed its state's value there, those values solve the whole model's Bellman equation too. Any pair
that might is a rival, and joins the rest.
"""

import numpy as np

from tabrl._core.arrays import Flags, Floats
from tabrl.planning.bellman.operator import Plan
from tabrl.planning.bounds.ties import action_value_bounds
from tabrl.planning.certify import certified
from tabrl.planning.graph.quotient import Restriction
from tabrl.planning.graph.scc import components_of, digraph_of
from tabrl.planning.problem import Answer, Problem
from tabrl.planning.sparse import NONE, Transitions, chosen_pairs


def certified_against_rivals(system: Transitions, problem: Problem, start: Plan) -> Answer:
    """Return a proven answer for a discounted model, from a plan that has a choice."""
    if problem.may_store(system):
        stored = system.stored()
        return certified(stored, problem, components_of(digraph_of(stored)), start)
    kept = chosen_pairs(system, start.chosen)
    while True:
        part = Restriction(system.supporting(kept)[0], kept)
        place = np.searchsorted(np.flatnonzero(kept), start.chosen)
        choice = np.where(start.chosen == NONE, NONE, place).astype(np.uint32)
        components = components_of(digraph_of(part.system))
        answer = certified(part.system, problem, components, Plan(start.values, choice))
        answer = answer.mapped(part.lifted)
        rivals = _rivals(system, answer.plan.values, answer.bounds, kept)
        if not rivals.any():
            return answer
        kept = kept | rivals
        start = answer.plan


def _rivals(system: Transitions, values: Floats, bounds: Floats, kept: Flags) -> Flags:
    """Return each state's best pair if that surely gains, or if none does, all pairs that may."""
    q = action_value_bounds(system, values, bounds)
    live = system.live
    best = np.maximum.reduceat(q.lower, system.first[:-1][live].astype(np.intp))
    gains = best > (values + bounds)[live]
    winners = ~kept & (q.lower == np.repeat(np.where(gains, best, np.nan), system.counts[live]))
    if winners.any():
        return winners
    return ~kept & (q.upper > np.repeat(values - bounds, system.counts))
