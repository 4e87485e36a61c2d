"""What the criteria are asked and what they answer, over a sparse model's states and pairs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import Floats
from tabrl.planning.bellman.kernels import PolicySmoothing
from tabrl.planning.bellman.operator import Plan, StoredOperator
from tabrl.planning.methods.base import ExactMethod
from tabrl.planning.sparse import Transitions
from tabrl.planning.tactics import Effort

# People read the values of a small model digit by digit, and these digits are nearly free.
POLISH = 1e-4
MODEST = 300  # times the size of a small model; by default about 100 MB of outcomes
STATES_PER_SMALL_OUTCOME = 1 / 15  # so that by default a model of 2,000 states is polished too


class Problem(NamedTuple):
    method: ExactMethod
    tol: float
    smoothing: PolicySmoothing
    effort: Effort
    keeps_history: bool = False

    def is_small(self, system: Transitions) -> bool:
        return system.outcomes <= self.effort.tuning.small

    def may_store(self, system: Transitions) -> bool:
        """Return whether a model is written out, or is of a size at which that costs little."""
        is_modest = system.outcomes <= MODEST * self.effort.tuning.small
        return system.is_stored or is_modest or any(self.smoothing)

    def aim(self, system: Transitions) -> float:
        """Return the relative error to aim for, which is ``tol`` or less."""
        has_few_states = system.size <= STATES_PER_SMALL_OUTCOME * self.effort.tuning.small
        return self.tol * POLISH if self.is_small(system) or has_few_states else self.tol

    def new_history(self) -> list[Plan] | None:
        return [] if self.keeps_history else None


class Answer(NamedTuple):
    plan: Plan
    bounds: Floats  # (states,) on the error of each value or gain, and on the policy's loss
    history: tuple[Plan, ...] = ()
    gain: Floats | None = None

    def mapped(self, change: Callable[[Plan], Plan]) -> Answer:
        return self._replace(plan=change(self.plan), history=tuple(map(change, self.history)))


def nothing_to_solve(system: Transitions, problem: Problem) -> Answer:
    """Return the answer for a model in which every state is terminal."""
    zeros = np.zeros(system.size)
    plan = StoredOperator(system.stored(), problem.smoothing, problem.effort).plan(zeros)
    return Answer(plan, zeros, (Plan(zeros),) if problem.keeps_history else ())


class OutOfReach(Exception):
    """Rounding stands in the way of a proof. Only the caller knows the user's tolerance."""


class NeedsGraph(Exception):
    """The answer depends on which states lead to which, and the outcomes are not stored."""
