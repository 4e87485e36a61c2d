"""Find the best policy within some limits, and check it apart from the program that found it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import Floats
from tabrl.errors import ConvergenceError, InputError
from tabrl.planning.constrained.forms import FEASIBILITY, Flows, Form, Mixtures, Optimum
from tabrl.planning.constrained.limits import Limit, rounded_up
from tabrl.planning.constrained.program import Program
from tabrl.planning.request import Request

# The sizes at which a solve took about ten to twenty seconds of one core on random models. Outcomes
# count once for each step of a horizon.
MOST_OUTCOMES_IN_FLOWS = 300_000
MOST_OUTCOMES_TIMES_LIMITS = 10_000_000  # in mixtures
MOST_LIMITS_IN_MIXTURES = 20
SMALL_FLOWS = 50_000  # outcomes that take HiGHS about a second at most
LEAST_DISCOUNTING = 1e-6  # below it, HiGHS's tolerance would leave the last actions to chance
PRICING_SHARE = 1 / 8  # of the tolerance, for each solve at some prices
MET = 10 * FEASIBILITY  # a limit is taken as met if it is passed by this share of its unit


class Limited(NamedTuple):
    """The best policy within the limits."""

    weights: list[Floats]  # for each step of a horizon, or else just one
    prices: Floats  # (limits,) what loosening each by 1 would gain
    bound: float  # no policy within the limits has a higher value to maximise


def solve_limited(request: Request, limits: Sequence[Limit], final: Floats) -> Limited:
    """Return the best policy from the start. ``final`` holds the values after a horizon."""
    kind = _form_for(request, limits)
    tol = request.problem.tol
    pricing = replace(request, problem=request.problem._replace(tol=PRICING_SHARE * tol))
    program = Program(pricing, request.clock, limits, final)
    form = kind(program)

    optimum = form.solve(program.levels, has_objective=True)
    if optimum is None:
        optimum = _from_nearest(form)
    weights, bound = form.found(optimum)
    _check(form, optimum, weights, bound, tol)
    return Limited(program.by_step(weights), optimum.prices, bound + program.constant)


def _form_for(request: Request, limits: Sequence[Limit]) -> type[Form]:
    """Return the form that suits a program's size, or refuse one that would be slow."""
    horizon = request.criterion.horizon
    outcomes = request.clock.system_at(0).outcomes * (horizon or 1)
    is_by_step = any(limit.step is not None for limit in limits)
    if is_by_step and outcomes <= MOST_OUTCOMES_IN_FLOWS:
        return Flows
    # Many steps tie at the final prices. Flows then make the fewest random choices.
    is_small = horizon is not None and outcomes <= SMALL_FLOWS
    if is_small and request.mdp.discount ** (horizon or 0) >= LEAST_DISCOUNTING:
        return Flows
    are_few = len(limits) <= MOST_LIMITS_IN_MIXTURES
    if are_few and outcomes * len(limits) <= MOST_OUTCOMES_TIMES_LIMITS:
        return Mixtures
    over = f" over its {horizon:,} steps" if horizon else ""
    raise InputError(
        f"This model has {outcomes:,} outcomes{over}, and {len(limits):,} limits. That is too "
        f"large: tabrl takes up to {MOST_LIMITS_IN_MIXTURES} limits, times outcomes up to "
        f"{MOST_OUTCOMES_TIMES_LIMITS:,}, or any step_limits on up to {MOST_OUTCOMES_IN_FLOWS:,} "
        f"outcomes. Make it smaller, or put a price on the measure and add it to the "
        f"{request.mdp.unit}."
    )


def _from_nearest(form: Form) -> Optimum:
    """Search for a policy within the limits and go on from it, or name the nearest levels."""
    levels = form.program.levels
    nearest = form.solve(levels, has_objective=False)
    optimum = None
    if nearest is not None:
        is_passed = nearest.excess > MET * form.units[1:]
        if is_passed.any():
            raise _cannot_be_met(form.program.limits, nearest.excess * is_passed)
        room = nearest.excess + FEASIBILITY * form.units[1:] * (nearest.excess > 0)
        optimum = form.solve(levels + room, has_objective=True)
    if optimum is None:
        raise ConvergenceError(
            "The limits are within rounding error of what can just be met. Loosen them a little."
        )
    return optimum


def _cannot_be_met(limits: Sequence[Limit], excess: Floats) -> InputError:
    asked = []
    nearest = []
    for group in dict.fromkeys(limit.group for limit in limits):
        rows = [i for i, limit in enumerate(limits) if limit.group == group]
        first = limits[rows[0]]
        more = float(excess[rows[0]])
        if len({limits[i].level for i in rows}) > 1:
            asked.append(f"the limits on {first.name} at each step")
            loosened = f" loosened by {rounded_up(more):g}" if more else ""
            nearest.append(asked[-1] + loosened)
            continue
        when = "" if first.step is None else " at each step"
        asked.append(first.words(first.level) + when)
        nearest.append(first.words(first.level + first.sense * more) + when)
    return InputError(
        f"No policy keeps {' and '.join(asked)}. The nearest that can be met is "
        f"{' and '.join(nearest)}."
    )


def _check(form: Form, optimum: Optimum, weights: Floats, bound: float, tol: float) -> None:
    """Refuse a policy that passes a limit, or falls short of the bound, by more than ``tol``."""
    program = form.program
    used = program.occupancy(weights)
    totals = program.totals(used)
    sizes = program.sizes(used)
    allowed = tol * np.maximum(sizes[1:], np.abs(program.levels)) + MET * form.units[1:]
    is_within = (totals[1:] <= program.levels + allowed).all()
    scale = sizes[0] + optimum.prices @ sizes[1:]
    if is_within and bound - totals[0] <= tol * scale + MET * form.units[0]:
        return
    criterion = program.request.criterion
    if program.system.discount == 1 and not criterion.horizon:
        value = program.request.mdp.sign * bound
        raise InputError(
            f"Within these limits the best plan, worth {value:.7g}, tosses a coin once to choose "
            "between loops that it then never leaves. No single policy does that. Use a discount "
            "below 1, or a horizon."
        )
    raise ConvergenceError(
        f"Rounding error stands in the way of proving tol={tol:g} within these limits. Use a "
        "larger tol."
    )
