"""A model from a table with one row per outcome."""

import itertools
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tabrl._core.aliases import TableLike, UserInput
from tabrl._core.arrays import Integers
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
from tabrl.io.tables.reader import read_table
from tabrl.io.tables.table import Table
from tabrl.model.build.assembly import TOO_LARGE, assemble
from tabrl.model.build.draft import OutcomeTable
from tabrl.model.build.extra_columns import MEANINGS, Meanings, Moves, refuse_extra_meanings
from tabrl.model.build.options import ModelOptions
from tabrl.model.checks import GUESSING_SLACK, SLACK
from tabrl.model.data import ModelArrays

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
MOST_LABEL_PAIRS = 100_000  # compared for slips of the hand; a larger table was not typed


@within_memory("Reading this table", TOO_LARGE)
def from_table(source: TableLike, options: ModelOptions, reading: ReadOptions) -> ModelArrays:
    """See ``MDP.from_table``."""
    check_number("discount", options.discount, 0, 1)  # before the reading, which may be long
    reading = reading.copy()
    reading["columns"], declared = _split_columns(reading.get("columns"))
    table = read_table(source, COLUMNS, **reading).filled_down("state", "action")
    _refuse_several_models(table)

    unit = table.one_of("reward", "cost")
    options = options._replace(in_costs=unit == "cost")
    states, (state, next_state) = table.labels("state", "next_state")
    actions, (action,) = table.labels("action")
    probability, rounding = table.probabilities("probability", state, action, slack=SLACK)
    moves = Moves(state, action, next_state, probability)
    refuse_extra_meanings(table, declared, moves)
    outcomes = OutcomeTable(
        states,
        actions,
        state=state,
        action=action,
        next_state=next_state,
        probability=probability,
        reward=table.numbers(unit, infinity=options.worst_reward),
        ends=table.flags("terminated") if "terminated" in table else None,
        reward_std=table.numbers("reward_std", blank=0) if "reward_std" in table else None,
        rounding=rounding,
        place=table.where,
    )
    model = assemble(outcomes.draft(), options)

    if table.cells.by_hand and reading.get("spellings") != "keep":
        _refuse_misspelt_state(table, model, model.states.positions(states)[state])
    notes = table.notes("the model")
    if options.normalize:
        notes += _notes_on_rescaling(table, moves)
    return replace(model, notes=notes + model.notes)


def _split_columns(columns: UserInput) -> tuple[UserInput, Meanings]:
    """Split ``columns=`` into the names of a model's columns, and the declared ``MEANINGS``."""
    if not isinstance(columns, Mapping):
        return columns, {}
    ours = [column.name for column in COLUMNS]
    # A key that is followed by one of our names is a header, as in {"duration": "cost"}.
    declared = {
        key: header for key, header in columns.items() if key in MEANINGS and header not in ours
    }
    return {key: header for key, header in columns.items() if key not in declared}, declared


def _refuse_several_models(table: Table) -> None:
    if "idoutcome" not in table:
        return
    models = table.ids("idoutcome").max() + 1
    if models > 1:
        raise InputError(
            f"{table.name} holds {models:,} models, told apart by the column "
            f"{table.header('idoutcome')!r}. Keep the rows of one of them."
        )


def _notes_on_rescaling(table: Table, moves: Moves) -> tuple[str, ...]:
    """Point out probabilities that fall short of 1, since rescaling may hide a missing row."""
    are_counts = moves.weight.max() > 1
    falls_short = (np.bincount(moves.pair, moves.weight) < 1 - GUESSING_SLACK)[moves.pair]
    if are_counts or not falls_short.any():
        return ()
    where = table.where(np.flatnonzero(falls_short))
    return (
        f"Probabilities that sum to less than 1 were scaled up ({where}). If the rest is the "
        "chance of staying put, add rows for that instead.",
    )


def _refuse_misspelt_state(table: Table, model: ModelArrays, state: Integers) -> None:
    """Refuse a state that nothing enters, if it has the missing actions of one spelt nearly alike.

    A slip on all rows of an action passes every other check. ``state`` is each row's position in
    the model, or −1 if the model has left its state out.
    """
    pairs = model.pairs
    entered = np.bincount(model.next_state, minlength=len(model.states)) > 0
    if model.start_given:
        entered |= model.start > 0
    entered[state[state >= 0][0]] = True  # tables tend to open with their start
    orphans = np.flatnonzero(pairs.live & ~entered).tolist()
    if len(orphans) * len(model.states) > MOST_LABEL_PAIRS:
        return
    for orphan in orphans:
        text = text_of(model.states[orphan])
        actions = set(pairs.legal_actions(model.states[orphan]))
        for other in itertools.compress(model.states, pairs.live & entered):
            if is_slip(text, text_of(other)) and actions.isdisjoint(pairs.legal_actions(other)):
                raise InputError(
                    f"{table.where(np.flatnonzero(state == orphan))}: nothing leads to the state "
                    f"{text!r}, and {other!r} lacks its actions. Spell them alike, or pass "
                    "spellings='keep' if they are two states."
                )
