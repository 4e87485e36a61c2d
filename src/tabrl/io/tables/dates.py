"""Dates, times and numbered periods as people and spreadsheets write them.

Only their order and their spacing matter.
"""

import re

import polars as pl

from tabrl._core.arrays import Floats
from tabrl.io.tables.cells import Cells

_DATE = re.compile(
    r"""\s* (
        \d{4} (-\d\d | /\d\d?/)             # 2024-01 and 2024/1/
      | \d\d? ([./]) \d\d? \3 \d\d          # 31.01.24 and 1/31/24
      | \d\d? [ -] [A-Za-z]{3} [ -] \d      # 31 Jan 2024
      | [A-Za-z]{3} [ ] \d\d? ,             # Jan 31, 2024
      | [A-Za-z]{3,9} [ -] \d{4} \s* $      # January 2024
      | \d\d? / \d{4} \s* $                 # 1/2024
    )""",
    re.VERBOSE,
)
_DAYS = (
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%b %d, %Y",
)
_TIMES = ("", " %R", " %T%.f", " %T%.f%#z", " %I:%M %p", " %I:%M:%S %p")
_DOTTED_MONTH = r"^\s*(0[1-9]|1[0-2])\.(19|20)\d\d\s*$"  # which would also pass for a number
# Jan-24, as spreadsheets show a month. It is not read, since 24 may be the year or the day.
SHORT_MONTH = r"(?i)^\s*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[ -](\d\d)\s*$"
# A time of day or a duration, as in 09:30 and 2 days 01:00:00.
_CLOCK = r"^\s*(?:(\d+) days?,?\s*)?(?:(\d+):(\d\d)(?::(\d\d(?:\.\d+)?))?)?\s*$"
# A numbered period, as in "week 7", 2024-Q1 and Q1 2024.
_PERIOD = r"^\s*(?:(\d{4})[ \-/]?)?\p{L}+[ _\-#]?(\d+)(?:[ \-/](\d{4}))?\s*$"
_SECONDS_IN_CLOCK_PARTS = (86_400, 3_600, 60, 1)
_PERIODS_IN_PERIOD_PARTS = (1_000, 1, 1_000)  # a year outweighs all its days
SAMPLE = 100  # cells that show the form of a column


def holds_moments(column: pl.Series) -> bool:
    """Whether a column has dates, times or periods, as opposed to plain numbers."""
    if column.dtype != pl.String:
        return column.dtype.is_temporal()
    are_months = column.head(SAMPLE).str.contains(_DOTTED_MONTH).fill_null(False).all()
    first = column[0] or ""
    if are_months or _DATE.match(first) or re.match(SHORT_MONTH, first):
        return True
    return _is_clock(column) or _is_period(column)


def read_moments(cells: Cells, column: pl.Series) -> Floats:
    """(rows,) numbers that rise with some dates or times, from 0.

    Every form that fits all rows must give the same order.
    """
    readings = _readings(column) if column.dtype == pl.String else [column]
    best = min(readings, key=pl.Series.null_count)
    if best.null_count():
        problem = ", where a time such as 2024-01-31 or 2024-01-31 09:30 is needed."
        raise cells.fault(column, best.is_null(), problem)
    first, *others = (each.to_physical() for each in readings if not each.null_count())
    for other in others:
        differs = other.rank("dense") != first.rank("dense")
        if differs.any():
            problem = ", which may have the day or the month first. Write dates as 2024-01-31."
            raise cells.fault(column, differs, problem)
    return (first - first.min()).cast(pl.Float64).to_numpy()


def _is_clock(text: pl.Series) -> bool:
    first = text.head(1)
    return bool(first.str.contains(r"\d").any() and first.str.contains(_CLOCK).any())


def _is_period(text: pl.Series) -> bool:
    """Whether all cells are one word with numbers, which the likes of USD 5 also are."""
    words = text.head(SAMPLE).str.replace_all(r"\d", "")
    if _DATE.match(text[0] or "") and words.n_unique() > 1:
        return False  # the words are months
    is_numbered = text.head(1).str.contains(_PERIOD).any()
    return is_numbered and text.str.replace_all(r"[\d\s]", "").drop_nulls().n_unique() == 1


def _readings(column: pl.Series) -> list[pl.Series]:
    """Read a column in each form that its first cell has, or else as ISO's dates."""
    if _is_clock(column):
        return [_weighted_sum(column, _CLOCK, _SECONDS_IN_CLOCK_PARTS)]
    if _is_period(column):
        return [_weighted_sum(column, _PERIOD, _PERIODS_IN_PERIOD_PARTS)]
    text = column.str.strip_chars().str.replace("(Z| UTC)$", "+00:00")
    text = text.str.replace(r"(\d)T", "${1} ")
    # A month is its first day.
    text = text.str.replace(r"^(\d{4}-\d\d)$", "${1}-01")
    text = text.str.replace(r"^(\d\d?)[/.](\d{4})$", "${2}-${1}-01")
    text = text.str.replace(r"^([A-Za-z]{3,9})[ -](\d{4})$", "1 ${1} ${2}")

    def read(text: pl.Series, day: str) -> pl.Series:
        cells = pl.lit(text).str
        forms = (cells.to_datetime(day + time, strict=False, time_zone="UTC") for time in _TIMES)
        return pl.select(pl.coalesce(forms)).to_series()

    fitting = [day for day in _DAYS if not read(text.head(1), day).null_count()]
    return [read(text, day) for day in fitting or _DAYS[:1]]


def _weighted_sum(text: pl.Series, pattern: str, weights: tuple[int, ...]) -> pl.Series:
    """Add up the numbers that a pattern captures. The sum is null where it captures none."""
    groups = text.str.extract_groups(pattern).struct.unnest().cast(pl.Float64, strict=False)
    total = pl.sum_horizontal(pl.nth(j) * weight for j, weight in enumerate(weights))
    has_number = pl.any_horizontal(pl.all().is_not_null())
    return groups.select(pl.when(has_number).then(total)).to_series()
