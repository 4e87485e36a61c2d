"""From a user's model, with its labels and units, to the solvers' arrays, and back."""

import math
from collections.abc import Mapping

import numpy as np

from tabrl._core.aliases import UserInput
from tabrl._core.arrays import Floats, frozen
from tabrl._core.validation import check_number
from tabrl.errors import InputError
from tabrl.model.checks import find_state, is_series, series_items
from tabrl.model.mdp import MDP
from tabrl.planning.compact import CompactMDP, with_endings
from tabrl.planning.sparse import Transitions, sparse_mdp


def system_of(mdp: MDP, discount: float) -> Transitions:
    """Return a model's arrays. Outcomes that end in a live state go to one extra, last state."""
    first = mdp.pairs.first
    if mdp.ends is not None:
        first = np.append(first, first[-1])
    if mdp.is_compact:
        return CompactMDP(mdp, frozen(first), mdp.reward, discount)
    next_state = with_endings(mdp, mdp.stored_rows)
    return sparse_mdp(first, mdp.first_outcome, next_state, mdp.probability, mdp.reward, discount)


def in_units(mdp: MDP, values: Floats) -> Floats:
    """Turn values to maximise into the user's, on the model's own states."""
    values = values[..., : len(mdp.states)]
    return 0.0 - values if mdp.in_costs else values


def state_values(name: str, given: UserInput, mdp: MDP, system: Transitions) -> Floats:
    """Turn a number, a vector or a mapping from states (0 for the rest) into values to maximise."""
    values = np.zeros(system.size)
    n = len(mdp.states)
    if is_series(given):
        given = series_items(name, given)
    if isinstance(given, Mapping):
        for label, value in given.items():
            values[find_state(mdp.states, label, name)] = check_number(f"{name}[{label!r}]", value)
    elif given is not None:
        try:
            array = np.asarray(given, np.float64)
        except TypeError, ValueError:
            array = np.empty((0, 0))
        if array.shape not in ((), (n,)):
            raise InputError(
                f"{name} must be {n:,} numbers in the order of the states, "
                "or a mapping from states."
            )
        values[:n] = array if array.ndim else array * mdp.pairs.ongoing
        if not math.isfinite(values.sum()):
            s = int(np.isfinite(values).argmin())
            raise InputError(
                f"{name} must be finite, but is {values[s]} for state {mdp.states[s]!r}."
            )
    return mdp.sign * values
