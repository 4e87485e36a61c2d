"""A log from a table with one row for each step."""

import math
from dataclasses import replace
from typing import Any, TypedDict, Unpack

import numpy as np
from numpy.typing import NDArray

from tabrl._core.arrays import Flags, Floats, Integers
from tabrl._core.labels import Labels
from tabrl.errors import InputError
from tabrl.io.tables.columns import (
    ACTION,
    COST,
    NEXT_STATE,
    REWARD,
    STATE,
    TERMINATED,
    Column,
    ReadOptions,
)
from tabrl.io.tables.reader import Table, read_table
from tabrl.model.logs import other_columns
from tabrl.model.logs.binning import read_states
from tabrl.model.logs.endings import with_endings, with_known_outcomes, within_horizon
from tabrl.model.logs.layouts import as_steps, with_counts
from tabrl.model.logs.options import Declared, LogOptions
from tabrl.model.logs.order import into_episodes, without_gaps
from tabrl.model.logs.rows import Rows

COLUMNS = (
    Column("episode", "label", "episodes episode_id eps_id ep trajectory trajectory_id traj"),
    Column("step", "time", "steps t time timestep timestamp date"),
    STATE,
    ACTION,
    REWARD,
    COST,
    NEXT_STATE,
    TERMINATED,
    Column(
        "truncated",
        "flag",
        "truncations truncateds cut timeout timeouts censored is_truncated",
    ),
    Column(
        "behavior_prob",
        "number",
        "behaviour_prob behavior_probability behaviour_probability propensity propensities "
        "action_prob action_probability pscore",
    ),
    Column("count", "number", "counts frequency"),
)


class LogArrays(TypedDict):
    """What ``Log.from_codes`` takes."""

    states: Labels
    actions: Labels
    state: NDArray[Any]
    action: NDArray[Any]
    reward: Floats
    next_state: NDArray[Any]
    terminated: Flags
    first_row: Integers | None
    behavior_prob: Floats | None
    in_costs: bool
    notes: tuple[str, ...]
    horizon: int | None


def read_log(source: Any, **options: Unpack[LogOptions]) -> LogArrays:
    """See ``Log.from_table``."""
    declared = Declared.of(options)
    shared = ReadOptions.__annotations__
    reading: Any = {name: value for name, value in options.items() if name in shared}
    table = read_table(source, COLUMNS, **reading)
    unit = table.one_of("reward", "cost")

    rows = into_episodes(_read_rows(table, unit, declared), declared)
    rows = without_gaps(rows, declared)
    rows = as_steps(rows, declared.action_before)
    _check_cells(rows, unit)
    rows = with_counts(rows)
    if not len(rows):
        raise InputError(f"{table.name} has no steps.")
    rows = within_horizon(rows, declared.horizon)
    _check_chain(rows)
    rows = with_endings(rows, declared)
    _check_probabilities(rows)
    rows = with_known_outcomes(_with_next_states(rows), declared)

    assert rows.next_state is not None
    return LogArrays(
        states=rows.states,
        actions=rows.actions,
        state=rows.state,
        action=rows.action,
        reward=0.0 - rows.reward if unit == "cost" else rows.reward,
        next_state=np.where(rows.next_state < 0, rows.state, rows.next_state),
        terminated=rows.terminated,
        first_row=None if rows.last is None else rows.first_row,
        behavior_prob=None if rows.behavior_prob is None else np.minimum(rows.behavior_prob, 1),
        in_costs=unit == "cost",
        notes=(*rows.notes, *rows.table.notes("the log")),
        horizon=declared.horizon,
    )


def _read_rows(table: Table, unit: str, declared: Declared) -> Rows:
    def flags(name: str) -> Flags:
        return table.flags(name) if name in table else np.zeros(len(table), np.bool_)

    states, state, next_state = read_states(table, declared.bins)
    actions, (action,) = table.labels("action", blank=["action"])
    has_probabilities = "behavior_prob" in table
    return Rows(
        table,
        states,
        actions,
        origin=np.arange(len(table)),
        state=state,
        action=action,
        reward=table.numbers(unit, blank=math.nan),
        next_state=next_state,
        terminated=flags("terminated"),
        truncated=flags("truncated"),
        behavior_prob=table.numbers("behavior_prob", blank=math.nan) if has_probabilities else None,
        time=table.moments("step") if "step" in table and not declared.one_step else None,
    )


def _check_cells(rows: Rows, unit: str) -> None:
    """Refuse the empty cells that are left once the rows are steps."""
    empty = (rows.action < 0) | np.isnan(rows.reward)
    if rows.behavior_prob is not None:
        empty |= np.isnan(rows.behavior_prob)
    if not empty.any():
        return
    is_sound = np.ones(len(rows.table), np.bool_)
    is_sound[rows.origin[empty]] = False
    faulty = rows.table.without(is_sound)  # reading it in earnest names the first cell
    faulty.labels("action")
    faulty.numbers(unit)
    faulty.numbers("behavior_prob")


def _check_chain(rows: Rows) -> None:
    if rows.next_state is None or rows.last is None:
        return
    following = rows.following
    broken = (rows.next_state != following) & ~rows.last & (rows.next_state >= 0)
    if broken.any():
        i = broken.argmax()
        raise rows.fault(
            broken,
            f"the episode moves to {rows.states[rows.next_state[i]]!r}, but its next row is in "
            f"{rows.states[following[i]]!r}. Add the missing rows, give the order as in "
            "columns={'step': 'Your header'}, or start a new episode there.",
            span=2,
        )


def _with_next_states(rows: Rows) -> Rows:
    """Fill in each next state that the following row gives."""
    if rows.next_state is None:
        return replace(rows, next_state=rows.following)
    is_empty = rows.next_state < 0
    if rows.last is None and (is_empty & ~rows.flagged).any():
        problem = "next_state is empty. Fill it in, or mark the row as terminated."
        raise rows.fault(is_empty & ~rows.flagged, problem)
    if not is_empty.any():
        return rows
    return replace(rows, next_state=np.where(is_empty, rows.following, rows.next_state))


def _check_probabilities(rows: Rows) -> None:
    probability = rows.behavior_prob
    if probability is None:
        if not rows.table.is_declared("behavior_prob"):
            other_columns.refuse_other_probabilities(rows)
        return
    invalid = (probability < 1e-30) | (probability > 1 + 1e-6)
    if invalid.any():
        raise rows.fault(
            invalid,
            f"behavior_prob is {probability[invalid][0]:g}. It is the chance that the logging "
            "policy gave to the action taken, so it must be above 0 and at most 1.",
        )
    if probability.min() >= 1:
        action_of = np.zeros(len(rows.states), np.int64)
        action_of[rows.state] = rows.action
        differs = rows.action != action_of[rows.state]
        if differs.any():
            state = rows.states[rows.state[differs.argmax()]]
            raise InputError(
                f"{rows.table.name}: behavior_prob is always 1, yet state {state!r} shows several "
                "actions. Record each action's chance of being taken, or remove the column to use "
                "counts.",
            )
