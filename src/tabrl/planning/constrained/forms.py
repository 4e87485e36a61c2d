"""Two ways to write "x is some policy's occupancy" for HiGHS.

``Flows`` has a variable for each pair and an equation for each state. HiGHS's factors of those
equations fill in, unless the model is small. ``Mixtures`` is its Dantzig–Wolfe decomposition: a
variable for each of a few deterministic policies, which the solver adds as HiGHS's prices ask for
them. It takes a few rounds for each limit, so it suits any size but not a limit for every step.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from tabrl._core.arrays import Floats
from tabrl._core.progress import progress
from tabrl._core.waiting import call_aside
from tabrl.errors import ConvergenceError, InputError
from tabrl.planning.constrained.program import Program, Response, finite
from tabrl.planning.linear.matrices import matrix_of

FEASIBILITY = 1e-10  # the tightest that HiGHS takes, relative to each row's unit
HIGHS_OPTIONS = {
    "primal_feasibility_tolerance": FEASIBILITY,
    "dual_feasibility_tolerance": FEASIBILITY,
}
INFEASIBLE = 2  # linprog's status
# A limit's unit is its level, but at least this share of its largest amount, or HiGHS would face
# coefficients that differ by more than its tolerances can bear.
LEAST_UNIT = 1e-6
IMPROVEMENT = 1e-11  # a policy that gains a smaller share at the present prices is not added
MOST_ROUNDS = 2000
# At discount 1, a loop that is free at some prices may still add to another amount for ever. Each
# amount then gets at least this price, in its own unit, which makes the solver leave such loops.
LEAST_PRICE = 1e-9


class Optimum(NamedTuple):
    """A solution of one linear program."""

    variables: Floats
    prices: Floats  # (limits,) of the objective or, if there is none, of the excess
    excess: Floats  # (limits,) by which each level had to be raised


class Found(NamedTuple):
    """A policy, and what the dual proves of all that are within the limits."""

    weights: Floats  # (pairs,)
    bound: float


class Form(ABC):
    """A linear program whose variables stand for an occupancy.

    Attributes:
        units: (1 + limits,) the size of the objective and of each limit.
    """

    method = "highs-ds"

    def __init__(self, program: Program) -> None:
        self.program = program
        largest = abs(program.amounts).max(axis=1).toarray()
        largest[largest == 0] = 1.0
        self.units = largest.copy()
        levels = np.abs(program.levels)
        floored = np.maximum(levels, LEAST_UNIT * largest[1:])
        self.units[1:] = np.where(levels > 0, floored, largest[1:])
        groups = [limit.group for limit in program.limits]
        for group in set(groups):  # so that the limits of all steps are raised alike
            rows = 1 + np.flatnonzero([each == group for each in groups])
            self.units[rows] = self.units[rows].max()
        self._group = np.array(list(map(list(dict.fromkeys(groups)).index, groups)))
        self.unlimited = self.column(np.zeros(len(levels)), has_objective=True)
        self.units[0] = self.unlimited.size or self.units[0]

    @abstractmethod
    def solve(self, levels: Floats, *, has_objective: bool) -> Optimum | None:
        """Maximise the objective or, without one, raise the levels as little as can be met.

        Return None if the levels cannot be met by the variables that are known so far.
        """

    @abstractmethod
    def found(self, optimum: Optimum) -> Found:
        """Return the policy of a solution."""

    def column(self, prices: Floats, *, has_objective: bool) -> Column:
        """Return the best deterministic policy at some prices."""
        column = self._column(np.append(float(has_objective), -prices))
        if np.isnan(column.totals).any():
            least = LEAST_PRICE * (self.units[0] if has_objective else 1.0) / self.units
            factors = np.maximum(np.append(float(has_objective), prices), least)
            column = self._column(np.append(factors[0], -factors[1:]))
        if np.isnan(column.totals).any():
            raise InputError(
                "At discount 1, a policy that never ends has no finite total of a measure, so the "
                "limits cannot be weighed. Use a discount below 1, a horizon, or average=True."
            )
        return column

    def _column(self, factors: Floats) -> Column:
        program = self.program
        try:
            weights, priced = program.respond(factors)
        except InputError:
            if not factors[1:].any():
                raise  # the model has no answer even without limits
            raise InputError(
                "At discount 1 these limits reward a loop, which a policy could then follow for "
                "ever. Use a discount below 1, a horizon, or average=True."
            ) from None
        used = program.occupancy(weights)
        bound = priced - factors[1:] @ program.levels
        size = float(np.abs(factors) @ program.sizes(used))
        return Column(Response(weights, bound), used, program.totals(used), size)

    def linprog(
        self,
        amounts: sparse.csr_array,
        balance: sparse.csr_array,
        supply: Floats,
        levels: Floats,
        has_objective: bool,
    ) -> Optimum | None:
        """Solve over some variables, which have ``amounts`` and obey ``balance @ x = supply``."""
        variables = amounts.shape[1]
        scaled = sparse.diags_array(1 / self.units) @ amounts
        cost = -scaled[[0]].toarray().ravel()
        limited = scaled[1:]
        if not has_objective:
            rows = np.arange(len(levels))
            raising = sparse.csr_array((np.ones(len(rows)), (rows, self._group)))
            groups = raising.shape[1]
            cost = np.append(np.zeros(variables), np.ones(groups))
            limited = sparse.hstack([limited, -raising])
            balance = sparse.hstack([balance, sparse.csr_array((len(supply), groups))])
        bounds = levels / self.units[1:]
        result = call_aside(
            lambda: linprog(
                cost, limited, bounds, balance, supply, method=self.method, options=HIGHS_OPTIONS
            )
        )
        if result.status == INFEASIBLE:
            return None
        if not result.success:
            raise ConvergenceError(
                f"The linear program of the limits could not be solved ({result.message}). Its "
                "numbers may differ too much in size: forbid an action with inf, not a huge cost."
            )
        x = np.maximum(result.x, 0.0)
        prices = np.maximum(-result.ineqlin.marginals, 0.0) / self.units[1:]
        if has_objective:
            return Optimum(x, prices * self.units[0], np.zeros(len(levels)))
        return Optimum(x[:variables], prices, x[variables:][self._group] * self.units[1:])


class Column(NamedTuple):
    """A deterministic policy, as a variable."""

    response: Response  # whose bound is on the optimum within the limits
    used: Floats  # (pairs,) its occupancy
    totals: Floats  # (1 + limits,)
    size: float  # of its priced value, with every term made positive


class Flows(Form):
    """What leaves each state is what starts there or enters it. It needs a horizon."""

    method = "highs-ipm"  # 13 times as fast as the dual simplex on 250 random states and 20 steps

    def solve(self, levels: Floats, *, has_objective: bool) -> Optimum | None:
        program = self.program
        system = program.system
        pairs = np.arange(len(system.reward))
        shape = (system.size, len(pairs))
        leaving = sparse.csr_array((np.ones(len(pairs)), (system.owner, pairs)), shape=shape)
        entering = matrix_of(system, system.size).T
        balance = (leaving - entering).tocsr()[system.live]
        supply = program.start[system.live]
        return self.linprog(program.amounts, balance, supply, levels, has_objective)

    def found(self, optimum: Optimum) -> Found:
        weights, bound = self.column(optimum.prices, has_objective=True).response
        return Found(self.program.policy_of(optimum.variables, weights), bound)


class Mixtures(Form):
    """The occupancy is a mean of those of some deterministic policies."""

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.columns = [self.unlimited]
        self.bound = self.unlimited.response.bound

    def solve(self, levels: Floats, *, has_objective: bool) -> Optimum | None:
        with progress("Weighing the limits"):
            for _ in range(MOST_ROUNDS):
                totals = np.column_stack([column.totals for column in self.columns])
                ones = sparse.csr_array(np.ones((1, len(self.columns))))
                amounts = sparse.csr_array(totals)
                optimum = self.linprog(amounts, ones, np.ones(1), levels, has_objective)
                if optimum is None or not optimum.prices.any():
                    return optimum  # without prices, the unlimited policy is still the best
                if not has_objective and not optimum.excess.any():
                    return optimum
                column = self.column(optimum.prices, has_objective=has_objective)
                if has_objective:
                    self.bound = min(self.bound, column.response.bound)
                factors = np.append(float(has_objective), -optimum.prices)
                gain = factors @ column.totals - (factors @ totals).max()
                if gain <= IMPROVEMENT * column.size:
                    return optimum
                self.columns.append(column)
        raise ConvergenceError(
            f"The prices of the limits did not settle in {MOST_ROUNDS:,} rounds. Use fewer limits."
        )

    def found(self, optimum: Optimum) -> Found:
        program = self.program
        mixed = [(share, column) for share, column in zip(optimum.variables, self.columns) if share]
        _, heaviest = max(mixed, key=lambda part: part[0])
        weights = heaviest.response.weights
        if len(mixed) == 1:
            return Found(weights, self.bound)
        if program.request.criterion.average:  # the way to the long run counts where it is not
            on_the_way = sum(
                share * finite(program.occupancy(column.response.weights, average=False))
                for share, column in mixed
            )
            weights = program.policy_of(np.asarray(on_the_way), weights)
        used = sum(share * finite(column.used) for share, column in mixed)
        return Found(program.policy_of(np.asarray(used), weights), self.bound)
