"""Total reward, at discount 1. The graph is read first, so that iteration has an answer."""

import numpy as np

from tabrl._core.arrays import Flags, Floats, Indices
from tabrl.planning.bellman.kernels import PolicySmoothing
from tabrl.planning.bellman.operator import Plan, system_under, weights_of
from tabrl.planning.bounds.scale import scales
from tabrl.planning.bounds.ties import action_value_bounds
from tabrl.planning.chains import followed
from tabrl.planning.criteria.loops import Loops, Unbounded, refuse_unless_other_loops_lose
from tabrl.planning.criteria.terminating import solve_terminating
from tabrl.planning.graph.quotient import quotient, restricted
from tabrl.planning.graph.reachability import almost_sure_attractor, reaches
from tabrl.planning.graph.scc import closed_states, components_of, digraph_of
from tabrl.planning.linear.solve import ChainSolver
from tabrl.planning.methods.settings import Adaptive
from tabrl.planning.problem import Answer, OutOfReach, Problem
from tabrl.planning.sparse import SparseMDP


def solve_total(system: SparseMDP, problem: Problem, warm: Floats | None) -> Answer:
    """Solve a model at discount 1. A state with no finite value gets −∞.

    Each set of states in which an episode can wander for free becomes one, which may stop for 0.

    Raises:
        Unbounded: If a loop gains, or its rewards cancel.
    """
    loops = Loops(system, problem.smoothing, components_of(digraph_of(system)))
    free = loops.free()
    merged = quotient(system, free) if free.inside.any() else None
    if merged is None:
        loops.refuse_unless_all_lose(problem.effort)
    elif loops.may_gain():
        refuse_unless_other_loops_lose(merged.system, problem)

    dead = loops.dead_ends(free)
    if dead.any():
        return _solve_without(dead, system, problem, warm)
    if merged is None:
        return solve_terminating(system, problem, loops.components, warm)

    if warm is not None:
        warm = merged.system.padded(warm) * merged.system.live
    # Which leaves room to prefer a policy that ends.
    stricter = problem._replace(tol=problem.tol / 2)
    answer = solve_terminating(merged.system, stricter, loops.components.after_sink(), warm)
    may_wander = merged.stops(answer.plan.chosen).any()
    answer = answer.mapped(merged.lifted)._replace(bounds=answer.bounds[merged.node])
    if may_wander and not loops.is_forced and not any(problem.smoothing):
        return _prefer_ending(system, problem, answer)
    return answer


def _solve_without(dead: Flags, system: SparseMDP, problem: Problem, warm: Floats | None) -> Answer:
    """Solve the states that can keep clear of the dead ends. A dead end takes its best reward."""
    risk = system.with_rewards(np.zeros(len(system.reward))).action_values(dead.astype(np.float64))
    owner = system.owner
    rest = restricted(system, (risk == 0) & ~dead[owner])
    by_reward = np.lexsort((-system.reward, owner))
    resigned = by_reward[system.first[:-1][dead]]

    def lifted(plan: Plan) -> Plan:
        values, choice, weights = rest.lifted(plan)
        if choice is not None:
            choice[dead] = resigned
        if weights is not None:
            weights[resigned] = 1.0
        return Plan(np.where(dead, -np.inf, values), choice, weights)

    return solve_total(rest.system, problem, None if warm is None else warm * ~dead).mapped(lifted)


def _prefer_ending(system: SparseMDP, problem: Problem, answer: Answer) -> Answer:
    """Where the policy may wander and an equally good one surely ends, take and prove that one."""
    values, choice, _ = answer.plan
    assert choice is not None
    if system.live.all():
        return answer
    chain = followed(system, choice)
    graph = digraph_of(chain)
    ending = ~reaches(chain, closed_states(graph, components_of(graph)))
    q = action_value_bounds(system, values, answer.bounds)
    tied = q.upper >= np.repeat(values - answer.bounds, system.counts)
    trial = choice.copy()
    almost_sure_attractor(system, ending, tied, trial)
    switched = trial != choice
    if not switched.any():
        return answer
    is_no_worse = (q.lower[trial[switched]] >= values[switched]).all()
    if is_no_worse and not answer.bounds[switched].any():
        return answer._replace(plan=Plan(values, trial))
    return _if_as_good(system, problem, answer, trial)


def _if_as_good(system: SparseMDP, problem: Problem, answer: Answer, choice: Indices) -> Answer:
    values = answer.plan.values
    evaluation = Problem(Adaptive(), problem.tol / 8, PolicySmoothing(), problem.effort)
    plan = Plan(values, choice)
    own = system_under(system, weights_of(system, plan), 0.0)
    try:
        earned = solve_total(own, evaluation, values)
    except OutOfReach, Unbounded:
        return answer
    bounds = answer.bounds + earned.bounds + np.maximum(values - earned.plan.values, 0.0)
    scale = scales(system, problem.smoothing, plan, ChainSolver(problem.effort), problem.tol)
    if (bounds <= np.maximum(problem.tol * scale, 2 * answer.bounds)).all():
        return answer._replace(plan=plan, bounds=bounds)
    return answer
