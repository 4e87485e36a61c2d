"""A model from a table with one row per outcome."""

import itertools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from tabrl._core.labels import is_slip, text_of
from tabrl._core.resources import within_memory
from tabrl._core.validation import check_number
from tabrl.errors import InputError
from tabrl.io.tables.columns import (
    ACTION,
    COST,
    NEXT_STATE,
    PROBABILITY,
    REWARD,
    STATE,
    TERMINATED,
    Column,
    ReadOptions,
)
from tabrl.io.tables.reader import Table, read_table
from tabrl.model.build.assemble import TOO_LARGE, from_outcomes, worst_reward
from tabrl.model.build.extra_columns import MEANINGS, SUM_SLACK, Rows, refuse_extra_meanings
from tabrl.model.checks import SLACK
from tabrl.model.mdp import MDP

COLUMNS = (
    STATE,
    ACTION,
    replace(NEXT_STATE, required=True),
    replace(PROBABILITY, required=True),
    REWARD,
    COST,
    TERMINATED,
    Column("reward_std", "number", "reward_sd cost_std cost_sd std"),
    Column("idoutcome"),  # CRAAM stacks several models in one file, and numbers them here
)
MOST_COMPARED = 100_000  # pairs of labels; a larger table was not typed


@within_memory("Reading this table", TOO_LARGE)
def read_model(
    source: Any,
    *,
    discount: float,
    start: Any = None,
    terminal: Any = (),
    terminal_reward: str | None = None,
    normalize: bool = False,
    **options: Unpack[ReadOptions],
) -> MDP:
    """See ``MDP.from_table``."""
    check_number("discount", discount, 0, 1)
    options["columns"], declared = _without_meanings(options.get("columns"))
    table = read_table(source, COLUMNS, **options).filled_down("state", "action")
    if "idoutcome" in table and (models := table.ids("idoutcome").max() + 1) > 1:
        raise InputError(
            f"{table.name} holds {models:,} models, told apart by the column {table.header('idoutcome')!r}. "
            "Keep the rows of one of them."
        )
    unit = table.one_of("reward", "cost")
    states, (state, next_state) = table.labels("state", "next_state")
    actions, (action,) = table.labels("action")
    probability, rounding = table.probabilities("probability", state, action, slack=SLACK)
    refuse_extra_meanings(table, declared, Rows(state, action, next_state, probability))
    mdp = from_outcomes(
        states,
        actions,
        state=state,
        action=action,
        next_state=next_state,
        probability=probability,
        reward=table.numbers(unit, infinity=worst_reward(unit == "cost")),
        ends=table.flags("terminated") if "terminated" in table else None,
        reward_std=table.numbers("reward_std", blank=0) if "reward_std" in table else None,
        rounding=rounding,
        place=table.where,
        discount=discount,
        start=start,
        terminal=terminal,
        terminal_reward=terminal_reward,
        in_costs=unit == "cost",
        normalize=normalize,
    )
    if table.cells.by_hand and options.get("spellings") != "keep":
        position = mdp.states.positions(states)[state]  # the model may have left states out
        _refuse_misspelt_state(table, mdp, position, entered=start is not None and mdp.start > 0)
    notes = table.notes("the model")
    if normalize:
        notes += _scaled_up(table, Rows(state, action, next_state, probability))
    return replace(mdp, notes=notes + mdp.notes)


def _without_meanings(columns: Any) -> tuple[Any, dict[str, str | None]]:
    """Split ``columns=`` into the names of a model's columns, and what it says of the step and the duration."""
    if not isinstance(columns, Mapping):
        return columns, {}
    ours = [column.name for column in COLUMNS]
    # A key that is followed by one of our names is a header, as in {"duration": "cost"}.
    declared = {
        key: header for key, header in columns.items() if key in MEANINGS and header not in ours
    }
    return {key: header for key, header in columns.items() if key not in declared}, declared


def _scaled_up(table: Table, rows: Rows) -> tuple[str, ...]:
    """Point out probabilities that fall short of 1, where rescaling may have covered up a missing row."""
    short = (np.bincount(rows.pair, rows.weight) < 1 - SUM_SLACK)[rows.pair]
    if rows.weight.max() > 1 or not short.any():
        return ()
    return (
        f"Probabilities that sum to less than 1 were scaled up ({table.where(np.flatnonzero(short))}). If the rest is "
        "the chance of staying put, add rows for that instead.",
    )


def _refuse_misspelt_state(table: Table, mdp: MDP, state: Any, entered: Any) -> None:
    """A slip on all rows of an action passes every other check, and takes that action from the state that was meant."""
    pairs = mdp.pairs
    entered = entered | (np.bincount(mdp.next_state, minlength=len(mdp.states)) > 0)
    entered[state[state >= 0][0]] = True  # tables tend to open with their start
    orphans = np.flatnonzero(pairs.live & ~entered).tolist()
    for s in orphans if len(orphans) * len(mdp.states) <= MOST_COMPARED else ():
        label, own = text_of(mdp.states[s]), set(mdp.legal_actions(mdp.states[s]))
        for other in itertools.compress(mdp.states, pairs.live & entered):
            if is_slip(label, text_of(other)) and own.isdisjoint(mdp.legal_actions(other)):
                raise InputError(
                    f"{table.where(np.flatnonzero(state == s))}: nothing leads to the state {label!r}, and {other!r} "
                    "lacks its actions. Spell them alike, or pass spellings='keep' if they are two states."
                )
