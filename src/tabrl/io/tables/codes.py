"""Columns of labels as integer codes."""

from collections.abc import Hashable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tabrl._core.aliases import Label
from tabrl.errors import InputError
from tabrl.io.tables.cells import TEXT_TYPES, Cells
from tabrl.io.tables.escaping import unguard

Codes = NDArray[np.int32]  # −1 at an empty cell
BLOCK = 2**17  # cells that are converted at a time, so that the copies stay in the cache
SAMPLE = 100  # cells that usually show at once that a column is not all numerals

_SHEET_ERRORS = ["#REF!", "#N/A", "#NAME?", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!"]
_UNSEEN = r"[\x00\p{Cf}]|\.0*$"  # invisible characters, and the end of "7." or "7.0"


def encode(
    cells: Cells, columns: list[pl.Series], spellings: str | None
) -> tuple[pl.Series | list[Label], Codes]:
    """Return the distinct labels of some columns, and the codes of the columns laid end to end.

    Numbers come in rising order, and other labels in the order in which they first appear.
    """
    if len({column.dtype.is_float() for column in columns}) > 1:
        columns = list(map(_integers_if_whole, columns))
    dtypes = [column.dtype for column in columns if column.null_count() < len(column)]
    if all(dtype.is_integer() and dtype not in (pl.UInt64, pl.Int128) for dtype in dtypes):
        return _encode_integers(_end_to_end(columns, pl.Int64))
    if all(dtype.is_float() for dtype in dtypes):
        numbers = _end_to_end(columns, pl.Float64).fill_nan(None)
        return _encode_by_rank(numbers + 0.0)  # adding 0 turns −0 into 0
    has_text = any(dtype in TEXT_TYPES for dtype in dtypes)
    if has_text and all(dtype in TEXT_TYPES or dtype.is_integer() for dtype in dtypes):
        labels, codes = _encode_text(_end_to_end(columns, pl.String))
        if cells.by_hand:
            return _tidied(cells, columns, labels, codes, spellings)
        return labels, codes
    return _encode_objects(columns)


def combine(parts: list[Codes]) -> tuple[NDArray[np.intp], Codes]:
    """Return a row for each distinct combination of parts, in rising order, and each row's code."""
    codes = parts[0]
    for part in parts[1:]:
        keys = pl.Series(codes.astype(np.int64) * (int(part.max()) + 1) + part)
        is_empty = pl.Series((codes < 0) | (part < 0))
        _, codes = _encode_integers(keys.set(is_empty, None))
    examples = np.empty(codes.max() + 2, np.intp)  # the last place takes the code −1
    examples[codes] = np.arange(len(codes))
    return examples[:-1], codes


def _end_to_end(columns: list[pl.Series], dtype: type[pl.DataType]) -> pl.Series:
    def cast(column: pl.Series) -> pl.Series:
        if column.null_count() == len(column):  # then its type means nothing, and may not cast
            return pl.Series("", dtype=dtype).extend_constant(None, len(column))
        return column.cast(dtype).alias("")

    return pl.concat(list(map(cast, columns)))


def _integers_if_whole(column: pl.Series) -> pl.Series:
    """Undo what pandas does to a column of integers with an empty cell, which it makes floats."""
    if not column.dtype.is_float():
        return column
    integers = column.cast(pl.Int64, strict=False)
    return integers if integers.eq_missing(column.fill_nan(None)).all() else column


def _encode_by_rank(column: pl.Series) -> tuple[pl.Series, Codes]:
    labels = column.drop_nulls().unique().sort()
    ranks = column.rank("dense").cast(pl.Int32).fill_null(0)
    return labels, ranks.to_numpy() - np.int32(1)


def _encode_integers(column: pl.Series) -> tuple[pl.Series, Codes]:
    """Look codes up in a table over the range of the integers, which is quicker than sorting."""
    low = column.min()
    high = column.max()
    if not (isinstance(low, int) and isinstance(high, int)):  # all cells are empty
        return _encode_by_rank(column)
    # The table may take a few times the column's memory, and its places must fit in a code.
    widest_range = min(4 * len(column) + 1000, 2**31 - 2)
    if high - low >= widest_range:
        return _encode_by_rank(column)

    empty = high - low + 1  # the table's last place
    present = np.zeros(empty + 1, bool)
    codes = np.empty(len(column), np.int32)
    blocks = [slice(start, start + BLOCK) for start in range(0, len(column), BLOCK)]
    for block in blocks:
        codes[block] = (column[block] - low).fill_null(empty).to_numpy()
        present[codes[block]] = True

    places_are_codes = present[:empty].all() and not present[empty]
    if not places_are_codes:
        code_of = np.cumsum(present, dtype=np.int32) - np.int32(1)
        code_of[empty] = -1
        for block in blocks:
            codes[block] = code_of[codes[block]]
    return pl.Series(np.flatnonzero(present[:empty]) + low), codes


def _encode_text(column: pl.Series) -> tuple[pl.Series, Codes]:
    if _are_numerals(column.head(SAMPLE)) and _are_numerals(column):
        labels, codes = _encode_integers(column.cast(pl.Int64))
        return labels.cast(pl.String), codes
    labels = column.unique(maintain_order=True).drop_nulls()
    positions = column.cast(pl.Enum(labels)).to_physical()
    return labels, positions.cast(pl.Int32).fill_null(-1).to_numpy()


def _encode_objects(columns: list[pl.Series]) -> tuple[list[Label], Codes]:
    code_of: dict[Label, int] = {}
    codes = []
    for column in columns:
        for cell in map(_hashable, column.to_list()):
            if cell is None or cell != cell:  # only NaN differs from itself
                codes.append(-1)
            else:
                codes.append(code_of.setdefault(cell, len(code_of)))
    return list(code_of), np.array(codes, np.int32)


def _are_numerals(text: pl.Series) -> bool:
    """Tell whether each text is the one spelling of an integer, as 7 is and 007 is not."""
    return text.cast(pl.Int64, strict=False).cast(pl.String).eq_missing(text).all()


def _tidied(
    cells: Cells, columns: list[pl.Series], labels: pl.Series, codes: Codes, spellings: str | None
) -> tuple[pl.Series, Codes]:
    """Drop stray spaces, compose accents, remove guards, and settle labels spelt in two ways."""
    if _are_numerals(labels):
        return labels, codes

    def fault(code: int, problem: str) -> InputError:
        has_code = (codes == code).reshape(len(columns), -1)
        first = int(has_code.any(axis=1).argmax())
        return cells.fault(columns[first], has_code[first], problem)

    trimmed = pl.lit(labels).str.strip_chars().str.normalize("NFC").replace("", None)
    tidy = pl.select(unguard(trimmed, formulas=cells.separator is not None)).to_series()
    if not tidy.eq_missing(labels).all():
        labels, codes = _renamed(tidy, codes)
    if spellings == "keep":
        return labels, codes

    errors = labels.is_in(_SHEET_ERRORS).arg_true()
    if len(errors):
        problem = ", a spreadsheet's error. Mend its formula, or pass spellings='keep'."
        raise fault(errors[0], problem)

    usual = _usual_spellings(labels, codes)
    unusual = (usual != labels).arg_true()
    if len(unusual) == 0:
        return labels, codes
    if spellings == "merge":
        return _renamed(usual, codes)
    raise fault(
        unusual[0],
        f", but other cells have {usual[unusual[0]]!r}. Spell them alike, or pass "
        "spellings='merge' if they are one label and spellings='keep' if they are two.",
    )


def _usual_spellings(labels: pl.Series, codes: Codes) -> pl.Series:
    """Return, for each label, the commonest of those that differ from it only in spelling."""
    key = labels.str.normalize("NFKC").str.to_lowercase().str.replace_all(_UNSEEN, "")
    if key.n_unique() == len(labels):
        return labels
    uses = np.bincount(codes + 1, minlength=len(labels) + 1)[1:]
    commonest = pl.col("label").get(pl.col("uses").arg_max()).over("key")
    return pl.DataFrame({"label": labels, "key": key, "uses": uses}).select(commonest).to_series()


def _renamed(texts: pl.Series, codes: Codes) -> tuple[pl.Series, Codes]:
    """Give each label a new text. Those that get the same text become one."""
    labels, code_of = _encode_text(texts)
    return labels, np.append(code_of, np.int32(-1))[codes]


def _hashable(cell: object) -> Label:
    """Return the lists, arrays and records that frames hold as tuples."""
    if isinstance(cell, dict):
        return tuple(map(_hashable, cell.values()))
    if isinstance(cell, list | np.ndarray):
        return tuple(map(_hashable, cell))
    if not isinstance(cell, Hashable):
        raise InputError(f"A label must be hashable, and {cell!r:.80} is not.")
    return cell.item() if isinstance(cell, np.generic) else cell
