"""Average reward: the best gain inside each end component, then the best choice of component to settle in."""

import numpy as np

from tabrl.arrays import Flags, Floats, Indices
from tabrl.planning import linear
from tabrl.planning.bellman import Softness
from tabrl.planning.gains import solve_components, solve_groups
from tabrl.planning.graph import Graph
from tabrl.planning.iterate import out_of_reach
from tabrl.planning.job import SMALL, Answer, Job, Plan, epsilon_greedy
from tabrl.planning.system import NONE, System, mixed
from tabrl.planning.total import expanded, solve_ending


def solve_average(system: System, job: Job, start: Floats | None) -> Answer:
    """Solve a system, whose discount is 1, for the reward per step. A terminal state earns 0 for ever."""
    one_group, ends = np.zeros(system.size, np.uint32), not system.live.all()
    if job.method is None and len(system.next_state) > SMALL and not ends:  # most models have one gain: try for it
        answer, low, high = solve_groups(system, one_group, job, start, trial=True)
        if answer.bound <= job.tol * max(low[0], -high[0]):
            return answer
    graph = Graph(system)
    label, inside = graph.end_components(graph.everything, forced=job.softness.epsilon > 0)
    if not ends and np.ptp(label[graph.owner[inside]]) == 0:
        answer = solve_groups(system, one_group, job, start)[0]
    else:
        answer = _solve_multichain(graph, label, inside, job, start)
    assert answer.gain is not None and answer.plan.choice is not None
    # Rewards can cancel to a gain near 0. The tolerance is then relative to the rewards.
    paid = np.abs(system.reward[graph.taking(answer.plan.choice)]).max(initial=0)
    size = paid or np.abs(system.reward).max(initial=0)
    if answer.bound > job.tol * max(size, np.abs(answer.gain).max(), job.softness.temperature, 1e12 * system.noise):
        raise out_of_reach(job.tol)
    return answer


def _solve_multichain(graph: Graph, label: Indices, inside: Flags, job: Job, start: Floats | None) -> Answer:
    system, (epsilon, temperature) = graph.system, job.softness
    zeros = np.zeros(system.size)
    inner = Answer(Plan(zeros, np.full(system.size, NONE, np.uint32), np.zeros(len(inside))), 0.0, 0, (), zeros)
    if inside.any():  # to near rounding, because the largest gain here may be of a component that is best avoided
        inner = solve_components(graph, label, inside, job._replace(tol=job.tol * 1e-6), start)[0]
    assert inner.gain is not None and inner.plan.choice is not None

    unpaid = Graph(system.paying(np.zeros(len(inside)), noise=0.0))
    collapse = unpaid.collapse(label, inside, inner.gain)
    outer = solve_ending(Graph(collapse.system), Job(None, job.tol / 2, Softness(epsilon), job.threads), None)
    gain, choice, _ = expanded(unpaid, collapse, inside, outer.plan)
    assert choice is not None and outer.plan.choice is not None
    stays = graph.having(inside)
    stays[stays] = collapse.origin[outer.plan.choice[collapse.node[stays]]] == NONE
    choice[stays] = inner.plan.choice[stays]

    # The other states' relative values are what they earn above their gain on the way to where they stay.
    weights, settled = epsilon_greedy(system.first, choice, epsilon), stays[graph.owner]
    chain, values = mixed(system, weights * ~settled), inner.plan.values * stays
    chain = chain.paying(np.where(stays, values, chain.reward - gain))
    linear.solve_chain(chain, values, 1e-3 * job.tol * np.abs(chain.reward).max())
    plan = Plan(values, choice, np.where(settled, inner.plan.weights, weights) if temperature else None)  # type: ignore[arg-type]
    history = tuple(Plan(step.values) for step in inner.history)
    return Answer(plan, inner.bound + outer.bound, inner.iterations + outer.iterations, history, gain)
