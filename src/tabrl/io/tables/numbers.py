"""Numbers and flags as people type them: 1,234.5 and 1 234,5, 33.3% and 1/3, $5 and (5), yes."""

import numpy as np
import polars as pl

from tabrl._core.arrays import Flags, Floats
from tabrl.io.tables.cells import Cells

SAMPLE = 1000  # rows that usually settle the decimal mark, so that the rest need no search

# Wide digits and signs, dashes, narrow spaces and the Swiss apostrophe, and what each stands for.
_ASCII = dict(zip("０１２３４５６７８９．，％－−–\u00a0\u202f\u2009’", "0123456789.,%---   '"))
_TRUE = "1 1.0 1,0 true t yes y x wahr ja vrai oui verdadero sí si vero sì"
_FALSE = "0 0.0 0,0 false f no n falsch nein faux non falso"
_TRUTH = dict.fromkeys(_TRUE.split(), True) | dict.fromkeys([*_FALSE.split(), ""], False)
_CURRENCY = r"\p{Sc}|CHF|CZK|DKK|EUR|GBP|JPY|NOK|PLN|SEK|USD|Kč|kr|zł"
_ACCOUNTING_ZERO = rf"^(?:({_CURRENCY})\s*-|-\s*({_CURRENCY}))$"  # as in "$ -"
_THOUSANDS_MARK = {".": ",", ",": "."}  # by decimal mark


def decimal_mark(cells: Cells, columns: list[pl.Series]) -> str:
    """Return the decimal mark that a table's numbers show. With only the likes of 1,234, ask."""
    texts = [column for column in columns if column.dtype == pl.String]
    # Semicolons come from regions where 1.234 is a whole number.
    doubtful = "[.,]" if cells.separator == ";" else ","
    marked = [text for text in texts if text.str.contains(doubtful).any()]
    if not marked:
        return "."
    for rows in (SAMPLE, len(cells.lines)):
        votes = {
            mark: sum(text.head(rows).str.contains(_evidence_for(mark)).sum() for text in texts)
            for mark in ".,"
        }
        if any(votes.values()):
            return max(votes, key=votes.__getitem__)
    for text in marked:
        unclear = text.str.contains(f"[0-9]{doubtful}[0-9]").fill_null(False)
        if unclear.any():
            problem = (
                ", whose mark may be a decimal mark or may group thousands, and no other number "
                "settles it. Pass decimal='.' or decimal=','."
            )
            raise cells.fault(text, unclear, problem)
    return "."


def _evidence_for(mark: str) -> str:
    """Return a pattern for what can only be read with this decimal mark."""
    thousands = _THOUSANDS_MARK[mark]
    return rf"""(?x)
          [{mark}] (\d\d?(\D|$) | \d{{4}} | \d+[eE])    # 1.5, 1.2345 and 1.234e5
        | (^|\D) 0? [{mark}] \d                         # 0.123 and .123
        | \d{{4}} [{mark}]                              # 1234.567
        | \d [{thousands}\s'] \d{{3}} [{mark}]          # 1,234.567
        | \d [{thousands}] \d{{3}} [{thousands}] \d     # 1,234,567
    """


def read_numbers(
    cells: Cells, column: pl.Series, mark: str, blank: float | None, infinity: float | None
) -> Floats:
    """(rows,) finite numbers, or the ``infinity`` of one sign.

    An empty cell gives ``blank``, or else is a fault.
    """
    is_text = column.dtype == pl.String
    values = _parsed(cells, column, mark) if is_text else column.cast(pl.Float64)
    numbers = values.to_numpy()
    if np.isfinite(numbers).all():
        return numbers

    faulty = ~np.isfinite(numbers)
    needed = f"a finite number such as 12{mark}5, 12{mark}5% or 1/8 is needed"
    if blank is not None:
        is_empty = cells.is_blank(column)
        numbers = np.where(is_empty, blank, numbers)
        faulty &= ~is_empty
    if infinity is not None:
        is_infinite = _spells_infinity(column, infinity) if is_text else numbers == infinity
        numbers = np.where(is_infinite, infinity, numbers)
        faulty &= ~is_infinite
        needed += f", or {infinity} to make the action illegal"
    if faulty.any():
        raise cells.fault(column, faulty, f", where {needed}.")
    return numbers


def _parsed(cells: Cells, text: pl.Series, mark: str) -> pl.Series:
    """Return the number in each cell, or null. Only those that polars cannot read are analysed."""
    # With a decimal comma, a point is spoilt, so that 1.234 is left for the analysis.
    bare = text if mark == "." else text.str.replace_many([".", ","], ["_", "."])
    values = bare.cast(pl.Float64, strict=False)
    if values.null_count() == text.null_count():
        return values
    unread = text.filter(values.is_null()).drop_nulls().unique()
    analysis = _analysed(unread, mark)
    currencies = analysis["currency"].drop_nulls().unique().sort()
    if len(currencies) > 1:
        has_other = text.str.contains(currencies[1], literal=True).fill_null(False)
        problem = f", but other amounts are in {currencies[0]}. Use one currency."
        raise cells.fault(text, has_other, problem)
    return values.fill_null(_look_up(text, analysis, "value"))


def _spells_infinity(text: pl.Series, infinity: float) -> Flags:
    """(rows,) whether a cell is a word or sign for this infinity, and not a slip such as 1/0."""
    sign = r"\+?" if infinity > 0 else "[-−–－]"
    pattern = rf"(?i)^\s*{sign}\s*(inf|infinity|infinite|∞)\s*$"
    return text.str.contains(pattern).fill_null(False).to_numpy()


def read_rounding(column: pl.Series, mark: str) -> Floats:
    """(rows,) half a unit of each number's last digit, as typed or else in its shortest form."""
    if column.dtype == pl.Boolean:
        column = column.cast(pl.Float64)
    if column.dtype != pl.String:
        column = column.cast(pl.String)
        mark = "."
    return _look_up(column, _analysed(column.unique(), mark), "rounding").to_numpy()


def read_flags(cells: Cells, column: pl.Series) -> Flags:
    """(rows,) booleans. An empty cell is false."""
    if column.dtype == pl.Boolean:
        return column.fill_null(False).to_numpy()
    if column.dtype.is_numeric():
        numbers = column.cast(pl.Float64).fill_nan(0).fill_null(0).to_numpy()
        flags = numbers == 1
        faulty = (numbers != 0) & (numbers != 1)
    else:
        text = column.fill_null("")
        meanings = {word: _TRUTH.get(word.strip().casefold()) for word in text.unique()}
        true_words = [word for word, meaning in meanings.items() if meaning]
        unknown_words = [word for word, meaning in meanings.items() if meaning is None]
        flags = text.is_in(true_words).to_numpy()
        faulty = text.is_in(unknown_words).to_numpy()
    if faulty.any():
        problem = ", where true or false (or 1 or 0, or yes or no) is needed."
        raise cells.fault(column, faulty, problem)
    return flags


def _number_pattern(mark: str) -> str:
    """Return the pattern of a typed number, with a named group for each of its parts."""
    thousands = _THOUSANDS_MARK[mark]
    return rf"""(?x) ^
        (?<open>\()? \s* (?<sign>[+-])? \s* (?<before>{_CURRENCY})? \s* (?<inner>-)?
        (?<whole> [1-9][0-9]{{0,2}} (?:[{thousands}\ '][0-9]{{3}})+ | [0-9]* )
        (?: [{mark}] (?<decimals>[0-9]*) )?
        (?: [eE] (?<exponent>[+-]?[0-9]{{1,3}}) )?
        (?: \s*/\s* (?<divisor>[0-9]+) )?
        \s* (?<percent>%)? (?<after>{_CURRENCY})? (?<trailing>-)? \s* (?<close>\))?
    $"""


def _analysed(text: pl.Series, mark: str) -> pl.DataFrame:
    """Return each ``text`` with its ``value`` (null if it has none), ``rounding``, ``currency``."""
    tidy = text.str.replace_many(list(_ASCII), list(_ASCII.values())).str.strip_chars()
    tidy = tidy.str.replace(_ACCOUNTING_ZERO, "${1}0${2}")
    parts = tidy.str.extract_groups(_number_pattern(mark))
    part = pl.col("parts").struct.field

    # All digits are parsed as one integer with an exponent, so 33.3% is rounded once, like 0.333.
    decimals = part("decimals").fill_null("")
    digits = part("whole").str.replace_all("[^0-9]", "") + decimals
    exponent = part("exponent").cast(pl.Int32).fill_null(0)
    exponent -= decimals.str.len_bytes().cast(pl.Int32)
    exponent -= 2 * part("percent").is_not_null().cast(pl.Int32)
    divisor = part("divisor").cast(pl.Float64).fill_null(1)
    size = (digits + "e" + exponent.cast(pl.String)).cast(pl.Float64, strict=False) / divisor

    minus_signs = pl.sum_horizontal(
        part("sign") == "-",  # -5
        part("open").is_not_null(),  # (5)
        part("inner").is_not_null(),  # $-5
        part("trailing").is_not_null(),  # 5-
    )
    brackets_match = part("open").is_null() == part("close").is_null()
    value = pl.when(minus_signs == 1).then(-size).otherwise(size)
    return pl.DataFrame({"text": text, "parts": parts}).select(
        "text",
        value=pl.when((minus_signs <= 1) & brackets_match).then(value),
        rounding=0.5 * pl.lit(10.0).pow(exponent) / divisor,
        currency=pl.coalesce(part("before"), part("after")),
    )


def _look_up(text: pl.Series, analysis: pl.DataFrame, name: str) -> pl.Series:
    """Return one column of an analysis for each cell, and null for those not analysed."""
    known = analysis["text"]
    return text.replace_strict(known, analysis[name], default=None, return_dtype=pl.Float64)
