"""The raw cells of the wanted columns, whatever held them, with the place of each row."""

import dataclasses
import decimal
import math
import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tabrl._core.arrays import Flags, Integers
from tabrl.errors import InputError


@dataclass(frozen=True)
class Cells:
    source: str
    header: Sequence[str]  # of all columns, wanted or not
    # Each Series is named by its header; only a label can have several parts.
    columns: dict[str, list[pl.Series]]
    lines: range | Integers  # (rows,) the number by which the user knows each row
    read_column: Callable[[int], pl.Series]  # gives any column by its position, on demand
    unit: str = "row"
    by_hand: bool = False  # from a text file or a workbook, where spaces and spelling may stray
    separator: str | None = None  # of a text file

    def where(self, rows: Any) -> str:
        """Name one or more rows, as in "model.csv, lines 4, 5"."""
        rows = np.unique(rows)
        shown = [str(self.lines[row]) for row in rows[:8]] + ["…"] * (len(rows) > 8)
        return f"{self.source}, {self.unit}{'s' * (len(rows) > 1)} {', '.join(shown)}"

    def fault(self, column: pl.Series, faulty: Any, problem: str) -> InputError:
        """Return the error for the first cell that the mask ``faulty`` marks."""
        rows = np.flatnonzero(faulty)
        cell = column[int(rows[0])]
        content = "is empty" if cell is None or not str(cell).strip() else f"has {cell!r:.80}"
        others = f" ({len(rows) - 1:,} more like it)" * (len(rows) > 1)
        return InputError(
            f"{self.where(rows[0])}: column {column.name!r} {content}{others}{problem}"
        )

    def keep(self, mask: Flags) -> Cells:
        if mask.all():
            return self
        columns = {
            name: [part.filter(pl.Series(mask)) for part in parts]
            for name, parts in self.columns.items()
        }
        lines = (
            np.arange(self.lines.start, self.lines.stop)
            if isinstance(self.lines, range)
            else self.lines
        )

        def read_column(j: int) -> pl.Series:
            return self.read_column(j).filter(pl.Series(mask))

        return dataclasses.replace(
            self, columns=columns, lines=lines[mask], read_column=read_column
        )

    def is_blank(self, column: pl.Series) -> Flags:
        if self.by_hand and column.dtype == pl.String:
            return (column.str.strip_chars() == "").fill_null(True).to_numpy()
        return (
            column.is_nan().fill_null(True) if column.dtype.is_float() else column.is_null()
        ).to_numpy()

    def blank_rows(self, names: Sequence[str]) -> Flags:
        """(rows,) whether all of some columns are empty."""
        blank = np.ones(len(self.lines), bool)
        for part in (part for name in names for part in self.columns[name]):
            if blank.any():
                blank &= self.is_blank(part)
        return blank


def mixed_column(header: str, cells: list[Any]) -> pl.Series:
    """Return Python values as a column of floats or, if some are not numbers, of text."""
    if set(map(type, cells)) <= {float, int, type(None)}:
        return pl.Series(header, cells, pl.Float64, strict=False)
    return pl.Series(header, list(map(_as_text, cells)), pl.String)


def _as_text(cell: Any) -> str | None:
    """Write a number with no decimal mark (1.25 as 125e-2), so that it reads the same whichever the text uses."""
    if isinstance(cell, numbers.Real | decimal.Decimal) and not isinstance(cell, numbers.Integral):
        if not math.isfinite(cell):
            return str(cell)
        sign, digits, exponent = decimal.Decimal(repr(float(cell)).removesuffix(".0")).as_tuple()
        return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}".removesuffix("e0")
    return None if cell is None else str(cell)
