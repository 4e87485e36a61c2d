"""One step of policy improvement."""

from dataclasses import replace

import numpy as np

from tabrl._core.aliases import UserInput
from tabrl._core.validation import check_number
from tabrl.model.mdp import MDP
from tabrl.model.policies.as_policy import as_policy
from tabrl.model.policy import Policy
from tabrl.planning.bellman.operator import epsilon_greedy
from tabrl.planning.evaluate import evaluate
from tabrl.planning.graph.reachability import attractor
from tabrl.planning.request import check_model
from tabrl.planning.sparse import NONE, chosen_pairs


def improve_greedily(
    mdp: MDP, policy: UserInput, epsilon: float = 0.0, *, average: bool = False
) -> Policy:
    """Return the ε-greedy policy in the exact action values of a given policy.

    It is at least as good in every state, provided the given policy tries each legal action with
    probability at least ε / |A(s)|. Among tied actions a state keeps its likeliest one, unless at
    discount 1 that would never end.

    Args:
        mdp: The model.
        policy: The policy to improve, in any form that ``evaluate`` takes.
        epsilon: The probability of acting uniformly at random.
        average: Improve the long-run reward per step.

    Returns:
        The improved policy.

    Raises:
        InputError: If an argument is wrong, or the policy has no value, as for ``evaluate``.
        ConvergenceError: If its values cannot be proven.
    """
    epsilon = check_number("epsilon", epsilon, 0, 1)
    mdp = replace(check_model(mdp), horizon=None)
    evaluation = evaluate(mdp, policy, tol=1e-9, average=average)
    pairs = mdp.pairs
    weights = as_policy(evaluation.policy).weights
    tied = evaluation.is_greedy
    transitions = evaluation.criterion.system(mdp)
    choice = np.full(transitions.size, NONE, np.uint32)
    choice[: len(mdp.states)] = pairs.first_best(np.where(tied, weights, -1), NONE)
    if mdp.discount == 1 and not average:
        system = transitions.stored()
        ending = attractor(system, ~system.live, chosen_pairs(system, choice), choice)
        ending = attractor(system, ending, tied, choice)
        worthless = system.padded(np.abs(evaluation.values) - evaluation.error_bounds) <= 0
        attractor(system, ending | worthless, tied, choice)
    choice = choice[: len(mdp.states)]
    if epsilon:
        return Policy(
            pairs, mix=epsilon_greedy(pairs.first, choice, epsilon), fitted_to=mdp.fitted_to
        )
    return Policy(pairs, choice * pairs.live, fitted_to=mdp.fitted_to)
