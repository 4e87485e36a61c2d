"""Smaller models that stand for a given one, and the way back from their plans."""

from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import Flags, Floats, Indices, frozen
from tabrl.planning.bellman.operator import Plan
from tabrl.planning.graph.end_components import EndComponents
from tabrl.planning.graph.reachability import attractor
from tabrl.planning.sparse import NONE, SparseMDP, owners_of, selected, sparse_mdp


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
    """A model in which each end component is one of its own states, with its exits and a last pair that stops.

    The component's other states have no pairs, and stopping leads to one more state.
    """

    system: SparseMDP
    original: SparseMDP
    inside: Flags  # (original pairs,)
    node: Indices  # (original states,) the state that stands for each
    origin: Indices  # (pairs,) the original pair, or NONE for one that stops

    def stops(self, choice: Indices) -> Flags:
        """Return (original states,) whether a choice stops in each state's end component."""
        stops = np.append(self.origin == NONE, False)
        return stops[np.minimum(choice, len(self.origin))][self.node]

    def lifted(self, plan: Plan) -> Plan:
        """Carry a plan back. Each end component heads for its chosen exit, or stays inside."""
        values = plan.values[self.node]
        if plan.choice is None:
            return Plan(values)
        owner = self.original.owner
        exits = self.origin[plan.choice[plan.choice != NONE]]
        exits = exits[exits != NONE]
        choice = np.full(self.original.size, NONE, np.uint32)
        choice[owner[self.inside]] = np.flatnonzero(self.inside)
        choice[owner[exits]] = exits
        has_exit = np.zeros(self.original.size, np.bool_)
        has_exit[owner[exits]] = True
        leaving = self.inside & ~self.stops(plan.choice)[owner]
        if leaving.any():
            attractor(self.original, has_exit, leaving, choice)
        if plan.weights is None:
            return Plan(values, choice)
        weights = self.inside / self.original.counts[owner]
        is_original = self.origin != NONE
        weights[self.origin[is_original]] = plan.weights[is_original]
        return Plan(values, choice, weights)


def quotient(system: SparseMDP, ends: EndComponents, stopping: Stopping | None = None) -> Quotient:
    """Merge each end component into one of its states. By default stopping there pays 0."""
    n = system.size
    members = np.flatnonzero(owners_of(system, ends.inside))
    head = np.empty(n, np.uint32)
    head[ends.label[members]] = members
    node = np.arange(n, dtype=np.uint32)
    node[members] = head[ends.label[members]]
    heads = members[node[members] == members]

    stops = np.arange(1, len(heads) + 1, dtype=np.uint32)
    extended = sparse_mdp(
        first=system.first,
        first_outcome=np.append(system.first_outcome, system.first_outcome[-1] + stops),
        next_state=np.append(node[system.next_state], np.full(len(heads), n, np.uint32)),
        probability=np.append(system.probability, np.ones(len(heads))),
        reward=np.append(
            system.reward, np.zeros(len(heads)) if stopping is None else stopping.reward[heads]
        ),
        discount=system.discount,
    )._replace(roundings=system.roundings)
    if stopping is not None or len(system.reward_error):
        stopping = stopping or Stopping(*np.zeros((3, n)))
        error = system.reward_error if len(system.reward_error) else np.zeros(len(system.reward))
        size = system.reward_size if len(system.reward_size) else np.abs(system.reward)
        extended = extended._replace(
            reward_error=frozen(np.append(error, stopping.error[heads])),
            reward_size=frozen(np.append(size, stopping.size[heads])),
        )

    kept = np.flatnonzero(np.append(~ends.inside, np.ones(len(heads), np.bool_))).astype(np.uint32)
    owner = node[np.append(system.owner, heads)[kept]]
    kept = kept[np.argsort(owner, kind="stable")]
    merged = selected(extended, kept, np.bincount(owner, minlength=n + 1))
    origin = np.where(kept < len(system.reward), kept, np.uint32(NONE))
    return Quotient(merged, system, ends.inside, node, origin)
