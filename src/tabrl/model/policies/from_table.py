"""A policy from a table with one row per state, or per state and action."""

import ast
import re
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from tabrl._core.arrays import Floats
from tabrl._core.labels import Labels
from tabrl._core.paths import is_archive
from tabrl.errors import InputError
from tabrl.io.archive.saveable import load
from tabrl.io.tables.columns import ACTION, PROBABILITY, STATE, Column, ReadOptions
from tabrl.io.tables.reader import Table, read_table
from tabrl.model.checks import SLACK, group
from tabrl.model.pairs import Pairs
from tabrl.model.policies.as_policy import as_policy, policy_from_rows
from tabrl.model.policy import Policy

COLUMNS = (STATE, ACTION, PROBABILITY, Column("fitted_to"))
# The columns that stand beside a policy in a result's table.
SAVED_BESIDE = ("value", "gain", "cost_per_step", "runner_up", "gap", "error_bound", "logged")
_INTEGER = r"(?:0|-?[1-9][0-9]{0,17})"
_NUMBERED = re.compile(rf"{_INTEGER}|\({_INTEGER}(?:, {_INTEGER})+\)")


def read_policy(source: Any, pairs: Pairs | None = None, **options: Unpack[ReadOptions]) -> Policy:
    """Read a policy onto pairs of its own. Rows with no action, or of a state terminal in ``pairs``, are ignored."""
    table = _read(source, (*COLUMNS, Column("step")), options)
    try:
        return _policies(table, pairs, np.zeros(len(table)))[0]
    except InputError as error:
        if "step" not in table:
            raise
        raise InputError(
            f"{error} If the table holds one policy per step, it needs a horizon."
        ) from None


def read_policies(
    source: Any, pairs: Pairs | None = None, **options: Unpack[ReadOptions]
) -> list[Policy]:
    """Read one policy for each value of the column ``step``, in rising order, or just one if there is no such column.

    A .tabrl file gives the steps of the policy or result that it holds.
    """
    if is_archive(source):
        saved = load(source)
        saved = getattr(saved, "policy", saved)
        return list(map(as_policy, getattr(saved, "steps", [saved])))
    table = _read(source, (*COLUMNS, Column("step", "number")), options)
    return _policies(
        table, pairs, table.numbers("step") if "step" in table else np.zeros(len(table))
    )


def _read(source: Any, columns: tuple[Column, ...], options: ReadOptions) -> Table:
    # A misspelt label shows when the policy meets its model, which may well have both a and A.
    options["spellings"] = options.get("spellings") or "keep"
    table = read_table(source, columns, **options)
    if (idle := table.blank("action")).all():
        raise InputError(f"{table.name} gives no state an action.")
    return table.without(idle)


def _policies(table: Table, pairs: Pairs | None, step: Floats) -> list[Policy]:
    states, (state,) = table.labels("state")
    if pairs is not None and not pairs.ongoing.all():
        is_terminal = np.append(~pairs.ongoing, False)[pairs.states.positions(states)][state]
        table, state, step = table.without(is_terminal), state[~is_terminal], step[~is_terminal]
    actions, (action,) = table.labels("action")
    if (
        pairs is None
        and table.cells.by_hand
        and all(_NUMBERED.fullmatch(str(label)) for label in actions)
    ):
        # An environment takes 1, never "1".
        actions = Labels(ast.literal_eval(str(label)) for label in actions)
    stage = np.unique(step, return_inverse=True)[1].astype(np.int32)
    stage_of_state = np.zeros(len(states), np.int32)
    stage_of_state[state] = stage
    if (stage == stage_of_state[state]).all():  # the step is then only a part of the state
        stage[:] = 0
    p = rounding = None
    if "probability" in table:
        p, rounding = table.probabilities("probability", stage, state, slack=SLACK)
    order, offsets = group(stage.astype(np.int64))

    notes = table.notes("the policy", expected=SAVED_BESIDE)
    fitted_to = None
    if "fitted_to" in table:
        logs, _ = table.labels("fitted_to", blank=["fitted_to"])
        fitted_to = next(map(str, logs), None)

    def policy(rows: Any) -> Policy:
        read = policy_from_rows(
            states,
            actions,
            state[rows],
            action[rows],
            probability=None if p is None else p[rows],
            rounding=None if rounding is None else rounding[rows],
            place=lambda some: table.where(rows[some]),
        )
        return replace(read, notes=notes, fitted_to=fitted_to)

    return list(map(policy, np.split(np.arange(len(table))[order], offsets[1:-1])))
