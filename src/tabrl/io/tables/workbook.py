"""Workbooks of Excel and LibreOffice."""

import datetime
import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, cast

import polars as pl
from python_calamine import (
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from tabrl._core.resources import check_memory
from tabrl._core.validation import check_choice
from tabrl.errors import InputError, listing
from tabrl.io.tables.cells import Cells, mixed_column
from tabrl.io.tables.columns import HEADER_ROWS, MissingColumnsError, Wanted
from tabrl.io.tables.formulas import Formula, column_number, uncalculated

XML_SUFFIXES = (".xlsx", ".xlsm")
MOST_CELLS = 50_000_000  # each takes 8 bytes of a Python list, even if it is empty
MEMORY_PER_BYTE = 10  # of the unzipped XML, for the Python objects that are made from it

type Grid = list[list[object]]  # the cells of a sheet by row, from A1


class HeaderPlace(NamedTuple):
    """Where a table begins."""

    sheet: str
    row: int  # from 0


def read_workbook(path: Path, wanted: Wanted, sheet: str | None) -> Cells:
    """Read the table on one sheet, by default the visible one that has the wanted columns."""
    _check_size(path)
    grids, sheet_count = _read_sheets(path, sheet)
    place, header = _find_header(grids, wanted, path)
    if place is None:
        raise MissingColumnsError(f"{path} is empty.")
    source = f"{path}, sheet {place.sheet!r}" if sheet_count > 1 else str(path)
    places = wanted.places(header, source)
    first_row = place.row + 1 if wanted.given_header is None else place.row
    rows = grids[place.sheet][first_row:]

    def as_labels(j: int) -> pl.Series:
        return pl.Series(header[j], [_label(row[j]) for row in rows], pl.String)

    def column(name: str, j: int) -> pl.Series:
        cells = [row[j] for row in rows]
        _check_calculated(cells, source)
        if wanted.holds_labels(name):
            return as_labels(j)
        shown = [cell.value if isinstance(cell, CellError) else cell for cell in cells]
        return mixed_column(header[j], shown)

    columns = {name: [column(name, j) for j in positions] for name, positions in places.items()}
    lines = range(first_row + 1, first_row + 1 + len(rows))
    return Cells(source, header, columns, lines, as_labels, by_hand=True, sheet=place.sheet)


def sheet_names(path: Path, *, with_hidden: bool) -> list[str]:
    """Return the names of all sheets, or of those that a reader of the workbook sees."""
    with CalamineWorkbook.from_path(path) as book:
        return book.sheet_names if with_hidden else _visible(book)


def _visible(book: CalamineWorkbook) -> list[str]:
    sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    return [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]


def _read_sheets(path: Path, sheet: str | None) -> tuple[dict[str, Grid], int]:
    """Return the cells of one sheet or of all visible ones, and how many sheets there are."""
    with CalamineWorkbook.from_path(path) as book:
        sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
        if sheet is None:
            names = _visible(book)
        else:
            check_choice("sheet", sheet, [each.name for each in sheets])
            names = [sheet]
        has_merges = path.suffix.lower() != ".ods"  # calamine cannot read those of LibreOffice
        grids = {name: _grid(book, name, has_merges) for name in names}
    if path.suffix.lower() in XML_SUFFIXES:
        for name, formulas in uncalculated(path, names).items():
            for (i, j), formula in formulas.items():
                _put(grids[name], i, j, formula)
    return grids, len(sheets)


def _find_header(
    grids: dict[str, Grid], wanted: Wanted, path: Path
) -> tuple[HeaderPlace | None, Sequence[str]]:
    """Return the row that best fits the wanted columns. Only one sheet may have them all."""
    best_of_each = {
        name: wanted.choose(_possible_headers(name, grid)) for name, grid in grids.items() if grid
    }
    fitting = [name for name, (_, header) in best_of_each.items() if not wanted.missing(header)]
    if len(fitting) > 1:
        raise InputError(
            f"{path} has the columns on several sheets: {listing(fitting)}. Choose one with sheet=."
        )
    return wanted.choose(best_of_each.values())


def _possible_headers(sheet: str, grid: Grid) -> Iterator[tuple[HeaderPlace, list[str]]]:
    for i, row in enumerate(grid[:HEADER_ROWS]):
        yield HeaderPlace(sheet, i), [(_label(cell) or "").strip() for cell in row]


def _check_calculated(cells: list[object], source: str) -> None:
    if Formula in set(map(type, cells)):
        formula = next(cell for cell in cells if isinstance(cell, Formula))
        raise InputError(
            f"{source}, cell {formula.cell}: the formula {formula!s:.80} has never been "
            "calculated, so the file holds no value for it. Open the workbook in Excel and save "
            "it. In LibreOffice, press Ctrl+Shift+F9 before you save."
        )


def _grid(book: CalamineWorkbook, name: str, has_merges: bool) -> Grid:
    """Return all cells from A1. Cells merged downwards each get the value that they show."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=has_merges)
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if has_merges else ():
        if top < len(rows) and left < len(rows[top]):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    return cast(Grid, list(rows))


def _put(grid: Grid, i: int, j: int, cell: object) -> None:
    """Set one cell. The grid stops at the last cell with a value, so it may have to grow."""
    width = len(grid[0]) if grid else 0
    if j >= width:
        for row in grid:
            row.extend([None] * (j + 1 - width))
        width = j + 1
    grid.extend([None] * width for _ in range(len(grid), i + 1))
    grid[i][j] = cell


def _label(cell: object) -> str | None:
    """Return a cell as a sheet shows it."""
    if cell is None:
        return None
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    if isinstance(cell, float):
        return str(cell).removesuffix(".0")  # Excel keeps 7 as 7.0
    return str(cell)


def _check_size(path: Path) -> None:
    """Refuse a sheet that cannot be held.

    It is read as a full rectangle, so one stray cell can make it vast.
    """
    if path.suffix.lower() == ".xls":  # which is no zip, and holds 17 million cells at most
        return
    with zipfile.ZipFile(path) as archive:
        size = sum(part.file_size for part in archive.infolist())
        check_memory(MEMORY_PER_BYTE * size, f"Reading {path}", "Save it as CSV.")
        for name in archive.namelist():
            if not name.lower().startswith("xl/worksheets/"):
                continue
            last_column, last_row = _far_corner(archive.read(name))
            if column_number(last_column) * last_row > MOST_CELLS:
                raise InputError(
                    f"{path} has a sheet that reaches {last_column}{last_row}, past the limit of "
                    f"{MOST_CELLS:,} cells. Delete stray cells far from the table, or save the "
                    "table as CSV."
                )


def _far_corner(xml: bytes) -> tuple[str, int]:
    """Return the last column and the last row in the addresses of a sheet's cells."""
    columns = set(re.findall(rb' r="([A-Za-z]+)', xml))
    rows = set(re.findall(rb' r="[A-Za-z]*(\d+)', xml))
    last_column = max(columns, key=lambda letters: (len(letters), letters), default=b"A")
    return last_column.decode(), max(map(int, rows), default=0)
