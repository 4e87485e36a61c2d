"""Sparse Gaussian elimination, in rounds that each remove states of which no two are neighbours.

What remains is the censored chain: the same chain, watched only in the states that are kept. Only
positive numbers are added, so it is as accurate as ``gth``. A round halves a ring or a queue, and
its cost is known before it is paid.
"""

import math
from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import Flags, Floats, Indices, Integers
from tabrl._jit.decorators import inline
from tabrl._jit.primitives import U, within
from tabrl.planning.linear.absorbing import (
    AbsorbingChain,
    blank_absorbing_chain,
    outflow_of,
    relaxed,
)
from tabrl.planning.row_kernels import add_outcome
from tabrl.planning.sparse import NONE, loop

CHEAP_FILL = 1  # outcomes that removing a state may add; repeats usually cancel this one
WORTHWHILE = 0.1  # of the states; a round that removes fewer costs more than it saves the iteration
# But rounds that each remove this share of the last are halving a line, which iteration dreads.
LINE_RATE = 1 / 3
SHORT_LINE = 8  # states
SHORT_ROW = 8  # longer rows are not searched, or a hub of many corridors would cost their square
# Over all rounds of a last resort, beyond the block's own; about half a gigabyte.
MOST_OUTCOMES = 20_000_000


class Round(NamedTuple):
    block: AbsorbingChain
    kept: Flags  # (states,)


class Reduction:
    """A block and its values, less the states that have been removed so far."""

    def __init__(self, block: AbsorbingChain, values: Floats) -> None:
        self.block = block
        self.values = values
        self._rounds: list[Round] = []
        self._last_removed = math.inf
        self._room = MOST_OUTCOMES + block.outcomes

    def remove_corridors(self) -> bool:
        """Remove whole corridors in one round, if worthwhile. Return whether it was.

        Halving them would copy the rest of the block once for each halving.
        """
        block = self.block
        if np.count_nonzero(np.diff(block.first_outcome) == 2) < WORTHWHILE * block.size:
            return False
        kept = np.ones(block.size, np.bool_)
        _bypass_corridors(block, self._fill(), kept)
        if kept.all():
            return False
        self._remove(kept, block.outcomes)
        return True

    def remove_cheap_states(self) -> bool:
        """Make a round that adds next to no outcomes, if worthwhile. Return whether it was."""
        kept, outcomes = self._plan(self._fill(), CHEAP_FILL)
        removed = int(np.count_nonzero(~kept))
        is_line = removed >= max(LINE_RATE * self._last_removed, SHORT_LINE)
        if not (is_line or removed >= WORTHWHILE * self.block.size):
            return False
        self._last_removed = removed
        self._remove(kept, outcomes)
        return True

    def remove_cheapest_states(self) -> bool:
        """Make a round whatever its fill, if memory is left for it. Return whether it was made."""
        fill = self._fill()
        kept, outcomes = self._plan(fill, int(np.quantile(fill, 0.25)))
        self._room -= min(outcomes, int(np.count_nonzero(kept)) ** 2)
        if self._room > 0:
            self._remove(kept, outcomes)
        return self._room > 0

    def expanded(self) -> Floats:
        """Return the values of all states, given those of the ones that are left."""
        values = self.values
        for block, kept in reversed(self._rounds):
            kept_values = values
            values = np.empty(block.size)
            _substitute(block, kept, kept_values, values)
        return values

    def _fill(self) -> Integers:
        """Return (states,) the most outcomes that removing each would add (Markowitz, 1957)."""
        fill = np.zeros(self.block.size, np.int64)
        _count_fill(self.block, fill)
        return fill

    def _plan(self, fill: Integers, most_fill: int) -> tuple[Flags, int]:
        """Return the states to keep, and the most outcomes that they can then have."""
        kept = np.ones(self.block.size, np.bool_)
        added = _choose(self.block, fill, most_fill, np.zeros(self.block.size, np.bool_), kept)
        return kept, self.block.outcomes + added

    def _remove(self, kept: Flags, outcomes: int) -> None:
        size = int(np.count_nonzero(kept))
        number = np.cumsum(kept, dtype=np.uint32) - np.uint32(1)
        censored = blank_absorbing_chain(size, min(outcomes, size**2))
        _censor(self.block, kept, number, censored, np.empty(size, np.uint32))
        self._rounds.append(Round(self.block, kept))
        self.block = censored
        self.values = self.values[kept]


@loop
def _count_fill(block: AbsorbingChain, fill: Integers) -> None:
    for j in range(U(block.first_outcome[-1])):
        fill[block.next_state[j]] += 1
    for s in range(U(len(fill))):
        entering = fill[s]
        leaving = len(within(block.first_outcome, s))
        fill[s] = entering * leaving - entering - leaving


@loop
def _choose(
    block: AbsorbingChain, fill: Integers, most_fill: int, pinned: Flags, kept: Flags
) -> int:
    """Remove each cheap state that has no removed neighbour. Return their total fill."""
    added = 0
    for s in range(U(len(kept))):
        is_free = fill[s] <= most_fill and not pinned[s]
        for j in within(block.first_outcome, s):
            is_free &= kept[block.next_state[j]]
        if is_free:
            kept[s] = False
            added += fill[s]
            for j in within(block.first_outcome, s):
                pinned[block.next_state[j]] = True
    return added


@inline
def _move(block: AbsorbingChain, s: int, to: int) -> int:
    """Return the entry of a move in a short row, or ``NONE``."""
    if len(within(block.first_outcome, s)) <= SHORT_ROW:
        for j in within(block.first_outcome, s):
            if block.next_state[j] == to:
                return j
    return U(NONE)


@inline
def _bypass(block: AbsorbingChain, s: int, move: int, onward: int) -> None:
    """Replace a move from ``s`` into a corridor's state by that state's onward move."""
    via = block.next_state[move]
    visits = block.probability[move] / outflow_of(block, via)
    block.leak[s] += visits * block.leak[via]
    block.reward[s] += visits * block.reward[via]
    block.next_state[move] = block.next_state[onward]
    block.probability[move] = visits * block.probability[onward]


@loop
def _bypass_corridors(block: AbsorbingChain, fill: Integers, kept: Flags) -> None:
    """Join, in place, the neighbours of each state that has two and no other way in or out."""
    for s in range(U(len(kept))):
        if len(within(block.first_outcome, s)) != 2 or fill[s] != 0:  # two moves out, and two in
            continue
        to_left = U(block.first_outcome[s])
        to_right = to_left + U(1)
        left = U(block.next_state[to_left])
        right = U(block.next_state[to_right])
        from_left = _move(block, left, s)
        from_right = _move(block, right, s)
        if left != right and from_left != NONE and from_right != NONE:
            _bypass(block, left, from_left, to_right)
            _bypass(block, right, from_right, to_left)
            kept[s] = False


@loop
def _censor(
    block: AbsorbingChain, kept: Flags, number: Indices, censored: AbsorbingChain, slot: Indices
) -> None:
    """Replace each move into a removed state by the moves out of it."""
    end = U(0)
    for s in range(U(len(kept))):
        if not kept[s]:
            continue
        begin = end
        leak = block.leak[s]
        reward = block.reward[s]
        for j in within(block.first_outcome, s):
            via = block.next_state[j]
            if kept[via]:
                end = add_outcome(censored, slot, begin, end, number[via], block.probability[j])
                continue
            visits = block.probability[j] / outflow_of(block, via)
            leak += visits * block.leak[via]
            reward += visits * block.reward[via]
            for k in within(block.first_outcome, via):
                if block.next_state[k] != s:
                    to = number[block.next_state[k]]
                    end = add_outcome(censored, slot, begin, end, to, visits * block.probability[k])
        censored.first_outcome[number[s] + U(1)] = end
        censored.leak[number[s]] = leak
        censored.reward[number[s]] = reward


@loop
def _substitute(block: AbsorbingChain, kept: Flags, kept_values: Floats, values: Floats) -> None:
    number = 0
    for s in range(U(len(kept))):
        if kept[s]:
            values[s] = kept_values[number]
            number += 1
    for back in range(U(len(kept))):  # a corridor's state may lead to one removed after it
        s = U(len(kept)) - U(1) - back
        if not kept[s]:
            values[s] = relaxed(block, s, values)[0]
