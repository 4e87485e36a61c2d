"""What a loaded object must satisfy before compiled code, which checks no index, may see it."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tabrl.model.labels import Labels

if TYPE_CHECKING:
    from tabrl.model.mdp import MDP
    from tabrl.model.pairs import Pairs
    from tabrl.model.policy import Policy


def require(holds: Any, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def check_array(array: Any, name: str, dtype: Any, size: int, low: float = -np.inf, high: float = np.inf) -> None:
    """Require a vector of one type and size, whose items are finite and lie from ``low`` to ``high``."""
    require(isinstance(array, np.ndarray) and array.dtype == dtype and array.shape == (size,), f"{name} is misshapen")
    if size:
        least, most = float(array.min()), float(array.max())
        require(low <= least and most <= high and np.isfinite([least, most]).all(), f"{name} is out of range")


def check_offsets(first: Any, name: str, groups: int, items: int, least: int = 0) -> None:
    """Require offsets that cut ``items`` into ``groups`` runs, each of ``least`` items or more."""
    check_array(first, name, np.uint32, groups + 1)
    in_order = (np.diff(first.astype(np.int64)) >= least).all()
    require(first[0] == 0 and first[-1] == items < 2**31 and in_order, f"{name} is out of order")


def check_pairs(pairs: "Pairs") -> None:
    require(isinstance(pairs.states, Labels) and isinstance(pairs.actions, Labels), "the labels are missing")
    require(len(pairs.states) > 0 and len(pairs.actions) < 2**31, "the number of labels is out of range")
    check_array(pairs.action, "action", np.uint32, len(pairs), high=len(pairs.actions) - 1)
    check_offsets(pairs.first, "first", len(pairs.states), len(pairs))
    rising = (pairs.action[1:] > pairs.action[:-1]) | (pairs.state[1:] > pairs.state[:-1])
    require(rising.all(), "a state's actions are out of order")


def check_model(mdp: "MDP") -> None:
    states, pairs, outcomes = len(mdp.pairs.states), len(mdp.pairs), len(mdp.next_state)
    check_offsets(mdp.first_outcome, "first_outcome", pairs, outcomes, least=1)
    check_array(mdp.next_state, "next_state", np.uint32, outcomes, high=states - 1)
    check_array(mdp.probability, "probability", np.float64, outcomes, low=5e-324)
    check_array(mdp.reward, "reward", np.float64, pairs)
    check_array(mdp.start, "start", np.float64, states, low=0)
    require(isinstance(mdp.discount, float) and 0 <= mdp.discount <= 1, "the discount is out of range")
    require(isinstance(mdp.in_costs, bool), "in_costs is no boolean")
    first = mdp.first_outcome[:-1].astype(np.intp)
    _check_sums(np.append(np.add.reduceat(mdp.probability, first), mdp.start.sum()))
    if mdp.outcome_reward is not None:
        check_array(mdp.outcome_reward, "outcome_reward", np.float64, outcomes)
    if mdp.reward_std is not None:
        check_array(mdp.reward_std, "reward_std", np.float64, outcomes, low=0)
    if mdp.ends is not None:
        check_array(mdp.ends, "ends", np.bool_, outcomes)
        require((mdp.ends | mdp.pairs.live[mdp.next_state]).all(), "an episode goes on in a terminal state")


def check_policy(policy: "Policy") -> None:
    pairs, live = policy.pairs, policy.pairs.live
    require((policy.choice is None) != (policy.mix is None), "a policy needs either choices or probabilities")
    if policy.choice is not None:
        check_array(policy.choice, "choice", np.uint32, len(pairs.states))
        own = (pairs.first[:-1] <= policy.choice) & (policy.choice < pairs.first[1:])
        require(own[live].all(), "a state takes another state's action")
    else:
        check_array(policy.mix, "mix", np.float64, len(pairs), low=0)
        _check_sums(pairs.reduce(np.add, policy.weights)[live])


def _check_sums(sums: Any) -> None:
    require((abs(sums - 1) < 1e-8).all(), "probabilities do not sum to 1")
