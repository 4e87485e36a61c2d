"""Models whose pairs share their rows of outcomes, or recompute them, as the solvers see them."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from tabrl._core.arrays import AnyArray, Flags, Floats, Indices, frozen, offsets_of
from tabrl._core.resources import OUTCOMES_PER_THREAD, check_memory, in_threads
from tabrl._jit.primitives import U
from tabrl.errors import InputError
from tabrl.model.build.copying import MOST_ITEMS
from tabrl.model.data import ModelArrays
from tabrl.model.rows import OutcomeRows
from tabrl.planning.chains import follow
from tabrl.planning.sparse import (
    EMPTY,
    NONE,
    MarkovRewardProcess,
    SparseMDP,
    blank_chain,
    expected,
    loop,
    sparse_mdp,
)

BYTES_PER_OUTCOME = 40  # in a model that is solved: its own 12, a chain's, and the searches'
RECOMPUTING = 30  # how much dearer a recomputed outcome is counted; chosen on lost sales
ROWS_AT_A_TIME = 2**16  # so that the arrays that name them stay in the cache
WITHOUT_STORING = (
    "They need not be for a discount below 1, a horizon, or average reward with one gain, if the "
    "policy takes few actions in each state."
)

type Averaging = Callable[[AnyArray, AnyArray, Floats], None]  # (origin, action, out)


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

    @functools.cached_property
    def backup_work(self) -> int:
        """What a backup costs, in stored outcomes. A shared row is read once for all its pairs."""
        rows = int(self.model.row_sizes.sum()) * (RECOMPUTING if self.is_recomputed else 1)
        return rows if self.model.row is None else rows + len(self.reward)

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
        sizes = np.zeros(len(pairs), self.model.row_sizes.dtype)

        def measure(begin: int, end: int) -> None:
            is_taken = pairs[begin:end] != NONE
            rows = self.model.rows_of(pairs[begin:end][is_taken])
            sizes[begin:end][is_taken] = self.model.row_sizes[rows]

        self._in_threads(measure, len(pairs), 0)
        outcomes = int(sizes.sum())
        if room is None or len(room.next_state) < outcomes:
            what = "One policy of this model"
            check_memory(12 * outcomes, what, "Make the model smaller.")
            if outcomes > MOST_ITEMS:
                raise InputError(f"{what} has over {MOST_ITEMS:,} outcomes. Make it smaller.")
            # Pages that are never written cost nothing, and later policies may need them.
            most = min(len(pairs) * self.widest, 2 * outcomes, MOST_ITEMS)
            room = blank_chain(len(pairs), most, self.discount)
        np.cumsum(sizes, out=room.first_outcome[1:], dtype=np.uint32)
        self._in_threads(functools.partial(self._write_rows, pairs, room), len(pairs), outcomes)
        return room

    def _write_rows(self, pairs: Indices, room: MarkovRewardProcess, begin: int, end: int) -> None:
        is_taken = pairs[begin:end] != NONE
        own = pairs[begin:end][is_taken]
        if self.model.recomputed is None:
            rows = np.full(end - begin, NONE, np.uint32)
            rows[is_taken] = self.model.rows_of(own)
            part = room._replace(
                first_outcome=room.first_outcome[begin:], reward=room.reward[begin:]
            )
            follow(self._stored_rows, rows, part, 0, len(rows))
        else:
            first = room.first_outcome[begin : end + 1]
            place = slice(first[0], first[-1])
            offsets = np.append(first[:-1][is_taken], first[-1]) - first[0]
            columns = room.next_state[place], room.probability[place]
            blank = OutcomeRows(offsets, *columns, reward=None, reward_std=None, ends=None)
            written = self.model.recomputed.written(*self.model.origins_of(own), blank)
            room.next_state[place] = with_endings(self.model, written)
        room.reward[begin:end] = 0.0
        room.reward[begin:end][is_taken] = self.reward[own]

    def shared_means(self, values: Floats) -> Floats:
        """Return (rows,) the mean of some values over each shared row."""
        sizes = self.model.row_sizes
        means = np.empty(len(sizes))
        recompute = self.averaging(values) if self.is_recomputed else None

        def fill(begin: int, end: int) -> None:
            if recompute is not None:
                rows = np.arange(begin, end)
                recompute(rows, np.zeros(len(rows), np.uint32), means[begin:end])
            else:
                shared = self._stored_rows
                offsets = shared.first_outcome[begin : end + 1]
                _means(offsets, shared.next_state, shared.probability, values, means[begin:end])

        self._in_threads(fill, len(sizes), int(sizes.sum()))
        return means

    def averaging(self, values: Floats) -> Averaging:
        """Return what sets the mean of some values over each of some rows, which are recomputed."""
        recomputed = self.model.recomputed
        assert recomputed is not None
        ended = values
        if self.model.ends is not None:
            ended = values[_ending_in(self.model, np.arange(self.size - 1, dtype=np.uint32))]
        return lambda origin, action, out: recomputed.write_means(
            origin, action, values, ended, out
        )

    def action_values(self, values: Floats) -> Floats:
        """Return (pairs,) ``r + γ P V``."""
        if self.model.row is not None:
            q = self.shared_means(values)[self.model.row]
        else:
            q = np.empty(len(self.reward))
            recompute = self.averaging(values)

            def fill(begin: int, end: int) -> None:
                recompute(*self.model.origins_of(np.arange(begin, end)), q[begin:end])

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
            with_endings(self.model, rows),
            rows.probability,
            np.zeros(len(rows.sizes)),
            self.discount,
        )

    def _in_threads(self, work: Callable[[int, int], None], rows: int, outcomes: int) -> None:
        """Call ``work(begin, end)`` on ranges of some rows, side by side if that pays."""
        parts = max(rows // ROWS_AT_A_TIME, min(outcomes // OUTCOMES_PER_THREAD, rows, 64), 1)
        cuts = np.linspace(0, rows, parts + 1).astype(np.int64).tolist()
        if rows:
            in_threads(work, cuts[:-1], cuts[1:], threads=self.threads)


def with_endings(model: ModelArrays, rows: OutcomeRows) -> Indices:
    """Return the next states of some of a model's rows, as the solvers see them."""
    if model.ends is None or rows.ends is None:
        return rows.next_state
    return np.where(rows.ends, _ending_in(model, rows.next_state), rows.next_state)


def _ending_in(model: ModelArrays, states: Indices) -> Indices:
    """Return where an ending in each of some states leads: from a live one, to an extra, last."""
    return np.where(model.pairs.live[states], np.uint32(len(model.states)), states)


@loop
def _means(
    first_outcome: Indices, next_state: Indices, probability: Floats, values: Floats, out: Floats
) -> None:
    rows = MarkovRewardProcess(first_outcome, next_state, probability, out, 1.0)
    for row in range(U(len(out))):
        out[row] = expected(rows, row, values)
