"""Rewards, costs, measures and durations that are kept apart from the transitions.

Such a table is read by its contents. Its first columns hold states, actions or next states, and the
numbers stand in one column, or in a column for each action or each state.
"""

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from tabrl._core.aliases import Label, TableLike, UserInput
from tabrl._core.arrays import AnyArray, Floats, Integers
from tabrl._core.labels import Labels, text_of
from tabrl._core.validation import check_number
from tabrl.errors import InputError, listing, suggestion
from tabrl.io.tables.columns import (
    ACTION,
    COST,
    NEXT_STATE,
    REWARD,
    STATE,
    Column,
    Places,
    ReadOptions,
)
from tabrl.io.tables.crossed import LabelMatcher, WholeTable, is_number, melted
from tabrl.io.tables.reader import read_table, split_sheet
from tabrl.io.tables.table import Table
from tabrl.model.build.columns import STEP
from tabrl.model.build.extra_columns import Meanings, refuse_undeclared_durations

KEYS = (replace(STATE, required=False), replace(ACTION, required=False), NEXT_STATE)
_KNOWN = {"reward": REWARD, "cost": COST}


class Keys(NamedTuple):
    """What the rows of a model or a log are about."""

    states: Labels
    actions: Labels
    positions: Mapping[str, AnyArray]  # (rows,) among the labels, for each of KEYS that they have

    def labels(self, key: str) -> Labels:
        return self.actions if key == "action" else self.states

    def name(self, keys: Sequence[str], row: int) -> str:
        """Name a row by some of its keys, as in "state 'worn', action 'run'"."""
        return ", ".join(f"{key} {self.labels(key)[self.positions[key][row]]!r}" for key in keys)


class Amounts(NamedTuple):
    """The numbers that a source gives the rows, with NaN for a row that it leaves out."""

    numbers: dict[str, Floats]  # (rows,) by name
    keys: tuple[str, ...] = ()  # on which they depend
    source: str = ""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class AmountReader:
    """Reads one amount for some rows.

    Attributes:
        rows: The rows.
        name: That of the amount: "reward", "cost", or a measure's.
        options: How to read a file.
        beside: The names of further amounts, to read if the table has columns for them.
        meanings: What the user declared of steps and durations.
        shows_all: Whether the rows show every state and action, as a log's need not.
    """

    rows: Keys
    name: str
    options: ReadOptions
    beside: Sequence[str] = ()
    meanings: Meanings | None = None
    shows_all: bool = True

    def read(self, source: UserInput) -> Amounts:
        """Read a number, a table, or a dict of either by action or of numbers by state."""
        if isinstance(source, numbers.Real):
            amount = check_number(f"The {self.name}", source)
            return Amounts({self.name: np.full(len(self.rows.positions["state"]), amount)})
        if isinstance(source, Mapping) and not self._holds_columns(source):
            return self._by_label(source)
        table, notes = self._table(source)
        return self._joined(table, notes)

    @property
    def _columns(self) -> list[Column]:
        names = [self.name, *self.beside]
        return [*KEYS, *(_KNOWN.get(name, Column(name, "number")) for name in names)]

    @property
    def _worst(self) -> float | None:
        return {"cost": math.inf, "reward": -math.inf}.get(self.name)

    def _holds_columns(self, given: Mapping[Label, UserInput]) -> bool:
        """Whether a dict is a table, as opposed to having labels for keys."""
        has_lists = any(np.ndim(each) == 1 for each in given.values())
        return has_lists and not all(map(self._is_label, given))

    def _by_label(self, given: Mapping[Label, UserInput]) -> Amounts:
        fitting = [
            key
            for key in ("action", "state")
            if all(map(self.rows.labels(key).__contains__, given))
        ]
        if len(fitting) != 1:
            raise InputError(
                f"The keys of the {self.name}s, {listing(given)}, must be either all actions or "
                f"all states, and not both. The actions are {listing(self.rows.actions)}. A table "
                "can say more."
            )
        [key] = fitting
        merged = np.full(len(self.rows.positions[key]), np.nan)
        keys = {key}
        notes: tuple[str, ...] = ()
        for label, source in given.items():
            own = self.rows.positions[key] == self.rows.labels(key).find(label)
            rows = {name: positions[own] for name, positions in self.rows.positions.items()}
            part = replace(self, rows=self.rows._replace(positions=rows), beside=()).read(source)
            merged[own] = part.numbers[self.name]
            keys.update(part.keys)
            notes += part.notes
        ordered = tuple(column.name for column in KEYS if column.name in keys)
        return Amounts({self.name: merged}, ordered, f"The dict of {self.name}s", notes)

    def _table(self, source: TableLike) -> tuple[Table, tuple[str, ...]]:
        """Return the source as a long table, and notes on how it was read."""
        source, options = split_sheet(source, self.options)
        whole = WholeTable(source, self._is_header, options)
        header = whole.header
        if any(STEP.rank(text) is not None for text in header):
            raise InputError(
                f"{whole.name} has a column for the step, which only the table of transitions can "
                f"have. Put the {self.name}s in that table."
            )
        if whole.cells.by_hand and self._is_data(header):
            names = self._names_by_order(header, whole.name)
            table = read_table(source, self._columns, **options | {"columns": names})
            columns = listing(filter(None, names))
            return table, (f"{whole.name} has no header. Its columns were read as {columns}.",)

        places = self._key_places(whole)
        taken = {j for positions in places.values() for j in positions}
        free = [j for j in range(len(header)) if j not in taken and header[j]]
        key, across = self._across(whole, places, free)
        named = self._named_amounts(whole, [j for j in free if j not in across])
        if across:
            named.pop(self.name, None)
            return self._melted(whole, places | named, key, across), ()
        places |= named
        if self.name not in places:
            places[self.name] = [
                self._only_column(whole, [j for j in free if [j] not in named.values()])
            ]
        return self._filled_down(whole.table(self._columns, places)), ()

    def _is_label(self, cell: Label) -> bool:
        return cell in self.rows.states or cell in self.rows.actions

    def _is_header(self, row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
        """Whether a row is the first of the table. A title has one cell, and no label under it."""
        filled = [text for text in row if text]
        if len(filled) < 2 and not (filled and len(row) > 1 and not row[0]):
            return False
        names_key = any(key.rank(text) is not None for key in KEYS for text in filled)
        if names_key or any(map(self._is_label, filled)):
            return True
        alike = next((other for other in below if len(other) == len(row)), ())
        return any(map(self._is_label, alike)) and any(map(is_number, alike))

    def _is_data(self, row: Sequence[str]) -> bool:
        """Whether the first row has a state and then an amount, so that it is no header."""
        *labels, last = [text for text in row if text] or [""]
        starts_with_state = bool(labels) and labels[0] in self.rows.states
        names_key = any(key.rank(text) is not None for key in self._columns for text in row[1:])
        return starts_with_state and (is_number(last) or not (names_key or self._is_label(last)))

    def _names_by_order(self, row: Sequence[str], source: str) -> list[str | None]:
        filled = [text for text in row if text]
        keys = ["state", "action", "next_state"]
        if len(filled) == 3 and filled[1] not in self.rows.actions:
            keys.remove("action")
        keys = keys[: len(filled) - 1]
        fits = all(text in self.rows.labels(key) for key, text in zip(keys, filled))
        if len(filled) > len(keys) + 1 or not fits:
            raise InputError(
                f"{source} has no header. Add one, or give each row a state, perhaps an action "
                f"and a next state, and then one {self.name}."
            )
        names = iter([*keys, self.name])
        return [next(names) if text else None for text in row]

    def _key_places(self, whole: WholeTable) -> Places:
        """Find the columns of labels: by their headers, or else by their contents."""
        places: Places = {}
        for j, header in enumerate(whole.header):
            column = whole.labels(j)
            if column.dtype.is_nested() or whole.cells.is_blank(column).all():
                continue
            cells = {text_of(cell).strip() for cell in column if cell is not None} - {""}
            left = [key for key in KEYS if key.name not in places]
            named = [key.name for key in left if key.rank(header) is not None]
            holding = [key.name for key in left if self._holds(key.name, cells)]
            if self._is_label(header) and places:  # the first of the columns of numbers
                named = [key for key in named if key in holding]
                holding = []
            if "state" not in places and "next_state" in holding:
                holding.remove("next_state")
            are_numbers = all(map(is_number, cells))
            if not named and are_numbers and (places or len(holding) > 1):
                if places:
                    continue
                raise InputError(
                    f"{whole.name}: its first column may hold states or actions. Head it 'state' "
                    "or 'action'."
                )
            is_misnamed = bool(holding) and not are_numbers and not set(named) & set(holding)
            found = holding if is_misnamed or not named else named
            if found:
                places[found[0]] = [j]
        return places

    def _holds(self, key: str, cells: set[str]) -> bool:
        """Whether most cells are labels of a key. The rest are then reported as slips."""
        known = LabelMatcher(self.rows.labels(key))
        return 2 * sum(known.find(text) is not None for text in cells) > len(cells)

    def _across(
        self, whole: WholeTable, places: Places, free: Sequence[int]
    ) -> tuple[str, dict[int, Label]]:
        """Return the key for whose labels the free columns stand, and those labels by position."""
        state_key = "next_state" if "state" in places else "state"
        readings = {
            key: LabelMatcher(self.rows.labels(key)).among(whole.header, free)
            for key in ("action", state_key)
            if key not in places
        }
        readings = {key: across for key, across in readings.items() if across}
        if len(readings) > 1:
            readings = {
                key: across
                for key, across in readings.items()
                if len(across) == len(free) == len(self.rows.labels(key))
            }
            if len(readings) != 1:
                raise InputError(
                    f"{whole.name}: its headers may be actions or states. Give each {self.name} a "
                    f"row, under the headers state, action or next_state, and {self.name}."
                )
        return next(iter(readings.items()), ("", {}))

    def _melted(
        self, whole: WholeTable, places: Places, key: str, across: Mapping[int, Label]
    ) -> Table:
        table = self._filled_down(whole.table(self._columns, places))
        entries = whole.entries(across)
        kept = entries.is_not_null().to_numpy().reshape(len(table), len(across))
        long = melted(table, across, entries, kept, label=key, number=self.name)
        for column in long.others(r"\S"):
            texts = [str(cell) for cell in column if cell is not None and str(cell).strip()]
            if self.shows_all and all(map(is_number, texts)):
                known = self.rows.labels(key)
                raise InputError(
                    f"{whole.name}: the column {column.name!r} holds numbers, but the transitions "
                    f"have no such {key.removeprefix('next_')}, only {listing(known)}."
                    f"{suggestion(column.name, known)} Add its transitions, or remove the column."
                )
        return long

    def _named_amounts(self, whole: WholeTable, free: Sequence[int]) -> Places:
        """Find the amounts that have a header of their own."""
        places: Places = {}
        for column in self._columns[len(KEYS) :]:
            named = [j for j in free if column.rank(whole.header[j]) is not None]
            if len(named) == 1:
                places[column.name] = named
        return places

    def _only_column(self, whole: WholeTable, left: Sequence[int]) -> int:
        """Return the one column that is left for the amount, unless its header says otherwise."""
        if len(left) != 1:
            raise InputError(
                f"{whole.name} has no one column for the {self.name}. Its columns are "
                f"{listing(filter(None, whole.header), 20)}. Head one {self.name!r}, or give each "
                f"action a column: {listing(self.rows.actions)}."
            )
        header = whole.header[left[0]]
        for unit, column in _KNOWN.items():
            if self.name in _KNOWN and column.rank(header) is not None:
                raise InputError(
                    f"{whole.name} is given for the {self.name}s, but its column is {header!r}. "
                    f"Give it as {unit}s=, or rename the column."
                )
        return left[0]

    def _filled_down(self, table: Table) -> Table:
        keys = [key.name for key in KEYS if key.name in table]
        return table.filled_down(*keys[:-1]) if len(keys) > 1 else table

    def _joined(self, table: Table, notes: tuple[str, ...]) -> Amounts:
        """Look each row up in a long table."""
        names = [name for name in (self.name, *self.beside) if name in table]
        table = table.without(table.cells.blank_rows(names))
        refuse_undeclared_durations(table, self.meanings or {})
        keys = tuple(key.name for key in KEYS if key.name in table)
        if not keys or not set(keys) <= set(self.rows.positions):
            raise InputError(
                f"{table.name} must give the {self.name}s by {' or '.join(self.rows.positions)}. "
                f"The states are {listing(self.rows.states)}."
            )
        if not self.shows_all:
            is_unseen = [self._positions(table, key) < 0 for key in keys]
            table = table.without(np.logical_or.reduce(is_unseen))
        sizes = [len(self.rows.labels(key)) for key in keys]
        own = np.ravel_multi_index([self._positions(table, key) for key in keys], sizes)
        wanted = np.ravel_multi_index([self.rows.positions[key] for key in keys], sizes)
        distinct, first, repeated = np.unique(own, return_index=True, return_inverse=True)
        place = np.searchsorted(distinct, wanted).clip(max=len(distinct) - 1)
        is_given = distinct[place] == wanted

        found = {}
        for name in names:
            amounts = table.numbers(name, infinity=self._worst if name == self.name else None)
            clashes = np.flatnonzero(amounts != amounts[first][repeated])
            if len(clashes):
                where = table.where([first[repeated[clashes[0]]], clashes[0]])
                raise InputError(
                    f"{where}: two {name}s are given for the same {' and '.join(keys)}. Keep one."
                )
            found[name] = np.where(is_given, amounts[first][place], np.nan)
        notes += table.notes(f"the {self.name}s")
        return Amounts(found, keys, table.name, notes)

    def _positions(self, table: Table, key: str) -> Integers:
        """Return (rows,) each label's position among those of the transitions."""
        known = self.rows.labels(key)
        labels, (codes,) = table.labels(key)
        positions = known.positions(labels)
        if self.options.get("spellings") == "merge":
            matcher = LabelMatcher(known)
            positions = np.array([known.find(matcher.find(text_of(each))) for each in labels])
        is_unknown = positions[codes] < 0
        if self.shows_all and is_unknown.any():
            hint = suggestion(labels[codes[is_unknown.argmax()]], known)
            problem = f", but the transitions have no such {key.removeprefix('next_')}.{hint}"
            raise table.cells.fault(table.cells.columns[key][0], is_unknown, problem)
        return positions[codes]


def given_unit(rewards: UserInput, costs: UserInput) -> tuple[str | None, UserInput]:
    """Return which of ``rewards=`` and ``costs=`` is given, if either, and what it is."""
    if rewards is not None and costs is not None:
        raise InputError("Give rewards= or costs=, not both. Combine them, or make one a measure.")
    if rewards is not None:
        return "reward", rewards
    return (None, None) if costs is None else ("cost", costs)


def with_amount(
    table: Table, rewards: UserInput, costs: UserInput
) -> tuple[Table, tuple[str, ...]]:
    """Return a log's table with the rewards or costs that were kept apart, and notes on them."""
    unit, source = given_unit(rewards, costs)
    if unit is None:
        return table, ()
    for own in _KNOWN:
        if own in table:
            raise InputError(
                f"{table.name} has the column {table.header(own)!r}, and {unit}s= is given too. "
                f"Leave that out, or ignore the column with columns={{{own!r}: None}}."
            )
    acts = ~table.blank("action")
    steps = table.without(~acts)
    names = ["state"]
    if "next_state" in table and not steps.blank("next_state").any():
        names.append("next_state")
    states, codes = steps.labels(*names)
    actions, (action,) = steps.labels("action")
    keys = Keys(states, actions, dict(zip(names, codes)) | {"action": action})
    reading = table.options | {"columns": None, "sheet": None}
    amounts = AmountReader(keys, unit, reading, shows_all=False).read(source)
    amounts = completed(amounts, keys, is_optional=np.zeros(len(steps), np.bool_))
    column = np.full(len(table), np.nan)
    column[acts] = amounts.numbers[unit]
    return table.with_column(unit, pl.Series(unit, column)), amounts.notes


def completed(amounts: Amounts, rows: Keys, is_optional: AnyArray) -> Amounts:
    """Put 0 where an amount may be left out, and refuse any other gap.

    It may be left out of the rows that ``is_optional`` marks, and out of a table by next state,
    which commonly lists only the moves that pay.
    """
    notes = amounts.notes
    for name, numbers_given in amounts.numbers.items():
        lacking = np.flatnonzero(np.isnan(numbers_given) & ~is_optional)
        if not len(lacking):
            continue
        example = rows.name(amounts.keys, lacking[0])
        if "next_state" not in amounts.keys or name == "duration":
            raise InputError(
                f"{amounts.source} has no {name} for {example}. Add it, even if it is 0."
            )
        notes += (
            f"{amounts.source} has no {name} for {len(lacking):,} of the moves, such as {example}. "
            "They count as 0.",
        )
    filled = {name: np.where(np.isnan(each), 0.0, each) for name, each in amounts.numbers.items()}
    return amounts._replace(numbers=filled, notes=notes)
