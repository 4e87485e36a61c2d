"""Writing a table, in the format that the file's name asks for."""

import io
import math
from pathlib import Path

import polars as pl

from tabrl._core.forks import claim_polars
from tabrl._core.labels import text_of
from tabrl._core.paths import TABLE_SUFFIXES, PathLike, as_path, atomic_path
from tabrl.errors import InputError, listing
from tabrl.io.tables.escaping import guard

SHEET_ROWS = 1_048_575  # below the header
CELL_CHARACTERS = 32_767
LABEL_COLUMNS = ("state", "action", "next_state")


def write_table(frame: pl.DataFrame, path: PathLike) -> None:
    """Write CSV, TSV, xlsx or Parquet atomically. Text stays text in a spreadsheet, and reads back unchanged."""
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
        content.write(_workbook(_guarded(frame, formulas=False), path))
    else:
        _guarded(frame, formulas=True).write_csv(
            content, separator="," if suffix == ".csv" else "\t"
        )
    with atomic_path(path) as scratch:
        scratch.write_bytes(content.getvalue())


def _guarded(frame: pl.DataFrame, *, formulas: bool) -> pl.DataFrame:
    def guarded(column: pl.Series) -> pl.Series:
        # A label matches by its text.
        if column.name in LABEL_COLUMNS and column.dtype in (
            pl.Float64,
            pl.Boolean,
        ):
            labels = column.unique().drop_nulls()
            column = column.replace_strict(
                labels, list(map(text_of, labels)), default=None, return_dtype=pl.String
            )
        if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
            return column
        column = column.cast(pl.String)
        texts = column.unique().drop_nulls()
        safe = pl.select(guard(pl.lit(texts), formulas=formulas)).to_series()
        return column if (safe == texts).all() else column.replace(texts, safe)

    names = guarded(pl.Series(frame.columns, dtype=pl.String))
    return pl.DataFrame(dict(zip(names, map(guarded, frame))))


def _workbook(frame: pl.DataFrame, path: Path) -> bytes:
    import xlsxwriter

    if frame.height > SHEET_ROWS:
        raise InputError(
            f"Cannot write {path}: a sheet holds {SHEET_ROWS:,} rows, not {frame.height:,}. Use .csv."
        )
    with xlsxwriter.Workbook(content := io.BytesIO(), {"in_memory": True}) as book:
        sheet, bold = book.add_worksheet(), book.add_format({"bold": True})
        sheet.freeze_panes(1, 0)
        for j, column in enumerate(frame):
            sheet.write_string(0, j, column.name, bold)
            sheet.set_column(
                j, j, min(40, 2 + max(len(str(cell)) for cell in [column.name, *column.head(100)]))
            )
            for i, cell in enumerate(column.to_list(), 1):
                if isinstance(cell, bool):
                    sheet.write_boolean(i, j, cell)
                elif (isinstance(cell, float) and math.isfinite(cell)) or (
                    isinstance(cell, int) and abs(cell) < 1e15
                ):
                    sheet.write_number(i, j, cell)
                elif cell is not None and sheet.write_string(i, j, str(cell)):
                    raise InputError(
                        f"Cannot write {path}: a cell holds {CELL_CHARACTERS:,} characters. Use .csv."
                    )
    return content.getvalue()
