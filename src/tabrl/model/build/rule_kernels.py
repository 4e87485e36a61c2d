"""The compiled loop of a search. It writes blocks of rows, and numbers what it meets.

It is compiled afresh for each set of rules, so it does as little as it can. Whatever needs no
call of the user's code is left to kernels that are cached.
"""

from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import Flags, Floats, Indices, Integers
from tabrl._jit.decorators import Function
from tabrl._jit.kernel import kernel
from tabrl._jit.keys import (
    Value,
    advanced,
    borrowed,
    item_like,
    key_of,
    whole_outcome,
)
from tabrl._jit.primitives import U
from tabrl.model.build.numbering import (
    SIZE,
    UNKNOWN,
    Numbering,
    callee,
    forget_since,
    number_of,
    numbered,
)
from tabrl.model.build.typed_rules import INNER, TypedRules
from tabrl.model.rows import OutcomeRows

# Why a loop stopped: it has finished, its block is full, or it could not number something.
DONE, BLOCK_FULL, UNNUMBERED = range(3)
# The entries of `Block.done`, which count what is complete, and so show where an error arose.
STATES, PAIRS, ROWS = range(3)


class Block(NamedTuple):
    """Room for the pairs of some states, and for some rows of outcomes."""

    done: Integers
    first: Indices  # of each state's pairs
    action: Indices
    post: Indices  # each pair's post-decision state, and the reward on the way there
    own_reward: Floats
    first_outcome: Indices
    next_state: Indices
    probability: Floats
    reward: Floats
    reward_std: Floats
    ends: Flags


def blank_block(room: int) -> Block:
    """Make room for so many pairs, and as many outcomes. Pages never written cost no memory."""
    return Block(
        done=np.zeros(3, np.int64),
        first=np.zeros(room + 1, np.uint32),
        action=np.empty(room, np.uint32),
        post=np.empty(room, np.uint32),
        own_reward=np.empty(room),
        first_outcome=np.zeros(room + 1, np.uint32),
        next_state=np.empty(room, np.uint32),
        probability=np.empty(room),
        reward=np.empty(room),
        reward_std=np.empty(room),
        ends=np.empty(room, np.bool_),
    )


class Known(NamedTuple):
    """All that a search has numbered."""

    states: Numbering
    endings: Numbering  # states that an ending enters, which need no exploring
    terminal: Numbering  # states that the user named
    actions: Numbering
    posts: Numbering


def explorer(rules: TypedRules, worst: float) -> Function:
    """Return the loop for some rules, in which ``worst`` is the reward of an illegal action."""
    return _explorer(rules, _pair_adder(rules, _row_writer(rules, worst), worst))


def rows_in(block: Block, rules: TypedRules) -> OutcomeRows:
    """Return a view of the rows that a block holds."""
    first_outcome = block.first_outcome[: block.done[ROWS] + 1]
    end = first_outcome[-1]
    return OutcomeRows(
        first_outcome,
        next_state=block.next_state[:end],
        probability=block.probability[:end],
        reward=block.reward[:end],
        reward_std=block.reward_std[:end] if rules.has_noise else None,
        ends=block.ends[:end] if rules.has_endings else None,
    )


def _row_writer(rules: TypedRules, worst: float) -> Function:
    outcomes = rules.outcomes
    has_endings = rules.has_endings
    has_noise = rules.has_noise

    @kernel(cached=False, **INNER)
    def write_row(
        arguments: Value, states: Numbering, endings: Numbering, may_add: bool, block: Block
    ) -> int:
        """Add the row of one call of ``outcomes`` to a block."""
        row = U(block.done[ROWS])
        begin = end = U(block.first_outcome[row])
        room = U(len(block.next_state))
        if row == room or begin == room:
            return BLOCK_FULL
        known_states = states.tally[SIZE]
        known_endings = endings.tally[SIZE]
        status = DONE
        remaining = iter(outcomes(*arguments))
        outcome, exists = advanced(remaining)
        while exists:
            p, next_state, reward, ends, reward_std = whole_outcome(outcome)
            if p != 0 and reward == worst:
                # The states that only an illegal action enters may be nonsense, and never end.
                forget_since(states, known_states)
                if has_endings:
                    forget_since(endings, known_endings)
                _write_illegal(block, begin, worst)
                end = begin + U(1)
                status = DONE
                break
            if p != 0:
                if end == room:
                    return BLOCK_FULL
                if has_endings and ends:
                    number = numbered(endings, key_of(next_state), may_add)
                else:
                    number = numbered(states, key_of(next_state), may_add)
                if number == UNKNOWN:
                    status = UNNUMBERED
                block.next_state[end] = number
                block.probability[end] = p
                block.reward[end] = reward
                if has_endings:
                    block.ends[end] = ends
                if has_noise:
                    block.reward_std[end] = reward_std
                end += U(1)
            outcome, exists = advanced(remaining)
        if status == DONE:
            block.first_outcome[row + U(1)] = end
            block.done[ROWS] += 1
        return status

    return write_row


@callee
def _write_illegal(block: Block, outcome: int, worst: float) -> None:
    block.next_state[outcome] = 0
    block.probability[outcome] = 1.0
    block.reward[outcome] = worst
    block.ends[outcome] = False
    block.reward_std[outcome] = 0.0


def _pair_adder(rules: TypedRules, write_row: Function, worst: float) -> Function:
    after = rules.after

    @kernel(cached=False, **INNER)
    def with_own_row(state: Value, action: Value, known: Known, may_add: bool, block: Block) -> int:
        return write_row((state, action), known.states, known.endings, may_add, block)

    @kernel(cached=False, **INNER)
    def with_shared_row(
        state: Value, action: Value, known: Known, may_add: bool, block: Block
    ) -> int:
        assert after is not None
        post, reward = after(state, action)
        pair = U(block.done[PAIRS])
        block.own_reward[pair] = reward
        if reward == worst:
            block.post[pair] = UNKNOWN
            return DONE
        block.post[pair] = number_of(known.posts, key_of(post))
        if block.post[pair] != UNKNOWN:
            return DONE
        block.post[pair] = numbered(known.posts, key_of(post), may_add)
        if block.post[pair] == UNKNOWN:
            return UNNUMBERED
        return write_row((post,), known.states, known.endings, may_add, block)

    return with_own_row if after is None else with_shared_row


def _explorer(rules: TypedRules, add_pair: Function) -> Function:
    actions = rules.actions
    example = rules.state

    @kernel(cached=False)
    def explore(known: Known, begin: int, end: int, may_add: bool, block: Block) -> int:
        """Add whole states to a block, from ``begin`` to ``end`` or to the last that is known."""
        known, block = borrowed((known, block))
        room = len(block.action)
        status = DONE
        for s in range(begin, end):
            if s == known.states.tally[SIZE] or s - begin == room:
                break
            state = item_like(example, known.states.table.keys, s)
            sizes = known.states.tally[SIZE], known.endings.tally[SIZE], known.posts.tally[SIZE]
            rows = block.done[ROWS]
            if number_of(known.terminal, key_of(state)) == UNKNOWN:
                for action in actions(state):
                    number = numbered(known.actions, key_of(action), may_add)
                    if block.done[PAIRS] == room:
                        status = BLOCK_FULL
                    elif number == UNKNOWN:
                        status = UNNUMBERED
                    else:
                        block.action[block.done[PAIRS]] = number
                        status = add_pair(state, action, known, may_add, block)
                    if status != DONE:
                        break
                    block.done[PAIRS] += 1
            if status != DONE:
                forget_since(known.states, sizes[0])
                forget_since(known.endings, sizes[1])
                forget_since(known.posts, sizes[2])
                block.done[PAIRS] = block.first[s - begin]
                block.done[ROWS] = rows
                break
            block.done[STATES] += 1
            block.first[block.done[STATES]] = block.done[PAIRS]
        return status

    return explore
