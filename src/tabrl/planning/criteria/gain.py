"""Bounds on the best reward per step, in closed groups of states that can all reach a best class.

For any relative values h, no policy gains more than the greatest entry of ``Th − h``, and a policy
gains at least the least entry of ``T_π h − h`` in its own recurrent class (Odoni, 1969).
"""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import Floats, Indices
from tabrl.errors import ConvergenceError
from tabrl.planning.bellman.compact import operator_of
from tabrl.planning.bellman.operator import Backup, Plan
from tabrl.planning.bellman.relative import RelativeOperator
from tabrl.planning.bellman.shift import shifted
from tabrl.planning.bounds.macqueen import UNEVEN
from tabrl.planning.bounds.scale import has_one_sign
from tabrl.planning.criteria.howard import Howard
from tabrl.planning.graph.end_components import EndComponents
from tabrl.planning.graph.quotient import restricted
from tabrl.planning.iterate import iterate
from tabrl.planning.methods.settings import Adaptive
from tabrl.planning.problem import Problem
from tabrl.planning.rounding import ROUNDING_FLOOR, Tolerance
from tabrl.planning.sparse import SparseMDP, Transitions

REFINEMENTS = 3  # as in `certify.py`
IDLE_ANCHORS = 4  # moves of the anchor that may fail to halve the bounds
IDLE_ITERATIONS = 100  # that may fail to narrow the bounds by a hundredth

# Whether these lows and highs will do, for these scales.
Judge = Callable[[Floats, Floats, Floats], bool]


class GainBounds(NamedTuple):
    """A plan of relative values. Each array is by group, or by state once it is ``spread``."""

    plan: Plan
    low: Floats  # the plan's policy gains at least this
    high: Floats  # no policy gains more
    scale: Floats  # the mean absolute reward of the plan's policy is at least this
    history: tuple[Plan, ...] = ()

    @property
    def width(self) -> float:
        return float(np.max(self.high - self.low))

    def satisfy(self, judge: Judge) -> bool:
        return judge(self.low, self.high, self.scale)

    def spread(self, system: Transitions, group: Indices) -> GainBounds:
        live = system.live
        return self._replace(
            low=self.low[group] * live, high=self.high[group] * live, scale=self.scale[group] * live
        )


def bound_component_gains(
    system: SparseMDP, ends: EndComponents, problem: Problem, warm: Floats | None, judge: Judge
) -> GainBounds:
    """Bound the gain in each end component on its own. Other states get no choice, and zeros."""
    inner = restricted(system, ends.inside)
    live = inner.system.live
    group = np.zeros(system.size, np.uint32)
    group[live] = np.unique(ends.label[live], return_inverse=True)[1]
    gains = bound_gains(inner.system, group, problem, warm, judge)
    history = tuple(map(inner.lifted, gains.history))
    return gains.spread(inner.system, group)._replace(
        plan=inner.lifted(gains.plan), history=history
    )


def bound_gains(
    system: SparseMDP, group: Indices, problem: Problem, warm: Floats | None, judge: Judge
) -> GainBounds:
    """Narrow the bounds until the judge is satisfied, or as far as rounding allows."""
    first = iterate_gains(
        system, group, problem, Plan(np.zeros(system.size) if warm is None else warm)
    )
    return narrowed(system, group, problem, first, judge)


def narrowed(
    system: SparseMDP, group: Indices, problem: Problem, first: GainBounds, judge: Judge
) -> GainBounds:
    """Try ever slower ways to narrow some bounds, until the judge is satisfied."""
    best = first
    howard = Howard(group, problem.smoothing, problem.effort)
    if not first.satisfy(judge):
        # The way to the best class takes longer than a float can count.
        with contextlib.suppress(ConvergenceError):
            for found, is_complete in _attempts(system, howard, problem, first.plan):
                if found.satisfy(judge) and is_complete:
                    return found._replace(history=first.history)
                if found.satisfy(judge) or (not best.satisfy(judge) and found.width < best.width):
                    best = found
    return best._replace(history=first.history)


def iterate_gains(system: Transitions, group: Indices, problem: Problem, start: Plan) -> GainBounds:
    """Run the method on the relative values. The bounds hold for any model, and close on most."""
    plain = operator_of(system, problem.smoothing, problem.effort, start.choice)
    operator = RelativeOperator(plain, group, problem.method.longest_horizon)
    solver = problem.method.start(operator, problem.effort)
    goal = OdoniGoal(operator, problem.aim(system))
    history = problem.new_history()
    values = solver.first_values(start.values * system.live)
    values, backup = iterate(
        operator, problem.method, solver, goal, values, problem.effort, history
    )
    if backup is None:
        goal.still_needed(values, operator.apply(values))
    return GainBounds(operator.plan(values), goal.low, goal.high, goal.scale, tuple(history or ()))


class OdoniGoal:
    """Met when each group's bounds are a share of its gain apart, or have stopped narrowing."""

    low: Floats
    high: Floats
    scale: Floats

    def __init__(self, operator: RelativeOperator, share: float) -> None:
        self.operator = operator
        self.share = share
        self.halved_at = math.inf  # the span when it was last halved
        self.narrowed_at = math.inf
        self.idle = 0.0

    def still_needed(self, values: Floats, backup: Backup) -> Tolerance | None:
        self.low = self.operator.low - 2 * backup.slack
        self.high = self.operator.high + backup.slack
        self.scale = np.maximum(np.maximum(self.low, -self.high), 0.0)
        least = max(self.scale.min(), UNEVEN * self.scale.max())
        needed = max(self.share * least / 2, ROUNDING_FLOOR * backup.rounding)
        if backup.span <= needed or self._has_stalled(backup.span, backup.switched):
            return None
        return Tolerance(0.0, needed)

    def _has_stalled(self, span: float, switched: int) -> bool:
        if span < self.halved_at / 2:
            self.halved_at = span
            self.operator.anchors = 0
        # A front of switches can cross every state before the span moves.
        self.idle += (
            IDLE_ITERATIONS / (IDLE_ITERATIONS + self.operator.system.size) if switched else 1
        )
        if span < 0.99 * self.narrowed_at:
            self.narrowed_at = span
            self.idle = 0
        return self.operator.anchors > IDLE_ANCHORS or self.idle > IDLE_ITERATIONS


def _attempts(
    system: SparseMDP, howard: Howard, problem: Problem, plan: Plan
) -> Iterator[tuple[GainBounds, bool]]:
    """Yield bounds, each with whether its plan's relative values are those of its policy."""

    def judged(base: Floats, plan: Plan, bounds: tuple[Floats, Floats]) -> GainBounds:
        low, high = howard.within_rewards(system, plan, *bounds)
        scale = np.maximum(low, -high)
        is_gain_a_fair_scale = has_one_sign(system.reward) and not problem.smoothing.temperature
        if not (is_gain_a_fair_scale and (scale > high - low).all()):
            scale = howard.scales(system, plan)
        return GainBounds(plan._replace(values=base + plan.values), low, high, scale)

    # Most often the values were only too large for their differences, so iterate on what they lack.
    zeros = np.zeros(system.size)
    base = plan.values
    rest = shifted(system, base)
    adaptive = problem._replace(method=Adaptive(), keeps_history=False)
    plan = iterate_gains(rest, howard.group, adaptive, plan._replace(values=zeros)).plan
    led = howard.led_to_best_class(system, plan)
    yield judged(base, led, howard.bounds_at(rest, led)), led is plan

    plan = led._replace(values=base + led.values)
    base = zeros
    rest = system
    for _ in range(REFINEMENTS + 1):
        plan = howard.solve(rest, plan)
        found = judged(base, plan, howard.bounds_with_bonus(rest, plan))
        yield found, True
        base = found.plan.values
        rest = shifted(system, base)
        plan = plan._replace(values=zeros)
