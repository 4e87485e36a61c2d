"""Rows of outcomes that compiled rules write afresh whenever they are needed."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from tabrl._core.arrays import AnyArray, Indices
from tabrl._jit.decorators import Function
from tabrl.errors import InputError
from tabrl.model.build.row_checks import rescale
from tabrl.model.build.rule_kernels import (
    ROWS,
    UNNUMBERED,
    Block,
    RuleKernels,
    Tables,
    blank_block,
)
from tabrl.model.build.typed_rules import TypedRules
from tabrl.model.rows import OutcomeRows

# Outcomes in a block. They stay in the second-level cache, yet take long enough to write that the
# calls from Python do not count.
BLOCK = 2**17

_blocks = threading.local()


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


@dataclass(frozen=True, eq=False)
class RecomputedRows:
    """The ``Recomputed`` rows of compiled rules."""

    rules: TypedRules
    kernels: RuleKernels = field(compare=False)
    tables: Tables = field(compare=False)
    drawing_tables: Tables = field(compare=False)  # the same, read-only
    sizes: AnyArray
    room: int  # for the widest row

    why_unsavable = (
        "A model built with store=False has no outcomes to write to a file, and nor has a result "
        "that holds it. Save the policy, or the result's table."
    )

    def keeping(self, rows: AnyArray) -> RecomputedRows:
        return replace(self, sizes=self.sizes[rows])

    def blocks(self, state: Indices, action: Indices) -> Iterator[OutcomeRows]:
        block = _own_block(max(self.room, BLOCK))
        state = np.array(state, np.uint32)
        action = np.array(action, np.uint32)
        done = 0
        while done < len(state):
            block.done[:] = 0
            status = self.kernels.recompute(self.tables, state[done:], action[done:], block)
            if status == UNNUMBERED or not block.done[ROWS]:
                raise InputError("outcomes() has changed since the model was built.")
            rows = rows_in(block, self.rules)
            rescale(rows.first_outcome, rows.probability)
            done += int(block.done[ROWS])
            yield rows

    def drawing(self) -> tuple[Function, tuple[object, ...]]:
        return self.kernels.draw, self.drawing_tables


def _own_block(room: int) -> Block:
    """Return this thread's block, which is kept because fresh pages cost more than filling them."""
    block: Block | None = getattr(_blocks, "block", None)
    if block is None or len(block.action) < room:
        block = _blocks.block = blank_block(room)
    return block
