"""Policy arguments, read for a log and laid over it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tabrl._core.aliases import Label, UserInput
from tabrl._core.arrays import Flags, Floats, Integers
from tabrl._core.labels import Labels, text_of
from tabrl.errors import InputError, listing, suggestion
from tabrl.model.checks import SLACK, as_numbers
from tabrl.model.log import Log
from tabrl.model.log_fingerprint import are_of_one_log
from tabrl.model.policies.align import Choices, align
from tabrl.model.policies.as_policy import as_policy, steps_of
from tabrl.model.policies.from_function import tabulated
from tabrl.model.policy import Policy
from tabrl.model.time_indexed import Steps

NAMED_STATES = 9  # in a message
FEW_CANDIDATES = 20  # items of a list that are asked for their bins


@dataclass(frozen=True)
class Target:
    """A policy, split into what the log shows and what it does not."""

    weights: Floats  # (pairs,) its probability of each logged pair
    unseen: Floats  # (states,) its probability of all other actions
    untried: Choices  # those actions
    actions: Labels  # its own
    silent: int = 0  # the states with a choice for which it has no advice, and acts uniformly

    @classmethod
    def of(cls, policy: Policy, log: Log, name: str = "The policy") -> Self:
        pairs = log.pairs
        _refuse_other_spellings(policy, log, name)
        weights, untried = align(policy, pairs)
        unseen = np.bincount(untried.state, untried.probability, len(log.states)).astype(np.float64)
        silent = pairs.live & (pairs.total(weights) + unseen == 0)
        names_none = np.array_equal(silent, pairs.live)
        lacking = np.flatnonzero(silent & (pairs.counts > 1))
        if len(lacking) and (names_none or not policy.may_lack_states or _other_bins(policy, log)):
            raise _lacks_states(policy, log, name, lacking)
        if names_none:
            state, _ = pairs.label(0)
            raise InputError(f"{name} names none of the log's states, such as {state!r}.")
        weights = np.where(silent[pairs.state], Policy.uniform(pairs).weights, weights)
        return cls(weights, unseen, untried, policy.pairs.actions, len(lacking))

    def per_state(self, mass: Floats) -> Floats:
        """Return (states,) the sums of some (untried,) probabilities."""
        return np.bincount(self.untried.state, mass, len(self.unseen)).astype(np.float64)

    def untried_taken_by(self, other: Policy, log: Log) -> Flags:
        """Return which of the untried actions another policy takes too."""
        theirs = align(other, log.pairs).elsewhere
        action = self.actions.positions(other.pairs.actions)[theirs.action]
        their_keys = (theirs.state * len(self.actions) + action)[action >= 0]
        return np.isin(self.untried.state * len(self.actions) + self.untried.action, their_keys)


def _lacks_states(policy: Policy, log: Log, name: str, lacking: Integers) -> InputError:
    names = list(dict.fromkeys(log.states[s] for s in lacking[:NAMED_STATES]))
    spare = (label for label in policy.pairs.states if label not in log.states)
    remedy = f"Add them.{suggestion(names[0], spare)}"
    if policy.bins and log.states.bins:
        remedy = "Its bins differ. Read the log without bins=, or with bins=policy.bins."
    fault = f"{name} gives no action for {len(lacking):,} of the log's states"
    return InputError(f"{fault}: {listing(names)}. {remedy}")


def _other_bins(policy: Policy, log: Log) -> bool:
    """Whether the log has an edge that the policy lacks, within the range of the policy's."""
    return any(
        edges and min(edges) < edge < max(edges) and edge not in edges
        for part, edges in policy.bins.items()
        if part in log.states.bins
        for edge in log.states.bins[part].edges
    )


def _refuse_other_spellings(policy: Policy, log: Log, name: str) -> None:
    spellings = {text_of(label).strip().casefold(): label for label in log.actions}
    own = policy.pairs.actions
    for position in np.flatnonzero(log.actions.positions(own) < 0):
        meant = spellings.get(text_of(own[position]).strip().casefold())
        if meant is not None and len(text_of(meant)) > 2:
            fault = f"{name} takes {own[position]!r}, which the log spells {meant!r}"
            raise InputError(f"{fault}. Spell them alike.")


def read_steps(policy: UserInput, log: Log, name: str = "The policy") -> Steps:
    """Read any policy argument, without holding it to the pairs that the log shows."""
    steps = tuple(map(as_policy, steps_of(policy)))
    if not steps:
        return (_read_policy(policy, log),)
    if len(steps) != log.horizon:
        has = "no horizon" if log.horizon is None else f"a horizon of {log.horizon:,}"
        raise InputError(
            f"{name} has actions for each of {len(steps):,} steps, but the log has {has}. Pass "
            f"horizon={len(steps)} to judge it over that many.",
        )
    return steps


def bins_of(policy: UserInput) -> dict[int, list[float]]:
    """Return the bins of any policy argument, by which to read a table of raw values."""
    if isinstance(policy, os.PathLike | str) and policy != "uniform":
        policy = steps_of(policy) or as_policy(policy)
    policy = getattr(policy, "policy", policy)
    if isinstance(policy, Policy):
        return policy.bins
    if isinstance(policy, Mapping):
        policy = [each for each in policy.values() if not isinstance(each, str)]  # not actions
    if isinstance(policy, Sequence) and not isinstance(policy, str):
        return next(filter(None, map(bins_of, policy[:FEW_CANDIDATES])), {})
    return {}


def refuse_if_fitted(steps: Steps, log: Log, name: str) -> None:
    """Refuse a policy that was chosen by the luck of these very rows."""
    fingerprints = {policy.fitted_to for policy in steps if policy.fitted_to is not None}
    if any(are_of_one_log(fitted_to, log.fingerprint) for fitted_to in fingerprints):
        raise InputError(
            f"{name} was fitted to this same log, so the log would reward it for the luck that "
            "chose it. Judge it on another log, or use improve, whose estimate comes from episodes "
            "that it did not fit.",
        )


def candidates_in(given: UserInput, log: Log) -> dict[Label, UserInput] | None:
    """Return the policies of a list or a dict of several, by name, or None for a single policy."""
    if isinstance(given, list | tuple) and given and all(map(_is_whole_policy, given)):
        is_by_step = len(given) == log.horizon and all(isinstance(each, Mapping) for each in given)
        return None if is_by_step else dict(enumerate(given))
    if not isinstance(given, dict) or not given or any(name in log.states for name in given):
        return None

    def is_candidate(each: object) -> bool:
        if isinstance(each, dict):  # or else it gives the chances of actions in a misspelt state
            return any(state in log.states for state in each)
        if isinstance(each, str):
            return each == "uniform" or os.path.exists(each)  # noqa: PTH110, as it never raises
        return isinstance(each, list) or _is_whole_policy(each)

    return given if any(map(is_candidate, given.values())) else None


def _is_whole_policy(item: object) -> bool:
    """Whether an item of a list is more than an action's position, or a row of probabilities."""
    if isinstance(item, np.ndarray):
        return item.ndim == 2
    if isinstance(item, list | tuple):
        return all(isinstance(row, list | tuple | np.ndarray | Mapping) for row in item)
    return not isinstance(item, int | float | np.number | np.bool_ | None)


def _read_policy(policy: UserInput, log: Log) -> Policy:
    if isinstance(policy, str) and policy == "uniform":
        return Policy.uniform(log.pairs)
    if callable(policy) and not isinstance(policy, Policy):
        return _from_function(policy, log)
    if isinstance(policy, np.ndarray | list | tuple | range):
        return _from_array(as_numbers("A policy given as an array", policy), log)
    return as_policy(policy)


def _from_function(rule: UserInput, log: Log) -> Policy:
    try:
        return as_policy(tabulated(rule, log.pairs))
    except TypeError as error:
        if log.states.bins:
            error.add_note(
                f"With bins=, a function is asked about each bin, such as {log.states[0]!r}, and "
                "not about raw values. Choose edges at its thresholds, and answer for each bin.",
            )
        raise


def _from_array(array: NDArray[np.number], log: Log) -> Policy:
    """Take positions as labels if the log numbers things from 0, and else in the log's order."""
    if array.ndim not in (1, 2):
        raise InputError(
            f"A policy given as an array must have one or two axes, not the shape {array.shape}.",
        )
    states = Labels(range(len(array)))
    by_order = len(states) == len(log.states) and bool((states.positions(log.states) < 0).any())
    if by_order:
        states = log.states
    # A row that is no distribution is ignored, as at a terminal state, unless the log acts there.
    acted_in = np.append(log.pairs.live, False)[log.states.positions(states)]
    if array.ndim == 2:
        sums_to_one = abs(array.sum(axis=1) - 1) < SLACK
        own = as_policy(np.where((acted_in | sums_to_one)[:, None], array, 0))
    else:
        own = as_policy(np.where(acted_in | (array >= 0), array, -1))
    actions = own.pairs.actions
    are_numbered = all(text_of(action).isdigit() for action in log.actions)
    if (by_order or not are_numbered) and len(actions) <= len(log.actions):
        actions = log.actions
    return replace(own, pairs=replace(own.pairs, states=states, actions=actions))
