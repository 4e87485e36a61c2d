"""The long table: labels and numbers, with a row for each outcome, from one part or several."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tabrl._core.aliases import Label
from tabrl._core.arrays import AnyArray, Flags, Floats, Integers, offsets_of
from tabrl._core.labels import Labels, is_slip, text_of
from tabrl.errors import InputError
from tabrl.io.tables.codes import Codes, combine
from tabrl.io.tables.table import Table
from tabrl.model.build.columns import UNITS
from tabrl.model.build.extra_columns import (
    Meanings,
    Moves,
    holds_steps,
    refuse_extra_meanings,
    refuse_hidden_actions,
)
from tabrl.model.build.layouts import Part
from tabrl.model.checks import GUESSING_SLACK, SLACK, Place
from tabrl.model.data import EVERY_OTHER, NOT_MEASURES

ONLY_ACTION = "continue"  # that of a chain
FIRST_YEAR = 1000  # a step from here on is a date, unless earlier steps are there too
MOST_LABEL_PAIRS = 100_000  # compared for slips of the hand; a larger table was not typed
# What a column holds in the rows of a part that lacks it. The others must be in every part.
_ABSENT = {"terminated": 0.0, "reward_std": 0.0, "step": EVERY_OTHER}
_LOOP = {"probability": 1.0, **NOT_MEASURES}  # or else 0


class LongTable(NamedTuple):
    """All arrays are (rows,). ``numbers`` holds each numeric column, and ``rounding``."""

    states: Labels
    actions: Labels
    state: AnyArray
    action: AnyArray
    next_state: AnyArray
    numbers: dict[str, Floats]
    place: Place
    by_hand: bool
    notes: tuple[str, ...]

    @property
    def positions(self) -> dict[str, AnyArray]:
        return {"state": self.state, "action": self.action, "next_state": self.next_state}

    def with_notes(self, notes: tuple[str, ...]) -> LongTable:
        return self._replace(notes=self.notes + notes)

    def with_loops(self, states: Flags) -> LongTable:
        """Add rows by which each action stays put, to those of some states that have no rows."""
        lacks_rows = np.bincount(self.state, minlength=len(states)) == 0
        state, action = np.nonzero(np.outer(states & lacks_rows, np.ones(len(self.actions))))
        given = len(self.state)

        def place(rows: Integers) -> str:
            return self.place(rows) if rows.min() < given else "The amounts that are kept apart"

        return self._replace(
            state=np.append(self.state, state),
            action=np.append(self.action, action),
            next_state=np.append(self.next_state, state),
            numbers={
                name: np.append(column, np.full(len(state), _LOOP.get(name, 0.0)))
                for name, column in self.numbers.items()
            },
            place=place,
        )

    def only(self, kept: Flags) -> LongTable:
        """Return some of the rows."""
        rows = np.flatnonzero(kept)
        return self._replace(
            state=self.state[rows],
            action=self.action[rows],
            next_state=self.next_state[rows],
            numbers={name: column[rows] for name, column in self.numbers.items()},
            place=lambda some: self.place(rows[some]),
        )


def long_table(
    part: Part, measures: Sequence[str], declared: Meanings, normalize: bool
) -> LongTable:
    """Convert and check the cells of one part."""
    table = part.table
    _refuse_several_models(table)
    if all(unit in table and unit not in measures for unit in UNITS):
        raise InputError(
            f"{table.name} has both {table.header('reward')!r} and {table.header('cost')!r}. "
            "Combine them, ignore one, as in columns={'cost': None}, or name one in measures=."
        )
    states, (state, next_state) = table.labels("state", "next_state")
    if "action" in table:
        actions, (action,) = table.labels("action")
    else:
        actions = Labels([ONLY_ACTION if part.action is None else part.action])
        action = np.zeros(len(table), np.int32)

    numbers: dict[str, Floats] = {}
    notes = part.notes
    version = action  # with the state, it tells apart the sets of outcomes that each sum to 1
    if "step" in table and not holds_steps(table, state):
        table = table.with_column("step")
    if "step" in table:
        numbers["step"], notes_on_steps = _steps(table)
        notes += notes_on_steps
        _, version = combine([action, np.unique_inverse(numbers["step"])[1].astype(np.int32)])

    table, weights = _weights(table, state, version)
    numbers |= weights
    moves = Moves(state, version, next_state, numbers.get("count", numbers["probability"]))
    if part.action is None and "action" not in table and not table.is_declared("action"):
        refuse_hidden_actions(table, moves)
    refuse_extra_meanings(table, declared, moves)
    if "step" in table:
        _refuse_steps_as_above(table, moves, numbers["step"] == EVERY_OTHER)

    numbers |= _amounts(table, measures)
    notes += table.notes("the model")
    if normalize:
        notes += _notes_on_rescaling(table, moves)
    by_hand = table.cells.by_hand
    return LongTable(
        states, actions, state, action, next_state, numbers, table.where, by_hand, notes
    )


def _refuse_several_models(table: Table) -> None:
    if "idoutcome" not in table:
        return
    models = table.ids("idoutcome").max() + 1
    if models > 1:
        raise InputError(
            f"{table.name} holds {models:,} models, told apart by the column "
            f"{table.header('idoutcome')!r}. Keep the rows of one of them."
        )


def _require(table: Table, name: str, is_valid: Flags, wanted: str) -> None:
    if not is_valid.all():
        [column] = table.cells.columns[name]
        raise table.cells.fault(column, ~is_valid, f", where {wanted} is needed.")


def _steps(table: Table) -> tuple[Floats, tuple[str, ...]]:
    """Return (rows,) the steps from 0, and a note on how they were numbered."""
    step = table.numbers("step", blank=math.nan)
    is_blank = np.isnan(step)
    is_valid = is_blank | ((step >= 0) & (step == np.floor(step)) & (step < 2**31))
    _require(table, "step", is_valid, "a whole number from 0, or nothing for every other step,")
    first = int(np.nanmin(step))
    header = table.header("step")
    if first == 0:
        return np.where(is_blank, EVERY_OTHER, step), ()
    if not is_blank.any():  # nothing could hold before the first
        return step - first, (f"The first step of a horizon, 0, is {header} {first} of the table.",)
    if first >= FIRST_YEAR:
        raise InputError(
            f"{table.name}: the column {header!r} begins at {first}, but the rows without one may "
            "hold before that. Number the steps from 0."
        )
    note = f"The first step of a horizon is {header} 0, for which the rows without one hold."
    return np.where(is_blank, EVERY_OTHER, step), (note,)


def _refuse_steps_as_above(table: Table, moves: Moves, is_blank: Flags) -> None:
    """Refuse empty steps that seem to mean "as above", which rescaling would hide."""
    has_repeats = np.bincount(moves.outcome[is_blank]).max(initial=0) > 1
    if has_repeats and not moves.sum_to_one:
        raise InputError(
            f"{table.name}: rows with an empty {table.header('step')!r} hold at every other step, "
            "but they repeat one another. If they mean the step above, fill it in."
        )


def _weights(table: Table, state: Codes, version: Codes) -> tuple[Table, dict[str, Floats]]:
    """Return the columns probability, rounding and any count, and a table of those used."""
    numbers = {}
    if "probability" in table:
        probability, rounding = table.probabilities("probability", state, version, slack=SLACK)
        numbers = {"probability": probability, "rounding": rounding}
    if "count" not in table:
        return table, numbers
    if numbers and not table.is_declared("count") and not _can_be_read(table, "count"):
        return table.with_column("count"), numbers
    count = table.numbers("count")
    _require(table, "count", count >= 0, "a count of 0 or more")
    _, pair = combine([state, version])
    total = np.bincount(pair, count)[pair]
    share = np.divide(count, total, out=np.zeros(len(count)), where=total > 0)
    if not numbers:
        return table, {"probability": share, "rounding": np.full(len(count), SLACK), "count": count}
    if np.allclose(share, numbers["probability"], rtol=SLACK, atol=0):
        return table, numbers | {"count": count}
    return table.with_column("count"), numbers  # they are not what the probabilities came from


def _can_be_read(table: Table, name: str) -> bool:
    try:
        table.numbers(name)
    except InputError:
        return False
    return True


def _amounts(table: Table, measures: Sequence[str]) -> dict[str, Floats]:
    """Return the columns that say what an outcome brings."""
    own = [name for name in measures if name in table and name not in UNITS]
    numbers = {name: table.numbers(name) for name in own}
    for unit, worst in zip(UNITS, (-math.inf, math.inf)):
        if unit in table:
            numbers[unit] = table.numbers(unit, infinity=worst)
    if "terminated" in table:
        numbers["terminated"] = table.flags("terminated").astype(np.float64)
    if "reward_std" in table:
        numbers["reward_std"] = table.numbers("reward_std", blank=0)
    if "duration" in table and not table.blank("duration").all():
        numbers["duration"] = table.numbers("duration")
    return numbers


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


def joined(tables: Sequence[LongTable], spellings: str | None) -> LongTable:
    """Return the rows of some parts, each for another action, end to end."""
    if len(tables) == 1:
        return tables[0]
    offsets = offsets_of([len(table.state) for table in tables]).astype(np.int64)

    def place(rows: Integers) -> str:
        part = np.searchsorted(offsets, rows, "right") - 1
        return "; ".join(tables[i].place(rows[part == i] - offsets[i]) for i in np.unique(part))

    states, positions = _united_states(tables, spellings)
    names = dict.fromkeys(name for table in tables for name in table.numbers)
    return LongTable(
        states,
        Labels(table.actions[0] for table in tables),
        state=np.concatenate([own[table.state] for own, table in zip(positions, tables)]),
        action=np.repeat(np.arange(len(tables)), np.diff(offsets)),
        next_state=np.concatenate([own[table.next_state] for own, table in zip(positions, tables)]),
        numbers={
            name: np.concatenate([_column(table, name) for table in tables]) for name in names
        },
        place=place,
        by_hand=all(table.by_hand for table in tables),
        notes=tuple(dict.fromkeys(note for table in tables for note in table.notes)),
    )


def _column(table: LongTable, name: str) -> Floats:
    if name in table.numbers:
        return table.numbers[name]
    if name not in _ABSENT:
        raise InputError(
            f"The table of the action {table.actions[0]!r} has no column for {name}, which that of "
            "another action has. Give it to all of them, or to none."
        )
    return np.full(len(table.state), float(_ABSENT[name]))


def _united_states(
    tables: Sequence[LongTable], spellings: str | None
) -> tuple[Labels, list[Integers]]:
    """Return the states of all parts, and where among them each part's are."""
    united: list[Label] = []
    positions = []
    for table in tables:
        own = Labels(united).positions(table.states)
        unmatched = np.setdiff1d(np.arange(len(united)), own).tolist()
        is_typed = table.by_hand and len(unmatched) * len(own) <= MOST_LABEL_PAIRS
        for s in np.flatnonzero(own < 0):
            text = text_of(table.states[s])
            twins = unmatched if is_typed and spellings != "keep" else []
            twin = next((i for i in twins if _is_misspelt(text, text_of(united[i]))), None)
            if twin is None:
                own[s] = len(united)
                united.append(table.states[s])
            elif spellings == "merge" and text.casefold() == text_of(united[twin]).casefold():
                own[s] = twin
            else:
                raise InputError(
                    f"The table of the action {table.actions[0]!r} has the state {text!r}, but "
                    f"another has {united[twin]!r}. Spell them alike, or pass spellings='keep' if "
                    "they are two states."
                )
        positions.append(own)
    return Labels(united, tables[0].states.parts), positions


def _is_misspelt(text: str, other: str) -> bool:
    return text.casefold() == other.casefold() or is_slip(text, other)
