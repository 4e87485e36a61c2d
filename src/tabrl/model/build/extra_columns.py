"""Unused columns without which a model's table may mean something else."""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from tabrl._core.arrays import Floats
from tabrl.errors import InputError
from tabrl.io.tables.codes import Codes, combine
from tabrl.io.tables.table import Table
from tabrl.model.checks import GUESSING_SLACK

# The keys of columns= that say which column means this, or with None that none does.
MEANINGS = ("step", "duration")
type Meanings = Mapping[str, str | None]

# Headers, as words in lower case with single spaces.
_UNITS = "second|sec|minute|min|hour|hr|h|day|week|wk|month|quarter|year|yr"
_STEP = re.compile(
    r"(time|decision|plan|planning|fiscal|budget|calendar|project)? ?"
    r"(step|stage|epoch|period|year|yr|quarter|month|week|day|hour|season|round|time)"
    r" ?(no|nr|number|index|id)?"
    r"|t|jahr|monat|woche|periode|période|année|mois|año|mes|periodo|anno",
)
_DURATION = re.compile(
    r".*\b(duration|sojourn|elapsed|durée|duree|duración|duracion|durata)\b.*|\w*dauer\b.*"
    r"|dt|tau|delta t|length"
    r"|(holding|transition|step|action) (time|length)|time (taken|spent)"
    rf"|({_UNITS}|step|period)s"
    rf"|(.* )?(time|length|takes|lasts) (in )?({_UNITS})s?",
)
_HEADERS = {"step": _STEP, "duration": _DURATION}
_ONE_OR_BLANK = re.compile(r"\s*(1([.,]0*)?|nan)?\s*")


@dataclass(frozen=True)
class Moves:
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
        sums = np.bincount(self.pair, self.weight)
        return bool((abs(sums - 1) <= GUESSING_SLACK).all())


def holds_steps(table: Table, state: Codes) -> bool:
    """Whether the column ``step`` says when rows hold, and does not just repeat the state."""
    is_blank = table.blank("step")
    if is_blank.any():
        return not is_blank.all()
    [column] = table.cells.columns["step"]
    return table.is_declared("step") or _splits(state, _codes(column))


def refuse_undeclared_durations(table: Table, declared: Meanings) -> None:
    """Ask about an unused column whose header may say how long a step lasts."""
    if "duration" in declared or "duration" in table:
        return
    for column in table.others():
        if _means("duration", column.name) and not _is_always_one(column):
            raise InputError(
                f"{table.name}: the column {column.name!r} may say how long a step lasts. If so, "
                f"head it 'duration' or pass columns={{'duration': {column.name!r}}}. To count "
                "each row as one step, pass columns={'duration': None}."
            )


def refuse_extra_meanings(table: Table, declared: Meanings, moves: Moves) -> None:
    """Ask about unused columns that may hold durations, or steps or cases of the rows."""
    refuse_undeclared_durations(table, declared)
    if "step" in declared and declared["step"] is None:
        return
    for column in table.others():
        if column.dtype.is_nested():
            continue
        may_be_step = "step" not in table and _means("step", column.name)
        is_step = may_be_step and _splits(moves.state, _codes(column))
        if is_step or (not moves.sum_to_one and _stacks_models(table, column, moves)):
            raise InputError(
                f"{table.name}: the rows differ by the column "
                f"{column.name or '(without a header)'!r}. If it is the step of a horizon at which "
                f"they hold, pass columns={{'step': {column.name!r}}}. Otherwise keep the rows of "
                "one of its values, make it a part of the state, or pass columns={'step': None} to "
                "ignore the column and pool the rows."
            )


def refuse_hidden_actions(table: Table, moves: Moves) -> None:
    """Refuse to take a table for a chain, if its actions may be there under another header."""
    if moves.sum_to_one:
        return
    for column in table.others():
        codes = _codes(column) if not column.dtype.is_nested() else moves.state
        if _splits(moves.state, codes):
            raise InputError(
                f"{table.name} has no column for action. If it is {column.name!r}, pass "
                f"columns={{'action': {column.name!r}}}. If there is nothing to choose, pass "
                "columns={'action': None}."
            )
    sums = np.bincount(moves.pair, moves.weight)
    holds_several = sums.max() > 1 and np.allclose(sums, sums.round())
    if holds_several and moves.weight.max() <= 1 and table.cells.across is None:
        raise InputError(
            f"{table.name} has no column for action, yet some state's probabilities sum to "
            f"{sums.max():g}. Add one, or pass columns={{'action': None}} if they are weights."
        )


def _means(meaning: str, header: str) -> bool:
    """Whether the words of a header suggest a meaning."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header)
    without_unit = re.split(r"[(\[]", spaced)[0]
    return any(_HEADERS[meaning].fullmatch(_words(form)) for form in (spaced, without_unit))


def _words(header: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", header)).casefold()


def _is_always_one(column: pl.Series) -> bool:
    cells = column.to_list() if column.dtype == pl.Object else column.unique().to_list()
    return all(cell is None or _ONE_OR_BLANK.fullmatch(str(cell)) for cell in cells)


def _codes(column: pl.Series) -> Codes:
    """Return (rows,) one code for each distinct cell, with 0 for an empty one."""
    if column.dtype == pl.Object:
        texts = [None if cell is None else str(cell) for cell in column]
        column = pl.Series(texts, dtype=pl.String)
    return column.rank("dense").fill_null(0).to_numpy().astype(np.int32)


def _within(group: Codes, value: Codes) -> Codes:
    """Return (rows,) codes from 0 of the combinations of a group and a value."""
    return combine([group, value])[1]


def _splits(group: Codes, value: Codes) -> bool:
    """Whether some group has rows with different values."""
    return bool(_within(group, value).max() + 1 > len(np.unique(group)))


def _stacks_models(table: Table, column: pl.Series, moves: Moves) -> bool:
    """Whether a column divides some pair's rows into several complete sets of outcomes."""
    value = _codes(column)
    if len(np.unique(value)) == len(value) > 2:  # it numbers the rows, or comments on each
        return False
    is_typed = ~table.cells.is_blank(column)
    last_typed = np.maximum.accumulate(np.where(is_typed, np.arange(len(value)), 0))
    filled_down = value[last_typed]
    return _tells_sets_apart(moves, value) or _tells_sets_apart(moves, filled_down)


def _tells_sets_apart(moves: Moves, value: Codes) -> bool:
    if not _splits(moves.pair, value):
        return False
    if moves.weight.max() <= 1:
        # Probabilities: each set sums to 1, or to more if another column divides it further.
        sums = np.bincount(_within(moves.pair, value), moves.weight)
        nearest_whole = np.maximum(sums.round(), 1)
        return bool((abs(sums - nearest_whole) <= GUESSING_SLACK * sums).all())
    # Counts: some outcomes are repeated, but none within one set.
    has_repeats = moves.outcome.max() + 1 < len(value)
    return bool(has_repeats and _within(moves.outcome, value).max() + 1 == len(value))
