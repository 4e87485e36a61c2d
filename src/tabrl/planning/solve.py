"""Find the best policy of a model."""

import os
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tabrl._core.aliases import UserInput
from tabrl.errors import InputError
from tabrl.model.mdp import MDP
from tabrl.model.policies.as_policy import as_policy
from tabrl.model.policy import Policy
from tabrl.planning.bellman.operator import Plan, epsilon_greedy
from tabrl.planning.boundary import state_values
from tabrl.planning.constrained.limits import Limit, checked_limits
from tabrl.planning.constrained.result import limited_solution
from tabrl.planning.criteria.criterion import Criterion
from tabrl.planning.evaluate import evaluate, warm_values
from tabrl.planning.methods.base import ExactMethod
from tabrl.planning.request import (
    Request,
    check_model,
    checked_criterion,
    checked_problem,
    with_checked_objective,
)
from tabrl.planning.results import Solution, StepPolicy, Values
from tabrl.planning.sparse import NONE, Transitions


def solve(
    mdp: MDP,
    method: ExactMethod | str | None = None,
    *,
    tol: float = 1e-6,
    horizon: int | None = None,
    terminal_values: UserInput = None,
    average: bool = False,
    objective: str | None = None,
    maximize: bool | None = None,
    limits: Mapping[str, UserInput] | None = None,
    step_limits: Mapping[str, UserInput] | None = None,
    epsilon: float | None = None,
    temperature: float | None = None,
    threads: int | None = None,
    history: bool = False,
    warm_start: UserInput = None,
) -> Solution:
    """Return a model's optimal values and policy, with a proven bound on each state's error.

    Args:
        mdp: The model.
        method: An exact method, such as ``PolicyIteration()``. The default, ``Adaptive()``, is
            nearly always fastest.
        tol: The error allowed, relative to each state's own scale: the expected sum of
            discounted absolute rewards from it.
        horizon: Plan for this many steps, by backward induction whatever the method. The policy is
            then one for each step. A model fitted to a log has that log's horizon by default.
        terminal_values: What each state is worth after the horizon: (states,) numbers, or a
            mapping from states. The default is 0.
        average: Maximise the long-run reward per step, and ignore the model's discount.
        objective: The measure to optimise, in place of the model's reward or cost.
        maximize: Whether more of it is better. The default is the model's own direction.
        limits: For some measures, or the model's "cost" or "reward": the most allowed, or
            ``(low, high)``. Each holds in expectation from the start, under the criterion.
        step_limits: Likewise, for the undiscounted amount at each step of a horizon. A list gives
            each step a limit of its own.
        epsilon: Find the best policy that acts uniformly at random with this probability.
        temperature: Replace the maximum over actions by τ log Σ exp(q/τ), which gives a softmax
            (logit) policy.
        threads: The most threads to use. The default is every core, if the model is large enough.
        history: Keep the values and policy of every iteration, in ``history``.
        warm_start: Where to begin: (states,) values, an earlier result, or a policy, which is
            evaluated first.

    Returns:
        The solution. At discount 1, a state with no finite value has the worst infinity. With
        limits it is a ``LimitedSolution``, whose policy may be random.

    Raises:
        InputError: If an argument is wrong. At discount 1, also if a loop gains for ever or has
            rewards that cancel, or if a start that was given has no finite value. Also if the
            limits cannot be met: the message gives the nearest that can.
        ConvergenceError: If the tolerance cannot be proven.
    """
    mdp = with_checked_objective(check_model(mdp), objective, maximize)
    criterion = checked_criterion(
        mdp,
        horizon=horizon,
        terminal_values=terminal_values,
        average=average,
        epsilon=epsilon,
        temperature=temperature,
    )
    problem = checked_problem(criterion, method=method, tol=tol, threads=threads, history=history)
    request = Request(mdp, criterion, problem, is_fixed=False)
    system = request.clock.system
    if limits is not None or step_limits is not None:
        checked = checked_limits(mdp, limits, step_limits, criterion.horizon)
        if checked and not len(mdp.pairs):
            raise InputError("Every state of this model is terminal, so there is nothing to limit.")
        if checked:
            _refuse_with_limits(
                epsilon=epsilon, temperature=temperature, history=history, warm_start=warm_start
            )
            return _within_limits(request, checked, terminal_values)
    if criterion.horizon:
        if warm_start is not None:
            raise InputError(
                "Backward induction has no use for warm_start. Did you mean terminal_values?"
            )
        final = state_values("terminal_values", terminal_values, mdp, system)
        induction = request.induction(request.clock.system_at, final)
        policies = (_policy_at(request, step, plan) for step, plan in enumerate(induction.plans))
        return Solution.of_induction(request, induction, StepPolicy(tuple(policies)))

    start, first_policy = _start(request, system, warm_start)
    answer = request.answer(system, start)
    policies_seen = [
        None if plan.choice is None else _policy(mdp, criterion, plan) for plan in answer.history
    ]
    if policies_seen and first_policy is not None:
        policies_seen[0] = first_policy
    return Solution.of_answer(request, answer, _policy(mdp, criterion, answer.plan), policies_seen)


def _refuse_with_limits(**given: UserInput) -> None:
    for name, value in given.items():
        if value is not None and (not np.isscalar(value) or value):
            raise InputError(f"{name} cannot be combined with limits. Leave it out.")


def _within_limits(request: Request, limits: list[Limit], terminal_values: UserInput) -> Solution:
    """Find the best policy within some limits, and evaluate it like any other."""
    from tabrl.planning.constrained.solve import solve_limited  # SciPy's optimisers load slowly

    mdp = request.mdp
    criterion = request.criterion
    final = state_values("terminal_values", terminal_values, mdp, request.clock.system)
    limited = solve_limited(request, limits, final)
    policies = [
        replace(Policy.from_weights(mdp.pairs, weights), fitted_to=mdp.fitted_to)
        for weights in limited.weights
    ]
    evaluation = evaluate(
        mdp,
        policies if criterion.horizon else policies[0],
        tol=request.problem.tol,
        terminal_values=terminal_values,
        average=criterion.average,
        threads=request.problem.effort.threads,
    )
    evaluation = replace(evaluation, iterations=request.problem.effort.iterations)
    return limited_solution(evaluation, limits, limited.prices, mdp.sign * limited.bound)


def _start(
    request: Request, system: Transitions, given: UserInput
) -> tuple[Plan | None, Policy | None]:
    """Return the plan to start from, and the policy that it came from, if any."""
    if given is None:
        return None, None
    mdp = request.mdp
    is_policy = (
        isinstance(given, Mapping | str | os.PathLike) or callable(given) or np.ndim(given) == 2
    )
    if isinstance(given, Values) or not is_policy:
        return Plan(warm_values(given, mdp, system)), None
    policy = as_policy(given, mdp.pairs)
    evaluation = evaluate(
        mdp,
        policy,
        tol=request.problem.tol,
        average=request.criterion.average,
        epsilon=request.criterion.epsilon,
        temperature=request.criterion.temperature,
        threads=request.problem.effort.threads,
    )
    choice = None
    if policy.choice is not None:
        choice = np.full(system.size, NONE, np.uint32)
        choice[system.live] = policy.taken
    return Plan(warm_values(evaluation, mdp, system), choice), policy


def _policy_at(request: Request, step: int, plan: Plan) -> Policy:
    """Return the policy of one step of a horizon, on the model's own pairs."""
    mdp = request.mdp
    own = request.clock.model_pairs(step)
    if own is None:
        return _policy(mdp, request.criterion, plan)
    weights = np.zeros(len(mdp.pairs))
    if request.criterion.temperature:
        weights[own] = plan.weights
    else:
        first = request.clock.system_at(step).first
        weights[own] = epsilon_greedy(first, plan.chosen, request.criterion.epsilon)
    return Policy.from_weights(mdp.pairs, weights)


def _policy(mdp: MDP, criterion: Criterion, plan: Plan) -> Policy:
    if criterion.temperature:
        return Policy(mdp.pairs, mix=plan.weights, fitted_to=mdp.fitted_to)
    choice = plan.chosen[: len(mdp.states)]
    if criterion.epsilon:
        return Policy(
            mdp.pairs,
            mix=epsilon_greedy(mdp.pairs.first, choice, criterion.epsilon),
            fitted_to=mdp.fitted_to,
        )
    return Policy(mdp.pairs, choice * mdp.pairs.live, fitted_to=mdp.fitted_to)
