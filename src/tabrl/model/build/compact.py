"""Assembling a model whose rows of outcomes are shared between pairs, or are not stored.

It settles what ``assemble`` does for other models, without ever writing out every pair's outcomes.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import AnyArray, Flags, Floats, Indices, offsets_of, ranges_of
from tabrl._core.labels import Labels
from tabrl.errors import InputError
from tabrl.model.build.draft import Draft
from tabrl.model.build.options import ModelOptions
from tabrl.model.build.row_checks import rescale
from tabrl.model.checks import start_vector
from tabrl.model.data import PAIRS_AT_A_TIME, ModelArrays
from tabrl.model.pairs import Pairs, pair_keys
from tabrl.model.rows import OutcomeRows, Recomputed


class CompactDraft(NamedTuple):
    """What a search found. Rows have been checked, and rewards are in the user's units."""

    states: Labels
    actions: Labels
    first: Indices  # (states + 1,)
    action: Indices  # (pairs,) in the order that the user gave them
    row: Indices | None  # (pairs,); None if each has its own. Any number if the pair is illegal
    own_reward: Floats | None  # (pairs,) paid on the way to a shared row
    row_reward: Floats  # (rows,) the mean
    rows: OutcomeRows  # with rewards only if they vary within a row; `NO_ROWS` if not stored
    recomputed: Recomputed | None
    ended_in: AnyArray  # the states that some ending enters


def assemble_compact(draft: CompactDraft, options: ModelOptions) -> ModelArrays:
    """Return the model of a draft, whose arrays it may overwrite."""
    pairs = Pairs(draft.states, draft.actions, draft.first, draft.action)
    rows = draft.rows
    if draft.recomputed is None:
        _defuse_illegal(rows, draft.row_reward == options.worst_reward)
        rescale(rows.first_outcome, rows.probability)
    is_drawn_by_outcome = rows.reward is not None or draft.recomputed is not None
    own_reward = None
    if draft.own_reward is not None and is_drawn_by_outcome and draft.row_reward.any():
        own_reward = _maximised(draft.own_reward.copy(), options)
    model = ModelArrays(
        pairs,
        first_outcome=rows.first_outcome,
        next_state=rows.next_state,
        probability=rows.probability,
        reward=_maximised(_pair_rewards(draft), options),
        outcome_reward=None if rows.reward is None else _maximised(rows.reward, options),
        reward_std=rows.reward_std if np.any(rows.reward_std) else None,
        ends=rows.ends,
        start=start_vector(draft.states, pairs.live, options.start),
        discount=float(options.discount),
        in_costs=bool(options.in_costs),
        row=draft.row,
        own_reward=own_reward,
        recomputed=draft.recomputed,
        start_given=True,
    )
    if model.own_reward is None and draft.row is not None and is_drawn_by_outcome:
        model = replace(model, own_reward=model.reward)
    model = _without_absorbing(_in_order(_without_illegal(model)), bool(len(draft.ended_in)))
    return _with_endings(model, draft.ended_in)


def plain_draft(draft: CompactDraft, options: ModelOptions) -> Draft:
    """Return a draft whose pairs each have a stored row, in the form that ``assemble`` takes."""
    rows = draft.rows
    outcome_reward = rows.reward
    needs_one = rows.reward_std is not None or options.worst_reward in draft.row_reward
    if outcome_reward is None and needs_one:
        outcome_reward = np.repeat(draft.row_reward, rows.sizes)
    return Draft(
        draft.states,
        draft.actions,
        state=np.repeat(np.arange(len(draft.states)), np.diff(draft.first)),
        action=draft.action,
        begin=rows.first_outcome[:-1],
        end=rows.first_outcome[1:],
        next_state=rows.next_state,
        probability=rows.probability,
        reward=draft.row_reward if outcome_reward is None else None,
        outcome_reward=outcome_reward,
        reward_std=rows.reward_std,
        ends=rows.ends if len(draft.ended_in) else None,
        is_disposable=True,
    )


def _defuse_illegal(rows: OutcomeRows, is_illegal: Flags) -> None:
    """Make valid the stored rows that no pair will keep, since they went unchecked."""
    if is_illegal.any():
        outcomes = np.repeat(is_illegal, rows.sizes)
        rows.probability[outcomes] = 1.0
        for column in rows.reward, rows.reward_std:
            if column is not None:
                column[outcomes] = 0.0


def _pair_rewards(draft: CompactDraft) -> Floats:
    if draft.row is None or draft.own_reward is None:
        return draft.row_reward
    reward = draft.own_reward
    if draft.row_reward.any():
        for begin in range(0, len(reward), PAIRS_AT_A_TIME):
            part = slice(begin, begin + PAIRS_AT_A_TIME)
            # An illegal pair's row may be any number, and its reward stays the worst infinity.
            reward[part] += draft.row_reward.take(draft.row[part], mode="clip")
    return reward


def _maximised(reward: Floats, options: ModelOptions) -> Floats:
    if options.in_costs:
        np.subtract(0.0, reward, out=reward)  # negating would turn 0 into −0
    return reward


def _keeping(model: ModelArrays, kept: AnyArray, counts: AnyArray) -> ModelArrays:
    """Return a model with some of its pairs, of which state ``s`` has the next ``counts[s]``."""
    pairs = Pairs(model.states, model.actions, offsets_of(counts), model.pairs.action[kept])
    model = replace(model, pairs=pairs, reward=model.reward[kept])
    if model.row is not None:
        own_reward = None if model.own_reward is None else model.own_reward[kept]
        return replace(model, row=model.row[kept], own_reward=own_reward)
    assert model.recomputed is not None
    return replace(model, recomputed=model.recomputed.keeping(kept))


def _without_illegal(model: ModelArrays) -> ModelArrays:
    if model.reward.min(initial=0) > -np.inf:
        return model
    is_legal = model.reward > -np.inf
    counts = model.pairs.reduce(np.add, is_legal.astype(np.uint32))
    doomed = model.pairs.live & (counts == 0)
    if doomed.any():
        worst = "an infinite cost" if model.in_costs else "a reward of -inf"
        raise InputError(
            f"Every action of state {model.states[int(doomed.argmax())]!r} risks {worst}. With "
            "after= or store=False, leave out of actions() those that can lead to such a state."
        )
    return _keeping(model, is_legal, counts)


def _in_order(model: ModelArrays) -> ModelArrays:
    """Sort each state's pairs by action, and refuse an action that is given twice."""
    pairs = model.pairs
    rises = pairs.action[1:] > pairs.action[:-1]
    inner = pairs.first[(pairs.first > 0) & (pairs.first < len(pairs))]
    rises[inner - 1] = True
    if rises.all():
        return model
    key = pair_keys(pairs.state, pairs.action, len(pairs.actions))
    order = np.argsort(key, kind="stable")
    is_repeated = np.diff(key[order]) == 0
    if is_repeated.any():
        state, action = pairs.label(int(order[is_repeated.argmax()]))
        raise InputError(
            f"State {state!r}, action {action!r}: this pair repeats an earlier one. Give each "
            "pair once."
        )
    return _keeping(model, order, pairs.counts)


def _without_absorbing(model: ModelArrays, has_endings: bool) -> ModelArrays:
    """Make terminal each state whose every pair loops at no reward."""
    pairs = model.pairs
    suspects = np.flatnonzero(pairs.live)
    suspects = suspects[model.reward[pairs.first[suspects]] == 0]
    suspects = suspects[_loops_for_nothing(model, pairs.first[suspects], suspects)]
    counts = pairs.first[suspects + 1] - pairs.first[suspects]
    own = ranges_of(counts, pairs.first[suspects].astype(np.int64))
    owner = np.repeat(suspects, counts)
    absorbing = np.setdiff1d(suspects, owner[~_loops_for_nothing(model, own, owner)])
    if not len(absorbing):
        return model
    goes_on = pairs.live.copy()
    goes_on[absorbing] = False
    if has_endings or not pairs.live.all():
        model = replace(model, absorbing=absorbing.astype(np.uint32))
    return _keeping(model, goes_on[pairs.state], pairs.counts * goes_on)


def _loops_for_nothing(model: ModelArrays, pairs: AnyArray, owner: AnyArray) -> Flags:
    if not len(pairs):
        return np.zeros(0, np.bool_)
    rows = model.outcomes_of(pairs)
    is_idle = rows.next_state == np.repeat(owner, rows.sizes)
    for column in rows.reward, rows.reward_std:
        if column is not None:
            is_idle &= column == 0
    heads = rows.first_outcome[:-1].astype(np.intp)
    return np.logical_and.reduceat(is_idle, heads) & (model.reward[pairs] == 0)


def _with_endings(model: ModelArrays, ended_in: AnyArray) -> ModelArrays:
    """Keep ``ends`` only if an episode can end in a state that has actions."""
    live = model.pairs.live
    if not live[ended_in].any():
        return replace(model, ends=None)
    if model.ends is None:
        return replace(model, ends=np.empty(0, np.bool_))
    return replace(model, ends=model.ends | ~live[model.next_state])
