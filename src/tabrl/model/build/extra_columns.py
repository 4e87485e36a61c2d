"""Columns that a model cannot use, but without which its table would mean something else."""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from tabrl._core.arrays import Floats
from tabrl.errors import InputError, suggestion
from tabrl.io.tables.codes import Codes, combine
from tabrl.io.tables.reader import Table

# The keys of columns= that say which column means this, or with None that none does.
MEANINGS = (
    "step",
    "duration",
)

_UNITS = "second|sec|minute|min|hour|hr|h|day|week|wk|month|quarter|year|yr"
_STEP = re.compile(
    r"(time|decision|plan|planning|fiscal|budget|calendar|project)? ?"
    r"(step|stage|epoch|period|year|yr|quarter|month|week|day|hour|season|round|time)"
    r" ?(no|nr|number|index|id)?"
    r"|t|jahr|monat|woche|periode|période|année|mois|año|mes|periodo|anno",
)
_DURATION = re.compile(
    rf".*\b(duration|sojourn|elapsed|durée|duree|duración|duracion|durata)\b.*|\w*dauer\b.*|dt|tau|delta t|length"
    rf"|(holding|transition|step|action) (time|length)|time (taken|spent)|({_UNITS}|step|period)s"
    rf"|(.* )?(time|length|takes|lasts) (in )?({_UNITS})s?",
)
_IGNORE = "pass columns={{{!r}: None}} to ignore the column"
SUM_SLACK = 0.011  # the most by which typed probabilities may miss their sum


@dataclass(frozen=True)
class Rows:
    """The (rows,) columns of a model's table that say what follows what, with labels as codes."""

    state: Codes
    action: Codes
    next_state: Codes
    weight: Floats  # a probability or a count

    @functools.cached_property
    def pair(self) -> Codes:
        return _within(self.state, self.action)

    @functools.cached_property
    def outcome(self) -> Codes:
        return _within(self.pair, self.next_state)

    @functools.cached_property
    def sum_to_one(self) -> bool:
        return bool((abs(np.bincount(self.pair, self.weight) - 1) <= SUM_SLACK).all())


def refuse_extra_meanings(table: Table, declared: Mapping[str, str | None], rows: Rows) -> None:
    """Refuse a table whose steps have durations, or whose rows hold only at some steps or cases."""
    for meaning, header in declared.items():
        if header is not None and header not in table.unused():
            raise InputError(
                f"{table.name} has no column {header!r} for {meaning}.{suggestion(header, table.unused())}",
            )
    for column in table.others():
        if _means("duration", _DURATION, column.name, declared) and not _is_always_one(column):
            raise InputError(
                f"{table.name}: the column {column.name!r} says how long a step lasts, and tabrl "
                "cannot use that: all steps of a model take the same time. Split longer steps "
                f"with states of their own, or {_IGNORE.format('duration')} and count each row as "
                "one step.",
            )
        if declared.get("step", column.name) is None or column.dtype.is_nested():
            continue
        is_step = _means("step", _STEP, column.name, declared) and _splits(
            rows.state,
            _codes(column),
        )
        if is_step or (not rows.sum_to_one and _stacks_models(table, column, rows)):
            raise InputError(
                f"{table.name}: the rows differ by the column "
                f"{column.name or '(without a header)'!r}, and tabrl cannot use that: a model's "
                "rows hold at every step and in every case. Keep the rows of one of its values, "
                f"make it a part of the state, or {_IGNORE.format('step')} and pool the rows.",
            )


def _means(
    meaning: str,
    pattern: re.Pattern[str],
    header: str,
    declared: Mapping[str, str | None],
) -> bool:
    if meaning in declared:
        return header == declared[meaning]
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header)
    forms = spaced, re.split(r"[(\[]", spaced)[0]  # with and without a unit in brackets
    return any(
        pattern.fullmatch(" ".join(re.findall(r"[^\W_]+", form)).casefold()) for form in forms
    )


def _is_always_one(column: pl.Series) -> bool:
    cells = column.to_list() if column.dtype == pl.Object else column.unique().to_list()
    return all(
        cell is None or re.fullmatch(r"\s*(1([.,]0*)?|nan)?\s*", str(cell)) for cell in cells
    )


def _codes(column: pl.Series) -> Codes:
    if column.dtype == pl.Object:
        column = pl.Series(
            [None if cell is None else str(cell) for cell in column],
            dtype=pl.String,
        )
    return column.rank("dense").fill_null(0).to_numpy().astype(np.int32)


def _within(group: Codes, value: Codes) -> Codes:
    """Return (rows,) codes from 0 of the combinations of a group and a value."""
    return combine([group, value])[1]


def _splits(group: Codes, value: Codes) -> bool:
    """Whether some group has rows with different values."""
    return bool(_within(group, value).max() + 1 > len(np.unique(group)))


def _stacks_models(table: Table, column: pl.Series, rows: Rows) -> bool:
    """Whether a column divides some pair's rows into several complete sets of outcomes."""
    pair, weight = rows.pair, rows.weight
    value = _codes(column)
    if len(np.unique(value)) == len(value) > 2:  # it numbers the rows, or comments on each
        return False
    typed = ~table.cells.is_blank(column)
    as_above = value[np.maximum.accumulate(np.where(typed, np.arange(len(value)), 0))]
    for reading in value, as_above:
        if not _splits(pair, reading):
            continue
        # Probabilities: each set sums to 1, or to more if another column divides it further.
        if weight.max() <= 1:
            sums = np.bincount(_within(pair, reading), weight)
            if (abs(sums - np.maximum(sums.round(), 1)) <= SUM_SLACK * sums).all():
                return True
        elif rows.outcome.max() + 1 < len(value) == _within(rows.outcome, reading).max() + 1:
            # Counts: some outcomes are repeated, but none within one set.
            return True
    return False
