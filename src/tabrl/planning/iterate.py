"""The loop of every method: back up, see whether that is enough, and improve the values."""

import math
from typing import Protocol

from tabrl._core.arrays import Floats
from tabrl._core.progress import progress
from tabrl.errors import ConvergenceError
from tabrl.planning.bellman.operator import Backup, BellmanOperator, Plan
from tabrl.planning.methods.base import ExactMethod, Solver
from tabrl.planning.rounding import Tolerance
from tabrl.planning.tactics import Effort


class Goal(Protocol):
    def still_needed(self, values: Floats, backup: Backup) -> Tolerance | None:
        """Return the residual to aim for, or None if there is no use in going on."""


def iterate(
    operator: BellmanOperator,
    method: ExactMethod,
    solver: Solver,
    goal: Goal,
    values: Floats,
    effort: Effort,
    history: list[Plan] | None = None,
) -> tuple[Floats, Backup | None]:
    """Return the last values, and their backup unless the solver stalled short of the goal."""
    if history is not None:
        history.append(Plan(values.copy()))
    widest = 0.0
    with progress("Solving") as report:
        for _ in range(int(method.max_iterations) + 1):
            backup = operator.apply(values)
            effort.iterations += 1
            needed = goal.still_needed(values, backup)
            if needed is None:
                return values, backup
            widest = max(widest, backup.span)
            if 0 < needed.at(backup.size) < backup.span:
                report(math.log(widest / backup.span) / math.log(widest / needed.at(backup.size)))
            values = solver.improve(values, backup, needed)
            if history is not None:
                history.append(operator.plan(values.copy()))
            if solver.has_stalled:
                return values, None
    raise ConvergenceError(
        f"{method!r} did not converge in {method.max_iterations:,} iterations. "
        "Raise max_iterations, or leave out method= to use the default."
    )
