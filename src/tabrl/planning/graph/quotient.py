"""Smaller models that stand for a given one, and the way back from their plans."""

from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import Flags, Floats, Indices, Integers
from tabrl._jit.primitives import U, within
from tabrl.planning.bellman.operator import Plan
from tabrl.planning.chains import selected
from tabrl.planning.graph.end_components import EndComponents
from tabrl.planning.graph.reachability import attractor
from tabrl.planning.sparse import (
    NONE,
    MarkovRewardProcess,
    SparseMDP,
    blank_chain,
    loop,
    owners_of,
    sparse_mdp,
)


class Restriction(NamedTuple):
    """A model with only some of the pairs of another."""

    system: SparseMDP
    kept: Flags  # (original pairs,)

    def lifted(self, plan: Plan) -> Plan:
        if plan.choice is None:
            return plan
        origin = np.append(np.flatnonzero(self.kept), NONE).astype(np.uint32)
        choice = origin[np.minimum(plan.choice, len(origin) - 1)]
        if plan.weights is None:
            return Plan(plan.values, choice)
        weights = np.zeros(len(self.kept))
        weights[self.kept] = plan.weights
        return Plan(plan.values, choice, weights)


def restricted(system: SparseMDP, kept: Flags) -> Restriction:
    counts = np.bincount(system.owner[kept], minlength=system.size)
    return Restriction(selected(system, np.flatnonzero(kept).astype(np.uint32), counts), kept)


class Stopping(NamedTuple):
    """(states,) what stopping in each end component pays, as ``SparseMDP`` describes rewards."""

    reward: Floats
    error: Floats
    size: Floats


class Quotient(NamedTuple):
    """A model in which each end component is one state, with its exits and a pair that stops.

    The component's other states have no pairs, and stopping leads to one more state.
    """

    system: SparseMDP
    original: SparseMDP
    inside: Flags  # (original pairs,)
    members: Integers  # the states of the end components
    node: Indices  # (original states,) the state that stands for each
    origin: Indices  # (pairs,) the original pair, or NONE for one that stops

    def stops(self, choice: Indices) -> Flags:
        """Return (original states,) whether a choice stops in each state's end component."""
        stops = np.zeros(self.original.size, np.bool_)
        stops[self.members] = self.origin[choice[self.node[self.members]]] == NONE
        return stops

    def lifted(self, plan: Plan) -> Plan:
        """Carry a plan back. Each end component heads for its chosen exit, or stays inside."""
        values = plan.values[self.node]
        if plan.choice is None:
            return Plan(values)
        original = self.original
        choice = np.empty(original.size, np.uint32)
        _lift_choice(original, self.inside, self.node, self.origin, plan.choice, choice)
        is_inside = np.zeros(original.size, np.bool_)
        is_inside[self.members] = self.inside[choice[self.members]]
        must_travel = is_inside & ~self.stops(plan.choice)
        if must_travel.any():
            allowed = self.inside & np.repeat(must_travel, original.counts)
            attractor(original, ~is_inside, allowed, choice)
        if plan.weights is None:
            return Plan(values, choice)
        weights = self.inside / original.counts[original.owner]
        is_original = self.origin != NONE
        weights[self.origin[is_original]] = plan.weights[is_original]
        return Plan(values, choice, weights)


def quotient(system: SparseMDP, ends: EndComponents, stopping: Stopping | None = None) -> Quotient:
    """Merge each end component into one of its states. By default stopping there pays 0."""
    members = np.flatnonzero(owners_of(system, ends.inside))
    members = members[np.argsort(ends.label[members], kind="stable")]
    is_head = np.diff(ends.label[members].astype(np.int64), prepend=-1) != 0
    heads = members[is_head]
    node = np.arange(system.size, dtype=np.uint32)
    node[members] = heads[np.cumsum(is_head) - 1]
    next_member = np.full(system.size, NONE, np.uint32)
    follows = np.flatnonzero(~is_head)
    next_member[members[follows - 1]] = members[follows]

    pairs = len(system.reward) - int(ends.inside.sum()) + len(heads)
    rows = blank_chain(pairs, len(system.next_state), system.discount)
    first = np.zeros(system.size + 2, np.uint32)
    origin = np.empty(pairs, np.uint32)
    _merge(system, ends.inside, node, next_member, first, rows, origin)
    merged = sparse_mdp(
        first, rows.first_outcome, rows.next_state, rows.probability, rows.reward, system.discount
    )._replace(roundings=system.roundings)
    if stopping is not None or len(system.reward_error):
        stopping = stopping or Stopping(*np.zeros((3, system.size)))
        merged = _with_stopping(merged, system, origin, stopping)
    return Quotient(merged, system, ends.inside, members, node, origin)


def _with_stopping(
    merged: SparseMDP, original: SparseMDP, origin: Indices, stopping: Stopping
) -> SparseMDP:
    """Give a merged model the rewards of stopping, and the errors and sizes of all its rewards."""
    stops = origin == NONE
    heads = merged.owner[stops]

    def gathered(of_pairs: Floats, of_stopping: Floats) -> Floats:
        table = np.empty(len(origin))
        table[~stops] = of_pairs[origin[~stops]]
        table[stops] = of_stopping[heads]
        return table

    error = original.reward_error if len(original.reward_error) else np.zeros(len(original.reward))
    size = original.reward_size if len(original.reward_size) else np.abs(original.reward)
    return merged.with_rewards(
        reward=gathered(original.reward, stopping.reward),
        error=gathered(error, stopping.error),
        size=gathered(size, stopping.size),
    )


@loop
def _merge(
    system: SparseMDP,
    inside: Flags,
    node: Indices,
    next_member: Indices,
    first: Indices,
    rows: MarkovRewardProcess,
    origin: Indices,
) -> None:
    """Give each state that stands for some the pairs by which they leave, and one that stops."""
    sink = len(node)
    row = end = U(0)
    for s in range(U(len(node))):
        member = s if node[s] == s else U(NONE)
        can_stop = False
        while member != NONE:
            for pair in within(system.first, member):
                if inside[pair]:
                    can_stop = True
                    continue
                for j in within(system.first_outcome, pair):
                    rows.next_state[end] = node[system.next_state[j]]
                    rows.probability[end] = system.probability[j]
                    end += U(1)
                rows.reward[row] = system.reward[pair]
                origin[row] = pair
                row += U(1)
                rows.first_outcome[row] = end
            member = U(next_member[member])
        if can_stop:
            rows.next_state[end] = sink
            rows.probability[end] = 1.0
            end += U(1)
            rows.reward[row] = 0.0
            origin[row] = NONE
            row += U(1)
            rows.first_outcome[row] = end
        first[s + U(1)] = row
    first[sink + 1] = row


@loop
def _lift_choice(
    system: SparseMDP,
    inside: Flags,
    node: Indices,
    origin: Indices,
    merged_choice: Indices,
    choice: Indices,
) -> None:
    """Give each state the pair chosen for its node if that is its own, and else one that stays."""
    for s in range(U(len(node))):
        chosen = merged_choice[node[s]]
        choice[s] = NONE if chosen == NONE else origin[chosen]
        if not system.first[s] <= choice[s] < system.first[s + U(1)]:
            choice[s] = NONE
            for pair in within(system.first, s):
                if inside[pair]:
                    choice[s] = pair
