"""Policy iteration, exact and modified."""

import math

import numpy as np

from tabrl._core.arrays import Floats
from tabrl.planning.bellman.operator import Backup, BellmanOperator
from tabrl.planning.graph.reachability import make_proper
from tabrl.planning.graph.scc import closed_states, components_of, digraph_of
from tabrl.planning.linear.solve import ChainSolver
from tabrl.planning.linear.textbook import relax, solve_directly
from tabrl.planning.methods.base import Evaluation, TextbookSolver
from tabrl.planning.rounding import Tolerance
from tabrl.planning.sparse import MarkovRewardProcess
from tabrl.planning.tactics import Effort

STALLED_ITERATIONS = 6  # evaluations of one policy that may fail to halve the residual
MOST_SWEEPS = 1_000_000  # in one evaluation, as for value iteration in all
# Of the residual needed, so that evaluation is never what a proof waits for.
EVALUATION_SHARE = 1 / 8


class StallWatch:
    """Counts the evaluations in a row that neither changed the policy nor halved the residual."""

    def __init__(self) -> None:
        self.count = 0
        self.last_residual = math.inf

    def has_stalled(self, backup: Backup, residual: float) -> bool:
        has_progressed = backup.switched or residual < self.last_residual / 2
        self.count = 0 if has_progressed else self.count + 1
        self.last_residual = residual
        return self.count > STALLED_ITERATIONS


class Evaluations(TextbookSolver):
    def __init__(self, operator: BellmanOperator, effort: Effort, evaluation: Evaluation) -> None:
        super().__init__(operator)
        self.evaluation = evaluation
        self.solver = ChainSolver(effort)
        self.watch = StallWatch()

    def improve(self, values: Floats, backup: Backup, needed: Tolerance) -> Floats:
        chain = self.operator.chain()
        if chain.discount == 1 and not _ends(chain):
            make_proper(self.operator.system.stored(), self.operator.choice)
            self.has_stalled = True  # only rounding can have made an endless policy look better
            return values
        better = backup.values
        target = max(EVALUATION_SHARE * needed.absolute, backup.rounding)
        if not self._evaluate(chain, better, target):
            self.has_stalled = True
            return values
        self.has_stalled = self.watch.has_stalled(backup, backup.span)
        return better

    def _evaluate(self, chain: MarkovRewardProcess, values: Floats, target: float) -> bool:
        if self.evaluation == "direct":
            return solve_directly(chain, values)
        if self.evaluation == "krylov":
            return self.solver.solve(chain, values, Tolerance(0.0, target))
        return relax(chain, values, target, MOST_SWEEPS, in_place=self.evaluation == "gauss-seidel")


class Sweeps(TextbookSolver):
    def __init__(self, operator: BellmanOperator, sweeps: int) -> None:
        super().__init__(operator)
        self.sweeps = sweeps

    def improve(self, values: Floats, backup: Backup, needed: Tolerance) -> Floats:
        chain = self.operator.chain()
        better = backup.values
        spare = np.empty(len(values))
        for _ in range(self.sweeps - 1):
            self.operator.sweep(chain, better, spare)
            better, spare = spare, better
        return better


def _ends(chain: MarkovRewardProcess) -> bool:
    graph = digraph_of(chain)
    return not closed_states(graph, components_of(graph)).any()
