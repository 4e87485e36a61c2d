"""Iterative refinement: measure each state's residual, and let a Krylov method correct it."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from tabrl._core.arrays import Floats
from tabrl.planning.linear.absorbing import AbsorbingChain, measure
from tabrl.planning.linear.bicgstab import BiCGSTAB
from tabrl.planning.linear.multigrid import Multigrid
from tabrl.planning.rounding import Tolerance
from tabrl.planning.tactics import Effort, Tactic

FIRST_ITERATIONS = 40  # of BiCGSTAB; about what multigrid takes for a whole solve
LATER_ITERATIONS = 300
MOST_WORK = 4e8  # outcomes that one compiled call may read, so that Ctrl-C is heard in a second
DIGITS = 1e-12  # the share of a residual that one correction can leave, before rounding misleads it
SETBACK = 1e3  # a correction that multiplies the residual by more has diverged


class Corrector(Protocol):
    def correction(self, residual: Floats, target: Floats) -> Floats:
        """Return a change of the values that brings the residuals towards their targets."""


class Refinement:
    """Solves the blocks of successive policies, and begins with the method that last worked."""

    def __init__(self, effort: Effort) -> None:
        self.effort = effort
        self.last_worked = 0  # its place among the methods

    def solve(
        self, block: AbsorbingChain, values: Floats, tolerance: Tolerance, *, from_below: bool
    ) -> bool:
        """Improve the values in place. Return whether they met the tolerance.

        ``from_below`` aims at values that a sweep would raise. Each step is then charged a little,
        so that the errors cannot make a slower policy look better.
        """
        errors = _Errors(block, tolerance, values, from_below)
        for place, corrector, least_gain in self._correctors(block):
            gain = math.inf
            while errors.size > 0 and gain >= least_gain:
                trial = _Errors(block, tolerance, errors.corrected_by(corrector), from_below)
                gain = errors.size / trial.size if trial.size else math.inf
                if gain > 1 / SETBACK:
                    errors = trial
            if errors.size == 0:
                self.last_worked = place
                break
        values[:] = errors.values
        return errors.size == 0

    def _correctors(self, block: AbsorbingChain) -> Iterator[tuple[int, Corrector, float]]:
        """Yield the methods to try: each one's place, and by what it must cut the residual."""
        multigrid = functools.cache(lambda: Multigrid(block))
        most = max(int(MOST_WORK / (4 * block.outcomes + 1)), 10)
        methods: list[tuple[Tactic, Callable[[], Corrector], float]] = [
            (Tactic.BICGSTAB, lambda: BiCGSTAB(block, min(FIRST_ITERATIONS, most)), 1e2),
            (Tactic.MULTIGRID, multigrid, 3),
            (Tactic.BICGSTAB, lambda: BiCGSTAB(block, min(LATER_ITERATIONS, most)), 2),
        ]
        for place in [*range(self.last_worked, 3), 1, 2]:
            tactic, make, least_gain = methods[place]
            if self.effort.uses(tactic):
                yield place, make(), least_gain


class _Errors:
    """Some values with their residuals. ``size`` is the largest residual that misses its target."""

    def __init__(
        self, block: AbsorbingChain, tolerance: Tolerance, values: Floats, from_below: bool
    ) -> None:
        self.values = values
        self.from_below = from_below
        self.residual = np.empty(block.size)
        self.target = np.empty(block.size)
        self.size = measure(block, tolerance, values, self.residual, self.target)

    def corrected_by(self, corrector: Corrector) -> Floats:
        # A larger residual that meets its own target is left alone, or it would drown the others.
        residual = np.where(np.abs(self.residual) <= self.size, self.residual, 0.0)
        target = np.maximum(self.target / 2, DIGITS * self.size)
        if self.from_below:
            residual -= np.minimum(self.target / 2, self.size)
        with np.errstate(all="ignore"):  # a method that diverges is found by its residual
            return self.values + self.size * corrector.correction(
                residual / self.size, target / self.size
            )
