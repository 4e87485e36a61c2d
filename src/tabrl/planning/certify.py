"""Solve a model until each state's error is proven to be within ``tol`` of its own scale.

The model is discounted, or else every policy that never ends loses without limit. Each attempt
solves to some residual and tries for a proof. The next tightens the residual or, once that is down
to rounding, subtracts the values found so far and solves for the small remainder.
"""

from collections.abc import Iterator

import numpy as np

from tabrl._core.arrays import Floats
from tabrl.planning.bellman.operator import Plan, chain_under, overflow
from tabrl.planning.bellman.shift import shifted
from tabrl.planning.bounds.backups import Bracket, OutwardBackup, one_step, outward_backup
from tabrl.planning.bounds.bracket import FORGIVEN, Widening, proven_widths
from tabrl.planning.bounds.scale import concave, rival_floor, scales
from tabrl.planning.graph.blocks import block_at
from tabrl.planning.graph.reachability import make_proper
from tabrl.planning.graph.scc import Components, one_component
from tabrl.planning.linear.solve import ChainSolver
from tabrl.planning.problem import Answer, OutOfReach, Problem
from tabrl.planning.rounding import UNIT_ROUNDOFF, Tolerance, balanced_error, smoothing_error
from tabrl.planning.sparse import SparseMDP
from tabrl.planning.tactics import Tactic
from tabrl.planning.topological import MOST_OF_THE_MODEL, TopologicalSolver, evaluated

# A residual adds up over an episode. The proof pays BONUS times that again, at each of two ends.
BONUS = 4
HEADROOM = 32
USUAL_STEPS = 100  # a first guess at an episode's length; the benchmark's outside models chose it
TIGHTENING = 1e-3  # of the residual, after a proof fails
REFINEMENTS = 3  # the first gains sixteen digits; the others matter if it changed the policy
FIRST_GUESS = 0.4  # of the error allowed, on each side of the values
RENUMBERED = 30_000  # states in a component; copying halved the sweeps' time on the zeroconf models
# Of the residual. A larger one makes neighbours fail in turn, on the consensus models and plateaus.
MARGIN = 1 / 64
# Full sweeps of widening, before the next guess. Its solve is far dearer if chains must be iterated
# on, as in the plateaus, than if they are eliminated, as in the consensus models.
PATIENCE = 4
PATIENCE_IF_ITERATED = 32
SPARE = 4 * MARGIN  # at each step of a lower bound, so that one that is widened has room
SHORTFALL_RESIDUAL = Tolerance(1e-6, 0.0)  # within that spare, in episodes of up to 10,000 steps
WIDENING_WORK = 2e8  # outcomes that widening may read, about a second's worth
WIDENING_SWEEPS = 128, 5000  # the least and the most that this may come to


def certified(system: SparseMDP, problem: Problem, components: Components, start: Plan) -> Answer:
    """Return a proven answer. A start with no choice is cold.

    Raises:
        OutOfReach: If rounding stands in the way.
    """
    if any(problem.smoothing):
        components = one_component(system.size)
    elif _repays_renumbering(system, components):
        return _certified_in_order(system, problem, components, start)
    return _certified(system, problem, components, start)


def _repays_renumbering(system: SparseMDP, components: Components) -> bool:
    """Return whether a component is likely to be swept many times, far from the cache."""
    if system.size < RENUMBERED or len(system.reward_error) or len(system.reward_size):
        return False
    return RENUMBERED <= int(components.sizes.max()) < MOST_OF_THE_MODEL * system.size


def _certified_in_order(
    system: SparseMDP, problem: Problem, components: Components, start: Plan
) -> Answer:
    """Solve a copy whose states are in the order of their components, so that sweeps read ahead."""
    block = block_at(system, components, 0, system.size, start.values)
    order = np.arange(block.system.size, dtype=np.uint32)
    in_order = Components(order, order, np.append(components.first, np.uint32(len(order))))
    own = _certified(block.system, problem, in_order, block.own_plan(start))
    plan = Plan(np.empty(system.size), np.empty(system.size, np.uint32))
    block.write(own.plan, plan)
    return Answer(plan, own.bounds[components.place])


def _certified(system: SparseMDP, problem: Problem, components: Components, start: Plan) -> Answer:
    steps = USUAL_STEPS if system.discount == 1 else 1 / (1 - system.discount)
    attempt = _Attempt(system, problem, components, start, problem.aim(system) / (HEADROOM * steps))
    refinements = 0
    lenient = None
    while True:
        values, bounds, allowed = attempt.run()
        if bounds is not None:
            answer = Answer(attempt.plan._replace(values=values), bounds)
            if (bounds <= allowed + 2 * FORGIVEN).all():
                return answer
            if refinements and (bounds <= allowed + rival_floor(system, values)).all():
                lenient = answer
        if attempt.tighten():
            continue
        if refinements == REFINEMENTS:
            if lenient is None:
                raise OutOfReach
            return lenient
        refinements += 1
        attempt.refine(values)


class _Attempt:
    """The values are ``base + plan.values``, where the plan solves ``rest``."""

    def __init__(
        self,
        system: SparseMDP,
        problem: Problem,
        components: Components,
        start: Plan,
        relative: float,
    ):
        self.system = self.rest = system
        self.problem = problem
        self.components = components
        self.base: Floats | None = None
        self.plan = start
        self.relative = relative
        self.tightest = 0.0
        self.was_tightened = False
        self.was_made_proper = False
        if relative < 1e-10:  # which spares most solves a pass over the model
            self._find_tightest()

    def run(self) -> tuple[Floats, Floats | None, Floats]:
        """Solve, and try for a proof. Return the values, any bounds, and the bounds allowed."""
        problem = self.problem
        self.plan = self._solver(self.rest).solve(self.plan)
        values = self._values()
        if not np.isfinite(values).all():
            raise overflow()
        scale = scales(
            self.system,
            problem.smoothing,
            self.plan._replace(values=values),
            ChainSolver(problem.effort),
            self.relative**0.5,
        )
        # The scale may itself err by the tolerance.
        allowed = problem.tol / (1 + 2 * problem.tol) * scale
        limit = allowed if self.base is None else allowed + rival_floor(self.system, values)
        bounds = self._prove(FIRST_GUESS * problem.aim(self.system) * concave(scale), limit)
        values = self._values()
        if self.base is not None:
            values[scale == 0] = 0.0
            if bounds is not None:
                bounds += UNIT_ROUNDOFF * np.abs(values)
        return values, bounds, allowed

    def tighten(self) -> bool:
        """Prepare a better attempt at this precision. Return False if there is none."""
        if self._make_proper():
            return True
        self._find_tightest()
        if self.relative <= self.tightest:
            return False
        self.relative = max(TIGHTENING * self.relative, self.tightest)
        self.was_tightened = True
        return True

    def refine(self, values: Floats) -> None:
        self.base = values
        self.rest = shifted(self.system, values)
        self.plan = self.plan._replace(values=np.zeros(len(values)))
        self.was_made_proper = False

    def _values(self) -> Floats:
        return self.plan.values if self.base is None else self.base + self.plan.values

    def _find_tightest(self) -> None:
        """Hold the residual above what the proof's own backups lose to rounding."""
        self.tightest = balanced_error(self.system.widest, self.system.roundings)
        if any(self.problem.smoothing):
            self.tightest += smoothing_error(int(self.system.counts.max()))
        self.relative = max(self.relative, self.tightest)

    def _make_proper(self) -> bool:
        """Leave any loop whose loss was too small to see. Return whether there was one."""
        if self.system.discount < 1 or any(self.problem.smoothing) or self.was_made_proper:
            return False
        self.was_made_proper = make_proper(self.rest, self.plan.chosen)
        if self.was_made_proper:
            self.plan = evaluated(
                self.rest, self.problem.smoothing, self.problem.effort, self.plan, 0.0
            )
        return self.was_made_proper

    def _solver(self, system: SparseMDP, ceiling: Floats | None = None) -> TopologicalSolver:
        tolerance = Tolerance(self.relative, 0.0)
        return TopologicalSolver(
            system, self.problem.smoothing, self.components, tolerance, self.problem.effort, ceiling
        )

    def _prove(self, guess: Floats, limit: Floats) -> Floats | None:
        """Return the widths that the first good guess proves, or None."""
        rule = outward_backup(self.problem.smoothing, self.plan)
        for distance, widening in self._guesses(rule, guess, limit):
            found = proven_widths(
                self.rest, rule, self.components, self.plan.values, distance, limit, widening
            )
            if found is not None:
                return found
        return None

    def _guesses(
        self, rule: OutwardBackup, guess: Floats, limit: Floats
    ) -> Iterator[tuple[Bracket, Widening]]:
        """Yield how far from the values to try each end, and how to widen, the cheapest first."""
        sweeps = int(np.clip(WIDENING_WORK / self.rest.outcomes, *WIDENING_SWEEPS))
        has_iterated = Tactic.BICGSTAB in self.problem.effort.tactics
        patience = PATIENCE_IF_ITERATED if has_iterated else PATIENCE
        widening = Widening(MARGIN * self.relative, sweeps, patience)
        is_tightest = self.relative <= self.tightest
        yield Bracket(guess, guess), widening
        yield Bracket(guess / 2 + self._shortfall(rule), guess), widening
        # A bonus costs a solve, as tightening does, and needs as small a residual. So it waits.
        if self.was_tightened or is_tightest:
            bonus = self._bonus(rule, guess, limit)
            yield Bracket(bonus, bonus), widening
        if is_tightest:
            yield Bracket(guess, guess), Widening(self.relative, sweeps, patience=sweeps)

    def _shortfall(self, rule: OutwardBackup) -> Floats:
        """Return (states,) how far the policy's backups fall short in an episode, and a little."""
        values = self.plan.values
        backup, magnitude = one_step(self.rest, rule, Bracket(values, values))
        each_step = np.maximum(values - backup.lower, 0) + SPARE * self.relative * magnitude
        chain = chain_under(self.rest, self.plan).with_rewards(each_step)
        total = np.zeros(len(values))
        ends = ChainSolver(self.problem.effort).solve(chain, total, SHORTFALL_RESIDUAL)
        return np.maximum(total, 0) if ends else np.zeros(len(values))

    def _bonus(self, rule: OutwardBackup, guess: Floats, limit: Floats) -> Floats:
        """Return (states,) what a few residuals' worth of reward at every step adds to a value."""
        rest = self.rest
        values = self.plan.values
        # Once refined, a bonus in proportion to the guess would swamp what is left to prove.
        sizes = np.abs(values) + (guess if self.base is None else self.relative * guess)
        _, magnitude = one_step(rest, rule, Bracket(sizes, sizes))
        reward = rest.reward + np.repeat(BONUS * self.relative * magnitude, rest.counts)
        if len(rest.reward_error):
            reward += 2 * rest.reward_error
        raised = self._solver(rest.with_rewards(reward), ceiling=values + limit).solve(self.plan)
        return np.abs(raised.values - values)
