"""Where a policy spends its time, how long its episodes last, and whether they end."""

from collections.abc import Callable

import numpy as np

from tabrl.arrays import Flags, Floats, Indices, offsets_of
from tabrl.errors import ConvergenceError
from tabrl.model.mdp import MDP
from tabrl.model.policy import Policy
from tabrl.planning import backups, linear
from tabrl.planning.components import closed_states, components_of
from tabrl.planning.criterion import Criterion
from tabrl.planning.graph import Graph
from tabrl.planning.system import Chain, mixed, system_of, without_choice

RESIDUAL = 1e-13  # asked of each linear solve, relative to its largest reward


def visits(mdp: MDP, criterion: Criterion, policy_at: Callable[[int], Policy]) -> Floats:
    """Return (states,) Σ γᵗ Pr(S_t = s), which solves (I − γP)ᵀ d = start, or for average reward its mean."""
    system, n = criterion.system(mdp), len(mdp.states)
    start, chain = system.padded(mdp.start), mixed(system, policy_at(0).weights)
    if criterion.horizon:
        total, matrix = np.zeros(system.size), linear.matrix_of(chain, system.size).T
        for step in range(criterion.horizon):
            if step and policy_at(step) is not policy_at(step - 1):
                matrix = linear.matrix_of(mixed(system, policy_at(step).weights), system.size).T
            total, start = total + start, system.discount * (matrix @ start)
    elif system.discount < 1:
        total = _flow(chain, start, np.zeros(system.size, np.bool_))
    else:
        found = components_of(chain)
        closed, label = closed_states(chain, found), found.label
        total = _flow(chain, start, closed)
        entered = np.bincount(label, total * closed)[label]
        if criterion.average:
            total = entered * _stationary(chain, closed, label)
        else:
            reached = components_of(chain, start > 0).order
            total[reached[closed[reached]]] = np.inf
    return np.where(mdp.pairs.live, total[:n], 0.0)


def ending(mdp: MDP, horizon: int | None, policy_at: Callable[[int], Policy]) -> tuple[Floats, Floats]:
    """Return (states,) the chance that the episode ends, and (states,) its expected steps, both undiscounted."""
    system, n = system_of(mdp, 1.0), len(mdp.states)
    live, zeros = system.live.astype(np.float64), np.zeros(system.size)
    if horizon:
        endless, lengths = live, zeros
        for step in reversed(range(horizon)):
            if step == horizon - 1 or policy_at(step) is not policy_at(step + 1):
                chain = mixed(system, policy_at(step).weights)
            endless, lengths = _swept(chain.paying(zeros), endless), _swept(chain.paying(live), lengths)
        return 1 - endless[:n], lengths[:n]
    chain = mixed(system, policy_at(0).weights)
    closed = closed_states(chain, components_of(chain))
    chain, at_risk = stopped(chain, closed), reaches(chain, closed)
    chances = np.where(at_risk, solved(chain.paying(1 - live)).clip(0, 1), 1.0) if at_risk.any() else np.ones(n)
    return chances[:n], np.where(at_risk, np.inf, solved(chain.paying(live)))[:n]


def start_score(chain: Chain, start: Floats, average: bool) -> tuple[float, bool]:
    """Return a chain's value or gain from a start, infinite if it has none, and whether it may never end."""
    unreached = np.ones(len(start), np.bool_)
    unreached[components_of(chain, start > 0).order] = False
    chain = stopped(chain, unreached).paying(chain.reward * ~unreached)
    found = components_of(chain)
    closed = closed_states(chain, found)
    if chain.discount < 1 or not (average or chain.reward[closed].any()):
        return float(start @ solved(chain if chain.discount < 1 else stopped(chain, closed))), bool(closed.any())
    label = found.label
    gain = np.where(closed, np.bincount(label, _stationary(chain, closed, label) * chain.reward)[label], 0.0)
    if average:
        return float(start @ solved(stopped(chain, closed).paying(gain))), bool(closed.any())
    paying = closed & (chain.reward != 0)
    return (np.inf if (gain[paying] > 1e-12 * np.abs(chain.reward[paying])).all() else -np.inf), True


def stopped(chain: Chain, states: Flags) -> Chain:
    """Return a chain that ends after the reward of any of some states."""
    counts = np.diff(chain.first_outcome)
    kept = np.flatnonzero(np.repeat(~states, counts))
    return Chain(offsets_of(counts * ~states), chain.next_state[kept], chain.probability[kept], *chain[3:])


def reaches(chain: Chain, states: Flags) -> Flags:
    """Return which states have any chance of reaching one of some states."""
    if not states.any():
        return states
    graph = Graph(without_choice(chain))
    return graph.steer(states, graph.everything, np.empty(len(states), np.uint32))


def solved(chain: Chain) -> Floats:
    values = np.zeros(len(chain.reward))
    if not linear.solve_chain(chain, values, RESIDUAL * np.abs(chain.reward).max(), exact=True):
        raise ConvergenceError("Episodes last so long that rounding cannot tell them from endless ones.")
    return values


def _swept(chain: Chain, values: Floats) -> Floats:
    backups.sweep(chain, values, out := np.empty(len(values)), 0, len(values))
    return out


def _flow(chain: Chain, start: Floats, stops: Flags) -> Floats:
    """Return the visits from a start, if the chain ends in the stops. They are the values of the reversed chain."""
    backward = linear.chain_of(linear.matrix_of(stopped(chain, stops), len(start)).T, start, chain.discount)
    return np.maximum(solved(backward)[:-1], 0.0)


def _stationary(chain: Chain, closed: Flags, label: Indices) -> Floats:
    """Return each closed class's stationary distribution, from the visits between two returns to a frequent state."""
    if not closed.any():
        return np.zeros(len(closed))
    frequency = _flow(chain._replace(discount=1 - 1e-6), closed.astype(np.float64), ~closed)
    most = np.zeros(len(closed), np.intp)
    ranked = np.argsort(frequency)
    most[label[ranked]] = ranked
    home = closed & (most[label] == np.arange(len(closed)))
    between = _flow(chain, linear.matrix_of(chain, len(closed)).T @ home.astype(np.float64), home | ~closed)
    return np.divide(between, np.bincount(label, between)[label], out=np.zeros(len(closed)), where=closed)
