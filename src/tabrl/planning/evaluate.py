"""Find the exact value of a given policy."""

import functools
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from tabrl.errors import InputError
from tabrl.model.mdp import MDP
from tabrl.model.policy import Policy
from tabrl.model.policy_forms import as_policy
from tabrl.planning.bellman import Bellman, Softness, softened_chain
from tabrl.planning.criterion import checked, run, state_values
from tabrl.planning.horizon import induce
from tabrl.planning.job import Plan
from tabrl.planning.methods import Method
from tabrl.planning.results import Evaluation, Iteration, StepPolicy, Values, in_units
from tabrl.planning.system import ROUNDING, System, without_choice


def evaluate(
    mdp: MDP,
    policy: Any,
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
) -> Evaluation:
    """Return a policy's values, with a proven bound on their error. The arguments are as for ``solve``, but for these.

    Args:
        policy: A ``Policy``, a mapping from states to actions or to ``{action: probability}``, (states,) action
            positions, (states, actions) probabilities, a policy file, or "uniform". With a horizon, also one policy for
            each step.
        epsilon: Evaluate the policy that acts uniformly at random with this probability, and as given otherwise.
        temperature: Pay the policy this much for each nat of its entropy, as ``solve`` does.
        warm_start: Where to begin: (states,) values, or an earlier result.
    """
    per_step = _per_step(policy, mdp, horizon)
    if per_step and horizon is None:
        horizon = len(per_step)
    criterion, job = checked(
        mdp, method, tol, horizon, terminal_values, average, epsilon, temperature, threads, history
    )
    if per_step and len(per_step) != criterion.horizon:
        raise InputError(f"The policy has {len(per_step):,} steps, but the horizon is {criterion.horizon:,}.")
    policies = [_explored(as_policy(one, mdp.pairs), criterion.epsilon) for one in per_step or [policy]]
    model, job = criterion.system(mdp), job._replace(softness=Softness())

    if criterion.horizon:

        @functools.lru_cache(maxsize=1)
        def operator(index: int) -> Bellman:
            return job.operator(_system_under(model, policies[index], criterion.temperature))

        final = state_values("terminal_values", terminal_values, mdp, model)
        steps, _, bound = induce(
            lambda t: operator(t % len(policies)), criterion.horizon, final, job.tol, with_policy=False
        )
        followed = StepPolicy(tuple(policies)) if per_step else policies[0]
        return Evaluation.within_horizon(mdp, criterion, steps, followed, bound, job.history)

    system, start = _system_under(model, policies[0], criterion.temperature), None
    if warm_start is not None:
        given = warm_start.values if isinstance(warm_start, Values) else warm_start
        start = Plan(state_values("warm_start", given, mdp, system) * system.live)
    plan, bound, iterations, plans, gain = run(mdp, system, criterion, job, start, fixed=True)
    seen = Iteration.all([(in_units(mdp, one.values), None) for one in plans])
    values, gain = in_units(mdp, plan.values), None if gain is None else in_units(mdp, gain)
    return Evaluation(mdp, criterion, values, policies[0], bound, iterations, gain, seen)


def _per_step(policy: Any, mdp: Any, horizon: Any) -> list[Any]:
    """Return the policy of each step, or nothing if there is one policy for all steps."""
    policy = policy.policy if isinstance(policy, Values) else policy
    if isinstance(policy, StepPolicy):
        return list(policy)
    if isinstance(policy, list | tuple) and policy and all(isinstance(one, Mapping) for one in policy):
        return list(policy)
    is_file = isinstance(policy, os.PathLike) or (isinstance(policy, str) and policy != "uniform")
    if horizon is not None and isinstance(mdp, MDP) and (is_file or hasattr(policy, "columns")):
        from tabrl.model.policy_table import read_policies

        policies = read_policies(policy, mdp.pairs)
        return policies if len(policies) > 1 else []
    return []


def _explored(policy: Policy, epsilon: float) -> Policy:
    if not epsilon:
        return policy
    return Policy(policy.pairs, mix=(1 - epsilon) * policy.weights + epsilon * Policy.uniform(policy.pairs).weights)


def _system_under(model: System, policy: Policy, temperature: float) -> System:
    """Return the system that has only the policy's own mixture of actions, with the rounding error of that mixture."""
    chain = softened_chain(model, policy.weights, temperature)
    widest = int(np.diff(model.first_outcome).max(initial=0))
    if policy.mix is None:
        return without_choice(chain, 0.0, 2 * widest)
    most = int(policy.pairs.counts.max())
    size = policy.pairs.reduce(np.add, policy.weights * np.abs(model.reward)).max() + temperature * np.log(most or 1)
    return without_choice(chain, float(4 * (most + 2) * ROUNDING * size), (most + 1) * (widest + 2))
