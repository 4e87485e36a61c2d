"""Rows of outcomes. A pair has a row of its own, or shares that of its post-decision state."""

from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from tabrl._core.arrays import AnyArray, Flags, Floats, Indices, offsets_of, ranges_of

if TYPE_CHECKING:
    from tabrl._jit.decorators import Function


class OutcomeRows(NamedTuple):
    """Row ``i`` has the outcomes ``first_outcome[i]:first_outcome[i + 1]``."""

    first_outcome: Indices  # (rows + 1,)
    next_state: Indices  # (outcomes,), as are the rest
    probability: Floats
    reward: Floats | None  # None if it adds nothing to what is known of the pair
    reward_std: Floats | None
    ends: Flags | None

    @property
    def sizes(self) -> Indices:
        return self.first_outcome[1:] - self.first_outcome[:-1]

    def take(self, rows: AnyArray) -> OutcomeRows:
        """Return a copy of some rows."""
        begin = self.first_outcome[rows]
        sizes = self.first_outcome[rows + 1] - begin
        outcomes = ranges_of(sizes, begin.astype(np.int64))
        columns = (None if column is None else column[outcomes] for column in self[1:])
        return OutcomeRows._make((offsets_of(sizes), *columns))


NO_ROWS = OutcomeRows(np.zeros(1, np.uint32), np.empty(0, np.uint32), np.empty(0), None, None, None)


class Recomputed(Protocol):
    """Rows that are not stored, each named by a state and an action or by a post-decision state.

    Rewards are in the user's units, and probabilities sum to 1.
    """

    @property
    def sizes(self) -> AnyArray:
        """(rows,) the number of outcomes in each."""

    def keeping(self, rows: AnyArray) -> Recomputed:
        """Return the same rules, for a model in which only some of the rows are left."""

    def written(self, state: Indices, action: Indices, room: OutcomeRows) -> OutcomeRows:
        """Return the rows of some states and actions, in room whose offsets are set.

        They have rewards, and any noise, only if the room has a column for rewards.
        """

    def write_means(
        self, state: Indices, action: Indices, values: Floats, ended: Floats, out: Floats
    ) -> None:
        """Set the mean of some values over each such row. An ending takes ``ended`` instead."""

    def drawing(self) -> "tuple[Function, tuple[object, ...]]":
        """Return a compiled ``draw(tables, state, action, uniform)``, and its tables.

        It returns an outcome's reward, next state, ending and reward_std.
        """
