"""Excel workbooks."""

import datetime
import re
import zipfile
from pathlib import Path
from typing import Any

import polars as pl
from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from tabrl._core.resources import check_memory
from tabrl._core.validation import check_choice
from tabrl.errors import InputError, listing
from tabrl.io.tables.cells import Cells, mixed_column
from tabrl.io.tables.columns import HEADER_ROWS, Wanted
from tabrl.io.tables.formulas import Formula, column_number, uncalculated

MOST_CELLS = 50_000_000


def read_workbook(path: Path, wanted: Wanted, sheet: str | None) -> Cells:
    _check_size(path)
    with CalamineWorkbook.from_path(path) as book:
        sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
        if sheet is not None:
            check_choice("sheet", sheet, [each.name for each in sheets])
        names = (
            [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]
            if sheet is None
            else [sheet]
        )
        grids = {
            name: _rows(book.get_sheet_by_name(name, load_merged_cells=True)) for name in names
        }
    for name, formulas in uncalculated(path, names).items():
        for (i, j), formula in formulas.items():
            _put(grids[name], i, j, formula)
    headers = [
        wanted.choose(
            ((name, i), [(_label(cell) or "").strip() for cell in row]) for i, row in enumerate(top)
        )
        for name, rows in grids.items()
        if (top := rows[:HEADER_ROWS])
    ]
    if len(fitting := [place[0] for place, header in headers if not wanted.missing(header)]) > 1:
        raise InputError(
            f"{path} has the columns on several sheets: {listing(fitting)}. Choose one with sheet=."
        )
    place, header = wanted.choose(headers)
    name, i = place or ("", 0)
    source = f"{path}, sheet {name!r}" if place and len(sheets) > 1 else str(path)
    places = wanted.places(header, source)
    rows = grids[name][i + 1 :]

    def column(name: str, j: int) -> pl.Series:
        cells = [row[j] for row in rows]
        if Formula in set(map(type, cells)):
            formula = next(cell for cell in cells if isinstance(cell, Formula))
            raise InputError(
                f"{source}, cell {formula.cell}: the formula {formula!s:.80} has never been calculated, so the file "
                "holds no value for it. Open the workbook in Excel and save it. In LibreOffice, press Ctrl+Shift+F9 "
                "before you save."
            )
        if wanted.holds_labels(name):
            return as_labels(j)
        return mixed_column(
            header[j], [cell.value if isinstance(cell, CellError) else cell for cell in cells]
        )

    def as_labels(j: int) -> pl.Series:
        return pl.Series(header[j], [_label(row[j]) for row in rows], pl.String)

    columns = {name: [column(name, j) for j in positions] for name, positions in places.items()}
    return Cells(source, header, columns, range(i + 2, i + 2 + len(rows)), as_labels, by_hand=True)


def _rows(sheet: Any) -> list[list[Any]]:
    """Return all cells from A1. Cells merged downwards each get the value that they show."""
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        if top < len(rows) and left < len(rows[top]):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    return list(rows)


def _put(rows: list[list[Any]], i: int, j: int, cell: Any) -> None:
    """Set one cell. The rows stop at the last cell with a value, so they may have to grow."""
    width = len(rows[0]) if rows else 0
    if j >= width:
        for row in rows:
            row.extend([None] * (j + 1 - width))
        width = j + 1
    rows.extend([None] * width for _ in range(len(rows), i + 1))
    rows[i][j] = cell


def _label(cell: Any) -> str | None:
    """Return a cell as a sheet shows it: Excel keeps 7 as 7.0."""
    if cell is None or isinstance(cell, CellError):
        return None if cell is None else cell.value
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _check_size(path: Path) -> None:
    """Refuse a sheet that cannot be held. It is read as a full rectangle, so one stray cell can make it vast."""
    with zipfile.ZipFile(path) as archive:
        check_memory(
            10 * sum(part.file_size for part in archive.infolist()),
            f"Reading {path}",
            "Save it as CSV.",
        )
        for name in archive.namelist():
            if name.lower().startswith("xl/worksheets/"):
                xml = archive.read(name)
                letters = max(
                    set(re.findall(rb' r="([A-Za-z]+)', xml)),
                    key=lambda s: (len(s), s),
                    default=b"A",
                )
                height = max(map(int, set(re.findall(rb' r="[A-Za-z]*(\d+)', xml))), default=0)
                width = column_number(letters.decode())
                if width * height > MOST_CELLS:
                    raise InputError(
                        f"{path} has a sheet that reaches {letters.decode()}{height}, past the limit of "
                        f"{MOST_CELLS:,} cells. Delete stray cells far from the table, or save the table as CSV."
                    )
