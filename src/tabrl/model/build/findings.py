"""What a compiled search has found so far, gathered so that each number is copied only once."""

from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import AnyArray, Floats, Indices, offsets_of
from tabrl._core.resources import OUTCOMES_PER_THREAD, in_threads
from tabrl.model.build.column import Column
from tabrl.model.build.row_checks import RowRewards
from tabrl.model.rows import NO_ROWS, OutcomeRows


class Piece(NamedTuple):
    """The pairs of some successive states, and the rows that they were the first to need.

    Its arrays are views of a block.
    """

    counts: Indices  # (states,)
    action: Indices  # (pairs,)
    post: Indices  # (pairs,) if rows are shared
    own_reward: Floats  # likewise
    sizes: AnyArray  # (rows,)
    rewards: RowRewards
    rows: OutcomeRows


class Findings:
    """The pieces so far, end to end. Outcomes have rewards only once those vary within a row."""

    def __init__(self, *, store: bool) -> None:
        self.store = store
        self.varies = False
        self.counts = Column(np.uint32)
        self.action = Column(np.uint32)
        self.post = Column(np.uint32)
        self.own_reward = Column(np.float64)
        self.sizes = Column(np.uint8)
        self.row_reward = Column(np.float64)
        self.outcomes: dict[str, Column] = {}  # by the fields of `OutcomeRows`

    @property
    def bytes(self) -> int:
        columns = self.counts, self.action, self.post, self.own_reward, self.sizes, self.row_reward
        return sum(column.items.nbytes for column in (*columns, *self.outcomes.values()))

    @property
    def longest(self) -> int:
        return max(map(len, (self.action, *self.outcomes.values())))

    def add(self, piece: Piece, growth: float) -> None:
        """Add a piece. The whole is forecast to end ``growth`` times as large as it then is."""
        additions = [
            (self.own_reward, piece.own_reward),
            *(self._outcome_additions(piece) if self.store else ()),
            (self.counts, piece.counts),
            (self.action, piece.action),
            (self.post, piece.post),
            (self.sizes, piece.sizes),
            (self.row_reward, piece.rewards.mean),
        ]
        columns, items = zip(*additions)
        is_large = sum(map(len, items)) > OUTCOMES_PER_THREAD
        in_threads(Column.extend, columns, items, [growth] * len(items), worth_it=is_large)

    def _outcome_additions(self, piece: Piece) -> list[tuple[Column, AnyArray]]:
        if piece.rewards.varies and not self.varies:
            self.varies = True
            self.outcomes["reward"] = Column(np.float64)
            self.outcomes["reward"].extend(np.repeat(self.row_reward.items, self.sizes.items))
        rows = piece.rows if self.varies else piece.rows._replace(reward=None)
        return [
            (self.outcomes.setdefault(name, Column(items.dtype.type)), items)
            for name, items in zip(rows._fields[1:], rows[1:])
            if items is not None
        ]

    def rows(self, sizes: AnyArray, ended_in: Indices) -> OutcomeRows:
        """Return the stored rows, with the states' own numbers for endings."""
        columns = {name: column.finished() for name, column in self.outcomes.items()}
        rows = NO_ROWS._replace(first_outcome=offsets_of(sizes), **columns)
        if rows.ends is not None:
            rows.next_state[rows.ends] = ended_in[rows.next_state[rows.ends]]
        return rows
