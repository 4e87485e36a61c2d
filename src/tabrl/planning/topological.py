"""Solve a model one strongly connected component at a time, each after those that it leads to.

A state that lies on no cycle needs one backup. A cycle is swept in place while that promises to be
quick, and otherwise gets policy iteration. Nothing here is proven: ``certify.py`` does that.
"""

import math

import numpy as np

from tabrl._core.arrays import Floats, Indices
from tabrl._jit.primitives import U, span
from tabrl.planning.bellman.in_place import back_up, sweep_in_order
from tabrl.planning.bellman.kernels import PolicySmoothing
from tabrl.planning.bellman.operator import (
    Backup,
    Plan,
    StoredOperator,
    chain_under,
    epsilon_greedy,
)
from tabrl.planning.graph.blocks import block_at
from tabrl.planning.graph.reachability import all_pairs, attractor
from tabrl.planning.graph.scc import Components, one_component
from tabrl.planning.iterate import iterate
from tabrl.planning.linear.solve import ChainSolver
from tabrl.planning.methods.adaptive import InexactPolicyIteration
from tabrl.planning.methods.settings import Adaptive
from tabrl.planning.rounding import Tolerance
from tabrl.planning.row_kernels import balanced, prefetch_pairs
from tabrl.planning.sparse import NONE, SparseMDP, loop
from tabrl.planning.tactics import Effort, Tactic, is_promising, most_sweeps

SWEEPS = 20  # cost about as much as policy iteration on a component; chosen on the outside models
MOST_OF_THE_MODEL = 0.8  # of the states; a block this large is not worth copying out
ROUGH = 1e-2  # of the mean reward; the residual to which a first policy is evaluated


class TopologicalSolver:
    """Improves a plan until each state's residual meets a tolerance.

    A plan with no choice is a cold start. Past the values in ``ceiling``, the work is of no use.
    """

    def __init__(
        self,
        system: SparseMDP,
        smoothing: PolicySmoothing,
        components: Components,
        tolerance: Tolerance,
        effort: Effort,
        ceiling: Floats | None = None,
    ) -> None:
        self.system = system
        self.smoothing = smoothing
        self.components = components
        self.tolerance = tolerance
        self.effort = effort
        self.ceiling = ceiling

    def solve(self, start: Plan) -> Plan:
        is_cold = start.choice is None
        if any(self.smoothing) or not self.effort.uses(Tactic.TOPOLOGICAL_ORDER):
            return self._policy_iteration(self.system, start, self.ceiling, is_cold=is_cold)
        choice = np.full(self.system.size, NONE, np.uint32)
        if start.choice is not None:
            choice[:] = start.choice
        plan = Plan(start.values.copy(), choice)
        self.effort.iterations += 1
        count = len(self.components.first) - 1
        sweeps = 0
        if self.effort.allows(Tactic.GAUSS_SEIDEL):
            sweeps = most_sweeps(SWEEPS, len(self.system.next_state))
        k = 0
        while True:
            k, has_swept = _solve_easy(
                self.system, self.components, k, sweeps, self.tolerance, plan.values, choice
            )
            if has_swept:
                self.effort.uses(Tactic.GAUSS_SEIDEL)
            if k == count:
                return plan
            end = self.components.end_of_block(k, self.effort.tuning.block)
            low = int(self.components.first[k])
            high = int(self.components.first[end])
            if high - low >= MOST_OF_THE_MODEL * self.system.size:
                whole = start if is_cold else plan
                return self._policy_iteration(self.system, whole, self.ceiling, is_cold=is_cold)
            block = block_at(self.system, self.components, low, high, plan.values)
            own = block.own_plan(plan)
            was_swept = end == k + 1 and sweeps > 0
            if is_cold:
                own = self._cold_start(block.system, own, was_swept=was_swept)
            if not (is_cold and was_swept and self._sweep_again(block.system, own, sweeps)):
                ceiling = None if self.ceiling is None else block.own(self.ceiling)
                own = self._policy_iteration(block.system, own, ceiling, is_cold=is_cold)
            block.write(own, plan)
            k = end

    def _cold_start(self, system: SparseMDP, swept: Plan, *, was_swept: bool) -> Plan:
        """Return a first policy with its values, or else no policy.

        Where no step pays, sweeps from 0 prefer whatever they have least explored. A policy that
        heads for the end is then a better start than theirs. At discount 1, theirs is kept only if
        it ends.
        """
        if was_swept and system.discount < 1 and system.reward.max() <= 0:
            return proper_start(system, self.smoothing, self.effort, swept.values, ROUGH)
        if was_swept and (swept.chosen != NONE)[system.live].all():
            chain = chain_under(system, swept)
            values = swept.values.copy()
            tolerance = Tolerance(0.0, ROUGH * np.abs(chain.reward).mean())
            if ChainSolver(self.effort).solve(chain, values, tolerance):
                return Plan(values, swept.choice)
        return Plan(swept.values)

    def _sweep_again(self, component: SparseMDP, plan: Plan, sweeps: int) -> bool:
        """Sweep up from a policy's values, where 0 was a slow start. Return if that solved it."""
        if plan.choice is None:
            return False
        whole = one_component(component.size)
        solved, _ = _solve_easy(
            component, whole, 0, sweeps, self.tolerance, plan.values, plan.choice
        )
        return solved == 1

    def _policy_iteration(
        self, system: SparseMDP, start: Plan, ceiling: Floats | None, *, is_cold: bool
    ) -> Plan:
        if start.choice is None and system.discount == 1:
            start = proper_start(system, self.smoothing, self.effort, start.values, ROUGH)
        operator = StoredOperator(system, self.smoothing, self.effort, start.choice)
        solver = InexactPolicyIteration(operator, self.effort, sweeps_first=False, is_cold=is_cold)
        goal = ResidualGoal(operator, self.tolerance, ceiling)
        values, _ = iterate(operator, Adaptive(), solver, goal, start.values, self.effort)
        return operator.plan(values)


def proper_start(
    system: SparseMDP, smoothing: PolicySmoothing, effort: Effort, guess: Floats, share: float
) -> Plan:
    """Return a policy that heads for the end, with its values to a share of its mean reward."""
    choice = np.full(system.size, NONE, np.uint32)
    attractor(system, ~system.live, all_pairs(system), choice)
    return evaluated(system, smoothing, effort, Plan(guess, choice), share)


def evaluated(
    system: SparseMDP, smoothing: PolicySmoothing, effort: Effort, plan: Plan, share: float
) -> Plan:
    """Return a plan with the values of its choice, which ends, to a share of its mean reward."""
    weights = None
    if smoothing.epsilon:
        weights = epsilon_greedy(system.first, plan.chosen, smoothing.epsilon)
    chain = chain_under(system, Plan(plan.values, plan.chosen, weights))
    values = plan.values.copy()
    tolerance = Tolerance(0.0, share * np.abs(chain.reward).mean())
    if not ChainSolver(effort).solve(chain, values, tolerance):
        values = plan.values
    return Plan(values, plan.chosen)


class ResidualGoal:
    """Met when each state's residual is within the tolerance, at its own backup's magnitude."""

    def __init__(
        self, operator: StoredOperator, tolerance: Tolerance, ceiling: Floats | None
    ) -> None:
        self.operator = operator
        self.tolerance = tolerance
        self.ceiling = ceiling

    def still_needed(self, values: Floats, backup: Backup) -> Tolerance | None:
        if self.ceiling is not None and (values > self.ceiling).any():
            return None
        operator = self.operator
        if _is_settled(operator.system, operator.choice, self.tolerance, values, backup.values):
            return None
        return self.tolerance


@loop
def _is_settled(
    system: SparseMDP, choice: Indices, tolerance: Tolerance, values: Floats, backed_up: Floats
) -> bool:
    for s in range(U(len(values))):
        residual = abs(backed_up[s] - values[s])
        if residual <= tolerance.at(abs(values[s])) or choice[s] == NONE:
            continue
        _, magnitude = balanced(system, choice[s], U(NONE), values)
        if residual > tolerance.at(magnitude):
            return False
    return True


@loop
def _solve_easy(
    system: SparseMDP,
    components: Components,
    begin: int,
    most_sweeps: int,
    tolerance: Tolerance,
    values: Floats,
    choice: Indices,
) -> tuple[int, bool]:
    """Solve successive components by sweeps, as far as one that is slow.

    Return where it stopped, and whether it swept a cycle.
    """
    has_swept = False
    for k in range(begin, len(components.first) - 1):
        low, high = span(components.first, k)
        if high - low == 1:
            prefetch_pairs(system, components.order, low)
            back_up(system, U(components.order[low]), tolerance, values, choice)
            continue
        largest = total = last_total = math.inf
        sweeps = 0
        while largest > 1:
            if not is_promising(largest, total / last_total, sweeps, most_sweeps):
                return k, has_swept
            last_total = total
            largest, total = sweep_in_order(
                system, components.order[low:high], tolerance, values, choice
            )
            sweeps += 1
            has_swept = True
    return len(components.first) - 1, has_swept
