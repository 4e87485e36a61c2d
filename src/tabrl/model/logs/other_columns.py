"""Unused columns whose contents, under any header, offer a second reading of a log.

Nothing here changes how a log is read. It only finds what to ask, and ``columns=`` answers.
"""

import contextlib
import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from tabrl._core.arrays import Flags, Floats, Integers
from tabrl.errors import InputError
from tabrl.io.tables.dates import SHORT_MONTH, holds_moments, read_moments
from tabrl.io.tables.numbers import read_flags
from tabrl.model.logs.options import Declared
from tabrl.model.logs.rows import LogRows
from tabrl.model.logs.spacing import SKIP, is_shared, skips_after

SAMPLED_ROWS = 200_000  # rows that show well enough whether a column keeps time
EPOCH_SECONDS = 1e8  # larger numbers are times since 1970
YEARS = (1900, 2100)
_YEAR = r"\b((?:19|20)\d\d)\b"
STEADY = 0.7  # the share of rows at which a clock moves by one tick, allowing for its turns
# These limits only decide whether to ask. Looser ones would ask about more idle columns.
YEARS_SPANNED = 50  # by a log, at most; a column of birth years spans more
MOST_GROUPS = 0.9  # of the rows; a column with more values names rows, and not episodes
EXPECTED_REPEATS = 10  # groups with two flags that chance would make, so that none is telling
MISFIT = 0.1  # of the rows, by which Σ 1/b may miss their number
VARYING = 0.02  # the mean change of a probability within its pair, beyond any rounding


def _ask(rows: LogRows, header: str, name: str, finding: str, otherwise: str) -> InputError:
    return InputError(
        f"{rows.table.name} has no {name} column, but {header!r} looks like one{finding}. Pass "
        f"columns={{{name!r}: {header!r}}} to use it, or columns={{{name!r}: None}} {otherwise}.",
    )


def _columns(rows: LogRows) -> Iterator[pl.Series]:
    """Yield the unused columns that have a header, with Python's objects as text."""
    for column in rows.table.others(r"\S"):
        if column.dtype == pl.Object:
            cells = [None if cell is None else str(cell) for cell in column]
            yield pl.Series(column.name, cells, pl.String)
        elif column.dtype in (pl.Categorical, pl.Enum):
            yield column.cast(pl.String)
        elif not column.dtype.is_nested():
            yield column


def _numbers(rows: LogRows, column: pl.Series) -> Floats | None:
    """Return a column's numbers in the order of the rows, if that is all it holds."""
    with contextlib.suppress(InputError):
        if not column.null_count() and column.dtype != pl.Boolean:
            rows.table.numbers_in(column.head(100))  # a quick way out for other text
            return rows.table.numbers_in(column)[rows.origin]
    return None


def _times(rows: LogRows, column: pl.Series) -> Floats | None:
    """Return a column's times or numbers or else, as in "März 2024", the years in its text."""
    with contextlib.suppress(InputError):
        if holds_moments(column):
            return read_moments(rows.table.cells, _with_full_years(column))[rows.origin]
    numbers = _numbers(rows, column)
    if numbers is None and column.dtype == pl.String and column.head(9).str.contains(_YEAR).all():
        return _numbers(rows, column.str.extract(_YEAR))
    return numbers


def _with_full_years(column: pl.Series) -> pl.Series:
    """Read Jan-24 as a month. It may be a day, but either way it is a time to ask about."""
    if column.dtype != pl.String or not re.match(SHORT_MONTH, column[0] or ""):
        return column
    return column.str.replace(SHORT_MONTH, "${1} 20${2}")


def clocks(rows: LogRows) -> Iterator[tuple[str, Floats]]:
    """Yield the step column with its header or, without one, the columns that rise as it would."""
    if rows.time is not None:
        yield rows.table.header("step"), rows.time
    elif not rows.table.is_declared("step"):
        inside = ~rows.is_last[:-1]
        for column in _columns(rows):
            time = _times(rows, column)
            if time is not None and (np.diff(time)[inside] > 0).all():
                yield column.name, time


def refuse_other_order(rows: LogRows, declared: Declared) -> None:
    """Ask about a column that keeps time, if it orders the rows otherwise or skips steps."""
    if rows.is_chained:
        return
    inside = ~rows.is_last[:-1]
    skipping = None
    has_every_step = declared.gaps == "ignore"
    for column in _columns(rows):
        time = _times(rows, column)
        if time is None:
            continue
        is_date = holds_moments(column)
        if not (np.diff(time)[inside] > 0).all():
            if _keeps_other_time(rows, time, is_date):
                finding = ", and the rows are not in its order"
                raise _ask(rows, column.name, "step", finding, "to go by the rows")
        elif is_date or is_shared(time):
            if skips_after(time, rows.is_last, is_date).any():
                skipping = skipping or column.name
            elif is_date or np.ptp(time[rows.is_first]) > 1:
                has_every_step = True  # a calendar, as opposed to a count of the rows that are left
    if skipping and not has_every_step:
        raise _ask(rows, skipping, "step", ", and it skips steps", "to go by the rows")


def _keeps_other_time(rows: LogRows, time: Floats, is_date: bool) -> bool:
    """Whether a column that does not always rise within episodes is like a clock all the same."""
    size = rows.first_row[rows.first_row >= min(SAMPLED_ROWS, len(rows))][0]
    tick = np.unique(time[:size], return_inverse=True)[1]
    last = rows.is_last[:size]
    inside = ~last[:-1]
    change = np.diff(tick)[inside]
    if not (change < 0).any():
        return False
    is_calendar = is_date or bool(time.min() > EPOCH_SECONDS)
    if "episode" not in rows.table:
        return (is_calendar and not (change > 0).any()) or _restarts_unmarked(tick, last)
    flagged = rows.flagged[:size]
    if (flagged & ~np.roll(last, 1)).any() and not (flagged & ~last).any():
        return False  # the flags are where the order of the rows needs them

    is_year = YEARS[0] <= time.min() and time.max() <= YEARS[1] and (time == time.round()).all()
    runs_backwards = (change < 0).all() or (change == -1).mean() > STEADY
    if runs_backwards or (is_year and np.ptp(time) < YEARS_SPANNED):
        return True
    in_order = np.lexsort((tick, np.cumsum(np.roll(last, 1))))
    spacing = np.diff(tick[in_order])[inside]
    if is_calendar:
        return bool((spacing > 0).mean() > 0.5 or not (change > 0).any())
    is_regular = spacing.all() and (spacing < SKIP * spacing.min()).mean() > 0.5
    return bool(is_regular and is_shared(time[:size]))


def _restarts_unmarked(tick: Integers, last: Flags) -> bool:
    """Whether a count of steps starts anew where no flag ends an episode, unlike a weekday."""
    change = np.diff(tick)
    inside = ~last[:-1]
    falls = np.flatnonzero(inside & (change < 0))
    counts_from_the_start = not tick[np.roll(last, 1)].any() and np.count_nonzero(last) > 2
    falls_anywhere = len(set(zip(tick[falls], tick[falls + 1]))) > 2
    return bool((change[inside] == 1).mean() > STEADY and (counts_from_the_start or falls_anywhere))


def _groupings(rows: LogRows) -> Iterator[tuple[str, Integers]]:
    """Yield the columns by which the rows fall into groups with at most one flag each."""
    for column in _columns(rows):
        if column.null_count() or column.dtype.is_temporal():
            continue
        if column.dtype.is_float() and (column != column.round()).any():
            continue
        group = column.rank("dense").to_numpy().astype(np.int64)[rows.origin] - 1
        groups = group.max() + 1
        if 1 < groups <= MOST_GROUPS * len(rows) and np.bincount(group, rows.flagged).max() <= 1:
            yield column.name, group


def refuse_other_episodes(rows: LogRows) -> None:
    """Ask about a column that divides the rows into other episodes than their order does."""
    doubted = None
    for header, group in _groupings(rows):
        if np.array_equal(np.append(np.diff(group) != 0, True), rows.is_last):
            return
        if _flags_end_groups(group, rows.flagged):
            doubted = doubted or header
    if doubted:
        finding = ", and the rows are not in its order"
        raise _ask(rows, doubted, "episode", finding, "to go by the rows")


def _flags_end_groups(group: Integers, flagged: Flags) -> bool:
    """Whether each flag is the last row of its group, or the first, or chance would repeat one."""
    marked = np.flatnonzero(flagged)
    last = np.zeros(group.max() + 1, np.int64)
    np.maximum.at(last, group, np.arange(len(group)))
    first = np.full(len(last), len(group))
    np.minimum.at(first, group, np.arange(len(group)))
    chance_repeats = len(marked) ** 2 / (2 * len(last))
    at_an_end = (last[group[marked]] == marked).all() or (first[group[marked]] == marked).all()
    return bool(at_an_end or chance_repeats > EXPECTED_REPEATS)


def how_to_name_episodes(rows: LogRows) -> str:
    """Return a sentence that offers the unused column with the most groups as the episode."""
    sizes = {header: group.max() for header, group in _groupings(rows)}
    header = max(sizes, key=sizes.__getitem__, default="Your header")
    return f"If a column tells episodes apart, name it, as in columns={{'episode': {header!r}}}."


def ending_flag(rows: LogRows) -> str | None:
    """Return the header of a column of flags that is true only on last rows, if there is one."""
    for column in _columns(rows):
        with contextlib.suppress(InputError):
            if column.dtype.is_temporal() or column.head(1000).n_unique() > 4:
                continue
            flags = read_flags(rows.table.cells, column)[rows.origin]
            if flags.any() and not (flags & ~rows.is_last).any():
                return column.name
    return None


def refuse_other_counts(rows: LogRows) -> None:
    """Ask about a column of whole numbers beside rows that are all different."""
    for column in _columns(rows):
        count = _numbers(rows, column)
        if count is None or count.min() < 0 or count.max() <= 1 or (count != count.round()).any():
            continue
        if not (np.diff(count) > 0).all():  # or else it numbers the rows
            finding = ": no step has two rows"
            raise _ask(rows, column.name, "count", finding, "to count each row once")


def refuse_other_probabilities(rows: LogRows) -> None:
    """Ask about a column that fits the chances of the actions, and changes within a pair.

    One that does not change says no more than the counts.
    """
    for column in _columns(rows):
        chance = None if column.dtype.is_integer() else _numbers(rows, column)
        if chance is None or chance.min() <= 0 or chance.max() > 1:
            continue
        visits = np.bincount(rows.pair)
        mean = np.bincount(rows.pair, chance) / visits
        # Σ 1/b over the rows of an action that is always possible estimates its state's rows.
        implied = np.zeros(len(rows.states))
        np.maximum.at(implied, rows.state, np.bincount(rows.pair, 1 / chance)[rows.pair])
        misfit = abs(implied - np.bincount(rows.state, minlength=len(implied))).sum() / len(rows)
        has_choices = len(visits) > np.count_nonzero(implied)
        varies = abs(chance - mean[rows.pair]).mean() > VARYING
        if has_choices and varies and misfit < MISFIT:
            finding = ": it fits how often the actions were taken"
            raise _ask(rows, column.name, "behavior_prob", finding, "to use counts")
