"""The raw cells of the wanted columns, whatever held them, with the place of each row."""

import decimal
import math
import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from tabrl._core.arrays import Flags, Integers
from tabrl.errors import InputError, listing

TEXT_TYPES = (pl.String, pl.Categorical, pl.Enum)

CROSSED = "(cells)"  # the name of a column that was gathered from under the headers of a matrix

type Mask = Flags | pl.Series  # (rows,)


@dataclass(frozen=True)
class Cells:
    """What every reader returns.

    Attributes:
        source: How messages name the table.
        header: The names of all columns, wanted or not.
        columns: The parts of each wanted column, each named by its header. Only a label or a time
            can have several.
        lines: (rows,) the number by which the user knows each row.
        read_column: Gives any column by its position, on demand.
        unit: What messages call a row.
        by_hand: Whether it is from a text file or a workbook, where spaces and spelling may stray.
        separator: That of a text file.
        sheet: That of a workbook.
        across: The wanted column that holds the owner's header for each cell of a ``CROSSED`` one.
    """

    source: str
    header: Sequence[str]
    columns: dict[str, list[pl.Series]]
    lines: range | Integers
    read_column: Callable[[int], pl.Series]
    unit: str = "row"
    by_hand: bool = False
    separator: str | None = None
    sheet: str | None = None
    across: str | None = None

    def where(self, rows: ArrayLike) -> str:
        """Name one or more rows, as in "model.csv, lines 4, 5"."""
        lines = np.unique(np.asarray(self.lines)[np.asarray(rows)]).tolist()
        unit = f"{self.unit}s" if len(lines) > 1 else self.unit
        return f"{self.source}, {unit} {listing(lines)}"

    def fault(self, column: pl.Series, faulty: Mask, problem: str) -> InputError:
        """Return the error for the first cell that a mask marks."""
        rows = np.flatnonzero(faulty)
        cell = column[int(rows[0])]
        is_empty = cell is None or not str(cell).strip()
        content = "is empty" if is_empty else f"has {cell!r:.80}"
        if len(rows) > 1:
            content += f" ({len(rows) - 1:,} more like it)"
        header = column.name
        if self.across is not None and header == CROSSED:
            header = self.columns[self.across][0][int(rows[0])]
        return InputError(f"{self.where(rows[0])}: column {header!r} {content}{problem}")

    def keep(self, mask: Flags) -> Cells:
        """Return the rows that a mask marks."""
        if mask.all():
            return self
        kept = pl.Series(mask)
        columns = {
            name: [part.filter(kept) for part in parts] for name, parts in self.columns.items()
        }
        lines = self.lines
        if isinstance(lines, range):
            lines = np.arange(lines.start, lines.stop)

        def read_column(j: int) -> pl.Series:
            return self.read_column(j).filter(kept)

        return replace(self, columns=columns, lines=lines[mask], read_column=read_column)

    def is_blank(self, column: pl.Series) -> Flags:
        """(rows,) whether a cell is null, NaN or, if it was typed, only spaces."""
        if self.by_hand and column.dtype == pl.String:
            return (column.str.strip_chars() == "").fill_null(True).to_numpy()
        if column.dtype.is_float():
            return column.is_nan().fill_null(True).to_numpy()
        return column.is_null().to_numpy()

    def blank_rows(self, names: Sequence[str]) -> Flags:
        """(rows,) whether all of some columns are empty."""
        blank = np.ones(len(self.lines), bool)
        for name in names:
            for part in self.columns[name]:
                if not blank.any():
                    return blank
                blank &= self.is_blank(part)
        return blank


def mixed_column(header: str, cells: list[object]) -> pl.Series:
    """Return Python values as a column of floats or, if some are not numbers, of text."""
    if set(map(type, cells)) <= {float, int, type(None)}:
        return pl.Series(header, cells, pl.Float64, strict=False)
    return pl.Series(header, list(map(_as_text, cells)), pl.String)


def _as_text(cell: object) -> str | None:
    """Write 1.25 as 125e-2, which reads the same whichever decimal mark the other cells use."""
    if cell is None:
        return None
    if isinstance(cell, numbers.Integral) or not isinstance(cell, numbers.Real | decimal.Decimal):
        return str(cell)
    if not math.isfinite(cell):
        return str(cell)
    shortest = decimal.Decimal(repr(float(cell)).removesuffix(".0")).as_tuple()
    sign = "-" if shortest.sign else ""
    digits = "".join(map(str, shortest.digits))
    return f"{sign}{digits}e{shortest.exponent}".removesuffix("e0")
