"""What a reader of some values should know about them, in sentences."""

from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import Flags, Floats
from tabrl.errors import listing
from tabrl.model.mdp import MDP
from tabrl.planning.bellman.compact import operator_of
from tabrl.planning.bellman.kernels import PolicySmoothing
from tabrl.planning.bellman.operator import swept
from tabrl.planning.boundary import system_of
from tabrl.planning.chains import mixed
from tabrl.planning.graph.scc import components_of, digraph_of
from tabrl.planning.tactics import Effort

NOTICEABLE = 1e-4  # a time limit that changes the start value by a smaller share goes unmentioned
MOST_WORK = 1e9  # outcomes that may be read to find what a time limit costs, about a second's worth


class TimeLimited(NamedTuple):
    """Start values within an environment's time limit, in the model's units."""

    earned: float
    best: float


def within_time_limit(mdp: MDP, weights: Floats) -> TimeLimited | None:
    """Return what a policy earns within the time limit and, if that is quick, what any can."""
    if mdp.time_limit is None or mdp.time_limit * (mdp.outcome_count + 10_000) > MOST_WORK:
        return None
    system = system_of(mdp, mdp.discount)
    chain = mixed(system, weights)
    operator = operator_of(system, PolicySmoothing(), Effort())
    earned = best = np.zeros(system.size)
    for _ in range(mdp.time_limit):
        earned = swept(chain, earned)
        best = operator.apply(best).values
    start = mdp.sign * system.padded(mdp.start)
    return TimeLimited(float(start @ earned), float(start @ best))


def on_time_limit(mdp: MDP, start_value: float, limited: TimeLimited | None) -> list[str]:
    if mdp.time_limit is None:
        return []
    stops = f"The environment stops at {mdp.time_limit:,} steps, which these values do not count."
    horizon = f"horizon={mdp.time_limit} (--horizon {mdp.time_limit})"
    if limited is None:
        return [f"{stops} To count it, use {horizon}."]
    if abs(limited.earned - start_value) <= NOTICEABLE * abs(limited.earned):
        return []
    earns = "costs" if mdp.in_costs else "earns"
    return [
        f"{stops} Within them this policy {earns} {limited.earned:#.6g}, "
        f"and the best policy for {horizon} {earns} {limited.best:#.6g}."
    ]


def on_dead_ends(mdp: MDP, dead: Flags, *, is_optimal: bool) -> list[str]:
    if not dead.any():
        return []
    states = _named(mdp, dead)
    cause = (
        f"No policy surely ends from {states}"
        if is_optimal
        else f"The policy may never end from {states}"
    )
    worst = "cost is infinite" if mdp.in_costs else "value is minus infinity"
    return [f"{cause}, and going on for ever loses without limit. There the {worst}."]


def on_unnamed_endings(mdp: MDP, weights: Floats) -> list[str]:
    """Name the states in which a policy can end, though the user did not call them terminal."""
    if mdp.absorbing is None:
        return []
    system = system_of(mdp, mdp.discount)
    reached = components_of(digraph_of(mixed(system, weights)), system.padded(mdp.start) > 0).order
    entered = np.zeros(len(mdp.states), np.bool_)
    entered[np.intersect1d(mdp.absorbing, reached)] = True
    if not entered.any():
        return []
    return [
        f"The policy can end in {_named(mdp, entered)}, which was not named as terminal. "
        "An episode stays there for ever and nothing more is paid, so it counts as an ending."
    ]


def _named(mdp: MDP, states: Flags) -> str:
    count = int(np.count_nonzero(states))
    names = listing(mdp.states[s] for s in np.flatnonzero(states))
    return f"state {names}" if count == 1 else f"{count:,} states ({names})"
