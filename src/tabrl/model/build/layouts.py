"""The layouts in which people keep transitions. Each becomes long tables, of a row per outcome.

A source has one part, or one for each action: the entries of a dict, or the sheets of a workbook.
A part is long already, or wide, with a column for each next state. A matrix is a wide table with
nothing beside it.
"""

import contextlib
import itertools
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from tabrl._core.aliases import Label, TableLike, UserInput
from tabrl._core.arrays import Flags, Floats
from tabrl._core.labels import text_of
from tabrl.errors import InputError, listing
from tabrl.io.tables.columns import ACTION, STATE, Column, MissingColumnsError, ReadOptions, Wanted
from tabrl.io.tables.crossed import LabelMatcher, WholeTable, is_number, melted
from tabrl.io.tables.reader import read_table, sheets_of, split_sheet
from tabrl.io.tables.table import Table
from tabrl.model.build.columns import UNITS
from tabrl.model.checks import GUESSING_SLACK, is_frame

LEADING_COLUMNS = 8  # among which the states of a wide table must be, margins included

_ZERO = r"^\s*0*[.,]?0*\s*%?\s*$"
_TOTAL = re.compile(r"\s*(row |column |grand )?(total|sum|check|σ)s?\s*", re.IGNORECASE)
_LAYOUTS = (
    " A wide table or a matrix has a column for each next state, headed by the state's name. For a "
    "record of what happened, with no probabilities, use MDP.from_log or `tabrl fit`."
)


class Part(NamedTuple):
    """A long table. ``action`` is that of all its rows, if a key or a sheet's name gives one."""

    table: Table
    action: Label | None = None
    notes: tuple[str, ...] = ()


class Wide(NamedTuple):
    """A table with a column for each next state, and the position of its column of states."""

    whole: WholeTable
    state: int


@dataclass(frozen=True)
class LayoutReader:
    """Reads transitions in any layout.

    Attributes:
        columns: Those of the long table.
        options: How to read a file.
        terminal: The states that are named as terminal. They may have a column and no row.
        normalize: Whether rows are rescaled, so that their sums show no fault.
    """

    columns: Sequence[Column]
    options: ReadOptions
    terminal: Sequence[Label] = ()
    normalize: bool = False

    def parts(self, source: TableLike, reserved: Callable[[], Sequence[str]]) -> list[Part]:
        """Return a source's long tables. The sheets that ``reserved`` lists hold none."""
        if holds_tables(source):
            return self._of_actions(source)
        try:
            return [Part(_long(source, self.columns, self.options))]
        except MissingColumnsError as error:
            failure = InputError(f"{error}{_LAYOUTS}")
        sheets = [] if self.options.get("sheet") else sheets_of(source)
        if len(sheets) > 1:
            sheets = [sheet for sheet in sheets if sheet not in reserved()]
        chosen: Sequence[str | None] = sheets or [self.options.get("sheet")]
        found = [self._find(source, self.options | {"sheet": sheet}) for sheet in chosen]
        parts = self._made_long([each for each in found if each is not None])
        if not parts:
            raise failure
        for sheet, table in zip(chosen, found):
            if table is None:
                _refuse_unread_matrix(source, self.options | {"sheet": sheet}, parts)
        if len(parts) == 1:
            return parts
        if any("action" in part.table for part in parts):
            names = listing(part.table.cells.sheet for part in parts)
            raise InputError(
                f"{source} has a model on several sheets: {names}. Choose one with sheet=."
            )
        return [part._replace(action=str(part.table.cells.sheet).strip()) for part in parts]

    def _of_actions(self, sources: Mapping[Label, TableLike]) -> list[Part]:
        found = []
        for action, source in sources.items():
            is_bare = isinstance(source, np.ndarray)
            table = None if is_bare else self._find(*split_sheet(source, self.options))
            if table is None:
                raise InputError(
                    f"The table of the action {action!r} is no matrix: it needs the states down "
                    "its first column and along its header. For numbers alone, use "
                    "MDP.from_arrays."
                )
            found.append(table)
        parts = []
        for (action, source), part in zip(sources.items(), self._made_long(found)):
            table = part.table
            if "action" in table:
                raise InputError(
                    f"{table.name} is given for the action {action!r}, but has actions of its own "
                    f"in the column {table.header('action')!r}. Pass columns={{'action': None}} to "
                    "ignore them."
                )
            if is_frame(source):
                named = replace(table.cells, source=f"The data frame of {action!r}")
                table = Table(named, table.wanted, table.options)
            parts.append(Part(table, action, part.notes))
        return parts

    def _find(self, source: TableLike, options: ReadOptions) -> Table | Wide | None:
        """Read one table that need have no actions, or return None if it has no transitions."""
        with contextlib.suppress(MissingColumnsError):
            return _long(source, _optional(self.columns, "action"), options)
        try:
            whole = WholeTable(source, _heads_states, options)
        except MissingColumnsError:  # it is empty
            return None
        state = _state_column(whole)
        return None if state is None else Wide(whole, state)

    def _made_long(self, found: Sequence[Table | Wide]) -> list[Part]:
        """Melt the wide tables. A state may have a column in one, and a row only in another."""
        rows = [each.whole.labels(each.state) for each in found if isinstance(each, Wide)]
        known = [*self.terminal, *itertools.chain.from_iterable(rows)]
        return [
            self._wide(*each, known) if isinstance(each, Wide) else Part(each) for each in found
        ]

    def _wide(self, whole: WholeTable, state: int, known: Sequence[Label]) -> Part:
        """Return the long table of one that has a column for each next state."""
        header = whole.header
        states = LabelMatcher([*known, *whole.labels(state)])  # its own spelling prevails
        across = states.among(header, (j for j in range(len(header)) if j != state))
        table = self._beside(whole, state, across)
        across |= self._columns_without_rows(whole, table, across)
        across = dict(sorted(across.items()))
        _refuse_repeats(whole, across)

        entries = whole.entries(across)
        shape = (len(table), len(across))
        is_zero = entries.str.contains(_ZERO) if _is_text(entries) else entries == 0
        kept = ~is_zero.fill_null(True).to_numpy().reshape(shape)
        is_empty = ~kept.any(axis=1)
        # A terminal state goes nowhere, but what it pays must not be lost with its row.
        pays = is_empty & self._is_paying_terminal(table)
        certain = "1" if _is_text(entries) else 1.0
        entries = entries.scatter(np.flatnonzero(pays) * len(across), certain)
        kept[pays, 0] = True

        long = melted(table, across, entries, kept, label="next_state", number="probability")
        _refuse_totals(long)
        _refuse_transposed(long, kept)
        is_dropped = is_empty & ~pays & ~table.blank("state")
        if not is_dropped.any():
            return Part(long)
        where = table.where(np.flatnonzero(is_dropped))
        note = f"Rows without any probability were left out, as actions that are illegal: {where}."
        return Part(long, notes=(note,))

    def _beside(self, whole: WholeTable, state: int, across: Mapping[int, Label]) -> Table:
        """Return the columns of a wide table that are not next states."""
        crossing = ("state", "next_state", "probability", "count")
        columns = [column for column in self.columns if column.name not in crossing]
        renamed = Wanted(self.columns, self.options.get("columns")).renamed
        own = {name: parts or None for name, parts in renamed.items() if name not in crossing}
        header = ["" if j in across else text for j, text in enumerate(whole.header)]
        header[state] = "state"
        places = Wanted([STATE, *_optional(columns, "action")], own).places(header, whole.name)
        return _filled_down(whole.table(self.columns, places | {"state": [state]}))

    def _columns_without_rows(
        self, whole: WholeTable, table: Table, across: Mapping[int, Label]
    ) -> dict[int, Label]:
        """Return the spare columns that complete the rows' sums, and so are next states too."""
        unused = set(table.unused(r"\S"))
        spare = {}
        for j, header in enumerate(whole.header):
            if header in unused and j not in across and not _TOTAL.fullmatch(header):
                numbers = _numbers_if_any(table, whole.entries([j]))
                if numbers is not None:
                    spare[j] = numbers
        if not spare:
            return {}
        known = _numbers_if_any(table, whole.entries(across))
        if known is None:
            return {}
        sums = known.reshape(len(table), -1).sum(axis=1)
        if _are_one(sums):
            return {}
        if _are_one(sums + sum(spare.values())):
            return {j: whole.header[j] for j in spare}
        if self.normalize:
            header = whole.header[min(spare)]
            raise InputError(
                f"{whole.name}: the column {header!r} holds numbers, but no row is for such a "
                f"state. If the episode ends there, pass terminal=[{header!r}]. Otherwise spell it "
                "as the rows do, name it in measures=, or remove it."
            )
        return {}

    def _is_paying_terminal(self, table: Table) -> Flags:
        units = [unit for unit in UNITS if unit in table]
        named = LabelMatcher(self.terminal).exact
        [states] = table.cells.columns["state"]
        is_named = np.array([text_of(label).strip() in named for label in states], np.bool_)
        return is_named & ~table.cells.blank_rows(units)


def holds_tables(source: UserInput) -> bool:
    """Whether a source is a dict of a table for each action, as opposed to a dict of columns."""
    if not isinstance(source, Mapping):
        return False
    return bool(source) and all(map(_is_table, source.values()))


def _is_table(item: object) -> bool:
    is_matrix = isinstance(item, np.ndarray) and item.ndim == 2 and len(item) == item.shape[1]
    return isinstance(item, str | os.PathLike) or is_frame(item) or is_matrix


def is_wide(source: TableLike, options: ReadOptions) -> bool:
    """Whether a table has a column for each next state."""
    return _state_column(WholeTable(source, _heads_states, options)) is not None


def _state_column(whole: WholeTable) -> int | None:
    """Return the first column whose labels head other columns."""
    for j in range(min(len(whole.header), LEADING_COLUMNS)):
        labels = whole.labels(j)
        if labels.dtype.is_nested():
            continue
        distinct = labels if labels.dtype == pl.Object else labels.unique()
        if _heads_labels(whole.header, j, LabelMatcher(distinct)):
            return j
    return None


def _long(source: TableLike, columns: Sequence[Column], options: ReadOptions) -> Table:
    return _filled_down(read_table(source, columns, **options))


def _filled_down(table: Table) -> Table:
    return table.filled_down(*(name for name in ("state", "action") if name in table))


def _optional(columns: Sequence[Column], name: str) -> list[Column]:
    return [replace(each, required=False) if each.name == name else each for each in columns]


def _heads_states(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether a row names state and action, or has for headers the labels in an early column."""
    if all(any(column.rank(text) is not None for text in row) for column in (STATE, ACTION)):
        return True
    for j in range(min(len(row), LEADING_COLUMNS)):
        labels = LabelMatcher(other[j] for other in below if len(other) > max(j, 1))
        if _heads_labels(row, j, labels):
            return True
    return False


def _heads_labels(row: Sequence[str], j: int, labels: LabelMatcher) -> bool:
    """Whether the labels in column ``j`` stand in a row too, as they do in a matrix's header.

    Half of them are enough, or most of the row. The rest may be slips, or notes under the table.
    """
    header = [text for k, text in enumerate(row) if text and k != j]
    has_stray_numbers = any(map(is_number, header)) and not any(map(is_number, labels.exact))
    if has_stray_numbers or is_number(row[j]) or row[j] in labels.exact:
        return False  # it is a row of data
    found = len(set(labels.among(header, range(len(header))).values()))
    fills_row = found > 1 and 2 * found > len(header)
    return fills_row or (found > 0 and 2 * found >= len(labels.exact))


def _refuse_unread_matrix(source: TableLike, options: ReadOptions, parts: Sequence[Part]) -> None:
    """Refuse a sheet that has most of the states along a row, lest an action go missing."""
    states = LabelMatcher(label for part in parts for label in part.table.cells.columns["state"][0])

    def has_states(row: Sequence[str], below: Sequence[Sequence[str]] = ()) -> bool:
        found = set(states.among(row, range(len(row))).values())
        return len(found) > 1 and 2 * len(found) > len(states.exact)

    with contextlib.suppress(MissingColumnsError):
        whole = WholeTable(source, has_states, options)
        if has_states(whole.header):
            raise InputError(
                f"{whole.name} has the states along a row, but is no matrix that can be read. If "
                "it is an action's, list the states down its first column too. Otherwise hide it, "
                "or name it in measures= or costs=."
            )


def _is_text(cells: pl.Series) -> bool:
    return cells.dtype == pl.String


def _numbers_if_any(table: Table, cells: pl.Series) -> Floats | None:
    """Return raw cells as numbers, or None if they are all empty or some are not numbers."""
    if cells.null_count() == len(cells):
        return None
    numbered = replace(table.cells, lines=range(len(cells)))
    try:
        return Table(numbered, table.wanted, table.options).numbers_in(cells, blank=0)
    except InputError:
        return None


def _are_one(sums: Floats) -> bool:
    """Whether the sums of probabilities are 1, but for those of empty rows."""
    return bool((abs(sums[sums != 0] - 1) <= GUESSING_SLACK).all())


def _refuse_repeats(whole: WholeTable, across: Mapping[int, Label]) -> None:
    seen = set()
    for label in across.values():
        if label in seen:
            raise InputError(
                f"{whole.name} has several columns for the state {label!r}. Give each matrix a "
                "sheet or a file of its own."
            )
        seen.add(label)


def _refuse_totals(long: Table) -> None:
    """Refuse a row of totals, which rescaling would take for one more state."""
    [states] = long.cells.columns["state"]
    if _is_text(states):
        is_total = states.str.contains(f"(?i)^{_TOTAL.pattern}$").fill_null(False)
        if is_total.any():
            raise long.cells.fault(states, is_total, ". Remove the row of totals.")


def _refuse_transposed(long: Table, kept: Flags) -> None:
    probability = _numbers_if_any(long, long.cells.columns["probability"][0])
    if probability is None or "action" in long:
        return
    row, column = np.nonzero(kept)
    if _are_one(np.bincount(column, probability)) and not _are_one(np.bincount(row, probability)):
        raise InputError(
            f"{long.name}: its columns sum to 1, and its rows do not. Transpose it, so that each "
            "row holds the moves from one state."
        )
