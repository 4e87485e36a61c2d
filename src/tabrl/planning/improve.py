"""One step of policy improvement."""

from typing import Any

import numpy as np

from tabrl.errors import check_number
from tabrl.model.mdp import MDP
from tabrl.model.policy import Policy
from tabrl.model.policy_forms import as_policy
from tabrl.planning.evaluate import evaluate
from tabrl.planning.graph import Graph
from tabrl.planning.job import epsilon_greedy
from tabrl.planning.system import NONE


def improve_greedily(mdp: MDP, policy: Any, epsilon: float = 0.0, *, average: bool = False) -> Policy:
    """Return the ε-greedy policy in the exact action values of a given policy.

    It is at least as good in every state, provided the given policy tries each legal action with probability at least
    ε / |A(s)|. Among tied actions a state keeps its likeliest one, unless at discount 1 that would never end.
    """
    epsilon = check_number("epsilon", epsilon, 0, 1)
    evaluation = evaluate(mdp, policy, tol=1e-9, average=average)
    pairs, weights, tied = mdp.pairs, as_policy(evaluation.policy).weights, evaluation.is_greedy
    system = evaluation.criterion.system(mdp)
    choice = np.full(system.size, NONE, np.uint32)
    choice[: len(mdp.states)] = pairs.first_best(np.where(tied, weights, -1), NONE)
    if mdp.discount == 1 and not average:
        graph = Graph(system)
        ending = graph.steer(~system.live, graph.taking(choice), choice)
        worthless = np.append(np.abs(evaluation.values) <= evaluation.error_bound, True)[: system.size]
        graph.steer(graph.steer(ending, tied, choice) | worthless, tied, choice)
    choice = choice[: len(mdp.states)]
    if epsilon:
        return Policy(pairs, mix=epsilon_greedy(pairs.first, choice, epsilon))
    return Policy(pairs, choice * pairs.live)
