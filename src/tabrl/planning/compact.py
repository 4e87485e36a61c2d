"""Models whose pairs share their rows of outcomes, or recompute them, as the solvers see them."""

import functools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from tabrl._core.arrays import AnyArray, Flags, Floats, Indices, frozen, offsets_of
from tabrl._core.resources import check_memory, thread_count
from tabrl._jit.primitives import U
from tabrl.errors import InputError
from tabrl.model.build.copying import MOST_ITEMS
from tabrl.model.data import ModelArrays
from tabrl.model.rows import OutcomeRows
from tabrl.planning.sparse import (
    EMPTY,
    NONE,
    MarkovRewardProcess,
    SparseMDP,
    blank_chain,
    expected,
    follow,
    loop,
    sparse_mdp,
)

BYTES_PER_OUTCOME = 40  # in a model that is solved: its own 12, a chain's, and the searches'
OUTCOMES_PER_THREAD = 250_000  # less work than this does not repay the hand-over
ROWS_AT_A_TIME = 2**16  # so that the arrays that name them stay in the cache
WITHOUT_STORING = (
    "They need not be for a discount below 1, a horizon, or average reward with one gain, if the "
    "policy takes few actions in each state."
)


@dataclass(frozen=True, eq=False)
class CompactMDP:
    """``Transitions`` that are never all written out. Endings go to a last state, if they must."""

    model: ModelArrays
    first: Indices
    reward: Floats
    discount: float
    threads: int | None = None

    reward_error: ClassVar[Floats] = EMPTY
    roundings: ClassVar[int] = 0
    is_stored: ClassVar[bool] = False

    @property
    def size(self) -> int:
        return len(self.first) - 1

    @property
    def live(self) -> Flags:
        return self.first[1:] > self.first[:-1]

    @property
    def counts(self) -> Indices:
        return self.first[1:] - self.first[:-1]

    @property
    def outcomes(self) -> int:
        return self.model.outcome_count

    @property
    def widest(self) -> int:
        return int(self.model.row_sizes.max(initial=0))

    @property
    def is_recomputed(self) -> bool:
        return self.model.recomputed is not None

    def padded(self, table: Floats) -> Floats:
        return np.append(table, np.zeros(self.size - len(table)))

    def with_rewards(self, reward: Floats) -> CompactMDP:
        return replace(self, reward=frozen(reward))

    def with_discount(self, discount: float) -> CompactMDP:
        return replace(self, discount=discount)

    def with_threads(self, threads: int | None) -> CompactMDP:
        return self if threads == self.threads else replace(self, threads=threads)

    def stored(self) -> SparseMDP:
        return self.restricted_to(np.ones(len(self.reward), np.bool_))

    def supporting(self, weights: AnyArray) -> tuple[SparseMDP, AnyArray]:
        taken = weights > 0
        return self.restricted_to(taken), weights[taken]

    def restricted_to(self, kept: Flags) -> SparseMDP:
        """Return the model of some pairs, written out."""
        pairs = np.flatnonzero(kept).astype(np.uint32)
        outcomes = int(self.model.row_sizes[self.model.rows_of(pairs)].sum())
        what = f"This needs {outcomes:,} of the model's outcomes written out, which"
        check_memory(BYTES_PER_OUTCOME * outcomes, what, WITHOUT_STORING)
        if outcomes > MOST_ITEMS:
            raise InputError(f"{what} is more than {MOST_ITEMS:,}. {WITHOUT_STORING}")
        rows = self.rows(pairs, blank_chain(len(pairs), outcomes, self.discount))
        first = np.searchsorted(pairs, self.first).astype(np.uint32)
        return sparse_mdp(first, *rows[:4], self.discount)

    def rows(self, pairs: Indices, room: MarkovRewardProcess | None) -> MarkovRewardProcess:
        """Return the chain whose rows are some pairs, or empty for ``NONE``, in room that fits."""
        taken = np.flatnonzero(pairs != NONE)
        own = pairs[taken]
        sizes = np.zeros(len(pairs), np.uint32)
        sizes[taken] = self.model.row_sizes[self.model.rows_of(own)]
        outcomes = int(sizes.sum())
        if room is None or len(room.next_state) < outcomes:
            # Pages that are never written cost nothing, and later policies may need them.
            most = min(len(pairs) * self.widest, 2 * outcomes)
            check_memory(12 * outcomes, "One policy of this model", "Make the model smaller.")
            room = blank_chain(len(pairs), most, self.discount)
        np.cumsum(sizes, out=room.first_outcome[1:])
        if self.is_recomputed:
            write = functools.partial(self._recompute_into, room, room.first_outcome[taken], own)
            self._in_threads(write, len(own), outcomes)
        else:
            rows = np.full(len(pairs), NONE, np.uint32)
            rows[taken] = self.model.rows_of(own)
            write = functools.partial(follow, self._stored_rows, rows, room)
            self._in_threads(write, len(pairs), outcomes)
        room.reward[:] = 0.0
        room.reward[taken] = self.reward[own]
        return room

    def shared_means(self, values: Floats) -> Floats:
        """Return (rows,) the mean of some values over each shared row."""
        sizes = self.model.row_sizes
        means = np.empty(len(sizes))

        def fill(begin: int, end: int) -> None:
            if self.is_recomputed:
                rows = np.arange(begin, end)
                self.write_means(rows, np.zeros(len(rows), np.uint32), values, means[begin:end])
            else:
                shared = self._stored_rows
                offsets = shared.first_outcome[begin : end + 1]
                _means(offsets, shared.next_state, shared.probability, values, means[begin:end])

        self._in_threads(fill, len(sizes), int(sizes.sum()))
        return means

    def write_means(self, origin: AnyArray, action: AnyArray, values: Floats, out: Floats) -> None:
        """Set the mean of some values over each of some rows, which are recomputed."""
        done = 0
        for block in self._blocks(origin, action):
            count = len(block.first_outcome) - 1
            _means(
                frozen(block.first_outcome),
                frozen(block.next_state),
                frozen(block.probability),
                values,
                out[done : done + count],
            )
            done += count

    def action_values(self, values: Floats) -> Floats:
        """Return (pairs,) ``r + γ P V``."""
        if self.model.row is not None:
            q = self.shared_means(values)[self.model.row]
        else:
            q = np.empty(len(self.reward))

            def fill(begin: int, end: int) -> None:
                origins = self.model.origins_of(np.arange(begin, end))
                self.write_means(*origins, values, q[begin:end])

            self._in_threads(fill, len(q), self.outcomes)
        q *= self.discount
        q += self.reward
        return q

    @functools.cached_property
    def _stored_rows(self) -> SparseMDP:
        """The shared rows, as the pairs of a model that pays nothing."""
        rows = self.model.stored_rows
        return sparse_mdp(
            offsets_of([]),
            rows.first_outcome,
            self._with_endings(rows),
            rows.probability,
            np.zeros(len(rows.sizes)),
            self.discount,
        )

    def _with_endings(self, rows: OutcomeRows) -> Indices:
        """Return the next states, with the last state for each ending in a live one."""
        if self.model.ends is None or rows.ends is None:
            return rows.next_state
        is_moved = rows.ends & self.model.pairs.live[rows.next_state]
        return np.where(is_moved, np.uint32(self.size - 1), rows.next_state)

    def _blocks(self, origin: AnyArray, action: AnyArray) -> Iterator[OutcomeRows]:
        assert self.model.recomputed is not None
        for block in self.model.recomputed.blocks(origin, action):
            yield block._replace(next_state=self._with_endings(block))

    def _recompute_into(
        self, room: MarkovRewardProcess, offsets: Indices, pairs: Indices, begin: int, end: int
    ) -> None:
        written = int(offsets[begin])
        for block in self._blocks(*self.model.origins_of(pairs[begin:end])):
            place = slice(written, written + len(block.next_state))
            room.next_state[place] = block.next_state
            room.probability[place] = block.probability
            written = place.stop

    def _in_threads(self, work: Callable[[int, int], None], rows: int, outcomes: int) -> None:
        """Call ``work(begin, end)`` on ranges of some rows, side by side if that pays."""
        parts = max(rows // ROWS_AT_A_TIME, min(outcomes // OUTCOMES_PER_THREAD, rows, 64), 1)
        cuts = np.linspace(0, rows, parts + 1).astype(np.int64).tolist()
        if rows:
            side_by_side(work, cuts, self.threads)


def side_by_side[T](work: Callable[[int, int], T], cuts: list[int], threads: int | None) -> list[T]:
    """Call ``work(begin, end)`` between each two cuts, on several threads if there are several."""
    count = min(thread_count(threads), len(cuts) - 1) if len(cuts) > 2 else 1
    if count == 1:
        return list(map(work, cuts, cuts[1:]))
    pool = ThreadPoolExecutor(count)
    try:
        return list(pool.map(work, cuts, cuts[1:]))
    finally:
        pool.shutdown(cancel_futures=True)  # so that Ctrl-C waits only for what has begun


@loop
def _means(
    first_outcome: Indices, next_state: Indices, probability: Floats, values: Floats, out: Floats
) -> None:
    rows = MarkovRewardProcess(first_outcome, next_state, probability, out, 1.0)
    for row in range(U(len(out))):
        out[row] = expected(rows, row, values)
