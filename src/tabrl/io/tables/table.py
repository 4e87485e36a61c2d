"""A table that has been read, whose columns become labels, numbers or flags on request."""

import functools
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from tabrl._core.aliases import Label
from tabrl._core.arrays import AnyArray, Flags, Floats
from tabrl._core.labels import Labels
from tabrl.errors import InputError, listing
from tabrl.io.tables.cells import TEXT_TYPES, Cells
from tabrl.io.tables.codes import Codes, combine, encode
from tabrl.io.tables.columns import Column, ReadOptions, Wanted
from tabrl.io.tables.dates import holds_moments, read_moments
from tabrl.io.tables.numbers import decimal_mark, read_flags, read_numbers, read_rounding

MOST_NAMED = 40  # unused columns, in a note
NUMERIC = ("number", "time")  # the kinds of column that may have a decimal mark
EXACT_SUM = 1e-10  # probabilities that miss 1 by less are off by floating-point rounding alone


class _Part(NamedTuple):
    """One part of the labels in some columns, which are laid end to end."""

    labels: pl.Series | list[Label]
    codes: Codes

    def label_list(self) -> list[Label]:
        return self.labels if isinstance(self.labels, list) else self.labels.to_list()


class Table:
    """The columns that were found, converted on request. A fault in a cell names its line."""

    def __init__(self, cells: Cells, wanted: Sequence[Column], options: ReadOptions) -> None:
        self.cells = cells
        self.wanted = wanted
        self.options = options
        self.name = cells.source
        self.where = cells.where

    def __len__(self) -> int:
        return len(self.cells.lines)

    def __contains__(self, name: str) -> bool:
        return name in self.cells.columns

    def header(self, name: str) -> str:
        """Return what the table itself calls a column."""
        return self.cells.columns[name][0].name

    def others(self, pattern: str = "") -> Iterator[pl.Series]:
        """Yield the raw cells of each unused column, unless empty, whose header has a pattern."""
        unused = set(self.unused(pattern))
        for j, header in enumerate(self.cells.header):
            if header in unused:
                column = self.cells.read_column(j)
                if not self.cells.is_blank(column).all():
                    yield column

    def unused(self, pattern: str = "") -> list[str]:
        """Return the headers that were not wanted, and in which a pattern occurs."""
        used = {part.name for parts in self.cells.columns.values() for part in parts}
        used |= {name.rpartition("[")[0] for name in used if name.rfind("[") > 0}  # a split list
        return [name for name in self.cells.header if name not in used and re.search(pattern, name)]

    def with_column(self, name: str, *parts: pl.Series) -> Table:
        """Return the table with other cells for a wanted column or, given none, without it."""
        columns = {**self.cells.columns, name: list(parts)}
        columns = {name: parts for name, parts in columns.items() if parts}
        return self._with_columns(columns)

    def _with_columns(self, columns: dict[str, list[pl.Series]]) -> Table:
        return Table(replace(self.cells, columns=columns), self.wanted, self.options)

    def is_declared(self, name: str) -> bool:
        """Whether ``columns=`` says which header holds a column, or that none does."""
        return name in Wanted(self.wanted, self.options.get("columns")).renamed

    def notes(self, owner: str, expected: Collection[str] = ()) -> tuple[str, ...]:
        """Return a sentence that names the unused columns, other than the ``expected`` ones."""
        names = [f"{name:.60}" for name in self.unused(r"\S") if name not in expected]
        shown = [listing(names, MOST_NAMED)] if names else []
        unnamed = sum(1 for _ in self.others(r"^\s*$"))
        if unnamed:
            shown.append(f"{unnamed:,} without a header")
        if not shown:
            return ()
        return (f"Columns of {owner} that were not used: {' and '.join(shown)}.",)

    def one_of(self, first: str, second: str) -> str:
        """Return which of two columns the table has. It must have just one."""
        if first in self and second in self:
            raise InputError(
                f"{self.name} has both {self.header(first)!r} and {self.header(second)!r}. "
                f"Combine them, or ignore one, as in columns={{{second!r}: None}}."
            )
        if first not in self and second not in self:
            raise InputError(
                f"{self.name} has no column for {first} or {second}. Add one, or say which it is, "
                f"as in columns={{{first!r}: 'Your header'}}."
            )
        return first if first in self else second

    def blank(self, name: str) -> Flags:
        """(rows,) whether a column's cell is empty."""
        return self.cells.blank_rows([name])

    def without(self, rows: Flags) -> Table:
        """Return the table without the rows that a mask marks. Some must be left."""
        if rows.all():
            raise InputError(f"{self.name} has a header but no rows of data.")
        return Table(self.cells.keep(~rows), self.wanted, self.options)

    def filled_down(self, *names: str) -> Table:
        """Fill the empty cells of some nested columns from above, as a reader of the sheet would.

        A column is filled only if each label is typed just once in its group of rows.
        """
        if not self.cells.by_hand:
            return self
        blanks = [self.blank(name) for name in names]
        if not any(blank.any() for blank in blanks):
            return self
        # Columns that are empty in the same rows are typed as one label.
        typed_together = all((blank == blanks[0]).all() for blank in blanks)
        all_parts = [part for name in names for part in self.cells.columns[name]]
        columns = dict(self.cells.columns)
        opens_group = np.zeros(len(self), np.bool_)
        for name, blank in zip(names, blanks):
            label = all_parts if typed_together else columns[name]
            if _is_typed_once(label, ~blank, group=opens_group.cumsum()):
                # The first row of a group inherits nothing.
                own_rows = np.where(~blank | opens_group, np.arange(len(self)), 0)
                source_rows = np.maximum.accumulate(own_rows)
                columns[name] = [part.gather(source_rows) for part in columns[name]]
            for part in columns[name]:
                opens_group |= part.ne_missing(part.shift()).to_numpy()
        return self._with_columns(columns)

    def labels(self, *names: str, blank: Collection[str] = ()) -> tuple[Labels, list[Codes]]:
        """Return the labels that some columns share, and each column's (rows,) positions in them.

        A label in several parts is a tuple. The columns named in ``blank`` may have empty cells,
        which give −1.
        """
        parts = self._encode(names, blank, self.options.get("spellings"))
        if len(parts) == 1:
            [part] = parts
            return Labels(part.label_list()), np.split(part.codes, len(names))
        examples, codes = combine([part.codes for part in parts])
        values = [
            map(part.label_list().__getitem__, part.codes[examples].tolist()) for part in parts
        ]
        headers = [column.name for column in self.cells.columns[names[0]]]
        return Labels(zip(*values), headers), np.split(codes, len(names))

    def ids(self, name: str, spellings: str = "keep") -> Codes:
        """(rows,) codes from 0 that tell a column's labels apart, without the labels."""
        table = self
        # Letter case may tell two ids apart, but the width of a digit does not.
        if self.cells.by_hand:
            narrow = (part.str.normalize("NFKC") for part in self.cells.columns[name])
            table = self.with_column(name, *narrow)
        parts = table._encode([name], blank=(), spellings=spellings)
        if len(parts) == 1:
            return parts[0].codes
        _, codes = combine([part.codes for part in parts])
        return codes

    def numbers(
        self, name: str, blank: float | None = None, infinity: float | None = None
    ) -> Floats:
        """(rows,) numbers, perhaps read-only, which are finite or else ``infinity``.

        An empty cell gives ``blank``, or is a fault by default.
        """
        return read_numbers(self.cells, self._scalars(name), self._mark, blank, infinity)

    def numbers_in(self, column: pl.Series, blank: float | None = None) -> Floats:
        """(rows,) the numbers of some raw cells that were not wanted as numbers."""
        column = self._as_scalars(column, "numbers")
        mark = self.options.get("decimal") or decimal_mark(self.cells, [*self._numeric, column])
        return read_numbers(self.cells, column, mark, blank, infinity=None)

    def holds_moments(self, name: str) -> bool:
        """Whether a column has dates, times or periods, as opposed to plain numbers."""
        first, *others = self.cells.columns[name]
        return bool(others) or holds_moments(first)

    def moments(self, name: str) -> Floats:
        """(rows,) numbers that put rows in order: from numbers, times, or several in turn."""
        parts = [self.with_column(name, part)._moments(name) for part in self.cells.columns[name]]
        if len(parts) == 1:
            return parts[0]
        ranks = [np.unique_inverse(part).inverse_indices.astype(np.int32) for part in parts]
        _, order = combine(ranks)
        return order.astype(np.float64)

    def _moments(self, name: str) -> Floats:
        [column] = self.cells.columns[name]
        return read_moments(self.cells, column) if holds_moments(column) else self.numbers(name)

    def probabilities(self, name: str, *groups: Codes, slack: float) -> tuple[Floats, Floats]:
        """Read probabilities that should sum to 1 in each group of rows.

        Args:
            name: Their column.
            *groups: (rows,) codes, whose combinations are the groups.
            slack: How far a group of computed numbers, as opposed to typed ones, may miss 1.

        Returns:
            (rows,) the probabilities, and how far each may have been rounded. That is half a unit
            of its last digit, which is looked up only in the groups that miss 1.
        """
        numbers = self.numbers(name)
        in_percent = "%" in self.header(name) and numbers.max() > 2  # 85 under "Probability (%)"
        unit = 100 if in_percent else 1
        probability = numbers / unit

        _, group = combine(list(groups))
        misses_one = abs(np.bincount(group, probability) - 1) > EXACT_SUM
        rows = np.flatnonzero(misses_one[group])
        rounding = np.zeros(len(probability))
        if len(rows):
            rounding[rows] = read_rounding(self._scalars(name).gather(rows), self._mark) / unit
        if not self.cells.by_hand:
            slack_per_row = slack / np.bincount(group)
            np.maximum(rounding, slack_per_row[group], out=rounding)
        return probability, rounding

    def flags(self, name: str) -> Flags:
        """(rows,) booleans. An empty cell is false."""
        return read_flags(self.cells, self._scalars(name))

    def _scalars(self, name: str) -> pl.Series:
        [column] = self.cells.columns[name]
        return self._as_scalars(column, name)

    def _as_scalars(self, column: pl.Series, purpose: str) -> pl.Series:
        """Return a column of numbers, booleans or plain text, and refuse any other."""
        if column.dtype.is_numeric() or column.dtype == pl.Boolean:
            return column
        if column.dtype not in (*TEXT_TYPES, pl.Null):
            raise InputError(
                f"{self.name}: column {column.name!r} cannot give {purpose}: its type is "
                f"{column.dtype}."
            )
        return column.cast(pl.String)

    @property
    def _numeric(self) -> list[pl.Series]:
        """The wanted columns that may show the decimal mark."""
        names = [column.name for column in self.wanted if column.kind in NUMERIC]
        present = [name for name in names if name in self and not self.holds_moments(name)]
        return list(map(self._scalars, present))

    @functools.cached_property
    def _mark(self) -> str:
        return self.options.get("decimal") or decimal_mark(self.cells, self._numeric)

    def _encode(
        self, names: Sequence[str], blank: Collection[str], spellings: str | None
    ) -> list[_Part]:
        """Encode each part of the labels that some columns share, and refuse empty cells."""
        columns = [self.cells.columns[name] for name in names]
        if len(set(map(len, columns))) > 1:
            raise InputError(
                f"columns= must build {' and '.join(names)} from the same number of columns."
            )
        parts = [_Part._make(encode(self.cells, list(raw), spellings)) for raw in zip(*columns)]
        for k, name in enumerate(names):
            own_rows = slice(k * len(self), (k + 1) * len(self))
            empty = np.array([part.codes[own_rows] < 0 for part in parts])  # (parts, rows)
            if name in blank:  # the whole label may be missing, but not some of its parts
                empty &= ~empty.all(axis=0)
            for raw, faulty in zip(self.cells.columns[name], empty):
                if faulty.any():
                    problem = f". Every row needs its {name}. {self._blank_advice}"
                    raise self.cells.fault(raw, faulty, problem)
        return parts

    @property
    def _blank_advice(self) -> str:
        if self.cells.by_hand:
            return "Fill it in, or remove the row if it holds a total, units or a note."
        return (
            "Note that pandas reads labels such as NA and None as missing, unless given "
            "keep_default_na=False."
        )


def _is_typed_once(label: list[pl.Series], is_typed: Flags, group: AnyArray) -> bool:
    """Whether no label, given by its parts, is typed twice in one group of rows."""
    parts = {str(j): part for j, part in enumerate(label)}
    typed = pl.DataFrame(parts | {"group": group}).filter(is_typed)
    return not typed.is_duplicated().any()
