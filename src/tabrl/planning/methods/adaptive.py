"""The default method."""

import math

import numpy as np

from tabrl._core.arrays import Floats, Indices
from tabrl.planning.bellman.operator import Backup, BellmanOperator
from tabrl.planning.graph.reachability import all_pairs, attractor, make_proper
from tabrl.planning.linear.solve import CACHED, ChainSolver
from tabrl.planning.methods.base import Solver
from tabrl.planning.methods.policy_iteration import StallWatch
from tabrl.planning.rounding import Tolerance
from tabrl.planning.sparse import NONE, MarkovRewardProcess
from tabrl.planning.tactics import Effort, Tactic

# These four were chosen on the seven families of the solver benchmark.
# Share of the residual that evaluating a policy may leave while the policy still changes.
FORCING = 0.1
FAST_CONTRACTION = 0.85  # sweeps that each leave less of the residual than this always go on
TRIAL_SWEEPS = 6  # over which that rate is judged
SOLVE_COST_IN_SWEEPS = 50
# A chain that mixes slowly, with so few outcomes in its mean row, is seldom far from a line.
THIN = 2
THIN_COST_IN_SWEEPS = 6  # of eliminating its states; measured on the forest
# Of that share, after each iteration that fails to lower the residual. An error adds up over an
# episode, so on the plateau a gentler cut leaves a dozen iterations with nothing to go by.
SETBACK = 1 / 4
MOST_CAUTION = 8  # times as exact as is needed; enough for the plateau's iterations to end
# Improvement sweeps wait for this many evaluations in a model beyond the cache. On the maze and the
# tandem queue they cost more there than the iterations that they save.
PLAIN_EVALUATIONS = 12
CHEAP_TO_DECOMPOSE = 4  # actions in the mean state, at which that costs about as much as one solve
FIRST_SOLVES = 16  # before any decomposing; the benchmark's endless models need no more
NEARLY_DONE = 100  # an iteration that cuts the residual by this much is left to finish
# Of endless policies. Only errors make one look better, so more mean a loop that gains by them.
MOST_REPAIRS = 20
# In a row that fail to halve the residual; the outside models seldom take more.
CREEPING_ITERATIONS = 4


def on_whole_model(operator: BellmanOperator, effort: Effort) -> Solver:
    """Return the solver that begins a solve, and hands over to the components when that pays."""
    system = operator.system
    most_solves = math.inf
    if (
        operator.group is None
        and system.is_stored
        and not any(operator.smoothing)
        and effort.allows(Tactic.TOPOLOGICAL_ORDER)
    ):
        # Decomposing reads every pair, and a solve only the chosen ones, so wait until both have
        # cost as much.
        most_solves = FIRST_SOLVES + len(system.reward) // (CHEAP_TO_DECOMPOSE * system.size)
    return InexactPolicyIteration(operator, effort, sweeps_first=True, most_solves=most_solves)


class InexactPolicyIteration:
    """Policy iteration that evaluates each policy only as far as the next improvement needs.

    With ``sweeps_first`` it sweeps the policy's chain while that makes fast progress. Unless
    ``is_cold``, it begins from a policy that is nearly right, and only near ties are left.
    """

    def __init__(
        self,
        operator: BellmanOperator,
        effort: Effort,
        *,
        sweeps_first: bool,
        is_cold: bool = True,
        most_solves: float = math.inf,
    ) -> None:
        self.operator = operator
        self.effort = effort
        self.solver = ChainSolver(effort)
        self.is_sweeping = sweeps_first and effort.allows(Tactic.POLICY_SWEEPS)
        self.has_stalled = False
        self.watch = StallWatch()
        self.forcing = Forcing()
        self.front = Front(operator)
        self.may_steer = is_cold
        is_large = operator.system.size > CACHED
        self.plain_evaluations = PLAIN_EVALUATIONS if is_cold and is_large else 0
        self.evaluations = 0
        self.last_span = math.inf
        self.solves_left = most_solves
        self.repairs_left = MOST_REPAIRS
        self.proper: Indices | None = None  # the last choice that was seen to end

    def first_values(self, values: Floats) -> Floats:
        return values

    def improve(self, values: Floats, backup: Backup, needed: Tolerance) -> Floats:
        if self.solves_left <= 0 and backup.span > self.last_span / NEARLY_DONE:
            self.has_stalled = True
            return backup.values
        self.last_span = backup.span
        chain = self.operator.chain()
        cost = chain.outcomes / self.operator.system.backup_work  # of a sweep, beside a backup
        share = min(FORCING if self.is_sweeping else FORCING / 3, cost)
        tolerance = self.forcing.tolerance(backup, needed, share)
        better = self._sweep(chain, backup.values, max(tolerance.absolute, backup.rounding))
        if self.may_steer and self._steer(better, backup):
            chain = self.operator.chain()
            better = self._sweep(chain, better, max(tolerance.absolute, backup.rounding))
        self.may_steer = False
        self.has_stalled = self.watch.has_stalled(backup, backup.span)
        if self.is_sweeping:
            return better
        evaluated = self._evaluate(chain, better, tolerance)
        self.solves_left -= 1
        self.has_stalled |= self.repairs_left <= 0
        if evaluated is None:
            self.has_stalled = True
            return values
        if self.front.is_creeping(backup) and self.effort.uses(Tactic.SHORTCUT):
            return np.maximum(evaluated, self._shortcut(values, better, tolerance))
        self.evaluations += 1
        if (
            backup.switched
            and self.evaluations > self.plain_evaluations
            and self.effort.allows(Tactic.IMPROVEMENT_SWEEPS)
            and self.operator.improve_in_place(evaluated)
        ):
            self.effort.uses(Tactic.IMPROVEMENT_SWEEPS)
        return evaluated

    def _sweep(self, chain: MarkovRewardProcess, values: Floats, target: float) -> Floats:
        """Sweep until the span of the changes is the target, or until that proves too slow."""
        spare = np.empty(len(values))
        spans: list[float] = []
        is_thin = chain.outcomes <= THIN * chain.size
        cost = THIN_COST_IN_SWEEPS if is_thin else SOLVE_COST_IN_SWEEPS
        while self.is_sweeping and self.effort.uses(Tactic.POLICY_SWEEPS):
            spans.append(self.operator.sweep(chain, values, spare))
            values, spare = spare, values
            if spans[-1] <= target:
                break
            if len(spans) > TRIAL_SWEEPS:
                rate = min(spans[-1] / spans[-1 - TRIAL_SWEEPS], 1) ** (1 / TRIAL_SWEEPS)
                self.is_sweeping = rate < FAST_CONTRACTION or spans[-1] * rate**cost <= target
        return values

    def _evaluate(
        self, chain: MarkovRewardProcess, guess: Floats, tolerance: Tolerance
    ) -> Floats | None:
        """Return the values of the greedy policy, which at discount 1 is first made to end."""
        tolerance = Tolerance(tolerance.relative / 2, tolerance.absolute / 2)
        values = guess.copy()
        ends = self.solver.solve(chain, values, tolerance)
        if chain.discount == 1:
            if not ends and make_proper(
                self.operator.system.stored(), self.operator.choice, self.proper
            ):
                self.repairs_left -= 1
                values = guess.copy()
                ends = self.solver.solve(self.operator.chain(), values, tolerance)
            self.proper = self.operator.choice.copy()
        return values if ends else None

    def _steer(self, values: Floats, backup: Backup) -> bool:
        """Steer states that have seen no reward at the rest, if many. Return whether it did."""
        if not self.front.can_steer:
            return False
        system = self.operator.system.stored()
        if not system.has_choice:
            return False
        flat = (self.operator.choice != NONE) & (values <= values.min() + 4 * backup.slack)
        if not (len(flat) / 4 < flat.sum() < len(flat) and self.effort.uses(Tactic.ATTRACTOR)):
            return False
        attractor(system, ~flat, all_pairs(system), self.operator.choice)
        return True

    def _shortcut(self, values: Floats, backed_up: Floats, tolerance: Tolerance) -> Floats:
        """Return the values of the policy in which each state below a front heads for it."""
        system = self.operator.system.stored()
        choice = self.operator.choice
        greedy = choice.copy()
        at_front = backed_up[np.argmax(backed_up - values)]
        attractor(system, backed_up >= at_front, all_pairs(system), choice)
        found = backed_up.copy()
        ends = self.solver.solve(self.operator.chain(), found, tolerance)
        choice[:] = greedy
        return found if ends else np.full(len(found), -math.inf)


class Forcing:
    """Sets how exactly to evaluate, as an inexact Newton method does. Setbacks make it stricter."""

    def __init__(self) -> None:
        self.least_residual = math.inf
        self.setbacks = 0

    def tolerance(self, backup: Backup, needed: Tolerance, share: float) -> Tolerance:
        is_first = self.least_residual == math.inf
        self.setbacks += backup.span >= self.least_residual
        self.least_residual = min(self.least_residual, backup.span)
        absolute = needed.absolute / 2
        # Once the largest values have settled, their residual says nothing of the smaller ones.
        if (backup.switched or is_first) and backup.span > needed.relative * backup.size:
            absolute = max(absolute, share * self.least_residual * SETBACK**self.setbacks)
        # Among ties, the errors of an evaluation can hold the next residual above what is needed.
        return Tolerance(needed.relative / min(1 + self.setbacks, MOST_CAUTION), absolute)


class Front:
    """Notices when improvements creep along a front, a few states in each iteration."""

    def __init__(self, operator: BellmanOperator) -> None:
        system = operator.system
        self.can_steer = system.is_stored and not any(operator.smoothing)
        # A shortcut reads every pair.
        self.patience = CREEPING_ITERATIONS + len(system.reward) // (16 * system.size)
        self.halved_at = math.inf  # the residual when it was last halved
        self.creeping = 0

    def is_creeping(self, backup: Backup) -> bool:
        self.creeping += 1
        if backup.span < self.halved_at / 2:
            self.halved_at = backup.span
            self.creeping = 0
        if self.creeping < self.patience or not self.can_steer:
            return False
        self.creeping = 0
        self.patience *= 2
        return True
