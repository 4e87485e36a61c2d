"""The words for what is wrong with a draft. The checks only find the place; this finds out why."""

from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import AnyArray, Flags, Floats, Integers
from tabrl._core.labels import is_slip
from tabrl.errors import InputError, suggestion
from tabrl.model.build.draft import Draft
from tabrl.model.checks import GUESSING_SLACK

# Pairs whose names are compared with a faulty one's. More would find a misspelling in larger
# tables, and delay the error.
MOST_COMPARED = 100
_FINITE = "finite, or the worst infinity to make the action illegal"


class _Requirement(NamedTuple):
    """What one column must hold, in the rows of one pair."""

    column: str
    values: AnyArray
    is_met: Flags
    wanted: str  # completes "must be …"


def pair_fault(draft: Draft, pair: int) -> InputError:
    """Say what is wrong with a pair that failed its checks."""
    rows = draft.rows(pair)
    p = draft.probability[rows].astype(np.float64)
    for requirement in _requirements(draft, rows, p):
        if not requirement.is_met.all():
            return _row_fault(draft, pair, requirement)
    name = draft.name(pair)
    if draft.reward is not None and not np.isfinite(draft.reward[pair]):
        return InputError(f"{name}: the reward is {draft.reward[pair]}. It must be {_FINITE}.")
    if not p.any():
        return InputError(f"{name}: no next state has any probability. {draft.if_empty}")
    remedy = _remedy_for_sum(draft, pair, p)
    return InputError(f"{name}: the probabilities sum to {p.sum():.9g}, not 1. {remedy}")


def dead_end_fault(draft: Draft, pair: int | None, state: int, known: Flags) -> InputError:
    """Say that a pair, or else the start, leads to a state that is neither live nor terminal.

    ``known`` marks the states that are, among which may be the one that was meant.
    """
    label = draft.states[state]
    if pair is None:
        subject = "The start is"
    else:
        rows = draft.rows(pair)
        subject = f"{draft.name(pair, rows[draft.next_state[rows] == state])}: the next state is"
    message = f"{subject} {label!r}, which has no actions."
    if isinstance(label, str):
        message += suggestion(label, compress(draft.states, known))
    message += f" If the episode ends there, pass terminal=[{label!r}]."
    if (draft.state == state).any():  # it has actions, but all are illegal
        message += " If it must be avoided, make the actions that can lead there illegal too."
    return InputError(message)


def _requirements(draft: Draft, rows: Integers, p: Floats) -> Iterator[_Requirement]:
    yield _Requirement("probability", p, (p >= 0) & (p < np.inf), "from 0 to 1")
    next_state = draft.next_state[rows]
    last = len(draft.states) - 1
    exists = (next_state >= 0) & (next_state <= last)
    yield _Requirement("next state", next_state, exists, f"from 0 to {last}")
    if draft.outcome_reward is not None:
        reward = draft.outcome_reward[rows]
        yield _Requirement("reward", reward, np.isfinite(reward) | (p == 0), _FINITE)
    if draft.reward_std is not None:
        std = draft.reward_std[rows]
        yield _Requirement("reward_std", std, (std >= 0) & (std < np.inf), "finite and at least 0")
    for name, measure in draft.measures.items():
        yield _Requirement(name, measure[rows], np.isfinite(measure[rows]) | (p == 0), "finite")
    if "duration" in draft.extras:
        duration = draft.extras["duration"][rows]
        yield _Requirement("duration", duration, (duration > 0) | (p == 0), "above 0")


def _row_fault(draft: Draft, pair: int, broken: _Requirement) -> InputError:
    i = int(broken.is_met.argmin())
    row = draft.rows(pair)[i : i + 1]
    subject = broken.column
    next_state = draft.next_state[row[0]]
    if 0 <= next_state < len(draft.states):
        subject += f" towards {draft.states[next_state]!r}"
    return InputError(
        f"{draft.name(pair, row)}: the {subject} is {broken.values[i]}, but must be "
        f"{broken.wanted}."
    )


def _remedy_for_sum(draft: Draft, pair: int, p: Floats) -> str:
    """Say how to mend a sum. Rescaling is offered only for numbers that are no probabilities."""
    lacking = 1 - p.sum()
    twin = _misspelt_twin(draft, pair, lacking)
    if twin is not None:
        return (
            f"The rest is in {draft.name(twin)}. If that is the same state and action, spell them "
            "alike."
        )
    if p.max() > 1 or p.sum() >= 2:
        return "Correct them, or pass normalize=True if they are counts or weights."
    if lacking < 0:
        return (
            f"That is {-lacking:.6g} too much. Correct them, or remove an outcome that is there "
            "twice."
        )
    can_stay = (draft.next_state[draft.rows(pair)][p > 0] == draft.state[pair]).any()
    if can_stay:
        return f"So {lacking:.6g} is missing. Correct them, or add the outcome that was left out."
    label = draft.states[draft.state[pair]]
    return (
        f"So {lacking:.6g} is missing. A row for staying put may have been left out: if so, add "
        f"one from {label!r} to {label!r} with that probability. Otherwise correct them."
    )


def _misspelt_twin(draft: Draft, pair: int, lacking: float) -> int | None:
    """Return a pair of nearly the same name, whose probabilities are what this one's lack."""
    running = np.append(0, np.cumsum(draft.probability))
    sums = running[draft.end] - running[draft.begin]
    fills_gap = abs(sums - lacking) < GUESSING_SLACK
    for labels, misspelt, same in (
        (draft.states, draft.state, draft.action),
        (draft.actions, draft.action, draft.state),
    ):
        text = str(labels[misspelt[pair]])
        candidates = np.flatnonzero(fills_gap & (same == same[pair]))
        for other in candidates[:MOST_COMPARED].tolist():
            if other != pair and is_slip(str(labels[misspelt[other]]), text):
                return other
    return None
