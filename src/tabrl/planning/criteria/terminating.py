"""Discount 1, where every state can end and every endless policy loses without limit."""

import math

import numpy as np

from tabrl._core.arrays import Floats
from tabrl.planning.bellman.operator import Backup, Plan, StoredOperator
from tabrl.planning.certify import certified
from tabrl.planning.graph.end_components import maximal_end_components, possible_loops
from tabrl.planning.graph.reachability import make_proper
from tabrl.planning.graph.scc import Components
from tabrl.planning.iterate import iterate
from tabrl.planning.problem import Answer, Problem, nothing_to_solve
from tabrl.planning.rounding import ROUNDING_FLOOR, Tolerance
from tabrl.planning.sparse import SparseMDP
from tabrl.planning.topological import evaluated, proper_start

# Of the mean reward; the residual to which a textbook method's first policy is evaluated.
EXACT = 1e-12
LONGEST_DESCENT = 1e4  # backups that values may spend sinking through a loop's losses


def solve_terminating(
    system: SparseMDP, problem: Problem, components: Components, warm: Floats | None
) -> Answer:
    if not len(system.reward):
        return nothing_to_solve(system, problem)
    start = Plan(np.zeros(system.size)) if warm is None else _greedy_start(system, problem, warm)
    history = problem.new_history()
    if not problem.method.decomposes:
        start = _iterate(system, problem, components, start, warm, history)
    elif history is not None:
        history.append(Plan(start.values))
    answer = certified(system, problem, components, start)
    if history is not None and problem.method.decomposes:
        history.append(answer.plan)
    return answer._replace(history=tuple(history or ()))


def _greedy_start(system: SparseMDP, problem: Problem, warm: Floats) -> Plan:
    """Return the policy that is greedy in some values, made to end, with its own values."""
    operator = StoredOperator(system, problem.smoothing, problem.effort)
    operator.apply(warm)
    make_proper(system, operator.choice)
    return evaluated(system, problem.smoothing, problem.effort, Plan(warm, operator.choice), EXACT)


def _iterate(
    system: SparseMDP,
    problem: Problem,
    components: Components,
    start: Plan,
    warm: Floats | None,
    history: list[Plan] | None,
) -> Plan:
    """Run a textbook method on the whole model."""
    guess = start.values if warm is None else warm
    if start.choice is None:
        start = proper_start(system, problem.smoothing, problem.effort, guess, EXACT)
    if problem.method.needs_proper_start or _would_sink_slowly(
        system, components, guess, start.values
    ):
        guess = start.values
    operator = StoredOperator(system, problem.smoothing, problem.effort, start.choice)
    solver = problem.method.start(operator, problem.effort)
    goal = LargestValueGoal(problem.tol / (8 + math.sqrt(system.size)))
    values, _ = iterate(
        operator, problem.method, solver, goal, solver.first_values(guess), problem.effort, history
    )
    return operator.plan(values)


def _would_sink_slowly(
    system: SparseMDP, components: Components, guess: Floats, floor: Floats
) -> bool:
    """Return whether backups from a guess might go round a cheap loop for ages before leaving."""
    loops = maximal_end_components(system, possible_loops(system, components))
    least_loss = -system.reward[loops.inside & (system.reward < 0)].max(initial=-math.inf)
    return bool(np.max(guess - floor) > LONGEST_DESCENT * least_loss)


class LargestValueGoal:
    """Met when the residual is a share of the largest value, or down to rounding."""

    def __init__(self, share: float) -> None:
        self.share = share
        self.rounding = 0.0

    def still_needed(self, values: Floats, backup: Backup) -> Tolerance | None:
        self.rounding = max(self.rounding, backup.rounding)
        needed = max(self.share * backup.size / 4, ROUNDING_FLOOR * self.rounding)
        return None if backup.span <= needed else Tolerance(0.0, needed)
