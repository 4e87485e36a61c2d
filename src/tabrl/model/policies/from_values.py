"""A policy from a mapping or an array."""

from collections.abc import Mapping

import numpy as np

from tabrl._core.aliases import Label, UserInput, UserLabel
from tabrl._core.arrays import AnyArray, Flags
from tabrl._core.labels import Labels, plain
from tabrl.errors import InputError
from tabrl.model.checks import as_numbers, as_positions
from tabrl.model.data import PolicyArrays
from tabrl.model.pairs import Pairs
from tabrl.model.policies.rows import PolicyRows, checked, terminal_in


def from_mapping(mapping: Mapping[UserLabel, UserInput], pairs: Pairs | None) -> PolicyArrays:
    """Read a mapping from states to actions, to ``{action: probability}``, or to None."""
    states = Labels.of(mapping)
    ignored = np.zeros(len(states), np.bool_) if pairs is None else terminal_in(pairs, states)
    positions: dict[Label, int] = {}  # of the actions
    rows = []
    for s, (chosen, is_ignored) in enumerate(zip(mapping.values(), ignored.tolist())):
        if chosen is None or is_ignored:
            continue
        options = chosen.items() if isinstance(chosen, Mapping) else [(chosen, 1.0)]
        for action, p in options:
            try:
                rows.append((s, positions.setdefault(plain(action), len(positions)), float(p)))
            except TypeError, ValueError:
                raise InputError(
                    f"The policy gives state {states[s]!r} {chosen!r}, not an action or "
                    "{action: probability}."
                ) from None
    state, action, probability = np.array(rows).reshape(-1, 3).T
    state = state.astype(np.int64)
    action = action.astype(np.int64)
    return checked(PolicyRows(states, Labels(positions), state, action, probability))


def from_array(given: UserInput, pairs: Pairs | None) -> PolicyArrays:
    """Read (states,) action positions, or (states, actions) probabilities."""
    array = as_numbers("A policy given as an array", given)
    if pairs is None:
        states, actions, live = _implied_by(array)
    else:
        states = pairs.states
        actions = pairs.actions
        live = pairs.ongoing

    if array.shape == (len(states), len(actions)):
        stored = (array != 0) & live[:, None]
        stored[:, 0] |= live & ~stored.any(axis=1)  # a row of zeros is then refused for its sum
        state, action = stored.nonzero()
        return checked(PolicyRows(states, actions, state, action, array[stored]))
    if array.shape != (len(states),):
        raise InputError(
            f"A policy given as an array must have shape {(len(states),)}, for action positions, "
            f"or {(len(states), len(actions))}, for probabilities, not {array.shape}."
        )
    action = as_positions("policy", np.where(live, array, 0))
    is_outside = live & ((action < 0) | (action >= len(actions)))
    if is_outside.any():
        s = is_outside.argmax()
        raise InputError(
            f"policy[{s}] is {action[s]}, but action positions run from 0 to {len(actions) - 1}."
        )
    return checked(PolicyRows(states, actions, np.flatnonzero(live), action[live]))


def _implied_by(array: AnyArray) -> tuple[Labels, Labels, Flags]:
    """Return the states and actions of an array without a model, and where it acts."""
    if array.ndim == 2:
        actions = array.shape[1]
        live = array.any(axis=1)
    else:
        actions = int(np.nanmax(array, initial=0)) + 1
        live = array >= 0
    states = len(np.atleast_1d(array))
    return Labels(range(states)), Labels(range(actions)), np.asarray(live)
