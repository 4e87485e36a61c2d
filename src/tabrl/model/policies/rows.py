"""The one step that checks a policy's rows. Every reader of policies ends here."""

from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import AnyArray, Flags, Floats
from tabrl._core.labels import Labels
from tabrl.errors import InputError
from tabrl.model.checks import SLACK, Place, group, slack_of
from tabrl.model.data import PolicyArrays
from tabrl.model.pairs import Pairs, pair_keys


class PolicyRows(NamedTuple):
    """A policy as the user gave it, in any order. A state without rows is terminal."""

    states: Labels
    actions: Labels
    state: AnyArray  # (rows,) positions among the labels
    action: AnyArray  # (rows,)
    probability: Floats | None = None  # (rows,); without it, a state may have only one row
    rounding: Floats | None = None  # (rows,) half a unit of the last digit of each probability
    place: Place | None = None


def checked(rows: PolicyRows) -> PolicyArrays:
    """Return the policy that some rows describe, on the pairs that they name."""
    key = pair_keys(rows.state, rows.action, len(rows.actions))
    order, _ = group(key)
    key = key[order]
    state = rows.state[order]
    action = rows.action[order]
    if rows.probability is None:
        p = np.ones(len(key))
    else:
        p = np.asarray(rows.probability, np.float64)[order]

    def fault(low: int | np.integer, high: int | np.integer, text: str) -> InputError:
        """Say what the sorted rows ``low:high`` give their state."""
        claim = f"policy gives state {rows.states[state[low]]!r} {text}"
        if rows.place is None:
            return InputError(f"The {claim}")
        as_given = np.sort(np.arange(len(key))[order][low:high])
        return InputError(f"{rows.place(as_given)}: the {claim}")

    is_repeated = key[1:] == key[:-1]
    if is_repeated.any():
        i = is_repeated.argmax()
        raise fault(i, i + 2, f"the action {rows.actions[action[i]]!r} twice. Give it once.")
    is_valid = (p >= 0) & (p < np.inf)
    if not is_valid.all():
        i = is_valid.argmin()
        text = f"the probability {p[i]} for action {rows.actions[action[i]]!r}."
        raise fault(i, i + 1, f"{text} It must be from 0 to 1.")

    _, offsets = group(state)
    totals = np.add.reduceat(p, offsets[:-1])
    slack = SLACK if rows.rounding is None else slack_of(rows.rounding[order], offsets)
    is_off = abs(totals - 1) > slack
    if is_off.any():
        i = is_off.argmax()
        if rows.probability is None:
            text = "several actions. Keep one, or give each a probability."
        else:
            text = f"probabilities that sum to {totals[i]:.9g}, not 1."
        raise fault(offsets[i], offsets[i + 1], text)

    first = np.searchsorted(state, np.arange(len(rows.states) + 1)).astype(np.uint32)
    pairs = Pairs(rows.states, rows.actions, first, action.astype(np.uint32))
    return PolicyArrays(pairs, p / np.repeat(totals, np.diff(offsets)))


def terminal_in(pairs: Pairs, states: Labels) -> Flags:
    """Return which of a policy's states are terminal in some pairs, so that it is ignored there."""
    unknown = False  # at position −1
    return np.append(~pairs.ongoing, unknown)[pairs.states.positions(states)]
