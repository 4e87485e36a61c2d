"""A model as the user gave it, before any check."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import AnyArray, Flags, Floats, Integers, ranges_of
from tabrl._core.labels import Labels
from tabrl.errors import InputError
from tabrl.model.checks import Place, group, slack_of
from tabrl.model.data import NOT_MEASURES
from tabrl.model.pairs import pair_keys

NO_EXTRAS: Mapping[str, Floats] = MappingProxyType({})


class Draft(NamedTuple):
    """Unchecked pairs, in any order. Pair ``i`` has the outcomes in rows ``begin[i]:end[i]``.

    Rewards are in the user's units, so they may be costs.
    """

    states: Labels
    actions: Labels
    state: AnyArray  # (pairs,)
    action: AnyArray  # (pairs,)
    begin: AnyArray  # (pairs,)
    end: AnyArray  # (pairs,)
    next_state: AnyArray  # (rows,)
    probability: AnyArray  # (rows,)
    # (pairs,) the worst infinity marks an illegal pair; outcome_reward overrides the rest.
    reward: Floats | None = None
    outcome_reward: AnyArray | None = None  # (rows,)
    reward_std: Floats | None = None  # (rows,) needs outcome_reward
    ends: Flags | None = None  # (rows,)
    slack: Floats | None = None  # (pairs,) how far from 1 the probabilities may sum
    # Names a pair, or some of its rows, in the user's input.
    place: Callable[[int, Integers], str] | None = None
    # The advice for a pair that has no outcome.
    if_empty: str = (
        "Leave the pair out if the action is illegal there, or name the state in terminal=."
    )
    extras: Mapping[str, Floats] = NO_EXTRAS  # (rows,) each; they need outcome_reward
    # Whether the model may take `next_state` and `probability` for its own, and change them.
    is_disposable: bool = False

    @property
    def measures(self) -> dict[str, Floats]:
        return {name: each for name, each in self.extras.items() if name not in NOT_MEASURES}

    def pays(self) -> Flags:
        """Return (rows,) whether a reward or measure may not be 0. Empty if only pairs have any."""
        if self.outcome_reward is None:
            return np.empty(0, np.bool_)
        pays: Flags = self.outcome_reward != 0
        if self.reward_std is not None:
            pays |= self.reward_std != 0
        for measure in self.measures.values():
            pays |= measure != 0
        return pays

    def rows(self, pair: int) -> Integers:
        """Return the rows of one pair."""
        return np.arange(self.begin[pair], self.end[pair], dtype=np.int64)

    def rows_of(self, pairs: Integers | slice) -> tuple[Integers, Integers]:
        """Return the rows of some pairs, and for each row its pair's position among those."""
        counts = (self.end[pairs] - self.begin[pairs]).astype(np.int64)
        rows = ranges_of(counts, self.begin[pairs].astype(np.int64))
        return rows, np.repeat(np.arange(len(counts)), counts)

    def name(self, pair: int, rows: Integers | None = None) -> str:
        """Name a pair, or some of its rows, at the start of a message."""
        state = self.states[self.state[pair]]
        action = self.actions[self.action[pair]]
        if self.place is None:
            return f"State {state!r}, action {action!r}"
        if rows is None:
            rows = self.rows(pair)
        return f"{self.place(pair, rows)}: state {state!r}, action {action!r}"

    def check_ranges(self) -> None:
        """Raise if a pair's state, action or rows do not exist."""
        self._check_range("state", self.state, len(self.states))
        self._check_range("action", self.action, len(self.actions))
        if ((self.begin < 0) | (self.begin > self.end) | (self.end > len(self.probability))).any():
            raise InputError(
                "The sparse matrix is damaged: its row offsets do not rise from 0 to its size."
            )

    def in_order(self) -> Draft:
        """Return the draft with its pairs sorted, or raise if any is out of range or repeated."""
        self.check_ranges()
        key = pair_keys(self.state, self.action, len(self.actions))
        order = np.argsort(key, kind="stable")
        is_repeated = np.diff(key[order]) == 0
        if is_repeated.any():
            i = is_repeated.argmax()
            earlier = self._where(int(order[i])) or "an earlier one"
            raise InputError(
                f"{self.name(int(order[i + 1]))}: this pair repeats {earlier}. Give each pair once."
            )
        ordered = self._replace(
            state=self.state[order],
            action=self.action[order],
            begin=self.begin[order],
            end=self.end[order],
            reward=_reordered(self.reward, order),
            slack=_reordered(self.slack, order),
        )
        place = self.place
        if place is None:
            return ordered
        return ordered._replace(place=lambda pair, rows: place(int(order[pair]), rows))

    def _check_range(self, name: str, position: AnyArray, count: int) -> None:
        is_outside = (position < 0) | (position >= count)
        if is_outside.any():
            pair = int(is_outside.argmax())
            raise InputError(
                f"{self._where(pair)}: the {name} is {position[pair]}, but must be from 0 to "
                f"{count - 1}."
            )

    def _where(self, pair: int) -> str:
        return "" if self.place is None else self.place(pair, self.rows(pair))


class OutcomeTable(NamedTuple):
    """The long table, with one row for each outcome in any order. All arrays are (rows,)."""

    states: Labels
    actions: Labels
    state: AnyArray  # positions among the labels, as are the next two
    action: AnyArray
    next_state: AnyArray
    probability: Floats
    reward: Floats
    ends: Flags | None = None
    reward_std: Floats | None = None
    rounding: Floats | None = None  # half a unit of the last digit of each typed probability
    place: Place | None = None
    extras: Mapping[str, Floats] = NO_EXTRAS

    def draft(self) -> Draft:
        """Return the rows grouped by pair."""
        order, offsets = group(pair_keys(self.state, self.action, len(self.actions)))

        def as_given(rows: Integers) -> Integers:
            return rows if isinstance(order, slice) else order[rows]

        heads = as_given(offsets[:-1])
        draft = Draft(
            self.states,
            self.actions,
            state=self.state[heads],
            action=self.action[heads],
            begin=offsets[:-1],
            end=offsets[1:],
            next_state=self.next_state[order],
            probability=self.probability[order],
            outcome_reward=self.reward[order],
            reward_std=_reordered(self.reward_std, order),
            ends=_reordered(self.ends, order),
            extras={name: column[order] for name, column in self.extras.items()},
        )
        if self.rounding is not None:
            draft = draft._replace(slack=slack_of(self.rounding[order], offsets))
        place = self.place
        if place is None:
            return draft
        return draft._replace(place=lambda _, rows: place(as_given(rows)))


def _reordered(column: AnyArray | None, order: Integers | slice) -> AnyArray | None:
    return None if column is None else column[order]
