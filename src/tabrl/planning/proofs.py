"""Proofs of an error bound from one Bellman backup, whatever method found the values."""

import math

import numpy as np

from tabrl.arrays import Floats
from tabrl.planning import backups, linear
from tabrl.planning.bellman import Bellman
from tabrl.planning.job import Plan
from tabrl.planning.system import ROUNDING, System, loop
from tabrl.primitives import U, within

ROUNDS = 40  # of policy iteration in search of an upper bound
WORK = 2e8  # outcomes that the search by raising may read


class Proof:
    """Judges the last backup of an operator, against an error of ``allowed`` or else of ``tol`` times the values.

    An attempt sets ``residual``, which measures TV − V, and ``needed``, the residual at which a proof is likely.
    A ``polish`` below 1 puts the proof off until the residual is that much smaller, or down to rounding.
    """

    def __init__(self, bellman: Bellman, tol: float, allowed: float | None, polish: float) -> None:
        self.bellman, self.tol, self.fixed, self.polish = bellman, tol, allowed, polish
        self.residual = self.needed = self.allowed = self.bound = math.inf

    def attempt(self, values: Floats) -> Plan | None:
        """Return values and a policy that are both within ``bound ≤ allowed`` of the optimum, or None."""
        raise NotImplementedError

    def _allowed_at(self, size: float) -> float:
        return self.tol * max(size, self.bellman.floor) if self.fixed is None else self.fixed


class Discounted(Proof):
    """MacQueen's bounds."""

    def attempt(self, values: Floats) -> Plan | None:
        bellman, discount = self.bellman, self.bellman.system.discount
        low, high = (min(bellman.low, 0), max(bellman.high, 0)) if bellman.ends else (bellman.low, bellman.high)
        shift, self.bound = backups.discounted_bound(discount, low, high, bellman.slack)
        size = max(-bellman.bottom - shift, bellman.top + shift)
        self.residual, self.allowed = high - low, self._allowed_at(size)
        self.needed = self.polish * self.allowed * (1 - discount)
        is_early = self.polish < 1 and self.residual > max(self.needed, 8 * bellman.slack)
        if is_early or not self.bound <= self._allowed_at(size - self.bound):
            return None
        return Plan.of(np.where(bellman.live, bellman.out + shift, 0.0), bellman)


class Total(Proof):
    """Bounds at discount 1, for a system in which every policy that never ends loses without limit.

    With W the greedy policy's expected steps, that policy earns at least V − max(V − TV) W. Any U with TU ≤ U is above
    the optimum. V + cW is tried first. If a slower policy ties, U is sought as the optimum when each step pays c more.
    """

    def __init__(self, bellman: Bellman, tol: float, allowed: float | None, polish: float) -> None:
        super().__init__(bellman, tol, allowed, polish)
        self.steps, self.longest = np.zeros(bellman.system.size), 8 + math.sqrt(bellman.system.size)

    def attempt(self, values: Floats) -> Plan | None:
        bellman = self.bellman
        self.residual = max(bellman.high, -bellman.low, 0.0)
        self.allowed = self._allowed_at(max(-bellman.bottom, bellman.top) / (1 + 2 * self.tol))
        self.needed = self.polish * self.allowed / (4 * self.longest)
        if self.residual > max(self.needed, 8 * bellman.slack):
            return None
        plan = self._prove(values)
        if plan is None:
            self.longest *= 4
            self.needed = min(self.needed, self.residual) / 4
        return plan

    def _prove(self, values: Floats) -> Plan | None:
        bellman, chain = self.bellman, self.bellman.chain()
        counting, spare = chain.paying(bellman.live.astype(np.float64)), np.empty(len(values))
        if not linear.solve_chain(counting, self.steps, 0.05):
            self.steps[:] = 0
            return None
        _, excess = backups.sweep(counting, self.steps, spare, 0, len(values))
        descent = 1 - excess - 4 * bellman.unit * (1 + self.steps.max())  # W − PW is at least this
        if not descent > 0.5:
            self.steps[:] = 0
            return None
        steps = self.steps / descent
        self.longest = max(self.longest, steps.max())
        lower = values - (max(-bellman.low, 0) + 3 * bellman.slack) * steps
        bonus = 1.5 * max(bellman.high, 0) + 4 * bellman.slack
        guess = values + bonus * steps
        self.bound = float(np.max(guess - lower))
        if self.bound > self.allowed:
            return None
        plan, choice = Plan.of(bellman.out.copy(), bellman), bellman.choice.copy()
        linear.solve_chain(chain, plan.values, max(self.residual / 2, bellman.slack))
        upper = self._upper(guess, bonus, lower + self.allowed)
        if upper is None:
            bellman.choice[:] = choice
            bellman.apply(values)
            self.bound = math.inf
            return None
        self.bound = float(np.max(upper - lower)) * (1 + 4 * ROUNDING)
        return plan._replace(values=np.clip(plan.values, lower, upper))

    def _upper(self, guess: Floats, bonus: float, limit: Floats) -> Floats | None:
        """Return a U with TU ≤ U that stays below the limit, or None."""
        bellman, upper, excess = self.bellman, guess.copy(), math.inf
        for _ in range(ROUNDS):
            bellman.apply(upper)
            if bellman.high + bellman.slack <= 0:
                return upper
            chain = bellman.chain()
            if not linear.solve_chain(chain.paying(chain.reward + bonus * bellman.live), upper, bonus / 4):
                break
            if not (upper <= limit).all():
                excess = np.max(upper - guess)
                break
        if excess <= 100 * self.allowed or bellman.soft:
            return None
        system, most = bellman.system, int(WORK / (len(bellman.system.next_state) + 100)) + 20
        return guess if _raise(system, guess, limit, bellman.unit, bonus, most) else None


@loop
def _raise(system: System, upper: Floats, limit: Floats, unit: float, bonus: float, most: int) -> bool:
    """Raise each U(s) that is below TU(s), until none is. Return whether that ended below the limit.

    This serves where tied policies can wander for exponentially long on a plateau of equal values. Differences of
    equal values have no rounding error, so it is enough to make the plateau exactly level.
    """
    for _ in range(most):
        settled = True
        for s in range(U(len(upper))):
            for i in within(system.first, s):
                total, spread = backups.differences(system, i, upper[s], upper)
                excess = system.reward[i] + total + unit * (abs(system.reward[i]) + spread) + system.noise
                if excess > 0:
                    level = -math.inf
                    for j in within(system.first_outcome, i):
                        level = max(level, upper[system.next_state[j]])
                    upper[s] = min(upper[s] + excess + bonus, level if system.reward[i] == 0 else math.inf)
                    settled = False
            if upper[s] > limit[s]:
                return False
        if settled:
            return True
    return False
