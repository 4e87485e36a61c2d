"""Matching a policy to other pairs, by the labels of states and actions."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import Floats, Integers, offsets_of, ranges_of, sums_by
from tabrl._core.labels import Labels
from tabrl.errors import InputError, listing, suggestion
from tabrl.model.pairs import Pairs
from tabrl.model.policy import Policy


class Choices(NamedTuple):
    """Actions that a policy takes, by rising state."""

    state: Integers  # positions among the states that it was asked about
    action: Integers  # positions among its own actions
    probability: Floats


class Alignment(NamedTuple):
    weights: Floats  # (pairs,) the policy's probability of each pair
    elsewhere: Choices  # what it takes in the same states, and the pairs lack


def places_in(target: Pairs, pairs: Pairs) -> tuple[Integers, Integers]:
    """Return the position in ``target`` of each of some states, and of each pair, or −1."""
    states = target.states.positions(pairs.states)
    actions = target.actions.positions(pairs.actions)
    return states, target.find(states[pairs.state], actions[pairs.action])


def align(policy: Policy, pairs: Pairs) -> Alignment:
    """Lay a policy over the states of ``pairs`` that are not terminal."""
    own_state = np.where(pairs.ongoing, own_states(policy, pairs.states), -1)
    state, action, probability = choices(policy, own_state)
    pair = pairs.find(state, pairs.actions.positions(policy.pairs.actions)[action])
    found = pair >= 0
    weights = sums_by(pair[found], probability[found], len(pairs))
    return Alignment(weights, Choices(state[~found], action[~found], probability[~found]))


def moved_to(policy: Policy, pairs: Pairs, *, extra_states: bool = False) -> Policy:
    """Return a policy on other pairs, or raise unless it acts legally in each of their states.

    A state with one legal action needs no entry. ``extra_states`` lets it name unknown states.
    """
    if policy.pairs is pairs:
        return policy
    if not extra_states and not policy.pairs.states.bins:
        _refuse_unknown_states(policy, pairs)
    weights, illegal = align(policy, pairs)
    if len(illegal.state):
        state = pairs.states[illegal.state[0]]
        action = policy.pairs.actions[illegal.action[0]]
        legal = pairs.legal_actions(state)
        hint = suggestion(action, legal) if isinstance(action, str) else ""
        raise InputError(
            f"The policy takes {action!r} in state {state!r}, where the legal actions are "
            f"{listing(legal)}.{hint}"
        )
    is_unset = pairs.live & (pairs.reduce(np.add, weights) == 0)
    missing = np.flatnonzero(is_unset & (pairs.counts > 1))
    if len(missing) and not policy.may_lack_states:
        names = listing(pairs.states[s] for s in missing)
        raise InputError(
            f"The policy gives no action for {len(missing):,} of the states: {names}. Add them."
        )
    if is_unset.any():
        weights = np.where(is_unset[pairs.state], pairs.uniform_weights(), weights)
    moved = Policy.from_weights(pairs, weights)
    return replace(moved, notes=policy.notes, fitted_to=policy.fitted_to)


def _refuse_unknown_states(policy: Policy, pairs: Pairs) -> None:
    own = policy.pairs
    is_unknown = own.live & (pairs.states.positions(own.states) < 0)
    if is_unknown.any():
        label = own.states[is_unknown.argmax()]
        hint = suggestion(label, pairs.states)
        raise InputError(f"The policy names {label!r}, which is not a state.{hint}")


def own_states(policy: Policy, states: Labels) -> Integers:
    """Return the position among the policy's states of each of some others, or −1."""
    own = policy.pairs
    position = states.positions(own.states)
    named = np.flatnonzero(own.live & (position >= 0))
    mentions = np.bincount(position[named], minlength=len(states))
    if mentions.max() > 1:
        twice = states[mentions.argmax()]
        if states.bins and not own.states.bins:
            raise InputError(
                f"The policy has several states in the bin {twice!r}. Give it one action for each "
                "bin, or choose bins that keep its states apart.",
            )
        raise InputError(f"The policy names state {twice!r} twice. Give it once.")
    own_state = np.full(len(states), -1)
    own_state[position[named]] = named
    if not mentions.all() and own.states.bins:  # many raw values may then share one state
        return np.where(own_state < 0, own.states.positions(states), own_state)
    return own_state


def choices(policy: Policy, own_state: Integers) -> Choices:
    """Return what a policy takes in some of its states. It takes nothing at position −1."""
    own = policy.pairs
    taken = policy.taken
    per_state = np.bincount(own.state[taken], minlength=len(own.states) + 1)
    counts = per_state[own_state]
    pair = taken[ranges_of(counts, offsets_of(per_state)[own_state].astype(np.int64))]
    state = np.repeat(np.arange(len(own_state)), counts)
    return Choices(state, own.action[pair].astype(np.int64), policy.weights[pair])
