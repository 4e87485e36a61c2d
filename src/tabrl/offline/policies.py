"""The two policies of an estimate, laid over a log: the one that is judged and the one that made the log."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from tabrl.arrays import Flags, Floats, Integers
from tabrl.errors import InputError, listing, suggestion
from tabrl.labels import Labels, text_of
from tabrl.model.checks import SLACK, as_numbers
from tabrl.model.log import Log
from tabrl.model.policy import Policy
from tabrl.model.policy_forms import as_policy
from tabrl.model.policy_function import tabulated


@dataclass(frozen=True)
class Untried:
    """The pairs that a policy takes in the log's states, and that the log does not show."""

    actions: Labels  # the policy's own
    state: Integers  # (untried,) positions among the log's states
    action: Integers  # (untried,)
    probability: Floats  # (untried,)

    def per_state(self, mass: Floats, log: Log) -> Floats:
        return np.bincount(self.state, mass, len(log.states)).astype(np.float64)

    def taken_by(self, policy: Policy, log: Log) -> Flags:
        own = policy.pairs
        pair = own.find(own.states.positions(log.states)[self.state], own.actions.positions(self.actions)[self.action])
        return np.asarray(np.append(policy.weights, 0.0)[pair] > 0)


@dataclass(frozen=True)
class Target:
    """A policy, split into what the log shows and what it does not."""

    weights: Floats  # (pairs,) its probability of each logged pair
    unseen: Floats  # (states,) its probability of all other actions
    untried: Untried

    @classmethod
    def of(cls, policy: Policy, log: Log, name: str = "The policy") -> Self:
        pairs, own = log.pairs, policy.pairs
        state = pairs.states.positions(own.states)[own.state[policy.taken]]
        relevant = np.append(pairs.live, False)[state]
        state, taken = state[relevant], policy.taken[relevant]
        action, probability = own.action[taken].astype(np.int64), policy.weights[taken]
        position = pairs.actions.positions(own.actions)
        spellings = {text_of(label).strip().casefold(): label for label in pairs.actions}
        for label in map(own.actions.__getitem__, np.flatnonzero(position < 0)):
            if (meant := spellings.get(text_of(label).strip().casefold())) is not None and len(text_of(meant)) > 2:
                raise InputError(f"{name} takes {label!r}, which the log spells {meant!r}. Spell them alike.")
        pair = pairs.find(state, position[action])
        shown = pair >= 0
        weights = np.bincount(pair[shown], probability[shown], len(pairs)).astype(np.float64)
        untried = Untried(own.actions, state[~shown], action[~shown], probability[~shown])
        unseen = untried.per_state(untried.probability, log)

        total = pairs.reduce(np.add, weights) + unseen
        if (twice := total > 1.5).any():
            raise InputError(f"{name} names state {pairs.states[twice.argmax()]!r} twice. Give it once.")
        missing = pairs.live & (total == 0)
        if len(lacking := np.flatnonzero(missing & (pairs.counts > 1))) and not (policy.partial and relevant.any()):
            names = [pairs.states[s] for s in lacking[:9]]
            raise InputError(
                f"{name} gives no action for {len(lacking):,} of the log's states: {listing(names)}. Add them."
                + suggestion(names[0], (label for label in own.states if label not in pairs.states))
            )
        if not relevant.any():
            raise InputError(f"{name} names none of the log's states, such as {pairs.label(0)[0]!r}.")
        return cls(np.where(missing[pairs.state], Policy.uniform(pairs).weights, weights), unseen, untried)


@dataclass(frozen=True)
class Logging:
    """What is known of the policy that made a log."""

    source: Literal["log", "policy", "counts"]
    probability: Floats  # (rows,) of the action taken
    weights: Floats  # (pairs,) the mean over each pair's rows
    policy: Policy | None = None

    @classmethod
    def of(cls, log: Log, behavior: Any) -> Self:
        if behavior is None and log.behavior_prob is not None:
            return cls("log", log.behavior_prob, np.bincount(log.pair, log.behavior_prob) / log.visits)
        if behavior is None or (isinstance(behavior, str) and behavior == "counts"):
            return cls("counts", log.frequencies[log.pair], log.frequencies)
        policy = own_policy(behavior, log)
        weights = Target.of(policy, log, "behavior").weights
        if not weights.all():
            state, action = log.pairs.label(int(weights.argmin()))
            raise InputError(
                f"The log shows {action!r} in state {state!r}, which behavior never takes, so it did not make this log."
            )
        return cls("policy", weights[log.pair], weights, policy)

    def over(self, log: Log, rows: Flags | slice = slice(None)) -> Self:
        """Return the same probabilities for a log that is made of some of the rows."""
        probability = self.probability[rows]
        return replace(self, probability=probability, weights=np.bincount(log.pair, probability) / log.visits)

    def contradicted(self, log: Log) -> int | None:
        """Return a pair that is far more or less frequent than its probabilities allow, if there is one."""
        of_state = log.pairs.reduce(np.add, log.visits)[log.pairs.state]
        inverse = 1 / np.maximum(self.probability, 1e-100)
        implied = np.bincount(log.pair, inverse)  # estimates the visits of the pair's state
        variance = np.maximum(np.bincount(log.pair, inverse**2) - implied, of_state * (implied / log.visits - 1))
        excess = abs(implied - of_state) - 6 * np.sqrt(np.maximum(variance, 0)) - 0.02 * of_state - 3
        return int(excess.argmax()) if excess.max() > 0 else None


def own_policy(policy: Any, log: Log) -> Policy:
    """Read any policy argument without holding it to the pairs that the log shows."""
    if isinstance(policy, str) and policy == "uniform":
        return Policy.uniform(log.pairs)
    if callable(policy) and not isinstance(policy, Policy):
        policy = tabulated(policy, log.pairs)
    is_array = isinstance(policy, np.ndarray | list | tuple | range)
    return _from_array(as_numbers("A policy given as an array", policy), log) if is_array else as_policy(policy)


def _from_array(array: NDArray[Any], log: Log) -> Policy:
    """Take positions as the labels themselves if the log numbers things from 0, and else in the log's order."""
    if array.ndim not in (1, 2):
        raise InputError(f"A policy given as an array must have one or two axes, not the shape {array.shape}.")
    states = Labels(range(len(array)))
    by_order = len(states) == len(log.states) and bool((states.positions(log.states) < 0).any())
    states = log.states if by_order else states
    # A row that is no distribution is ignored, as at a terminal state, unless the log acts there.
    acted_in = np.append(log.pairs.live, False)[log.states.positions(states)]
    if array.ndim == 2:
        own = as_policy(np.where((acted_in | (abs(array.sum(axis=1) - 1) < SLACK))[:, None], array, 0))
    else:
        own = as_policy(np.where(acted_in | (array >= 0), array, -1))
    actions = own.pairs.actions
    if (by_order or not all(text_of(a).isdigit() for a in log.actions)) and len(actions) <= len(log.actions):
        actions = log.actions
    return replace(own, pairs=replace(own.pairs, states=states, actions=actions))
