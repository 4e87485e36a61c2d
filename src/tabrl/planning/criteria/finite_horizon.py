"""A finite horizon, by backward induction. Only rounding errs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import Floats
from tabrl._core.progress import progress
from tabrl.planning.bellman.compact import operator_of
from tabrl.planning.bellman.operator import Plan, swept
from tabrl.planning.bellman.shift import shifted
from tabrl.planning.bounds.backups import Bracket, one_step, outward_backup
from tabrl.planning.bounds.bracket import FORGIVEN, NEAR_UNDERFLOW
from tabrl.planning.bounds.scale import absolute_chain, rival_floor
from tabrl.planning.problem import OutOfReach, Problem
from tabrl.planning.rounding import UNIT_ROUNDOFF
from tabrl.planning.sparse import SparseMDP, Transitions

# Step → its model, which is the same object while it does not change.
SystemAt = Callable[[int], Transitions]


class Induction(NamedTuple):
    values: Floats  # (horizon + 1, states) before each step, where step 0 is the first decision
    plans: list[Plan]  # for each step; they may share their policy
    bounds: Floats  # (states,) before the first step


def backward_induction(
    system_at: SystemAt, horizon: int, final: Floats, problem: Problem
) -> Induction:
    """Back up from the final values.

    Raises:
        OutOfReach: If the tolerance is below the rounding of so many steps.
    """
    values = np.empty((horizon + 1, len(final)))
    values[horizon] = final
    plans: list[Plan] = []
    absolute = relative = 0.0
    signs = _signs(final)
    operator = last_system = None
    with progress("Solving") as report:
        for step in reversed(range(horizon)):
            system = system_at(step)
            is_new = system is not last_system
            last_system = system
            if operator is None or is_new:
                operator = operator_of(system, problem.smoothing, problem.effort)
                signs |= _signs(system.reward)
                if problem.smoothing.temperature or len(system.reward_error):
                    signs = {-1, 1}
            backup = operator.apply(values[step + 1])
            values[step] = backup.values
            is_same = not (is_new or backup.switched or any(problem.smoothing))
            plans.append(
                plans[-1]._replace(values=values[step]) if is_same else operator.plan(values[step])
            )
            # The values err by one slack at each step, and the policy's by two more.
            absolute = system.discount * absolute + 3 * backup.slack
            relative += 3 * operator.unit
            report(1 - step / horizon)
    plans.reverse()
    problem.effort.iterations = horizon

    sizes = np.abs(values[0])
    bounds = np.where(system_at(0).live, absolute, relative * sizes)
    if len(signs) < 2:  # nothing cancels, so each value errs in proportion to itself
        bounds = np.minimum(bounds, 2 * relative * sizes)
    if not (bounds <= problem.tol * sizes).all():
        stored = _stored(system_at)
        bounds = _bounds_by_state(stored, Induction(values, plans, bounds), problem)
    if ((sizes > 0) & (sizes < NEAR_UNDERFLOW)).any():
        bounds = bounds + FORGIVEN
    return Induction(values, plans, bounds)


def _signs(numbers: Floats) -> set[int]:
    return {sign for sign in (-1, 1) if (sign * numbers > 0).any()}


def _stored(system_at: SystemAt) -> Callable[[int], SparseMDP]:
    """Return each step's model written out, which is done again only when it changes."""
    latest: list[tuple[Transitions, SparseMDP]] = []

    def stored_at(step: int) -> SparseMDP:
        system = system_at(step)
        if not latest or latest[0][0] is not system:
            latest[:] = [(system, system.stored())]
        return latest[0][1]

    return stored_at


def _bounds_by_state(
    system_at: Callable[[int], SparseMDP], induction: Induction, problem: Problem
) -> Floats:
    """Carry an interval back through the steps, and if it is too wide, one for the remainder."""
    values = induction.values
    steps = range(len(induction.plans))[::-1]
    rules = [outward_backup(problem.smoothing, plan) for plan in induction.plans]
    bounds = Bracket(values[-1], values[-1])
    for step in steps:
        bounds, _ = one_step(system_at(step), rules[step], bounds)
    widths = _widths(bounds, values[0])
    if (widths <= problem.tol * np.abs(values[0])).all():
        return widths

    scale = np.abs(values[-1])
    for step in steps:
        system = system_at(step)
        ended = system.discount * scale * ~system.live
        scale = (
            swept(absolute_chain(system, problem.smoothing, induction.plans[step]), scale) + ended
        )
    if (widths <= problem.tol * scale).all():
        return widths

    zeros = np.zeros(len(scale))
    bounds = Bracket(zeros, zeros)
    for step in steps:
        system = system_at(step)
        bounds, _ = one_step(shifted(system, values[step], values[step + 1]), rules[step], bounds)
        in_ended = UNIT_ROUNDOFF * np.abs(values[step]) * ~system.live * (system.discount < 1)
        bounds = Bracket(bounds.lower - in_ended, bounds.upper + in_ended)
    widths = _widths(bounds, zeros)
    if not (widths <= problem.tol * scale + rival_floor(system_at(0), values)).all():
        raise OutOfReach
    return widths


def _widths(bounds: Bracket, values: Floats) -> Floats:
    return (np.maximum(bounds.upper, values) - np.minimum(bounds.lower, values)) * (
        1 + 4 * UNIT_ROUNDOFF
    )
