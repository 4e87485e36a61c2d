"""Find the exact value of a given policy."""

import functools
from dataclasses import replace

import numpy as np

from tabrl._core.aliases import UserInput
from tabrl._core.arrays import Floats
from tabrl.errors import InputError
from tabrl.model.mdp import MDP
from tabrl.model.policies.as_policy import as_policy, steps_of
from tabrl.model.policy import Policy
from tabrl.planning.bellman.kernels import PolicySmoothing
from tabrl.planning.bellman.operator import Plan, system_under
from tabrl.planning.boundary import state_values
from tabrl.planning.clocks import Clock
from tabrl.planning.criteria.criterion import Criterion
from tabrl.planning.methods.base import ExactMethod
from tabrl.planning.request import (
    Request,
    check_model,
    checked_criterion,
    checked_problem,
    with_checked_objective,
)
from tabrl.planning.results import Evaluation, StepPolicy, Values
from tabrl.planning.sparse import SparseMDP, Transitions


def evaluate(
    mdp: MDP,
    policy: UserInput,
    method: ExactMethod | str | None = None,
    *,
    tol: float = 1e-6,
    horizon: int | None = None,
    terminal_values: UserInput = None,
    average: bool = False,
    objective: str | None = None,
    maximize: bool | None = None,
    epsilon: float | None = None,
    temperature: float | None = None,
    threads: int | None = None,
    history: bool = False,
    warm_start: UserInput = None,
) -> Evaluation:
    """Return a policy's values, with a proven bound on the error of each.

    The arguments are as for ``solve``, but for these.

    Args:
        policy: A ``Policy``, a mapping from states to actions or to ``{action: probability}``,
            (states,) action positions, (states, actions) probabilities, a policy file, or
            "uniform". With a horizon, also one policy for each step.
        epsilon: Evaluate the policy that acts uniformly at random with this probability, and as
            given otherwise.
        temperature: Pay the policy this much for each nat of its entropy, as ``solve`` does.
        warm_start: Where to begin: (states,) values, or an earlier result.

    Returns:
        The evaluation. At discount 1, a state from which the policy may lose for ever has the
        worst infinity.

    Raises:
        InputError: If an argument is wrong. At discount 1, also if the policy has a loop that
            gains or whose rewards cancel, or if a start that was given has no finite value.
        ConvergenceError: If the tolerance cannot be proven.
    """
    mdp = with_checked_objective(check_model(mdp), objective, maximize)
    per_step = steps_of(policy, mdp.pairs)
    if per_step and horizon is None:
        horizon = len(per_step)
    criterion = checked_criterion(
        mdp,
        horizon=horizon,
        terminal_values=terminal_values,
        average=average,
        epsilon=epsilon,
        temperature=temperature,
    )
    if per_step and len(per_step) != criterion.horizon:
        raise InputError(
            f"The policy has {len(per_step):,} steps, but the horizon is {criterion.horizon:,}."
        )
    problem = checked_problem(criterion, method=method, tol=tol, threads=threads, history=history)
    # The policy's own model has no choice left to smooth.
    request = Request(mdp, criterion, problem._replace(smoothing=PolicySmoothing()), is_fixed=True)
    clock = request.clock
    model = clock.system
    policies = _policies(per_step or [policy], clock, criterion)

    @functools.lru_cache(maxsize=1)
    def system_of_policy(index: int) -> SparseMDP:
        weights = clock.system_weights(policies[index].weights, index)
        return system_under(model, weights, criterion.temperature)

    if criterion.horizon:
        final = state_values("terminal_values", terminal_values, mdp, model)
        induction = request.induction(lambda step: system_of_policy(step % len(policies)), final)
        followed = StepPolicy(tuple(policies)) if per_step or clock.varies else policies[0]
        return Evaluation.of_induction(request, induction, followed)

    start = None if warm_start is None else Plan(warm_values(warm_start, mdp, model))
    answer = request.answer(system_of_policy(0), start)
    return Evaluation.of_answer(request, answer, policies[0], [None] * len(answer.history))


def warm_values(given: UserInput, mdp: MDP, system: Transitions) -> Floats:
    """Return the values to start from, given some or an earlier result."""
    if isinstance(given, Values):
        given = np.where(np.isfinite(given.values), given.values, 0.0)
    return state_values("warm_start", given, mdp, system) * system.live


def _policies(given: list[UserInput], clock: Clock, criterion: Criterion) -> list[Policy]:
    """Return the policy of each step, with any random actions, or one if all steps are alike."""
    read = [as_policy(one, clock.mdp.pairs) for one in given]
    steps = len(read)
    if clock.varies and criterion.horizon:
        steps = criterion.horizon
    policies = []
    for step in range(steps):
        one = given[step % len(given)]
        policy = read[step % len(read)]
        is_uniform = isinstance(one, str) and one == "uniform"
        epsilon = 1.0 if is_uniform and clock.varies else criterion.epsilon
        if epsilon:
            mix = (1 - epsilon) * policy.weights + epsilon * clock.uniform_weights(step)
            policy = replace(policy, choice=None, mix=mix)
        policies.append(policy)
    return policies
