"""A log from a table with one row for each step."""

import math
from dataclasses import replace
from typing import TypedDict, Unpack, cast

import numpy as np

from tabrl._core.aliases import TableLike
from tabrl._core.arrays import Flags, Floats, Integers
from tabrl._core.labels import Labels
from tabrl.errors import InputError
from tabrl.io.tables.codes import Codes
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
from tabrl.model.build.amounts import with_amount
from tabrl.model.horizon import SIGNIFICANCE
from tabrl.model.log_fingerprint import fingerprint_of
from tabrl.model.logs import other_columns
from tabrl.model.logs.binning import read_states
from tabrl.model.logs.endings import with_endings, with_known_outcomes, within_horizon
from tabrl.model.logs.layouts import as_steps, with_counts
from tabrl.model.logs.options import Declared, LogOptions
from tabrl.model.logs.order import into_episodes, without_gaps
from tabrl.model.logs.rows import LogRows, kinds_of

LEAST_PROBABILITY = 1e-30  # so that sums of squared ratios stay far from overflowing
SINGLE_PRECISION = 1e-6  # by which a probability that was kept in 32 bits may pass 1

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
    state: Codes
    action: Codes
    reward: Floats
    next_state: Codes
    terminated: Flags
    first_row: Integers | None
    behavior_prob: Floats | None
    in_costs: bool
    notes: tuple[str, ...]
    horizon: int | None
    read_from: tuple[str, ...]


def read_log(source: TableLike, **options: Unpack[LogOptions]) -> LogArrays:
    """See ``Log.from_table``."""
    declared = Declared.of(options)
    shared = ReadOptions.__annotations__
    reading = {name: value for name, value in options.items() if name in shared}
    table = read_table(source, COLUMNS, **cast("ReadOptions", reading))
    table, notes_on_amounts = with_amount(table, options.get("rewards"), options.get("costs"))
    unit = table.one_of("reward", "cost")

    ordered = into_episodes(_read_rows(table, unit, declared), declared)
    rows = without_gaps(ordered, declared)
    rows = as_steps(rows, declared.action_before)
    _check_cells(rows, unit)
    rows = with_counts(rows)
    if not len(rows):
        raise InputError(f"{table.name} has no steps.")
    rows = within_horizon(rows, declared.horizon)
    _check_chain(rows)
    _refuse_shifted_states(rows)
    rows = with_endings(rows, declared)
    _check_probabilities(rows)
    rows = with_known_outcomes(_with_next_states(rows), declared)

    assert rows.next_state is not None
    behavior_prob = rows.behavior_prob
    if behavior_prob is not None:
        behavior_prob = np.minimum(behavior_prob, 1)
    return LogArrays(
        states=rows.states,
        actions=rows.actions,
        state=rows.state,
        action=rows.action,
        reward=_as_rewards(rows.reward, unit),
        next_state=np.where(rows.next_state < 0, rows.state, rows.next_state),
        terminated=rows.terminated,
        first_row=None if rows.last is None else rows.first_row,
        behavior_prob=behavior_prob,
        in_costs=unit == "cost",
        notes=(*notes_on_amounts, *rows.notes, *rows.table.notes("the log")),
        horizon=declared.horizon,
        read_from=(_fingerprint(ordered, unit),) if len(rows) < len(ordered) else (),
    )


def _as_rewards(amounts: Floats, unit: str) -> Floats:
    return 0.0 - amounts if unit == "cost" else amounts


def _fingerprint(rows: LogRows, unit: str) -> str:
    """Name all the steps of a table, whichever of them a reading keeps."""
    is_step = (rows.action >= 0) & ~np.isnan(rows.reward)
    return fingerprint_of(
        rows.states,
        rows.actions,
        state=rows.state[is_step],
        action=rows.action[is_step],
        reward=_as_rewards(rows.reward[is_step], unit),
    )


def _read_rows(table: Table, unit: str, declared: Declared) -> LogRows:
    def flags(name: str) -> Flags:
        return table.flags(name) if name in table else np.zeros(len(table), np.bool_)

    states, state, next_state = read_states(table, declared.bins)
    actions, (action,) = table.labels("action", blank=["action"])
    has_probabilities = "behavior_prob" in table
    return LogRows(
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


def _check_cells(rows: LogRows, unit: str) -> None:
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


def _check_chain(rows: LogRows) -> None:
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


def _refuse_shifted_states(rows: LogRows) -> None:
    """Ask if episodes lead into the next one's first state, as after shifting a whole column."""
    table = rows.table
    if rows.next_state is None or "episode" not in table or table.is_declared("next_state"):
        return
    went_on = rows.is_last & ~rows.terminated & (rows.next_state >= 0)
    went_on[-1] = False
    borders = np.flatnonzero(went_on)
    if not len(borders) or (rows.next_state[borders] != rows.state[borders + 1]).any():
        return

    # Each such move has the chance that its pair gives it elsewhere, or 1 if that has no other row.
    move = kinds_of(rows.pair, rows.next_state)
    alike = np.bincount(move, ~went_on)[move[borders]]
    visits = np.bincount(rows.pair, ~went_on)[rows.pair[borders]]
    log_chance = np.log((alike + 1) / (visits + 1)).sum()
    if log_chance < math.log(SIGNIFICANCE):
        header = table.header("next_state")
        raise rows.fault(
            went_on,
            f"{header!r} is the first state of the next episode, as wherever an episode stops. If "
            "it was made by shifting the states across episodes, pass columns={'next_state': None}."
            f" If the episodes are parts of one run, pass columns={{'next_state': {header!r}}}.",
            span=2,
        )


def _with_next_states(rows: LogRows) -> LogRows:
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


def _check_probabilities(rows: LogRows) -> None:
    probability = rows.behavior_prob
    if probability is None:
        if not rows.table.is_declared("behavior_prob"):
            other_columns.refuse_other_probabilities(rows)
        return
    invalid = (probability < LEAST_PROBABILITY) | (probability > 1 + SINGLE_PRECISION)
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
