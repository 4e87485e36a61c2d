"""Tables whose columns have types: Parquet files, frames, Arrow tables and dicts of arrays."""

import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import polars as pl

from tabrl._core.aliases import TableLike, UserInput
from tabrl._core.arrays import AnyArray
from tabrl._core.resources import check_memory
from tabrl.errors import InputError
from tabrl.io.tables.cells import Cells, mixed_column
from tabrl.io.tables.columns import Places, Wanted

FRAME = "The data frame"
PARQUET_SUFFIXES = (".parquet", ".pq")
MEMORY_PER_CELL = 24  # bytes: the cell as it is read, and the copies made in converting it

type Converter = Callable[[str, list[UserInput]], pl.Series]  # from a header and Python's values


def read_frame(frame: TableLike, wanted: Wanted) -> Cells:
    """Read a table that is in memory."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return _read_polars(frame.lazy(), wanted, FRAME)
    if "pandas" in sys.modules and isinstance(frame, sys.modules["pandas"].DataFrame):
        return _read_pandas(frame, wanted)
    if hasattr(frame, "__arrow_c_stream__"):
        return _read_polars(pl.DataFrame(frame).lazy(), wanted, FRAME)
    if isinstance(frame, Mapping):
        return _read_arrays(frame, wanted)
    raise InputError(
        "Expected a file's path, a polars or pandas data frame, an Arrow table or a dict of "
        f"columns, not a {type(frame).__name__}.",
    )


def read_parquet(path: Path, wanted: Wanted) -> Cells:
    """Read a file, or a folder of parts, whose subfolders may be named as in ``month=3``."""
    parts = _parts_in(path) if path.is_dir() else [path]
    files = [part.absolute() for part in parts]
    is_partitioned = path.is_dir() and any(part.parent != path for part in parts)
    scan = pl.scan_parquet(files, glob=False, hive_partitioning=is_partitioned)
    rows = scan.select(pl.len()).collect().item()
    width = min(len(scan.collect_schema()), len(wanted.columns))
    check_memory(MEMORY_PER_CELL * rows * width, f"Reading {path}", "Use part of it.")
    return _read_polars(scan, wanted, str(path))


def _parts_in(folder: Path) -> list[Path]:
    """Return the Parquet files in and below a folder, with part 2 before part 10."""

    def is_part(file: Path) -> bool:
        is_hidden = any(name.startswith((".", "_")) for name in file.relative_to(folder).parts)
        return file.suffix.lower() in PARQUET_SUFFIXES and file.is_file() and not is_hidden

    def with_padded_numbers(file: Path) -> str:
        return re.sub(r"\d+", lambda number: number[0].zfill(20), str(file))

    parts = list(filter(is_part, folder.rglob("*")))
    if not parts:
        raise InputError(f"{folder} is a folder without .parquet files. Name a file in it.")
    return sorted(parts, key=with_padded_numbers)


def _read_polars(frame: pl.LazyFrame, wanted: Wanted, source: str) -> Cells:
    header = frame.collect_schema().names()
    places = wanted.places(header, source)
    if not wanted.rows:
        frame = frame.head(0)
    read = frame.select(pl.nth(_used(places))).collect()
    columns = {name: [read.get_column(header[j]) for j in own] for name, own in places.items()}

    def column(j: int) -> pl.Series:
        return frame.select(pl.nth(j)).collect().to_series()

    return Cells(source, header, columns, range(read.height), column)


def _read_pandas(frame: TableLike, wanted: Wanted) -> Cells:
    """Convert through NumPy, since polars' own conversion needs pyarrow."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if levels:  # a named index counts as columns
        frame = frame.reset_index(levels)

    def values(j: int) -> AnyArray:
        column = frame.iloc[:, j]
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biufmM":
            return column.to_numpy()
        return column.to_numpy(object, na_value=None)

    return _read_columns(list(map(str, frame.columns)), values, len(frame), wanted)


def _read_arrays(arrays: Mapping[object, UserInput], wanted: Wanted) -> Cells:
    """Read a dict of arrays. One with several numbers to a row gives tuples."""
    keys = list(arrays)
    header = list(map(str, keys))
    used = _used(wanted.places(header, FRAME))
    sizes = {header[j]: _size(arrays[keys[j]]) for j in used}
    rows = max(sizes.values())
    if min(sizes.values()) < rows or not rows:
        shown = ", ".join(f"{name!r} has {size:,}" for name, size in sizes.items())
        raise InputError(f"Each array needs one entry for each row, but {shown}.")

    def values(j: int) -> AnyArray:
        given = arrays[keys[j]]
        if _size(given) != rows:  # it describes the whole table
            return np.full(rows, np.nan)
        if isinstance(given, list | tuple):
            return np.fromiter(given, object, rows)
        array = np.asarray(given).reshape(rows, -1)
        return array[:, 0] if array.shape[1] == 1 else array

    return _read_columns(header, values, rows, wanted)


def _used(places: Places) -> list[int]:
    return sorted({j for positions in places.values() for j in positions})


def _size(column: UserInput) -> int:
    """Return the number of rows in a sequence or an array of any library, and 0 for a scalar."""
    if isinstance(column, list | tuple | range):
        return len(column)
    shape = getattr(column, "shape", ())
    return shape[0] if shape else 0


def _read_columns(
    header: list[str], values: Callable[[int], AnyArray], rows: int, wanted: Wanted
) -> Cells:
    """Read a table whose columns come as NumPy arrays."""

    def column(j: int, convert: Converter = label_series) -> pl.Series:
        array = values(j)
        if array.dtype.kind in "biuf":  # booleans and numbers
            native = array.astype(array.dtype.newbyteorder("="), copy=False)
            return pl.Series(header[j], native, nan_to_null=array.ndim == 1)
        if array.dtype.kind in "mM":  # durations and dates
            return pl.Series(header[j], array.astype(f"{array.dtype.kind}8[ns]"))
        return convert(header[j], array.tolist())

    columns = {}
    for name, positions in wanted.places(header, FRAME).items():
        convert = label_series if wanted.holds_labels(name) else mixed_column
        columns[name] = [column(j, convert) for j in positions]
    return Cells(FRAME, header, columns, range(rows), column)


def label_series(header: str, cells: list[UserInput]) -> pl.Series:
    """Return Python values as a column that keeps their types."""
    types = set(map(type, cells)) - {type(None)}
    if types == {int} and all(abs(cell) < 2**63 for cell in set(cells) - {None}):
        return pl.Series(header, cells, pl.Int64)
    if types == {float}:
        return pl.Series(header, cells, pl.Float64)
    if types <= {str}:
        return pl.Series(header, cells, pl.String)
    return pl.Series(header, cells, pl.Object)
