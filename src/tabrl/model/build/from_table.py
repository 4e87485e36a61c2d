"""A model from tables. Whatever their layout, they become one table with a row per outcome."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tabrl._core.aliases import Label, TableLike, UserInput
from tabrl._core.arrays import Flags
from tabrl._core.labels import is_slip, text_of
from tabrl._core.resources import within_memory
from tabrl._core.validation import check_number
from tabrl.errors import InputError, suggestion
from tabrl.io.tables.columns import Column, ReadOptions
from tabrl.io.tables.reader import split_sheet
from tabrl.model.build.amounts import AmountReader, Amounts, Keys, completed, given_unit
from tabrl.model.build.assembly import TOO_LARGE, assemble
from tabrl.model.build.columns import COLUMNS, DURATION, NAMES, UNITS
from tabrl.model.build.draft import OutcomeTable
from tabrl.model.build.extra_columns import MEANINGS, Meanings
from tabrl.model.build.layouts import LayoutReader
from tabrl.model.build.long_table import MOST_LABEL_PAIRS, LongTable, joined, long_table
from tabrl.model.build.options import ModelOptions
from tabrl.model.build.sheets import Workbook
from tabrl.model.build.steps import assemble_steps
from tabrl.model.checks import is_single, terminal_flags
from tabrl.model.data import NOT_MEASURES, ModelArrays


class Apart(NamedTuple):
    """The arguments of ``MDP.from_table`` for the numbers that go with the transitions."""

    rewards: UserInput = None
    costs: UserInput = None
    measures: UserInput = None


@within_memory("Reading this table", TOO_LARGE)
def from_table(
    source: TableLike, options: ModelOptions, reading: ReadOptions, apart: Apart
) -> ModelArrays:
    """See ``MDP.from_table``."""
    check_number("discount", options.discount, 0, 1)  # before the reading, which may be long
    source, reading = split_sheet(source, reading)
    reading["columns"], declared = _split_columns(reading.get("columns"))
    measures = _measures(apart.measures)
    unit, amount = given_unit(apart.rewards, apart.costs)
    book = Workbook(source)
    sources = (measures | {unit: amount}) if unit else measures
    given = {name: book.resolved(each) for name, each in sources.items() if each is not None}

    own = [Column(name, "number", is_users=True) for name in measures if name not in UNITS]
    layouts = LayoutReader([*COLUMNS, *own], reading, _named(options.terminal), options.normalize)
    sought = [DURATION.name, *measures] if unit else [DURATION.name, *measures, *UNITS]
    parts = layouts.parts(source, lambda: book.reserved(sought))
    tables = [long_table(part, list(measures), declared, options.normalize) for part in parts]
    rows = joined(tables, reading.get("spellings"))

    unit = unit or _own_unit(rows, list(measures)) or book.unit(parts[0], list(measures))
    names = [unit, *(name for name in measures if name != unit)]
    if any(name in given or name not in rows.numbers for name in names):
        second = reading | {"columns": None, "sheet": None}
        rows = _with_amounts(
            rows, Sources(given, book, second, declared, parts[0].table.unused()), names, options
        )
    rows = rows.with_notes(book.notes(parts))
    return _model(rows, names, options._replace(in_costs=unit == "cost"), reading)


class Sources(NamedTuple):
    """Where to find the amounts that the transitions lack, and how to read them."""

    given: Mapping[str, UserInput]
    book: Workbook
    reading: ReadOptions
    declared: Meanings
    spare_headers: Sequence[str]


def _split_columns(columns: UserInput) -> tuple[UserInput, Meanings]:
    """Return ``columns=``, and what it declares of the ``MEANINGS``."""
    if not isinstance(columns, Mapping):
        return columns, {}
    # A key that is followed by another of our names is a header, as in {"duration": "cost"}.
    is_reversed = {key for key in MEANINGS if columns.get(key) in set(NAMES) - set(MEANINGS)}
    plain = {key: header for key, header in columns.items() if key not in is_reversed}
    declared = {key: header for key, header in plain.items() if key in MEANINGS}
    return plain | {columns[key]: key for key in is_reversed}, declared


def _measures(given: UserInput) -> dict[str, UserInput]:
    """Return each measure's own source, or None if it is to be looked for."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        given = dict.fromkeys([given] if is_single(given) else given)
    for name in given:
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"measures= must list the headers of columns, not {name!r}.")
        if name in NAMES and name not in UNITS:
            raise InputError(
                f"{name!r} is one of a model's own columns, so it cannot name a measure. Copy the "
                "column under another header."
            )
    return dict(given)


def _named(terminal: UserInput) -> list[Label]:
    """Return the labels that ``terminal=`` lists, before the states are known."""
    if terminal is None:
        return []
    return [terminal] if is_single(terminal) else list(terminal)


def _own_unit(rows: LongTable, measures: Sequence[str]) -> str | None:
    """Return which of reward and cost the transitions have, other than as a measure."""
    units = [unit for unit in UNITS if unit in rows.numbers]
    return next((unit for unit in units if unit not in measures), units[0] if units else None)


def _with_amounts(
    rows: LongTable, sources: Sources, names: Sequence[str], options: ModelOptions
) -> LongTable:
    """Add the amounts that are kept apart. The first name is that of the reward or cost."""
    for name in [*sources.given, *UNITS]:
        is_replaced = name in sources.given or (names[0] in sources.given and name not in names)
        if name in rows.numbers and is_replaced:
            raise InputError(
                f"The transitions have a column for the {name}, and another table or number is "
                f"given too. Leave that out, or ignore the column with columns={{{name!r}: None}}."
            )
    # A terminal state needs no transitions, but what it pays must not be lost for lack of them.
    is_terminal = terminal_flags(rows.states, options.terminal)
    given_rows = len(rows.state)
    rows = rows.with_loops(is_terminal)
    is_loop = np.arange(len(rows.state)) >= given_rows
    is_kept = ~is_loop
    keys = Keys(rows.states, rows.actions, rows.positions)

    for name in [*names, DURATION.name]:
        is_optional = name == DURATION.name
        if name in rows.numbers or (is_optional and name in sources.declared):
            continue
        source = sources.given[name] if name in sources.given else sources.book.sheet(name)
        if source is None and is_optional:
            continue
        if source is None:
            hint = suggestion(name, [*sources.spare_headers, *sources.book.sheets])
            raise InputError(
                f"There is no column or sheet for the measure {name!r}.{hint} Add one, or give it "
                f"a table of its own, as in measures={{{name!r}: 'file.csv'}}."
            )
        taken = [name, *rows.numbers, *sources.given, *sources.declared]
        beside = [other for other in (*names, DURATION.name) if other not in taken]
        amounts = AmountReader(keys, name, sources.reading, beside, sources.declared).read(source)
        amounts, pays = _for_loops(amounts, is_loop)
        is_kept |= pays
        amounts = completed(amounts, keys, is_optional=is_terminal[rows.state])
        rows = rows._replace(numbers=rows.numbers | amounts.numbers).with_notes(amounts.notes)
    return rows.only(is_kept)


def _for_loops(amounts: Amounts, is_loop: Flags) -> tuple[Amounts, Flags]:
    """Return the amounts, and the added loops of terminal states that they name."""
    if "state" not in amounts.keys:
        numbers = {name: np.where(is_loop, 0.0, each) for name, each in amounts.numbers.items()}
        return amounts._replace(numbers=numbers), np.zeros_like(is_loop)
    is_named = ~np.isnan(list(amounts.numbers.values())).all(axis=0)
    return amounts, is_loop & is_named


def _model(
    rows: LongTable, names: Sequence[str], options: ModelOptions, reading: ReadOptions
) -> ModelArrays:
    """Assemble a long table. The first name is that of the reward or cost."""
    numbers = rows.numbers
    unit, *measures = names
    kept = [name for name in (*NOT_MEASURES, *measures) if name in numbers]
    outcomes = OutcomeTable(
        rows.states,
        rows.actions,
        state=rows.state,
        action=rows.action,
        next_state=rows.next_state,
        probability=numbers["probability"],
        reward=numbers[unit],
        ends=numbers["terminated"] != 0 if "terminated" in numbers else None,
        reward_std=numbers.get("reward_std"),
        rounding=numbers["rounding"],
        place=rows.place,
        extras={name: numbers[name] for name in kept},
    )
    if "step" in numbers:
        model = assemble_steps(outcomes, options)
    else:
        model = assemble(outcomes.draft(), options)
    if rows.by_hand and reading.get("spellings") != "keep":
        _refuse_misspelt_state(rows, model)
    return replace(model, notes=rows.notes + model.notes)


def _refuse_misspelt_state(rows: LongTable, model: ModelArrays) -> None:
    """Refuse a state that nothing enters, if it has the missing actions of one spelt nearly alike.

    A slip on all rows of an action passes every other check.
    """
    state = model.states.positions(rows.states)[rows.state]  # −1 if the model has left it out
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
                    f"{rows.place(np.flatnonzero(state == orphan))}: nothing leads to the state "
                    f"{text!r}, and {other!r} lacks its actions. Spell them alike, or pass "
                    "spellings='keep' if they are two states."
                )
