"""Runs of components as models of their own, with the states numbered in the components' order."""

from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import Floats, Indices
from tabrl._jit.primitives import U, within
from tabrl.planning.bellman.operator import Plan
from tabrl.planning.graph.scc import Components
from tabrl.planning.row_kernels import prefetch_pairs
from tabrl.planning.sparse import (
    NONE,
    MarkovRewardProcess,
    SparseMDP,
    blank_chain,
    loop,
    sparse_mdp,
)


class Block(NamedTuple):
    """Some states of a model. A move to an earlier one pays its value, and enters a last state."""

    system: SparseMDP
    members: Indices  # the model's state for each but that last
    offset: Indices  # from a member's pair in the block to its pair in the model

    def own(self, table: Floats) -> Floats:
        """Return the members' entries of a table over the model's states."""
        return self.system.padded(table[self.members])

    def own_choice(self, choice: Indices) -> Indices:
        own = np.full(self.system.size, NONE, np.uint32)
        chosen = choice[self.members]
        np.subtract(chosen, self.offset, out=own[:-1], where=chosen != NONE)
        return own

    def own_plan(self, plan: Plan) -> Plan:
        choice = None if plan.choice is None else self.own_choice(plan.choice)
        return Plan(self.own(plan.values), choice)

    def write(self, own: Plan, plan: Plan) -> None:
        """Put a plan of the block into one of the model."""
        chosen = own.chosen[:-1]
        plan.values[self.members] = own.values[:-1]
        plan.chosen[self.members] = np.where(chosen == NONE, chosen, chosen + self.offset)


def block_at(
    system: SparseMDP, components: Components, low: int, high: int, values: Floats
) -> Block:
    """Return the states at some places, given the values at earlier places."""
    rows = blank_chain(len(system.reward), len(system.next_state), system.discount)
    first = np.zeros(high - low + 2, np.uint32)
    _copy_block(system, components, low, values, first, rows)
    pairs = first[-1]
    own = sparse_mdp(
        first,
        rows.first_outcome[: pairs + 1],
        rows.next_state,
        rows.probability,
        rows.reward[:pairs],
        system.discount,
    )
    members = components.order[low:high]
    return Block(
        own._replace(roundings=system.roundings), members, system.first[members] - first[:-2]
    )


@loop
def _copy_block(
    system: SparseMDP,
    components: Components,
    low: int,
    values: Floats,
    first: Indices,
    rows: MarkovRewardProcess,
) -> None:
    outside = U(len(first) - 2)
    row = end = U(0)
    for state in range(outside):
        prefetch_pairs(system, components.order, U(low) + state)
        for pair in within(system.first, components.order[U(low) + state]):
            rows.reward[row] = system.reward[pair]
            for j in within(system.first_outcome, pair):
                to = system.next_state[j]
                rows.probability[end] = system.probability[j]
                if components.place[to] < low:
                    rows.next_state[end] = outside
                    rows.reward[row] += system.discount * system.probability[j] * values[to]
                else:
                    rows.next_state[end] = components.place[to] - low
                end += U(1)
            row += U(1)
            rows.first_outcome[row] = end
        first[state + U(1)] = row
    first[outside + U(1)] = row
