"""The arrays of a policy's table, which has one row per state, or per state and action."""

import ast
import re

import numpy as np

from tabrl._core.aliases import TableLike
from tabrl._core.arrays import AnyArray, Floats, Integers
from tabrl._core.labels import Labels
from tabrl.errors import InputError
from tabrl.io.tables.columns import ACTION, PROBABILITY, STATE, Column, ReadOptions
from tabrl.io.tables.reader import read_table
from tabrl.io.tables.table import Table
from tabrl.model.checks import SLACK, group
from tabrl.model.data import PolicyArrays
from tabrl.model.pairs import Pairs
from tabrl.model.policies.rows import PolicyRows, checked, terminal_in

COLUMNS = (STATE, ACTION, PROBABILITY, Column("fitted_to"))
# The columns that stand beside a policy in a result's table.
SAVED_BESIDE = ("value", "gain", "cost_per_step", "runner_up", "gap", "error_bound", "logged")
_INTEGER = r"(?:0|-?[1-9][0-9]{0,17})"  # as Python prints it, and within 64 bits
_INTEGERS = re.compile(rf"{_INTEGER}|\({_INTEGER}(?:, {_INTEGER})+\)")


def read_one(source: TableLike, pairs: Pairs | None, options: ReadOptions) -> PolicyArrays:
    """Read one policy. Rows with no action, or of a state terminal in ``pairs``, are ignored."""
    table = _read(source, Column("step"), options)
    try:
        return _policies(table, pairs, step=np.zeros(len(table)))[0]
    except InputError as error:
        if "step" not in table:
            raise
        raise InputError(
            f"{error} If the table holds one policy per step, it needs a horizon."
        ) from None


def read_steps(source: TableLike, pairs: Pairs | None, options: ReadOptions) -> list[PolicyArrays]:
    """Read a policy for each value of the column ``step``, in rising order, or else just one."""
    table = _read(source, Column("step", "number"), options)
    step = table.numbers("step") if "step" in table else np.zeros(len(table))
    return _policies(table, pairs, step)


def _read(source: TableLike, step: Column, options: ReadOptions) -> Table:
    options = options.copy()
    # A misspelt label shows when the policy meets its model, which may well have both a and A.
    options["spellings"] = options.get("spellings") or "keep"
    table = read_table(source, (*COLUMNS, step), **options)
    is_idle = table.blank("action")
    if is_idle.all():
        raise InputError(f"{table.name} gives no state an action.")
    return table.without(is_idle)


def _policies(table: Table, pairs: Pairs | None, step: Floats) -> list[PolicyArrays]:
    states, (state,) = table.labels("state")
    if pairs is not None and not pairs.ongoing.all():
        is_terminal = terminal_in(pairs, states)[state]
        table = table.without(is_terminal)
        state = state[~is_terminal]
        step = step[~is_terminal]
    actions, (action,) = table.labels("action")
    if pairs is None and table.cells.by_hand:
        actions = _as_integers(actions)
    stage = _stages(step, state, len(states))
    probability = None
    rounding = None
    if "probability" in table:
        probability, rounding = table.probabilities("probability", stage, state, slack=SLACK)
    notes = table.notes("the policy", expected=SAVED_BESIDE)
    fitted_to = _fitted_to(table)

    def policy(rows: Integers) -> PolicyArrays:
        given = PolicyRows(
            states,
            actions,
            state=state[rows],
            action=action[rows],
            probability=None if probability is None else probability[rows],
            rounding=None if rounding is None else rounding[rows],
            place=lambda some: table.where(rows[some]),
        )
        return checked(given)._replace(notes=notes, fitted_to=fitted_to)

    order, offsets = group(stage.astype(np.int64))
    return [policy(rows) for rows in np.split(np.arange(len(table))[order], offsets[1:-1])]


def _as_integers(actions: Labels) -> Labels:
    """Return actions as integers or tuples, if all are written so. An environment takes no "1"."""
    if all(_INTEGERS.fullmatch(str(label)) for label in actions):
        return Labels(ast.literal_eval(str(label)) for label in actions)
    return actions


def _stages(step: Floats, state: AnyArray, states: int) -> AnyArray:
    """Return (rows,) the rank of each row's step, or 0 if the step is only a part of the state."""
    stage = np.unique(step, return_inverse=True)[1].astype(np.int32)
    stage_of_state = np.zeros(states, np.int32)
    stage_of_state[state] = stage
    if (stage == stage_of_state[state]).all():
        stage[:] = 0
    return stage


def _fitted_to(table: Table) -> str | None:
    if "fitted_to" not in table:
        return None
    fingerprints, _ = table.labels("fitted_to", blank=["fitted_to"])
    return next(map(str, fingerprints), None)
