"""Numbers and flags as people type them: 1,234.5 and 1 234,5, 33.3% and 1/3, $5 and (5), yes and no."""

import numpy as np
import polars as pl

from tabrl._core.arrays import Flags, Floats
from tabrl.io.tables.cells import Cells

_PLAIN = dict(zip("０１２３４５６７８９．，％－−–\u00a0\u202f\u2009’", "0123456789.,%---   '"))
_TRUE = "1 1.0 1,0 true t yes y x wahr ja vrai oui verdadero sí si vero sì"
_FALSE = "0 0.0 0,0 false f no n falsch nein faux non falso"
_TRUTH = dict.fromkeys(_TRUE.split(), True) | dict.fromkeys([*_FALSE.split(), ""], False)
_CURRENCY = r"\p{Sc}|CHF|CZK|DKK|EUR|GBP|JPY|NOK|PLN|SEK|USD|Kč|kr|zł"
_NOTHING = rf"^(?:({_CURRENCY})\s*-|-\s*({_CURRENCY}))$"  # how accounts show 0
_SAMPLE = 1000


def decimal_mark(cells: Cells, columns: list[pl.Series]) -> str:
    """Return the decimal mark that the numbers of a table show. With only the likes of 1,234 to go by, ask."""
    texts = [column for column in columns if column.dtype == pl.String]
    # Semicolons come from regions where 1.234 is a whole number.
    doubtful = "[.,]" if cells.separator == ";" else ","
    marked = [(text, has_mark) for text in texts if (has_mark := text.str.contains(doubtful)).any()]
    if not marked:
        return "."
    for rows in (_SAMPLE, len(cells.lines)):
        votes = {
            mark: sum(text.head(rows).str.contains(_evidence(mark)).sum() for text in texts)
            for mark in ".,"
        }
        if any(votes.values()):
            return max(votes, key=votes.__getitem__)
    for text, _ in marked:
        if (unclear := text.str.contains(f"[0-9]{doubtful}[0-9]").fill_null(False)).any():
            raise cells.fault(
                text,
                unclear,
                ", whose mark may be a decimal mark or may group thousands, and no other number settles it. "
                "Pass decimal='.' or decimal=','.",
            )
    return "."


def _evidence(mark: str) -> str:
    """Return a pattern for what can only be read with this decimal mark."""
    m, g = ("[.]", ",") if mark == "." else (",", "[.]")
    return rf"{m}(\d\d?(\D|$)|\d{{4}}|\d+[eE])|(^|\D)0?{m}\d|\d{{4}}{m}|\d[{g.strip('[]')}\s']\d{{3}}{m}|\d{g}\d{{3}}{g}\d"


def read_numbers(
    cells: Cells, column: pl.Series, mark: str, blank: float | None, infinity: float | None
) -> Floats:
    """(rows,) finite numbers, or the ``infinity`` of one sign. An empty cell gives ``blank``, or else is a fault."""
    if column.dtype == pl.String:
        values = _plain(column, mark).cast(pl.Float64, strict=False)
        if values.null_count() > column.null_count():
            parts = _parts(column.filter(values.is_null()).drop_nulls().unique(), mark)
            if len(currencies := parts["currency"].drop_nulls().unique().sort()) > 1:
                other = column.str.contains(currencies[1], literal=True).fill_null(False)
                raise cells.fault(
                    column, other, f", but other amounts are in {currencies[0]}. Use one currency."
                )
            values = values.fill_null(_look_up(column, parts, "value"))
    else:
        values = column.cast(pl.Float64)
    numbers = values.to_numpy()
    if not np.isfinite(numbers).all():
        faulty = ~np.isfinite(numbers)
        if blank is not None:
            empty = cells.is_blank(column)
            numbers, faulty = np.where(empty, blank, numbers), faulty & ~empty
        needed = f"a finite number such as 12{mark}5, 12{mark}5% or 1/8 is needed"
        if infinity is not None:
            infinite = (
                _spells(column, infinity) if column.dtype == pl.String else numbers == infinity
            )
            numbers = np.where(infinite, infinity, numbers)
            faulty &= ~infinite
            needed += f", or {infinity} to make the action illegal"
        if faulty.any():
            raise cells.fault(column, faulty, f", where {needed}.")
    return numbers


def _spells(text: pl.Series, infinity: float) -> Flags:
    """(rows,) whether a cell is a word or sign for this infinity, as opposed to a slip such as 1/0."""
    sign = r"\+?" if infinity > 0 else "[-−–－]"
    return (
        text.str.contains(rf"(?i)^\s*{sign}\s*(inf|infinity|infinite|∞)\s*$")
        .fill_null(False)
        .to_numpy()
    )


def read_rounding(column: pl.Series, mark: str) -> Floats:
    """(rows,) half a unit of each number's last digit: as typed, or else in its shortest decimal form."""
    if column.dtype != pl.String:
        column, mark = (
            column.cast(pl.Float64 if column.dtype == pl.Boolean else column.dtype).cast(pl.String),
            ".",
        )
    return _look_up(column, _parts(column.unique(), mark), "rounding").to_numpy()


def read_flags(cells: Cells, column: pl.Series) -> Flags:
    """(rows,) booleans. An empty cell is false."""
    if column.dtype == pl.Boolean:
        return column.fill_null(False).to_numpy()
    if column.dtype.is_numeric():
        numbers = column.cast(pl.Float64).fill_nan(0).fill_null(0).to_numpy()
        flags, faulty = numbers == 1, (numbers != 0) & (numbers != 1)
    else:
        text = column.fill_null("")
        meanings = {word: _TRUTH.get(word.strip().casefold()) for word in text.unique()}
        flags = text.is_in([word for word, meaning in meanings.items() if meaning]).to_numpy()
        faulty = text.is_in(
            [word for word, meaning in meanings.items() if meaning is None]
        ).to_numpy()
    if faulty.any():
        raise cells.fault(
            column, faulty, ", where true or false (or 1 or 0, or yes or no) is needed."
        )
    return flags


def _plain(text: pl.Series, mark: str) -> pl.Series:
    """Spell bare numbers as polars reads them, and leave or spoil the others."""
    return text if mark == "." else text.str.replace_many([".", ","], ["_", "."])


def _parts(text: pl.Series, mark: str) -> pl.DataFrame:
    """Return each ``text`` with its ``value``, ``rounding`` and ``currency``. The value of a non-number is null."""
    m, g = ("[.]", ",") if mark == "." else (",", ".")
    pattern = rf"""(?x)^ (?<open>\()? \s* (?<sign>[+-])? \s* (?<before>{_CURRENCY})? \s* (?<inner>-)?
        (?<whole> [1-9][0-9]{{0,2}} (?:[{g}\ '][0-9]{{3}})+ | [0-9]* ) (?: {m} (?<decimals>[0-9]*) )?
        (?: [eE] (?<exponent>[+-]?[0-9]{{1,3}}) )? (?: \s*/\s* (?<divisor>[0-9]+) )?
        \s* (?<percent>%)? (?<after>{_CURRENCY})? (?<trailing>-)? \s* (?<close>\))? $"""
    part = pl.col("parts").struct.field
    decimals = part("decimals").fill_null("")
    exponent = part("exponent").cast(pl.Int32).fill_null(0) - decimals.str.len_bytes().cast(
        pl.Int32
    )
    exponent -= 2 * part("percent").is_not_null().cast(pl.Int32)
    digits = part("whole").str.replace_all("[^0-9]", "") + decimals
    divisor = part("divisor").cast(pl.Float64).fill_null(1)
    size = (digits + "e" + exponent.cast(pl.String)).cast(pl.Float64, strict=False) / divisor
    minuses = pl.sum_horizontal(
        part("sign") == "-", *(part(name).is_not_null() for name in ("open", "inner", "trailing"))
    )
    is_sound = (minuses <= 1) & (part("open").is_null() == part("close").is_null())
    plain = text.str.replace_many(list(_PLAIN), list(_PLAIN.values())).str.strip_chars()
    parts = plain.str.replace(_NOTHING, "${1}0${2}").str.extract_groups(pattern)
    return pl.DataFrame({"text": text, "parts": parts}).select(
        "text",
        value=pl.when(is_sound).then(pl.when(minuses == 1).then(-size).otherwise(size)),
        rounding=0.5 * pl.lit(10.0).pow(exponent) / divisor,
        currency=pl.coalesce(part("before"), part("after")),
    )


def _look_up(column: pl.Series, parts: pl.DataFrame, name: str) -> pl.Series:
    return column.replace_strict(parts["text"], parts[name], default=None, return_dtype=pl.Float64)
