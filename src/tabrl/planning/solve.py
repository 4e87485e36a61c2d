"""Find the best policy of a model."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from tabrl.errors import InputError
from tabrl.model.mdp import MDP
from tabrl.model.policy import Policy
from tabrl.model.policy_forms import as_policy
from tabrl.planning.criterion import Criterion, checked, run, state_values
from tabrl.planning.evaluate import evaluate
from tabrl.planning.horizon import induce
from tabrl.planning.job import Job, Plan, epsilon_greedy
from tabrl.planning.methods import Method
from tabrl.planning.results import Iteration, Solution, StepPolicy, Values, in_units
from tabrl.planning.system import NONE, System


def solve(
    mdp: MDP,
    method: Method | str | None = None,
    *,
    tol: float = 1e-6,
    horizon: int | None = None,
    terminal_values: Any = None,
    average: bool = False,
    epsilon: float | None = None,
    temperature: float | None = None,
    threads: int | None = None,
    history: bool = False,
    warm_start: Any = None,
) -> Solution:
    """Return a model's optimal values and policy, with a proven bound on the error of both.

    Args:
        method: An exact method, such as ``PolicyIteration()``. The default adapts to the model and is nearly always
            fastest.
        tol: The error allowed, relative to the largest absolute value. If it cannot be proven, the call raises.
        horizon: Plan for this many steps, by backward induction whatever the method. The policy is then one for each
            step.
        terminal_values: What each state is worth after the horizon: (states,) numbers, or a mapping from states. The
            default is 0.
        average: Maximise the long-run reward per step, and ignore the model's discount.
        epsilon: Find the best policy that acts uniformly at random with this probability.
        temperature: Replace the maximum over actions by τ log Σ exp(q/τ), which gives a softmax (logit) policy.
        threads: The most threads to use. The default is every core, where the model is large enough to gain.
        history: Keep the values and policy of every iteration, in ``history``.
        warm_start: Where to begin: (states,) values, an earlier result, or a policy, which is evaluated first.
    """
    criterion, job = checked(
        mdp, method, tol, horizon, terminal_values, average, epsilon, temperature, threads, history
    )
    system = criterion.system(mdp)
    if criterion.horizon:
        if warm_start is not None:
            raise InputError("Backward induction has no use for warm_start. Did you mean terminal_values?")
        bellman, final = job.operator(system), state_values("terminal_values", terminal_values, mdp, system)
        steps, plans, bound = induce(lambda _: bellman, criterion.horizon, final, job.tol, with_policy=True)
        policies = StepPolicy(tuple(_policy(mdp, criterion, plan) for plan in plans))
        return Solution.within_horizon(mdp, criterion, steps, policies, bound, job.history)

    start, given = _start(mdp, system, criterion, job, warm_start)
    plan, bound, iterations, plans_seen, gain = run(mdp, system, criterion, job, start, fixed=False)
    seen = [(in_units(mdp, p.values), None if p.choice is None else _policy(mdp, criterion, p)) for p in plans_seen]
    if seen and given is not None:
        seen[0] = seen[0][0], given
    values, gain = in_units(mdp, plan.values), None if gain is None else in_units(mdp, gain)
    return Solution(mdp, criterion, values, _policy(mdp, criterion, plan), bound, iterations, gain, Iteration.all(seen))


def _start(mdp: MDP, system: System, criterion: Criterion, job: Job, given: Any) -> tuple[Plan | None, Policy | None]:
    """Return the plan to start from, and the policy that it came from, if any."""
    if given is None:
        return None, None
    policy = choice = None
    if isinstance(given, Values):
        given = given.values
    elif isinstance(given, Mapping | str | os.PathLike) or callable(given) or np.ndim(given) == 2:
        soft: dict[str, Any] = {"epsilon": criterion.epsilon, "temperature": criterion.temperature}
        policy = as_policy(given, mdp.pairs)
        evaluation = evaluate(mdp, policy, tol=job.tol, average=criterion.average, threads=job.threads, **soft)
        given = evaluation.values
        if policy.choice is not None:
            choice = np.full(system.size, NONE, np.uint32)
            choice[system.live] = policy.taken
    return Plan(state_values("warm_start", given, mdp, system) * system.live, choice), policy


def _policy(mdp: MDP, criterion: Criterion, plan: Plan) -> Policy:
    assert plan.choice is not None
    if criterion.temperature:
        return Policy(mdp.pairs, mix=plan.weights)
    choice = plan.choice[: len(mdp.states)]
    if criterion.epsilon:
        return Policy(mdp.pairs, mix=epsilon_greedy(mdp.pairs.first, choice, criterion.epsilon))
    return Policy(mdp.pairs, choice * mdp.pairs.live)
