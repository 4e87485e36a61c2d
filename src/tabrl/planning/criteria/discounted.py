"""Discounted reward. The method iterates on the whole model, and one bound may then serve."""

from tabrl._core.arrays import Floats
from tabrl.planning.bellman.compact import operator_of
from tabrl.planning.bellman.operator import Backup, BellmanOperator, Plan
from tabrl.planning.bounds.macqueen import UniformBound, macqueen
from tabrl.planning.iterate import iterate
from tabrl.planning.methods.adaptive import CHEAP_TO_DECOMPOSE
from tabrl.planning.methods.one_call import solve_in_one_call
from tabrl.planning.methods.settings import SWEEP_HORIZON
from tabrl.planning.problem import Answer, Problem, nothing_to_solve
from tabrl.planning.rivals import certified_against_rivals
from tabrl.planning.rounding import ROUNDING_FLOOR, Tolerance
from tabrl.planning.sparse import NONE, Transitions
from tabrl.planning.tactics import Tactic

# Of the residual needed, while the least scale is within its error of 0 and may yet fall. On the
# tandem queue, that digit costs less than evaluating the policy a second time.
UNSETTLED = 0.1


def solve_discounted(system: Transitions, problem: Problem, start: Plan) -> Answer:
    """Solve a model whose discount is below 1."""
    if not len(system.reward):
        return nothing_to_solve(system, problem)
    small = system.stored() if problem.is_small(system) else None
    if small is not None:
        system = small
    history = problem.new_history()
    is_plain = history is None and not any(problem.smoothing)
    if is_plain and small is not None and problem.effort.uses(Tactic.ONE_CALL):
        plan, bound, backups = solve_in_one_call(small, start.values, problem.aim(system))
        problem.effort.iterations += backups
    elif is_plain and problem.method.decomposes and _repays_decomposing(system, problem):
        plan, bound = start, None
    else:
        plan, bound = _iterate(system, problem, start, history)
    if bound is not None and bound.error <= problem.tol * bound.least_scale:
        return Answer(plan, bound.error * (plan.chosen != NONE), tuple(history or ()))
    answer = certified_against_rivals(system, problem, plan)
    return answer._replace(history=(*history, answer.plan) if history else ())


def _repays_decomposing(system: Transitions, problem: Problem) -> bool:
    """Where episodes end, one bound seldom serves. With few actions, components cost little."""
    has_few_actions = len(system.reward) < CHEAP_TO_DECOMPOSE * system.size
    is_allowed = system.is_stored and problem.effort.allows(Tactic.TOPOLOGICAL_ORDER)
    sweeps_are_slow = 1 / (1 - system.discount) > SWEEP_HORIZON
    return is_allowed and has_few_actions and sweeps_are_slow and not system.live.all()


def _iterate(
    system: Transitions, problem: Problem, start: Plan, history: list[Plan] | None
) -> tuple[Plan, UniformBound | None]:
    operator = operator_of(system, problem.smoothing, problem.effort, start.choice)
    solver = problem.method.start(operator, problem.effort)
    goal = UniformGoal(operator, problem.aim(system))
    values = solver.first_values(start.values)
    values, backup = iterate(
        operator, problem.method, solver, goal, values, problem.effort, history
    )
    if backup is None:
        return operator.plan(values), None
    return operator.plan(backup.values + goal.bound.shift * (operator.choice != NONE)), goal.bound


class UniformGoal:
    """Met when MacQueen's bound meets its aim, or the residual is down to rounding."""

    bound: UniformBound

    def __init__(self, operator: BellmanOperator, tol: float) -> None:
        self.operator = operator
        self.tol = tol
        self.rounding = 0.0

    def still_needed(self, values: Floats, backup: Backup) -> Tolerance | None:
        operator = self.operator
        self.bound = UniformBound._make(
            macqueen(
                operator.system.reward,
                operator.system.discount,
                operator.choice,
                backup.values,
                backup.low,
                backup.high,
                backup.slack,
                self.tol,
            )
        )
        # Or values on their way to 0 would never arrive.
        self.rounding = max(self.rounding, backup.rounding)
        needed = max(self.bound.needed, ROUNDING_FLOOR * self.rounding)
        if backup.span <= needed:
            return None
        if self.bound.least_scale <= 0:
            needed = max(UNSETTLED * needed, ROUNDING_FLOOR * self.rounding)
        return Tolerance(0.0, needed)
