"""Dates and times as people and spreadsheets write them. Only their order matters."""

import re

import polars as pl

from tabrl.arrays import Floats
from tabrl.tables.cells import Cells

_DATE = re.compile(r"\s*(\d{4}(-\d\d|/\d\d?/)|\d\d?([./])\d\d?\3\d\d|\d\d?[ -][A-Za-z]{3}[ -]\d|[A-Za-z]{3} \d\d?,)")
_DAYS = ("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y")
_TIMES = ("", " %R", " %T%.f", " %T%.f%#z", " %I:%M %p", " %I:%M:%S %p")


def holds_moments(column: pl.Series) -> bool:
    return column.dtype.is_temporal() or (column.dtype == pl.String and bool(_DATE.match(column[0] or "")))


def read_moments(cells: Cells, column: pl.Series) -> Floats:
    """(rows,) numbers in the order of some dates or times. Every form that fits all rows must give that order."""
    readings = _readings(column) if column.dtype == pl.String else [column]
    best = min(readings, key=pl.Series.null_count)
    if best.null_count():
        raise cells.fault(column, best.is_null(), ", where a time such as 2024-01-31 or 2024-01-31 09:30 is needed.")
    order, *others = (each.to_physical().rank("dense") for each in readings if not each.null_count())
    for other in others:
        if (other != order).any():
            problem = ", which may have the day or the month first. Write dates as 2024-01-31."
            raise cells.fault(column, other != order, problem)
    return order.cast(pl.Float64).to_numpy()


def _readings(column: pl.Series) -> list[pl.Series]:
    """Read a column in each form of date that its first cell has, or else in ISO's."""
    text = column.str.strip_chars().str.replace("(Z| UTC)$", "+00:00").str.replace(r"(\d)T", "${1} ")
    text = text.str.replace(r"^(\d{4}-\d\d)$", "${1}-01")

    def read(text: pl.Series, day: str) -> pl.Series:
        forms = (pl.lit(text).str.to_datetime(day + time, strict=False, time_zone="UTC") for time in _TIMES)
        return pl.select(pl.coalesce(forms)).to_series()

    return [read(text, day) for day in [day for day in _DAYS if not read(text.head(1), day).null_count()] or _DAYS[:1]]
