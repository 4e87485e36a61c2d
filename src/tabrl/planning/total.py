"""Total reward: the criterion at discount 1. The graph is read first, so that the iteration always has an answer."""

import numpy as np

from tabrl.arrays import Flags, Floats, Indices
from tabrl.planning.bellman import Bellman, action_values
from tabrl.planning.components import components_of
from tabrl.planning.gains import solve_components
from tabrl.planning.graph import Collapse, Graph
from tabrl.planning.iterate import converge
from tabrl.planning.job import Answer, Job, Plan, Unbounded, epsilon_greedy
from tabrl.planning.methods import LinearProgram, ValueIteration
from tabrl.planning.steps import evaluated
from tabrl.planning.system import NONE, System, followed, mixed, without_choice


def solve_total(system: System, job: Job, start: Floats | None) -> Answer:
    """Solve a system at discount 1, or raise ``Unbounded``.

    Each set of states in which an episode can wander for free becomes one state, which may stop for a reward of 0.
    """
    graph, free = Graph(system), system.reward == 0
    if job.softness.temperature:  # a choice pays its entropy
        free &= np.diff(system.first)[graph.owner] == 1
    label, inside = graph.end_components(free, forced=any(job.softness)) if free.any() else (graph.owner, free)
    if not inside.any():
        return solve_ending(graph, job, start)
    collapse = graph.collapse(label, inside, np.zeros(system.size))
    merged, tol = Graph(collapse.system), job.tol
    warm = None if start is None else np.append(start, 0.0) * collapse.system.live
    answer = solve_ending(merged, job._replace(tol=tol / 8), warm)
    stops = (collapse.origin[merged.taking(answer.plan.choice)] == NONE).any()  # type: ignore[arg-type]
    answer = answer.mapped(lambda plan: expanded(graph, collapse, inside, plan))
    has_choice = len(system.reward) > np.count_nonzero(system.live) and not any(job.softness)
    return _prefer_ending(graph, answer, job) if stops and has_choice else answer


def solve_ending(graph: Graph, job: Job, start: Floats | None) -> Answer:
    """Solve a system without free loops, from a policy that ends."""
    system, bellman = graph.system, job.operator(graph.system)
    pays = job.softness.temperature or (system.reward > 0).any()
    if pays and not job.softness.epsilon and len(system.reward) > np.count_nonzero(bellman.live):
        _refuse_paying_loops(graph, job)
    ending, choice = ~bellman.live, bellman.choice.copy()
    if start is not None:
        bellman.apply(start)
        ending = graph.steer(ending, graph.taking(bellman.choice), choice)
    if not (able := graph.steer(ending, graph.everything, choice)).all():
        _, inside = graph.end_components(~able[graph.owner], forced=True)
        raise Unbounded(int(graph.owner[inside.argmax()]), None)
    bellman.choice[:] = choice
    values = np.zeros(system.size) if start is None else start.copy()
    if not isinstance(job.method, ValueIteration | LinearProgram):
        values = _start_below(bellman, job, values, warm=start is not None)
    return converge(bellman, job, values)


def expanded(graph: Graph, collapse: Collapse, inside: Flags, plan: Plan) -> Plan:
    """Carry a plan back from a collapsed system. Each end component heads for its chosen exit, or stays inside."""
    if plan.choice is None:
        return Plan(plan.values[collapse.node])
    exits = collapse.origin[plan.choice[plan.choice != NONE]]
    exits = exits[exits != NONE]
    choice = np.full(graph.system.size, NONE, np.uint32)
    choice[graph.owner[inside]] = np.flatnonzero(inside)
    choice[graph.owner[exits]] = exits
    graph.steer(graph.having(exits), inside, choice)
    weights = None
    if plan.weights is not None:
        weights, real = inside.astype(np.float64), collapse.origin != NONE
        weights[collapse.origin[real]] = plan.weights[real]
    return Plan(plan.values[collapse.node], choice, weights)


def _start_below(bellman: Bellman, job: Job, values: Floats, *, warm: bool) -> Floats:
    """Evaluate the chosen policy, which ends, for values with V ≤ TV."""
    system, epsilon = bellman.system, job.softness.epsilon
    choice = bellman.choice
    chain = mixed(system, epsilon_greedy(system.first, choice, epsilon)) if epsilon else followed(system, choice)
    rough = job.method is None and not (warm or job.is_small(system))
    return evaluated(bellman, chain, (1e-2 if rough else 1e-12) * np.abs(chain.reward).mean(), "krylov", values)


def _refuse_paying_loops(graph: Graph, job: Job) -> None:
    """Raise unless every way of staying for ever loses reward at a proven rate."""
    label, inside = graph.end_components(graph.everything)
    if not job.softness.temperature:
        pays = np.zeros(graph.system.size, np.bool_)
        pays[label[graph.owner[inside & (graph.system.reward > 0)]]] = True
        inside &= pays[label[graph.owner]]
    if inside.any():
        rough = Job(None, 1e-12, job.softness, job.threads)
        answer, low, high = solve_components(graph, label, inside, rough, None, sign_only=True)
        if len(suspects := np.flatnonzero(graph.having(inside) & (high >= 0))):
            state = suspects[low[suspects].argmax()]
            raise Unbounded(_recurrent(graph, answer.plan.choice, state), int(low[state] > 0))  # type: ignore[arg-type]


def _recurrent(graph: Graph, choice: Indices, state: int) -> int:
    """Return a state of a loop into which a choice leads from some state."""
    return int(components_of(followed(graph.system, choice), np.arange(len(choice)) == state).order[0])


def _prefer_ending(graph: Graph, answer: Answer, job: Job) -> Answer:
    """Where the policy may wander for ever and an equally good one surely ends, take that one, and prove it as good."""
    system, (values, choice, _) = graph.system, answer.plan
    assert choice is not None
    size, trial = np.abs(values).max(), choice.copy()
    ending = graph.steer_surely(~system.live, graph.taking(choice), trial)
    tied = action_values(system, values) >= values[graph.owner] - 2 * answer.bound - 1e-14 * size
    if (graph.steer_surely(ending, tied, trial) == ending).all():
        return answer
    earned = solve_total(without_choice(followed(system, trial)), Job(None, job.tol / 8, threads=job.threads), values)
    bound = answer.bound + earned.bound + max(float(np.max(values - earned.plan.values)), 0.0)
    if size and bound > job.tol * size:
        return answer
    return answer._replace(plan=Plan(values, trial), bound=bound)
