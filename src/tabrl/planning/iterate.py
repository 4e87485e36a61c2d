"""The one loop of every method: back up, try to prove the bound, and let the method improve the values."""

import itertools
import math

import numpy as np

from tabrl.arrays import Floats
from tabrl.errors import ConvergenceError
from tabrl.planning import backups
from tabrl.planning.bellman import Bellman, shifted
from tabrl.planning.job import Answer, Job, Plan
from tabrl.planning.methods import LinearProgram, ModifiedPolicyIteration, ValueIteration
from tabrl.planning.proofs import Discounted, Total
from tabrl.planning.steps import programmed, step_of
from tabrl.planning.system import ROUNDING, System, blank_chain
from tabrl.progress import progress

BUDGET = 70  # backups' worth of work, and a little more, that a small model gets in one compiled call
PATIENCE = 6  # evaluations of one policy that may fail to halve the residual


def solve_discounted(system: System, job: Job, start: Plan | None, allowed: float | None = None) -> Answer:
    """Solve a system whose discount is below 1."""
    n = system.size
    values = np.zeros(n) if start is None else start.values.copy()
    if job.is_small(system) and not (any(job.softness) or job.history or allowed):
        outcomes, choice = len(system.next_state), np.empty(n, np.uint32)
        arrays = blank_chain(system, n, outcomes), values, choice, np.zeros(2 * n + len(system.reward))
        bound, iterations = backups.solve_small(system, *arrays, job.tol, BUDGET * outcomes + 100_000)
        if bound < math.inf:
            return Answer(Plan(values, choice), bound, iterations)
        values = np.zeros(n) if start is None else start.values.copy()
    bellman = job.operator(system)
    if start is not None and start.choice is not None:
        bellman.choice[:] = start.choice
    return converge(bellman, job, values, allowed)


def converge(
    bellman: Bellman, job: Job, values: Floats, allowed: float | None = None, *, refined: bool = False
) -> Answer:
    """Iterate until the error is proven to be within ``allowed``, or without that within the job's tolerance."""
    system, method = bellman.system, job.method
    if not bellman.live.any():
        return Answer(Plan.of(np.zeros(system.size), bellman), 0.0, 0, (Plan(np.zeros(system.size)),) * job.history)
    if isinstance(method, LinearProgram) and not refined:
        values = programmed(system, job.softness.epsilon)
    polish, step = job.polish(system) if allowed is None else 1.0, step_of(job, bellman)
    proof = (Total if system.discount == 1 else Discounted)(bellman, job.tol, allowed, polish)
    history, stuck, first, before = [Plan(values)] * job.history, 0, 0.0, math.inf
    with progress("Solving") as report:
        for iteration in itertools.count(1):
            bellman.apply(values)
            if plan := proof.attempt(values):
                return Answer(plan, proof.bound, iteration, tuple(history))
            if not isinstance(method, ValueIteration | ModifiedPolicyIteration):
                stuck = 0 if bellman.changed or proof.residual < before / 2 else stuck + 1
            if proof.residual <= max(8 * (bellman.slack - system.noise), system.noise / 8) or stuck > PATIENCE:
                break
            if iteration > getattr(method, "max_iterations", math.inf):
                raise ConvergenceError(
                    f"{method!r} did not reach tol={job.tol:g} in {iteration - 1:,} iterations. "
                    "Raise max_iterations, or leave out method= to use the default."
                )
            first, before = max(first, proof.residual), proof.residual
            if 0 < proof.needed < before:
                report(math.log(first / before) / math.log(first / proof.needed))
            values = step(values, proof.residual, proof.needed)
            if job.history:
                history.append(Plan.of(values, bellman))
    if refined:
        raise out_of_reach(job.tol)
    # Rounding in proportion to the values stops the proof. What they lack is small, so solve for that instead.
    rounding = 2 * ROUNDING * float(np.abs(values).max() + proof.allowed / job.tol)
    rest = job.operator(shifted(system, values, bellman.unit))
    rest.choice[:] = bellman.choice
    plan, bound, more, *_ = converge(rest, job, np.zeros(system.size), 0.99 * proof.allowed - rounding, refined=True)
    return Answer(plan._replace(values=values + plan.values), bound + rounding, iteration + more, tuple(history))


def out_of_reach(tol: float) -> ConvergenceError:
    return ConvergenceError(
        f"Rounding error stands in the way of proving tol={tol:g}, because the discount is so near 1, episodes can "
        "last so long, or the tolerance is so tight. Use a larger tol or a lower discount."
    )
