"""Rows of outcomes that compiled rules give afresh whenever they are needed."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import AnyArray, Floats, Indices, frozen
from tabrl._jit.decorators import Function
from tabrl._jit.kernel import kernel
from tabrl._jit.keys import advanced, arguments_of, borrowed, item_like, key_of, whole_outcome
from tabrl._jit.primitives import U, span
from tabrl.errors import InputError
from tabrl.model.build.numbering import UNKNOWN, Numbering, number_of
from tabrl.model.build.typed_rules import TypedRules
from tabrl.model.rows import OutcomeRows

CHANGED = "outcomes() has changed since the model was built."


class Tables(NamedTuple):
    """What is needed to recompute a row, once all is numbered."""

    states: Numbering
    origins: AnyArray  # the keys of the states, or of the post-decision states
    actions: AnyArray  # (actions, parts) their values


class RowKernels(NamedTuple):
    """The loops over one set of rules. Each is compiled when it is first called."""

    write: Function
    average: Function
    draw: Function


@dataclass(frozen=True, eq=False)
class RecomputedRows:
    """The ``Recomputed`` rows of compiled rules."""

    rules: TypedRules
    kernels: RowKernels = field(compare=False)
    tables: Tables = field(compare=False)  # read-only
    sizes: AnyArray

    why_unsavable = (
        "A model built with store=False has no outcomes to write to a file, and nor has a result "
        "that holds it. Save the policy, or the result's table."
    )

    def keeping(self, rows: AnyArray) -> RecomputedRows:
        return replace(self, sizes=self.sizes[rows])

    def written(self, state: Indices, action: Indices, room: OutcomeRows) -> OutcomeRows:
        size = len(room.next_state)
        has_noise = self.rules.has_noise and room.reward is not None
        rows = room._replace(
            reward_std=np.empty(size) if has_noise else None,
            ends=np.empty(size, np.bool_) if self.rules.has_endings else None,
        )
        reward, reward_std = (np.empty(0) if each is None else each for each in rows[3:5])
        ends = np.empty(0, np.bool_) if rows.ends is None else rows.ends
        out = *rows[:3], reward, reward_std, ends
        self.kernels.write(self.tables, _indices(state), _indices(action), out)
        return rows

    def write_means(
        self, state: Indices, action: Indices, values: Floats, ended: Floats, out: Floats
    ) -> None:
        rows = _indices(state), _indices(action)
        self.kernels.average(self.tables, *rows, frozen(values), frozen(ended), out)

    def drawing(self) -> tuple[Function, tuple[object, ...]]:
        return self.kernels.draw, self.tables


def _indices(array: AnyArray) -> Indices:
    return frozen(np.ascontiguousarray(array, np.uint32))


def row_kernels(rules: TypedRules, worst: float) -> RowKernels:
    """Return the loops for some rules, in which ``worst`` is the reward of an illegal action."""
    return RowKernels(_writer(rules), _averager(rules, worst), _drawer(rules))


def _writer(rules: TypedRules) -> Function:
    outcomes = rules.outcomes
    origin_example, action_example = rules.row_arguments

    @kernel(cached=False)
    def write(tables: Tables, origin: Indices, action: Indices, out: tuple[AnyArray, ...]) -> None:
        """Fill the columns of some legal rows, whose offsets are set. Skip any that is empty."""
        tables, out = borrowed((tables, out))
        first_outcome, next_states, probability, rewards, reward_stds, endings = out
        for i in range(U(len(origin))):
            arguments = arguments_of(
                item_like(origin_example, tables.origins, origin[i]),
                item_like(action_example, tables.actions, action[i]),
            )
            begin, end = span(first_outcome, i)
            j = begin
            total = 0.0
            remaining = iter(outcomes(*arguments))
            outcome, exists = advanced(remaining)
            while exists:
                p, next_state, reward, ends, reward_std = whole_outcome(outcome)
                if p != 0:
                    number = number_of(tables.states, key_of(next_state))
                    if j == end or number == UNKNOWN:
                        raise InputError(CHANGED)
                    next_states[j] = number
                    probability[j] = p
                    if len(rewards):
                        rewards[j] = reward
                    if len(reward_stds):
                        reward_stds[j] = reward_std
                    if len(endings):
                        endings[j] = ends
                    total += p
                    j += U(1)
                outcome, exists = advanced(remaining)
            if j != end:
                raise InputError(CHANGED)
            if total != 1:
                for j in range(begin, end):
                    probability[j] /= total

    return write


def _averager(rules: TypedRules, worst: float) -> Function:
    outcomes = rules.outcomes
    origin_example, action_example = rules.row_arguments

    @kernel(cached=False)
    def average(
        tables: Tables, origin: Indices, action: Indices, values: Floats, ended: Floats, out: Floats
    ) -> None:
        """Set each row's ``Σ p V``, without writing it down. An ending is worth ``ended``."""
        tables, values, ended = borrowed((tables, values, ended))
        for i in range(U(len(origin))):
            arguments = arguments_of(
                item_like(origin_example, tables.origins, origin[i]),
                item_like(action_example, tables.actions, action[i]),
            )
            total = weighted = 0.0
            is_numbered = True
            remaining = iter(outcomes(*arguments))
            outcome, exists = advanced(remaining)
            while exists:
                p, next_state, reward, ends, _ = whole_outcome(outcome)
                if p != 0 and reward == worst:  # a shared row that no pair has kept
                    total, weighted, is_numbered = 1.0, 0.0, True
                    break
                number = number_of(tables.states, key_of(next_state))
                if number != UNKNOWN:
                    total += p
                    weighted += p * (ended[number] if ends else values[number])
                elif p != 0:
                    is_numbered = False
                outcome, exists = advanced(remaining)
            if not is_numbered:
                raise InputError(CHANGED)
            out[i] = weighted / total

    return average


def _drawer(rules: TypedRules) -> Function:
    outcomes = rules.outcomes
    origin_example, action_example = rules.row_arguments

    @kernel(cached=False)
    def draw(
        tables: Tables, origin: int, action: int, uniform: float
    ) -> tuple[float, int, bool, float]:
        arguments = arguments_of(
            item_like(origin_example, tables.origins, origin),
            item_like(action_example, tables.actions, action),
        )
        total = 0.0
        for outcome in outcomes(*arguments):
            total += outcome[0]
        left = uniform * total
        drawn = 0.0, U(UNKNOWN), False, 0.0
        for outcome in outcomes(*arguments):
            p, next_state, reward, ends, reward_std = whole_outcome(outcome)
            left -= p
            if p > 0:
                drawn = reward, number_of(tables.states, key_of(next_state)), ends, reward_std
                if left < 0:
                    break
        if drawn[1] == UNKNOWN:
            raise InputError(CHANGED)
        return drawn

    return draw
