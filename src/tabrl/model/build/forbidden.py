"""Outcomes with the worst infinity for a reward, which make their action illegal."""

from dataclasses import replace
from itertools import compress

import numpy as np

from tabrl._core.arrays import Flags, Indices, Integers, ranges_of
from tabrl._core.labels import Labels
from tabrl.errors import InputError, listing
from tabrl.model.build.draft import Draft
from tabrl.model.mdp import MDP
from tabrl.model.pairs import Pairs


def without_forbidden(draft: Draft, named: Flags, worst: float) -> tuple[Draft, Flags | None]:
    """Mark as illegal each pair that can have the reward ``worst``, in a draft that is in order.

    A state that this leaves without an action is worth ``worst`` too, so the pairs that can enter
    it go in turn. The second result marks such states, if there are any. Those that are ``named``
    as terminal are not among them.
    """
    assert draft.outcome_reward is not None
    counts = (draft.end - draft.begin).astype(np.int64)
    rows = ranges_of(counts, draft.begin.astype(np.int64))
    pair = np.repeat(np.arange(len(counts)), counts)
    reward = np.zeros(len(counts)) if draft.reward is None else draft.reward.copy()
    can_happen = (draft.probability[rows] != 0) & (reward[pair] != worst)
    rows, pair = rows[can_happen], pair[can_happen]
    left = np.bincount(draft.state[reward != worst], minlength=len(named))

    goes_on = np.ones(len(rows), np.bool_) if draft.ends is None else ~draft.ends[rows]
    order = np.argsort(draft.next_state[rows[goes_on]])
    entering = pair[goes_on][order]
    first_entering = np.searchsorted(
        draft.next_state[rows[goes_on]][order],
        np.arange(len(named) + 1),
    )

    doomed = np.zeros(len(named), np.bool_)
    illegal: Integers = np.unique(pair[draft.outcome_reward[rows] == worst])
    while len(illegal):
        reward[illegal] = worst
        np.subtract.at(left, draft.state[illegal], 1)
        states = np.unique(draft.state[illegal])
        states = states[(left[states] == 0) & ~named[states]]
        doomed[states] = True
        begin = first_entering[states]
        illegal = np.unique(entering[ranges_of(first_entering[states + 1] - begin, begin)])
        illegal = illegal[reward[illegal] != worst]
    return draft._replace(reward=reward), doomed if doomed.any() else None


def without_states(mdp: MDP, doomed: Flags) -> MDP:
    """Return a model without the states that are worth the worst infinity."""
    unit = "an infinite cost" if mdp.in_costs else "a reward of -inf"
    names = listing(compress(mdp.states, doomed))
    if not mdp.pairs.live.any() or (mdp.start_given and mdp.start[doomed].any()):
        start = mdp.states[int((doomed * (1 + mdp.start)).argmax())]
        raise InputError(
            f"No policy from {start!r} is sure to avoid {unit}. Give an action there, or on the "
            "way from there, a finite one.",
        )
    kept = ~doomed
    position: Indices = (np.cumsum(kept) - kept).astype(np.uint32)
    next_state = mdp.next_state
    if doomed[next_state].any():  # by outcomes that end the episode, for which any state will do
        own = np.repeat(mdp.pairs.state, np.diff(mdp.first_outcome))
        ends = ~mdp.pairs.live[next_state] if mdp.ends is None else mdp.ends
        mdp = replace(mdp, ends=ends)
        next_state = np.where(doomed[next_state], own, next_state)
    states = Labels(compress(mdp.states, kept), mdp.states.parts)
    last_step = None if mdp.pairs.last_step is None else mdp.pairs.last_step[kept]
    note = f"No policy is sure to avoid {unit} from {names}. Those states are left out, with the actions that risk them."
    return replace(
        mdp,
        pairs=Pairs(
            states,
            mdp.actions,
            mdp.pairs.first[np.append(kept, True)],
            mdp.pairs.action,
            last_step,
        ),
        next_state=position[next_state],
        start=mdp.start[kept],
        absorbing=None if mdp.absorbing is None else position[mdp.absorbing],
        notes=(*mdp.notes, note),
    )
