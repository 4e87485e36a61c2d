"""Where a policy spends its time, how long its episodes last, and whether they end."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from tabrl._core.arrays import Floats
from tabrl.planning.analysis.long_run import flow, recurrent_classes, solved
from tabrl.planning.bellman.operator import swept
from tabrl.planning.chains import mixed, stopped
from tabrl.planning.graph.reachability import reaches
from tabrl.planning.graph.scc import closed_states, components_of, digraph_of
from tabrl.planning.linear.gth import CANCELLED
from tabrl.planning.linear.matrices import matrix_of
from tabrl.planning.sparse import MarkovRewardProcess, Transitions

WeightsAt = Callable[[int], Floats]  # step → (pairs,) the probabilities of the policy at that step


def visits(
    system: Transitions, start: Floats, weights_at: WeightsAt, horizon: int | None, average: bool
) -> Floats:
    """Return (states,) Σ γᵗ Pr(S_t = s), or for average reward the mean of Pr(S_t = s)."""
    if horizon:
        total = np.zeros(system.size)
        backward = last = None
        for chain in _chains(system, weights_at, range(horizon)):
            if backward is None or chain is not last:
                backward = matrix_of(chain, system.size).T
                last = chain
            total += start
            start = system.discount * (backward @ start)
        return total
    chain = mixed(system, weights_at(0))
    if system.discount < 1:
        return flow(chain, start, np.zeros(system.size, np.bool_))
    graph = digraph_of(chain)
    closed = closed_states(graph, components_of(graph))
    total = flow(chain, start, closed)
    if average:
        classes = recurrent_classes(chain)
        entered = np.bincount(classes.label, total * closed)[classes.label]
        return entered * classes.shares()
    reached = components_of(graph, start > 0).order
    total[reached[closed[reached]]] = np.inf
    return total


def ending(
    system: Transitions, weights_at: WeightsAt, horizon: int | None
) -> tuple[Floats, Floats]:
    """Return (states,) the chance that the episode ends, and its expected steps, undiscounted."""
    system = system.with_discount(1.0)
    live = system.live.astype(np.float64)
    zeros = np.zeros(system.size)
    if horizon:
        going_on = live
        lengths = zeros
        for chain in _chains(system, weights_at, reversed(range(horizon))):
            going_on = swept(chain.with_rewards(zeros), going_on)
            lengths = swept(chain.with_rewards(live), lengths)
        return 1 - going_on, lengths
    chain = mixed(system, weights_at(0))
    graph = digraph_of(chain)
    closed = closed_states(graph, components_of(graph))
    at_risk = reaches(chain, closed)
    chain = stopped(chain, closed)
    chances = np.ones(system.size)
    if at_risk.any():
        chances[at_risk] = solved(chain.with_rewards(1 - live))[at_risk].clip(0, 1)
    return chances, np.where(at_risk, np.inf, solved(chain.with_rewards(live)))


def start_score(chain: MarkovRewardProcess, start: Floats, average: bool) -> tuple[float, bool]:
    """Return a chain's value or gain from a start, and whether it may never end."""
    unreached = np.ones(len(start), np.bool_)
    unreached[components_of(digraph_of(chain), start > 0).order] = False
    chain = stopped(chain, unreached).with_rewards(chain.reward * ~unreached)
    graph = digraph_of(chain)
    closed = closed_states(graph, components_of(graph))
    is_endless = bool(closed.any())
    if chain.discount < 1:
        return float(start @ solved(chain)), is_endless
    pays = closed & (chain.reward != 0)
    if not average and not pays.any():
        return float(start @ solved(stopped(chain, closed))), is_endless
    gain = recurrent_classes(chain).mean(chain.reward)
    if average:
        return float(start @ solved(stopped(chain, closed).with_rewards(gain))), is_endless
    always_gains = (gain[pays] > CANCELLED * np.abs(chain.reward[pays])).all()
    return (np.inf if always_gains else -np.inf), True


def _chains(
    system: Transitions, weights_at: WeightsAt, steps: Iterable[int]
) -> Iterator[MarkovRewardProcess]:
    """Yield the chain of each step, which is the same object while the policy is."""
    last = chain = None
    for step in steps:
        weights = weights_at(step)
        if chain is None or weights is not last:
            chain = mixed(system, weights)
            last = weights
        yield chain
