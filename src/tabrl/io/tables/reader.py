"""The one reader of models, policies and logs."""

import contextlib
import functools
import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import polars as pl

from tabrl._core.arrays import Flags, Floats
from tabrl._core.forks import claim_polars
from tabrl._core.labels import Labels
from tabrl._core.paths import ARCHIVE_SUFFIX, as_path
from tabrl._core.validation import check_choice
from tabrl.errors import Error, InputError, listing, suggestion
from tabrl.io.tables import frames
from tabrl.io.tables.cells import Cells
from tabrl.io.tables.codes import Codes, combine, encode
from tabrl.io.tables.columns import Column, ReadOptions, Wanted
from tabrl.io.tables.dates import holds_moments, read_moments
from tabrl.io.tables.delimited import read_delimited
from tabrl.io.tables.numbers import decimal_mark, read_flags, read_numbers, read_rounding

MOST_NAMED = 40  # unused columns
NUMERIC = ("number", "time")  # the kinds of column that may have a decimal mark


def read_table(source: Any, wanted: Sequence[Column], /, **options: Unpack[ReadOptions]) -> Table:
    """Find some columns in a file (CSV, TSV, xlsx, Parquet) or a frame, and skip its empty rows."""
    for name in options.keys() - ReadOptions.__annotations__:
        known = ReadOptions.__annotations__
        raise InputError(
            f"There is no option {name!r}.{suggestion(name, known)} Tables take {listing(known)}."
        )
    check_choice("decimal", options.get("decimal"), (".", ",", None))
    check_choice("spellings", options.get("spellings"), ("keep", "merge", None))
    cells = _read_cells(source, Wanted(wanted, options.get("columns")), options)
    blank = cells.blank_rows(list(cells.columns))
    return Table(cells, wanted, options).without(blank)


def columns_in(
    source: Any, wanted: Sequence[Column], **options: Unpack[ReadOptions]
) -> Collection[str]:
    """Return which of some columns a table has, reading little more than its header where the format allows."""
    return _read_cells(source, Wanted(wanted, options.get("columns"), rows=False), options).columns


def _read_cells(source: Any, wanted: Wanted, options: ReadOptions) -> Cells:
    claim_polars()
    is_file = isinstance(source, str | os.PathLike)
    with _parsing(source):
        cells = (
            _read_file(as_path(source), wanted, options)
            if is_file
            else frames.read_frame(source, wanted)
        )
    return replace(cells, read_column=_parsing(source)(cells.read_column))


@contextlib.contextmanager
def _parsing(source: Any) -> Iterator[None]:
    """Turn whatever a parser raises into an error that names its source."""
    is_file = isinstance(source, str | os.PathLike)
    try:
        yield
    except Error, KeyboardInterrupt, SystemExit, MemoryError:
        raise
    # The parsers are written in Rust, whose panics are not Exceptions.
    except BaseException as error:
        cause = (
            f"it is damaged, or is not what its name says ({error!s:.200})"
            if is_file
            else f"{error!s:.200}"
        )
        name = source if is_file else "the data frame"
        raise InputError(
            f"Cannot read {name}: {getattr(error, 'strerror', None) or cause}."
        ) from error


def _read_file(path: Path, wanted: Wanted, options: ReadOptions) -> Cells:
    suffix = path.suffix.lower()
    if path.is_dir():
        return frames.read_parquet(path, wanted)
    if not path.is_file():
        raise InputError(
            f"There is no file {path}.{suggestion(path.name, (p.name for p in path.parent.glob('*')))}"
        )
    if suffix == ARCHIVE_SUFFIX:
        raise InputError(f"{path} is not a table. Open it with tabrl.load.")
    if suffix in (".xls", ".xlsb", ".ods", ".numbers", ".gz", ".zip", ".json"):
        raise InputError(
            f"{path} is in a format that tabrl does not read. Save it as .xlsx, .csv or .parquet."
        )
    if suffix in (".xlsx", ".xlsm"):
        from tabrl.io.tables.workbook import read_workbook

        return read_workbook(path, wanted, options.get("sheet"))
    if options.get("sheet") is not None:
        raise InputError(
            f"{path} is not a workbook, so it has no sheet {options['sheet']!r}. Leave out sheet=."
        )
    if suffix in (".parquet", ".pq"):
        return frames.read_parquet(path, wanted)
    return read_delimited(path, wanted, options.get("encoding"))


class Table:
    """The columns that were found, converted on request. A fault in a cell names its line."""

    def __init__(self, cells: Cells, wanted: Sequence[Column], options: ReadOptions) -> None:
        self.cells, self.wanted, self.options = cells, wanted, options
        self.name, self.where = cells.source, cells.where

    def __len__(self) -> int:
        return len(self.cells.lines)

    def __contains__(self, name: str) -> bool:
        return name in self.cells.columns

    def header(self, name: str) -> str:
        """Return what the table itself calls a column."""
        return self.cells.columns[name][0].name

    def others(self, pattern: str = "") -> Iterator[pl.Series]:
        """Yield the raw cells of each unused column that is not empty, and whose header has a pattern."""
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
        return Table(replace(self.cells, columns=columns), self.wanted, self.options)

    def is_declared(self, name: str) -> bool:
        """Whether ``columns=`` says which header holds a column, or that none does."""
        return name in Wanted(self.wanted, self.options.get("columns")).renamed

    def notes(self, owner: str, expected: Collection[str] = ()) -> tuple[str, ...]:
        """Return a sentence that names the columns that were not used, other than the ``expected`` ones."""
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
                f"{self.name} has both {self.header(first)!r} and {self.header(second)!r}. Combine them, or ignore "
                f"one, as in columns={{{second!r}: None}}."
            )
        if first not in self and second not in self:
            raise InputError(
                f"{self.name} has no column for {first} or {second}. Add one, or say which it is, as in "
                f"columns={{{first!r}: 'Your header'}}."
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
        """Fill the empty cells of some nested columns from above, if each label is typed only once in its group."""
        if not (self.cells.by_hand and any(self.blank(name).any() for name in names)):
            return self
        columns, opens = dict(self.cells.columns), np.zeros(len(self), np.bool_)
        # Then they are one label.
        together = all((self.blank(name) == self.blank(names[0])).all() for name in names)
        for name in names:
            typed = ~self.blank(name)
            label = (
                part
                for each in (names if together else [name])
                for part in self.cells.columns[each]
            )
            parts = {str(j): part for j, part in enumerate(label)}
            if (
                not pl.DataFrame(parts | {"group": opens.cumsum()})
                .filter(typed)
                .is_duplicated()
                .any()
            ):
                above = np.maximum.accumulate(np.where(typed | opens, np.arange(len(self)), 0))
                columns[name] = [part.gather(above) for part in columns[name]]
            # The first row of a group inherits nothing, so the next column must be filled there.
            opens |= np.logical_or.reduce(
                [part.ne_missing(part.shift()).to_numpy() for part in columns[name]]
            )
        return Table(replace(self.cells, columns=columns), self.wanted, self.options)

    def labels(self, *names: str, blank: Collection[str] = ()) -> tuple[Labels, list[Codes]]:
        """Return the labels that some columns share, and each column's (rows,) positions among them.

        A label in several parts is a tuple. The columns named in ``blank`` may have empty cells, which give −1.
        """
        parts, rows, codes = self._encode(names, blank)
        values = [labels if isinstance(labels, list) else labels.to_list() for labels, _ in parts]
        if rows is None:
            return Labels(values[0]), codes
        combined = zip(
            *(map(v.__getitem__, part[rows].tolist()) for v, (_, part) in zip(values, parts))
        )
        return Labels(combined, (part.name for part in self.cells.columns[names[0]])), codes

    def ids(self, name: str) -> Codes:
        """(rows,) codes from 0 that tell a column's labels apart, without the labels."""
        table = self
        # Letter case may tell two ids apart, but the width of a digit does not.
        if self.cells.by_hand:
            parts = (part.str.normalize("NFKC") for part in self.cells.columns[name])
            table = self.with_column(name, *parts)
        return table._encode([name], (), spellings="keep")[2][0]

    def numbers(
        self, name: str, blank: float | None = None, infinity: float | None = None
    ) -> Floats:
        """(rows,) numbers, perhaps read-only, which are finite or else ``infinity``.

        An empty cell gives ``blank``, or is a fault by default.
        """
        return read_numbers(self.cells, self._plain(name), self._mark, blank, infinity)

    def numbers_in(self, column: pl.Series, blank: float | None = None) -> Floats:
        """(rows,) the numbers of some raw cells that were not wanted as numbers."""
        column = self._simple(column, "numbers")
        mark = self.options.get("decimal") or decimal_mark(self.cells, [*self._numeric, column])
        return read_numbers(self.cells, column, mark, blank, None)

    def holds_moments(self, name: str) -> bool:
        """Whether a column has dates, times or periods, as opposed to plain numbers."""
        first, *others = self.cells.columns[name]
        return bool(others) or holds_moments(first)

    def moments(self, name: str) -> Floats:
        """(rows,) numbers that put rows in order, from numbers or times, or from several in turn."""
        parts = [self.with_column(name, part)._moments(name) for part in self.cells.columns[name]]
        if len(parts) == 1:
            return parts[0]
        ranks = [np.unique(part, return_inverse=True)[1].astype(np.int32) for part in parts]
        return combine(ranks)[1].astype(np.float64)

    def _moments(self, name: str) -> Floats:
        [column] = self.cells.columns[name]
        return read_moments(self.cells, column) if holds_moments(column) else self.numbers(name)

    def probabilities(self, name: str, *groups: Codes, slack: float) -> tuple[Floats, Floats]:
        """Return (rows,) probabilities that should sum to 1 in each group of rows, and how far each may be rounded.

        That is half a unit of its last typed digit. Only the groups that miss 1 are looked at so closely.
        Computed numbers, as opposed to typed ones, may miss it by ``slack``.
        """
        p, (_, group) = self.numbers(name), combine(list(groups))
        unit = 100 if "%" in self.header(name) and p.max() > 2 else 1  # 85 under "Probability (%)"
        p, rounding = p / unit, np.zeros(len(p))
        if len(rows := np.flatnonzero((abs(np.bincount(group, p) - 1) > 1e-10)[group])):
            rounding[rows] = read_rounding(self._plain(name).gather(rows), self._mark) / unit
        if not self.cells.by_hand:
            np.maximum(rounding, (slack / np.bincount(group))[group], out=rounding)
        return p, rounding

    def flags(self, name: str) -> Flags:
        """(rows,) booleans. An empty cell is false."""
        return read_flags(self.cells, self._plain(name))

    def _plain(self, name: str) -> pl.Series:
        [column] = self.cells.columns[name]
        return self._simple(column, name)

    def _simple(self, column: pl.Series, name: str) -> pl.Series:
        if column.dtype.is_numeric() or column.dtype == pl.Boolean:
            return column
        if column.dtype not in (pl.String, pl.Categorical, pl.Enum, pl.Null):
            raise InputError(
                f"{self.name}: column {column.name!r} cannot give {name}: its type is {column.dtype}."
            )
        return column.cast(pl.String)

    @property
    def _numeric(self) -> list[pl.Series]:
        names = [
            column.name for column in self.wanted if column.kind in NUMERIC and column.name in self
        ]
        return [self._plain(name) for name in names if not self.holds_moments(name)]

    @functools.cached_property
    def _mark(self) -> str:
        return self.options.get("decimal") or decimal_mark(self.cells, self._numeric)

    def _encode(
        self, names: Sequence[str], blank: Collection[str], spellings: str | None = None
    ) -> tuple[list[tuple[Any, Codes]], Any, list[Codes]]:
        """Return each part's labels and codes, a row for each combination of several parts, and each column's codes."""
        columns = [self.cells.columns[name] for name in names]
        if len(set(map(len, columns))) > 1:
            raise InputError(
                f"columns= must build {' and '.join(names)} from the same number of columns."
            )
        parts = [
            encode(self.cells, list(part), spellings or self.options.get("spellings"))
            for part in zip(*columns)
        ]
        for k, (name, column) in enumerate(zip(names, columns)):
            empty = np.array([codes[k * len(self) : (k + 1) * len(self)] < 0 for _, codes in parts])
            empty &= ~empty.all(axis=0) if name in blank else True
            for part, faulty in zip(column, empty):
                if faulty.any():
                    raise self.cells.fault(
                        part, faulty, f". Every row needs its {name}. {self._blank_advice}"
                    )
        rows, codes = (
            combine([codes for _, codes in parts]) if len(parts) > 1 else (None, parts[0][1])
        )
        return parts, rows, np.split(codes, len(names))

    @property
    def _blank_advice(self) -> str:
        if self.cells.by_hand:
            return "Fill it in, or remove the row if it holds a total, units or a note."
        return "Note that pandas reads labels such as NA and None as missing, unless given keep_default_na=False."
