"""Modified policy iteration in one compiled call, for discounted models too small to repay more."""

import math

import numpy as np

from tabrl._core.arrays import Floats, Indices
from tabrl.planning.bellman import kernels
from tabrl.planning.bellman.look_ahead import OverStoredRows
from tabrl.planning.bellman.operator import Plan, overflow
from tabrl.planning.bounds.macqueen import UniformBound, macqueen
from tabrl.planning.chains import follow
from tabrl.planning.rounding import ROUNDING_FLOOR
from tabrl.planning.sparse import NONE, MarkovRewardProcess, SparseMDP, blank_chain, loop

BACKUPS = 70  # worth of work, after which the general way would have been quicker
# Outcomes that could be read in the time of the general way's calls from Python.
CALL_COST = 100_000
# Share of the residual that sweeps may leave while the policy changes; chosen on `tiny`.
FORCING = 1 / 32


def solve_in_one_call(
    system: SparseMDP, values: Floats, tol: float
) -> tuple[Plan, UniformBound | None, int]:
    """Return a plan, its bound unless the work ran out first, and the number of backups."""
    n = system.size
    outcomes = len(system.next_state)
    plan = Plan(values.copy(), np.empty(n, np.uint32))
    chain = blank_chain(n, outcomes, system.discount)
    scratch = np.zeros(2 * n + len(system.reward))
    budget = BACKUPS * outcomes + CALL_COST
    is_met, fields, backups = _iterate(
        system, chain, plan.values, plan.chosen, scratch, tol, budget
    )
    bound = UniformBound._make(fields)
    if not math.isfinite(bound.error):
        raise overflow()
    return plan, bound if is_met else None, backups


@loop
def _iterate(
    system: SparseMDP,
    chain: MarkovRewardProcess,
    values: Floats,
    choice: Indices,
    scratch: Floats,
    tol: float,
    budget: int,
) -> tuple[bool, tuple[float, float, float, float], int]:
    n = len(values)
    zero = n - n  # a literal 0 would compile each callee a second time
    out = scratch[:n]
    last = scratch[n : 2 * n]
    ceiling = scratch[2 * n :]
    unit = kernels.survey(system, choice, ceiling)
    reward_error = drift = 0.0
    for error in system.reward_error:
        reward_error = max(reward_error, error)
    has_terminal = False
    for s in range(n):
        has_terminal |= choice[s] == NONE
    backups = 0
    while True:
        drift, size = kernels.drift_on(system, unit, drift, values, last)
        ahead = OverStoredRows(system, ceiling, drift)
        low, high, out_size, switched = kernels.backup(
            system.first, system.discount, ahead, values, out, choice, unit, zero, n
        )
        backups += 1
        if has_terminal:
            low = min(low, 0.0)
            high = max(high, 0.0)
        slack = unit * (size + out_size) + reward_error
        bound = macqueen(system.reward, system.discount, choice, out, low, high, slack, tol)
        shift, _, _, needed = bound
        needed = max(needed, ROUNDING_FLOOR * slack)
        is_met = high - low <= needed
        if is_met or budget <= 0:
            for s in range(n):
                values[s] = out[s] + shift * is_met if choice[s] != NONE else 0.0
            return is_met, bound, backups

        follow(system, choice, chain, zero, n)
        budget -= len(system.next_state) + n
        target = needed / 2
        if switched or backups == 1:
            target = max(target, FORCING * (high - low))
        low, high = kernels.sweep(chain, out, values, zero, n)
        while high - low > target and budget > 0:
            kernels.sweep(chain, values, out, zero, n)
            low, high = kernels.sweep(chain, out, values, zero, n)
            budget -= 2 * (chain.first_outcome[n] + n) + 16
