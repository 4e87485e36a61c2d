"""Copying a draft's pairs and outcomes into a model's layout, and checking them on the way."""

from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import AnyArray, Flags, Floats, Indices, frozen
from tabrl._core.resources import even_cuts, in_threads
from tabrl.model.build.draft import Draft
from tabrl.model.build.faults import pair_fault
from tabrl.model.build.kernels import copy_outcomes, lay_out_pairs
from tabrl.model.build.options import ModelOptions
from tabrl.model.checks import SLACK

MOST_ITEMS = 2**31 - 1  # states, actions, pairs or outcomes in one model


class Layout(NamedTuple):
    """The pairs that a model keeps, in order, and where their outcomes go."""

    is_terminal: Flags  # (states,) named as terminal, or found to be absorbing
    first: Indices  # (states + 1,)
    action: Indices  # (pairs,)
    first_outcome: Indices  # (pairs + 1,)
    source: Indices  # (pairs,) position in the draft
    reward: Floats  # (pairs,) to be maximised; 0 if the draft has rewards only for outcomes


class Copy(NamedTuple):
    """A draft's valid transitions, rescaled to sum to 1."""

    draft: Draft  # with its pairs in order
    layout: Layout
    next_state: Indices  # (outcomes,)
    probability: Floats  # (outcomes,)
    any_zero: bool  # among the probabilities


class _Inputs(NamedTuple):
    """What both kernels read, in the one type for which they are compiled."""

    begin: Indices
    next_state: Indices
    probability: Floats
    slack: Floats


def copy_of(draft: Draft, named: Flags, options: ModelOptions) -> Copy:
    """Copy the legal pairs of the states that are not ``named`` as terminal, or raise a fault."""
    inputs = _Inputs(
        begin=_unsigned(draft.begin),
        next_state=_unsigned(draft.next_state),
        probability=_view(draft.probability, np.float64),
        slack=_view(_slack(draft, options.normalize), np.float64),
    )
    layout = _lay_out(draft, inputs, named, options.in_costs)
    if layout is None:  # sorting comes second, since most drafts are in order already
        return copy_of(draft.in_order(), named, options)
    return _fill(draft, inputs, layout)


def _slack(draft: Draft, normalize: bool) -> Floats:
    if normalize:
        return np.array([np.inf])
    return np.array([SLACK]) if draft.slack is None else draft.slack


def _lay_out(draft: Draft, inputs: _Inputs, named: Flags, in_costs: bool) -> Layout | None:
    """Return the layout, or None unless the pairs are in range, distinct and in order."""
    given = len(draft.state)
    if draft.reward is None:
        reward = np.zeros(given)
    elif in_costs:
        reward = np.negative(draft.reward)
    else:
        reward = draft.reward
    is_terminal = named.copy()
    first = np.empty(len(draft.states) + 1, np.uint32)
    action = np.empty(given, np.uint32)
    first_outcome = np.empty(given + 1, np.uint32)
    source = np.empty(given, np.uint32)
    kept_reward = np.empty(given)
    kept = lay_out_pairs(
        state=_view(draft.state, np.int64),
        action=_view(draft.action, np.int64),
        actions=len(draft.actions),
        begin=inputs.begin,
        end=_unsigned(draft.end),
        reward=_view(reward, np.float64),
        slack=inputs.slack,
        next_state=inputs.next_state,
        probability=inputs.probability,
        pays=draft.pays(),
        terminal=is_terminal,
        out=(first, action, first_outcome, source, kept_reward),
    )
    if kept < 0:
        return None
    return Layout(
        is_terminal=is_terminal,
        first=first,
        action=action[:kept],
        first_outcome=first_outcome[: kept + 1],
        source=source[:kept],
        reward=kept_reward[:kept],
    )


def _fill(draft: Draft, inputs: _Inputs, layout: Layout) -> Copy:
    """Copy the outcomes to their places, on all cores if there are many."""
    outcomes = int(layout.first_outcome[-1])
    if draft.is_disposable and _is_laid_out(draft, layout):
        next_state, probability = draft.next_state, draft.probability
    else:
        next_state, probability = np.empty(outcomes, np.uint32), np.empty(outcomes)

    def copy_range(low: int, high: int) -> tuple[int, bool]:
        return copy_outcomes(
            low,
            high,
            len(draft.states),
            layout.source,
            inputs.begin,
            inputs.slack,
            inputs.next_state,
            inputs.probability,
            layout.first_outcome,
            layout.reward,
            next_state,
            probability,
        )

    cuts = even_cuts(layout.first_outcome)
    parts = in_threads(copy_range, cuts[:-1], cuts[1:])
    faulty = min((pair for pair, _ in parts if pair >= 0), default=-1)
    any_zero = any(has_zero for _, has_zero in parts)
    if faulty >= 0:
        raise pair_fault(draft, int(layout.source[faulty]))
    return Copy(draft, layout, next_state, probability, any_zero)


def _is_laid_out(draft: Draft, layout: Layout) -> bool:
    """Whether all of a draft's outcomes are kept, and lie where the model wants them."""
    is_whole = len(draft.probability) == layout.first_outcome[-1]
    is_typed = draft.next_state.dtype == np.uint32
    return bool(is_whole and is_typed) and np.array_equal(draft.begin, layout.first_outcome[:-1])


def _view(array: AnyArray, dtype: type) -> AnyArray:
    """Return a contiguous, read-only array of one type, without a copy where that can be."""
    return frozen(np.ascontiguousarray(array, dtype))


def _unsigned(array: AnyArray) -> Indices:
    """Return unsigned indices, in which those that were negative or huge are still out of range."""
    if array.itemsize == 4:
        return _view(array.view(np.uint32), np.uint32)
    if len(array) and not 0 <= array.min() <= array.max() <= MOST_ITEMS:
        is_outside = (array < 0) | (array > MOST_ITEMS)
        array = np.where(is_outside, MOST_ITEMS + 1, array.astype(np.int64))
    return _view(array, np.uint32)
