"""The one reader of models, policies and logs. It picks the parser that a source needs."""

import contextlib
import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Unpack

import polars as pl

from tabrl._core.aliases import TableLike
from tabrl._core.forks import claim_polars
from tabrl._core.paths import ARCHIVE_SUFFIX, SHEET, as_path
from tabrl._core.validation import check_choice
from tabrl.errors import Error, InputError, listing, suggestion
from tabrl.io.tables.cells import Cells
from tabrl.io.tables.columns import Column, ReadOptions, Wanted
from tabrl.io.tables.delimited import read_delimited
from tabrl.io.tables.frames import PARQUET_SUFFIXES, read_frame, read_parquet
from tabrl.io.tables.table import Table

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_AS_TABLE = "Save it as .xlsx, .csv or .parquet."
_FROM_R = "In R, write a matrix for each action with write.csv, and give those to MDP.from_table."
_FROM_NUMPY = "Open it with numpy.load, and give its arrays to MDP.from_arrays."
_FROM_PRISM = (
    "Its lines are state, choice, next state and probability. Write them as CSV without the first "
    "line, and pass columns=['state', 'action', 'next_state', 'probability'] and the rewards."
)
_FROM_CASSANDRA = (
    "tabrl solves models whose state is seen. If yours is, write its T: and R: entries as a table "
    "of state, action, next_state, probability and reward."
)
# Formats that are not read: what each is, and the way in.
UNREAD = {
    ".xlsb": ("a binary Excel workbook", _AS_TABLE),
    ".numbers": ("a Numbers document", _AS_TABLE),
    ".zip": ("a zip archive", "Unpack it first."),
    ".json": ("JSON", _AS_TABLE),
    ".npz": ("a NumPy archive", _FROM_NUMPY),
    ".npy": ("a NumPy array", _FROM_NUMPY),
    ".mat": (
        "a MATLAB file",
        "Open it with scipy.io.loadmat, and give its arrays to MDP.from_arrays with "
        "layout='action-last'.",
    ),
    ".rda": ("an R data file", _FROM_R),
    ".rdata": ("an R data file", _FROM_R),
    ".rds": ("an R data file", _FROM_R),
    ".tra": ("a PRISM transition file", _FROM_PRISM),
    ".pomdp": ("a POMDP in Cassandra's format", _FROM_CASSANDRA),
    ".mdp": ("an MDP in Cassandra's format", _FROM_CASSANDRA),
}


class Sheet(NamedTuple):
    """One sheet of a workbook, as a source."""

    file: TableLike
    name: str


def read_table(
    source: TableLike, wanted: Sequence[Column], /, **options: Unpack[ReadOptions]
) -> Table:
    """Find some columns in a file (text, workbook, Parquet) or a frame, and skip its empty rows."""
    known = ReadOptions.__annotations__
    for name in options:
        if name not in known:
            hint = suggestion(name, known)
            raise InputError(f"There is no option {name!r}.{hint} Tables take {listing(known)}.")
    check_choice("decimal", options.get("decimal"), (".", ",", None))
    check_choice("spellings", options.get("spellings"), ("keep", "merge", None))
    cells = read_cells(source, Wanted(wanted, options.get("columns")), options)
    blank = cells.blank_rows(list(cells.columns))
    return Table(cells, wanted, options).without(blank)


def columns_in(
    source: TableLike, wanted: Sequence[Column], **options: Unpack[ReadOptions]
) -> Collection[str]:
    """Return which of some columns a table has, from its header alone where the format allows."""
    header_only = Wanted(wanted, options.get("columns"), rows=False)
    return read_cells(source, header_only, options).columns


def split_sheet(source: TableLike, options: ReadOptions) -> tuple[TableLike, ReadOptions]:
    """Move the sheet of a ``Sheet``, or of "book.xlsx:Sheet", into a copy of the options."""
    if isinstance(source, Sheet):
        return source.file, options | {"sheet": source.name}
    match = SHEET.fullmatch(source) if isinstance(source, str) else None
    if match is None:
        return source, options.copy()
    return match["file"], options | {"sheet": match["sheet"]}


def sheets_of(source: TableLike, *, with_hidden: bool = False) -> list[str]:
    """Return the names of a workbook's sheets, or none for any other source."""
    path = as_path(source) if isinstance(source, str | os.PathLike) else None
    if path is None or path.suffix.lower() not in WORKBOOK_SUFFIXES or not path.is_file():
        return []
    from tabrl.io.tables.workbook import sheet_names

    with _explaining_failures(source):
        return sheet_names(path, with_hidden=with_hidden)


def read_cells(source: TableLike, wanted: Wanted, options: ReadOptions) -> Cells:
    """Return the raw cells of the wanted columns."""
    claim_polars()
    with _explaining_failures(source):
        if isinstance(source, str | os.PathLike):
            cells = _read_file(as_path(source), wanted, options)
        else:
            cells = read_frame(source, wanted)

    def read_column(j: int) -> pl.Series:
        with _explaining_failures(source):
            return cells.read_column(j)

    return replace(cells, read_column=read_column)


@contextlib.contextmanager
def _explaining_failures(source: TableLike) -> Iterator[None]:
    """Turn whatever a parser raises into an error that names its source."""
    try:
        yield
    except Error, KeyboardInterrupt, SystemExit, MemoryError:
        raise
    # The parsers are written in Rust, whose panics are not Exceptions.
    except BaseException as error:
        is_file = isinstance(source, str | os.PathLike)
        name = source if is_file else "the data frame"
        if isinstance(error, OSError) and error.strerror:
            cause = error.strerror
        elif is_file:
            cause = f"it is damaged, or is not what its name says ({error!s:.200})"
        else:
            cause = f"{error!s:.200}"
        raise InputError(f"Cannot read {name}: {cause}.") from error


def _read_file(path: Path, wanted: Wanted, options: ReadOptions) -> Cells:
    if path.is_dir():
        return read_parquet(path, wanted)
    if not path.is_file():
        neighbours = (file.name for file in path.parent.glob("*"))
        raise InputError(f"There is no file {path}.{suggestion(path.name, neighbours)}")
    suffix = path.suffix.lower()
    sheet = options.get("sheet")
    if suffix == ARCHIVE_SUFFIX:
        raise InputError(f"{path} is not a table. Open it with tabrl.load.")
    if suffix in UNREAD:
        what, way_in = UNREAD[suffix]
        raise InputError(f"{path} is {what}, which tabrl does not read. {way_in}")
    if suffix in WORKBOOK_SUFFIXES:
        from tabrl.io.tables.workbook import read_workbook

        return read_workbook(path, wanted, sheet)
    if sheet is not None:
        raise InputError(
            f"{path} is not a workbook, so it has no sheet {sheet!r}. Leave out sheet=."
        )
    if suffix in PARQUET_SUFFIXES:
        return read_parquet(path, wanted)
    return read_delimited(path, wanted, options.get("encoding"))
