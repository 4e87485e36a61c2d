"""Outcomes with the worst infinity for a reward, which make their action illegal."""

from dataclasses import replace
from itertools import compress

import numpy as np

from tabrl._core.arrays import Flags, Indices, Integers, ranges_of
from tabrl._core.labels import Labels
from tabrl.errors import InputError, listing
from tabrl.model.build.draft import Draft
from tabrl.model.data import ModelArrays
from tabrl.model.pairs import Pairs


def without_forbidden(draft: Draft, named: Flags, worst: float) -> tuple[Draft, Flags | None]:
    """Mark as illegal each pair that can have the reward ``worst``, in a draft that is in order.

    A state that this leaves without an action is doomed: it is worth ``worst`` too, so the pairs
    that can enter it go in turn. The second result marks such states, if there are any. Those that
    are ``named`` as terminal are not among them.
    """
    assert draft.outcome_reward is not None
    rows, pair = draft.rows_of(slice(None))
    reward = np.zeros(len(draft.state)) if draft.reward is None else draft.reward.copy()
    can_happen = (draft.probability[rows] != 0) & (reward[pair] != worst)
    rows = rows[can_happen]
    pair = pair[can_happen]
    first_entering, entering = _predecessors(draft, rows, pair)

    actions_left = np.bincount(draft.state[reward != worst], minlength=len(named))
    doomed = np.zeros(len(named), np.bool_)
    illegal: Integers = np.unique(pair[draft.outcome_reward[rows] == worst])
    while len(illegal):
        reward[illegal] = worst
        np.subtract.at(actions_left, draft.state[illegal], 1)
        states = np.unique(draft.state[illegal])
        states = states[(actions_left[states] == 0) & ~named[states]]
        doomed[states] = True
        begin = first_entering[states]
        illegal = np.unique(entering[ranges_of(first_entering[states + 1] - begin, begin)])
        illegal = illegal[reward[illegal] != worst]
    draft = draft._replace(reward=reward)
    if not doomed.any():
        return draft, None
    return draft, doomed


def _predecessors(draft: Draft, rows: Integers, pair: Integers) -> tuple[Integers, Integers]:
    """Return (states + 1,) offsets, and the pairs of the rows that go on in each state."""
    if draft.ends is not None:
        goes_on = ~draft.ends[rows]
        rows = rows[goes_on]
        pair = pair[goes_on]
    next_state = draft.next_state[rows]
    order = np.argsort(next_state)
    offsets = np.searchsorted(next_state[order], np.arange(len(draft.states) + 1))
    return offsets, pair[order]


def without_states(model: ModelArrays, doomed: Flags) -> ModelArrays:
    """Return a model without its doomed states, which have no pairs."""
    pairs = model.pairs
    worst = "an infinite cost" if model.in_costs else "a reward of -inf"
    if not pairs.live.any() or (model.start_given and model.start[doomed].any()):
        likeliest_start = model.states[int((doomed * (1 + model.start)).argmax())]
        raise InputError(
            f"No policy from {likeliest_start!r} is sure to avoid {worst}. Give an action there, "
            "or on the way from there, a finite one.",
        )

    next_state = model.next_state
    ends = model.ends
    if doomed[next_state].any():  # by outcomes that end the episode, for which any state will do
        if ends is None:
            ends = ~pairs.live[next_state]
        own_state = np.repeat(pairs.state, np.diff(model.first_outcome))
        next_state = np.where(doomed[next_state], own_state, next_state)

    kept = ~doomed
    position: Indices = (np.cumsum(kept) - kept).astype(np.uint32)
    states = Labels(compress(model.states, kept), model.states.parts)
    first = pairs.first[np.append(kept, True)]
    last_step = None if pairs.last_step is None else pairs.last_step[kept]
    absorbing = None if model.absorbing is None else position[model.absorbing]
    note = (
        f"No policy is sure to avoid {worst} from {listing(compress(model.states, doomed))}. Those "
        "states are left out, with the actions that risk them."
    )
    return replace(
        model,
        pairs=Pairs(states, model.actions, first, pairs.action, last_step),
        next_state=position[next_state],
        ends=ends,
        start=model.start[kept],
        absorbing=absorbing,
        notes=(*model.notes, note),
    )
