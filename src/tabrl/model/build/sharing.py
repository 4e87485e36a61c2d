"""Exploring, in plain Python, a model whose pairs share the outcomes of post-decision states."""

import math
import numbers
from array import array

import numpy as np

from tabrl._core.aliases import Label, UserInput, UserLabel
from tabrl._core.arrays import offsets_of
from tabrl._core.resources import check_memory
from tabrl.errors import InputError
from tabrl.model.build.compact import CompactDraft
from tabrl.model.build.faults import pair_fault
from tabrl.model.build.options import ModelOptions
from tabrl.model.build.plain_search import PlainSearch, hashable, numbered
from tabrl.model.build.row_checks import row_rewards
from tabrl.model.build.rules import AFTER_FORM, Rules
from tabrl.model.rows import OutcomeRows

BYTES_PER_PAIR = 60  # at the peak of building


class SharingSearch(PlainSearch):
    """The plain search, over only those actions that are the first to reach a post-decision state.

    Its own pairs are thus the rows, each named in any error by a state and an action that have it.
    """

    def __init__(self, rules: Rules, max_states: int, options: ModelOptions) -> None:
        firsts = Rules(self._first_actions, lambda _, a: rules.outcomes(self.new_posts[a]))
        super().__init__(firsts, max_states, options.worst_reward)
        self.given = rules
        self.options = options
        self.posts: dict[Label, int] = {}
        self.new_posts: dict[Label, UserLabel] = {}  # by the current state's action
        self.counts: list[int] = []  # of each state's pairs
        self.pair_actions: list[UserLabel] = []
        self.pair_rows = array("I")
        self.own_rewards = array("d")

    def compact_draft(self, starts: list[UserLabel]) -> CompactDraft:
        draft = self.explored_from(starts)
        rows = OutcomeRows(
            first_outcome=offsets_of(draft.end - draft.begin),
            next_state=draft.next_state.astype(np.uint32),
            probability=draft.probability,
            reward=draft.outcome_reward,
            reward_std=draft.reward_std,
            ends=draft.ends,
        )
        rewards = row_rewards(rows, self.options)
        if rewards.faulty >= 0:
            raise pair_fault(draft, rewards.faulty)
        actions, action = numbered(self.pair_actions)
        return CompactDraft(
            states=draft.states,
            actions=actions,
            first=offsets_of(self.counts + [0] * (len(draft.states) - len(self.counts))),
            action=action.astype(np.uint32),
            row=np.array(self.pair_rows, np.uint32),
            own_reward=np.array(self.own_rewards),
            row_reward=rewards.mean,
            rows=rows if rewards.varies else rows._replace(reward=None),
            recomputed=None,
            ended_in=rows.next_state[:0] if rows.ends is None else rows.next_state[rows.ends],
        )

    def _first_actions(self, state: UserLabel) -> list[Label]:
        """Record a state's pairs. Return the actions whose post-decision states are new."""
        legal = self._listed(state, self.given.actions(state))
        self.new_posts = {}
        for action in legal:
            post, reward = self._after(state, action)
            row = 0
            if reward != self.worst:
                known = len(self.posts)
                row = self.posts.setdefault(hashable(post), known)
                if row == known:
                    self.new_posts[hashable(action)] = post
            self.pair_rows.append(row)
            self.own_rewards.append(reward)
        self.pair_actions += legal
        self.counts.append(len(legal))
        if len(self.counts).bit_count() == 1:
            size = BYTES_PER_PAIR * len(self.pair_actions) * len(self.states) / len(self.counts)
            check_memory(size / 2, "This model", "Pass compiled=True, which needs far less.")
        self.report(len(self.pair_actions))
        return list(self.new_posts)

    def _after(self, state: UserLabel, action: UserLabel) -> tuple[UserLabel, float]:
        assert self.given.after is not None
        given: UserInput = self.given.after(state, action)
        call = "after({!r}, {!r})"
        if not (isinstance(given, tuple | list) and len(given) == 2):
            raise InputError(f"{call.format(state, action)} returned {given!r}, not {AFTER_FORM}.")
        post, reward = given
        is_number = isinstance(reward, float | int | numbers.Real)
        if not (is_number and (math.isfinite(reward) or reward == self.worst)):
            raise InputError(
                f"{call.format(state, action)} gave the reward {reward!r}, but it must be finite, "
                "or the worst infinity to make the action illegal."
            )
        return post, reward

    def _count_outcomes(self, state: UserLabel) -> int:
        """A state that is yet to be explored may need no new row."""
        return 0
