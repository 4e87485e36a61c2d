"""Writing a table, in the format that the file's name asks for."""

import io
import math
from pathlib import Path

import polars as pl

from tabrl._core.forks import claim_polars
from tabrl._core.labels import text_of
from tabrl._core.paths import TABLE_SUFFIXES, PathLike, as_path, atomic_path
from tabrl.errors import InputError, listing
from tabrl.io.tables.cells import TEXT_TYPES
from tabrl.io.tables.escaping import guard

# Excel's limits.
SHEET_ROWS = 1_048_575  # below the header
CELL_CHARACTERS = 32_767
EXACT_INTEGERS = 10**15  # it keeps 15 digits, so longer integers are written as text

WIDEST_COLUMN = 40  # characters
LABEL_COLUMNS = ("state", "action", "next_state")


def write_table(frame: pl.DataFrame, path: PathLike) -> None:
    """Write CSV, TSV, xlsx or Parquet, or else change nothing.

    Text stays text in a spreadsheet, and reads back unchanged.
    """
    claim_polars()
    path = as_path(path)
    suffix = path.suffix.lower()
    if suffix not in TABLE_SUFFIXES:
        raise InputError(
            f"Cannot write {path}: the name of a table must end in {listing(TABLE_SUFFIXES)}."
        )
    # Some versions of polars say nothing when a disk fills up, so Python does the writing.
    content = io.BytesIO()
    if suffix == ".parquet":
        frame.write_parquet(content)
    elif suffix == ".xlsx":
        _write_workbook(_guarded(frame, formulas=False), content, path)
    else:
        separator = "," if suffix == ".csv" else "\t"
        _guarded(frame, formulas=True).write_csv(content, separator=separator)
    with atomic_path(path) as scratch:
        scratch.write_bytes(content.getvalue())


def _guarded(frame: pl.DataFrame, *, formulas: bool) -> pl.DataFrame:
    """Return a table whose header and text a spreadsheet will leave alone."""

    def guarded(column: pl.Series) -> pl.Series:
        if column.name in LABEL_COLUMNS and column.dtype in (pl.Float64, pl.Boolean):
            column = _spelt_as_labels(column)
        if column.dtype not in TEXT_TYPES:
            return column
        column = column.cast(pl.String)
        texts = column.unique().drop_nulls()
        safe = pl.select(guard(pl.lit(texts), formulas=formulas)).to_series()
        return column if (safe == texts).all() else column.replace(texts, safe)

    names = guarded(pl.Series(frame.columns, dtype=pl.String))
    return pl.DataFrame(dict(zip(names, map(guarded, frame))))


def _spelt_as_labels(column: pl.Series) -> pl.Series:
    """Spell floats and booleans as Python does, since a label is matched by its text."""
    labels = column.unique().drop_nulls()
    texts = list(map(text_of, labels))
    return column.replace_strict(labels, texts, default=None, return_dtype=pl.String)


def _write_workbook(frame: pl.DataFrame, content: io.BytesIO, path: Path) -> None:
    import xlsxwriter

    if frame.height > SHEET_ROWS:
        raise InputError(
            f"Cannot write {path}: a sheet holds {SHEET_ROWS:,} rows, not {frame.height:,}. "
            "Use .csv."
        )
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        bold = book.add_format({"bold": True})
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        for j, column in enumerate(frame):
            sheet.write_string(0, j, column.name, bold)
            sheet.set_column(j, j, _width(column))
            for i, cell in enumerate(column.to_list(), 1):
                if isinstance(cell, bool):
                    sheet.write_boolean(i, j, cell)
                elif _is_excel_number(cell):
                    sheet.write_number(i, j, cell)
                elif cell is not None:
                    is_cut_short = sheet.write_string(i, j, str(cell))
                    if is_cut_short:
                        raise InputError(
                            f"Cannot write {path}: a cell holds {CELL_CHARACTERS:,} characters. "
                            "Use .csv."
                        )


def _width(column: pl.Series) -> int:
    """Return a width that fits the header and the first cells, with a margin."""
    longest = max(len(str(cell)) for cell in [column.name, *column.head(100)])
    return min(longest + 2, WIDEST_COLUMN)


def _is_excel_number(cell: object) -> bool:
    if isinstance(cell, float):
        return math.isfinite(cell)
    return isinstance(cell, int) and abs(cell) < EXACT_INTEGERS
