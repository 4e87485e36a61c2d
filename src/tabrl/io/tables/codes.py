"""Columns of labels as integer codes."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tabrl.errors import InputError
from tabrl.io.tables.cells import Cells
from tabrl.io.tables.escaping import unguard

Codes = NDArray[np.int32]  # −1 at an empty cell
BLOCK = 2**17  # cells that are converted at a time, so that the copies stay in the cache

_SHEET_ERRORS = ["#REF!", "#N/A", "#NAME?", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!"]


def encode(
    cells: Cells, columns: list[pl.Series], spellings: str | None
) -> tuple[pl.Series | list[Any], Codes]:
    """Return the distinct labels of some columns, and the codes of the columns laid end to end.

    Numbers come in rising order, and other labels in the order in which they first appear.
    """
    if len({column.dtype.is_float() for column in columns}) > 1:
        columns = list(map(_whole, columns))
    filled = [column for column in columns if column.null_count() < len(column)]
    if all(
        column.dtype.is_integer() and column.dtype not in (pl.UInt64, pl.Int128)
        for column in filled
    ):
        return _encode_integers(pl.concat([_cast(column, pl.Int64) for column in columns]))
    if all(column.dtype.is_float() for column in filled):
        return _ranked(
            pl.concat([_cast(column, pl.Float64) for column in columns]).fill_nan(None) + 0.0
        )
    textual = [column.dtype in (pl.String, pl.Categorical, pl.Enum) for column in filled]
    if any(textual) and all(
        is_text or column.dtype.is_integer() for is_text, column in zip(textual, filled)
    ):
        labels, codes = _encode_text(pl.concat([_cast(column, pl.String) for column in columns]))
        if cells.by_hand:
            labels, codes = _tidied(cells, columns, labels, codes, spellings)
        return labels, codes
    positions: dict[Any, int] = {}
    found = [
        -1 if cell is None or cell != cell else positions.setdefault(cell, len(positions))
        for column in columns
        for cell in map(_hashable, column.to_list())
    ]
    return list(positions), np.array(found, np.int32)


def combine(parts: list[Codes]) -> tuple[NDArray[np.intp], Codes]:
    """Return one row for each distinct combination of parts, in rising order, and each row's code."""
    codes = parts[0]
    for part in parts[1:]:
        keys = pl.Series(codes.astype(np.int64) * (int(part.max()) + 1) + part)
        _, codes = _encode_integers(keys.set(pl.Series((codes < 0) | (part < 0)), None))
    examples = np.empty(codes.max() + 2, np.intp)
    examples[codes] = np.arange(len(codes))
    return examples[:-1], codes


def _cast(column: pl.Series, dtype: Any) -> pl.Series:
    is_empty = column.null_count() == len(column)  # then its type means nothing, and may not cast
    return (
        pl.Series("", dtype=dtype).extend_constant(None, len(column))
        if is_empty
        else column.cast(dtype).alias("")
    )


def _whole(column: pl.Series) -> pl.Series:
    """Undo what pandas does to a column of integers that has an empty cell, which is to make it floats."""
    if not column.dtype.is_float():
        return column
    integers = column.cast(pl.Int64, strict=False)
    return integers if integers.eq_missing(column.fill_nan(None)).all() else column


def _ranked(column: pl.Series) -> tuple[pl.Series, Codes]:
    ranks = column.rank("dense").cast(pl.Int32).fill_null(0)
    return column.drop_nulls().unique().sort(), ranks.to_numpy() - np.int32(1)


def _encode_integers(column: pl.Series) -> tuple[pl.Series, Codes]:
    low, high = column.min(), column.max()
    if not (
        isinstance(low, int)
        and isinstance(high, int)
        and high - low < min(4 * len(column) + 1000, 2**31 - 2)
    ):
        return _ranked(column)
    codes = np.empty(len(column), np.int32)
    present = np.zeros(high - low + 2, bool)
    blocks = [slice(start, start + BLOCK) for start in range(0, len(column), BLOCK)]
    for block in blocks:
        codes[block] = (column[block] - low).fill_null(high - low + 1).to_numpy()
        present[codes[block]] = True
    code_of = np.cumsum(present, dtype=np.int32) - np.int32(1)
    code_of[-1] = -1
    if not present[:-1].all() or present[-1]:  # or else the offsets are the codes
        for block in blocks:
            codes[block] = code_of[codes[block]]
    return pl.Series(np.flatnonzero(present[:-1]) + low), codes


def _encode_text(column: pl.Series) -> tuple[pl.Series, Codes]:
    if _are_numerals(column.head(100)) and _are_numerals(column):
        labels, codes = _encode_integers(column.cast(pl.Int64))
        return labels.cast(pl.String), codes
    labels = column.unique(maintain_order=True).drop_nulls()
    return labels, column.cast(pl.Enum(labels)).to_physical().cast(pl.Int32).fill_null(
        -1
    ).to_numpy()


def _are_numerals(text: pl.Series) -> bool:
    """Tell whether each text is the one spelling of an integer, as 7 is and 007 is not."""
    return text.cast(pl.Int64, strict=False).cast(pl.String).eq_missing(text).all()


def _tidied(
    cells: Cells, columns: list[pl.Series], labels: pl.Series, codes: Codes, spellings: str | None
) -> tuple[pl.Series, Codes]:
    """Drop stray spaces, compose accents and remove guards. Refuse or merge labels that differ only in spelling."""
    if _are_numerals(labels):
        return labels, codes

    def fault(code: int, problem: str) -> InputError:
        rows = (codes == code).reshape(len(columns), -1)
        j = int(rows.any(axis=1).argmax())
        return cells.fault(columns[j], rows[j], problem)

    def recoded(texts: pl.Series) -> tuple[pl.Series, Codes]:
        distinct, code_of = _encode_text(texts)
        return distinct, np.append(code_of, np.int32(-1))[codes]

    trimmed = pl.lit(labels).str.strip_chars().str.normalize("NFC").replace("", None)
    tidy = pl.select(unguard(trimmed, formulas=cells.separator is not None)).to_series()
    if not tidy.eq_missing(labels).all():
        labels, codes = recoded(tidy)
    if spellings == "keep":
        return labels, codes
    if (broken := labels.is_in(_SHEET_ERRORS)).any():
        raise fault(
            broken.arg_true()[0],
            ", a spreadsheet's error. Mend its formula, or pass spellings='keep'.",
        )
    key = labels.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"[\x00\p{Cf}]|\.0*$", "")
    if key.n_unique() == len(labels):
        return labels, codes
    uses = np.bincount(codes + 1, minlength=len(labels) + 1)[1:]
    spelt = pl.DataFrame({"label": labels, "key": key, "uses": uses})
    usual = spelt.select(pl.col("label").get(pl.col("uses").arg_max()).over("key")).to_series()
    if spellings == "merge":
        return recoded(usual)
    odd = (usual != labels).arg_true()[0]
    raise fault(
        odd,
        f", but other cells have {usual[odd]!r}. Spell them alike, or pass spellings='merge' if they are one label "
        "and spellings='keep' if they are two.",
    )


def _hashable(cell: Any) -> Hashable:
    """Return the lists, arrays and records that frames hold as tuples."""
    if isinstance(cell, list | np.ndarray | dict):
        return tuple(map(_hashable, cell.values() if isinstance(cell, dict) else cell))
    if not isinstance(cell, Hashable):
        raise InputError(f"A label must be hashable, and {cell!r:.80} is not.")
    return cell.item() if isinstance(cell, np.generic) else cell
