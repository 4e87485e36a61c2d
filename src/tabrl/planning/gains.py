"""The best reward per step in sets of states that can all reach one another.

For any relative values h, that gain lies between the least and the greatest entry of Th − h (Odoni's bounds). Each
round improves h by solving a discounted problem whose rewards are the advantages under h. That is a proximal step: it
converges whatever the discount and the period, and it lends average reward all the discounted solver's machinery.
"""

import itertools
import math
from typing import Any

import numpy as np

from tabrl.arrays import Flags, Floats, Indices
from tabrl.errors import ConvergenceError
from tabrl.planning.bellman import shifted
from tabrl.planning.graph import Graph
from tabrl.planning.iterate import solve_discounted
from tabrl.planning.job import Answer, Job, Plan
from tabrl.planning.methods import LinearProgram, PolicyIteration, ValueIteration
from tabrl.planning.steps import programmed
from tabrl.planning.system import NONE, System
from tabrl.progress import progress

HORIZONS = 1e5, 1e10  # 1 / (1 − discount) in the first round, and at most
PATIENCE = 4  # rounds at the longest horizon that may fail to halve the bound

Gains = tuple[Answer, Floats, Floats]  # with (states,) lower and upper bounds on the gain


def solve_components(
    graph: Graph, label: Indices, inside: Flags, job: Job, start: Floats | None, *, sign_only: bool = False
) -> Gains:
    """Solve each end component on its own. Other states get no choice, and a value and gain of 0."""
    system, origin = graph.restricted(inside)
    group = np.zeros(system.size, np.uint32)
    group[system.live] = np.unique(label[system.live], return_inverse=True)[1]
    answer, low, high = solve_groups(system, group, job, start, sign_only=sign_only)
    origin_or_none = np.append(origin, np.uint32(NONE))

    def restored(plan: Plan) -> Plan:
        choice = None if plan.choice is None else origin_or_none[np.minimum(plan.choice, len(origin))]
        weights: Any = None if plan.weights is None else np.bincount(origin, plan.weights, len(inside))
        return Plan(plan.values, choice, weights)

    return answer.mapped(restored), low, high


def solve_groups(
    system: System, group: Indices, job: Job, start: Floats | None, *, sign_only: bool = False, trial: bool = False
) -> Gains:
    """Narrow the bounds on the gain of each closed group of states, to the tolerance or as far as rounding allows.

    ``sign_only`` stops once the best gain's sign is known. A ``trial`` stops at the first round that does little.
    """
    bellman, method = job.operator(system), job.method
    live, count = bellman.live, int(group.max()) + 1
    values = np.zeros(system.size) if start is None else start * live
    if isinstance(method, LinearProgram):
        values, job = programmed(system, job.softness.epsilon, group), job._replace(method=PolicyIteration())
    by_sweeps = method is not None and getattr(job.method, "evaluation", None) not in ("direct", "krylov")
    horizon, longest = (30.0, 30.0) if by_sweeps else HORIZONS
    tol, heads = job.tol * job.polish(system), np.zeros(count, np.intp)
    heads[group[live][::-1]] = np.flatnonzero(live)[::-1]
    history, before, first, stuck = [], math.inf, 0.0, 0
    with progress("Solving") as report:
        for iteration in itertools.count(1):
            values = (values - values[heads][group]) * live
            bellman.apply(values)
            low, high = np.full(count, bellman.high), np.full(count, bellman.low)
            if count > 1:
                np.minimum.at(low, group[live], (bellman.out - values)[live])
                np.maximum.at(high, group[live], (bellman.out - values)[live])
            else:
                low, high = high, low
            span = float(np.max(high - low))
            low, high, bound = low - 2 * bellman.slack, high + bellman.slack, span + 4 * bellman.slack
            allowed = tol * float(max(low.max(), -high.min(), 0))
            if job.history:
                history.append(Plan.of(values, bellman))
            stuck += span > before / 2 and horizon == HORIZONS[1]
            settled = sign_only and (low.max() > 0 or high.max() < 0)
            hopeless = span <= 12 * bellman.slack or stuck > PATIENCE or (trial and span > before / 10)
            if bound <= allowed or settled or hopeless:
                break
            if iteration > getattr(method, "max_iterations", math.inf):
                raise ConvergenceError(f"{method!r} did not reach tol={job.tol:g}. Raise max_iterations.")
            first = max(first, span)
            if 0 < allowed < span:
                report(math.log(first / span) / math.log(first / allowed))
            if isinstance(method, ValueIteration):  # half a step, so that a periodic chain settles too
                values = (values + bellman.out) / 2
            else:
                horizon = min(horizon * (100 if span > before / 100 else 1), longest)
                rest = shifted(system, values, bellman.unit)
                reward = rest.reward - ((low + high) / 2)[group].repeat(np.diff(system.first))
                rest = rest.paying(reward, discount=1 - 1 / horizon, noise=0.0)
                target = max(max(1e-4, 50 * bellman.unit * horizon) * span, allowed / 4, 6 * bellman.slack)
                start_at = Plan(np.zeros(system.size), bellman.choice)
                correction = solve_discounted(rest, job._replace(history=False), start_at, target * horizon)
                values = values + correction.plan.values
            before = span
    low, high = low[group] * live, high[group] * live
    return Answer(Plan.of(values, bellman), bound, iteration, tuple(history), (low + high) / 2), low, high
