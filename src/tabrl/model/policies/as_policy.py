"""The one step that turns any way of giving a policy into a ``Policy``."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabrl._core.arrays import Floats
from tabrl._core.labels import Labels, plain
from tabrl._core.paths import is_archive
from tabrl.errors import InputError, listing, suggestion
from tabrl.io.archive.saveable import load
from tabrl.model.checks import (
    SLACK,
    Place,
    as_numbers,
    as_positions,
    group,
    is_series,
    series_items,
    slack_of,
)
from tabrl.model.pairs import Pairs
from tabrl.model.policies.align import align
from tabrl.model.policies.from_function import tabulated
from tabrl.model.policy import Policy


def as_policy(policy: Any, pairs: Pairs | None = None, *, extra_states: bool = False) -> Policy:
    """Check any kind of policy argument, and put it on ``pairs``, or without them on pairs of its own.

    The kinds are a ``Policy`` or a result that has one, a mapping from states to actions or to
    ``{action: probability}``, a file or frame, (states,) action positions and (states, actions) probabilities. With
    ``pairs`` it may also be "uniform" or a function of the state. ``extra_states`` lets it name unknown states.
    """
    if pairs is not None and isinstance(policy, str) and policy == "uniform":
        return Policy.uniform(pairs)
    if isinstance(policy, Policy):
        own = policy
    elif isinstance(policy, Mapping):
        own = _from_mapping(policy, pairs)
    elif isinstance(policy, str | os.PathLike) or hasattr(policy, "columns"):
        with _options_explained():
            own = Policy.load(policy, pairs=pairs)
    elif hasattr(policy, "policy"):
        return as_policy(policy.policy, pairs, extra_states=extra_states)
    elif callable(policy) and pairs is not None:
        own = _from_mapping(tabulated(policy, pairs), pairs)
    elif is_series(policy):
        own = _from_mapping(series_items("The policy", policy), pairs)
    elif isinstance(policy, list | tuple | range) or hasattr(policy, "__array__"):
        own = _from_array(policy, pairs)
    else:
        raise InputError(
            "A policy must be a mapping from states to actions, an array, a table or a Policy, "
            f"not a {type(policy).__name__}."
        )
    return own if pairs is None or own.pairs is pairs else _aligned(own, pairs, extra_states)


def steps_of(policy: Any, pairs: Pairs | None = None) -> list[Any]:
    """Return the policy argument of each step, or nothing if one policy serves all steps.

    A policy for each step is that of a solution with a horizon, a list of mappings, or a table with a ``step`` column.
    """
    if isinstance(policy, str) and policy == "uniform":
        return []
    if is_archive(policy):
        policy = load(policy)
    if isinstance(policy, str | os.PathLike) or hasattr(policy, "columns"):
        from tabrl.model.policies.from_table import read_policies

        with _options_explained():
            policies = read_policies(policy, pairs)
        return list(policies) if len(policies) > 1 else []
    if not isinstance(policy, Mapping) and not is_series(policy):
        policy = getattr(policy, "policy", policy)
    if (
        isinstance(policy, Sequence)
        and len(policy)
        and all(isinstance(step, Mapping) for step in policy)
    ):
        return list(policy)
    return []


def policy_from_rows(
    states: Labels,
    actions: Labels,
    state: NDArray[Any],
    action: NDArray[Any],
    probability: Floats | None = None,
    *,
    rounding: Floats | None = None,
    place: Place | None = None,
) -> Policy:
    """Build a policy, on pairs of its own, from rows in any order. A state without rows is terminal.

    ``state`` and ``action`` are positions among the labels. ``rounding`` is half a unit of the last digit of each
    typed probability, and ``place`` names rows in errors.
    """
    key = state.astype(np.int64) * len(actions) + action
    order, _ = group(key)
    state, action, key, rows = state[order], action[order], key[order], np.arange(len(key))[order]
    p = np.ones(len(key)) if probability is None else np.asarray(probability, np.float64)[order]
    _, offsets = group(state)

    def fault(low: Any, high: Any, text: str) -> InputError:
        where = f"{place(np.sort(rows[low:high]))}: the" if place else "The"
        return InputError(f"{where} policy gives state {states[state[low]]!r} {text}")

    if (repeated := key[1:] == key[:-1]).any():
        i = repeated.argmax()
        raise fault(i, i + 2, f"the action {actions[action[i]]!r} twice. Give it once.")
    if (invalid := ~((p >= 0) & (p < np.inf))).any():
        i = invalid.argmax()
        raise fault(
            i,
            i + 1,
            f"the probability {p[i]} for action {actions[action[i]]!r}. It must be from 0 to 1.",
        )
    totals = np.add.reduceat(p, offsets[:-1])
    if (
        off := abs(totals - 1) > (SLACK if rounding is None else slack_of(rounding[order], offsets))
    ).any():
        i = off.argmax()
        several = "several actions. Keep one, or give each a probability."
        text = (
            several if probability is None else f"probabilities that sum to {totals[i]:.9g}, not 1."
        )
        raise fault(offsets[i], offsets[i + 1], text)
    first = np.searchsorted(state, np.arange(len(states) + 1)).astype(np.uint32)
    pairs = Pairs(states, actions, first, action.astype(np.uint32))
    return Policy.from_weights(pairs, p / np.repeat(totals, np.diff(offsets)))


@contextlib.contextmanager
def _options_explained() -> Iterator[None]:
    """Say how to give a table's options, where the table itself is the policy argument."""
    try:
        yield
    except InputError as error:
        if re.search("columns=|encoding=|sheet=|decimal=", str(error)):
            raise InputError(
                f"{error} For such options, read the policy with tabrl.Policy.load first."
            ) from None
        raise


def _from_mapping(mapping: Mapping[Any, Any], pairs: Pairs | None) -> Policy:
    states, names, rows = Labels.of(mapping), dict[Any, int](), []
    ignored = np.zeros(len(states), np.bool_)
    if pairs is not None:
        ignored = np.append(~pairs.ongoing, False)[pairs.states.positions(states)]
    for s, (chosen, skip) in enumerate(zip(mapping.values(), ignored.tolist())):
        if chosen is not None and not skip:
            for action, p in chosen.items() if isinstance(chosen, Mapping) else [(chosen, 1.0)]:
                try:
                    rows.append((s, names.setdefault(plain(action), len(names)), float(p)))
                except TypeError, ValueError:
                    raise InputError(
                        f"The policy gives state {states[s]!r} {chosen!r}, not an action or {{action: probability}}."
                    ) from None
    state, action, probability = np.array(rows).reshape(-1, 3).T
    return policy_from_rows(
        states, Labels(names), state.astype(np.int64), action.astype(np.int64), probability
    )


def _from_array(given: Any, pairs: Pairs | None) -> Policy:
    array = as_numbers("A policy given as an array", given)
    if pairs is not None:
        states, actions, live = pairs.states, pairs.actions, pairs.ongoing
    else:
        count = array.shape[1] if array.ndim == 2 else int(np.nanmax(array, initial=0)) + 1
        states, actions = Labels(range(len(np.atleast_1d(array)))), Labels(range(count))
        live = np.asarray(array.any(axis=1) if array.ndim == 2 else array >= 0)
    if array.shape == (len(states), len(actions)):
        stored = (array != 0) & live[:, None]
        stored[:, 0] |= live & ~stored.any(axis=1)  # a row of zeros is then refused for its sum
        state, action = stored.nonzero()
        return policy_from_rows(states, actions, state, action, array[stored])
    if array.shape != (len(states),):
        raise InputError(
            f"A policy given as an array must have shape {(len(states),)}, for action positions, or "
            f"{(len(states), len(actions))}, for probabilities, not {array.shape}."
        )
    action = as_positions("policy", np.where(live, array, 0))
    if (outside := live & ((action < 0) | (action >= len(actions)))).any():
        s = outside.argmax()
        raise InputError(
            f"policy[{s}] is {action[s]}, but action positions run from 0 to {len(actions) - 1}."
        )
    return policy_from_rows(states, actions, np.flatnonzero(live), action[live])


def _aligned(policy: Policy, pairs: Pairs, extra_states: bool) -> Policy:
    """Move a policy to other pairs, by label. A state with one legal action needs no entry."""
    own = policy.pairs
    if not extra_states and not own.states.bins:
        unknown = own.live & (pairs.states.positions(own.states) < 0)
        if unknown.any():
            label = own.states[unknown.argmax()]
            hint = suggestion(label, pairs.states)
            raise InputError(f"The policy names {label!r}, which is not a state.{hint}")
    weights, illegal = align(policy, pairs)
    if len(illegal.state):
        label = pairs.states[illegal.state[0]]
        action = own.actions[illegal.action[0]]
        legal = [pairs.actions[a] for a in pairs.action[pairs.of(label)]]
        raise InputError(
            f"The policy takes {action!r} in state {label!r}, where the legal actions are {listing(legal)}."
            + (suggestion(action, legal) if isinstance(action, str) else "")
        )
    totals = pairs.reduce(np.add, weights)
    if not policy.may_lack_states and len(
        missing := np.flatnonzero((totals == 0) & (pairs.counts > 1))
    ):
        names = listing(pairs.states[s] for s in islice(missing, 9))
        raise InputError(
            f"The policy gives no action for {len(missing):,} of the states: {names}. Add them."
        )
    if (unset := pairs.live & (totals == 0)).any():
        weights = np.where(unset[pairs.state], Policy.uniform(pairs).weights, weights)
    aligned = Policy.from_weights(pairs, weights)
    return replace(aligned, notes=policy.notes, fitted_to=policy.fitted_to)
